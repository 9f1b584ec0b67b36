"""Lists the steps of a timeline, by the action that follows `do`.

To add a step, write its class in one of this package's modules, and list it in `STEPS`.
docs/internals/architecture.md says what else it needs.
"""

from simulator.scenario.steps import control_plane, engine, fabric, operator, training
from simulator.scenario.steps.base import Step

DEFAULT_ACTION = "wait"
STEPS: dict[str, type[Step]] = {
    DEFAULT_ACTION: Step,
    "cut-link": fabric.CutLink,
    "restore-link": fabric.RestoreLink,
    "isolate": fabric.Isolate,
    "lose-node": fabric.LoseNode,
    "restore-node": fabric.RestoreNode,
    "add-node": fabric.AddNode,
    "remove-node": fabric.RemoveNode,
    "move-node": fabric.MoveNode,
    "borrow": fabric.Borrow,
    "return": fabric.Return,
    "share": fabric.Share,
    "unshare": fabric.Unshare,
    "fail-urma": fabric.FailUrma,
    "repair-urma": fabric.RepairUrma,
    "load-memory": fabric.LoadMemory,
    "ubse": engine.Ubse,
    "label": operator.SetLabel,
    "unlabel": operator.Unlabel,
    "stop-agent": operator.StopAgent,
    "delete-node": operator.DeleteNode,
    "skew-clock": operator.SkewClock,
    "edit": operator.Edit,
    "delete": operator.Delete,
    "add-hypernode": operator.AddHyperNode,
    "add-parent": operator.AddParent,
    "install-crd": operator.InstallCrd,
    "remove-crd": operator.RemoveCrd,
    "set-linkage": operator.SetLinkage,
    "api": control_plane.ApiStep,
    "restore-etcd": control_plane.RestoreEtcd,
    "stray-controller": control_plane.StrayController,
    "lose-lease": control_plane.LoseLease,
    "kill-controller": control_plane.KillController,
    "fail-npu": training.FailNpu,
    "repair-npu": training.RepairNpu,
    "delete-job": training.DeleteJob,
    "finish-job": training.FinishJob,
    "kill-elastic": training.KillElastic,
    "stray-elastic": training.StrayElastic,
    "slow-collector": training.SlowCollector,
}

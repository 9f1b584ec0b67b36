"""The actions of a timeline, by the name that follows `do`. The first is the default."""

from simulator.scenario.steps import control, engine, fabric, operator
from simulator.scenario.steps.base import Step

STEPS: dict[str, type[Step]] = {
    "wait": Step,
    "cut-link": fabric.CutLink,
    "restore-link": fabric.RestoreLink,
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
    "edit": operator.Edit,
    "delete": operator.Delete,
    "add-hypernode": operator.AddHyperNode,
    "install-crd": operator.InstallCrd,
    "remove-crd": operator.RemoveCrd,
    "set-linkage": operator.SetLinkage,
    "api": control.ApiStep,
    "lose-lease": control.LoseLease,
    "kill-controller": control.KillController,
}

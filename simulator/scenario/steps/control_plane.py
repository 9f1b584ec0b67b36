"""Defines the steps that break the control plane."""

from dataclasses import dataclass
from typing import Annotated, Literal

from simulator.cluster.apiserver.server import ApiFault
from simulator.scenario.errors import ScenarioError
from simulator.scenario.records import documented
from simulator.scenario.steps.base import Lasting, Step
from simulator.scenario.steps.operator import plural
from simulator.scenario.target import Scope, Target, Undo
from simulator.scenario.values import Choice, Duration, ObjectName, Switch, integer

ApiFaultKind = Literal[
    "restart", "410", "429", "500", "hang", "lost-reply", "stale-watch", "silent-watch"
]
ApiKind = Literal[
    "Node",
    "MatrixMetric",
    "SuperPod",
    "HyperNode",
    "Lease",
    "Job",
    "AscendJob",
    "PodGroup",
    "Pod",
    "ConfigMap",
    "ElasticRecord",
]
INSTANT = ("410", "silent-watch")
ON_REQUESTS = ("429", "500", "hang", "lost-reply")
_VERBS = {
    "reads": ("get", "list", "watch"),
    "writes": ("create", "update", "patch", "delete"),
    None: (),
}
_RESTART_TIME = 10.0


@dataclass(frozen=True, kw_only=True)
class ApiStep(Lasting):
    """Injects a fault of the API server, for all clients and kinds unless these are named."""

    needs = Scope.CONTROL_PLANE
    transient = True

    fault: Choice[ApiFaultKind]
    client: Choice[Literal["controller", "agent", "exporter", "elastic"]] | None = None
    kind: Choice[ApiKind] | None = None
    requests: Choice[Literal["reads", "writes"]] | None = None
    delay: Duration = documented("A stale watch lags by this long.", 30.0)

    @property
    def lasts(self) -> float | None:
        return _RESTART_TIME if self.fault == "restart" and self.for_ is None else self.for_

    def check(self, target: Target) -> None:
        if self.fault == "restart" and (self.client or self.kind):
            raise ScenarioError("a restart hits every client and kind; leave those keys out")
        if self.fault in INSTANT and self.for_ is not None:
            raise ScenarioError(
                f"{self.fault} hits the watches open at that moment; leave out `for`"
            )
        if self.requests and self.fault not in ON_REQUESTS:
            raise ScenarioError(f"requests goes only with {', '.join(ON_REQUESTS)}")
        if self.delay != ApiStep.delay and self.fault != "stale-watch":
            raise ScenarioError("delay goes only with the fault stale-watch")

    def apply(self, target: Target) -> Undo:
        control = target.control
        client, kind = self.client or "", plural(self.kind) if self.kind else ""
        verbs = _VERBS[self.requests]
        match self.fault:
            case "restart":
                return control.restart_api()
            case "410":
                control.expire_watches(client, kind)
                return None
            case "silent-watch":
                control.silence_watches(client, kind)
                return None
            case "stale-watch":
                return control.inject(ApiFault("lag", client, kind, seconds=self.delay))
            case "hang":
                return control.inject(ApiFault("hang", client, kind, verbs))
            case "lost-reply":
                return control.inject(ApiFault("lose_reply", client, kind, verbs))
        return control.inject(ApiFault("status", client, kind, verbs, status=int(self.fault)))


@dataclass(frozen=True, kw_only=True)
class RestoreEtcd(Lasting):
    """Takes a snapshot of etcd. Afterwards it is restored, which loses the writes in between."""

    needs = Scope.CONTROL_PLANE
    transient = True

    def apply(self, target: Target) -> Undo:
        return target.control.snapshot_etcd()


@dataclass(frozen=True, kw_only=True)
class StrayController(Lasting):
    """Starts a further controller by hand, with no flag for linkage or for the Lease."""

    needs = Scope.CONTROL_PLANE
    transient = True

    namespace: ObjectName = documented("Its credentials are for this namespace.", "default")
    killed: Switch = documented("It ends by SIGKILL, and so leaves its Lease behind.", False)

    def check(self, target: Target) -> None:
        if not target.setup.controller.leader_elect:
            raise ScenarioError("it would have no Lease to yield to, since leaderElect is off")

    def apply(self, target: Target) -> Undo:
        return target.control.replicas.start_stray(self.namespace, killed=self.killed)


@dataclass(frozen=True, kw_only=True)
class LoseLease(Step):
    """Cuts the leader off from its Lease, and from nothing else, until it exits."""

    needs = Scope.CONTROL_PLANE

    def check(self, target: Target) -> None:
        if not target.setup.controller.leader_elect:
            raise ScenarioError("there is no Lease to lose, since leaderElect is off")

    def apply(self, target: Target) -> None:
        target.control.replicas.cut_leader_off()


@dataclass(frozen=True, kw_only=True)
class Kill(Step):
    """This is the base of the steps that kill the leader of a controller."""

    needs = Scope.CONTROL_PLANE

    after_writes: Annotated[int, integer(0, 100_000)] = documented(
        "Wait for this many more of its writes, and kill it before it sees the last reply.", 0
    )
    down_for: Duration = documented("Its replacement starts after this long.", 5.0)


@dataclass(frozen=True, kw_only=True)
class KillController(Kill):
    """Kills the leader as SIGKILL would."""

    def apply(self, target: Target) -> None:
        target.control.replicas.kill(self.after_writes, self.down_for)

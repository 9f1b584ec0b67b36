"""Defines the steps that act on NPUs, on Jobs and on the elastic controller."""

from dataclasses import dataclass
from typing import Annotated, Literal

from simulator.scenario.errors import ScenarioError
from simulator.scenario.steps.base import Lasting, Step
from simulator.scenario.steps.control_plane import Kill
from simulator.scenario.steps.quarantine import Cordon
from simulator.scenario.target import Scope, Target, Undo
from simulator.scenario.values import Choice, Duration, Name, integer

NpuFault = Literal["chip", "network"]
NpuLevel = Literal["RestartRequest", "RestartBusiness", "RestartNPU", "SeparateNPU"]


@dataclass(frozen=True, kw_only=True)
class _NpuStep(Step):
    needs = Scope.CONTROL_PLANE

    node: Name
    npu: Annotated[int, integer(0, 63)] = 0

    def check(self, target: Target) -> None:
        target.check_npu(self.node, self.npu)

    def _set(self, target: Target, fault: NpuFault | None) -> Undo:
        server = target.server(self.node)
        npu = server.npus[self.npu]

        def apply(fault: NpuFault | None) -> None:
            npu.fault = fault
            if target.has(server):
                target.npus_changed(server)

        return target.overrides.set(npu, "fault", npu.fault, fault, apply, self.lasts is not None)


@dataclass(frozen=True, kw_only=True)
class FailNpu(_NpuStep, Lasting):
    """Breaks an NPU, or its network port."""

    fault: Choice[NpuFault] = "chip"
    level: Choice[NpuLevel] | None = None

    def apply(self, target: Target) -> Undo:
        target.server(self.node).npus[self.npu].level = self.level
        return self._set(target, self.fault)


@dataclass(frozen=True, kw_only=True)
class RepairNpu(_NpuStep):
    """Makes an NPU healthy."""

    def apply(self, target: Target) -> None:
        self._set(target, None)


@dataclass(frozen=True, kw_only=True)
class _JobStep(Step):
    needs = Scope.CONTROL_PLANE

    job: Name

    def check(self, target: Target) -> None:
        target.check_job(self.job)


@dataclass(frozen=True, kw_only=True)
class DeleteJob(_JobStep):
    """Deletes a Job, as its owner would."""

    def apply(self, target: Target) -> None:
        target.training.delete(self.job)


@dataclass(frozen=True, kw_only=True)
class FinishJob(_JobStep):
    """Lets a Job's pods succeed, if it is running."""

    def apply(self, target: Target) -> None:
        target.training.finish(self.job)


def _needs_jobs(target: Target, what: str) -> None:
    if not target.has_training:
        raise ScenarioError(f"{what} runs only if there are jobs")


@dataclass(frozen=True, kw_only=True)
class Drain(Cordon):
    """Cordons a Node and evicts the Jobs' pods from it."""

    needs = Scope.CONTROL_PLANE

    def check(self, target: Target) -> None:
        super().check(target)
        _needs_jobs(target, "a drain")

    def apply(self, target: Target) -> Undo:
        undo = super().apply(target)
        target.evict(self.node)
        return undo


@dataclass(frozen=True, kw_only=True)
class SetQuota(Lasting):
    """Limits the NPUs of the Jobs' namespace with a ResourceQuota."""

    needs = Scope.CONTROL_PLANE

    npus: Annotated[int, integer(0, 1_000_000)]

    def check(self, target: Target) -> None:
        if not target.has_training:
            raise ScenarioError("a quota limits only jobs, and there are none")

    def apply(self, target: Target) -> Undo:
        apply, lasts = target.training.set_quota, self.lasts is not None
        return target.overrides.set(target, "quota", None, self.npus, apply, lasts)


@dataclass(frozen=True, kw_only=True)
class KillElastic(Kill):
    """Kills the leading elastic controller as SIGKILL would."""

    def check(self, target: Target) -> None:
        _needs_jobs(target, "the elastic controller")

    def apply(self, target: Target) -> None:
        target.training.replicas.kill(self.after_writes, self.down_for)


@dataclass(frozen=True, kw_only=True)
class StrayElastic(Lasting):
    """Starts a second elastic controller in another namespace."""

    needs = Scope.CONTROL_PLANE
    transient = True

    def check(self, target: Target) -> None:
        _needs_jobs(target, "the elastic controller")

    def apply(self, target: Target) -> Undo:
        return target.training.replicas.start_stray()


@dataclass(frozen=True, kw_only=True)
class SlowCollector(Lasting):
    """Delays the garbage collector."""

    needs = Scope.CONTROL_PLANE
    transient = True

    delay: Duration = 20.0

    def check(self, target: Target) -> None:
        _needs_jobs(target, "the garbage collector")

    def apply(self, target: Target) -> Undo:
        return target.training.slow_collector(self.delay)

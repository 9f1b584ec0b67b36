"""Steps on NPUs, on jobs and on the elastic controller."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from simulator.scenario.errors import ScenarioError, quoted, suggestion
from simulator.scenario.steps.base import Lasting, Reach, Step, Undo
from simulator.scenario.steps.control import Kill
from simulator.scenario.values import Duration, Name, integer

if TYPE_CHECKING:
    from simulator.scenario.model import Scenario
    from simulator.stage import Stage

NpuFault = Literal["chip", "network"]
NpuLevel = Literal["RestartRequest", "RestartBusiness", "RestartNPU", "SeparateNPU"]


def known_job(scenario: "Scenario", name: str, subject: object = None) -> None:
    if name not in (names := [job.name for job in scenario.jobs]):
        hint = suggestion(name, names) if names else "list it under jobs"
        raise ScenarioError(f"there is no job {quoted(name)}; {hint}", subject, name)


@dataclass(frozen=True, kw_only=True)
class _NpuStep(Step):
    needs = Reach.CONTROL_PLANE

    node: Name
    npu: Annotated[int, integer(0, 63)] = 0

    def check(self, stage: "Stage") -> None:
        if self.npu >= (count := len(stage.server(self.node).npus)):
            hint = "they count from 0" if count else "set npus on its SuperPod"
            raise ScenarioError(f"{self.node} has {count} NPUs; {hint}")

    def _set(self, stage: "Stage", fault: NpuFault | None) -> Undo:
        server = stage.server(self.node)
        npu = server.npus[self.npu]

        def apply(fault: NpuFault | None) -> None:
            npu.fault = fault
            if stage.has(server):
                stage.npus_changed(server)

        return stage.layers.set(npu, "fault", npu.fault, fault, apply, self.lasts is not None)


@dataclass(frozen=True, kw_only=True)
class FailNpu(_NpuStep, Lasting):
    """Breaks an NPU, or its network port."""

    fault: NpuFault = "chip"
    level: NpuLevel | None = None

    def apply(self, stage: "Stage") -> Undo:
        stage.server(self.node).npus[self.npu].level = self.level
        return self._set(stage, self.fault)


@dataclass(frozen=True, kw_only=True)
class RepairNpu(_NpuStep):
    """Makes an NPU healthy."""

    def apply(self, stage: "Stage") -> None:
        self._set(stage, None)


@dataclass(frozen=True, kw_only=True)
class _JobStep(Step):
    needs = Reach.CONTROL_PLANE

    job: Name

    def check(self, stage: "Stage") -> None:
        known_job(stage.scenario, self.job)


@dataclass(frozen=True, kw_only=True)
class DeleteJob(_JobStep):
    """Its owner deletes it."""

    def apply(self, stage: "Stage") -> None:
        stage.training.delete(self.job)


@dataclass(frozen=True, kw_only=True)
class FinishJob(_JobStep):
    """Its pods succeed, if it is running."""

    def apply(self, stage: "Stage") -> None:
        stage.training.finish(self.job)


def _needs_jobs(stage: "Stage", what: str) -> None:
    if not stage.scenario.jobs:
        raise ScenarioError(f"{what} runs only if there are jobs")


@dataclass(frozen=True, kw_only=True)
class KillElastic(Kill):
    """Kills the leading elastic controller as SIGKILL would."""

    def check(self, stage: "Stage") -> None:
        _needs_jobs(stage, "the elastic controller")

    def apply(self, stage: "Stage") -> None:
        stage.training.replicas.kill(self.after_writes, self.down_for)


@dataclass(frozen=True, kw_only=True)
class StrayElastic(Lasting):
    """Starts a second elastic controller in another namespace."""

    needs = Reach.CONTROL_PLANE
    transient = True

    def check(self, stage: "Stage") -> None:
        _needs_jobs(stage, "the elastic controller")

    def apply(self, stage: "Stage") -> Undo:
        return stage.training.start_stray()


@dataclass(frozen=True, kw_only=True)
class SlowCollector(Lasting):
    """Delays the garbage collector."""

    needs = Reach.CONTROL_PLANE
    transient = True

    delay: Duration = 20.0

    def check(self, stage: "Stage") -> None:
        _needs_jobs(stage, "the garbage collector")

    def apply(self, stage: "Stage") -> Undo:
        return stage.training.slow_collector(self.delay)

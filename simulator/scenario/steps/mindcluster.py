"""Defines the steps that change what MindCluster reports."""

from dataclasses import dataclass
from typing import Annotated, Literal

from simulator.hardware.fabric import ClusterdState, Report
from simulator.scenario.errors import ScenarioError
from simulator.scenario.steps.base import Lasting
from simulator.scenario.target import NoEffectError, Scope, Target, Undo
from simulator.scenario.values import Choice, Name, integer

_LEVELS = {"node": ("PreSeparate", "Separate"), "annotation": ("Separate",)}


@dataclass(frozen=True, kw_only=True)
class ReportHealth(Lasting):
    """Has MindCluster report a level for one part of a node."""

    needs = Scope.CONTROL_PLANE

    node: Name
    part: Choice[Literal["npu", "switch", "node", "annotation"]]
    level: Choice[Literal["Healthy", "SubHealthy", "PreSeparate", "Separate"]]
    npu: Annotated[int, integer(0, 63)] = 0

    def check(self, target: Target) -> None:
        target.check_npu(self.node, self.npu)
        if self.level not in (levels := ("Healthy", *_LEVELS.get(self.part, [self.level]))):
            raise ScenarioError(f"the level of the part {self.part} is one of {', '.join(levels)}")

    def apply(self, target: Target) -> Undo:
        server, part = target.server(self.node), self.npu if self.part == "npu" else self.part

        def is_lost(level: Report | None) -> bool:
            return (self.part, level) == ("npu", "Separate") and target.fabric.clusterd != "running"

        def apply(level: Report | None) -> None:
            server.reports.pop(part, None)
            server.reports.update({part: level} if level and not is_lost(level) else {})
            server.report_count += 1
            if target.has(server):
                target.npus_changed(server)

        old, new = server.reports.get(part), None if self.level == "Healthy" else self.level
        if is_lost(new):
            raise NoEffectError("only ClusterD takes such a report, and it is not running")
        lasts = self.lasts is not None
        return target.overrides.set(server, f"report {part}", old, new, apply, lasts)


@dataclass(frozen=True, kw_only=True)
class Clusterd(Lasting):
    """Starts ClusterD, or ends it and leaves its ConfigMaps behind."""

    needs = Scope.CONTROL_PLANE

    state: Choice[ClusterdState] = "running"

    def apply(self, target: Target) -> Undo:
        fabric = target.fabric

        def apply(state: ClusterdState) -> None:
            fabric.clusterd = state
            target.clusterd_changed()
            # Each device plugin would report again within five minutes.
            for server in fabric.servers.values() if state != "running" else ():
                lost = {p for p, level in server.reports.items() if level == "Separate"}
                for chip in lost & set(range(len(server.npus))):
                    del server.reports[chip]
                server.report_count += 1
                target.npus_changed(server)

        lasts = self.lasts is not None
        return target.overrides.set(fabric, "clusterd", fabric.clusterd, self.state, apply, lasts)

"""The step that makes UBS Engine misbehave."""

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from simulator.hardware import STATE_CALLS, Trouble, TroubleKind
from simulator.scenario.errors import ScenarioError
from simulator.scenario.shapes import documented
from simulator.scenario.steps.base import Lasting, Undo
from simulator.scenario.values import Duration, Label, Name
from simulator.ubse.engine import MASTER_TIMEOUT
from superpod.ubse.codec import Call

if TYPE_CHECKING:
    from simulator.stage import Stage

CallName = Literal[
    "local_node",
    "node_list",
    "link_list",
    "numa_stats",
    "numa_borrows",
    "fd_borrows",
    "shm_list",
    "urma_devices",
    "cluster_info",
    "cable_list",
    "node_state",
    "npu_probe",
    "state_calls",
]
PER_CALL = ("slow", "garbled", "permission-denied")
# The daemon itself gives up on its master after this long.
_LONGEST_DELAY = MASTER_TIMEOUT


@dataclass(frozen=True, kw_only=True)
class Ubse(Lasting):
    """A fault of UBS Engine on one node, in one SuperPod, or else everywhere."""

    transient = True

    fault: TroubleKind
    node: Name | None = None
    super_pod: Label | None = None
    call: CallName | None = documented(
        "limits slow, garbled or permission-denied to it; state_calls means the three state calls",
        None,
    )
    delay: Duration = documented("of each reply, for slow; at most 1m", _LONGEST_DELAY)

    def servers(self, stage: "Stage") -> list[str]:
        if self.node is not None:
            return [stage.server(self.node).name]
        if self.super_pod is not None:
            return [server.name for server in stage.fabric.members(stage.domain(self.super_pod))]
        return list(stage.fabric.servers)

    def check(self, stage: "Stage") -> None:
        if self.node is not None and self.super_pod is not None:
            raise ScenarioError("give node or superPod, not both")
        if self.call and self.fault not in PER_CALL:
            raise ScenarioError(f"call goes only with {', '.join(PER_CALL)}", text=self.call)
        if self.delay > _LONGEST_DELAY or (self.delay != _LONGEST_DELAY and self.fault != "slow"):
            raise ScenarioError("delay goes only with the fault slow, and is at most 1m")
        if self.node is not None or self.super_pod is not None:
            self.servers(stage)

    def apply(self, stage: "Stage") -> Undo:
        if stage.rehearsal:
            return None
        endings = contextlib.ExitStack()
        for name in self.servers(stage):
            for call in self._calls():
                endings.callback(
                    stage.hardware.trouble(name, Trouble(self.fault, call, self.delay))
                )
        return endings.close

    def _calls(self) -> tuple[Call | None, ...]:
        if self.call == "state_calls":
            return STATE_CALLS
        return (Call[self.call.upper()] if self.call else None,)

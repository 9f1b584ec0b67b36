"""Defines the step that makes UBS Engine misbehave."""

import contextlib
from dataclasses import dataclass
from typing import Literal

from simulator.hardware.machines import STATE_CALLS, UbseFault, UbseFaultKind
from simulator.hardware.ubse.engine import MASTER_TIMEOUT
from simulator.scenario.errors import ScenarioError
from simulator.scenario.records import documented
from simulator.scenario.steps.base import Lasting
from simulator.scenario.target import Target, Undo
from simulator.scenario.values import Choice, Duration, Label, Name
from superpod.ubse.codec import Call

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
    """Injects a fault of UBS Engine on one node, in one SuperPod, or else everywhere."""

    transient = True

    fault: Choice[UbseFaultKind]
    node: Name | None = None
    super_pod: Label | None = None
    call: Choice[CallName] | None = documented(
        "Limit slow, garbled or permission-denied to this call, or to the three state_calls.",
        None,
    )
    delay: Duration = documented(
        "With slow, each reply takes this long; at most 1m.", _LONGEST_DELAY
    )

    def servers(self, target: Target) -> list[str]:
        if self.node is not None:
            return [target.server(self.node).name]
        if self.super_pod is not None:
            return [server.name for server in target.fabric.members(target.domain(self.super_pod))]
        return list(target.fabric.servers)

    def check(self, target: Target) -> None:
        if self.node is not None and self.super_pod is not None:
            raise ScenarioError("give node or superPod, not both")
        if self.call and self.fault not in PER_CALL:
            raise ScenarioError(f"call goes only with {', '.join(PER_CALL)}", text=self.call)
        if self.delay > _LONGEST_DELAY or (self.delay != _LONGEST_DELAY and self.fault != "slow"):
            raise ScenarioError("delay goes only with the fault slow, and is at most 1m")
        if self.node is not None or self.super_pod is not None:
            self.servers(target)

    def apply(self, target: Target) -> Undo:
        if target.dry_run:
            return None
        endings = contextlib.ExitStack()
        for name in self.servers(target):
            for call in self._calls():
                endings.callback(
                    target.hardware.inject(name, UbseFault(self.fault, call, self.delay))
                )
        return endings.close

    def _calls(self) -> tuple[Call | None, ...]:
        if self.call == "state_calls":
            return STATE_CALLS
        return (Call[self.call.upper()] if self.call else None,)

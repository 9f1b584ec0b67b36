"""Judges the health of each node of the pool. Every delay is measured on our own clock."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from superpod.api.mindcluster import WHOLE_NODE, Heartbeat, Reading
from superpod.api.npu_health import Health
from superpod.api.npu_node import NpuNode
from superpod.elastic.health.links import FabricFaults
from superpod.elastic.settings import ElasticSettings
from superpod.scheduling.requests import amounts
from superpod.topology.fabric.links import NodePair


@dataclass(frozen=True)
class NodeState:
    fault: str = ""
    barred: bool = False
    suspect: bool = False
    """Whether the node has lost its links or devices, but not yet for long enough to be faulty."""
    unheard: bool = False
    """Whether the node has a heartbeat that we have not yet seen change."""
    unknown: str = ""
    """Why some of the node's health data cannot be believed, or the empty string."""
    broken: frozenset[str] = frozenset()
    cut_off: frozenset[str] = frozenset()
    withheld: frozenset[str] = frozenset()
    recovering: frozenset[str] = frozenset()
    """The chips, or `WHOLE_NODE`, whose fault still has time to heal, and so hits no Job yet."""
    sub_healthy: frozenset[str] = frozenset()
    """The chips, or `WHOLE_NODE` for the switch, that have been sub-healthy for the same time."""
    newly_sub_healthy: frozenset[str] = frozenset()

    @property
    def cut(self) -> bool:
        """Whether the node is faulty only for want of links or URMA devices."""
        return self.fault in _OF_THE_FABRIC

    @property
    def impaired(self) -> bool:
        return bool(self.fault or self.barred or self.broken or self.cut_off or self.withheld)

    def failed_chips(self, *, networked: bool) -> frozenset[str]:
        return self.broken | self.cut_off if networked else self.broken


@dataclass
class _NodeRecord:
    health: Health = field(default_factory=Health)
    usable: bool = True
    has_node_info: bool = False
    heartbeat: Heartbeat | None = None
    heard: bool = False
    overdue: dict[str, float] = field(default_factory=dict)
    """For each present problem, the time at which it becomes a fault."""
    recovery_ends: dict[str, float] = field(default_factory=dict)
    sub_health_counts: dict[str, float] = field(default_factory=dict)
    """For each sub-healthy part, the time from which that counts."""
    pre_separated: frozenset[str] = frozenset()
    """The chips that were pre-separated while they were in use, and still are."""
    state: NodeState = NodeState()


_SILENT = "its heartbeat has stopped"
_NOT_READY = "it is NotReady"
_UNLINKED = "its peers have no link to it"
_NO_DEVICE = "none of its URMA devices works"
_OF_THE_FABRIC = (_UNLINKED, _NO_DEVICE)
_MOST_CHIPS = 1024


def _unlisted(node: NpuNode, device: Reading, resources: Iterable[str]) -> list[str]:
    """Names for the chips that the kubelet withholds although no fault is listed for them.

    The Node and the device plugin's ConfigMap are written at different times, so this happens
    at the start and at the end of a fault.
    """
    missing = amounts(node.status.capacity) - amounts(node.status.allocatable)
    count = sum(missing[resource] for resource in resources) // 1000 - len(device.broken)
    return [f"unlisted {number}" for number in range(min(count, _MOST_CHIPS))]


class HealthMonitor:
    """Takes in each change as it comes, so that a fault between two decisions is not missed."""

    def __init__(self, settings: ElasticSettings, clock: Callable[[], float]) -> None:
        self._settings = settings
        self._clock = clock
        self._nodes: dict[str, _NodeRecord] = {}
        self._changed: set[str] = set()
        self._cuts: dict[NodePair, float] = {}
        """For each cut link within the pool, the time at which it becomes a fault."""

    def observe(self, node: NpuNode, health: Health) -> bool:
        """Take in the node's latest data, and tell whether that calls for a new decision."""
        watched, now = self._nodes.setdefault(node.metadata.name, _NodeRecord()), self._clock()
        resources, before = self._settings.npu_resources, (watched.usable, set(watched.overdue))
        watched.health = health
        ends = now + self._settings.recovery_delay
        device = watched.health.device
        # When its pod ends, such a chip is listed as unhealthy. That is no new fault.
        watched.pre_separated = device.pre_separated - (device.broken - watched.pre_separated)
        healing = device.recoverable - (watched.pre_separated & device.broken)
        watched.sub_health_counts = {
            part: watched.sub_health_counts.get(part, ends) for part in device.sub_healthy
        }
        watched.recovery_ends = {
            part: watched.recovery_ends.get(part, ends)
            for part in (*healing, *_unlisted(node, device, resources))
        }
        beat, marks = watched.health.node.heartbeat, node.metadata.annotations
        # After an upgrade of NodeD the annotations stay, and never change again.
        watched.has_node_info |= health.has_node_info
        if marks.time and not watched.has_node_info:
            beat = Heartbeat.of(marks.time, marks.interval)
        sooner = bool(beat and watched.heartbeat and beat.timeout < watched.heartbeat.timeout)
        if beat is None:
            watched.overdue.pop(_SILENT, None)
        elif beat != watched.heartbeat:
            watched.heard = watched.heartbeat is not None
            watched.overdue[_SILENT] = now + beat.timeout
        watched.heartbeat, watched.usable = beat, node.usable
        self._note_problem(watched, _NOT_READY, present=not node.ready)
        if before[0] != watched.usable:
            self._changed.add(node.metadata.name)
        judged = self._judge(node.metadata.name, now)
        return judged or sooner or before != (watched.usable, set(watched.overdue))

    def forget(self, name: str) -> None:
        self._nodes.pop(name, None)
        self._changed.discard(name)

    def excuse_silence(self) -> None:
        """Give every heartbeat its full time again, after a period in which we could hear none."""
        for watched in self._nodes.values():
            if watched.heartbeat:
                watched.heard &= watched.overdue[_SILENT] > self._clock()
                watched.overdue[_SILENT] = self._clock() + watched.heartbeat.timeout

    def states(self, fabric: FabricFaults) -> dict[str, NodeState]:
        """Take in the faults of the fabric, and return the state of each node."""
        now = self._clock()
        self._cuts = {
            cut: self._cuts.get(cut, now + self._settings.not_ready_delay)
            for cut in sorted(fabric.cuts)
            if self._nodes.keys() >= set(cut)
        }
        for name, watched in self._nodes.items():
            self._note_problem(watched, _UNLINKED, present=name in fabric.cut_off)
            self._note_problem(watched, _NO_DEVICE, present=name in fabric.dead_devices)
            state = watched.state
            waiting = state.recovering or state.newly_sub_healthy
            if watched.overdue or state.suspect or state.fault or waiting:
                self._judge(name, now)
        return {name: watched.state for name, watched in self._nodes.items()}

    def take_changed(self) -> set[str]:
        """Return the nodes whose health has changed since the last call, if only for a moment."""
        changed, self._changed = self._changed, set()
        return changed

    def silent(self) -> list[str]:
        return [name for name, watched in self._nodes.items() if watched.state.fault == _SILENT]

    def cuts(self) -> dict[NodePair, bool]:
        """Tell for each cut link, as of the last `states`, whether it has lasted for the delay."""
        now = self._clock()
        return {cut: at <= now for cut, at in self._cuts.items()}

    def next_fault_at(self) -> float:
        """Return the first moment at which a node turns faulty if no news arrives."""
        now = self._clock()
        waiting = [w for w in self._nodes.values() if not w.state.fault or w.state.cut]
        times = [at for w in waiting for at in w.overdue.values() if at > now or not w.state.fault]
        times += [w.recovery_ends[part] for w in waiting for part in w.state.recovering]
        times += [w.sub_health_counts[part] for w in waiting for part in w.state.newly_sub_healthy]
        times += [at for at in self._cuts.values() if at > now]
        return max(now, min(times, default=math.inf))

    def _note_problem(self, watched: _NodeRecord, what: str, *, present: bool) -> None:
        if present:
            watched.overdue.setdefault(what, self._clock() + self._settings.not_ready_delay)
        else:
            watched.overdue.pop(what, None)

    def _judge(self, name: str, now: float) -> bool:
        watched = self._nodes[name]
        node, device, unknown, _ = watched.health
        late = [
            what
            for what in (_NOT_READY, _SILENT, *_OF_THE_FABRIC)
            if watched.overdue.get(what, math.inf) <= now
        ]
        recovering = frozenset(part for part, at in watched.recovery_ends.items() if at > now)
        newly = frozenset(part for part, at in watched.sub_health_counts.items() if at > now)
        device_fault = "" if WHOLE_NODE in recovering else device.fault
        state = NodeState(
            next(filter(None, [node.fault, device_fault, *late]), ""),
            barred=watched.health.barred,
            suspect=any(what in watched.overdue for what in _OF_THE_FABRIC) and not late,
            unheard=watched.heartbeat is not None and not watched.heard,
            unknown=unknown,
            broken=device.broken - recovering,
            cut_off=device.cut_off - recovering,
            withheld=device.withheld - recovering,
            recovering=recovering,
            sub_healthy=device.sub_healthy - newly,
            newly_sub_healthy=newly,
        )
        if state == watched.state:
            return False
        if _without_sub_health(state) != _without_sub_health(watched.state):
            self._changed.add(name)
        watched.state = state
        return True


def _without_sub_health(state: NodeState) -> NodeState:
    """Keep what concerns every Job."""
    return replace(state, sub_healthy=frozenset(), newly_sub_healthy=frozenset())

"""The pool's free capacity, from which each decision takes its share before the next is made."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from superpod.api.node import NodeCondition
from superpod.api.pod import Pod
from superpod.elastic.health.mindcluster import WHOLE_NODE
from superpod.elastic.health.monitor import NodeState
from superpod.elastic.health.objects import NpuNode
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.sizes import Size
from superpod.scheduling.capacity import Amounts, amounts, footprint_of

_OUTAGE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
Slots = dict[str, int]
"""Pods, by node."""


class Assumption(Enum):
    """HealthMonitor that is unknown must cause no resize, in either direction."""

    UNKNOWN_IS_HEALTHY = auto()
    """For scaling in: a node counts unless it is known to be faulty."""
    UNKNOWN_IS_FAULTY = auto()
    """For scaling out: a node counts only if it is known to have stayed well."""
    ALL_REPAIRED = auto()
    """As if every fault were mended."""


@dataclass(frozen=True)
class Pool:
    nodes: Mapping[str, NpuNode]
    states: Mapping[str, NodeState]
    superpod_of: Mapping[str, str]
    changed: Collection[str] = ()
    """The nodes whose health has changed since the last decisions."""


class PoolCapacity:
    def __init__(self, pool: Pool, used: Mapping[str, Amounts]) -> None:
        self._pool = pool
        self._free = {name: amounts(node.status.allocatable) for name, node in pool.nodes.items()}
        self._allocatable = {name: free.copy() for name, free in self._free.items()}
        for name, free in self._free.items():
            free.subtract(used.get(name))

    def hold(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.spec.node_name in self._free:
                self._free[pod.spec.node_name].subtract(footprint_of(pod))

    def release(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.spec.node_name in self._free:
                self._free[pod.spec.node_name].update(footprint_of(pod))

    @contextlib.contextmanager
    def without(self, pods: Collection[Pod]) -> Iterator[None]:
        self.release(pods)
        yield
        self.hold(pods)

    def take(self, policy: Policy, size: Size, slots: Slots) -> None:
        footprint = policy.shape(size).footprint
        for name, count in slots.items():
            self._free[name].subtract({key: count * amount for key, amount in footprint.items()})

    def give_back(self, policy: Policy, size: Size, slots: Slots) -> None:
        self.take(policy, size, {name: -count for name, count in slots.items()})

    def fitting(
        self, policy: Policy, sizes: Iterable[Size], assumption: Assumption
    ) -> Iterator[tuple[Size, list[Slots]]]:
        """Those of the sizes that fit, each with the groups of nodes that could hold it."""
        rooms: dict[tuple[int, bool, int], list[tuple[int, Slots]]] = {}
        for size in sizes:
            together = policy.blocks.pods_together(size)
            if (key := (size.npus, size.replicas > 1, together)) not in rooms:
                found_rooms = self._rooms(policy, size, assumption).values()
                groups = [self._whole_blocks(room, together) for room in found_rooms]
                rooms[key] = sorted(((sum(g.values()), g) for g in groups), key=lambda r: r[0])
            if found := [group for total, group in rooms[key] if total >= size.replicas]:
                yield size, found

    def first_fit(
        self, policy: Policy, sizes: Iterable[Size], assumption: Assumption
    ) -> tuple[Size, Slots] | None:
        for size, groups in self.fitting(policy, sizes, assumption):
            together = policy.blocks.pods_together(size)
            return size, self._whole_blocks(groups[0], together, size.replicas)
        return None

    def beside(self, policy: Policy, staying: Collection[Pod], count: int) -> Slots | None:
        """Room for that many more pods of a Job, which has these."""
        homes = {self._group(policy, pod.spec.node_name) for pod in staying}
        taken = {pod.spec.node_name for pod in staying} if policy.template.one_per_node else set()
        taken.update(policy.avoided)
        for key, group in self._rooms(policy, policy.size, Assumption.UNKNOWN_IS_HEALTHY).items():
            room = {name: slots for name, slots in group.items() if name not in taken}
            if (not homes or key in homes) and (
                slots := self._fill(policy, staying, room, count)
            ) is not None:
                return slots
        return None

    def _fill(
        self, policy: Policy, staying: Collection[Pod], room: Slots, count: int
    ) -> Slots | None:
        """A block that has lost a pod is completed in its own SuperPod, or moves as a whole."""
        if sum(room.values()) < count:
            return None
        together = policy.blocks.pods_together(policy.size)
        if together == 1 or count <= 0:
            return _pack(room, count)
        held = Counter(pod.spec.node_name for pod in staying)
        seats = self._whole_blocks(held + Counter(room), together)
        if sum(seats.values()) < (len(staying) + count) // together * together:
            return None
        return _pack(dict(Counter(seats) - held), count)

    def _whole_blocks(self, room: Slots, together: int, most: int | None = None) -> Slots:
        """The part of the room that blocks of that many pods can use, each in one SuperPod."""
        if together == 1:
            return room if most is None else _pack(room, most)
        parts, usable = defaultdict[str, Slots](dict), Slots()
        for name, slots in room.items():
            parts[self._pool.superpod_of.get(name, "")][name] = slots
        for part in sorted(parts.values(), key=lambda part: (sum(part.values()), min(part))):
            count = sum(part.values()) // together * together
            usable |= _pack(
                part, count if most is None else min(count, most - sum(usable.values()))
            )
        return usable

    def _group(self, policy: Policy, node: str) -> str | None:
        return self._pool.superpod_of.get(node) if policy.one_superpod else ""

    def _rooms(self, policy: Policy, size: Size, assumption: Assumption) -> dict[str, Slots]:
        shape, resource = policy.shape(size), policy.resource
        rooms = defaultdict[str, Slots](dict)
        for name, node in self._pool.nodes.items():
            state, free = self._pool.states[name], self._free[name]
            if state.suspect:
                continue
            if assumption is Assumption.ALL_REPAIRED:
                node, lost = _repaired(node) if state.fault else node, 0
            elif self._closed(name, assumption) or (
                free[resource] < size.npus * 1000 and not state.recovering
            ):
                continue
            else:
                lost = len(state.failed_chips(networked=size.replicas > 1) | state.withheld)
            if resource and (
                lost
                or state.recovering
                or (assumption is Assumption.ALL_REPAIRED and state.impaired)
            ):
                free = self._with_chips(node, resource, lost, assumption)
            group = self._group(policy, name)
            if group is not None and (slots := shape.times_within(free)) and shape.may_use(node):
                rooms[group][name] = slots
        return rooms

    def _closed(self, name: str, assumption: Assumption) -> bool:
        state = self._pool.states[name]
        doubtful = state.unknown or state.unheard or state.recovering or name in self._pool.changed
        return bool(
            state.fault or state.barred or (assumption is Assumption.UNKNOWN_IS_FAULTY and doubtful)
        )

    def _with_chips(
        self, node: NpuNode, resource: str, lost: int, assumption: Assumption
    ) -> Amounts:
        """The kubelet takes some failed chips out of `allocatable`, and none is counted twice."""
        name = node.metadata.name
        offered = self._allocatable[name][resource]
        sound = max(offered, amounts(node.status.capacity)[resource]) - lost * 1000
        free = self._free[name].copy()
        # Those that may still recover count as sound.
        regained = len(self._pool.states[name].recovering - {WHOLE_NODE}) * 1000
        free[resource] += (
            sound - offered
            if assumption is Assumption.ALL_REPAIRED
            else min(regained, sound - offered)
        )
        return free


def _pack(room: Slots, count: int) -> Slots:
    """Fills the fullest nodes first, which leaves the most for the next Job."""
    packed = {}
    for name in sorted(room, key=lambda name: (room[name], name)):
        if count > 0:
            packed[name] = min(count, room[name])
            count -= room[name]
    return packed


def _repaired(node: NpuNode) -> NpuNode:
    taints = tuple(taint for taint in node.spec.taints if taint.key not in _OUTAGE_TAINTS)
    status = replace(node.status, conditions=(NodeCondition("Ready", "True"),))
    return replace(node, status=status, spec=replace(node.spec, taints=taints))

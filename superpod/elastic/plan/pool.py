"""Which sizes of a Job fit on the healthy part of the pool."""

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import Self

from superpod.api.mindcluster import WHOLE_NODE
from superpod.api.npu_node import NpuNode
from superpod.api.pod import Pod
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.avoidance import is_unfit_for
from superpod.elastic.plan.packing import Units, pack
from superpod.elastic.plan.pod_faults import master_task
from superpod.elastic.plan.snapshot import Pool
from superpod.scheduling.capacity import Capacity, Slots, as_ready, reopened, without_quarantine
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.npus import chips_of, installed, overstated
from superpod.scheduling.requests import Amounts
from superpod.scheduling.shape import Shape
from superpod.topology.fabric.meshes import heaviest_linked

_RACK_LABEL = "huawei.com/topotree.rackid"


class Assumption(Enum):
    """Says how to count a node. Unknown health must cause no resize, in either direction."""

    UNKNOWN_IS_HEALTHY = auto()
    """For scaling in: a node counts unless it is known to be faulty."""
    UNKNOWN_IS_FAULTY = auto()
    """For scaling out: a node counts only if it is known to have stayed healthy."""
    ALL_REPAIRED = auto()
    """Every node counts as if its faults were mended."""
    ALL_OPEN = auto()
    """Every node also counts as if it had no cordon and no taint."""


class PoolCapacity(Capacity):
    """Adds health, topology constraints, blocks and partitions to the scheduler's capacity."""

    def __init__(self, pool: Pool, used: Mapping[str, Amounts], pods: Iterable[Pod] = ()) -> None:
        super().__init__(pool.nodes, used)
        self._pool = pool
        self._searched = pool.nodes
        self._groups: dict[Constraint, Mapping[str, str] | None] = {}
        self._holders = defaultdict[str, dict[str, Pod]](dict)
        """The pods on each impaired node, by their uids."""
        self._note_holders(pods)

    def copy(self) -> Self:
        """Return a copy, in which to try out decisions."""
        other = copy.copy(self)
        other.free = {name: free.copy() for name, free in self.free.items()}
        other._holders = defaultdict(dict, {n: dict(pods) for n, pods in self._holders.items()})
        return other

    def where_free(self, resource: str) -> Self:
        """Return a view that looks for room only where some of the resource is free now.

        In a full cluster that is much quicker. It shares the accounts, and misses room freed later.
        """
        view, states = copy.copy(self), self._pool.states
        view._searched = {
            name: node
            for name, node in self._pool.nodes.items()
            if self.free[name][resource] > 0 or states[name].recovering
        }
        return view

    def hold(self, pods: Iterable[Pod]) -> None:
        super().hold(pods := list(pods))
        self._note_holders(pods)

    def release(self, pods: Iterable[Pod]) -> None:
        super().release(pods := list(pods))
        for pod in pods:
            self._holders.get(pod.spec.node_name, {}).pop(pod.metadata.uid, None)

    def _note_holders(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if (state := self._pool.states.get(pod.spec.node_name)) and state.impaired:
                self._holders[pod.spec.node_name][pod.metadata.uid] = pod

    def fitting(
        self, policy: Policy, sizes: Iterable[Size], assumption: Assumption
    ) -> Iterator[tuple[Size, list[Slots]]]:
        """Yield the sizes that fit, each with the groups that could hold it, smallest first."""
        rooms: dict[tuple[int, bool, int, int], list[tuple[int, Slots]]] = {}
        for size in sizes:
            units, racks = self._units(policy, size), self._rack_blocks(policy, size)
            if (key := (size.npus, size.replicas > 1, units.pods, racks.pods)) not in rooms:
                by_group = self._slots_by_group(policy, size, assumption).values()
                groups = [units.whole(room, within=racks) for room in by_group]
                rooms[key] = sorted(((sum(g.values()), g) for g in groups), key=lambda r: r[0])
            large = (group for total, group in rooms[key] if total >= size.replicas)
            if found := [group for group in large if self._suits_masters(policy, group)]:
                yield size, found

    def first_fit(
        self, policy: Policy, sizes: Iterable[Size], assumption: Assumption
    ) -> tuple[Size, Slots] | None:
        """Return the first of the sizes that fits, and where its pods could go."""
        for size, groups in self.fitting(policy, sizes, assumption):
            racks = self._rack_blocks(policy, size)
            return size, self._units(policy, size).whole(groups[0], size.replicas, within=racks)
        return None

    def spare_for(
        self,
        policy: Policy,
        staying: Collection[Pod],
        count: int,
        assumption: Assumption = Assumption.UNKNOWN_IS_HEALTHY,
        launchers: Iterable[Pod] = (),
    ) -> Slots | None:
        """Find room for `count` more pods of a Job, in the group where its other pods stay.

        Its `launchers` have no NPUs, but they too hold it in their group.
        """
        nodes = {pod.spec.node_name for pod in staying}
        homes = {self._group(policy.constraint, node) for node in nodes}
        held_in = {self._group(policy.constraint, pod.spec.node_name) for pod in launchers}
        homes = homes or held_in - {None}
        taken = {*policy.avoided, *(nodes if policy.template.one_per_node else ())}
        by_group = self._slots_by_group(policy, policy.size, assumption, staying)
        for key, group in by_group.items():
            if not homes or key in homes:
                room = {name: slots for name, slots in group.items() if name not in taken}
                slots = self._fill(policy, staying, room, count)
                if slots is not None and (count <= 0 or self._suits_masters(policy, room, staying)):
                    return slots
        return None

    def are_apart(self, policy: Policy, nodes: Collection[str]) -> bool:
        """Tell whether pods on these nodes, one for each entry, break the Job's constraints."""
        constraints = policy.constraint, policy.partitions.constraint
        if any(self._group(each, node) is None for each in constraints for node in nodes):
            return False
        whole = self._units(policy, policy.size).whole(Counter(nodes))
        homes = {self._group(policy.constraint, node) for node in nodes}
        return len(homes) > 1 or sum(whole.values()) < len(nodes)

    def lacks_nodes_for(self, policy: Policy) -> bool:
        """Tell whether the Job would not fit even if every node were sound, open and empty."""
        size, resource = policy.size, policy.resource
        if not resource or resource in self._pool.offered_outside:
            return False
        rooms = defaultdict[str | None, Slots](dict)
        for name, node in self._pool.nodes.items():
            # A device plugin that is starting shows no chips, and so the node may have any number.
            chips = installed(node, resource) or size.replicas * size.npus
            known = self._group(policy.partitions.constraint, name) is not None
            rooms[self._group(policy.constraint, name) if known else None][name] = (
                chips // size.npus
            )
        # A node whose group is not known might belong to any of them, and complete a partition.
        unknown = sum(rooms.pop(None, {}).values())
        units = (
            Units()
            if unknown or not policy.partitions.constraint.hard
            else self._units(policy, size)
        )
        most = max((sum(units.whole(room).values()) for room in rooms.values()), default=0)
        return most + unknown < size.replicas

    def groups_of(self, constraint: Constraint) -> Mapping[str, str] | None:
        """Name each node's group, of which the Job may use one. None lets it use the whole pool."""
        if constraint not in self._groups:
            pool = self._pool
            # SuperPods are known even where nobody keeps HyperNodes for them.
            one = constraint.one_superpod
            self._groups[constraint] = pool.superpod_of if one else pool.tree.groups(constraint)
        return self._groups[constraint]

    def _suits_masters(self, policy: Policy, room: Slots, staying: Collection[Pod] = ()) -> bool:
        """Tell whether each master that needs a node could take a worker's place in the room."""
        return all(self.slots(shape, room) for shape in _unlike_masters(policy, staying))

    def _group(self, constraint: Constraint, node: str) -> str | None:
        groups = self.groups_of(constraint)
        return "" if groups is None else groups.get(node)

    def _units(self, policy: Policy, size: Size) -> Units:
        """Return the Job's partitions if a constraint confines them, or else its blocks."""
        if (groups := self.groups_of(policy.partitions.constraint)) is not None:
            return Units(policy.partitions.pods, groups.get)
        if (together := policy.blocks.pods_together(size)) > 1:
            return Units(together, lambda node: self._pool.superpod_of.get(node, ""))
        return Units()

    def _rack_blocks(self, policy: Policy, size: Size) -> Units:
        if (pods := policy.blocks.pods_in_a_rack(size)) == 1:
            return Units()
        return Units(pods, self._rack_of)

    def _rack_of(self, name: str) -> str:
        node = self._pool.nodes.get(name)
        rack = node.metadata.labels.get(_RACK_LABEL, "") if node else ""
        return f"{self._pool.superpod_of.get(name, '')}/{rack}"

    def _fill(
        self, policy: Policy, staying: Collection[Pod], room: Slots, count: int
    ) -> Slots | None:
        """Place `count` more pods in the room, or return None if they do not fit."""
        if sum(room.values()) < count:
            return None
        units = self._units(policy, policy.size)
        if self.groups_of(policy.partitions.constraint) is not None:
            return units.complete_partitions(room, staying, count)
        racks = self._rack_blocks(policy, policy.size)
        if units.pods == racks.pods == 1 or count <= 0:
            return pack(room, count)
        return units.complete_blocks(room, staying, count, racks)

    def _slots_by_group(
        self, policy: Policy, size: Size, assumption: Assumption, staying: Collection[Pod] = ()
    ) -> dict[str, Slots]:
        """Return the room in each group, on nodes that reach each other and the `staying` pods.

        Of the nodes that no worker may use, one counts for each master that may.
        """
        shape, resource = policy.shape(size), policy.resource
        masters = defaultdict[str, list[Shape]](lambda: _unlike_masters(policy, staying))
        repaired = assumption in (Assumption.ALL_REPAIRED, Assumption.ALL_OPEN)
        growing = assumption is Assumption.UNKNOWN_IS_FAULTY
        rooms = defaultdict[str, Slots](dict)
        for name, node in self._searched.items():
            state, free = self._pool.states[name], self.free[name]
            if state.suspect:
                continue
            if repaired:
                node, lost = without_quarantine(as_ready(node) if state.fault else node), 0
                node = reopened(node) if assumption is Assumption.ALL_OPEN else node
            elif (
                (free[resource] < size.npus * 1000 and not state.recovering)
                or self._is_closed(name, assumption)
                or is_unfit_for(self._pool, name, policy, size, growing=growing)
            ):
                continue
            else:
                networked = size.replicas > 1 or policy.has_peers
                # A chip that a pod holds is not among the free ones anyway.
                held = map(chips_of, self._holders.get(name, {}).values())
                unfit = state.failed_chips(networked=networked) | state.withheld
                lost = len(unfit.difference(*held))
            if resource and (lost or state.recovering or (repaired and state.impaired)):
                free = self._free_with_faults(node, resource, lost, repaired=repaired)
            if (group := self._group(policy.constraint, name)) is None:
                continue
            if (slots := shape.times_within(free)) and shape.may_use(node):
                rooms[group][name] = slots
            elif fit := [m for m in masters[group] if m.times_within(free) and m.may_use(node)]:
                masters[group].remove(fit[0])
                rooms[group][name] = 1
        if repaired or not self._pool.cuts or not (size.replicas > 1 or policy.has_peers):
            return rooms
        beside = {pod.spec.node_name for pod in staying}
        return {group: self._linked(room, beside) for group, room in rooms.items()}

    def _linked(self, room: Slots, beside: Collection[str]) -> Slots:
        cuts = self._pool.cuts
        apart = {end for cut in cuts for end, other in (cut, cut[::-1]) if other in beside}
        kept = heaviest_linked({name: room[name] for name in room.keys() - apart}, cuts)
        return {name: slots for name, slots in room.items() if name in kept}

    def _is_closed(self, name: str, assumption: Assumption) -> bool:
        state = self._pool.states[name]
        doubtful = state.unknown or state.unheard or state.recovering or name in self._pool.changed
        strict = assumption is Assumption.UNKNOWN_IS_FAULTY
        # A Job that tolerates every taint has no more use for broken fabric than any other.
        barred = state.barred or self._pool.nodes[name].fault_taint
        return bool(state.fault or barred or (strict and doubtful))

    def _free_with_faults(
        self, node: NpuNode, resource: str, lost: int, *, repaired: bool
    ) -> Amounts:
        """Return what is free on a node that has lost that many chips."""
        name, excess = node.metadata.name, overstated(node, resource, lost)
        free = self.free[name].copy()
        # Chips that may still recover count as sound.
        regained = len(self._pool.states[name].recovering - {WHOLE_NODE}) * 1000
        free[resource] += -excess if repaired else min(regained, -excess)
        return free


def _unlike_masters(policy: Policy, staying: Collection[Pod]) -> list[Shape]:
    """List the masters that need a node, and that ask for something else than a worker does."""
    placed = {master_task(policy, pod.metadata.name) for pod in staying}
    masters = policy.masters.items()
    return [shape for task, shape in masters if task not in placed and shape != policy.template]

"""Tries out where a gang's waiting pods could go, using only nodes that can reach each other."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from superpod.api.pod import Pod
from superpod.doctor.cluster import Cluster
from superpod.scheduling.gang import Gang
from superpod.scheduling.shape import Shape
from superpod.topology.fabric.meshes import largest_mesh

ANYWHERE = "the cluster"
_OUTWEIGHS_ALL = 10**9


class Attempt(NamedTuple):
    group: str
    """The SuperPod or HyperNode that was tried, or `ANYWHERE`."""
    pods: int
    """How many of the waiting pods found a node there."""


class Room:
    """Hands out the healthy room of the cluster. What one gang gets is not offered to the next."""

    def __init__(self, cluster: Cluster, without: Collection[str]) -> None:
        self.capacity = cluster.healthy_capacity()
        self._cluster = cluster
        self._nodes = cluster.nodes.items.keys() - without
        self._reserved: list[tuple[Shape, dict[str, int]]] = []

    def place(self, gang: Gang, within: set[str] | None = None) -> Attempt | None:
        """Reserve room for the gang if it can run. Otherwise return the attempt that came closest.

        None means that its constraint allows no node at all.
        """
        best = None
        for name, nodes in self._groups(gang, self._nodes if within is None else within).items():
            mark = len(self._reserved)
            attempt = Attempt(name, self._fill(gang, nodes))
            if attempt.pods >= gang.missing:
                return attempt
            while len(self._reserved) > mark:
                self.capacity.unreserve(*self._reserved.pop())
            best = attempt if best is None or attempt.pods > best.pods else best
        return best

    def _groups(self, gang: Gang, nodes: set[str]) -> dict[str, set[str]]:
        """Return the groups that the gang may use. Volcano keeps it where it still has pods."""
        cluster = self._cluster
        group_of: Callable[[str], str | None]
        if gang.meant_for_one_superpod:
            group_of = cluster.leaf_of
        elif gang.constraint.hard and (tier := cluster.hypernode_tree.groups(gang.constraint)):
            group_of = tier.get
        else:
            return {ANYWHERE: nodes}
        homes = set(map(group_of, gang.nodes)) - {None}
        groups = {home: set[str]() for home in homes if home}
        for node in nodes:
            if (group := group_of(node)) and (not homes or group in homes):
                groups.setdefault(group, set()).add(node)
        return dict(sorted(groups.items()))

    def _fill(self, gang: Gang, nodes: set[str]) -> int:
        """Place as many of the gang's waiting pods on these nodes as fit, and count them."""
        nodes, placed, in_parts = self._meshes(gang, nodes), 0, set[str]()
        for part in gang.sub_groups:
            if part.constraint.hard and len(part.bound) < len(part.live):
                in_parts.update(pod.metadata.name for pod in part.pods)
                attempt = self.place(part, nodes)
                placed += attempt.pods if attempt and attempt.pods >= part.missing else 0
        pods = [pod for pod in gang.live if pod.metadata.name not in in_parts]
        rest = replace(gang, pods=pods, job=None)
        return placed + self._pack(rest, nodes)

    def _pack(self, gang: Gang, nodes: set[str]) -> int:
        """Place the kinds of pods that have the least room first."""
        slots, placed = self.capacity.slots, 0
        for shape, count in sorted(self._kinds(gang), key=lambda kind: slots(kind[0], nodes)):
            taken = {p.spec.node_name for p in gang.bound if shape.one_per_node and _is(p, shape)}
            left = count
            for node in sorted(nodes - taken):
                if here := left and min(left, slots(shape, [node])):
                    self.capacity.reserve(shape, {node: here})
                    self._reserved.append((shape, {node: here}))
                    left -= here
            placed += count - left
        return placed

    def _kinds(self, gang: Gang) -> list[tuple[Shape, int]]:
        shapes = sorted(gang.waiting(self._cluster.pod_defaults), key=repr)
        kinds = (list(same) for _, same in itertools.groupby(shapes, repr))
        return [(same[0], len(same)) for same in kinds]

    def _meshes(self, gang: Gang, nodes: set[str]) -> set[str]:
        """Keep, in each SuperPod, the nodes with the most room that reach the gang's other pods."""
        cluster, shapes = self._cluster, [shape for shape, _ in self._kinds(gang)]
        room = {node: sum(self.capacity.slots(s, [node]) for s in shapes) for node in nodes}
        weights = room | dict.fromkeys(gang.nodes, _OUTWEIGHS_ALL)
        pairs = {node: cluster.membership.pair_of(node) for node in nodes if room[node]}
        kept = {node for node, pair in pairs.items() if pair is None}
        for pair in filter(None, set(pairs.values())):
            kept |= largest_mesh(cluster.fabrics[pair], cluster.faults[pair], weights)
        return kept & nodes


def _is(pod: Pod, shape: Shape) -> bool:
    return Shape.of(pod.spec, pod.metadata.labels) == shape

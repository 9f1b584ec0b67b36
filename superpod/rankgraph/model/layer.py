"""One layer as a networkx graph. A fabric or a full mesh is one node, whatever its size."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from superpod.rankgraph.model.values import Instance, Interface, TopoType


@dataclass(frozen=True, eq=False, slots=True)
class Hub:
    """A fabric; or, if `mesh`, a stand-in for the direct edges between all of its ranks."""

    name: str
    number: int
    mesh: bool


class Path(NamedTuple):
    """A way from one rank to another. `via` is None for a direct edge."""

    src: Interface
    dst: Interface
    via: Hub | None


@dataclass(slots=True)
class TopoInstance:
    type: TopoType
    ranks: set[int] = field(default_factory=set)


class Layer:
    """An edge's `ends` are the rank's interfaces to a hub, or pairs of them, lower rank first."""

    def __init__(self) -> None:
        self.graph: nx.Graph[int | Hub] = nx.Graph()
        self.instances: list[Instance] = []
        self.instance_of: dict[int, Instance] = {}
        self.topo_instances: dict[tuple[int, int], TopoInstance] = {}
        """By the lowest rank of the instance, and the id."""

    def topo_instance(self, rank: int, topo_id: int) -> TopoInstance | None:
        return self.topo_instances.get((self.instance_of[rank].ranks[0], topo_id))

    def hubs(self, rank: int) -> list[Hub]:
        return [node for node in self.graph[rank] if isinstance(node, Hub)]

    def neighbours(self, node: int | Hub) -> list[int]:
        return [other for other in self.graph[node] if not isinstance(other, Hub)]

    def attached(self, rank: int, hub: Hub) -> Sequence[Interface]:
        edge = self.graph.get_edge_data(rank, hub)
        return edge["ends"] if edge else ()

    def direct(self, src: int, dst: int) -> list[Path]:
        edge = self.graph.get_edge_data(src, dst)
        pairs = edge["ends"] if edge else ()
        return [Path(a, b, None) if src < dst else Path(b, a, None) for a, b in pairs]

    def paths(self, src: int, dst: int) -> Iterator[Path]:
        """Its cost depends on the edges of `src` alone."""
        if src == dst or src not in self.instance_of:
            return
        yield from self.direct(src, dst)
        for hub in self.hubs(src):
            for a, b in itertools.product(self.attached(src, hub), self.attached(dst, hub)):
                yield Path(a, b, None if hub.mesh else hub)

    def interfaces(self, rank: int) -> Iterator[Interface]:
        for other in self.neighbours(rank):
            yield from (path.src for path in self.direct(rank, other))
        for hub in self.hubs(rank):
            yield from self.attached(rank, hub)

    def all_hubs(self) -> list[Hub]:
        return [node for node in self.graph if isinstance(node, Hub)]

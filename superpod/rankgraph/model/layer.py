"""This module stores one layer of a rank graph as a networkx graph.

A fabric or a full mesh is a single node, so it costs one edge for each of its ranks.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from superpod.rankgraph.model.values import Instance, Interface, TopoType


@dataclass(frozen=True, eq=False, slots=True)
class Hub:
    """Stands for a fabric or, if `mesh` is set, for the direct edges between all of its ranks."""

    name: str
    number: int
    mesh: bool


class Path(NamedTuple):
    """Leads from one rank to another through the fabric `via`, or directly if that is None."""

    src: Interface
    dst: Interface
    via: Hub | None


@dataclass(slots=True)
class TopoInstance:
    """Groups the ranks whose edges share an id within an instance, such as a row of a 2D mesh."""

    type: TopoType
    ranks: set[int] = field(default_factory=set)


class Layer:
    """Holds the instances and edges of one layer.

    Each edge has the attribute `ends`. Between a rank and a hub, it lists the rank's interfaces.
    Between two ranks, it lists pairs of interfaces, with the lower rank's first.
    """

    def __init__(self) -> None:
        self.graph: nx.Graph[int | Hub] = nx.Graph()
        self.instances: list[Instance] = []
        self.instance_of: dict[int, Instance] = {}
        self.topo_instances: dict[tuple[int, int], TopoInstance] = {}
        """The key is the lowest rank of the instance, and the id of the topo instance."""

    def topo_instance(self, rank: int, topo_id: int) -> TopoInstance | None:
        return self.topo_instances.get((self.instance_of[rank].ranks[0], topo_id))

    def hubs(self, rank: int) -> list[Hub]:
        return [node for node in self.graph[rank] if isinstance(node, Hub)]

    def neighbours(self, node: int | Hub) -> list[int]:
        """Return the ranks, but not the hubs, that have an edge to this node."""
        return [other for other in self.graph[node] if not isinstance(other, Hub)]

    def attached(self, rank: int, hub: Hub) -> Sequence[Interface]:
        """Return the interfaces by which a rank is attached to a hub."""
        edge = self.graph.get_edge_data(rank, hub)
        return edge["ends"] if edge else ()

    def direct(self, src: int, dst: int) -> list[Path]:
        edge = self.graph.get_edge_data(src, dst)
        pairs = edge["ends"] if edge else ()
        return [Path(a, b, None) if src < dst else Path(b, a, None) for a, b in pairs]

    def paths(self, src: int, dst: int) -> Iterator[Path]:
        """Yield every path between two ranks, at a cost that depends only on the edges of `src`."""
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

"""This module defines the rank graph, and the queries that a rank can make of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import networkx as nx

from superpod.rankgraph.model.layer import Layer, TopoInstance
from superpod.rankgraph.model.nodes_and_edges import all_edges, all_nodes, check_edge_limit
from superpod.rankgraph.model.values import (
    Endpoint,
    Instance,
    Link,
    Rank,
    RankGraphError,
    TopoType,
    endpoint_of,
)

Dialect = Literal["plain", "servers", "planes"]
"""A graph's dialect selects HCCL's rules for links.

`servers` has those for rank tables 1.x, and `planes` those for tables 2.0.
"""
_SERVER_LAYERS = range(3)


class RankGraph:
    """Holds the ranks of a job and their layers.

    `load` or a `Builder` makes it, and it never changes afterwards.
    """

    def __init__(
        self,
        ranks: Sequence[Rank],
        layers: Mapping[int, Layer],
        dialect: Dialect,
        heterog_mode: int,
        cut_links: Iterable[tuple[str, str]],
    ) -> None:
        self.ranks = tuple(ranks)
        self.heterog_mode = heterog_mode
        self._cuts = frozenset((min(cut), max(cut)) for cut in cut_links)
        self.cut_links = tuple(sorted(self._cuts))
        self._layers = dict(sorted(layers.items()))
        self._dialect = dialect

    def __repr__(self) -> str:
        return f"<RankGraph of {len(self.ranks)} ranks, layers {self.layers()}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RankGraph) and self._content() == other._content()

    def layers(self) -> list[int]:
        return list(self._layers)

    def instances(self, layer: int) -> list[Instance]:
        """Return the instances of a layer, in the order of their lowest ranks."""
        return list(self._layer(layer).instances)

    def as_rank(self, rank: int) -> "RankView":
        return RankView(self, self._checked(rank))

    def links(self, layer: int, src: int, dst: int) -> list[Link]:
        """Return the links of a pair as `src` sees them. The list is empty if there are none."""
        return self.as_rank(src).links(layer, src, dst)

    def to_networkx(self) -> "nx.MultiGraph[int | str]":
        """Make a new graph of ranks and fabrics, in which a mesh has all of its direct edges."""
        check_edge_limit(self._layers)
        result: nx.MultiGraph[int | str] = nx.MultiGraph()
        result.add_nodes_from(all_nodes(self.ranks, self._layers))
        for one, other, attributes in all_edges(self._layers, self._is_unlinked):
            result.add_edges_from([(one, other, attributes)])
        return result

    def _checked(self, rank: int) -> int:
        if not (isinstance(rank, int) and 0 <= rank < len(self.ranks)):
            last = len(self.ranks) - 1
            raise RankGraphError(f"there is no rank {rank!r}; the ranks are 0 to {last}")
        return rank

    def _layer(self, layer: int) -> Layer:
        if layer not in self._layers:
            raise RankGraphError(f"there is no layer {layer}; there are {self.layers()}")
        return self._layers[layer]

    def _is_unlinked(self, layer: int, src: int, dst: int) -> bool:
        """Tell whether a pair has no link at this layer, although one mesh or fabric has both."""
        if self._dialect != "servers" or layer == 0:
            return False
        # HCCL's manual gives a pair its link only at the lowest layer that it shares.
        below = self._layers[layer - 1].instance_of
        one, other = self.ranks[src].server_id or "", self.ranks[dst].server_id or ""
        return below[src] is below[dst] or (min(one, other), max(one, other)) in self._cuts

    def _content(self) -> object:
        """Return what `==` compares, which leaves out the names and the order of hubs."""

        def wiring(layer: Layer) -> object:
            direct = {
                path
                for rank in layer.instance_of
                for other in layer.neighbours(rank)
                for path in layer.direct(rank, other)
            }
            hubs = {
                (
                    hub.mesh,
                    frozenset(i for r in layer.neighbours(hub) for i in layer.attached(r, hub)),
                )
                for hub in layer.all_hubs()
            }
            return layer.instances, direct, hubs

        layers = {number: wiring(layer) for number, layer in self._layers.items()}
        return self.ranks, self._dialect, self.heterog_mode, self._cuts, layers


@dataclass
class GraphWithNotes:
    """Carries a graph together with what a command must tell the user about it."""

    graph: RankGraph
    notes: list[str] = field(default_factory=list)
    """These sentences say what had to be assumed or left out."""
    missing: list[str] = field(default_factory=list)
    """These name the gang's absent pods, because of which our ranks may differ from the job's."""
    partitions: dict[str, list[int]] = field(default_factory=dict)
    """These are the ranks of each of the gang's partitions, by its name."""
    table_v2: Callable[[], dict[str, Any]] | None = None
    """This makes the rank table of a gang on A5 NPUs, or raises `RankGraphError`."""


@dataclass(frozen=True)
class RankView:
    """Answers HCCL's queries as one rank.

    A query about a layer that this rank lacks raises `RankGraphError`.
    """

    _graph: RankGraph
    rank_id: int

    @property
    def rank_size(self) -> int:
        return len(self._graph.ranks)

    @property
    def heterog_mode(self) -> int:
        return self._graph.heterog_mode

    def layers(self) -> list[int]:
        return [n for n, layer in self._graph._layers.items() if self.rank_id in layer.instance_of]

    def ranks(self, layer: int, topo_instance: int | None = None) -> list[int]:
        if topo_instance is None:
            return list(self._instance(layer).ranks)
        return sorted(self._topo_instance(layer, topo_instance).ranks)

    def rank_count(self, layer: int) -> int:
        return len(self._instance(layer).ranks)

    def instance_sizes(self, layer: int) -> list[int]:
        return [len(instance.ranks) for instance in self._layer(layer).instances]

    def topo_type(self, layer: int, topo_instance: int | None = None) -> TopoType:
        if topo_instance is None:
            return self._instance(layer).type
        return self._topo_instance(layer, topo_instance).type

    def topo_instances(self, layer: int) -> list[int]:
        found = self._layer(layer)
        ids = {interface.topo_instance for interface in found.interfaces(self.rank_id)}
        return sorted(ids) or ([0] if self.rank_count(layer) == 1 else [])

    def endpoints(self, layer: int, topo_instance: int) -> list[Endpoint]:
        self._topo_instance(layer, topo_instance)
        endpoints = (
            endpoint_of(interface, protocol)
            for interface in self._layer(layer).interfaces(self.rank_id)
            if interface.topo_instance == topo_instance
            for protocol in interface.protocols
        )
        return list(dict.fromkeys(endpoints))

    def endpoint_count(self, layer: int, topo_instance: int) -> int:
        return len(self.endpoints(layer, topo_instance))

    def links(self, layer: int, src: int, dst: int) -> list[Link]:
        graph = self._graph
        ends = graph._checked(src), graph._checked(dst)
        if graph._dialect == "servers" and layer in _SERVER_LAYERS and layer not in graph._layers:
            return []
        found = self._layer(layer)
        if graph._is_unlinked(layer, src, dst):
            return []
        if graph._dialect == "planes":
            unit, units = self._instance(0), self._layer(0).instance_of
            if not any(units[end] is unit for end in ends):
                return []
        links = (
            Link(protocol, 2 if via else 1, endpoint_of(a, protocol), endpoint_of(b, protocol))
            for a, b, via in found.paths(src, dst)
            for protocol in a.protocols
            if protocol in b.protocols
        )
        return list(dict.fromkeys(links))

    def _layer(self, layer: int) -> Layer:
        found = self._graph._layers.get(layer)
        if found is None or self.rank_id not in found.instance_of:
            cause = f"rank {self.rank_id} has no layer {layer}; its layers are {self.layers()}"
            raise RankGraphError(cause)
        return found

    def _instance(self, layer: int) -> Instance:
        return self._layer(layer).instance_of[self.rank_id]

    def _topo_instance(self, layer: int, topo_id: int) -> TopoInstance:
        if topo_id not in (ids := self.topo_instances(layer)):
            raise RankGraphError(
                f"rank {self.rank_id} is in no topo instance {topo_id} at layer {layer}; it is in"
                f" {ids}"
            )
        alone = TopoInstance(TopoType.MESH_1D, {self.rank_id})
        return self._layer(layer).topo_instance(self.rank_id, topo_id) or alone

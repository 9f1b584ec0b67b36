"""This module is the only way to make a rank graph, so every graph keeps the model's rules."""

import itertools
from collections.abc import Iterable, Sequence

from superpod.rankgraph.model.graph import Dialect, RankGraph
from superpod.rankgraph.model.layer import Hub, Layer, TopoInstance
from superpod.rankgraph.model.values import (
    MOST_LAYERS,
    MOST_RANKS,
    Instance,
    Interface,
    Rank,
    RankGraphError,
    TopoType,
)


class Builder:
    """Assembles a rank graph.

    Add a layer's instances before their edges. A call that raises changes nothing.
    """

    _dialect: Dialect = "plain"

    def __init__(self, ranks: int | Sequence[Rank], *, heterog_mode: int = 0) -> None:
        count = ranks if isinstance(ranks, int) else len(ranks)
        if not 1 <= count <= MOST_RANKS:
            raise RankGraphError(f"a graph has 1 to {MOST_RANKS} ranks, not {count}")
        self._ranks = (Rank(),) * count if isinstance(ranks, int) else tuple(ranks)
        self._heterog_mode = heterog_mode
        self._layers: dict[int, Layer] = {}
        self._cuts: list[tuple[str, str]] = []
        self._numbers = itertools.count()

    def add_instance(
        self, layer: int, ranks: Iterable[int], type: TopoType, name: str = ""
    ) -> None:
        if layer not in range(MOST_LAYERS):
            raise RankGraphError(f"layers are numbered 0 to {MOST_LAYERS - 1}, not {layer!r}")
        found, members = self._layers.get(layer) or Layer(), set(ranks)
        if not members:
            raise RankGraphError("an instance needs at least one rank")
        for rank in members:
            if not (isinstance(rank, int) and 0 <= rank < len(self._ranks)):
                raise RankGraphError(f"there is no rank {rank!r}")
            if rank in found.instance_of:
                raise RankGraphError(f"rank {rank} is in two instances of layer {layer}")
        instance = Instance(name or str(len(found.instances)), type, tuple(sorted(members)))
        self._layers[layer] = found
        found.instances.append(instance)
        found.instance_of.update(dict.fromkeys(instance.ranks, instance))
        found.graph.add_nodes_from(instance.ranks)

    def add_edge(self, layer: int, one: Interface, other: Interface) -> None:
        """Add a direct edge between two ranks."""
        found = self._checked_layer(layer, (one, other), "an edge")
        if one.rank == other.rank:
            raise RankGraphError(f"an edge cannot join rank {one.rank} to itself")
        pair = (one, other) if one.rank < other.rank else (other, one)
        self._join(found, one.rank, other.rank, pair)
        self._add_to_topo_instances(found, pair)

    def add_mesh(self, layer: int, interfaces: Iterable[Interface]) -> None:
        """Add a direct edge between every two of these ranks, at the cost of one edge a rank."""
        ends = list(interfaces)
        self._add_hub(self._checked_layer(layer, ends, "a mesh"), ends, "mesh", mesh=True)

    def add_fabric(self, layer: int, interfaces: Iterable[Interface], name: str = "") -> None:
        """Add a switch or a network. Any two of its ranks must be able to communicate."""
        ends = list(interfaces)
        found = self._checked_layer(layer, ends, "a fabric")
        if len({len(end.ports) for end in ends}) > 1:
            raise RankGraphError("the ranks of a fabric need equal port counts to communicate")
        self._add_hub(found, ends, name or "fabric", mesh=False)

    def build(self) -> RankGraph:
        """Return the graph, and leave the builder empty."""
        assigned = self._layers[0].instance_of if 0 in self._layers else {}
        if len(assigned) < len(self._ranks):
            rank = next(rank for rank in itertools.count() if rank not in assigned)
            raise RankGraphError(f"rank {rank} is in no instance of layer 0")
        layers, self._layers = self._layers, {}
        for layer in layers.values():
            layer.instances.sort(key=lambda instance: instance.ranks[0])
        return RankGraph(self._ranks, layers, self._dialect, self._heterog_mode, self._cuts)

    def _checked_layer(self, layer: int, ends: Sequence[Interface], what: str) -> Layer:
        """Return the layer, after checking that the ends share an instance and a protocol."""
        if not ends:
            raise RankGraphError(f"{what} needs at least one rank")
        found, home, shared = self._layers.get(layer), None, None
        for end in ends:
            if not isinstance(end, Interface):
                raise RankGraphError(f"{what} connects only to the interfaces of ranks: {end!r}")
            if found is None or (instance := found.instance_of.get(end.rank)) is None:
                raise RankGraphError(f"{end.rank!r} is no rank of an instance of layer {layer}")
            if home is None:
                home, shared = instance, end.protocols
            elif instance is not home:
                raise RankGraphError(f"{what} cannot join two instances of layer {layer}")
            if shared and shared != end.protocols:
                shared = tuple(protocol for protocol in shared if protocol in end.protocols)
            if not shared:
                raise RankGraphError(f"the ranks of {what} need a shared protocol to communicate")
        return self._layers[layer]

    def _add_hub(self, layer: Layer, ends: Sequence[Interface], name: str, *, mesh: bool) -> None:
        hub = Hub(name, next(self._numbers), mesh)
        for end in ends:
            self._join(layer, end.rank, hub, end)
        self._add_to_topo_instances(layer, ends)

    @staticmethod
    def _join(layer: Layer, rank: int, other: int | Hub, end: object) -> None:
        if (edge := layer.graph.get_edge_data(rank, other)) is None:
            layer.graph.add_edge(rank, other, ends=(end,))
        elif end not in edge["ends"]:
            edge["ends"] += (end,)

    @staticmethod
    def _add_to_topo_instances(layer: Layer, ends: Sequence[Interface]) -> None:
        """Record each end's topo instance. As in HCCL, its first edge decides its type."""
        instance = layer.instance_of[ends[0].rank]
        for end in ends:
            key = instance.ranks[0], end.topo_instance
            if key not in layer.topo_instances:
                layer.topo_instances[key] = TopoInstance(end.topo_type or instance.type)
            layer.topo_instances[key].ranks.add(end.rank)

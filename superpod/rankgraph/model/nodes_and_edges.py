"""This module lists the layers of a graph as plain nodes and edges, for networkx and GraphML."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from superpod.rankgraph.model.layer import Hub, Layer
from superpod.rankgraph.model.values import MOST_EDGES, Interface, Rank, RankGraphError

Attributes = dict[str, int | str]
Layers = Mapping[int, Layer]


def check_edge_limit(layers: Layers) -> None:
    """Refuse a graph with too many edges to list.

    Only meshes can make more edges than the input file has lines.
    """
    count = 0
    for layer in layers.values():
        count += layer.graph.number_of_edges()
        for hub in layer.all_hubs():
            size = len(layer.neighbours(hub))
            count += size * (size - 3) // 2 if hub.mesh else 0
    if count > MOST_EDGES:
        raise RankGraphError(f"this graph has about {count} edges; the limit is {MOST_EDGES}")


def all_nodes(ranks: Sequence[Rank], layers: Layers) -> Iterator[tuple[int | str, Attributes]]:
    for number, rank in enumerate(ranks):
        known = {k: v for k, v in msgspec.structs.asdict(rank).items() if v is not None}
        for index, layer in layers.items():
            if instance := layer.instance_of.get(number):
                known[f"instance_{index}"] = instance.name
        yield number, {"kind": "rank", **known}
    for index, layer in layers.items():
        for hub in layer.all_hubs():
            if not hub.mesh:
                yield _fabric_id(hub), {"kind": "fabric", "name": hub.name, "layer": index}


def all_edges(
    layers: Layers, is_unlinked: Callable[[int, int, int], bool]
) -> Iterator[tuple[int, int | str, Attributes]]:
    """Yield every edge. A mesh omits the pairs for which `is_unlinked(layer, src, dst)` holds."""
    for index, layer in layers.items():
        pairs = [(a, b) for a in layer.instance_of for b in layer.neighbours(a) if a < b]
        for src, dst in pairs:
            for path in layer.direct(src, dst):
                yield src, dst, _edge(index, path.src, path.dst)
        for hub in layer.all_hubs():
            ends = [end for r in sorted(layer.neighbours(hub)) for end in layer.attached(r, hub)]
            if not hub.mesh:
                yield from ((end.rank, _fabric_id(hub), _edge(index, end, None)) for end in ends)
                continue
            for one, other in itertools.combinations(ends, 2):
                if one.rank != other.rank and not is_unlinked(index, one.rank, other.rank):
                    yield one.rank, other.rank, _edge(index, one, other)


def _fabric_id(hub: Hub) -> str:
    return f"fabric-{hub.number}"


def _edge(layer: int, src: Interface, dst: Interface | None) -> Attributes:
    protocols = (p for p in src.protocols if dst is None or p in dst.protocols)
    attributes: Attributes = {
        "layer": layer,
        "protocols": ",".join(protocols),
        "topo_instance": src.topo_instance,
    }
    for side, end in (("src", src), ("dst", dst)):
        if end and end.address is not None:
            attributes[f"{side}_address"] = end.address
        if end and end.ports:
            attributes[f"{side}_ports"] = ",".join(end.ports)
    return attributes

"""The graph as plain nodes and edges, for networkx and GraphML."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING
from xml.sax.saxutils import escape

import msgspec
import networkx as nx

from superpod.output.text import one_line
from superpod.rankgraph.layer import Hub
from superpod.rankgraph.model import MOST_EDGES, MOST_LAYERS, Interface, Rank, RankGraphError

if TYPE_CHECKING:
    from superpod.rankgraph.graph import RankGraph

Attributes = dict[str, int | str]

_NODE_KEYS = [
    "kind",
    "name",
    "layer",
    *(field.name for field in msgspec.structs.fields(Rank)),
    *(f"instance_{layer}" for layer in range(MOST_LAYERS)),
]
_EDGE_KEYS = ["layer", "protocols", "topo_instance", "src_address", "src_ports"]
_EDGE_KEYS += ["dst_address", "dst_ports"]
_NUMBERS = {"layer", "topo_instance", "device_id", "local_id", "super_device_id"}
_NUMBERS |= {"device_port", "host_port", "backup_device_port"}


def as_multigraph(graph: "RankGraph") -> "nx.MultiGraph[int | str]":
    _check_size(graph)
    result: nx.MultiGraph[int | str] = nx.MultiGraph()
    result.add_nodes_from(_nodes(graph))
    for one, other, attributes in _edges(graph):
        result.add_edges_from([(one, other, attributes)])
    return result


def graphml(graph: "RankGraph") -> Iterator[str]:
    """In pieces: networkx's writer would hold the whole tree of a large graph in memory."""
    _check_size(graph)
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for scope, keys in (("node", _NODE_KEYS), ("edge", _EDGE_KEYS)):
        for key in keys:
            kind = "long" if key in _NUMBERS else "string"
            yield f'<key id="{scope}.{key}" for="{scope}" attr.name="{key}" attr.type="{kind}"/>\n'
    yield '<graph edgedefault="undirected">\n'
    for node, attributes in _nodes(graph):
        yield f'<node id="{node}">{_data("node", attributes)}</node>\n'
    for one, other, attributes in _edges(graph):
        yield f'<edge source="{one}" target="{other}">{_data("edge", attributes)}</edge>\n'
    yield "</graph>\n</graphml>\n"


def xml_text(value: object) -> str:
    """XML has no way to write most control characters, so they are spelt out."""
    return escape(one_line(str(value)))


def _data(scope: str, attributes: Attributes) -> str:
    return "".join(f'<data key="{scope}.{k}">{xml_text(v)}</data>' for k, v in attributes.items())


def _check_size(graph: "RankGraph") -> None:
    """Only meshes can make more edges than the file has lines."""
    count = 0
    for layer in graph._layers.values():
        count += layer.graph.number_of_edges()
        for hub in layer.all_hubs():
            size = len(layer.neighbours(hub))
            count += size * (size - 3) // 2 if hub.mesh else 0
    if count > MOST_EDGES:
        raise RankGraphError(f"this graph has about {count} edges; the limit is {MOST_EDGES}")


def _fabric_id(hub: Hub) -> str:
    return f"fabric-{hub.number}"


def _nodes(graph: "RankGraph") -> Iterator[tuple[int | str, Attributes]]:
    for number, rank in enumerate(graph.ranks):
        known = {k: v for k, v in msgspec.structs.asdict(rank).items() if v is not None}
        for index, layer in graph._layers.items():
            if instance := layer.instance_of.get(number):
                known[f"instance_{index}"] = instance.name
        yield number, {"kind": "rank", **known}
    for index, layer in graph._layers.items():
        for hub in layer.all_hubs():
            if not hub.mesh:
                yield _fabric_id(hub), {"kind": "fabric", "name": hub.name, "layer": index}


def _edges(graph: "RankGraph") -> Iterator[tuple[int, int | str, Attributes]]:
    for index, layer in graph._layers.items():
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
                if one.rank != other.rank and not graph._barred(index, one.rank, other.rank):
                    yield one.rank, other.rank, _edge(index, one, other)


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

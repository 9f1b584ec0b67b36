"""This module writes a graph as GraphML."""

from collections.abc import Iterator
from xml.sax.saxutils import escape

import msgspec

from superpod.output.text import one_line
from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.model.nodes_and_edges import (
    Attributes,
    all_edges,
    all_nodes,
    check_edge_limit,
)
from superpod.rankgraph.model.values import MOST_LAYERS, Rank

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


def graphml(graph: RankGraph) -> Iterator[str]:
    """Yield the document in pieces.

    networkx's writer would hold the whole tree of a large graph in memory.
    """
    check_edge_limit(graph._layers)
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for scope, keys in (("node", _NODE_KEYS), ("edge", _EDGE_KEYS)):
        for key in keys:
            kind = "long" if key in _NUMBERS else "string"
            yield f'<key id="{scope}.{key}" for="{scope}" attr.name="{key}" attr.type="{kind}"/>\n'
    yield '<graph edgedefault="undirected">\n'
    for node, attributes in all_nodes(graph.ranks, graph._layers):
        yield f'<node id="{node}">{_data("node", attributes)}</node>\n'
    for one, other, attributes in all_edges(graph._layers, graph._is_unlinked):
        yield f'<edge source="{one}" target="{other}">{_data("edge", attributes)}</edge>\n'
    yield "</graph>\n</graphml>\n"


def xml_text(value: object) -> str:
    """Escape a value for XML, and spell out control characters, most of which XML cannot hold."""
    return escape(one_line(str(value)))


def _data(scope: str, attributes: Attributes) -> str:
    return "".join(f'<data key="{scope}.{k}">{xml_text(v)}</data>' for k, v in attributes.items())

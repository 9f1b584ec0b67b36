"""This module decides what the picture shows of one instance.

The vertices are its ranks, or the instances of the layer below.
"""

import itertools
from dataclasses import dataclass

from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.model.layer import Hub
from superpod.rankgraph.model.values import Instance

MOST_VERTICES = 64
_FEW_RANKS = 16

Pair = tuple[int, int]


@dataclass
class Diagram:
    """Holds what to draw for one instance.

    Edges, cuts and fabrics name vertices by their positions in `labels`.
    """

    title: str
    labels: list[str]
    hidden: int
    """This many further vertices are not drawn."""
    edges: list[Pair]
    cuts: list[Pair]
    fabrics: list[tuple[str, list[int]]]


def diagram_of(graph: RankGraph, number: int, instance: Instance) -> Diagram:
    layer = graph._layers[number]
    groups = _groups(graph, number, instance)
    by_server = number == 1 and graph._dialect == "servers"
    cuts = [c for c in graph.cut_links if by_server and c[0] in groups and c[1] in groups]
    with_cuts = {name for cut in cuts for name in cut}
    kept = set(sorted(groups, key=lambda name: name not in with_cuts)[:MOST_VERTICES])
    labels = [name for name in groups if name in kept]
    index = {name: position for position, name in enumerate(labels)}
    vertex = {rank: index[name] for name in labels for rank in groups[name]}
    missing = {_pair(index[a], index[b]) for a, b in cuts if a in kept and b in kept}
    edges = {
        _pair(vertex[rank], vertex[other])
        for rank in vertex
        for other in layer.neighbours(rank)
        if vertex.get(other, vertex[rank]) != vertex[rank]
    }
    hubs: dict[Hub, set[int]] = {}
    for rank, position in vertex.items():
        for hub in layer.hubs(rank):
            hubs.setdefault(hub, set()).add(position)
    for hub, members in hubs.items():
        edges.update(itertools.combinations(sorted(members), 2) if hub.mesh else ())
    fabrics = [(hub.name, sorted(members)) for hub, members in hubs.items() if not hub.mesh]
    hidden = len(groups) - len(labels)
    name = title(graph, number, instance)
    return Diagram(name, labels, hidden, sorted(edges - missing), sorted(missing), fabrics)


def title(graph: RankGraph, number: int, instance: Instance) -> str:
    """Name an instance.

    A SuperPod's id gets a prefix, because it is mostly a bare number that would pass for a rank.
    """
    superpod = number == 1 and graph.ranks[instance.ranks[0]].super_pod_id == instance.name
    return f"SuperPod {instance.name}" if superpod else instance.name


def _pair(one: int, other: int) -> Pair:
    return min(one, other), max(one, other)


def _groups(graph: RankGraph, number: int, instance: Instance) -> dict[str, list[int]]:
    """Return the ranks that each vertex stands for, by its label."""
    lower = [n for n in graph.layers() if n < number]
    if not lower or (graph._dialect != "servers" and len(instance.ranks) <= _FEW_RANKS):
        return {str(rank): [rank] for rank in instance.ranks}
    below = graph._layers[lower[-1]].instance_of
    groups: dict[str, list[int]] = {}
    for rank in instance.ranks:
        name = title(graph, lower[-1], below[rank]) if rank in below else f"rank {rank}"
        groups.setdefault(name, []).append(rank)
    return groups

"""This module finds the pairs of ranks whose traffic must leave a SuperPod."""

import itertools
from collections.abc import Iterator

from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.model.server_builder import network_layer
from superpod.rankgraph.model.values import Instance, RankGraphError


def superpods(graph: RankGraph) -> list[Instance]:
    """Return the largest sets of ranks that need no RoCE between them.

    In a table without SuperPods, these are the servers.
    """
    if graph._dialect != "servers":
        raise RankGraphError("only a job, a scenario or a rank table 1.x says what a SuperPod is")
    network = network_layer(graph)
    return graph.instances(network - 1 if network else graph.layers()[-1])


def crossing_pairs(graph: RankGraph) -> Iterator[tuple[int, int]]:
    """Lazily yield each pair of ranks in different SuperPods once, with the lower rank first."""
    parts = [part.ranks for part in superpods(graph)]
    return (
        (min(one, other), max(one, other))
        for ones, others in itertools.combinations(parts, 2)
        for one in ones
        for other in others
    )


def crossing_count(graph: RankGraph) -> int:
    return (len(graph.ranks) ** 2 - sum(len(part.ranks) ** 2 for part in superpods(graph))) // 2

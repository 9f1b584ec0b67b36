"""This module suggests a ring of all ranks that uses no cut link and crosses SuperPods least."""

from collections import Counter

import msgspec

from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.ring.crossings import superpods
from superpod.rankgraph.ring.hamiltonian import WalkSearch


class Ring(msgspec.Struct, frozen=True):
    """Gives the order of the ranks in a ring.

    `order` and `crossings` are None if no ring was found. `proven` says that no ring has fewer
    crossings, or that there is no ring at all.
    """

    order: tuple[int, ...] | None
    crossings: int | None
    proven: bool


def suggest_ring(graph: RankGraph) -> Ring:
    """Walk through the servers of each SuperPod, and join those walks into one ring.

    The SuperPods of one group are taken in a row, so that the ring enters each group only once.
    """
    above = [layer.instance_of for n, layer in reversed(graph._layers.items()) if n > 1]
    parts, search = superpods(graph), WalkSearch()
    parts.sort(key=lambda part: [groups[part.ranks[0]].ranks[0] for groups in above])
    cut: dict[str, set[str]] = {}
    for one, other in graph.cut_links:
        cut.setdefault(one, set()).add(other)
        cut.setdefault(other, set()).add(one)
    segments = []
    for part in parts:
        servers: dict[str, list[int]] = {}
        for rank in part.ranks:
            servers.setdefault(graph.ranks[rank].server_id or "", []).append(rank)
        sizes = {name: len(ranks) for name, ranks in servers.items()}
        walks = search.cycle(sizes, cut) if len(parts) == 1 else search.cover(sizes, cut)
        segments.append(_rank_segments(walks, servers))
    ordered = segments[0] if len(parts) == 1 else _interleave(segments)
    if not ordered:
        return Ring(None, None, search.exact)
    order = [rank for segment in ordered for rank in segment]
    start = order.index(0)
    crossings = len(ordered) if len(parts) > 1 else 0
    return Ring((*order[start:], *order[:start]), crossings, search.exact)


def _rank_segments(walks: list[list[str]], servers: dict[str, list[int]]) -> list[list[int]]:
    """Turn walks through servers into runs of ranks.

    The first visit to a server takes all of its ranks, except one for each later visit.
    """
    visits = Counter(name for walk in walks for name in walk)
    left, segments = dict(servers), []
    for walk in walks:
        segment: list[int] = []
        for name in walk:
            visits[name] -= 1
            taken = len(left[name]) - visits[name]
            segment += left[name][:taken]
            left[name] = left[name][taken:]
        segments.append(segment)
    return segments


def _interleave(by_superpod: list[list[list[int]]]) -> list[list[int]]:
    """Arrange the segments in a circle, so that no two of one SuperPod are neighbours.

    The result is empty if that is impossible.
    """
    most, *others = sorted(by_superpod, key=len, reverse=True)
    lacking = len(most) - sum(map(len, others))
    for segments in others:
        for segment in list(segments):
            while lacking > 0 and len(segment) > 1:
                segments.append([segment.pop()])
                lacking -= 1
    if lacking > 0:
        return []
    others.sort(key=len, reverse=True)
    flat = [segment for segments in (most, *others) for segment in segments]
    if len(most) == 1:
        return flat
    circle, half = list(flat), (len(flat) + 1) // 2
    circle[::2], circle[1::2] = flat[:half], flat[half:]
    return circle

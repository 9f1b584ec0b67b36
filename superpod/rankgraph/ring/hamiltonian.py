"""This module searches for walks that visit all servers of a mesh and avoid its cut links.

A server with n ranks may be visited n times. This is the Hamiltonian cycle problem, so the search
has a budget, and says if it ran out.
"""

from collections.abc import Iterator, Mapping, Set

import networkx as nx

BUDGET = 3_000_000
"""All the searches for one ring may together look at this many servers."""

Cuts = Mapping[str, Set[str]]
"""This maps each server to those that it has no link to."""


class WalkSearch:
    """Runs the searches for one ring on a shared budget.

    `exact` turns false once that runs out. In each method, `sizes` gives the number of ranks of
    each server.
    """

    def __init__(self) -> None:
        self.exact = True
        self._budget = BUDGET

    def cycle(self, sizes: Mapping[str, int], cut: Cuts) -> list[list[str]]:
        """Return a list with one closed walk through all servers, or an empty list."""
        if not any(name in cut for name in sizes):
            return [list(sizes)]
        if len(_components(sizes, cut)) > 1:
            return []
        names = sorted(sizes, key=lambda name: -len(cut.get(name, ())))
        walk = self._closed_walk(_adjacency(names, cut), [sizes[name] for name in names])
        return [[names[index] for index in walk]] if walk else []

    def cover(self, sizes: Mapping[str, int], cut: Cuts) -> list[list[str]]:
        """Return the fewest open walks that together visit all servers."""
        if not any(name in cut for name in sizes):
            return [list(sizes)]
        return [
            walk for names in _components(sizes, cut) for walk in self._cover(names, sizes, cut)
        ]

    def _cover(self, names: list[str], sizes: Mapping[str, int], cut: Cuts) -> list[list[str]]:
        inside = set(names)
        if all(inside.isdisjoint(cut.get(name, ())) for name in names):
            return [names]
        # Vertex 0 stands for the other SuperPods. It adjoins all, and each walk passes it once.
        adjacent = [(1 << len(names) + 1) - 2, *(mask << 1 | 1 for mask in _adjacency(names, cut))]
        best = [[name] for name in names]
        while len(best) > 1:
            walk = self._closed_walk(adjacent, [len(best) - 1, *(sizes[name] for name in names)])
            if not walk:
                break
            best = []
            for index in walk:
                if index:
                    best[-1].append(names[index - 1])
                else:
                    best.append([])
        return best

    def _closed_walk(self, adjacent: list[int], capacity: list[int]) -> list[int]:
        """Search depth first for a walk from vertex 0 through all others and back.

        Sets of vertices are bit masks, and `capacity` says how often each vertex may be visited.
        """
        count = len(adjacent)
        # A search that hardly turns back must finish, even if another has spent the budget.
        self._budget = max(self._budget, 4 * count * count)
        left, walk = [capacity[0] - 1, *capacity[1:]], [0]
        failed: set[tuple[object, ...]] = set()
        unvisited = (1 << count) - 2
        stack = [(_moves(adjacent, left, 0, unvisited, 0), unvisited, 0)]
        while stack:
            moves, unvisited, barred = stack[-1]
            here = walk[-1]
            if not unvisited and adjacent[here] & 1:
                return walk
            if (step := next(moves, None)) is None:
                failed.add((here, barred, unvisited, *left))
                left[walk.pop()] += 1
                stack.pop()
                continue
            self._budget -= count
            if self._budget < 0:
                self.exact = False
                return []
            # A detour over visited servers never leads to where an earlier step of it could go.
            barred = 0 if unvisited >> step & 1 else barred | adjacent[here] | 1 << here
            unvisited &= ~(1 << step)
            left[step] -= 1
            if (step, barred, unvisited, *left) in failed:
                left[step] += 1
                continue
            walk.append(step)
            stack.append((_moves(adjacent, left, step, unvisited, barred), unvisited, barred))
        return []


def _moves(
    adjacent: list[int], left: list[int], here: int, unvisited: int, barred: int
) -> Iterator[int]:
    """Yield the servers to try next, or none if an unvisited one can no longer be passed through.

    Unvisited servers come first, and among them those with the fewest ways onward.
    """
    vertices = range(len(adjacent))
    usable = sum(1 << v for v in vertices if left[v])
    for vertex in vertices:
        if unvisited >> vertex & 1:
            ways = adjacent[vertex] & (usable | 1 << here | 1)
            only = ways.bit_length() - 1
            if not ways or (ways == 1 << only and left[only] + (only == here) + (only == 0) < 2):
                return
    # Servers with the same neighbours and the same ranks left are interchangeable.
    distinct: dict[tuple[int, ...], int] = {}
    for vertex in vertices:
        if (adjacent[here] & usable & ~barred) >> vertex & 1:
            signature = (
                adjacent[vertex] | 1 << vertex,
                left[vertex],
                unvisited >> vertex & 1,
                not vertex,
            )
            distinct.setdefault(signature, vertex)

    def priority(vertex: int) -> tuple[int, int]:
        ways_on = (adjacent[vertex] & unvisited).bit_count()
        return (0, ways_on) if unvisited >> vertex & 1 else (1 + (not vertex), -ways_on)

    yield from sorted(distinct.values(), key=priority)


def _adjacency(names: list[str], cut: Cuts) -> list[int]:
    """Return, for each server, a bit mask of those that it has a link to."""
    bits = {name: 1 << index for index, name in enumerate(names)}
    everyone = (1 << len(names)) - 1
    return [
        everyone - bits[name] - sum(bits.get(other, 0) for other in cut.get(name, ()))
        for name in names
    ]


def _components(sizes: Mapping[str, int], cut: Cuts) -> list[list[str]]:
    """Return the sets of servers that working links hold together, each in the order given."""
    names = list(sizes)
    graph: nx.Graph[int] = nx.empty_graph(len(names))
    graph.add_edges_from(
        (index, other)
        for index, name in enumerate(names)
        for other in range(index)
        if names[other] not in cut.get(name, ())
    )
    return [[names[i] for i in sorted(part)] for part in nx.connected_components(graph)]

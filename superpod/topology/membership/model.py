"""Keeps the members of every SuperPod up to date, one node at a time."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from msgspec import Struct

from superpod.api.hypernode import HyperNode
from superpod.api.matrixmetric import MatrixMetric
from superpod.api.names import Pair
from superpod.api.node import Node
from superpod.api.superpod import SuperPod
from superpod.topology.directory import Directory
from superpod.topology.fabric.model import Fabric
from superpod.topology.index import Index
from superpod.topology.membership.placement import Placement, place, recall
from superpod.topology.membership.regrouping import regroup
from superpod.topology.server import Server

# One move can cause another, as when a dead node follows its peers. Four passes always suffice.
_PASSES = 4


class Member(Struct, frozen=True, gc=False):
    name: str
    server: Server
    placement: Placement


@dataclass(frozen=True)
class Inputs:
    """Holds the Nodes, their reports and the errors of malformed reports, each by node name."""

    nodes: Mapping[str, Node]
    reports: Mapping[str, MatrixMetric]
    problems: Mapping[str, str]


class Membership:
    """Tracks which SuperPod each Node belongs to. All times are on the API server's clock."""

    def __init__(self, stale_after: float, recalled: Mapping[str, Placement] | None = None) -> None:
        self.stale_after = stale_after
        self.directory = Directory()
        self._recalled = dict(recalled or {})
        self._placements: dict[str, Placement] = {}
        self._by_pair = Index[Pair]()
        self._before: dict[str, Placement | None] = {}
        """During an update, this has the earlier placement of each node that has been moved."""

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        superpods: Iterable[SuperPod],
        hypernodes: Iterable[HyperNode],
        now: float,
        stale_after: float,
    ) -> Self:
        """Work out the membership once, as a controller would that started now."""
        membership = cls(stale_after, recall(superpods, hypernodes))
        membership.update(inputs.nodes, inputs, now)
        return membership

    def __len__(self) -> int:
        return len(self._placements)

    def __contains__(self, pair: Pair) -> bool:
        return pair in self._by_pair

    def pairs(self) -> set[Pair]:
        return set(self._by_pair)

    def names(self) -> set[str]:
        """Name every node that is known, or that an earlier controller had placed."""
        return {*self.directory.servers, *self._recalled}

    def members(self, pair: Pair) -> list[Member]:
        """List the members of one SuperPod, sorted by name."""
        servers, placements = self.directory.servers, self._placements
        return [Member(name, servers[name], placements[name]) for name in self._by_pair[pair]]

    def names_of(self, pair: Pair) -> list[str]:
        return self._by_pair[pair]

    def names_in(self, superpod_id: str) -> list[str]:
        return self.names_of(Pair.of_id(superpod_id))

    def placement(self, name: str) -> Placement | None:
        return self._placements.get(name)

    def id_of(self, name: str) -> str | None:
        placement = self._placements.get(name)
        return placement.superpod_id if placement else None

    def pair_of(self, name: str) -> Pair | None:
        superpod_id = self.id_of(name)
        return Pair.of_id(superpod_id) if superpod_id else None

    def review_at(self, name: str) -> float:
        """Give the time at which the node's report goes stale or its hold ends, if ever."""
        server, placement = self.directory.servers[name], self._placements.get(name)
        held_since = placement.held_since if placement else None
        since = server.written[0] if server.current else math.inf
        return min(since, math.inf if held_since is None else held_since) + self.stale_after

    def fabric(self, pair: Pair) -> Fabric:
        servers = self.directory.servers
        return Fabric([servers[name] for name in self._by_pair[pair]], self.directory)

    def assign(self, name: str, placement: Placement | None) -> None:
        old = self._placements.get(name)
        if placement == old:
            return
        self._before.setdefault(name, old)
        if old:
            del self._placements[name]
            self._by_pair.discard(Pair.of_id(old.superpod_id), name)
        if placement:
            self._placements[name] = placement
            self._by_pair.add(Pair.of_id(placement.superpod_id), name)

    def update(self, names: Iterable[str], inputs: Inputs, now: float) -> "Update":
        """Read these nodes afresh. Their peers and fellow members may move with them."""
        servers, self._before = self.directory.servers, {}
        changed, to_regroup, arrived = set[str](), list[Server](), set[str]()
        renewed = set[str]()
        for name in names:
            old, new = servers.get(name), self._read(name, inputs, now)
            previous = self._placements.get(name) or self._recalled.pop(name, None)
            placement = place(new, previous, now, self.stale_after) if new else None
            if placement and placement.superpod_id != (previous and previous.superpod_id):
                arrived.add(name)
            if new != old:
                self.directory.put(name, new)
                (renewed if old and new and new.only_renews(old) else changed).add(name)
            self.assign(name, placement)
            if name in self._before or (
                name in changed and _visible_to_peers(old) != _visible_to_peers(new)
            ):
                to_regroup += filter(None, (old, new))
        concerned = self._regroup(to_regroup, arrived)
        moved = {name for name, was in self._before.items() if self.placement(name) != was}
        pairs = {Pair.of_id(was.superpod_id) for name in moved if (was := self._before[name])}
        pairs.update(filter(None, map(self.pair_of, moved)))
        regrouped = pairs.copy()
        pairs.update(filter(None, map(self.pair_of, changed | concerned)))
        routine = set(filter(None, map(self.pair_of, renewed))) - pairs
        return Update(pairs | routine, moved, routine, regrouped)

    def _read(self, name: str, inputs: Inputs, now: float) -> Server | None:
        if (node := inputs.nodes.get(name)) is None:
            return None
        metric, problem = inputs.reports.get(name), inputs.problems.get(name)
        return Server.of(node, metric, problem, fresh_since=now - self.stale_after)

    def _regroup(self, servers: list[Server], arrived: set[str]) -> set[str]:
        """Regroup the meshes that these changed servers touch, and name the servers' neighbours."""
        concerned = set[str]()
        for _ in range(_PASSES):
            if not servers:
                break
            neighbours = self.directory.neighbours(servers)
            concerned |= neighbours
            names = {server.name for server in servers}
            placements = [*map(self._placements.get, names), *map(self._before.get, names)]
            ids = {placement.superpod_id for placement in placements if placement}
            names = names.union(neighbours, *map(self.names_in, ids))
            before = {name: self.placement(name) for name in names}
            regroup(names, arrived, self.directory, self)
            arrived = set()
            known = self.directory.servers
            servers = [known[name] for name in names if self.placement(name) != before[name]]
        return concerned


class Update(NamedTuple):
    pairs: set[Pair]
    """These SuperPods and their HyperNodes need to be planned again."""
    moved: set[str]
    routine: set[Pair]
    """These are the pairs whose reports have only brought new memory figures and times."""
    regrouped: set[Pair]
    """These are the pairs that the moved nodes were in, or are in now."""


def _visible_to_peers(server: Server | None) -> object:
    """Return the fields of a server that the placement and conditions of others depend on."""
    return server and (
        (server.host_name, server.label, server.reported_id, server.identity, server.mode),
        (server.view, server.current, server.current_view is None),
    )

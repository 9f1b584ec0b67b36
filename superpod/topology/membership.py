"""The members of every SuperPod, kept up to date one node at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from superpod.api.matrixmetric import MatrixMetric, Peer, Report, Topology
from superpod.api.names import Pair
from superpod.api.node import Node
from superpod.topology.index import Index
from superpod.topology.placement import Placement, place


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    ip: str | None
    placement: Placement
    report: Report | None
    problem: str | None = None
    """Why the report could not be read, if it could not."""

    @property
    def topology(self) -> Topology | None:
        return self.report.topology if self.report else None


@dataclass(frozen=True)
class Inputs:
    """What membership is made from, by node name."""

    nodes: Mapping[str, Node]
    reports: Mapping[str, MatrixMetric]
    problems: Mapping[str, str]


class Membership:
    def __init__(self, stale_after: float, recalled: Mapping[str, Placement] | None = None) -> None:
        self.stale_after = stale_after
        self._recalled = dict(recalled or {})
        self._members: dict[str, Member] = {}
        self._by_pair = Index[Pair]()
        self._by_identity = Index[Peer]()

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, pair: Pair) -> bool:
        return pair in self._by_pair

    def pairs(self) -> set[Pair]:
        return set(self._by_pair)

    def names(self) -> set[str]:
        """Every node that has, or is recalled to have had, a place."""
        return {*self._members, *self._recalled}

    def members(self, pair: Pair) -> list[Member]:
        """Sorted by name."""
        return [self._members[name] for name in self._by_pair[pair]]

    def pair_of(self, node: str) -> Pair | None:
        member = self._members.get(node)
        return Pair.of_id(member.placement.superpod_id) if member else None

    def identified_as(self, peer: Peer) -> list[Member]:
        """The members, of any SuperPod, that report this slot and host name as their own."""
        return [self._members[name] for name in self._by_identity[peer]]

    def update(self, names: Iterable[str], inputs: Inputs, now: float) -> set[Pair]:
        """Place these nodes afresh, and return the pairs that need planning again."""
        touched: set[Pair] = set()
        domains: set[frozenset[Peer]] = set()
        for name in names:
            old = self._members.get(name)
            previous = old.placement if old else self._recalled.pop(name, None)
            new = self._resolve(name, inputs, previous, now)
            if new == old:
                continue
            if old:
                self._remove(old)
            if new:
                self._add(new)
            for member in filter(None, (old, new)):
                touched.add(Pair.of_id(member.placement.superpod_id))
                if member.topology and member.topology.peers and _outline(old) != _outline(new):
                    domains.add(member.topology.peers)
        # Whether a SuperPod is consistent also depends on where its members' peers are placed.
        for peer in frozenset().union(*domains):
            touched.update(Pair.of_id(m.placement.superpod_id) for m in self.identified_as(peer))
        return touched

    def _resolve(
        self, name: str, inputs: Inputs, previous: Placement | None, now: float
    ) -> Member | None:
        node = inputs.nodes.get(name)
        if node is None:
            return None
        report = metric.spec if (metric := inputs.reports.get(name)) else None
        placement = place(node.label, report, previous, now, self.stale_after)
        if placement is None:
            return None
        return Member(name, node.ip, placement, report, inputs.problems.get(name))

    def _add(self, member: Member) -> None:
        self._members[member.name] = member
        self._by_pair.add(Pair.of_id(member.placement.superpod_id), member.name)
        if member.topology:
            self._by_identity.add(member.topology.identity, member.name)

    def _remove(self, member: Member) -> None:
        del self._members[member.name]
        self._by_pair.discard(Pair.of_id(member.placement.superpod_id), member.name)
        if member.topology:
            self._by_identity.discard(member.topology.identity, member.name)


def _outline(member: Member | None) -> object:
    """As much of a member as other SuperPods' conditions depend on."""
    if member is None or member.topology is None:
        return None
    return member.placement, member.topology.identity, member.topology.peers

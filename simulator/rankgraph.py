"""Builds the rank graph of a gang on a scenario's nodes, from what their agents would report."""

from collections.abc import Mapping, Sequence
from ipaddress import IPv4Address

import msgspec

from simulator.cluster.nodes import node_object
from simulator.hardware.fabric import Fabric, Server
from simulator.scenario.errors import ScenarioError
from simulator.scenario.event_queue import EventQueue, StepEvent
from simulator.scenario.model import Scenario
from simulator.scenario.steps.tiers import LabelTier, SetTiers
from simulator.scenario.target import Scope, Target
from superpod.api.matrixmetric import (
    DeviceHealth,
    MatrixMetric,
    OwnLink,
    Peer,
    Report,
    ReportMeta,
    Topology,
    UrmaHealth,
)
from superpod.api.meta import to_time
from superpod.api.names import Pair
from superpod.api.node import Node
from superpod.output.wording import listing
from superpod.rankgraph import Rank, RankGraphError
from superpod.rankgraph.live.from_membership import graph_from_membership
from superpod.rankgraph.model.graph import GraphWithNotes
from superpod.rankgraph.model.values import MOST_RANKS
from superpod.topology.membership.model import Inputs, Membership
from superpod.topology.tiers.grouping import Grouping
from superpod.topology.tiers.tree import TierTree

# This range is reserved for benchmarks, so that an exported table points at no real device.
_FIRST_ADDRESS = IPv4Address("198.18.0.1")
_MOST_NPUS = 64
_READ_AT = to_time(0)


class _LabelledHardware(Target):
    """Plays steps on the hardware, and keeps track of the Nodes' labels."""

    scope = Scope.NODES

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.labels: dict[str, str | None] = {}
        self.npu_counts: dict[str, int] = {}
        self._tiers = scenario.controller.tier_labels or ()
        self._grouping = Grouping()

    def node_added(self, server: Server, label: str | None) -> None:
        self.labels[server.name] = label
        self.npu_counts[server.name] = self._specs[server.domain.name].npus

    def label(self, name: str, value: str | None) -> None:
        self.labels[name] = value

    def follow_tiers(self, event: StepEvent, _skipped: str | None) -> None:
        """Regroup after each change, because a SuperPod keeps its group when it loses a label."""
        if isinstance(event.step, SetTiers) and event.step.tier_labels is not None:
            self._tiers = event.step.tier_labels
        if isinstance(event.step, LabelTier | SetTiers):
            self.regroup(_membership(self))

    def regroup(self, membership: Membership) -> TierTree:
        labels: dict[Pair, dict[str, Mapping[str, str]]] = {p: {} for p in self._grouping.pairs()}
        for domain in self.fabric.domains.values():
            for server in self.fabric.members(domain):
                if pair := membership.pair_of(server.name):
                    labels.setdefault(pair, {})[server.name] = server.labels
        self._grouping.update(self._tiers, labels)
        return TierTree({pair.superpod: self._grouping.parents(pair) for pair in labels})


def scenario_graph(scenario: Scenario, at: float | None, nodes: Sequence[str]) -> GraphWithNotes:
    """Build the graph at the time `at`, or else at the scenario's end.

    The gang runs on `nodes`, or else on every node that has power.
    """
    target = _LabelledHardware(scenario)
    target.build()
    if scenario.controller.tier_labels:
        target.regroup(_membership(target))
    queue = EventQueue(target, target.follow_tiers)
    for moment, step in scenario.timed_steps():
        queue.add(moment, step)
    queue.advance(scenario.end if at is None else at)
    try:
        servers = [target.server(name) for name in dict.fromkeys(nodes)]
    except ScenarioError as error:
        raise RankGraphError(f"--nodes: {error}") from None
    notes = []
    if not nodes:
        everyone = [s for d in target.fabric.domains.values() for s in target.fabric.members(d)]
        servers = [server for server in everyone if server.powered]
        if lost := [server.name for server in everyone if not server.powered]:
            notes.append(f"Left out, since they have no power: {listing(lost)}.")
    if not servers:
        raise RankGraphError("the scenario has no node with power at this point")
    membership = _membership(target)
    if not any(target.npu_counts[server.name] for server in servers):
        notes.append("No node has `npus`, so each node is one rank.")
        counts = {server.name: 1 for server in servers}
    else:
        counts = target.npu_counts
    if (total := sum(counts[server.name] for server in servers)) > MOST_RANKS:
        raise RankGraphError(f"that is {total} ranks; the limit is {MOST_RANKS}. Use --nodes.")
    ranks: list[Rank] = []
    for position, server in enumerate(servers):
        ranks += [
            Rank(
                server_id=server.name,
                super_pod_id=membership.id_of(server.name),
                host_ip=server.ip,
                device_id=device,
                super_device_id=position * _MOST_NPUS + device,
                device_ip=str(_FIRST_ADDRESS + len(ranks) + device),
            )
            for device in range(counts[server.name])
        ]
    result = graph_from_membership(ranks, membership, target.regroup(membership))
    return GraphWithNotes(result.graph, [*notes, *result.notes])


def _membership(target: _LabelledHardware) -> Membership:
    """Work out the membership as the controller would, from the reports of a settled fabric."""
    nodes, reports = {}, {}
    for domain in target.fabric.domains.values():
        servers = target.fabric.members(domain)
        peers = frozenset(Peer(server.slot, server.host_name) for server in servers)
        for server in servers:
            name = server.name
            nodes[name] = msgspec.convert(node_object(server, target.labels[name]), Node)
            reports[name] = MatrixMetric(ReportMeta(name), _report(target.fabric, server, peers))
    return Membership.of(Inputs(nodes, reports, {}), (), (), now=0, stale_after=1)


def _report(fabric: Fabric, server: Server, peers: frozenset[Peer]) -> Report:
    if server.domain.ai:
        return Report(mode="ai", mode_read_at=_READ_AT)
    reported = None if server.reported_id is None else str(server.reported_id)
    topology = Topology(_READ_AT, server.slot, server.host_name, reported)
    usable = fabric.urma_usable(server.name).items()
    devices = tuple(DeviceHealth(name, works and server.powered) for name, works in usable)
    urma = UrmaHealth(_READ_AT, devices)
    if server.domain.clos:
        return Report(topology, urma=urma, mode="clos")
    links = {OwnLink(peer.slot_id, 0, 0, 0, 0) for peer in peers if peer.slot_id != server.slot}
    working = {OwnLink(peer.slot, 0, 0, 0, 0) for peer in fabric.linked(server.name)}
    topology = msgspec.structs.replace(
        topology,
        peers=peers,
        offline_slots=(),
        links=tuple(sorted(working)),
        down_links=tuple(sorted(links - working)),
    )
    return Report(topology, urma=urma, mode="mesh")

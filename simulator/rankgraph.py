"""The rank graph of a gang that fills a scenario's nodes, from what their agents would report."""

from collections.abc import Sequence
from ipaddress import IPv4Address

import msgspec

from simulator.agenda import Agenda
from simulator.fabric import Fabric, Server
from simulator.nodes import node_object
from simulator.scenario.errors import ScenarioError
from simulator.scenario.model import Scenario
from simulator.scenario.steps.base import Reach
from simulator.stage import Stage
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
from superpod.api.node import Node
from superpod.output.wording import listing
from superpod.rankgraph import Rank, RankGraphError
from superpod.rankgraph.model import MOST_RANKS
from superpod.rankgraph.placed import Placed, placed_graph
from superpod.topology.membership import Inputs, Membership

# Reserved for benchmarks, so that an exported table points at no real device.
_FIRST_ADDRESS = IPv4Address("198.18.0.1")
_MOST_NPUS = 64
_READ_AT = to_time(0)


class _Labelled(Stage):
    """The hardware, and the Nodes' labels."""

    reach = Reach.NODES

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.labels: dict[str, str | None] = {}
        self.npu_counts: dict[str, int] = {}

    def node_added(self, server: Server, label: str | None) -> None:
        self.labels[server.name] = label
        self.npu_counts[server.name] = self._specs[server.domain.name].npus

    def label(self, name: str, value: str | None) -> None:
        self.labels[name] = value


def scenario_graph(scenario: Scenario, at: float | None, nodes: Sequence[str]) -> Placed:
    """Without `at`, at the scenario's end; without `nodes`, on all that have power."""
    stage = _Labelled(scenario)
    stage.build()
    agenda = Agenda(stage)
    for moment, step in scenario.timed_steps():
        agenda.add(moment, step)
    agenda.advance(scenario.end if at is None else at)
    try:
        servers = [stage.server(name) for name in dict.fromkeys(nodes)]
    except ScenarioError as error:
        raise RankGraphError(f"--nodes: {error}") from None
    notes = []
    if not nodes:
        everyone = [s for d in stage.fabric.domains.values() for s in stage.fabric.members(d)]
        servers = [server for server in everyone if server.powered]
        if lost := [server.name for server in everyone if not server.powered]:
            notes.append(f"Left out, since they have no power: {listing(lost)}.")
    if not servers:
        raise RankGraphError("the scenario has no node with power at this point")
    membership = _membership(stage)
    if not any(stage.npu_counts[server.name] for server in servers):
        notes.append("No node has `npus`, so each node is one rank.")
        counts = {server.name: 1 for server in servers}
    else:
        counts = stage.npu_counts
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
    placed = placed_graph(ranks, membership)
    return Placed(placed.graph, [*notes, *placed.notes])


def _membership(stage: _Labelled) -> Membership:
    """Work it out as the controller would, from the reports of a fabric that has settled."""
    nodes, reports = {}, {}
    for domain in stage.fabric.domains.values():
        servers = stage.fabric.members(domain)
        peers = frozenset(Peer(server.slot, server.host_name) for server in servers)
        for server in servers:
            name = server.name
            nodes[name] = msgspec.convert(node_object(server, stage.labels[name]), Node)
            reports[name] = MatrixMetric(ReportMeta(name), _report(stage.fabric, server, peers))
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

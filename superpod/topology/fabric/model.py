"""Models the fabric of one SuperPod: its UB domains, modes, links and faults."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from superpod.api.matrixmetric import all_faulty
from superpod.api.superpod import (
    LINK_DEGRADED,
    LINK_MISSING,
    NODE_OFFLINE,
    SERVER_MISSING,
    URMA_FAULT,
    SuperPodStatus,
)
from superpod.output.wording import listing
from superpod.topology.directory import Directory
from superpod.topology.fabric.domains import Domain, find_domains, superseded
from superpod.topology.fabric.links import Links, NodePair
from superpod.topology.server import Server


class Fault(NamedTuple):
    reason: str
    nodes: tuple[str, ...]
    """This is one node, or the two ends of a link. For `ServerMissing` it is a host name."""
    message: str
    across_split: bool = False
    """This is true if the two daemons have lost each other too, so that one may simply be dead."""


class Fabric:
    """Answers every question about the links and devices of one SuperPod's members."""

    def __init__(self, servers: Sequence[Server], directory: Directory) -> None:
        self.servers = {server.name: server for server in servers}
        self._directory = directory
        meshed = [server for server in servers if server.shows_peers]
        self.outdated = superseded(meshed)
        """These members have a report that is current by its age, but that a peer contradicts."""
        self.domains = find_domains(meshed, self.outdated, directory)
        self._links = {domain: Links(domain) for domain in self.domains}
        self._domains = {name: domain for domain in self.domains for name in domain.members}

    @property
    def unanimous(self) -> bool:
        """Tell whether the reports agree and show no lost link, so that their order is moot."""
        views = {server.current_view for server in self.servers.values() if server.shows_peers}
        return len(views) <= 1 and all(links.whole for links in self._links.values())

    def in_mode(self, mode: str) -> list[str]:
        return [name for name, server in self.servers.items() if server.mode == mode]

    @cached_property
    def groups(self) -> list[list[str]]:
        """Group the members by UB domain, as far as it is known. A Clos network counts as one."""
        clos = [name for name in self.in_mode("clos") if self.servers[name].current]
        return sorted(filter(None, [clos, *(sorted(domain.members) for domain in self.domains)]))

    def domain_of(self, name: str) -> Domain | None:
        return self._domains.get(name)

    def slot_of(self, name: str) -> int | None:
        """Give a member's slot by its own report, or else by those of its peers."""
        topology, domain = self.servers[name].topology, self.domain_of(name)
        return topology.slot_id if topology else domain.slots[name] if domain else None

    def cables(self, one: str, other: str) -> int | None:
        """Count the working cables between two members. None means that it is not known."""
        domain, theirs = self.domain_of(one), self.domain_of(other)
        if domain is None or theirs is None:
            return None
        return self._links[domain].cables(one, other) if domain is theirs else 0

    def links_known(self, name: str) -> bool:
        domain = self.domain_of(name)
        return domain is not None and name in self._links[domain].known

    @cached_property
    def missing_links(self) -> list[NodePair]:
        """List the pairs within a domain that have no working cable."""
        return sorted(pair for links in self._links.values() for pair in links.missing)

    @cached_property
    def reduced_links(self) -> dict[NodePair, int]:
        """Map each pair that is linked by fewer cables than before to their number."""
        return {pair: n for links in self._links.values() for pair, n in links.reduced.items()}

    @cached_property
    def cut_off(self) -> list[str]:
        """List the members that have lost every link. Such a node may be dead, or only isolated."""
        return sorted(name for links in self._links.values() for name in links.cut_off)

    @cached_property
    def seem_cut_off(self) -> set[str]:
        """Name the members that some daemon calls cut off, as far as its master can see."""
        return {name for links in self._links.values() for name in links.seem_cut_off}

    def faulty_devices(self, name: str) -> list[str] | None:
        """Name a member's faulty URMA devices. None means that it has no current list."""
        devices = self.servers[name].urma_devices
        return None if devices is None else [d.name for d in devices if not d.healthy]

    def has_no_working_device(self, name: str) -> bool:
        return all_faulty(self.servers[name].urma_devices)

    def faults(self, stored: SuperPodStatus) -> list[Fault]:
        """List the faults, the gravest first. `stored` supplies the accepted cabling."""
        known_hosts = {member.host_name for member in stored.members}
        known_hosts.update(node for fault in stored.open_faults for node in fault.nodes)
        return [
            *self._missing_links(),
            *self._offline_nodes(),
            *self._urma_faults(),
            *self._degraded_links({entry.nodes: entry.cables for entry in stored.accepted_cabling}),
            *self._missing_servers(known_hosts),
        ]

    def can_judge(self, reason: str, nodes: Sequence[str], since: float = 0.0) -> bool:
        """Tell whether the reports would show this fault, listed `since`, if it still lasted."""
        if reason == SERVER_MISSING:
            watched = any(links.online_non_members is not None for links in self._links.values())
            return watched or not any(server.shows_peers for server in self.servers.values())
        if len(nodes) not in (1, 2) or not self.servers.keys() >= set(nodes):
            return True
        if reason == URMA_FAULT:
            listed = self.faulty_devices(nodes[0]) is not None and not self._lacks_ports(nodes[0])
            return listed or self.servers[nodes[0]].mode == "ai"
        if not all(self.servers[name].shows_peers for name in nodes):
            return True
        domain, other = self.domain_of(nodes[0]), self.domain_of(nodes[-1])
        if domain is None or other is None:
            return False
        if nodes[1:]:
            return domain is not other or self._links[domain].shows_both_ports(*nodes, since=since)
        others = domain.members.keys() - nodes
        return not others or any(map(self._links[domain].is_witness, others))

    def _missing_links(self) -> Iterator[Fault]:
        for name in self.cut_off:
            yield Fault(LINK_MISSING, (name,), f"{name} has no link to any peer")
        cut_off = set(self.cut_off)
        for pair in self.missing_links:
            if cut_off.isdisjoint(pair):
                apart = not self._links[self._domains[pair[0]]].in_contact(*pair)
                yield Fault(LINK_MISSING, pair, f"no link between {' and '.join(pair)}", apart)

    def _offline_nodes(self) -> Iterator[Fault]:
        for name in sorted(name for links in self._links.values() for name in links.offline):
            yield Fault(NODE_OFFLINE, (name,), f"the peers of {name} have lost its UBS Engine")

    def _lacks_ports(self, name: str) -> bool:
        """Tell whether all its ports are down, so that UBS Engine calls every device faulty."""
        topology = self.servers[name].topology
        if topology and topology.links and name not in self.cut_off:
            return False
        return self.has_no_working_device(name) and any(name in p for p in self.missing_links)

    def _urma_faults(self) -> Iterator[Fault]:
        for name in self.servers:
            if (faulty := self.faulty_devices(name)) and not self._lacks_ports(name):
                devices = listing([f"{name}/{device}" for device in faulty])
                yield Fault(URMA_FAULT, (name,), f"faulty URMA devices: {devices}")

    def _degraded_links(self, accepted: dict[tuple[str, ...], int]) -> Iterator[Fault]:
        for pair, count in sorted(self.reduced_links.items()):
            before = self._links[self._domains[pair[0]]].cables_before(*pair)
            if count < accepted.get(pair, before):
                message = f"{' and '.join(pair)} have {count} of their {before} cables"
                yield Fault(LINK_DEGRADED, pair, message)

    def _missing_servers(self, known_hosts: set[str | None]) -> Iterator[Fault]:
        online_non_members = [
            peer for links in self._links.values() for peer in links.online_non_members or ()
        ]
        missing = [p for p in online_non_members if p.host_name and not self._directory.is_node(p)]
        if not missing:
            return
        outside = [
            s for s in self.servers.values() if s.shows_peers and s.name not in self._domains
        ]
        # A member whose host has just been renamed still reports the slot as its own.
        claimed = {s.topology.slot_id for s in outside if s.topology and s.current}
        missing = [peer for peer in missing if peer.slot_id not in claimed]
        # Where Nodes are not named after their hosts, any that has no report could be that server.
        renamed = any(
            s.topology and not s.is_host(s.topology.host_name) for s in self.servers.values()
        )
        if renamed and self._directory.unreported:
            missing = [peer for peer in missing if peer.host_name in known_hosts]
        elif len(missing) <= sum(server.topology is None for server in outside):
            return
        for host, slot in sorted({peer.host_name: peer.slot_id for peer in missing}.items()):
            message = f"{host} is online in slot {slot}, but is no Node of the cluster"
            yield Fault(SERVER_MISSING, (host,), message)

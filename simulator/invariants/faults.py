"""Works out from the hardware which faults a SuperPod must list, and which it may list."""

import itertools
from collections.abc import Iterator

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import members_of
from simulator.hardware.fabric import CABLES, Domain, Server
from simulator.hardware.machines import Hardware
from simulator.invariants.history import History
from simulator.invariants.journal import Journal
from superpod.ubse.codec import Call

Fault = tuple[str, ...]
"""A fault is its reason, followed by its nodes."""


def open_faults(superpod: Json | None) -> set[Fault]:
    faults = (superpod or {}).get("status", {}).get("faults", ())
    return {(fault["reason"], *fault["nodes"]) for fault in faults if "until" not in fault}


def true_faults(hardware: Hardware, domain: Domain) -> Iterator[Fault]:
    """List what could truthfully be said of this domain just now."""
    fabric, servers = hardware.fabric, hardware.fabric.members(domain)
    yield from (
        ("UrmaFault", s.name) for s in servers if not all(fabric.urma_usable(s.name).values())
    )
    if not domain.meshed:
        return
    yield from (("ServerMissing", server.host_name) for server in servers if not server.registered)
    online = {server.name: frozenset(hardware.online_with(server.name)) for server in servers}
    clusters = set(online.values())
    for name, own in online.items() if servers[1:] else ():
        # Of two groups of one size, either may be called the offline one.
        if len(own) <= 1 or any(other != own and len(other) >= len(own) for other in clusters):
            yield "NodeOffline", name
        linked = {peer.name for peer in fabric.linked(name)}
        # One side of a split cannot tell whether the nodes of the other still have each other.
        if not linked or any(other - {name} and linked.isdisjoint(other) for other in clusters):
            yield "LinkMissing", name
    for one, other in itertools.combinations(servers, 2):
        count, pair = fabric.uncut_cables(one.name, other.name), sorted([one.name, other.name])
        if count < len(CABLES):
            yield "LinkDegraded", *pair
        # Under several masters, the reports of a dead node's ports need not agree at once.
        if count == 0 or (
            len(clusters - {frozenset()}) > 1 and not (one.powered and other.powered)
        ):
            yield "LinkMissing", *pair


class NoFalseFaults:
    """Checks each write: a fault begins only if it has been true, and ends only if it has not."""

    def __init__(self, cluster: InMemoryCluster, history: History, journal: Journal) -> None:
        self._hardware = cluster.hardware
        self._history = history
        self._violate = journal.violate
        self._ever = set[Fault]()
        self._unbroken = set[Fault]()
        """These faults have been true without a break, ever since they first were."""
        self._known: dict[str, tuple[Server, str]] = {}
        self._unsettled = set[str]()
        """These servers have come, gone or moved, which takes their links down for a while."""
        cluster.storage.observers.append(self._changed)

    def observe(self, *, starting: bool = False) -> None:
        """Call this at the start, and after each change of the hardware."""
        servers = self._hardware.fabric.servers
        known = {name: (server, server.domain.name) for name, server in servers.items()}
        for name in () if starting else known.keys() | self._known.keys():
            old, new = self._known.get(name), known.get(name)
            if not (old and new and old[0] is new[0] and old[1] == new[1]):
                self._unsettled.update(n for s, _ in filter(None, (old, new)) for n in _names(s))
        self._known = known
        domains = self._hardware.fabric.domains.values()
        true = {fault for domain in domains for fault in true_faults(self._hardware, domain)}
        self._unbroken = (self._unbroken & true) | (true - self._ever)
        self._ever |= true
        # Until its election ends, such a daemon is online nowhere, however large its group is.
        daemons = self._hardware.daemons
        self._ever |= {("NodeOffline", name) for name in servers if daemons.lacks_master(name)}
        self._ever.update(self._links_to_dead_nodes_seen_singly())
        self._ever.update(self._links_between_nodes_up_in_turn())

    def _links_to_dead_nodes_seen_singly(self) -> Iterator[Fault]:
        """Without the state calls, a node vouches only for its own link to a node that has died."""
        fabric = self._hardware.fabric
        for name, engine in self._hardware.engines.items():
            calls = {fault.call for fault in engine.faults}
            if name in fabric.servers and calls & {None, Call.CLUSTER_INFO, Call.CABLE_LIST}:
                dead = (s for s in fabric.members(fabric.servers[name].domain) if not s.powered)
                yield from (("LinkMissing", *sorted([name, server.name])) for server in dead)

    def _links_between_nodes_up_in_turn(self) -> Iterator[Fault]:
        """If a node last reported being alone and its peer does now, it looks like a cut cable."""
        fabric, reports = self._hardware.fabric, self._history.reports
        for dead in fabric.servers.values():
            if not dead.powered and dead.name in reports and reports[dead.name].latest.online == 1:
                peers = fabric.members(dead.domain)
                alone = (peer for peer in peers if peer.powered and not fabric.linked(peer.name))
                yield from (("LinkMissing", *sorted([dead.name, peer.name])) for peer in alone)

    def _changed(self, change: Change) -> None:
        if change.plural != "superpods" or not is_client(change.actor, "controller"):
            return
        before, after = open_faults(change.old), open_faults(change.new)
        members = members_of(change.new)
        for fault in sorted(after - before - self._ever):
            if self._unsettled.isdisjoint(fault[1:]) and not self._looks_split(fault, members):
                self._violate("no-false-fault", f"{change.name} lists {' '.join(fault)}")
        stored = (change.old or {}).get("status", {}).get("faults", ())
        provisional = {(f["reason"], *f["nodes"]) for f in stored if f.get("acrossSplit")}
        for fault in sorted((before - after - provisional) & self._unbroken):
            if self._is_cut_at_both_ends(fault) and self._stayed(fault, members):
                self._violate(
                    "no-false-fault", f"{change.name} ends {' '.join(fault)}, which lasts"
                )

    def _looks_split(self, fault: Fault, members: list[str]) -> bool:
        """Tell whether a lost link may be a harmless misreading.

        No reply tells a split domain from two partly filled ones, which have no links either.
        """
        domains = {self._known[name][1] for name in members if name in self._known}
        return fault[0] == "LinkMissing" and (self._history.recabled or len(domains) > 1)

    def _is_cut_at_both_ends(self, fault: Fault) -> bool:
        if fault[0] != "LinkMissing" or len(fault) != 3:
            return False
        fabric, (one, other) = self._hardware.fabric, fault[1:]
        return set(fabric.cable_ends(one, other, None, None)) <= fabric.link(one, other)["down"]

    def _stayed(self, fault: Fault, members: list[str]) -> bool:
        domains = {self._known[name][1] for name in members if name in self._known}
        return set(fault[1:]) <= set(members) and len(domains) == 1 and not self._history.recabled


def _names(server: Server) -> tuple[str, str]:
    return server.name, server.host_name


class SettledFaults:
    """Judges the faults that one SuperPod lists, once nothing changes any more."""

    def __init__(self, cluster: InMemoryCluster, history: History, members: list[Server]) -> None:
        self._hardware, self._fabric = cluster.hardware, cluster.fabric
        self._history = history
        self._members = members
        self._meshed = [server for server in members if server.domain.meshed]
        self._online = {s.name: cluster.hardware.online_with(s.name) for s in self._meshed}
        self._witnesses = [s for s in self._meshed if len(self._online[s.name]) > 1]

    def problems(self, listed: set[Fault]) -> Iterator[str]:
        domains = {server.domain.name: server.domain for server in self._members}.values()
        true = {fault for domain in domains for fault in true_faults(self._hardware, domain)}
        for fault in sorted(listed - true):
            if not self._may_linger(fault):
                yield f"lists {' '.join(fault)}, which is not so"
        for choices in self.required():
            if listed.isdisjoint(choices):
                yield f"does not list {' '.join(choices[0])}"

    @property
    def whole(self) -> bool:
        """Tell whether the members are of one domain, and each shows all that its mode can."""
        shown = [server for server in self._members if not server.domain.ai]
        names = {server.name for server in self._meshed}
        return (
            all(server.powered for server in shown)
            and (not names or all(server.domain is shown[0].domain for server in shown))
            and all(names <= online for online in self._online.values())
        )

    def required(self) -> Iterator[list[Fault]]:
        """Yield lists of alternatives. The SuperPod must list at least one fault of each."""
        for server in self._members:
            faulty = any(device.faulty for device in server.urma.values())
            linked = server.domain.clos or self._fabric.linked(server.name)
            if faulty and linked and server.powered and self._is_unambiguous(server):
                yield [("UrmaFault", server.name)]
        for witness in self._witnesses:
            for peer in self._fabric.members(witness.domain):
                if peer is not witness and self._is_unambiguous(witness):
                    yield from self._required_of(witness, peer)

    def _required_of(self, witness: Server, peer: Server) -> Iterator[list[Fault]]:
        pair, online = sorted([witness.name, peer.name]), peer.name in self._online[witness.name]
        if online and not peer.registered and all(map(self._is_known, self._meshed)):
            yield [("ServerMissing", peer.host_name)]
        if peer not in self._members or not (self._is_known(peer) and self._is_unambiguous(peer)):
            return
        count = self._fabric.working_cables(*pair)
        if not online:
            count = sum(slot == peer.slot for slot, _ in self._fabric.ports_up(witness.name))
        if count == 0 and not peer.powered and self._fabric.linked(witness.name):
            yield [("LinkMissing", peer.name)]
        elif count == 0 and (not online or self._has_cables(witness)):
            yield [("LinkMissing", *pair), *(("LinkMissing", name) for name in pair)]
        elif count == 1 and online and self._history.has_had_all_cables(witness.name, peer):
            yield [("LinkDegraded", *pair)]
        elif count and not online and len(self._online[peer.name]) < 2 and self._leads(witness):
            yield [("NodeOffline", peer.name), ("LinkMissing", peer.name)]

    def _witnesses_of(self, name: str) -> list[Server]:
        domain = self._fabric.servers[name].domain
        return [s for s in self._witnesses if s.domain is domain and s.name != name]

    def _has_cables(self, server: Server) -> bool:
        """Tell whether any cable of the server's domain works.

        A mesh in which no cable was ever seen looks like some daemons' Clos network.
        """
        return any(
            self._fabric.linked(s.name) for s in self._witnesses if s.domain is server.domain
        )

    def _leads(self, witness: Server) -> bool:
        online = self._online[witness.name]
        others = (self._online[s.name] for s in self._witnesses_of(witness.name))
        return all(other == online or len(other) < len(online) for other in others)

    def _is_known(self, server: Server) -> bool:
        """Tell whether the server's last report, however old, names its present domain and slot."""
        said = self._history.reports[server.name].latest
        return said.online > 0 and said.place == (server.domain.name, server.slot)

    def _is_unambiguous(self, server: Server) -> bool:
        """Tell whether no member of another mesh could be taken for this server or its peers."""
        strangers = [s for s in self._meshed if s.domain is not server.domain]
        apart = [s for s in self._meshed if len(self._online[s.name]) < len(s.domain.slots)]
        left = any(not (s.powered or self._is_known(s)) for s in self._members)
        return not ((strangers and apart) or (left and self._history.recabled))

    def _may_linger(self, fault: Fault) -> bool:
        """Tell whether the fault may stay open, because no report could show that it has ended."""
        servers = [self._fabric.servers[n] for n in fault[1:] if n in self._fabric.servers]
        if fault[0] == "UrmaFault":
            return any(not server.powered for server in servers)
        if fault[0] == "ServerMissing":
            return not self._witnesses
        if not all(self._is_unambiguous(s) and self._is_known(s) for s in servers):
            return True
        if servers[1:]:
            in_contact = servers[1].name in self._online.get(servers[0].name, ())
            return not (in_contact and all(self._fabric.linked(s.name) for s in servers))
        return not any(self._witnesses_of(server.name) for server in servers)


def separate_meshes(hardware: Hardware, members: list[Server]) -> bool:
    """Tell whether the reports leave no doubt that these are of several domains."""
    online = {
        server.name: {hardware.fabric.servers[n].slot for n in hardware.online_with(server.name)}
        for server in members
        if server.domain.meshed
    }
    return any(
        one.domain is not other.domain
        and all(len(online.get(s.name, ())) > 1 for s in (one, other))
        and online[one.name] & online[other.name]
        for one, other in itertools.combinations(members, 2)
    )

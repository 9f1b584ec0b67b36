"""Finds the UB domains among the members of one SuperPod, and whose reports to trust in each.

Slots repeat between domains, so a slot means something only once the domain is known.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from superpod.api.matrixmetric import Peer
from superpod.topology.directory import Directory
from superpod.topology.server import Server, View, count_by_slot


@dataclass(eq=False)
class Domain:
    """Holds the members that one full mesh joins, or joined before a fault."""

    members: dict[str, Server] = field(default_factory=dict)
    slots: dict[str, int] = field(default_factory=dict)
    witnesses: dict[str, View] = field(default_factory=dict)
    """The witnesses are the members whose view can be trusted. Each maps to that view."""
    views: list[View] = field(default_factory=list)

    def add(self, server: Server, slot: int) -> None:
        self.members[server.name], self.slots[server.name] = server, slot

    def add_view(self, view: View) -> None:
        if view not in self.views:
            self.views.append(view)

    @property
    def peers(self) -> frozenset[Peer]:
        return frozenset[Peer]().union(*(view.peers for view in self.views))

    @property
    def online(self) -> frozenset[Peer]:
        return frozenset[Peer]().union(*(view.online for view in self.views))

    @property
    def offline_slots(self) -> frozenset[int]:
        return frozenset[int]().union(*(view.offline_slots for view in self.views))

    @property
    def ambiguous(self) -> bool:
        """Tell whether several racks look like one domain, because their host names are equal."""
        return len(set(self.slots.values())) < len(self.slots)

    def complete_views(self) -> dict[str, View]:
        """Give each witness's view, with the members that it leaves out added as offline.

        A daemon forgets an offline server that was added after it started, once a master leads
        that has never heard from that server. A daemon that started later still lists it.
        """
        exact = [server for name in self.witnesses if (server := self.members[name]).exact]
        views = {self.witnesses[server.name] for server in exact}
        completed = {view: self._complete(view, exact) for view in views}
        return self.witnesses | {s.name: completed[self.witnesses[s.name]] for s in exact}

    def _complete(self, view: View, exact: Sequence[Server]) -> View:
        left_out = set(self.slots.values()) - view.offline_slots - {p.slot_id for p in view.online}
        if not left_out:
            return view
        group = [(s, other) for s, other in _newest_first(exact) if other.online == view.online]

        def is_cut_off(slot: int) -> bool:
            for _, other in group:
                if slot in other.offline_slots:
                    return slot in other.cut_off_slots
            return not any(count_by_slot(s.topology.links)[slot] for s, _ in group if s.topology)

        return view._replace(
            offline_slots=view.offline_slots | left_out,
            cut_off_slots=view.cut_off_slots.union(filter(is_cut_off, left_out)),
        )


def superseded(servers: Iterable[Server]) -> set[str]:
    """Name the servers whose view a peer has since contradicted, as it does when one dies."""
    newer: dict[View, set[Peer | None]] = {}
    found = set()
    # However new it is, an unchecked view may be that of a master which is cut off.
    for server, view in sorted(_newest_first(servers), key=lambda item: not item[1].checked):
        for other, holders in newer.items():
            # A node that finds itself alone is more likely to be cut off than all its peers.
            credible = other.checked and (not other.alone or len(view.online) == 2)
            same_domain = holders & view.online or len(other.online & view.online) > 1
            if credible and server.identity not in other.online and same_domain:
                found.add(server.name)
                break
        else:
            newer.setdefault(view, set()).add(server.identity)
    return found


def find_domains(
    servers: Sequence[Server], outdated: set[str], directory: Directory
) -> list[Domain]:
    """Group the servers of a mesh. Those that nothing ties to a domain are in none."""
    current = [(s, view) for s, view in _newest_first(servers) if s.name not in outdated]
    domains = _join_split_parts(_online_groups((s, view) for s, view in current if not view.alone))
    alone = sorted(((s, view) for s, view in current if view.alone), key=lambda x: x[0].name)
    apart = _maybe_of_other_racks(servers, alone)
    for server, view in sorted(alone, key=lambda x: x[0].name in apart):
        domain = None if server.name in apart else _domain_for(server, domains, directory)
        # Without the state calls, a node of a Clos network looks just as alone.
        if domain is None and server.exact:
            domains.append(domain := Domain())
        if domain:
            domain.add(server, _slot(server))
            domain.add_view(view)
    placed = {name for domain in domains for name in domain.members}
    rest = [server for server in servers if server.name not in placed]
    for server in rest:
        if server.topology and (domain := _domain_for(server, domains, directory)):
            domain.add(server, _slot(server))
    _add_unreported([server for server in rest if server.topology is None], domains)
    for server, view in alone:
        for domain in domains:
            if server.name in domain.members and _is_believed_alone(server, view, domain):
                domain.witnesses[server.name] = view
    return sorted(domains, key=lambda domain: min(domain.members))


def _newest_first(servers: Iterable[Server]) -> list[tuple[Server, View]]:
    ordered = sorted(servers, key=lambda server: (server.written, server.name), reverse=True)
    return [(server, view) for server in ordered if (view := server.current_view)]


def _slot(server: Server) -> int:
    return server.topology.slot_id if server.topology else -1


def _online_groups(servers: Iterable[tuple[Server, View]]) -> list[Domain]:
    """Group servers whose views overlap. Views read at different times need not be equal."""
    domains: list[Domain] = []
    by_view: dict[View, Domain] = {}
    for server, view in servers:
        if view not in by_view:
            domain = next((d for d in domains if len(d.online & view.online) > 1), None)
            if domain is None:
                domains.append(domain := Domain())
            domain.add_view(view)
            by_view[view] = domain
        by_view[view].add(server, _slot(server))
        by_view[view].witnesses[server.name] = view
    return domains


def _join_split_parts(groups: list[Domain]) -> list[Domain]:
    """Join the parts of a split domain: one part has as offline the slots of the other.

    Parts that each miss the other go first, since another rack may have the missed slots too.
    """
    return _join(_join(groups, all), any)


def _join(groups: list[Domain], enough: Callable[[Iterable[object]], bool]) -> list[Domain]:
    domains: list[Domain] = []
    for group in sorted(groups, key=lambda group: min(group.members)):
        ours = {peer.slot_id for peer in group.online}
        for domain in domains:
            theirs = {peer.slot_id for peer in domain.online}
            missed = enough((ours & domain.offline_slots, theirs & group.offline_slots))
            if missed and not ours & theirs:
                domain.members |= group.members
                domain.slots |= group.slots
                domain.witnesses |= group.witnesses
                domain.views += group.views
                break
        else:
            domains.append(group)
    return domains


def _domain_for(server: Server, domains: Sequence[Domain], directory: Directory) -> Domain | None:
    """Find the domain of a server that is not online in any: it is dead, cut off or silent."""
    slot, view = _slot(server), server.view

    def evidence(domain: Domain) -> tuple[bool, int, int]:
        taken = {peer.slot_id for peer in domain.online if peer != server.identity}
        if slot in taken or slot in domain.slots.values():
            return False, 0, 0
        # It counts for more if each misses the other, since another rack may have those slots too.
        missed = (slot in domain.offline_slots) + bool(view and view.offline_slots & taken)
        shared = len(view.peers & domain.online) if view else 0
        fits = view is None or taken.isdisjoint(peer.slot_id for peer in view.online)
        listed = server.identity in domain.peers
        if missed and not (listed or shared) and _has_other_holder(server, domain, directory):
            return False, 0, 0
        return listed, shared, missed if fits else 0

    best = max(domains, key=evidence, default=None)
    return best if best and any(evidence(best)) else None


def _maybe_of_other_racks(
    servers: Sequence[Server], alone: Sequence[tuple[Server, View]]
) -> set[str]:
    """Name the servers that know of no peer, and that an offline slot must not be blamed on.

    A server that is alone in its rack looks like one that has started while it was cut off, except
    that no URMA device of the latter works. If a member has never reported and nobody can name it,
    that one may as well be in the slot.
    """
    views = {(s.identity, view) for s in servers if alone and (view := s.current_view)}
    listed = {peer for own, view in views for peer in view.peers if peer != own}
    unreported = (server for server in servers if server.topology is None)
    named = all(any(server.is_host(peer.host_name) for peer in listed) for server in unreported)
    return {
        s.name
        for s, view in alone
        if s.exact and not view.offline_slots and s.identity not in listed
        if not named or any(device.healthy for device in s.urma_devices or ())
    }


def _has_other_holder(server: Server, domain: Domain, directory: Directory) -> bool:
    """Tell whether another server in its slot, of any SuperPod, has listed the domain's nodes."""
    listers = (
        name for name in directory.listers_of(domain.members.values()) if name != server.name
    )
    return any(_slot(directory.servers[name]) == _slot(server) for name in listers)


def _add_unreported(servers: list[Server], domains: Sequence[Domain]) -> None:
    """Add servers that have no report, where their peers leave no doubt about their slots."""
    for domain in domains if servers else ():
        taken = set(domain.slots.values())
        for peer in sorted(peer for peer in domain.peers if peer.slot_id not in taken):
            named = [server for server in servers if server.is_host(peer.host_name)]
            if len(named) == 1 and peer.slot_id not in domain.slots.values():
                domain.add(named[0], peer.slot_id)
                servers.remove(named[0])
    if len(domains) != 1 or not servers or not domains[0].witnesses:
        return
    # A daemon that the master has never heard from has no name, but its cables are listed.
    (domain,) = domains
    taken = set(domain.slots.values())
    nameless = domain.offline_slots - taken - {peer.slot_id for peer in domain.peers}
    slots = sorted(nameless.difference(*(view.cut_off_slots for view in domain.views)))
    if len(slots) == len(servers) and all(peer.slot_id in taken for peer in domain.online):
        for server, slot in zip(servers, slots, strict=True):
            domain.add(server, slot)


def _is_believed_alone(server: Server, view: View, domain: Domain) -> bool:
    """Tell whether to trust the view of a node that sees no peer online.

    Such a node may be cut off, or it may be the last one alive, so another view usually has to
    agree.
    """
    slot = domain.slots[server.name]
    links = (*(topology.links or ()), *topology.down_links) if (topology := server.topology) else ()
    pair = len(domain.members) == 2 and len(count_by_slot(links)) < 2
    if len(domain.members) == 1 or (pair and all(other.alone for other in domain.views)):
        return True  # whichever of the two is lost, the link between them is
    return any(other != view and slot in other.offline_slots for other in domain.views)

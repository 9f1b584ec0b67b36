"""Works out the state of the links of one UB domain, from the reports of their two ends."""

from functools import cached_property

from superpod.api.matrixmetric import Peer, Topology
from superpod.topology.fabric.domains import Domain
from superpod.topology.server import Server, View, count_by_slot

NodePair = tuple[str, str]
"""A pair is the names of two nodes, in sorted order."""


def node_pair(one: str, other: str) -> NodePair:
    return (one, other) if one < other else (other, one)


class OwnLinks:
    """Holds what one node reports about its own cables."""

    def __init__(self, topology: Topology, view: View, *, exact: bool) -> None:
        self.view = view
        self.exact = exact
        self.working = count_by_slot(topology.links)
        self.down = count_by_slot(topology.down_links)

    def cables(self, slot: int, *, domain_has_cables: bool = False) -> int | None:
        """Count the working cables to that slot. None means that the node cannot tell."""
        if count := self.working[slot]:
            # The link list keeps a cable until both of its ends have reported it down.
            return count if self.exact or self.down[slot] else None
        if slot in self.view.offline_slots:
            return 0
        listed = self.view.checked or any(peer.slot_id == slot for peer in self.view.peers)
        # Some daemons join the nodes of a Clos network, and then list no cable between any.
        return 0 if listed and (domain_has_cables or self.working or self.down) else None


class _Witness(OwnLinks):
    """Holds a trusted node's cables, corrected by the newest view that has the node online."""

    def __init__(self, server: Server, topology: Topology, view: View, newest: View) -> None:
        super().__init__(topology, view, exact=server.exact)
        self.server = server
        self.newest = newest
        self.outdated_slots = set[int]()
        """The node's report no longer counts for these slots, whose state has changed since."""
        if newest is view:
            return
        self.outdated_slots = {peer.slot_id for peer in newest.online ^ view.online}
        self.outdated_slots |= view.cut_off_slots
        if topology.slot_id in view.cut_off_slots:
            self.outdated_slots |= {peer.slot_id for peer in newest.online} | newest.offline_slots
        # A slot that has lost every cable has lost those to this node too, whatever it last said.
        lost = newest.cut_off_slots
        if topology.slot_id in lost:
            lost = lost.union(self.working, self.outdated_slots)
        self.outdated_slots -= lost
        for slot in lost & self.working.keys():
            self.down[slot] += self.working.pop(slot)

    def lists(self, other: "_Witness") -> bool:
        """Tell whether this node has the other one online."""
        return other.server.identity in self.view.online

    def is_overruled_by(self, other: "_Witness") -> bool:
        """Tell whether the other's newer report has dropped this node, which still lists it."""
        newer = other.server.written > self.server.written
        return newer and self.lists(other) and not other.lists(self)


class Links:
    """Combines the reports of one domain into the state of the link between each two members."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._names = {slot: name for name, slot in domain.slots.items()}
        believed = {} if domain.ambiguous else domain.complete_views()
        servers = sorted((domain.members[name] for name in believed), key=lambda s: s.written)
        newest_first = dict.fromkeys(believed[s.name] for s in reversed(servers) if s.exact)
        self._witnesses: dict[str, _Witness] = {}
        for server in servers:
            view, topology = believed[server.name], server.topology
            if topology and topology.links is not None:
                newest = next((v for v in newest_first if topology.identity in v.online), view)
                self._witnesses[server.name] = _Witness(server, topology, view, newest)
        self._has_had_cables = any(w.working or w.down for w in self._witnesses.values())

    def is_witness(self, name: str) -> bool:
        return name in self._witnesses

    def cables(self, one: str, other: str) -> int | None:
        """Count the working cables between two members. None means that no report can tell."""
        counts = (
            (witness, witness.cables(slot, domain_has_cables=self._has_had_cables))
            for witness, slot in self._up_to_date_ends(one, other)
        )
        said = [(witness, count) for witness, count in counts if count is not None]
        if len(said) < 2:
            return said[0][1] if said else None
        (first, _), (second, _) = said
        if first.lists(second) or second.lists(first):
            return max(said, key=lambda word: (word[0].server.written, -word[1]))[1]
        # Under two masters each end knows only its own port, and a cable needs both.
        return min(count for _, count in said)

    def cables_before(self, one: str, other: str) -> int:
        """Give the most cables that either end has known the pair to have."""
        return max(
            (w.working[slot] + w.down[slot] for w, slot in self._ends(one, other)), default=0
        )

    def in_contact(self, one: str, other: str) -> bool:
        """Tell whether the daemons of both are online together, as far as either says."""
        return not any(slot in w.newest.offline_slots for w, slot in self._ends(one, other))

    def shows_both_ports(self, one: str, other: str, *, since: float) -> bool:
        """Tell whether the reports show the ports at both ends of this link.

        They do if both ends report on it. One end is enough if it has reported since that time,
        has the other online, and can count its cables.
        """
        ends = self._up_to_date_ends(one, other)
        late = ((w, slot) for w, slot in ends if w.server.written[0] >= since)
        online = any(p.slot_id == slot for w, slot in late for p in w.newest.online & w.view.online)
        shown = len(ends) == 2 or (online and self.cables(one, other) is not None)
        return shown and {one, other}.isdisjoint(self.cut_off)

    def _ends(self, one: str, other: str) -> list[tuple[_Witness, int]]:
        """Give each end of a link that is a witness, with the slot at the far end."""
        slots, ends = self._domain.slots, ((one, other), (other, one))
        return [(self._witnesses[near], slots[far]) for near, far in ends if self.is_witness(near)]

    def _up_to_date_ends(self, one: str, other: str) -> list[tuple[_Witness, int]]:
        return [(w, slot) for w, slot in self._ends(one, other) if slot not in w.outdated_slots]

    @cached_property
    def _suspect_pairs(self) -> dict[NodePair, int | None]:
        """Count the cables of each pair in which some witness sees a fault. The rest are whole."""
        names, pairs = self._names, set[NodePair]()
        for name, witness in self._witnesses.items():
            slots = (names.keys() - witness.working) | witness.down.keys() | witness.outdated_slots
            pairs.update(node_pair(name, names[s]) for s in slots if names.get(s, name) != name)
        return {pair: self.cables(*pair) for pair in sorted(pairs)}

    @property
    def whole(self) -> bool:
        """Tell whether no witness sees a fault in a link between members."""
        return not self._suspect_pairs

    @cached_property
    def missing(self) -> list[NodePair]:
        """List the pairs that have no working cable."""
        return [pair for pair, count in self._suspect_pairs.items() if count == 0]

    @cached_property
    def reduced(self) -> dict[NodePair, int]:
        """Map each pair that is linked by fewer cables than before to their number."""
        return {p: n for p, n in self._suspect_pairs.items() if n and n < self.cables_before(*p)}

    @cached_property
    def cut_off(self) -> list[str]:
        """List the members that have lost every link, as a dead one has."""
        lost: dict[str, set[str]] = {}
        for one, other in self.missing:
            lost.setdefault(one, set()).add(other)
            lost.setdefault(other, set()).add(one)
        return sorted(name for name, others in lost.items() if self._is_cut_off(name, others))

    @property
    def seem_cut_off(self) -> set[str]:
        """Name the members that a witness with a working cable has as offline and as cut off."""
        views = {w.newest for w in self._witnesses.values() if w.working}
        slots = {slot for view in views for slot in view.offline_slots & view.cut_off_slots}
        return {self._names[slot] for slot in slots & self._names.keys()}

    def _is_cut_off(self, name: str, lost: set[str]) -> bool:
        slots, witnesses = self._domain.slots, self._witnesses
        slot, own = slots[name], witnesses.get(name)
        peers = [witnesses[other] for other in lost & witnesses.keys()]
        if own and any(own.is_overruled_by(peer) for peer in peers):
            own = None
        said = any(slot in peer.newest.cut_off_slots for peer in peers)
        lost_slots = {slots[other] for other in lost}
        # Its own report says nothing about a peer that has come back since.
        if not (said or (own and not own.working and own.outdated_slots <= lost_slots)):
            return False
        # The far side of a split seems cut off too, until its own reports arrive.
        others = (w for n, w in witnesses.items() if n not in lost and slot not in w.outdated_slots)
        if any(witness.working[slot] for witness in others):
            return False
        if own and own.working.keys() - lost_slots:
            return False
        if len(lost) > 1 or any(peer.working for peer in peers):
            return True
        # If two nodes have no third to compare with, the less credible one is cut off.
        return self._credibility(name) < self._credibility(min(lost))

    def _credibility(self, name: str) -> int:
        """Rank a node: 0 without a trusted view, 1 if it sees only itself, and 2 otherwise."""
        witness = self._witnesses.get(name)
        return 0 if witness is None else 1 if witness.view.alone else 2

    @cached_property
    def offline(self) -> list[str]:
        """List the members whose daemon the largest group has lost, although a cable works."""
        witnesses = [w for w in self._witnesses.values() if w.view == w.newest]
        if not any(witness.view.offline_slots for witness in witnesses):
            return []
        views = sorted({w.view.online for w in witnesses}, key=lambda v: (-len(v), min(v)))
        # A view from before or after a split has the nodes of its smaller part in the group too.
        largest = [w for w in witnesses if 2 * len(w.view.online) > len(views[0])]
        found = {
            self._names[slot]
            for witness in largest
            if witness.server.identity in views[0]
            for slot in witness.view.offline_slots & self._names.keys()
            if witness.working[slot]
        }
        slots = set(self._names).union(*(witness.view.offline_slots for witness in witnesses))
        slots.update(peer.slot_id for peer in views[0])
        if 2 * len(views[0]) < len(slots):
            # The others may be the larger group, so wait for the next reports of those that run.
            members = self._domain.members
            found = {n for n in found if self.is_witness(n) or members[n].current_view is None}
        if len(views[0]) == 1 and len(self._names) > 2:
            # A node that is alone cannot tell whether the others still reach each other.
            found &= self._witnesses.keys()
        return sorted(found.difference(self.cut_off))

    @cached_property
    def known(self) -> set[str]:
        """Name the members whose own report confirms the state of all their links."""
        unsure = {
            name for pair, count in self._suspect_pairs.items() if count is None for name in pair
        }
        return {name for name, witness in self._witnesses.items() if witness.exact} - unsure

    @cached_property
    def online_non_members(self) -> list[Peer] | None:
        """List the peers that are online but are not members. None means that nobody can tell."""
        views = {w.view.online for w in self._witnesses.values() if w.exact and w.view == w.newest}
        peers = frozenset[Peer]().union(*views)
        return sorted(p for p in peers if p.slot_id not in self._names) if views else None

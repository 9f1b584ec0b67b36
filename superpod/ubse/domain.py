"""Reads a node's UB domain: its mode, who is online, and which of its own cables work.

The node list and the link list keep a lost node for as long as the master leads, so the state
calls come first. The lists add what those leave out, and stand in where they are refused.
"""

from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, TypeVar

from msgspec.structs import astuple, replace

from superpod.api.matrixmetric import (
    CABLE_LIST,
    CLUSTER_INFO,
    LINK_LIST,
    NODE_LIST,
    REFUSALS,
    STATE_CALLS,
    Mode,
    OwnLink,
    Peer,
    Topology,
)
from superpod.ubse.client import UbseClient
from superpod.ubse.errors import Status, UbseError, status_of
from superpod.ubse.records import Cable, ClusterNode, Link

T = TypeVar("T")

# Without the state calls, each node asks after the slots that follow its own until it has found
# this many online. That covers the domain, and costs far less than everybody asking after all.
_ONLINE_SUCCESSORS = 2


class NoMasterError(UbseError):
    reason = "EmptyList"


@dataclass
class DomainReading:
    topology: Topology
    mode: Mode | None
    """This is None if no reply has shown the mode yet."""
    complete: bool = False
    """If the reading is not complete, the topology has the peers and links from before."""
    calls: dict[str, UbseError | None] = field(default_factory=dict)
    """This maps each call that was made to its error, or to None."""

    @property
    def exact(self) -> bool:
        """Tell whether the reading is complete, and the state calls were answered."""
        return self.complete and not any(map(self.calls.get, STATE_CALLS))


async def in_ai_mode(ubse: UbseClient, error: UbseError) -> bool:
    """Tell whether AI mode explains this error of `local_node`.

    A daemon that is starting gives the same error.
    """
    try:
        return status_of(error) == Status.NOT_READY and await ubse.ai_mode()
    except UbseError:
        return False


async def read_domain(
    ubse: UbseClient, before: Topology, mode: Mode | None, now: datetime, *, thorough: bool
) -> DomainReading:
    """Bring the peers and links of `before` up to date. `mode` is the last one known.

    Unless it is `thorough`, it leaves out the costly calls that are unlikely to tell news.
    """
    reader = _Reader(ubse, DomainReading(before, mode), now, thorough)
    # The first failure ends it: after a silent master, each further call would wait as long.
    try:
        await reader.read()
    except UbseError:
        return reader.reading
    reader.reading.complete = True
    return reader.reading


class _Links(NamedTuple):
    working: list[OwnLink]
    listed: list[OwnLink]
    linked_slots: set[int]
    """These slots of the whole domain have a working cable."""


class _Reader:
    def __init__(self, ubse: UbseClient, reading: DomainReading, now: datetime, thorough: bool):
        self.reading = reading
        self._ubse = ubse
        self._before = reading.topology
        self._slot = reading.topology.slot_id
        self._now = now
        self._thorough = thorough

    async def read(self) -> None:
        reading, before = self.reading, self._before
        cables = await self._call(CABLE_LIST, self._cables())
        if cables is None and not reading.calls[CABLE_LIST]:
            return self._as_clos()
        reading.mode = reading.mode if cables is None else "mesh"
        rows = await self._call(CLUSTER_INFO, self._rows())
        if rows and not any(row.eid for row in rows):
            return self._as_clos()
        peers, offline = await (self._from_rows(rows) if rows else self._from_node_list())
        if rows or len(peers) > 1:
            reading.mode = "mesh"
        elif reading.mode == "clos":
            return self._as_clos()
        working, listed, linked = await self._links(cables)
        if not rows:
            offline |= {link.peer_slot_id for link in listed} - {p.slot_id for p in peers}
        slots = offline.union(peer.slot_id for peer in peers)
        reading.topology = replace(
            before,
            cut_off_slots=tuple(sorted(slots - linked)) if len(slots) > 1 else (),
            peers=peers,
            peers_read_at=self._now,
            offline_slots=tuple(sorted(offline)),
            links=tuple(sorted(working)),
            links_read_at=self._now,
            down_links=_down_links(working, listed, _earlier_links(before, peers, offline)),
        )
        return None

    def _as_clos(self) -> None:
        old = self._before
        self.reading.topology = Topology(old.read_at, old.slot_id, old.host_name, old.super_pod_id)
        self.reading.mode = "clos"

    async def _call(self, call: str, reading: Awaitable[T]) -> T | None:
        """Await a call and record its outcome. Return None for a state call that is refused."""
        try:
            value = await reading
        except UbseError as error:
            self.reading.calls[call] = error
            if call in STATE_CALLS and error.reason in REFUSALS:
                return None
            raise
        self.reading.calls[call] = None
        return value

    async def _cables(self) -> list[Cable] | None:
        """Return the cable list, or None in a Clos network."""
        try:
            return await self._ubse.cable_list()
        except UbseError as error:
            if status_of(error) == Status.NOT_SUPPORTED:
                return None
            raise

    async def _rows(self) -> list[ClusterNode]:
        rows = await self._ubse.cluster_info()
        self._check_joined([row.slot_id for row in rows if row.online], "cluster")
        return rows

    async def _nodes(self) -> dict[int, str]:
        hosts = {node.slot_id: node.host_name for node in await self._ubse.node_list()}
        self._check_joined(list(hosts), "node")
        return hosts

    def _check_joined(self, slots: list[int], what: str) -> None:
        if not slots:
            raise NoMasterError(f"the {what} list is empty: UBS Engine has no master")
        if self._slot not in slots:
            raise NoMasterError(f"by the {what} list, the master has not heard from this node")

    async def _from_rows(self, rows: list[ClusterNode]) -> tuple[frozenset[Peer], set[int]]:
        offline = {row.slot_id for row in rows if not row.online}
        hosts = {peer.slot_id: peer.host_name for peer in self._before.peers or ()}
        # An offline row has no name, but the node list may still have one.
        if offline and (self._thorough or offline != set(self._before.offline_slots or ())):
            hosts = await self._call(NODE_LIST, self._nodes()) or {}
        hosts = {slot: hosts[slot] for slot in offline & hosts.keys()}
        return self._named(hosts | {r.slot_id: r.host_name for r in rows if r.online}), offline

    async def _from_node_list(self) -> tuple[frozenset[Peer], set[int]]:
        hosts = await self._call(NODE_LIST, self._nodes()) or {}
        was_offline = set(self._before.offline_slots or ())
        offline = was_offline.union(p.slot_id for p in self._before.peers or ()) - hosts.keys()
        if self._thorough or was_offline & hosts.keys():
            offline |= await self._offline_successors(sorted(hosts))
        return self._named(hosts), offline

    def _named(self, hosts: dict[int, str]) -> frozenset[Peer]:
        """Turn slots into peers, and keep their earlier host names where these are empty.

        A daemon that has just started does not know its host name yet.
        """
        known = {peer.slot_id: peer.host_name for peer in self._before.peers or ()}
        hosts = hosts | {self._slot: self._before.host_name}
        return frozenset(Peer(slot, host or known.get(slot, "")) for slot, host in hosts.items())

    async def _offline_successors(self, slots: list[int]) -> set[int]:
        """Find the offline slots after this node's own, by asking for their NUMA statistics."""
        at = slots.index(self._slot)
        offline, online = set[int](), 0
        for slot in slots[at + 1 :] + slots[:at]:
            status = await self._numa_status(slot)
            if status in (Status.NODE_FAULT, Status.UNKNOWN_SLOT):
                offline.add(slot)
            elif status != 0 or (online := online + 1) == _ONLINE_SUCCESSORS:
                break
        # Without a master, every slot is unknown.
        return offline if offline and await self._numa_status(self._slot) == 0 else set()

    async def _numa_status(self, slot: int) -> int | None:
        try:
            await self._ubse.numa_stats(slot)
        except UbseError as error:
            return status_of(error)
        return 0

    async def _links(self, cables: list[Cable] | None) -> _Links:
        slot = self._slot
        if cables is not None and all(cable.link_id for cable in cables):
            own, linked = _whole_cables(cables, slot)
            return _Links(own, own, linked)
        listed = await self._call(LINK_LIST, self._ubse.link_list()) or []
        working = listed if cables is None else _working(cables, listed)
        linked = {end for link in working for end in (link.slot_id, link.peer_slot_id)}
        return _Links(list(_own_links(working, slot)), list(_own_links(listed, slot)), linked)


def _whole_cables(cables: list[Cable], slot: int) -> tuple[list[OwnLink], set[int]]:
    """Return this slot's cables, and the slots that have any."""
    own, linked = [], set()
    for cable in cables:
        near, far = cable.end, cable.peer
        linked.add(near.slot_id or 0)
        linked.add(far.slot_id or 0)
        if near.slot_id != slot:
            if far.slot_id != slot:
                continue
            near, far = far, near
        ports = near.socket_id or 0, near.port_id or 0, far.socket_id or 0, far.port_id or 0
        own.append(OwnLink(far.slot_id or 0, *ports))
    return own, linked


def _working(cables: list[Cable], listed: list[Link]) -> list[Link]:
    """Take the whole cables, and those to an offline node whose online end is up."""
    whole = [_as_link(cable) for cable in cables if cable.link_id]
    # The cable list does not say where a cable to an offline node leads. The link list does.
    up = {
        (near.slot_id, near.socket_id, near.port_id)
        for cable in cables
        for near, far in ((cable.end, cable.peer), (cable.peer, cable.end))
        if far.slot_id is None
    }
    ends = ((link, astuple(link)) for link in listed)
    return whole + [link for link, both in ends if both[:3] in up or both[3:] in up]


def _as_link(cable: Cable) -> Link:
    one, other = cable.end, cable.peer
    return Link(
        *(one.slot_id or 0, one.socket_id or 0, one.port_id or 0),
        *(other.slot_id or 0, other.socket_id or 0, other.port_id or 0),
    )


def _own_links(links: Iterable[Link], slot: int) -> Iterator[OwnLink]:
    for link in links:
        one, other = (link.socket_id, link.port_id), (link.peer_socket_id, link.peer_port_id)
        if link.slot_id == slot:
            yield OwnLink(link.peer_slot_id, *one, *other)
        elif link.peer_slot_id == slot:
            yield OwnLink(link.slot_id, *other, *one)


def _earlier_links(before: Topology, peers: frozenset[Peer], offline: set[int]) -> list[OwnLink]:
    """List the cables that this node has had, except to a slot that is gone or has a new host."""
    gone = {peer.slot_id for peer in (before.peers or peers) - peers if peer.host_name}
    kept = {peer.slot_id for peer in peers} - gone | offline
    links = [*(before.links or ()), *before.down_links]
    # A node that has booted while cut off may not know of any other slot.
    return [link for link in links if link.peer_slot_id in kept] if len(peers) > 1 else links


def _down_links(
    working: list[OwnLink], listed: list[OwnLink], earlier: list[OwnLink]
) -> tuple[OwnLink, ...]:
    """List this node's cables that are down.

    No call lists a cable that both ends report down, so it shows only by its absence.
    """
    if set(working).issuperset([*listed, *earlier]):
        return ()
    now, known = _by_slot(working), [_by_slot(earlier), _by_slot(listed)]
    down = []
    for slot in known[0].keys() | known[1].keys():
        # Cables are compared by their number, since one that has moved to another port is not
        # missing.
        lacking = max(len(cables[slot]) for cables in known) - len(now[slot])
        candidates = known[1][slot] | known[0][slot]
        down += sorted(k for port, k in candidates.items() if port not in now[slot])[
            : max(0, lacking)
        ]
    return tuple(sorted(down))


def _by_slot(links: list[OwnLink]) -> defaultdict[int, dict[tuple[int, int], OwnLink]]:
    found = defaultdict[int, dict[tuple[int, int], OwnLink]](dict)
    for link in links:
        found[link.peer_slot_id][link.socket_id, link.port_id] = link
    return found

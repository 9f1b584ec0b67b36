"""Picks out the faults that call for quarantine, and tells how long each has lasted."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from superpod.api.node import Node
from superpod.api.superpod import LINK_MISSING, URMA_FAULT, FaultStatus, Quarantine
from superpod.topology.fabric.model import Fabric, Fault
from superpod.topology.server import Server, count_by_slot

# Nodes that have lost their master need up to this long to elect another and to report.
_ELECTION = 120.0


class Cause(NamedTuple):
    """Describes a fault that disables one node, or the link between two."""

    since: float
    nodes: tuple[str, ...]
    reason: str
    message: str
    confirmed: bool
    """This is false if the reports no longer tell. Such a fault keeps a taint, and causes none."""


def find_causes(
    fabric: Fabric,
    shown: Sequence[Fault],
    history: Sequence[FaultStatus],
    records: Mapping[str, Quarantine],
    members: Mapping[str, Node],
    now: float,
) -> list[Cause]:
    """List the causes, oldest first. `shown` has the faults that the reports show now."""
    keys = {(fault.reason, fault.nodes) for fault in shown}
    in_doubt = _unheard_majorities(fabric, members)
    causes = list(_dead_devices(fabric, shown, records, now))
    open_faults = {fault.key for fault in history if fault.until is None}
    for fault in history:
        if fault.reason == LINK_MISSING and fault.until is None:
            since = fault.since.timestamp() + (_ELECTION if fault.nodes in in_doubt else 0)
            confirmed = fault.key in keys and not _is_last_one_up(
                fault.nodes, fabric, members, open_faults
            )
            causes.append(Cause(since, fault.nodes, fault.reason, fault.message, confirmed))
    return sorted(cause for cause in causes if members.keys() >= {*cause.nodes})


def _is_last_one_up(
    nodes: Sequence[str],
    fabric: Fabric,
    members: Mapping[str, Node],
    open_faults: Collection[tuple[str, tuple[str, ...]]],
) -> bool:
    """Tell whether a Ready node is cut off because all its peers are down, or are booting.

    A dead peer stays Ready for a while, but it is cut off too, and has not said so itself.
    """
    node = None if nodes[1:] else members.get(nodes[0])
    if not (node and node.ready and (domain := fabric.domain_of(nodes[0]))):
        return False
    peers = {name: members[name] for name in domain.members.keys() & members.keys() - {*nodes}}
    unheard = set(fabric.cut_off) - domain.witnesses.keys()
    return all(
        not peer.ready
        or (name in unheard and nodes[0] not in unheard)
        or ((LINK_MISSING, (name,)) in open_faults and peer.ready_since > node.ready_since)
        for name, peer in peers.items()
    )


def _unheard_majorities(fabric: Fabric, members: Mapping[str, Node]) -> set[tuple[str, ...]]:
    """Find the running nodes that seem cut off only by the word of fewer nodes than they are.

    If a domain splits, the part that has the master reports first, and takes the other for dead.
    """
    found = set[tuple[str, ...]]()
    for domain in fabric.domains:
        cut_off = domain.members.keys() & fabric.cut_off
        unheard = [
            n for n in cut_off - domain.witnesses.keys() if n in members and members[n].ready
        ]
        if len(unheard) > len(domain.members) - len(cut_off):
            found.update((name,) for name in unheard)
    return found


def _dead_devices(
    fabric: Fabric, shown: Sequence[Fault], records: Mapping[str, Quarantine], now: float
) -> Iterator[Cause]:
    tainted = {n for n, r in records.items() if r.state == "Tainted" and r.reason == URMA_FAULT}
    for name in {fault.nodes[0] for fault in shown if fault.reason == URMA_FAULT} | tainted:
        if (server := fabric.servers.get(name)) is None:
            continue
        message, domain = f"no URMA device of {name} works", fabric.domain_of(name)
        # If its peers have left for good, its ports stay down, and the doubt would never end.
        deserted = domain is not None and len(domain.members) == 1 and server.current_view
        ports_down = _ports_may_be_down(server) and not deserted
        if has_dead_devices(fabric, name):
            yield Cause(_dead_since(records.get(name), now), (name,), URMA_FAULT, message, True)
        elif name in tainted and (ports_down or not fabric.can_judge(URMA_FAULT, (name,))):
            yield Cause(now, (name,), URMA_FAULT, message, False)


def has_dead_devices(fabric: Fabric, name: str) -> bool:
    """Tell whether every URMA device of this member is faulty, and not just for want of ports."""
    return fabric.has_no_working_device(name) and not _ports_may_be_down(fabric.servers[name])


def _ports_may_be_down(server: Server) -> bool:
    """With all ports down every device is called faulty, also if it is the peers that are off.

    So in a mesh the devices count only beside a current list of cables, with one that works.
    """
    topology, view = server.topology, server.current_view
    if not server.shows_peers:
        return False
    if topology is None or view is None:
        return True
    working = count_by_slot(topology.links).keys()
    has_peers = bool(topology.down_links or working or view.offline_slots)
    return has_peers and not (working if server.exact else working - view.offline_slots)


def _dead_since(record: Quarantine | None, now: float) -> float:
    """The SuperPod's fault dates from the first faulty device, so only the record can tell."""
    if (
        record is None
        or record.state == "Released"
        or not (record.out or record.reason == URMA_FAULT)
    ):
        return int(now)
    return record.since.timestamp() if record.state == "Pending" else -math.inf

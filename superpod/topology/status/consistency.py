"""Computes the condition MembershipConsistent: whether a SuperPod is one whole UB domain."""

from typing import NamedTuple

from superpod.api.matrixmetric import Peer
from superpod.api.superpod import NOT_APPLICABLE
from superpod.output.wording import listing
from superpod.topology.fabric.model import Fabric
from superpod.topology.index import Index
from superpod.topology.membership.model import Membership
from superpod.topology.server import Server
from superpod.topology.status.verdict import Verdict, summarize


class Inconsistencies(NamedTuple):
    """Holds phrases that name the nodes involved, for each kind of inconsistency."""

    parted: list[str]
    other_ids: list[str]
    slots: list[str]
    domains: list[str]


def membership_consistent(fabric: Fabric, membership: Membership) -> Verdict:
    parted, other_ids, slots, domains = inconsistencies(fabric, membership)
    findings = {
        ("LabelDisagrees", "a label separates UB peers"): parted,
        ("IdsDisagree", "UB peers have different ids"): other_ids,
        ("RepeatedSlots", "one slot is taken by several members"): slots,
        ("DisjointPeers", "the members belong to separate UB domains"): domains,
    }
    if verdict := summarize("False", findings):
        return verdict
    if fabric.domains and not fabric.in_mode("ai"):
        return Verdict("True", "Consistent", "the members' reports describe one UB domain")
    if not all(server.shows_peers for server in fabric.servers.values()):
        message = "in a Clos network and in AI mode UBS Engine shows no peers"
        return Verdict("Unknown", NOT_APPLICABLE, message)
    return Verdict("Unknown", "NoReports", "no member has a current list of peers to compare with")


def inconsistencies(fabric: Fabric, membership: Membership) -> Inconsistencies:
    slots = Index[int]()
    for name, server in fabric.servers.items():
        if server.current and server.topology and name not in fabric.outdated:
            slots.add(server.topology.slot_id, name)
    parted = _parted(fabric, membership)
    return Inconsistencies(
        _phrases([pair for pair in parted if _by_label(*pair)], membership),
        _phrases([pair for pair in parted if _by_id(*pair)], membership),
        [f"slot {slot} ({listing(slots[slot])})" for slot in sorted(slots) if slots[slot][1:]],
        [f"({listing(names)})" for names in fabric.groups if fabric.groups[1:]],
    )


def _by_label(one: Server, other: Server) -> bool:
    return bool(one.label or other.label)


def _by_id(one: Server, other: Server) -> bool:
    """Tell whether two online peers are in different SuperPods because their ids differ.

    Peers with the same ids are apart only for the moment in which one of them moves.
    """
    ids = {(server.reported_id, server.mindcluster_id) for server in (one, other)}
    online = one.view and other.current_view and other.identity in one.view.online
    return len(ids) > 1 and bool(online) and not _by_label(one, other)


def _parted(fabric: Fabric, membership: Membership) -> list[tuple[Server, Server]]:
    """Pair each member with those of its peers that are in other SuperPods."""
    lists: dict[frozenset[Peer], list[Server]] = {}
    for server in fabric.servers.values():
        if view := server.current_view:
            lists.setdefault(view.peers, []).append(server)
    inside = {server.identity for server in fabric.servers.values()}
    return [
        (member, outsider)
        for peers, members in lists.items()
        for peer in peers - inside
        for outsider in membership.directory.identified_as(peer)
        if outsider.view and membership.id_of(outsider.name) and outsider.name not in fabric.servers
        for member in members
        # Lists go stale, and host names can repeat, so the outsider must list the member too.
        if member.identity in outsider.view.peers
    ]


def _phrases(pairs: list[tuple[Server, Server]], membership: Membership) -> list[str]:
    here, there = Index[str](), Index[str]()
    for member, outsider in pairs:
        other = membership.id_of(outsider.name) or ""
        here.add(other, member.name)
        there.add(other, outsider.name)
    return [
        f"({listing(here[other])}) from ({listing(there[other])}) in SuperPod {other}"
        for other in sorted(there)
    ]

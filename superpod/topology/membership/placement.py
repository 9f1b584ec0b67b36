"""Decides which SuperPod one node belongs to, as far as that node alone decides it."""

import math
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from superpod.api.hypernode import HyperNode
from superpod.api.names import DERIVED_ID_PREFIX, NODE_HASH_ANNOTATION, Pair, node_hash
from superpod.api.superpod import MemberStatus, Source, SuperPod
from superpod.topology.membership.annotations import reported_members
from superpod.topology.ownership import is_ours
from superpod.topology.server import Server

# A daemon reports one of these when its firmware has no id, or has yet to fill it in.
NO_ID = (None, "0")


class Placement(Struct, frozen=True, gc=False):
    """Says which SuperPod a node is in, and on what evidence."""

    superpod_id: str
    source: Source
    held_since: float | None = None
    """If the report no longer backs this placement, the node is held in place since this time."""
    reported_id: str | None = None
    """This is the id that a node reports although it is placed by its peers."""
    mesh_slot: int | None = None
    """This is the slot in which the node has been online with its peers in this SuperPod."""

    @property
    def by_hardware(self) -> bool:
        """Tell whether the placement rests on the report, and not on the Node's metadata."""
        return self.source in ("report", "peers")

    @property
    def backing_id(self) -> str | None:
        """Return the reported id that a placement by hardware rests on."""
        return self.superpod_id if self.source == "report" else self.reported_id


def place(
    server: Server, previous: Placement | None, now: float, stale_after: float
) -> Placement | None:
    """Place a server without regard to its peers, which `regroup` then takes into account.

    A malformed report counts as one without topology.
    """
    reported, own = server.reported_id, _own_placement(server)
    if previous is None or not previous.by_hardware or server.label:
        return own
    if own and own.source == "mindcluster" and previous.backing_id in NO_ID:
        return own
    kept = replace(previous, held_since=None) if previous.held_since else previous
    if previous.source == "report":
        if reported == previous.superpod_id:
            return kept
    elif server.topology and server.shows_peers:
        if reported == previous.reported_id:
            return kept
        if reported == "0" and previous.reported_id is None:
            return replace(kept, reported_id=reported)
    if server.report is not None and not server.current:
        # A stale report changes nothing, however long it lasts. A later hold starts afresh.
        return kept
    if reported not in NO_ID:
        return own
    since = math.floor(now if previous.held_since is None else min(previous.held_since, now))
    return replace(previous, held_since=since) if now < since + stale_after else own


def _own_placement(server: Server) -> Placement | None:
    if server.label:
        return Placement(server.label, "label")
    if server.mindcluster_id and server.reported_id in NO_ID:
        return Placement(server.mindcluster_id, "mindcluster")
    return Placement(server.reported_id, "report") if server.reported_id else None


def recall(superpods: Iterable[SuperPod], hypernodes: Iterable[HyperNode]) -> dict[str, Placement]:
    """Recover the placements that an earlier controller left in the objects.

    It may have stopped between two writes, so the objects need not agree. A SuperPod's spec is
    written before its status, so a member that only the spec has is the latest news. HyperNodes
    can lag far behind, and so count only for the nodes that no SuperPod has.
    """
    placements: dict[str, Placement] = {}
    for hypernode in sorted(hypernodes, key=lambda h: h.metadata.name):
        meta = hypernode.metadata
        if is_ours(meta) and (superpod_id := Pair.of_hypernode(meta.name).plain_id):
            placement = Placement(superpod_id, _hardware_source(superpod_id))
            placements |= dict.fromkeys(reported_members(meta, hypernode.node_names), placement)
    unconfirmed: dict[str, Placement] = {}
    for superpod in sorted(superpods, key=lambda s: s.metadata.name):
        for name, placement, confirmed in _recall_superpod(superpod):
            (placements if confirmed else unconfirmed)[name] = placement
    return placements | unconfirmed


def _recall_superpod(superpod: SuperPod) -> Iterator[tuple[str, Placement, bool]]:
    """Yield each member's name and placement, and whether the status confirms it."""
    pair = Pair.of_superpod(superpod.metadata.name)
    superpod_id = pair.plain_id
    if superpod.spec and Pair.of_id(superpod.spec.super_pod_id) == pair:
        superpod_id = superpod.spec.super_pod_id
    if not superpod_id:
        return
    known = {member.name: member for member in superpod.status.members}
    names = superpod.node_names
    reported = reported_members(superpod.metadata, names)
    source = _hardware_source(superpod_id)
    # The hash tells the member list that we wrote from somebody's edit.
    written = superpod.metadata.annotations.get(NODE_HASH_ANNOTATION)
    intact = is_ours(superpod.metadata) and written == node_hash(names)
    for name in names if intact else known:
        member = known.get(name) or MemberStatus(name, source if name in reported else "label")
        since = member.held_since.timestamp() if member.held_since else None
        slot = member.slot_id if member.seen_with_peers else None
        placement = Placement(superpod_id, member.source, since, member.reported_id, slot)
        yield name, placement, name in known


def _hardware_source(superpod_id: str) -> Source:
    return "peers" if superpod_id.startswith(DERIVED_ID_PREFIX) else "report"

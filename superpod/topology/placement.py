"""Which SuperPod one node belongs to."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from superpod.api.hypernode import HyperNode
from superpod.api.matrixmetric import LOCAL_NODE, Report, Topology
from superpod.api.meta import ObjectMeta
from superpod.api.names import NODE_HASH_ANNOTATION, REPORTED_ANNOTATION, Pair, node_hash
from superpod.api.superpod import MemberStatus, Source, SuperPod
from superpod.topology.ownership import is_ours


@dataclass(frozen=True, slots=True)
class Placement:
    superpod_id: str
    source: Source
    held_since: float | None = None
    """When the report stopped backing this placement, if it has."""


def current_topology(report: Report | None, now: float, stale_after: float) -> Topology | None:
    """The report's topology, unless it is stale or its last read failed."""
    if report is None or report.topology is None or report.failed(LOCAL_NODE):
        return None
    return report.topology if now < report.topology.read_at.timestamp() + stale_after else None


def place(
    label: str, report: Report | None, previous: Placement | None, now: float, stale_after: float
) -> Placement | None:
    """Place an existing Node. A malformed report counts as one without topology."""
    if label:
        return Placement(label, "label")
    reported = report.topology.super_pod_id if report and report.topology else None
    by_report = Placement(reported, "report") if reported else None
    if previous is None or previous.source == "label" or reported == previous.superpod_id:
        return by_report
    if report is not None and current_topology(report, now, stale_after) is None:
        # Nothing is known, for however long. A later hold starts from the beginning.
        return Placement(previous.superpod_id, "report")
    if reported and reported != "0":
        return by_report
    # The report is gone, or shows what a daemon sends before the firmware table is filled in.
    since = math.floor(now if previous.held_since is None else min(previous.held_since, now))
    if now < since + stale_after:
        return Placement(previous.superpod_id, "report", since)
    return by_report


def recall(superpods: Iterable[SuperPod], hypernodes: Iterable[HyperNode]) -> dict[str, Placement]:
    """The placements that an earlier controller left in the objects.

    It may have stopped between two writes, so the objects need not agree. A SuperPod's spec is
    written before its status, so a member that only the spec has is the latest news. HyperNodes
    can lag far behind, and so speak only for the nodes of no SuperPod.
    """
    placements: dict[str, Placement] = {}
    for hypernode in sorted(hypernodes, key=lambda h: h.metadata.name):
        meta = hypernode.metadata
        if is_ours(meta) and (superpod_id := Pair.of_hypernode(meta.name).plain_id):
            placements |= dict.fromkeys(_reported(meta), Placement(superpod_id, "report"))
    unconfirmed: dict[str, Placement] = {}
    for superpod in sorted(superpods, key=lambda s: s.metadata.name):
        for name, placement, confirmed in _recall_superpod(superpod):
            (placements if confirmed else unconfirmed)[name] = placement
    return placements | unconfirmed


def _recall_superpod(superpod: SuperPod) -> Iterator[tuple[str, Placement, bool]]:
    pair = Pair.of_superpod(superpod.metadata.name)
    superpod_id = pair.plain_id
    if superpod.spec and Pair.of_id(superpod.spec.super_pod_id) == pair:
        superpod_id = superpod.spec.super_pod_id
    if not superpod_id:
        return
    known = {member.name: member for member in superpod.status.members}
    reported = _reported(superpod.metadata)
    # The hash tells the member list that we wrote from somebody's edit.
    written = superpod.metadata.annotations.get(NODE_HASH_ANNOTATION)
    intact = is_ours(superpod.metadata) and written == node_hash(superpod.node_names)
    for name in superpod.node_names if intact else known:
        member = known.get(name) or MemberStatus(name, "report" if name in reported else "label")
        since = member.held_since.timestamp() if member.held_since else None
        yield name, Placement(superpod_id, member.source, since), name in known


def _reported(meta: ObjectMeta) -> set[str]:
    return set(meta.annotations.get(REPORTED_ANNOTATION, "").split(",")) - {""}

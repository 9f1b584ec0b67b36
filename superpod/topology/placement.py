"""Which SuperPod one node belongs to."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from superpod.api.hypernode import HyperNode
from superpod.api.matrixmetric import LOCAL_NODE, Report, Topology
from superpod.api.meta import ObjectMeta
from superpod.api.names import NODE_HASH_ANNOTATION, Pair, node_hash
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
    since = previous.held_since if previous.held_since is not None else math.floor(now)
    if now < since + stale_after:
        return Placement(previous.superpod_id, "report", since)
    return by_report


def recall(superpods: Iterable[SuperPod], hypernodes: Iterable[HyperNode]) -> dict[str, Placement]:
    """The placements that an earlier controller left in the objects.

    It may have stopped between two writes, so the objects need not agree. A node's HyperNode is
    written before its SuperPod, and a SuperPod's spec before its status: the earliest one wins.
    """
    placements: dict[str, Placement] = {}
    unconfirmed: dict[str, Placement] = {}
    for superpod in sorted(superpods, key=lambda s: s.metadata.name):
        for name, placement, confirmed in _recall_superpod(superpod):
            (placements if confirmed else unconfirmed)[name] = placement
    placements |= unconfirmed
    for hypernode in sorted(hypernodes, key=lambda h: h.metadata.name):
        superpod_id = Pair.of_hypernode(hypernode.metadata.name).plain_id
        if superpod_id and _as_written(hypernode.metadata, hypernode.node_names):
            for name in hypernode.node_names:
                if name not in placements or placements[name].superpod_id != superpod_id:
                    placements[name] = Placement(superpod_id, "report")
    return placements


def _recall_superpod(superpod: SuperPod) -> Iterator[tuple[str, Placement, bool]]:
    pair = Pair.of_superpod(superpod.metadata.name)
    superpod_id = pair.plain_id
    if superpod.spec and Pair.of_id(superpod.spec.super_pod_id) == pair:
        superpod_id = superpod.spec.super_pod_id
    if not superpod_id:
        return
    known = {member.name: member for member in superpod.status.members}
    intact = _as_written(superpod.metadata, superpod.node_names)
    for name in superpod.node_names if intact else known:
        # Where the status does not say, assume the source that errs towards keeping the node.
        member = known.get(name, MemberStatus(name, "report"))
        since = member.held_since.timestamp() if member.held_since else None
        yield name, Placement(superpod_id, member.source, since), name in known


def _as_written(meta: ObjectMeta, nodes: list[str]) -> bool:
    """Whether the member list is the one that we wrote, rather than somebody's edit."""
    return is_ours(meta) and meta.annotations.get(NODE_HASH_ANNOTATION) == node_hash(nodes)

"""What quarantine does to each node. The Node's taint decides whether it is out."""

from datetime import datetime

from superpod.api.node import Taint
from superpod.api.superpod import Quarantine
from superpod.doctor.cluster import Cluster
from superpod.doctor.record import Record

LEFT_BEHIND = "LeftBehind"
"""The Node has the taint, although no SuperPod's status calls for it."""
TAINT_MISSING = "TaintMissing"
"""A SuperPod's status calls for the taint, and the Node does not have it."""


class NodeQuarantine(Record, frozen=True):
    node: str
    super_pod: str | None
    tainted: bool
    state: str
    reason: str
    message: str
    since: datetime | None = None
    release_at: datetime | None = None
    relapses: int = 0
    dry_run: bool = False


def quarantine(cluster: Cluster) -> dict[str, NodeQuarantine]:
    """Describe each node that has the taint, or that a fault calls for taking out."""
    statuses = (superpod.status for superpod in cluster.superpods.items.values())
    entries = {e.node: e for status in statuses for e in status.quarantine if e.state != "Released"}
    described = (
        _describe(name, cluster.stored_places.get(name), entries.get(name), node.fault_taint)
        for name, node in cluster.nodes.items.items()
    )
    return {found.node: found for found in described if found}


def _describe(
    node: str, superpod: str | None, entry: Quarantine | None, taint: Taint | None
) -> NodeQuarantine | None:
    wanted = entry is not None and entry.out and not entry.dry_run
    if taint and not wanted:
        message = "no SuperPod's status calls for the taint"
        return NodeQuarantine(node, superpod, True, LEFT_BEHIND, taint.value, message)
    if entry is None:
        return None
    return NodeQuarantine(
        node,
        superpod,
        taint is not None,
        TAINT_MISSING if wanted and not taint else entry.state,
        entry.reason,
        entry.message,
        entry.since,
        entry.release_at,
        entry.relapses,
        entry.dry_run,
    )

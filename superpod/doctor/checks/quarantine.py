"""Reports the nodes that quarantine has taken out, and those that it should have or should not."""

from collections.abc import Iterator

from superpod.api.names import QUARANTINE_ANNOTATION
from superpod.doctor.checks.daemons import LOGS, is_led, why_no_controller
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.doctor.installation import Installation
from superpod.doctor.quarantine import LEFT_BEHIND, TAINT_MISSING, NodeQuarantine, quarantine
from superpod.doctor.record import timestamp

_OVERDUE = 60.0


def nodes(cluster: Cluster, installation: Installation) -> Iterator[Finding]:
    if not (entries := quarantine(cluster)):
        return
    led = is_led(cluster, installation)
    missing = why_no_controller(cluster, installation) is not None
    for entry in entries.values():
        subject = f"Node/{entry.node}"
        if entry.tainted and (missing or (not led and _is_overdue(cluster, entry))):
            message = f"it has the taint for {entry.reason}, and no controller is there to lift it"
            fix = "superpod release"
            if _is_faulty(cluster, entry.node):
                fix = f"its fault lasts, so start the controller, or repair it and run: {fix}"
            yield finding("taint-left-behind", subject, message, fix)
        elif entry.state == LEFT_BEHIND:
            message = f"it has the taint for {entry.reason}, but {entry.message}"
            yield finding("taint-left-behind", subject, message, f"see why it stays: {LOGS}")
        elif not missing and (advice := _advice(cluster, entry)):
            yield finding(advice[0], subject, *advice[1:])


def _is_faulty(cluster: Cluster, node: str) -> bool:
    pair = cluster.membership.pair_of(node)
    return pair is not None and any(node in fault.nodes for fault in cluster.faults[pair])


def _is_overdue(cluster: Cluster, entry: NodeQuarantine) -> bool:
    """Tell whether a controller that holds no Lease would have acted on this taint by now."""
    if entry.release_at:
        return cluster.now - entry.release_at.timestamp() > _OVERDUE
    pair = cluster.membership.pair_of(entry.node)
    return entry.state == LEFT_BEHIND or not (pair and cluster.faults[pair])


def _advice(cluster: Cluster, entry: NodeQuarantine) -> tuple[str, str, str] | None:
    """Give the code, the message and the fix. A node that waits or is NotReady needs none."""
    name, since = entry.node, timestamp(entry.since) if entry.since else ""
    if entry.tainted and entry.release_at:
        message = f"it is still out, but has not needed to be since {since}"
        fix = f"nothing: it comes back at {timestamp(entry.release_at)}, unless the fault returns"
        return "node-quarantined", message, fix
    if entry.tainted:
        fix = "repair the fault, and the node comes back by itself after the release delay"
        return "node-quarantined", f"it has been out since {since}: {entry.message}", fix
    if not cluster.takes_pods(name):
        return None
    if entry.state == TAINT_MISSING:
        message = f"it should have had the taint since {since}: {entry.message}"
        return "taint-missing", message, f"see why the controller does not write it: {LOGS}"
    if entry.state == "Tainted":
        message = f"but for the dry run, it would have been out since {since}: {entry.message}"
        return "quarantine-dry-run", message, "run the controller with --quarantine on"
    if entry.state == "HeldBack":
        message = f"the limit has held its taint back since {since}: {entry.message}"
        fix = f"repair other nodes, raise --quarantine-max, or: kubectl cordon {name}"
        return "quarantine-held-back", message, fix
    if entry.state == "Exempt":
        cause, fix = "it is a control-plane node", f"kubectl cordon {name}"
        if not cluster.nodes.items[name].control_plane:
            cause = "its annotation exempts it"
            fix = f"cordon it, or: kubectl annotate node {name} {QUARANTINE_ANNOTATION}-"
        return "quarantine-exempt", f"it gets no taint, because {cause}: {entry.message}", fix
    return None

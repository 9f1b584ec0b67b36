"""Checks that labels, reports and hardware agree, and reports the faults of the fabric."""

import itertools
from collections.abc import Iterator

from superpod.api.names import ACCEPT_CABLING_ANNOTATION, SUPERPOD_LABEL, Pair
from superpod.api.superpod import (
    LINK_DEGRADED,
    LINK_MISSING,
    NODE_OFFLINE,
    NODES_LABELLED,
    SERVER_MISSING,
    UP_TO_DATE,
    URMA_FAULT,
)
from superpod.doctor.checks.advice import cordons
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.output.wording import listing
from superpod.topology.fabric.model import Fault
from superpod.topology.status.consistency import inconsistencies
from superpod.topology.status.health import report_trouble

_AGENT = "kubectl get pods -n kube-system -l app=kube-matrix-agent --field-selector spec.nodeName="
# For each reason, the code and the repair, in which {} is the SuperPod's name.
_FAULTS = {
    LINK_MISSING: ("mesh-broken", "repair the node or the cable (see: superpod status {})"),
    NODE_OFFLINE: ("node-offline", "on that node, see that UBS Engine runs and has its network"),
    URMA_FAULT: ("urma-fault", "repair the device (on its node, see: superpod ubse urma-devices)"),
    LINK_DEGRADED: ("link-degraded", "repair the cable"),
    SERVER_MISSING: ("server-missing", "join the server to the cluster, or power it off"),
}


def unassigned(cluster: Cluster) -> Iterator[Finding]:
    for name, node in cluster.nodes.items.items():
        if cluster.membership.pair_of(name) or node.control_plane:
            continue
        cause = (
            "its report has neither an id nor placed peers"
            if name in cluster.reports.items
            else "no report"
        )
        yield finding(
            "node-unassigned",
            f"Node/{name}",
            f"it is in no SuperPod, so no hard gang can use it: it has no label, and {cause}",
            f"kubectl label node {name} {SUPERPOD_LABEL}=ID --overwrite",
        )


def reports(cluster: Cluster) -> Iterator[Finding]:
    membership = cluster.membership
    for member in (m for pair in membership.pairs() for m in membership.members(pair)):
        server, trouble = member.server, report_trouble(member)
        subject, agent = f"Node/{member.name}", f"see its agent: {_AGENT}{member.name}"
        if trouble == "MemberHeld":
            message = (
                f"its report or id is gone; it stays in {member.placement.superpod_id} for now"
            )
            yield finding("member-held", subject, message, f"label the node, or {agent}")
        elif trouble == "ReportMalformed":
            message = f"its report is malformed: {server.problem}"
            yield finding("report-failing", subject, message, agent)
        elif server.report and (failed := server.report.failed_reads):
            calls = ", ".join(failure.call for failure in failed)
            message = f"UBS Engine calls fail ({calls}): {failed[0].message}"
            fix = f"on that node: superpod ubse {failed[0].call.replace('_', '-')}"
            yield finding("report-failing", subject, message, fix)
        elif trouble == "ReportMissing":
            message = "it has no report, so its label and its links cannot be checked"
            yield finding("report-missing", subject, message, agent)
        elif trouble == "ReportStale":
            minutes = (cluster.now - server.written[0]) / 60
            message = f"its report is {minutes:.0f} minutes old, so its links cannot be checked"
            yield finding("report-stale", subject, message, agent)


def superpods(cluster: Cluster) -> Iterator[Finding]:
    for pair, fabric in cluster.fabrics.items():
        subject = f"SuperPod/{pair.superpod}"
        found = inconsistencies(fabric, cluster.membership)
        if found.parted:
            yield finding(
                "label-disagrees",
                subject,
                f"a label separates nodes that the hardware joins: {listing(found.parted)}",
                f"give UB peers one value of {SUPERPOD_LABEL}, or remove the label",
            )
        if found.other_ids:
            yield finding(
                "ids-disagree",
                subject,
                f"nodes that the hardware joins have different ids: {listing(found.other_ids)}",
                f"give UB peers one id in their firmware, or one value of {SUPERPOD_LABEL}",
            )
        if merged := found.domains or found.slots:
            yield finding(
                "domains-merged",
                subject,
                f"several UB domains share this id, so a gang can span them: {listing(merged)}",
                f"give each domain its own {SUPERPOD_LABEL}; firmware without an id reports 0",
            )
        status = cluster.status_of(pair)
        for reason, same in itertools.groupby(fabric.faults(status), _reason):
            faults = list(same)
            message = listing([fault.message for fault in faults], "; ")
            yield finding(_FAULTS[reason][0], subject, message, _fix(cluster, pair, faults))
        if unlabelled := status.condition(NODES_LABELLED):
            fix = "upgrade the matrixcontroller chart, or else allow its account to patch nodes"
            yield finding("nodes-not-labelled", subject, unlabelled.message, fix)
        if refused := status.condition(UP_TO_DATE):
            fix = "see that no admission policy or quota is in the controller's way"
            if refused.reason == "TooLarge":
                fix = f"divide its nodes among several values of {SUPERPOD_LABEL}"
            yield finding("write-refused", subject, refused.message, fix)


def _fix(cluster: Cluster, pair: Pair, faults: list[Fault]) -> str:
    """Give the repair for these faults of one reason, and what is left to do until then."""
    reason, name = faults[0].reason, pair.superpod
    fix, stored = _FAULTS[reason][1].format(name), cluster.superpods.items.get(name)
    if reason in (LINK_MISSING, URMA_FAULT) and (meanwhile := cordons(cluster, faults)):
        return f"{fix}; until then, {meanwhile}"
    accepted = stored and ACCEPT_CABLING_ANNOTATION in stored.metadata.annotations
    if reason == LINK_DEGRADED and not accepted:
        return f"{fix}, or: kubectl annotate superpod {name} {ACCEPT_CABLING_ANNOTATION}=yes"
    return fix


def _reason(fault: Fault) -> str:
    return fault.reason

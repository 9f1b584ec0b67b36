"""Plans the taint and the condition that each member of one SuperPod should have."""

from collections.abc import Sequence

from superpod.api.config import QuarantineMode
from superpod.api.meta import to_time
from superpod.api.names import FAULT_CONDITION
from superpod.api.node import Node, NodeCondition
from superpod.api.superpod import (
    FAULT_REASONS,
    SERVER_MISSING,
    FaultStatus,
    Quarantine,
    SuperPodStatus,
)
from superpod.controller.plan.snapshot import Marks
from superpod.output.wording import listing


def node_marks(
    nodes: Sequence[Node],
    stored: SuperPodStatus,
    status: SuperPodStatus,
    mode: QuarantineMode | None,
    now: float,
) -> dict[str, Marks]:
    """Return the marks of the nodes that need any. `status` is what is about to be stored."""
    if mode == "off":
        return {}
    out = {record.node: record for record in status.quarantine if record.out}
    recorded = {record.node for record in stored.quarantine if record.out}
    if recorded and any(node.fault_taint and node.metadata.name not in out for node in nodes):
        # A taint goes before the next one comes, which may have been given its place in the limit.
        recorded = set()
    faults: dict[str, list[FaultStatus]] = {}
    for fault in status.open_faults:
        for name in fault.nodes if fault.reason != SERVER_MISSING else ():
            faults.setdefault(name, []).append(fault)
    marks = {}
    for node in nodes:
        name, condition = node.metadata.name, node.fault_condition
        if condition or (mode and name in faults):
            condition = _condition(condition, faults.get(name, ()), now)
        if record := out.get(name):
            marks[name] = Marks(_taint(node, record, mode, name in recorded), condition, record)
        elif condition:
            marks[name] = Marks(condition=condition)
    return marks


def _taint(
    node: Node, record: Quarantine, mode: QuarantineMode | None, recorded: bool
) -> str | None:
    """A taint is added only once its record is stored, where it counts towards the limit."""
    if mode == "on" and recorded and record.state == "Tainted":
        return record.reason
    return node.fault_taint.value if node.fault_taint and mode != "dry-run" else None


def _condition(
    previous: NodeCondition | None, faults: Sequence[FaultStatus], now: float
) -> NodeCondition:
    status, reason, message = "False", "FaultEnded", "the fabric has no fault at this node"
    if faults:
        status, message = "True", listing([fault.message for fault in faults], "; ")
        reasons = {fault.reason for fault in faults}
        reason = next((known for known in FAULT_REASONS if known in reasons), faults[0].reason)
    moment = min((fault.since for fault in faults), default=to_time(now))
    since: str | None = moment.strftime("%Y-%m-%dT%H:%M:%SZ")
    if previous and previous.status == status:
        since = previous.last_transition_time
    return NodeCondition(FAULT_CONDITION, status, reason, message, since)

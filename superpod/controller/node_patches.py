"""Builds the patches that set our label, taint and condition on a Node, and touch nothing else."""

from typing import Any

import msgspec

from superpod.api.names import FAULT_CONDITION, FAULT_TAINT, OUTPUT_LABEL
from superpod.api.node import Node, NodeCondition, Taint


def label_patch(node: Node, superpod_id: str | None) -> dict[str, Any]:
    return {"metadata": {"uid": node.metadata.uid, "labels": {OUTPUT_LABEL: superpod_id}}}


def taint_patch(node: Node, reason: str | None) -> dict[str, Any]:
    """Return the merge patch that sets our taint to this reason. None removes the taint.

    A Node's taints can only be replaced as a whole, so the patch names the version that it edits.
    """
    taints = [taint for taint in node.spec.taints if not taint.is_ours]
    taints += [] if reason is None else [Taint(FAULT_TAINT, reason, "NoSchedule")]
    return {
        "metadata": {"uid": node.metadata.uid, "resourceVersion": node.metadata.resource_version},
        "spec": {"taints": msgspec.to_builtins(taints) or None},
    }


def condition_patch(node: Node, condition: NodeCondition | None) -> dict[str, Any]:
    """Return the patch for `Api.patch_status` that sets our condition. None removes it."""
    entry: dict[str, Any] = {"type": FAULT_CONDITION, "$patch": "delete"}
    if condition:
        # Without a heartbeat, `kubectl describe` would show the year 1.
        entry = msgspec.to_builtins(condition) | {
            "lastHeartbeatTime": condition.last_transition_time
        }
    return {"metadata": {"uid": node.metadata.uid}, "status": {"conditions": [entry]}}

"""Builds the patches that set our taint and our condition on a Node, and touch nothing else."""

from typing import Any

import msgspec

from superpod.api.names import FAULT_CONDITION, FAULT_TAINT
from superpod.api.node import Node, NodeCondition, Taint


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
    entry = msgspec.to_builtins(condition) or {"type": FAULT_CONDITION, "$patch": "delete"}
    return {"metadata": {"uid": node.metadata.uid}, "status": {"conditions": [entry]}}

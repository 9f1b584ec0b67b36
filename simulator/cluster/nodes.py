"""Builds and edits the Node object of a simulated server."""

from typing import Any

from simulator.hardware.fabric import Server
from superpod.api.meta import to_time
from superpod.api.names import SUPERPOD_LABEL

NPU = "huawei.com/Ascend910"
CPUS = "64"
MINDCLUSTER_ID = "superPodID"
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}


def node_object(server: Server, label: str | None = None) -> dict[str, Any]:
    labels = {"kubernetes.io/arch": "arm64", "kubernetes.io/os": "linux"} | server.labels
    resources = {"cpu": CPUS, "memory": str(server.memory_total), "pods": "110"}
    if server.npus:
        labels["nodeDEnable"], resources[NPU] = "on", str(len(server.npus))
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": server.name, "labels": labels},
        "spec": {},
        "status": {
            "addresses": [
                {"type": "Hostname", "address": server.host_name},
                {"type": "InternalIP", "address": server.ip},
            ],
            "capacity": resources,
            "allocatable": dict(resources),
        },
    }
    set_label(node, label)
    set_mind_cluster_id(node, server.domain.mind_cluster_id)
    set_ready(node, ready=server.ready)
    return node


def set_label(node: dict[str, Any], value: str | None, key: str = SUPERPOD_LABEL) -> None:
    labels = node["metadata"].setdefault("labels", {})
    labels.pop(key, None)
    if value is not None:
        labels[key] = value


def set_mind_cluster_id(node: dict[str, Any], value: int | None) -> None:
    if value is not None:
        node["metadata"].setdefault("annotations", {})[MINDCLUSTER_ID] = str(value)
    else:
        node["metadata"].get("annotations", {}).pop(MINDCLUSTER_ID, None)


def set_ready(node: dict[str, Any], *, ready: bool, now: float | None = None) -> None:
    set_condition(node, "Ready", str(ready), now)


def set_condition(
    node: dict[str, Any], kind: str, status: str | None, now: float | None = None
) -> None:
    """Set one condition, or remove it if there is no status. The others stay as they are."""
    conditions = {c["type"]: c for c in node["status"].get("conditions", ())}
    if conditions.get(kind, {}).get("status") == status:
        return
    conditions[kind] = {"type": kind, "status": status, "reason": "Simulated"}
    if now is not None:
        conditions[kind]["lastTransitionTime"] = to_time(now).strftime("%Y-%m-%dT%H:%M:%SZ")
    node["status"]["conditions"] = [c for c in conditions.values() if c["status"] is not None]


def set_taint(node: dict[str, Any], taint: dict[str, str], *, present: bool) -> None:
    """Add or remove the taint with this key and effect. The others stay as they are."""
    taints = {(t["key"], t["effect"]): t for t in node.setdefault("spec", {}).get("taints", ())}
    taints[taint["key"], taint["effect"]] = taint
    node["spec"]["taints"] = [t for t in taints.values() if present or t is not taint]
    if not node["spec"]["taints"]:
        del node["spec"]["taints"]

"""Builds and edits the Node object of a simulated server."""

from typing import Any

from simulator.hardware.fabric import Server
from superpod.api.names import SUPERPOD_LABEL

NPU = "huawei.com/Ascend910"
MINDCLUSTER_ID = "superPodID"


def node_object(server: Server, label: str | None = None) -> dict[str, Any]:
    labels = {"kubernetes.io/arch": "arm64", "kubernetes.io/os": "linux"}
    resources = {"cpu": "64", "memory": str(server.memory_total), "pods": "110"}
    if server.npus:
        labels["nodeDEnable"], resources[NPU] = "on", str(len(server.npus))
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": server.name, "labels": labels},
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
    set_ready(node, ready=server.powered)
    return node


def set_label(node: dict[str, Any], value: str | None) -> None:
    labels = node["metadata"].setdefault("labels", {})
    labels.pop(SUPERPOD_LABEL, None)
    if value is not None:
        labels[SUPERPOD_LABEL] = value


def set_mind_cluster_id(node: dict[str, Any], value: int | None) -> None:
    if value is not None:
        node["metadata"].setdefault("annotations", {})[MINDCLUSTER_ID] = str(value)
    else:
        node["metadata"].get("annotations", {}).pop(MINDCLUSTER_ID, None)


def set_ready(node: dict[str, Any], *, ready: bool) -> None:
    node["status"]["conditions"] = [{"type": "Ready", "status": str(ready), "reason": "Simulated"}]

"""The Node object of a simulated server."""

from typing import Any

from simulator.fabric import Server
from superpod.api.names import SUPERPOD_LABEL


def node_object(server: Server, label: str | None = None) -> dict[str, Any]:
    labels = {"kubernetes.io/arch": "arm64", "kubernetes.io/os": "linux"}
    if label is not None:
        labels[SUPERPOD_LABEL] = label
    resources = {"cpu": "64", "memory": str(server.memory_total), "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": server.name, "labels": labels},
        "status": {
            "addresses": [
                {"type": "Hostname", "address": server.host_name},
                {"type": "InternalIP", "address": server.ip},
            ],
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }

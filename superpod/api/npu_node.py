"""The Node fields and the ConfigMaps from which the health of NPUs is read."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from superpod.api.configmap import ConfigMap
from superpod.api.node import FullMeta, FullNode, FullStatus, NodeAnnotations
from superpod.api.quantity import Quantities
from superpod.api.resources import CONFIGMAPS, Resource

NODE_INFO_PREFIX, DEVICE_INFO_PREFIX = "mindx-dl-nodeinfo-", "mindx-dl-deviceinfo-"


class Heartbeats(NodeAnnotations, frozen=True, gc=False):
    """Holds the Node annotations in which the oldest NodeD writes its heartbeat."""

    time: str = msgspec.field(default="", name="noded/heartbeat")
    interval: str = msgspec.field(default="", name="noded/heartbeat-interval")


class NpuNodeMeta(FullMeta, frozen=True):
    annotations: Heartbeats = Heartbeats()


class NpuNodeStatus(FullStatus, frozen=True):
    capacity: Quantities = {}


class NpuNode(FullNode, frozen=True):
    metadata: NpuNodeMeta
    status: NpuNodeStatus = NpuNodeStatus()

    @property
    def in_pool(self) -> bool:
        return self.metadata.labels.get("nodeDEnable") == "on"


NPU_NODES = Resource(NpuNode, "", "v1", "Node", "nodes")
NODE_INFOS = replace(CONFIGMAPS, namespace="mindx-dl")
DEVICE_INFOS = replace(CONFIGMAPS, namespace="kube-system")


def health_data(
    node: str, node_infos: Mapping[str, ConfigMap], device_infos: Mapping[str, ConfigMap]
) -> tuple[Mapping[str, str], Mapping[str, str]]:
    """Pick the data of the node's two ConfigMaps. One that is absent has none."""
    own = node_infos.get(f"{NODE_INFOS.namespace}/{NODE_INFO_PREFIX}{node}")
    npus = device_infos.get(f"{DEVICE_INFOS.namespace}/{DEVICE_INFO_PREFIX}{node}")
    return own.data if own else {}, npus.data if npus else {}

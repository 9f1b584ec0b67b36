"""The Node fields and the ConfigMaps from which the health of NPUs is read."""

from dataclasses import replace

import msgspec

from superpod.api.node import FullMeta, FullNode, FullStatus, NodeAnnotations
from superpod.api.quantity import Quantities
from superpod.api.resources import CONFIGMAPS, Resource

NODE_INFO_PREFIX, DEVICE_INFO_PREFIX = "mindx-dl-nodeinfo-", "mindx-dl-deviceinfo-"


class HealthAnnotations(NodeAnnotations, frozen=True, gc=False):
    """Holds the oldest NodeD's heartbeat, and the mark with which ClusterD isolates a node."""

    time: str = msgspec.field(default="", name="noded/heartbeat")
    interval: str = msgspec.field(default="", name="noded/heartbeat-interval")
    health: str = msgspec.field(default="", name="NodeHealthyStatus")


class NpuNodeMeta(FullMeta, frozen=True):
    annotations: HealthAnnotations = HealthAnnotations()


class NpuNodeStatus(FullStatus, frozen=True):
    capacity: Quantities = {}


class NpuNode(FullNode, frozen=True):
    metadata: NpuNodeMeta
    status: NpuNodeStatus = NpuNodeStatus()


NPU_NODES = Resource(NpuNode, "", "v1", "Node", "nodes")
NODE_INFOS = replace(CONFIGMAPS, namespace="mindx-dl")
DEVICE_INFOS = replace(CONFIGMAPS, namespace="kube-system")

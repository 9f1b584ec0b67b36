"""The kinds that only elastic training reads, and its names on other people's objects."""

from dataclasses import replace
from typing import Any

import msgspec

from superpod.api.meta import Model, NamespacedMeta
from superpod.api.node import FullMeta, FullNode, FullStatus, NodeAnnotations
from superpod.api.pod import Pod
from superpod.api.quantity import Quantities
from superpod.api.resources import CONFIGMAPS, JOBS, Resource

Json = dict[str, Any]

FINALIZER = "matrix.openfuyao.cn/elastic-resize"
RESIZE_ANNOTATION = "matrix.openfuyao.cn/elastic-resize"
CANCEL_ANNOTATION = "matrix.openfuyao.cn/elastic-cancel"
POLICY_ANNOTATION = "matrix.openfuyao.cn/elastic-policy"
AVOID_ANNOTATION = "matrix.openfuyao.cn/elastic-avoids"
JOB_NAME_LABEL = "volcano.sh/job-name"
NODE_INFO_PREFIX, DEVICE_INFO_PREFIX = "mindx-dl-nodeinfo-", "mindx-dl-deviceinfo-"


class Heartbeats(NodeAnnotations, frozen=True, gc=False):
    """Where the oldest NodeD writes them."""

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


class VolumeClaim(Model, frozen=True):
    metadata: NamespacedMeta


NPU_NODES = Resource(NpuNode, "", "v1", "Node", "nodes")
CLAIMS = Resource(VolumeClaim, "", "v1", "PersistentVolumeClaim", "persistentvolumeclaims")
NODE_INFOS = replace(CONFIGMAPS, namespace="mindx-dl")
DEVICE_INFOS = replace(CONFIGMAPS, namespace="kube-system")


def job_of(pod: Pod) -> str | None:
    """The key of the Volcano Job that it belongs to, or belonged to."""
    meta = pod.metadata
    names = [o.name for o in meta.owner_references if o.api_version == JOBS.api_version]
    if not meta.owner_references and JOB_NAME_LABEL in meta.labels:
        names.append(meta.labels[JOB_NAME_LABEL])
    return f"{meta.namespace}/{names[0]}" if names else None


def belongs(pod: Pod, job_uid: str) -> bool:
    """For a pod that has the Job's name: it is not left over from a predecessor."""
    owners = pod.metadata.owner_references
    return not owners or any(owner.uid == job_uid for owner in owners)

"""The few fields of a Node that we read. The rest of its 9 KB is never decoded."""

import msgspec

from superpod.api.meta import Model
from superpod.api.names import SUPERPOD_LABEL


class NodeLabels(Model, frozen=True):
    superpod: str = msgspec.field(default="", name=SUPERPOD_LABEL)


class NodeMeta(Model, frozen=True):
    name: str
    uid: str = ""
    resource_version: str = ""
    labels: NodeLabels = NodeLabels()


class NodeAddress(Model, frozen=True):
    type: str = ""
    address: str = ""


class NodeStatus(Model, frozen=True):
    addresses: tuple[NodeAddress, ...] = ()


class Node(Model, frozen=True):
    metadata: NodeMeta
    status: NodeStatus = NodeStatus()

    @property
    def label(self) -> str:
        """The SuperPod id that an operator gave this node, or the empty string."""
        return self.metadata.labels.superpod

    @property
    def ip(self) -> str | None:
        return next((a.address for a in self.status.addresses if a.type == "InternalIP"), None)

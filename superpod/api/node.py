"""The few fields of a Node that we read. The rest of its 9 KB is never decoded."""

import functools
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from superpod.api.meta import Model
from superpod.api.names import (
    CONTROL_PLANE_ROLE,
    FAULT_CONDITION,
    FAULT_TAINT,
    MASTER_ROLE,
    MINDCLUSTER_ANNOTATION,
    MINDCLUSTER_LABEL,
    OUTPUT_LABEL,
    QUARANTINE_ANNOTATION,
    SUPERPOD_LABEL,
)
from superpod.api.quantity import Quantities

_INTEGER = re.compile(r"-?[0-9]{1,19}")


class NodeLabels(Model, frozen=True, gc=False):
    superpod: str = msgspec.field(default="", name=SUPERPOD_LABEL)
    output: str = msgspec.field(default="", name=OUTPUT_LABEL)
    mindcluster: str = msgspec.field(default="", name=MINDCLUSTER_LABEL)
    control_plane: str | None = msgspec.field(default=None, name=CONTROL_PLANE_ROLE)
    master: str | None = msgspec.field(default=None, name=MASTER_ROLE)


class NodeAnnotations(Model, frozen=True, gc=False):
    mindcluster: str = msgspec.field(default="", name=MINDCLUSTER_ANNOTATION)
    quarantine: str = msgspec.field(default="", name=QUARANTINE_ANNOTATION)


class NodeMeta(Model, frozen=True, gc=False):
    name: str
    uid: str = ""
    resource_version: str = ""
    labels: NodeLabels = NodeLabels()
    annotations: NodeAnnotations = NodeAnnotations()
    tier_labels: dict[str, str] | None = None
    """This is no field of Kubernetes. `with_tier_labels` puts the labels of the tiers here."""

    @property
    def key(self) -> str:
        return self.name


class NodeAddress(Model, frozen=True, gc=False):
    type: str = ""
    address: str = ""


class NodeCondition(Model, frozen=True, gc=False):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class NodeStatus(Model, frozen=True, gc=False):
    addresses: tuple[NodeAddress, ...] = ()
    conditions: tuple[NodeCondition, ...] = ()
    """Only our own condition is kept, and Ready while it is true."""

    def __post_init__(self) -> None:
        kept: tuple[NodeCondition, ...] = ()
        for condition in self.conditions:
            if condition.type == FAULT_CONDITION:
                kept += (condition,)
            elif condition.type == "Ready" and condition.status == "True":
                kept += (NodeCondition("Ready", "True", "", "", condition.last_transition_time),)
        msgspec.structs.force_setattr(self, "conditions", kept)


class Taint(Model, frozen=True, gc=False):
    """Holds every field, because a write replaces the whole list of a Node's taints."""

    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: str | None = None

    @property
    def is_ours(self) -> bool:
        return self.key == FAULT_TAINT and self.effect == "NoSchedule"


class NodeSpec(Model, frozen=True, gc=False):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Node(Model, frozen=True, gc=False):
    metadata: NodeMeta
    status: NodeStatus = NodeStatus()
    spec: NodeSpec = NodeSpec()

    @property
    def ready(self) -> bool:
        return any(condition.type == "Ready" for condition in self.status.conditions)

    @property
    def ready_since(self) -> str:
        """When it last turned Ready, as text that sorts by time. It is empty if not known."""
        times = (c.last_transition_time for c in self.status.conditions if c.type == "Ready")
        return next(times, None) or ""

    @property
    def usable(self) -> bool:
        return self.ready and not self.spec.unschedulable

    @property
    def fault_taint(self) -> Taint | None:
        """The taint with which quarantine keeps new pods off this node."""
        return next((taint for taint in self.spec.taints if taint.is_ours), None)

    @property
    def fault_condition(self) -> NodeCondition | None:
        return next((c for c in self.status.conditions if c.type == FAULT_CONDITION), None)

    @property
    def control_plane(self) -> bool:
        labels = self.id_labels
        return labels.control_plane is not None or labels.master is not None

    @property
    def exempt(self) -> bool:
        """Whether quarantine must never taint this node."""
        return self.metadata.annotations.quarantine == "never" or self.control_plane

    @property
    def id_labels(self) -> NodeLabels:
        return self.metadata.labels

    @property
    def label(self) -> str:
        """The SuperPod id that an operator gave this node, or the empty string."""
        return self.id_labels.superpod

    @property
    def output_label(self) -> str:
        """The SuperPod id that the controller has written, or the empty string."""
        return self.id_labels.output

    @property
    def mindcluster_id(self) -> str | None:
        """The id from MindCluster's device plugin.

        The plugin never removes its label, so a negative annotation means none in spite of it.
        """
        for text in (self.metadata.annotations.mindcluster, self.id_labels.mindcluster):
            if _INTEGER.fullmatch(text):
                return str(int(text)) if int(text) >= 0 else None
        return None

    @property
    def ip(self) -> str | None:
        return self._address("InternalIP")

    @property
    def host_name(self) -> str:
        return self._address("Hostname") or self.metadata.name

    def _address(self, kind: str) -> str | None:
        for address in self.status.addresses:
            if address.type == kind:
                return address.address
        return None


class FullMeta(NodeMeta, frozen=True):
    labels: dict[str, str] = {}  # type: ignore[assignment]


class LabelledNode(Node, frozen=True):
    metadata: FullMeta

    def with_tier_labels(self, keys: Iterable[str]) -> Node:
        """Return the node without any further labels than these, since it can have hundreds."""
        meta = self.metadata
        ids = _same(msgspec.convert(meta.labels, NodeLabels))
        kept = _labels(*[(key, meta.labels[key]) for key in keys if key in meta.labels])
        short = NodeMeta(meta.name, meta.uid, meta.resource_version, ids, meta.annotations, kept)
        return Node(short, self.status, _same(self.spec))


# Neighbouring Nodes mostly have equal values of these, and share them.
@functools.lru_cache(maxsize=256)
def _same(value: Any) -> Any:
    return value


@functools.lru_cache(maxsize=256)
def _labels(*pairs: tuple[str, str]) -> dict[str, str]:
    return dict(pairs)


class FullStatus(NodeStatus, frozen=True):
    allocatable: Quantities = {}


class FullNode(Node, frozen=True):
    """Holds a Node with all the fields that decide which pods fit on it."""

    metadata: FullMeta
    status: FullStatus = FullStatus()

    @property
    def id_labels(self) -> NodeLabels:
        return msgspec.convert(self.metadata.labels, NodeLabels)

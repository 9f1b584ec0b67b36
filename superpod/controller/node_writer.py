"""Writes all that the controller keeps on Nodes: its label, its taint and its condition."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping

from superpod.api.event import Notice, ObjectReference
from superpod.api.names import FAULT_CONDITION, FAULT_TAINT, OUTPUT_LABEL
from superpod.api.node import Node, NodeCondition
from superpod.api.resources import NODES, Resource
from superpod.api.superpod import NODES_LABELLED, NODES_TAINTED, Quarantine
from superpod.controller.caches import Caches
from superpod.controller.metrics import ControllerMetrics
from superpod.controller.node_patcher import NodeField, NodePatcher
from superpod.controller.node_patches import condition_patch, label_patch, taint_patch
from superpod.controller.plan.snapshot import Marks
from superpod.kube.manager import Manager
from superpod.topology.membership.model import Membership

log = logging.getLogger(__name__)

_UNMARKED = Marks()


class NodeWriter:
    """Has a task for each field, so that one which is refused does not hold the others up."""

    def __init__(
        self,
        manager: Manager,
        caches: Caches,
        metrics: ControllerMetrics,
        on_failure_change: Callable[[Iterable[str]], None],
    ) -> None:
        self._api, self._recorder, self._caches = manager.api, manager.recorder, caches
        self._records: dict[str, Quarantine] = {}
        shared = manager, caches, metrics, on_failure_change
        label = NodeField("labelling Nodes", lambda n: n.output_label or None, self._write_label)
        taint = NodeField("tainting Nodes", _taint_of, self._write_taint)
        condition = NodeField(
            "setting the condition of Nodes", lambda n: n.fault_condition, self._write_condition
        )
        self._labels = NodePatcher[str](label, *shared)
        self._taints = NodePatcher[str](taint, *shared)
        self._conditions = NodePatcher[NodeCondition](condition, *shared)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for patcher in (self._labels, self._taints, self._conditions):
                tasks.create_task(patcher.run())

    def follow(self, names: Iterable[str], membership: Membership) -> None:
        """Label these Nodes, and unmark those that no SuperPod's plan may mark."""
        off = self._caches.choices.quarantine == "off"
        for name in sorted(names):
            superpod_id = membership.id_of(name)
            self._labels.want(name, superpod_id)
            if off or superpod_id is None:
                self._mark(name, _UNMARKED)

    def mark(self, members: Iterable[str], marks: Mapping[str, Marks]) -> None:
        """Give the members of one SuperPod their marks, and take them from the others."""
        for name in members:
            self._mark(name, marks.get(name, _UNMARKED))

    def failures(self, members: Iterable[str]) -> dict[str, str]:
        """Say what cannot be written to these Nodes, by the type of the SuperPod's condition."""
        fields = (
            (NODES_LABELLED, f"the label {OUTPUT_LABEL}", self._labels),
            (NODES_TAINTED, f"the condition {FAULT_CONDITION}", self._conditions),
            (NODES_TAINTED, f"the taint {FAULT_TAINT}", self._taints),
        )
        names = list(members)
        return {
            kind: f"cannot set {what} on its Nodes: {cause}"
            for kind, what, patcher in fields
            if patcher.busy and (cause := next(filter(None, map(patcher.failure, names)), None))
        }

    def _mark(self, name: str, marks: Marks) -> None:
        self._records.pop(name, None)
        if marks.record:
            self._records[name] = marks.record
        self._taints.want(name, marks.taint)
        self._conditions.want(name, marks.condition)

    @property
    def _kind(self) -> Resource[Node]:
        """The replies go into the cache, so they are read as its own objects are."""
        return self._caches.nodes.resource

    async def _write_label(self, node: Node, label: str | None) -> Node:
        return await self._api.patch(self._kind, node.metadata.name, label_patch(node, label))

    async def _write_condition(self, node: Node, condition: NodeCondition | None) -> Node:
        patch = condition_patch(node, condition)
        return await self._api.patch_status(self._kind, node.metadata.name, patch)

    async def _write_taint(self, node: Node, reason: str | None) -> Node:
        name, record = node.metadata.name, self._records.get(node.metadata.name)
        patched = await self._api.patch(self._kind, name, taint_patch(node, reason))
        if bool(patched.fault_taint) != bool(node.fault_taint):
            notice = Notice("Normal", "Released", f"removed the taint {FAULT_TAINT} from {name}")
            if record and patched.fault_taint:
                message = f"tainted {name} with {FAULT_TAINT}={reason}: {record.message}"
                notice = Notice("Warning", "Quarantined", message)
            log.info("%s", notice.message)
            about = ObjectReference(NODES.api_version, NODES.kind, name, node.metadata.uid)
            self._recorder.record(about, notice)
        return patched


def _taint_of(node: Node) -> str | None:
    return node.fault_taint.value if node.fault_taint else None

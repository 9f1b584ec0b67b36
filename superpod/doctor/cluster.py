"""Reads the cluster's objects once. A kind that cannot be read keeps the reason why."""

import asyncio
import contextlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic

from superpod.api import resources as kinds
from superpod.api.configmap import ConfigMap
from superpod.api.hypernode import HyperNode
from superpod.api.job_policies import JOBS_WITH_POLICIES
from superpod.api.matrixmetric import MatrixMetric
from superpod.api.mindcluster import NPU_RESOURCES, Health, read_health
from superpod.api.names import Pair
from superpod.api.npu_node import DEVICE_INFOS, NODE_INFOS, NPU_NODES, NpuNode, health_data
from superpod.api.pod import NOT_ENDED, Pod
from superpod.api.pod_defaults import LimitRange, RuntimeClass
from superpod.api.resources import Resource, T
from superpod.api.superpod import HYPERNODE_READY, SuperPod, SuperPodStatus
from superpod.api.volcano import Job, PodGroup
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.gang import Gang, find_gangs
from superpod.scheduling.npus import overstated
from superpod.scheduling.requests import Amounts, usage_by_node
from superpod.topology.fabric.model import Fabric, Fault
from superpod.topology.membership.model import Inputs, Membership
from superpod.topology.ownership import is_foreign_leaf

KINDS: dict[str, Resource[Any]] = {
    "nodes": NPU_NODES,
    "reports": kinds.MATRIXMETRICS,
    "superpods": kinds.SUPERPODS,
    "hypernodes": kinds.HYPERNODES,
    "pods": kinds.PODS,
    "podgroups": kinds.PODGROUPS,
    "jobs": JOBS_WITH_POLICIES,
    "runtime_classes": kinds.RUNTIME_CLASSES,
    "limit_ranges": kinds.LIMIT_RANGES,
    "node_infos": NODE_INFOS,
    "device_infos": DEVICE_INFOS,
}
"""The kind that each field of `Cluster` holds."""
SELECTORS = {"pods": {"fieldSelector": NOT_ENDED}}
NPU_HEALTH = ("node_infos", "device_infos")
GANGS = ("pods", "podgroups", "jobs")
EVERYTHING = ("hypernodes", *GANGS, "runtime_classes", "limit_ranges", *NPU_HEALTH)


class UnreadableError(Exception):
    """Something that a check needs could not be read."""

    def __init__(self, what: str, cause: str) -> None:
        super().__init__(f"cannot read {what}: {cause}")
        self.what = what


@dataclass(frozen=True)
class Read(Generic[T]):
    """Holds the result of listing one kind. `found` is empty after a failure."""

    what: str
    found: dict[str, T] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    absent: bool = False
    """Whether the kind's CRD is not installed, so that there are no such objects."""
    failure: str | None = None

    @property
    def items(self) -> dict[str, T]:
        """The objects. Raises `UnreadableError` after a failure, which must not pass for none."""
        self.require()
        return self.found

    def require(self) -> None:
        if self.failure:
            raise UnreadableError(self.what, self.failure)


@dataclass(frozen=True)
class Cluster:
    """Holds what `status` and `doctor` have read, and what follows from it."""

    now: float
    """The time of reading, by the API server's clock."""
    stale_after: float
    nodes: Read[NpuNode]
    reports: Read[MatrixMetric]
    superpods: Read[SuperPod]
    hypernodes: Read[HyperNode] = field(default=Read("hypernodes", failure="not asked for"))
    pods: Read[Pod] = field(default=Read("pods", failure="not asked for"))
    podgroups: Read[PodGroup] = field(default=Read("podgroups", failure="not asked for"))
    jobs: Read[Job] = field(default=Read("jobs", failure="not asked for"))
    runtime_classes: Read[RuntimeClass] = field(default=Read("runtimeclasses"))
    limit_ranges: Read[LimitRange] = field(default=Read("limitranges"))
    node_infos: Read[ConfigMap] = field(default=Read("configmaps"))
    device_infos: Read[ConfigMap] = field(default=Read("configmaps"))

    @cached_property
    def membership(self) -> Membership:
        """The members of each SuperPod, as the controller would work them out now."""
        inputs = Inputs(self.nodes.items, self.reports.items, self.reports.problems)
        stored = self.superpods.items.values(), self.hypernodes.found.values()
        return Membership.of(inputs, *stored, self.now, self.stale_after)

    @cached_property
    def gangs(self) -> list[Gang]:
        """The gangs that have not ended. Without the right to read pods, they have none."""
        groups = self.podgroups.items.values()
        return find_gangs(groups, self.jobs.found.values(), self.pods.found.values())

    @cached_property
    def hypernode_tree(self) -> HyperNodeTree:
        return HyperNodeTree(self.hypernodes.items, self.nodes.found)

    @cached_property
    def has_foreign_leaves(self) -> bool:
        return any(map(is_foreign_leaf, self.hypernodes.found.values()))

    @cached_property
    def linked(self) -> bool:
        """Whether the controller is set to keep HyperNodes."""
        return any(s.status.condition(HYPERNODE_READY) for s in self.superpods.found.values())

    @cached_property
    def pod_defaults(self) -> PodDefaults:
        return PodDefaults(self.runtime_classes.found, self.limit_ranges.found)

    def require_pod_defaults(self, gang: Gang) -> None:
        """Raise `UnreadableError` if admission may change the gang's pods in ways we cannot see."""
        if gang.queued_tasks:
            self.limit_ranges.require()
        if any(task.template.spec.runtime_class_name for task in gang.queued_tasks):
            self.runtime_classes.require()

    @cached_property
    def fabrics(self) -> dict[Pair, Fabric]:
        return {pair: self.membership.fabric(pair) for pair in self.membership.pairs()}

    def status_of(self, pair: Pair) -> SuperPodStatus:
        stored = self.superpods.items.get(pair.superpod)
        return stored.status if stored else SuperPodStatus()

    @cached_property
    def faults(self) -> dict[Pair, list[Fault]]:
        return {pair: open_faults(f, self.status_of(pair)) for pair, f in self.fabrics.items()}

    @cached_property
    def npus(self) -> dict[str, Health]:
        """What MindCluster says about each node, as far as its ConfigMaps could be read."""
        infos = self.node_infos.found, self.device_infos.found
        data = ((name, health_data(name, *infos)) for name in self.nodes.items)
        return {name: read_health(*both, NPU_RESOURCES) for name, both in data if any(both)}

    def require_npus(self) -> None:
        """Raise `UnreadableError` if some node has NPUs, and their health is hidden from us."""
        statuses = (node.status for node in self.nodes.items.values())
        if any((s.allocatable | s.capacity).keys() & NPU_RESOURCES for s in statuses):
            self.device_infos.require()
            self.node_infos.require()

    @cached_property
    def has_faults(self) -> bool:
        """Whether the fabric or an NPU has a fault, which might touch a gang."""
        npus = (h.fault or h.device.broken or h.device.cut_off for h in self.npus.values())
        return any(self.faults.values()) or any(npus)

    def takes_pods(self, name: str) -> bool:
        """Tell whether this is a Node that is Ready, and neither cordoned nor in quarantine."""
        node = self.nodes.items.get(name)
        return node is not None and node.usable and not node.fault_taint

    @cached_property
    def soon_out(self) -> set[str]:
        """The nodes that quarantine is to taint once its delay has passed."""
        entries = (e for s in self.superpods.items.values() for e in s.status.quarantine)
        pending = {e.node for e in entries if e.state == "Pending" and not e.dry_run}
        return {
            name for name in pending & self.nodes.items.keys() if not self.nodes.items[name].exempt
        }

    @cached_property
    def used(self) -> dict[str, Amounts]:
        return usage_by_node(self.pods.items.values())

    def capacity(self) -> Capacity:
        return Capacity(self.nodes.items, self.used)

    def healthy_capacity(self) -> Capacity:
        """Return the capacity without the nodes and the NPUs that MindCluster calls unfit."""
        capacity = self.capacity()
        for name, health in self.npus.items():
            if health.fault or health.node.barred:
                capacity.free[name]["pods"] = 0
            if lost := health.device.broken | health.device.cut_off | health.device.withheld:
                for resource in NPU_RESOURCES:
                    excess = overstated(self.nodes.items[name], resource, len(lost))
                    capacity.free[name][resource] -= max(0, excess)
        return capacity

    @cached_property
    def stored_places(self) -> dict[str, str]:
        """For each node, the name of the SuperPod object that has it now."""
        superpods = self.superpods.items
        return {node: name for name in superpods for node in superpods[name].node_names}

    def superpod_of(self, node: str) -> str | None:
        """Name the node's SuperPod. It is "" for a node in none, and None for one that is gone."""
        if node not in self.nodes.items:
            return None
        pair = self.membership.pair_of(node)
        return pair.superpod if pair else ""

    def leaf_of(self, node: str) -> str | None:
        """Do as `superpod_of`, but name somebody else's HyperNode of tier 1 for a node in none."""
        superpod = self.superpod_of(node)
        return superpod or self._foreign_leaves.get(node, superpod)

    @cached_property
    def _foreign_leaves(self) -> dict[str, str]:
        found = self.has_foreign_leaves and self.hypernode_tree.groups(Constraint("hard", 1))
        return found or {}

    def stored_superpod_of(self, node: str) -> str | None:
        """Do as `superpod_of`, but go by the SuperPod objects as they are stored."""
        return self.stored_places.get(node, "") if node in self.nodes.items else None


def open_faults(fabric: Fabric, stored: SuperPodStatus) -> list[Fault]:
    """List the faults that the reports show, and the stored ones on which they are silent."""
    faults = fabric.faults(stored)
    shown = {(fault.reason, fault.nodes) for fault in faults}
    return faults + [
        Fault(fault.reason, fault.nodes, fault.message, fault.across_split)
        for fault in stored.open_faults
        if fault.key not in shown and not fabric.can_judge(*fault.key)
    ]


def what_is(resource: Resource[T]) -> str:
    """Name the kind as messages do, with its namespace if only one is read."""
    return resource.full_name + (f" in {resource.namespace}" if resource.namespace else "")


async def read(api: Api, resource: Resource[T], **selector: str) -> Read[T]:
    """List one kind. Raises `ApiError` only if the server is unreachable or does not know us."""
    what = what_is(resource)
    try:
        listed = await api.list(resource, selector)
    except ApiError as error:
        if error.status in (0, 401):
            raise
        if error.status == 404 and resource.group:
            return Read(what, absent=True)
        return Read(what, failure=str(error))
    return Read(what, listed.items, listed.problems)


async def read_cluster(api: Api, stale_after: float, *extras: str) -> Cluster:
    """Read Nodes, reports and SuperPods, and the further fields of `Cluster` named in `extras`."""
    reads = await _read_fields(api, "nodes", "reports", "superpods", *extras)
    return Cluster(api.now(), stale_after, **reads)


async def read_for_status(api: Api, stale_after: float, *, fits: bool) -> Cluster:
    """Read what `status` shows. Pods are many, so they are read only if they matter."""
    cluster = await read_cluster(api, stale_after, *NPU_HEALTH, *(GANGS if fits else ()))
    with contextlib.suppress(UnreadableError):
        if not fits and cluster.has_faults:
            return replace(cluster, **await _read_fields(api, *GANGS))
    return cluster


async def _read_fields(api: Api, *names: str) -> dict[str, Any]:
    reads = await asyncio.gather(*(read(api, KINDS[n], **SELECTORS.get(n, {})) for n in names))
    return dict(zip(names, reads, strict=True))

"""Holds the cluster's objects as they were read, and works out what follows from them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic

from superpod.api import waiting
from superpod.api.ascend import AscendJob
from superpod.api.clusterd import ClusterdPod, Shards, has_shards
from superpod.api.configmap import ConfigMap
from superpod.api.elastic import Obstacle, no_obstacle
from superpod.api.hypernode import HyperNode
from superpod.api.matrixmetric import MatrixMetric
from superpod.api.meta import WorkloadMeta
from superpod.api.mindcluster import NPU_RESOURCES
from superpod.api.names import Pair
from superpod.api.npu_health import Health, HealthSources
from superpod.api.npu_node import NpuNode
from superpod.api.pod_defaults import LimitRange, RuntimeClass
from superpod.api.resources import T
from superpod.api.superpod import HYPERNODE_READY, SuperPod, SuperPodStatus
from superpod.doctor.findings import PENDING_AFTER
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.gang import Gang, find_gangs
from superpod.scheduling.npus import overstated
from superpod.scheduling.requests import Amounts, usage_by_node
from superpod.topology.fabric.model import Fabric, Fault
from superpod.topology.membership.model import Inputs, Membership
from superpod.topology.ownership import is_foreign_leaf


class UnreadableError(Exception):
    """Something that a check needs could not be read."""

    def __init__(self, what: str, cause: str) -> None:
        super().__init__(f"cannot read {what}: {cause}")
        self.what = what
        self.forbidden = cause.startswith("403 ")


@dataclass(frozen=True)
class Read(Generic[T]):
    """Holds the result of listing one kind. `found` is empty after a failure."""

    what: str
    found: dict[str, T] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    absent: bool = False
    """Whether the kind's CRD is not installed, so that there are no such objects."""
    failure: str | None = None
    elsewhere: str | None = None
    """Why those of other namespaces could not be read, if `found` has only one's."""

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
    nodes: Read[NpuNode] = field(default=Read("nodes", failure="not asked for"))
    reports: Read[MatrixMetric] = field(default=Read("matrixmetrics", failure="not asked for"))
    superpods: Read[SuperPod] = field(default=Read("superpods", failure="not asked for"))
    hypernodes: Read[HyperNode] = field(default=Read("hypernodes", failure="not asked for"))
    pods: Read[waiting.Pod] = field(default=Read("pods", failure="not asked for"))
    podgroups: Read[waiting.PodGroup] = field(default=Read("podgroups", failure="not asked for"))
    jobs: Read[waiting.Job] = field(default=Read("jobs", failure="not asked for"))
    ascend_jobs: Read[AscendJob] = field(default=Read("ascendjobs"))
    """Only those with the label of elastic training."""
    runtime_classes: Read[RuntimeClass] = field(default=Read("runtimeclasses"))
    limit_ranges: Read[LimitRange] = field(default=Read("limitranges"))
    node_infos: Read[ConfigMap] = field(default=Read("configmaps"))
    device_infos: Read[ConfigMap] = field(default=Read("configmaps"))
    clusterd_pods: Read[ClusterdPod] = field(default=Read("pods"))
    queues: Read[waiting.Queue] = field(default=Read("queues", failure="not asked for"))
    claims: Read[waiting.Claim] = field(default=Read("claims", failure="not asked for"))
    group_events: Read[waiting.RecordedEvent] = field(default=Read("events"))
    job_events: Read[waiting.RecordedEvent] = field(default=Read("events"))
    ascend_events: Read[waiting.RecordedEvent] = field(default=Read("events"))
    elastic_obstacle: Obstacle = no_obstacle
    pending_after: float = PENDING_AFTER
    namespace: str | None = None
    """If set, only the gangs of this namespace are judged."""
    only: str | None = None
    """If set, only the gang with this subject is judged."""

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
        found = find_gangs(groups, self.jobs.found.values(), self.pods.found.values())
        return list(filter(self._is_judged, found))

    @cached_property
    def orphans(self) -> list[Gang]:
        """The pods that wait for a PodGroup which does not exist, as a gang for each name."""
        waiting_for: dict[str, list[waiting.Pod]] = {}
        for pod in self.pods.found.values():
            if not pod.spec.node_name and pod.group and pod.group not in self.podgroups.items:
                owners = (owner.api_version for owner in pod.metadata.owner_references)
                if waiting.JOBS.api_version not in owners:
                    waiting_for.setdefault(pod.group, []).append(pod)
        found = []
        for key, pods in waiting_for.items():
            namespace, _, name = key.partition("/")
            found.append(Gang("PodGroup", WorkloadMeta(name, namespace), Constraint(), 0, pods))
        return list(filter(self._is_judged, found))

    def _is_judged(self, gang: Gang) -> bool:
        return self.namespace in (None, gang.metadata.namespace) and self.only in (
            None,
            gang.subject,
        )

    def events_about(self, uid: str) -> list[waiting.RecordedEvent]:
        """Return those about one PodGroup or Job, the latest first."""
        return self._events.get(uid, [])

    @cached_property
    def _events(self) -> dict[str, list[waiting.RecordedEvent]]:
        reads = self.group_events, self.job_events, self.ascend_events
        events = (event for one in reads for event in one.found.values())
        by_uid: dict[str, list[waiting.RecordedEvent]] = {}
        for event in sorted(events, key=lambda event: event.last_timestamp or "", reverse=True):
            by_uid.setdefault(event.involved_object.uid, []).append(event)
        return by_uid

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
        """What MindCluster says about each node, as far as its sources could be read."""
        sources, nodes = self.health_sources, self.nodes.items
        return {name: sources.read(node, NPU_RESOURCES) for name, node in nodes.items()}

    @cached_property
    def health_sources(self) -> HealthSources:
        infos, pods = self.node_infos.found, self.clusterd_pods.found
        return HealthSources(infos, self.device_infos.found, Shards(infos.values()), pods)

    def require_npus(self) -> None:
        """Raise `UnreadableError` if some node has NPUs, and their health is hidden from us."""
        statuses = (node.status for node in self.nodes.items.values())
        if any((s.allocatable | s.capacity).keys() & NPU_RESOURCES for s in statuses):
            self.device_infos.require()
            self.node_infos.require()
            if has_shards(self.node_infos.found.values()):
                self.clusterd_pods.require()

    @cached_property
    def has_faults(self) -> bool:
        """Whether the fabric or an NPU has a fault, which might touch a gang."""
        parts = ((health.fault, health.device) for health in self.npus.values())
        npus = (fault or d.broken or d.cut_off or d.sub_healthy for fault, d in parts)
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
            if health.fault or health.barred:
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
        if fault.key not in shown and not fabric.can_judge(*fault.key, fault.since.timestamp())
    ]

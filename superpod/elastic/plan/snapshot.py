"""What the planner reads, and what it returns."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from superpod.api.event import Notice
from superpod.api.hypernode import HyperNode
from superpod.api.npu_node import NpuNode
from superpod.api.pod import Pod
from superpod.api.resource_quota import ResourceQuota
from superpod.api.volcano import Job
from superpod.api.waiting import PodGroup
from superpod.elastic.health.links import FabricFaults
from superpod.elastic.health.monitor import HealthMonitor, NodeState
from superpod.elastic.jobs.marks import job_of
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.record import Record, Scheduled
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.stabilization import Stabilization
from superpod.elastic.settings import ElasticSettings
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.queues import QueueRules
from superpod.scheduling.requests import Amounts
from superpod.topology.fabric.links import NodePair

# Where the configuration is not known, a Job had better keep its size than wait.
ANY_PLUGINS = frozenset({"proportion", "capacity"})


@dataclass(frozen=True)
class Pool:
    """Describes the nodes that elastic Jobs may use, with their health and their topology."""

    nodes: Mapping[str, NpuNode]
    states: Mapping[str, NodeState]
    superpod_of: Mapping[str, str]
    tree: HyperNodeTree
    cuts: Mapping[NodePair, bool]
    """The links that are cut, each with whether that has lasted long enough to hit a Job."""
    changed: Collection[str] = ()
    """The nodes whose health has changed since the last decisions."""
    offered_outside: Collection[str] = ()
    """The resources that the cluster's other nodes offer."""
    ascend_plugin: bool = False
    """Whether the scheduler keeps pods off faulty chips that are still `allocatable`."""

    @classmethod
    def of(
        cls,
        nodes: Mapping[str, NpuNode],
        health: HealthMonitor,
        fabric: tuple[Mapping[str, str], FabricFaults],
        hypernodes: Mapping[str, HyperNode],
        *,
        ascend_plugin: bool,
    ) -> Self:
        """Pick the pool out of all the cluster's nodes. It has those whose health is watched."""
        superpod_of, states = fabric[0], health.states(fabric[1])
        members = {name: nodes[name] for name in states}
        others = (node for name, node in nodes.items() if name not in states)
        outside = frozenset(key for node in others for key in node.status.allocatable)
        tree = HyperNodeTree(hypernodes, members)
        return cls(members, states, superpod_of, tree, health.cuts(), (), outside, ascend_plugin)


class Placement(NamedTuple):
    """Tells where a pod runs, or where it ran last."""

    node: str
    chips: frozenset[str]
    """This is empty where the device plugin has not named the pod's chips."""


@dataclass(frozen=True)
class PlannedResize:
    """Describes a resize that has been decided, and has not ended."""

    policy: Policy
    size: Size


@dataclass(frozen=True)
class QuotaObjects:
    """Holds what limits a resize besides the pool. A kind that cannot be read limits nothing."""

    rules: QueueRules = field(default_factory=lambda: QueueRules({}, frozenset()))
    podgroups: Mapping[str, PodGroup] = field(default_factory=dict)
    resource_quotas: Sequence[ResourceQuota] = ()
    nodes: Sequence[NpuNode] = ()
    """All the cluster's nodes, which the queues share."""


@dataclass(frozen=True)
class Snapshot:
    """Holds the cluster at one moment. Unless it says otherwise, a mapping goes by a Job's key."""

    now: float
    settings: ElasticSettings
    pool: Pool
    gone: frozenset[str]
    """The nodes of `placements` that do not exist."""
    pods: Sequence[Pod]
    used: Mapping[str, Amounts]
    """What those pods take, by node."""
    pod_defaults: PodDefaults
    jobs: Mapping[str, Job]
    records: Mapping[str, Record]
    resizes: Mapping[str, PlannedResize]
    refusals: Mapping[str, Notice]
    """Why a resize cannot be tried just now."""
    placements: Mapping[str, Mapping[str, Placement]]
    """Where each of a Job's pods is or was, by the pod's name."""
    stabilizations: Mapping[str, Stabilization]
    quotas: QuotaObjects = field(default_factory=QuotaObjects)

    def stabilization(self, key: str) -> Stabilization:
        return self.stabilizations.get(key) or Stabilization(self.settings.scale_out_delay)

    @cached_property
    def pods_of(self) -> Mapping[str | None, list[Pod]]:
        """The pods by their Job's key. Those of no Volcano Job are under None."""
        index = defaultdict(list)
        for pod in self.pods:
            index[job_of(pod)].append(pod)
        return index

    @cached_property
    def pods_on(self) -> Mapping[str, list[Pod]]:
        index = defaultdict(list)
        for pod in self.pods:
            index[pod.spec.node_name].append(pod)
        return index


@dataclass(frozen=True)
class Decision:
    """Tells what to do about one elastic Job."""

    job: Job
    stabilization: Stabilization
    """The state to pass in with the next snapshot."""
    policy: Policy | None = None
    notice: Notice | None = None
    size: Size | None = None
    """The size to give the Job, or None to leave it as it is."""
    cause: str = ""
    scheduled: Scheduled | None = None
    again_at: float = math.inf
    """When to decide again, even if nothing has changed."""
    avoid: Sequence[str] = ()
    """The nodes that the replacement must keep off."""

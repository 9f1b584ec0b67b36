"""Reads the cluster's objects once. A kind that cannot be read keeps the reason why."""

import asyncio
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

from superpod.api import resources as kinds
from superpod.api.hypernode import HyperNode
from superpod.api.matrixmetric import MatrixMetric
from superpod.api.node import FullNode
from superpod.api.pod import NOT_ENDED, Pod
from superpod.api.pod_defaults import LimitRange, RuntimeClass
from superpod.api.resources import Resource, T
from superpod.api.superpod import SuperPod
from superpod.api.volcano import Job, PodGroup
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.gang import Gang, find_gangs
from superpod.scheduling.requests import usage_by_node
from superpod.topology.membership.model import Inputs, Membership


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
    nodes: Read[FullNode]
    reports: Read[MatrixMetric]
    superpods: Read[SuperPod]
    hypernodes: Read[HyperNode] = field(default=Read("hypernodes", failure="not asked for"))
    pods: Read[Pod] = field(default=Read("pods", failure="not asked for"))
    podgroups: Read[PodGroup] = field(default=Read("podgroups", failure="not asked for"))
    jobs: Read[Job] = field(default=Read("jobs", failure="not asked for"))
    runtime_classes: Read[RuntimeClass] = field(default=Read("runtimeclasses"))
    limit_ranges: Read[LimitRange] = field(default=Read("limitranges"))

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
    def pod_defaults(self) -> PodDefaults:
        return PodDefaults(self.runtime_classes.found, self.limit_ranges.found)

    def require_pod_defaults(self, gang: Gang) -> None:
        """Raise `UnreadableError` if admission may change the gang's pods in ways we cannot see."""
        if gang.queued_tasks:
            self.limit_ranges.require()
        if any(task.template.spec.runtime_class_name for task in gang.queued_tasks):
            self.runtime_classes.require()

    def capacity(self) -> Capacity:
        return Capacity(self.nodes.items, usage_by_node(self.pods.items.values()))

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

    def stored_superpod_of(self, node: str) -> str | None:
        """Do as `superpod_of`, but go by the SuperPod objects as they are stored."""
        return self.stored_places.get(node, "") if node in self.nodes.items else None


async def read(api: Api, resource: Resource[T], **selector: str) -> Read[T]:
    """List one kind. Raises `ApiError` only if the server is unreachable or does not know us."""
    try:
        listed = await api.list(resource, selector)
    except ApiError as error:
        if error.status in (0, 401):
            raise
        if error.status == 404 and resource.group:
            return Read(resource.full_name, absent=True)
        return Read(resource.full_name, failure=str(error))
    return Read(resource.full_name, listed.items, listed.problems)


async def read_cluster(api: Api, stale_after: float, *extras: str) -> Cluster:
    """Read Nodes, reports and SuperPods, and the further fields of `Cluster` named in `extras`."""
    wanted: dict[str, Resource[Any]] = {
        "nodes": kinds.FULL_NODES,
        "reports": kinds.MATRIXMETRICS,
        "superpods": kinds.SUPERPODS,
    }
    optional: dict[str, Resource[Any]] = {
        "hypernodes": kinds.HYPERNODES,
        "pods": kinds.PODS,
        "podgroups": kinds.PODGROUPS,
        "jobs": kinds.JOBS,
        "runtime_classes": kinds.RUNTIME_CLASSES,
        "limit_ranges": kinds.LIMIT_RANGES,
    }
    wanted |= {name: optional[name] for name in extras}
    selectors = {"pods": {"fieldSelector": NOT_ENDED}}
    reads = await asyncio.gather(*(read(api, r, **selectors.get(n, {})) for n, r in wanted.items()))
    return Cluster(api.now(), stale_after, **dict(zip(wanted, reads, strict=True)))

"""One look at the cluster. What cannot be read is remembered, with the reason."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic

from superpod.api import resources as kinds
from superpod.api.configmap import ConfigMap
from superpod.api.definition import Definition, our_definition
from superpod.api.deployment import Deployment
from superpod.api.hypernode import HyperNode
from superpod.api.lease import NamespacedLease
from superpod.api.matrixmetric import MatrixMetric
from superpod.api.names import CONTROLLER_LEASE
from superpod.api.node import FullNode
from superpod.api.pod import NOT_ENDED, Pod
from superpod.api.resources import Resource, T
from superpod.api.scheduler import config_key
from superpod.api.superpod import NODES_LABELLED, SuperPod
from superpod.api.volcano import Job, PodGroup
from superpod.kube.api import Api
from superpod.kube.port import ApiError
from superpod.topology.membership.model import Inputs, Membership

VOLCANO_NAMESPACE = "volcano-system"
_DEPLOYMENTS = Resource(Deployment, "apps", "v1", "Deployment", "deployments")


class UnreadableError(Exception):
    """Something that a check needs could not be read."""

    def __init__(self, what: str, cause: str) -> None:
        super().__init__(f"cannot read {what}: {cause}")
        self.what = what


@dataclass(frozen=True)
class Read(Generic[T]):
    what: str
    found: dict[str, T] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    absent: bool = False
    """Its CRD is not installed, so there are none."""
    failure: str | None = None

    @property
    def items(self) -> dict[str, T]:
        """Not knowing is not emptiness, so this raises `UnreadableError` after a failure."""
        if self.failure:
            raise UnreadableError(self.what, self.failure)
        return self.found


@dataclass(frozen=True)
class Survey:
    now: float
    """By the API server's clock."""
    stale_after: float
    nodes: Read[FullNode]
    reports: Read[MatrixMetric]
    superpods: Read[SuperPod]
    hypernodes: Read[HyperNode] = field(default=Read("hypernodes", failure="not asked for"))
    pods: Read[Pod] = field(default=Read("pods", failure="not asked for"))
    podgroups: Read[PodGroup] = field(default=Read("podgroups", failure="not asked for"))
    jobs: Read[Job] = field(default=Read("jobs", failure="not asked for"))

    @cached_property
    def membership(self) -> Membership:
        """As the controller would work it out now."""
        inputs = Inputs(self.nodes.items, self.reports.items, self.reports.problems)
        stored = self.superpods.items.values(), self.hypernodes.found.values()
        return Membership.of(inputs, *stored, self.now, self.stale_after)

    @cached_property
    def stored_places(self) -> dict[str, str]:
        """For each node, the name of the SuperPod object that has it now."""
        superpods = self.superpods.items
        return {node: name for name in superpods for node in superpods[name].node_names}


@dataclass(frozen=True)
class Installation:
    crds: Mapping[str, Read[Definition]]
    """By plural."""
    leases: Read[NamespacedLease]
    controllers: Read[Deployment]
    scheduler_configs: Read[ConfigMap]


def before_upgrade(survey: Survey, installation: Installation) -> bool:
    """Tell whether the SuperPods are the work of release 0.1.0, which labelled no Nodes."""
    crds = installation.crds[kinds.SUPERPODS.plural].found.values()
    if any(crd.precedes(our_definition(kinds.SUPERPODS.plural)) for crd in crds):
        return True
    statuses = [superpod.status for superpod in survey.superpods.found.values()]
    return (
        any(status.members for status in statuses)
        and not any(status.condition(NODES_LABELLED) for status in statuses)
        and not any(node.output_label for node in survey.nodes.found.values())
    )


async def read(api: Api, resource: Resource[T], **selector: str) -> Read[T]:
    """Raises `ApiError` if the server cannot be reached, or does not know who we are."""
    try:
        listed = await api.list(resource, selector)
    except ApiError as error:
        if error.status in (0, 401):
            raise
        if error.status == 404 and resource.group:
            return Read(resource.full_name, absent=True)
        return Read(resource.full_name, failure=str(error))
    return Read(resource.full_name, listed.items, listed.problems)


async def survey(api: Api, stale_after: float, *extras: str) -> Survey:
    """`extras` names the further fields of `Survey` to fill."""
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
    }
    wanted |= {name: optional[name] for name in extras}
    selectors = {"pods": {"fieldSelector": NOT_ENDED}}
    reads = await asyncio.gather(*(read(api, r, **selectors.get(n, {})) for n, r in wanted.items()))
    return Survey(api.now(), stale_after, **dict(zip(wanted, reads, strict=True)))


async def installation(api: Api, scheduler_config: str | None) -> Installation:
    crds = {
        kind.plural: await read(api, kinds.DEFINITIONS, **_named(kind.full_name))
        for kind in (kinds.MATRIXMETRICS, kinds.SUPERPODS, kinds.CONFIGS, kinds.HYPERNODES)
    }
    return Installation(
        crds,
        await read(api, kinds.ALL_LEASES, **_named(CONTROLLER_LEASE)),
        await read(api, _DEPLOYMENTS, **_named("kube-matrix-controller")),
        await _scheduler_configs(api, scheduler_config),
    )


async def _scheduler_configs(api: Api, key: str | None) -> Read[ConfigMap]:
    """The one named, else those that Volcano's scheduler mounts, else the usual one."""
    keys = [key] if key else []
    if not keys:
        schedulers = await read(api, _DEPLOYMENTS, labelSelector="app=volcano-scheduler")
        keys = [key for deployment in schedulers.found.values() for key in deployment.config_maps]
    found: dict[str, ConfigMap] = {}
    keys = keys or [f"{VOLCANO_NAMESPACE}/volcano-scheduler-configmap"]
    for wanted in keys:
        namespace, _, name = wanted.partition("/")
        try:
            config = await api.get(replace(kinds.CONFIGMAPS, namespace=namespace), name)
        except ApiError as error:
            return Read(f"ConfigMap {wanted}", failure=str(error))
        found |= {wanted: config} if config else {}
    # The scheduler may mount others too, such as certificates.
    found = {key: config for key, config in found.items() if config_key(config.data)} or found
    what = f"ConfigMap {keys[0]}"
    return Read(what, found, failure=None if found else "it does not exist", absent=not found)


def _named(name: str) -> dict[str, str]:
    return {"fieldSelector": f"metadata.name={name}"}

"""How our CRDs, our controller and Volcano's scheduler are installed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from superpod.api import elastic
from superpod.api import resources as kinds
from superpod.api.configmap import ConfigMap
from superpod.api.crd_schema import Definition, our_definition
from superpod.api.deployment import Deployment
from superpod.api.kueue import Kueue
from superpod.api.lease import NamespacedLease
from superpod.api.names import CONTROLLER_LEASE, SCHEDULER_CONFIG
from superpod.api.resources import Resource
from superpod.api.scheduler import config_key
from superpod.api.superpod import NODES_LABELLED
from superpod.doctor.cluster import Cluster, Read
from superpod.doctor.reading import read
from superpod.kube.api import Api
from superpod.kube.kueue import read_kueue
from superpod.kube.transport import ApiError

_DEPLOYMENTS = Resource(Deployment, "apps", "v1", "Deployment", "deployments")


@dataclass(frozen=True)
class Installation:
    crds: Mapping[str, Read[Definition]]
    """The definition of each kind, by its plural name."""
    leases: Read[NamespacedLease]
    controllers: Read[Deployment]
    schedulers: Read[Deployment]
    scheduler_configs: Read[ConfigMap]
    kueue: Kueue = field(default_factory=Kueue)
    elastic_leases: Read[NamespacedLease] = field(default=Read("leases", failure="not asked for"))


def before_upgrade(cluster: Cluster, installation: Installation) -> bool:
    """Tell whether the SuperPods are the work of release 0.1.0, which labelled no Nodes."""
    crds = installation.crds[kinds.SUPERPODS.plural].found.values()
    if any(crd.precedes(our_definition(kinds.SUPERPODS.plural)) for crd in crds):
        return True
    statuses = [superpod.status for superpod in cluster.superpods.found.values()]
    return (
        any(status.members for status in statuses)
        and not any(status.condition(NODES_LABELLED) for status in statuses)
        and not any(node.output_label for node in cluster.nodes.found.values())
    )


async def read_installation(api: Api, scheduler_config: str | None) -> Installation:
    crds = {
        kind.plural: await read(api, kinds.DEFINITIONS, **_named(kind.full_name))
        for kind in (kinds.MATRIXMETRICS, kinds.SUPERPODS, kinds.CONFIGS, kinds.HYPERNODES)
    }
    schedulers = await read(api, _DEPLOYMENTS, labelSelector="app=volcano-scheduler")
    return Installation(
        crds,
        await read(api, kinds.ALL_LEASES, **_named(CONTROLLER_LEASE)),
        await read(api, _DEPLOYMENTS, **_named("kube-matrix-controller")),
        schedulers,
        await _scheduler_configs(api, scheduler_config, schedulers),
        kueue=await read_kueue(api),
        elastic_leases=await read(api, kinds.ALL_LEASES, **_named(elastic.CONTROLLER)),
    )


async def _scheduler_configs(
    api: Api, key: str | None, schedulers: Read[Deployment]
) -> Read[ConfigMap]:
    """Read the named ConfigMap, else those that Volcano's scheduler mounts, else the usual one."""
    keys = [key] if key else []
    if not keys:
        keys = [key for deployment in schedulers.found.values() for key in deployment.config_maps]
    found: dict[str, ConfigMap] = {}
    keys = keys or [SCHEDULER_CONFIG]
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

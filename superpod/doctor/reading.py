"""Reads the cluster's objects once. A kind that cannot be read keeps the reason why."""

import asyncio
import contextlib
from dataclasses import replace
from typing import Any

from superpod.api import resources as kinds
from superpod.api import waiting
from superpod.api.ascend import AscendJob
from superpod.api.clusterd import CLUSTERD, CLUSTERD_PODS, has_shards
from superpod.api.elastic import ELASTIC_LABEL, SHRUNK_ANNOTATION
from superpod.api.npu_node import DEVICE_INFOS, NODE_INFOS, NPU_NODES
from superpod.api.pod import NOT_ENDED
from superpod.api.resources import Resource, T
from superpod.api.volcano import Job
from superpod.doctor.cluster import Cluster, Read, UnreadableError
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.runtime.errors import UsageError

KINDS: dict[str, Resource[Any]] = {
    "nodes": NPU_NODES,
    "reports": kinds.BRIEF_REPORTS,
    "superpods": kinds.SUPERPODS,
    "hypernodes": kinds.HYPERNODES,
    "pods": waiting.PODS,
    "podgroups": waiting.PODGROUPS,
    "jobs": waiting.JOBS,
    "ascend_jobs": kinds.ASCEND_JOBS,
    "queues": waiting.QUEUES,
    "claims": waiting.CLAIMS,
    "group_events": waiting.EVENTS,
    "job_events": waiting.EVENTS,
    "ascend_events": waiting.EVENTS,
    "runtime_classes": kinds.RUNTIME_CLASSES,
    "limit_ranges": kinds.LIMIT_RANGES,
    "node_infos": NODE_INFOS,
    "device_infos": DEVICE_INFOS,
    "clusterd_pods": CLUSTERD_PODS,
}
"""The kind that each field of `Cluster` holds."""
SELECTORS = {
    "clusterd_pods": CLUSTERD,
    "pods": {"fieldSelector": NOT_ENDED},
    "group_events": {"fieldSelector": "involvedObject.kind=PodGroup"},
    "job_events": {"fieldSelector": f"involvedObject.apiVersion={waiting.JOBS.api_version}"},
    "ascend_jobs": {"labelSelector": ELASTIC_LABEL},
    "ascend_events": {"fieldSelector": f"involvedObject.kind={kinds.ASCEND_JOBS.kind}"},
}
NPU_HEALTH = ("node_infos", "device_infos")
GANGS = ("pods", "podgroups", "jobs")
JOB_EVENTS = ("job_events", "ascend_events")
_OF_A_GANG = ("jobs", "ascend_jobs", "limit_ranges", "claims", "group_events", *JOB_EVENTS)
"""A gang is judged by these fields only as far as they are in its own namespace."""
EVERYTHING = (
    "hypernodes",
    "pods",
    "podgroups",
    "queues",
    "runtime_classes",
    *_OF_A_GANG,
    *NPU_HEALTH,
)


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


async def read_cluster(
    api: Api, stale_after: float, *extras: str, namespace: str | None = None
) -> Cluster:
    """Read Nodes, reports and SuperPods, and the further fields of `Cluster` named in `extras`."""
    reads = await read_fields(api, "nodes", "reports", "superpods", *extras, namespace=namespace)
    return Cluster(api.now(), stale_after, namespace=namespace, **reads)


async def require_namespace(api: Api, name: str) -> None:
    """Refuse a namespace that is known not to exist, since a list in it is merely empty."""
    try:
        await api.read(f"/api/v1/namespaces/{name}")
    except ApiError as error:
        if error.namespace_is_gone:
            raise UsageError(f"there is no namespace {name}") from None


async def read_for_status(api: Api, stale_after: float, *, fits: bool) -> Cluster:
    """Read what `status` shows. Pods are many, so they are read only if they matter."""
    extras = *NPU_HEALTH, "ascend_jobs", *(GANGS if fits else ())
    cluster = await read_cluster(api, stale_after, *extras)
    if not fits:
        cluster = replace(cluster, jobs=await read(api, waiting.JOBS, labelSelector=ELASTIC_LABEL))
    jobs: list[Job | AscendJob] = [
        *cluster.jobs.found.values(),
        *cluster.ascend_jobs.found.values(),
    ]
    more = [*JOB_EVENTS] if any(SHRUNK_ANNOTATION in j.metadata.annotations for j in jobs) else []
    with contextlib.suppress(UnreadableError):
        more += GANGS if not fits and cluster.has_faults else ()
    return replace(cluster, **await read_fields(api, *more)) if more else cluster


async def read_fields(api: Api, *names: str, namespace: str | None = None) -> dict[str, Any]:
    """Read these fields of `Cluster`, for judging the gangs of one namespace or of all."""
    reads = await asyncio.gather(*(_read_field(api, name, namespace) for name in names))
    fields = dict(zip(names, reads, strict=True))
    if "node_infos" in fields and has_shards(fields["node_infos"].found.values()):
        fields["clusterd_pods"] = await _read_field(api, "clusterd_pods", namespace)
    return fields


async def _read_field(api: Api, name: str, namespace: str | None) -> Read[Any]:
    kind, selector = KINDS[name], SELECTORS.get(name, {})
    local = replace(kind, namespace=namespace)
    found = await read(api, local if name in _OF_A_GANG else kind, **selector)
    # The pods and gangs of other namespaces take room and quota, but may be hidden from us.
    if found.failure and namespace and name in ("pods", "podgroups"):
        own = await read(api, local, **selector)
        return own if own.failure else replace(own, what=found.what, elsewhere=found.failure)
    return found

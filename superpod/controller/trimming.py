"""Reduces Pods, PodGroups and Jobs to the little that the rules about gangs read.

A cluster has tens of thousands of them, so what many have in common is stored only once.
"""

import functools
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from superpod.api.meta import Model, Owner, WorkloadMeta
from superpod.api.pod import (
    GROUP_ANNOTATION,
    Binding,
    Container,
    Occupant,
    OccupantMeta,
    Pod,
    PodSpec,
)
from superpod.api.resources import JOBS
from superpod.api.volcano import (
    MODE_ANNOTATION,
    TIER_ANNOTATION,
    Job,
    JobStatus,
    Phase,
    PodGroup,
    Template,
    TemplateMeta,
    TemplateSpec,
)
from superpod.scheduling.gang import UNREAD_GROUP_ANNOTATION

H = TypeVar("H", bound=Hashable)
M = TypeVar("M", bound=Model)

_GROUP_ANNOTATIONS = (GROUP_ANNOTATION, UNREAD_GROUP_ANNOTATION)
_TOPOLOGY_ANNOTATIONS = (MODE_ANNOTATION, TIER_ANNOTATION)
_NOTHING: dict[str, str] = {}


def trim_pod(pod: Pod) -> Occupant:
    meta, spec = pod.metadata, pod.spec
    occupant = Occupant(
        OccupantMeta(meta.key, meta.resource_version, meta.deletion_timestamp),
        Binding(spec.node_name),
        pod.is_workload,
    )
    if not (groups := _only(meta.annotations, _GROUP_ANNOTATIONS)):
        return occupant
    return replace(
        occupant,
        annotations=_shared(tuple((groups | _topology(meta.annotations)).items())),
        # Any label may be the one by which a PodGroup forms its sub-groups.
        label_keys=_shared(tuple(meta.labels)),
        label_values=tuple(map(_shared, meta.labels.values())),
        demands=_shared(msgspec.json.encode(_demands(spec))),
    )


def restore_pod(pod: Occupant) -> Pod:
    """Turn a pod of a gang back into the type that the rules take."""
    meta = WorkloadMeta(
        pod.metadata.name,
        pod.metadata.namespace,
        labels=dict(zip(pod.label_keys, pod.label_values, strict=True)),
        annotations=dict(pod.annotations),
        deletion_timestamp=pod.metadata.deletion_timestamp,
    )
    return Pod(meta, replace(_decoded(PodSpec, pod.demands), node_name=pod.spec.node_name))


def groups_of(pod: Occupant) -> Iterator[str]:
    """Yield the key of each PodGroup that the pod names, rightly or in the wrong annotation."""
    for key, name in pod.annotations:
        if key in _GROUP_ANNOTATIONS:
            yield f"{pod.metadata.namespace}/{name}"


def trim_podgroup(group: PodGroup) -> PodGroup:
    jobs = tuple(
        Owner(JOBS.api_version, JOBS.kind, owner.name, owner.uid)
        for owner in group.metadata.owner_references
        if (owner.api_version, owner.kind) == (JOBS.api_version, JOBS.kind)
    )
    meta = _meta(group.metadata, jobs[:1])
    return PodGroup(meta, _shared_model(group.spec), _shared(Phase(group.status.phase)))


def trim_job(job: Job) -> Job:
    tasks = tuple(replace(task, template=_template(task.template)) for task in job.spec.tasks)
    status = _shared_model(JobStatus(Phase(job.status.state.phase)))
    return Job(
        _meta(job.metadata),
        _shared_model(replace(job.spec, tasks=tasks, queue="", priority_class_name="", plugins={})),
        status,
    )


def _meta(meta: WorkloadMeta, owners: tuple[Owner, ...] = ()) -> WorkloadMeta:
    identity = meta.name, _shared(meta.namespace), meta.uid, meta.resource_version
    return WorkloadMeta(*identity, owners, _NOTHING, _topology(meta.annotations))


def _template(template: Template) -> Template:
    meta = TemplateMeta(annotations=_topology(template.metadata.annotations))
    return Template(meta, _decoded(TemplateSpec, msgspec.json.encode(_demands(template.spec))))


def _demands(spec: PodSpec) -> PodSpec:
    containers, init_containers = (
        tuple(Container(resources=c.resources, restart_policy=c.restart_policy) for c in part)
        for part in (spec.containers, spec.init_containers)
    )
    return PodSpec(
        scheduler_name=spec.scheduler_name,
        runtime_class_name=spec.runtime_class_name,
        containers=containers,
        init_containers=init_containers,
        resources=spec.resources,
        overhead=spec.overhead,
    )


def _topology(annotations: Mapping[str, str]) -> dict[str, str]:
    return _only(annotations, _TOPOLOGY_ANNOTATIONS)


def _only(annotations: Mapping[str, str], keys: tuple[str, ...]) -> dict[str, str]:
    return {key: annotations[key] for key in keys if key in annotations} or _NOTHING


@functools.lru_cache(maxsize=2048)
def _first_copy(value: Hashable) -> Hashable:
    return value


def _shared(value: H) -> H:
    """Return an equal value that was seen lately, so that this one can be freed."""
    return cast(H, _first_copy(value))


def _shared_model(value: M) -> M:
    """Do the same for a value that holds a dict, and so has no hash."""
    return cast(M, _decoded(type(value), msgspec.json.encode(value)))


@functools.lru_cache(maxsize=256)
def _decoded(kind: type, text: bytes) -> Any:
    return msgspec.json.decode(text, type=kind)

"""Reads the gang that an admission request is about to create."""

from typing import Any

import msgspec
from msgspec.structs import replace

from superpod.api.ascend import AscendJob
from superpod.api.resources import ASCEND_JOBS, JOBS, PODGROUPS
from superpod.api.volcano import Job, PodGroup
from superpod.scheduling.gang import Gang
from superpod.webhook.review import AdmissionRequest

KINDS = (PODGROUPS.kind, JOBS.kind)


class _Submitted(msgspec.Struct):
    metadata: dict[str, Any] = {}
    spec: dict[str, Any] = {}


def submitted_gang(request: AdmissionRequest) -> Gang | None:
    """Return the new gang, or None if the request creates none that is ours to judge.

    The API server checks an object against its schema only after we have seen it, so this may
    raise `msgspec.ValidationError`.
    """
    if request.operation != "CREATE" or request.kind.kind not in KINDS:
        return None
    fields = _fields(request)
    if request.kind.kind == JOBS.kind:
        scheduler = msgspec.convert(fields["spec"].get("schedulerName", ""), str)
        return Gang.of_job(_with_task_defaults(msgspec.convert(fields, Job), scheduler))
    group = msgspec.convert(fields, PodGroup)
    owners = {(owner.api_version, owner.kind) for owner in group.metadata.owner_references}
    # The Job was judged when it was created. Volcano may make its PodGroup again while pods run.
    return None if (JOBS.api_version, JOBS.kind) in owners else Gang.of_podgroup(group, (), None)


def submitted_ascend_job(request: AdmissionRequest) -> AscendJob | None:
    """Return the new AscendJob, if the request creates one. Raises as `submitted_gang` does."""
    if (request.operation, request.kind.kind) != ("CREATE", ASCEND_JOBS.kind):
        return None
    return msgspec.convert(_fields(request), AscendJob)


def _fields(request: AdmissionRequest) -> dict[str, dict[str, Any]]:
    submitted = msgspec.convert(request.object or {}, _Submitted)
    meta = {key: value for key, value in submitted.metadata.items() if value is not None}
    meta |= {"name": meta.get("name") or meta.get("generateName", "")}
    return {"metadata": meta | {"namespace": request.namespace}, "spec": submitted.spec}


def _with_task_defaults(job: Job, scheduler: str) -> Job:
    """Give each task the Job's scheduler, as Volcano will, and its number if it has no name."""
    tasks = []
    for number, task in enumerate(job.spec.tasks):
        spec = task.template.spec
        spec = replace(spec, scheduler_name=spec.scheduler_name or scheduler)
        template = replace(task.template, spec=spec)
        tasks.append(replace(task, name=task.name or str(number), template=template))
    return replace(job, spec=replace(job.spec, tasks=tuple(tasks)))

"""This module finds a running gang by the name of its Volcano Job, PodGroup or AscendJob."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from superpod.api import resources as kinds
from superpod.api.ascend import AscendJob
from superpod.api.pod import Pod
from superpod.api.volcano import Job, PodGroup, Task
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.rankgraph.live.missing_ranks import left_out_pods
from superpod.rankgraph.model.values import RankGraphError
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import Gang


class NotRunningError(Exception):
    """The gang exists, but has no ranks yet, or none any more."""


class Found(NamedTuple):
    gang: Gang
    """It has its pods in every state."""
    tasks: Sequence[Task]
    labels: dict[str, str]
    """These are the labels of its job, or else of its PodGroup."""
    notes: list[str]


async def running_gang(api: Api, key: str) -> Found:
    """Read the gang NAMESPACE/NAME, or raise `ApiError`, `NotRunningError` or `RankGraphError`."""
    named, notes = await _named(api, key), list[str]()
    listed = await api.list(replace(kinds.PODS, namespace=named.metadata.namespace))
    pods = [pod for pod in listed.items.values() if _belongs(pod, named)]
    job = await _owner(api, named, notes) if isinstance(named, PodGroup) else named
    if isinstance(named, PodGroup):
        gang = Gang.of_podgroup(named, pods, job if isinstance(job, Job) else None)
        phase = named.status.phase
    elif isinstance(named, Job):
        gang, phase = Gang.of_job(named, pods), named.status.state.phase
    else:
        gang = Gang("AscendJob", named.metadata, Constraint(), named.min_available, pods)
        phase = named.phase
    if len(gang.bound) < (least := max(gang.size, 1)):
        raise NotRunningError(
            f"{gang.kind} {key} is not running: it needs {least} pods on nodes, and has"
            f" {len(gang.bound)}{f' (phase {phase})' if phase else ''}"
            + "".join(f"; {cause}" for cause in left_out_pods(pods))
        )
    tasks = job.spec.tasks if isinstance(job, Job) else job.tasks if job else ()
    return Found(gang, tasks, (job or named).metadata.labels, notes)


async def _named(api: Api, key: str) -> Job | PodGroup | AscendJob:
    namespace, _, name = key.partition("/")
    notes: list[str] = []
    found = (
        await api.get(replace(kinds.JOBS, namespace=namespace), name)
        or await api.get(replace(kinds.PODGROUPS, namespace=namespace), name)
        or await _ascend_job(api, namespace, name, notes)
    )
    if found:
        return found
    if notes:
        raise RankGraphError(f"there is no Volcano Job or PodGroup {key}. {notes[0]}")
    raise RankGraphError(f"there is no Volcano Job, AscendJob or PodGroup {key}")


async def _ascend_job(api: Api, namespace: str, name: str, notes: list[str]) -> AscendJob | None:
    """Get an AscendJob. Few roles allow that where the CRD is absent, so a refusal is a note."""
    try:
        return await api.get(replace(kinds.ASCEND_JOBS, namespace=namespace), name)
    except ApiError as error:
        if error.status != 403:
            raise
        notes.append(f"You may not get AscendJobs, so {name} was not read as one.")
        return None


async def _owner(api: Api, group: PodGroup, notes: list[str]) -> Job | AscendJob | None:
    """Read a PodGroup's job, so that the gang has the same ranks under either name."""
    namespace = group.metadata.namespace
    for owner in group.metadata.owner_references:
        job: Job | AscendJob | None = None
        if owner.kind == kinds.JOBS.kind:
            job = await api.get(replace(kinds.JOBS, namespace=namespace), owner.name)
        elif owner.kind == kinds.ASCEND_JOBS.kind:
            job = await _ascend_job(api, namespace, owner.name, notes)
        if job and job.metadata.uid == owner.uid:
            return job
    return None


def _belongs(pod: Pod, named: Job | PodGroup | AscendJob) -> bool:
    if isinstance(named, PodGroup):
        return pod.group == named.metadata.key
    # By UID, because the pods of an earlier job of this name may still be there.
    return any(owner.uid == named.metadata.uid for owner in pod.metadata.owner_references)

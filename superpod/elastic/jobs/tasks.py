"""Tells a Job's tasks apart: the workers, masters with NPUs, and tasks such as a launcher.

A Job's size counts the pods of its training tasks, which are those with NPUs, or all of them if
none has any. A resize changes the number of workers, and leaves every other task as it is.
"""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from superpod.api.pod import Pod, PodSpec
from superpod.api.volcano import Job, Task
from superpod.elastic.jobs.marks import belongs
from superpod.elastic.jobs.scripts import MPI, scripts_of, texts_of
from superpod.scheduling.gang import Gang
from superpod.scheduling.requests import requests_of


def npu_resource(job: Job, resources: Iterable[str]) -> str:
    """Return the NPU resource that the Job asks for, or the empty string."""
    asked = {name for task in job.spec.tasks for name in requests_of(task.template.spec)}
    return next((name for name in resources if name in asked), "")


def npus_of(spec: PodSpec, resource: str) -> int:
    return requests_of(spec)[resource] // 1000


def trains(spec: PodSpec, resource: str) -> bool:
    """Tell whether such a pod counts towards the size of a Job with that NPU resource."""
    return not resource or resource in requests_of(spec)


def training_part(job: Job, resource: str) -> Job:
    """Return the Job as if it had only its training tasks."""
    tasks = tuple(task for task in job.spec.tasks if trains(task.template.spec, resource))
    if len(tasks) == len(job.spec.tasks):
        return job
    least = min(Gang.of_job(job).size, sum(task.replicas for task in tasks))
    others = job.status.task_status_count.keys() - {task.name for task in tasks}
    ended = sum(job.status.task_status_count[name].succeeded for name in others)
    return replace(
        job,
        spec=replace(job.spec, tasks=tasks, min_available=least),
        status=replace(job.status, succeeded=max(0, job.status.succeeded - ended)),
    )


def training_gang(job: Job, pods: Iterable[Pod], resource: str) -> Gang:
    """Return the gang of the Job's training tasks, out of the pods that have the Job's name."""
    own = [pod for pod in pods if belongs(pod, job.metadata.uid) and trains(pod.spec, resource)]
    return Gang.of_job(training_part(job, resource), own)


def workers_of(job: Job, first: Job, resource: str) -> Task:
    """Return the task whose replicas change, going by the Job as it was submitted `first`.

    Raises `ValueError` if the Job has no such task, or others that a resize would have to change.
    """
    tasks = training_part(job, resource).spec.tasks
    submitted = {task.name: task.replicas for task in first.spec.tasks}
    # Of two tasks with one pod each, the master usually comes first.
    workers = max(reversed(tasks), key=lambda t: (submitted.get(t.name, 0), "worker" in t.name))
    if workers.name not in submitted:
        raise ValueError(f"it was submitted without its task {workers.name}. Submit it again")
    for master in (task for task in tasks if task is not workers and task.replicas):
        pair = f"its tasks {master.name} and {workers.name}"
        if master.replicas > 1:
            raise ValueError(f"{pair} both have several replicas. Put all its workers in one task")
        if npus_of(master.template.spec, resource) != npus_of(workers.template.spec, resource):
            raise ValueError(f"{pair} differ in {resource}. Give each pod as many, or none")
        if master.partition_policy or workers.partition_policy:
            raise ValueError(f"{pair} cannot share partitions. Put all its workers in one task")
    return workers


def can_train_alone(master: Task, job: Job, resource: str) -> bool:
    """Tell whether the master computes as a worker does, and does not only start or serve them."""
    launches = "mpi" in job.spec.plugins or any(MPI.search(s.text) for s in scripts_of(master))
    return bool(resource) and not launches and master.name != "ps"


def refuse_named_workers(job: Job, workers: Task) -> None:
    """Raise `ValueError` if the Job names a worker after the first, as in a list of hosts."""
    name = re.escape(f"{job.metadata.name}-{workers.name}-")
    if found := re.search(rf"(?<![\w-]){name}[1-9][0-9]{{0,8}}(?![\w-])", " ".join(texts_of(job))):
        raise ValueError(
            f"it names its pod {found[0]}, which a smaller size may lack."
            " List the hosts when the pod starts"
        )

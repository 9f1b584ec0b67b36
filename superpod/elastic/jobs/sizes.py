"""Reads a Job's size and its manifest."""

import copy
from collections.abc import Iterable

from superpod.api.meta import Model
from superpod.api.volcano import Job
from superpod.elastic.jobs.marks import REPLACING_ANNOTATION, Json
from superpod.scheduling.requests import requests_of

_KEPT_METADATA = ("name", "namespace", "generateName", "labels", "annotations", "ownerReferences")


class Size(Model, frozen=True, order=True):
    replicas: int
    npus: int
    """The number of NPUs of each pod."""

    def __str__(self) -> str:
        return f"{self.replicas} x {self.npus} NPUs" if self.npus else f"{self.replicas} pods"


def npu_resource(job: Job, resources: Iterable[str]) -> str:
    """Return the NPU resource that the Job's first task asks for, or the empty string."""
    requests = requests_of(job.spec.tasks[0].template.spec) if job.spec.tasks else {}
    return next((name for name in resources if name in requests), "")


def size_of(job: Job, resources: Iterable[str]) -> Size:
    if not job.spec.tasks:
        return Size(0, 0)
    task = job.spec.tasks[0]
    return Size(
        task.replicas, requests_of(task.template.spec)[npu_resource(job, resources)] // 1000
    )


def manifest_of(stored: Json) -> Json:
    """Return the Job as its author would submit it, without what servers and controllers add."""
    meta = stored["metadata"]
    kept = {key: copy.deepcopy(meta[key]) for key in _KEPT_METADATA if meta.get(key)}
    kept.get("annotations", {}).pop(REPLACING_ANNOTATION, None)
    return {
        "apiVersion": stored["apiVersion"],
        "kind": stored["kind"],
        "metadata": kept,
        "spec": copy.deepcopy(stored["spec"]),
    }

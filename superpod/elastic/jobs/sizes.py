"""Reads a Job's size and its manifest."""

import copy
from collections.abc import Iterable

from superpod.api.elastic import Size as Size
from superpod.api.volcano import Job
from superpod.elastic.jobs.marks import REPLACING_ANNOTATION
from superpod.elastic.jobs.tasks import npu_resource, npus_of, training_part
from superpod.elastic.kinds.base import STOPPED_ANNOTATION, Json

_KEPT_METADATA = ("name", "namespace", "generateName", "labels", "annotations", "ownerReferences")


def size_of(job: Job, resources: Iterable[str]) -> Size:
    resource = npu_resource(job, resources)
    tasks = [task for task in training_part(job, resource).spec.tasks if task.replicas]
    npus = max((npus_of(task.template.spec, resource) for task in tasks), default=0)
    return Size(sum(task.replicas for task in tasks), npus)


def manifest_of(stored: Json) -> Json:
    """Return the Job as its author would submit it, without what servers and controllers add."""
    meta = stored["metadata"]
    kept = {key: copy.deepcopy(meta[key]) for key in _KEPT_METADATA if meta.get(key)}
    for key in (REPLACING_ANNOTATION, STOPPED_ANNOTATION):
        kept.get("annotations", {}).pop(key, None)
    return {
        "apiVersion": stored["apiVersion"],
        "kind": stored["kind"],
        "metadata": kept,
        "spec": copy.deepcopy(stored["spec"]),
    }

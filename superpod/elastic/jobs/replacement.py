"""Builds the manifest that takes a Job's place."""

import copy
from collections.abc import Collection

from msgspec.structs import replace

from superpod.api.names import RESIZE_ANNOTATION
from superpod.api.quantity import format_amount
from superpod.api.volcano import Job
from superpod.elastic.jobs.blocks import set_blocks
from superpod.elastic.jobs.marks import FINALIZER
from superpod.elastic.jobs.node_affinity import avoid
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.record import Record, Resize
from superpod.elastic.jobs.shrunk import annotate_replacement
from superpod.elastic.jobs.sizes import Size, manifest_of
from superpod.elastic.jobs.tasks import training_part
from superpod.elastic.jobs.world_size import restate
from superpod.elastic.kinds import KINDS
from superpod.elastic.kinds.base import JobKind, Json
from superpod.scheduling.requests import amounts, requests_of

_DISTRIBUTED = "distributed"


def with_replacement(
    record: Record, resize: Resize, live: Json, policy: Policy, unfit: Collection[str]
) -> tuple[Record, Json]:
    """Return the record of that resize, and the manifest, which avoids the `unfit` nodes.

    The manifest starts from the live Job, so that its owner's edits are kept. Its lower bounds,
    such as `minAvailable`, are those of the original, cut to the new size.
    """
    kind, size = KINDS[record.kind], resize.size
    original, new = _with_edits(kind, record.original, live, policy), manifest_of(live)
    _set_size(kind, new, policy, size)
    bounds = _bounds(kind, _cut(kind, original, policy, size), policy)
    for (target, key), (source, _) in zip(_bounds(kind, new, policy), bounds, strict=True):
        target.pop(key, None)
        if source.get(key) is not None:
            target[key] = source[key]
    tasks = kind.tasks(new)
    restate(tasks, policy.stated_sizes, size)
    for volume in new["spec"].get("volumes") or ():
        # Volcano has made this claim and written down its name, and admits only one of the two.
        if volume.get("volumeClaimName"):
            volume.pop("volumeClaim", None)
    annotations = new["metadata"].setdefault("annotations", {})
    annotations[RESIZE_ANNOTATION] = resize.id
    annotate_replacement(annotations, record, resize)
    # MindCluster's mark on a job that has been cut down from several nodes.
    if _DISTRIBUTED not in original["metadata"].get("annotations", {}):
        annotations.pop(_DISTRIBUTED, None)
        if size.replicas < policy.original.replicas:
            annotations[_DISTRIBUTED] = "true"
    set_blocks(kind, new, policy.blocks.annotations_at(size))
    training = training_part(kind.read(new), policy.resource).spec.tasks
    avoid(annotations, [tasks[task.name]["template"]["spec"] for task in training], unfit)
    new["metadata"]["finalizers"] = [FINALIZER]
    return replace(record, original=original, resize=replace(resize, replacement=new)), new


def _with_edits(kind: JobKind, original: Json, live: Json, policy: Policy) -> Json:
    """Copy into the original each bound that the owner has changed on the live Job."""
    new = copy.deepcopy(original)
    versions = (new, _cut(kind, original, policy, policy.size), live)
    for (target, key), (ours, _), (theirs, _) in zip(
        *(_bounds(kind, version, policy) for version in versions), strict=True
    ):
        if target.get(key) is not None and theirs.get(key) != ours[key]:
            target[key] = theirs.get(key)
    if policy.blocks.annotations:
        set_blocks(kind, new, policy.blocks.annotations)
    return new


def _bounds(kind: JobKind, manifest: Json, policy: Policy) -> list[tuple[Json, str]]:
    """List the fields that may not ask for more than the Job has, each by its parent and key."""
    gang, workers = kind.gang_settings(manifest), kind.tasks(manifest)[policy.workers]
    return [
        *((gang, key) for key in ("minAvailable", "minSuccess", "minResources")),
        (workers, "minAvailable"),
        (workers.get("partitionPolicy") or {}, "minPartitions"),
    ]


def _cut(kind: JobKind, original: Json, policy: Policy, size: Size) -> Json:
    """Return the original at that size, with its bounds lowered as far as they must be."""
    new = copy.deepcopy(original)
    if size == policy.original:
        return new
    workers, gang = _set_size(kind, new, policy, size), kind.gang_settings(new)
    for key in ("minAvailable", "minSuccess"):
        # What exceeds the training pods stands for others, such as a launcher.
        _lower(gang, key, size.replicas + max(0, (gang.get(key) or 0) - policy.original.replicas))
    _lower(workers, "minAvailable", workers["replicas"])
    if partitions := workers.get("partitionPolicy"):
        _lower(partitions, "minPartitions", partitions["totalPartitions"])
    if resources := gang.get("minResources"):
        _lower_resources(resources, kind.read(new))
    return new


def _set_size(kind: JobKind, manifest: Json, policy: Policy, size: Size) -> Json:
    """Change the workers to suit that size, and return their task."""
    workers = kind.tasks(manifest)[policy.workers]
    workers["replicas"] = size.replicas - len(policy.masters)
    if partitions := workers.get("partitionPolicy"):
        partitions["totalPartitions"] = size.replicas // policy.partitions.pods
    if policy.original.replicas == 1:
        _set_npus(workers["template"]["spec"], policy.resource, size.npus)
    return workers


def _lower(parent: Json, key: str, most: int) -> None:
    if parent.get(key) is not None:
        parent[key] = min(parent[key], most)


def _lower_resources(resources: Json, job: Job) -> None:
    for name, stated in amounts(resources).items():
        needed = sum(t.replicas * requests_of(t.template.spec)[name] for t in job.spec.tasks)
        if 0 < needed < stated:
            resources[name] = format_amount(name, needed)


def _set_npus(pod: Json, resource: str, count: int) -> None:
    for container in pod["containers"]:
        for part in (container.get("resources") or {}).values():
            if isinstance(part, dict) and str(part.get(resource, 0)) != "0":
                part[resource] = str(count) if isinstance(part[resource], str) else count

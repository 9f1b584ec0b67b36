"""Builds the manifest that takes a Job's place."""

import copy
from collections.abc import Collection

from msgspec.structs import replace

from superpod.api.names import RESIZE_ANNOTATION
from superpod.elastic.jobs.blocks import set_blocks
from superpod.elastic.jobs.marks import FINALIZER, Json
from superpod.elastic.jobs.node_affinity import avoid
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.record import Record, Resize
from superpod.elastic.jobs.sizes import manifest_of

_DISTRIBUTED = "distributed"


def with_replacement(
    record: Record, resize: Resize, live: Json, policy: Policy, unfit: Collection[str]
) -> tuple[Record, Json]:
    """Return the record of that resize, and the manifest, which avoids the `unfit` nodes.

    The manifest starts from the live Job, so that its owner's edits are kept. Its `minAvailable`,
    `minSuccess` and `minPartitions` are those of the original, cut to the new size.
    """
    original, new, size = _with_edits(record.original, live, policy), manifest_of(live), resize.size
    task, first_task = new["spec"]["tasks"][0], original["spec"]["tasks"][0]
    task["replicas"] = size.replicas
    for (target, key), (source, _) in zip(_bounds(new), _bounds(original), strict=True):
        target.pop(key, None)
        if source.get(key) is not None:
            target[key] = min(source[key], size.replicas)
    if partitions := task.get("partitionPolicy"):
        total = partitions["totalPartitions"] = size.replicas // policy.partitions.pods
        if least := (first_task.get("partitionPolicy") or {}).get("minPartitions"):
            partitions["minPartitions"] = min(least, total)
    if first_task["replicas"] == 1:
        _set_npus(task["template"]["spec"], policy.resource, size.npus)
    for volume in new["spec"].get("volumes") or ():
        # Volcano has made this claim and written down its name, and admits only one of the two.
        if volume.get("volumeClaimName"):
            volume.pop("volumeClaim", None)
    annotations = new["metadata"].setdefault("annotations", {})
    annotations[RESIZE_ANNOTATION] = resize.id
    # MindCluster's mark on a job that has been cut down from several nodes.
    if _DISTRIBUTED not in original["metadata"].get("annotations", {}):
        annotations.pop(_DISTRIBUTED, None)
        if size.replicas < first_task["replicas"]:
            annotations[_DISTRIBUTED] = "true"
    set_blocks(new, policy.blocks.annotations_at(size))
    avoid(new, unfit)
    new["metadata"]["finalizers"] = [FINALIZER]
    return replace(record, original=original, resize=replace(resize, replacement=new)), new


def _with_edits(original: Json, live: Json, policy: Policy) -> Json:
    """Copy into the original each bound that the owner has changed on the live Job."""
    new, replicas = copy.deepcopy(original), live["spec"]["tasks"][0]["replicas"]
    for (target, key), (source, _) in zip(_bounds(new), _bounds(live), strict=True):
        if target.get(key) is not None and source.get(key) != min(target[key], replicas):
            target[key] = source.get(key)
    if policy.blocks.annotations:
        set_blocks(new, policy.blocks.annotations)
    return new


def _bounds(manifest: Json) -> list[tuple[Json, str]]:
    spec = manifest["spec"]
    return [(spec, "minAvailable"), (spec, "minSuccess"), (spec["tasks"][0], "minAvailable")]


def _set_npus(pod: Json, resource: str, count: int) -> None:
    for container in pod["containers"]:
        for amounts in (container.get("resources") or {}).values():
            if isinstance(amounts, dict) and str(amounts.get(resource, 0)) != "0":
                amounts[resource] = str(count) if isinstance(amounts[resource], str) else count

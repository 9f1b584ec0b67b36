"""Reads from a Job whether it may be resized, and to which sizes."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from superpod.api.elastic import is_marked_elastic
from superpod.api.event import Notice
from superpod.api.mindcluster import minds_sub_health
from superpod.api.volcano import Job, Task
from superpod.elastic.jobs.blocks import Blocks, blocks_of
from superpod.elastic.jobs.limits import exceeded_limit
from superpod.elastic.jobs.marks import (
    CANCEL_ANNOTATION,
    FINALIZER,
    POLICY_ANNOTATION,
    VERSION_1_FINALIZER,
)
from superpod.elastic.jobs.node_affinity import avoided, owners_terms
from superpod.elastic.jobs.partitions import Partitions, partitions_of
from superpod.elastic.jobs.record import Record
from superpod.elastic.jobs.scripts import texts_of
from superpod.elastic.jobs.sizes import Size, size_of
from superpod.elastic.jobs.tasks import (
    can_train_alone,
    npu_resource,
    refuse_named_workers,
    training_part,
    workers_of,
)
from superpod.elastic.jobs.world_size import StatedSize, stated_sizes
from superpod.elastic.kinds import KINDS
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import MOST_REPLICAS, Gang
from superpod.scheduling.requests import Amounts, amounts
from superpod.scheduling.shape import Shape

_ONE_NODE_NPUS = (8, 4, 2, 1)
_NO_DEFAULTS = PodDefaults()


@dataclass(frozen=True)
class Policy:
    """Describes what a gang needs now, and the other sizes that it may be given."""

    size: Size
    original: Size
    sizes: Sequence[Size]
    """The sizes that the Job may have, from the original down."""
    resource: str
    constraint: Constraint
    template: Shape
    avoided: Sequence[str] = ()
    """The nodes that the Job's present pods may not use, although a replacement's may."""
    blocks: Blocks = field(default_factory=Blocks)
    partitions: Partitions = field(default_factory=Partitions)
    has_peers: bool = False
    """The gang has further pods already, so even a single one needs the NPUs' network."""
    minds_sub_health: bool = False
    workers: str = ""
    """The name of the task whose replicas change. `template` describes its pods."""
    masters: Mapping[str, Shape] = field(default_factory=dict)
    """The pod of each other training task, by the task's name. The Job has it at every size."""
    stated_sizes: Sequence[StatedSize] = ()

    def shape(self, size: Size) -> Shape:
        if size.npus == self.size.npus:
            return self.template
        requests = Amounts({**self.template.requests, self.resource: size.npus * 1000})
        return replace(self.template, requests=requests)


def is_elastic(job: Job) -> bool:
    return is_marked_elastic(job.metadata)


def is_cancelled(job: Job) -> bool:
    return job.metadata.annotations.get(CANCEL_ANNOTATION, "false").lower() != "false"


def is_active(job: Job, *, on_nodes: bool = True) -> bool:
    """Tell whether the Job is pending or running. While it restarts, its pods tell us nothing.

    Once none is on a node it is pending in all but name, because Volcano keeps the phase Restarting
    for as long as its queue has no room for the Job.
    """
    phase = job.status.state.phase
    waits = phase == "Restarting" and not on_nodes
    return (waits or phase in ("", "Pending", "Running")) and not job.metadata.deletion_timestamp


def not_resizable(cause: str) -> Notice:
    return Notice("Warning", "NotResizable", f"This Job will not be resized: {cause}.")


def policy_of(
    job: Job, record: Record | None, resources: Iterable[str], defaults: PodDefaults = _NO_DEFAULTS
) -> Policy | Notice:
    """Return the Job's policy, or the Event that says why it cannot be resized."""
    if cause := _obstacle(job):
        return not_resizable(cause)
    size, resource = size_of(job, resources), npu_resource(job, resources)
    original, annotations = record.original_size if record else size, job.metadata.annotations
    if not 1 <= size.replicas <= MOST_REPLICAS:
        return not_resizable(f"it has {size.replicas} replicas. Give it from 1 to {MOST_REPLICAS}")
    least = annotations.get("minReplicas", "1").strip()
    if not (re.fullmatch(r"\+?[0-9]{1,9}", least) and 1 <= int(least) <= original.replicas):
        message = (
            f"This Job will not be resized: minReplicas is {least[:40]!r}."
            f" Set that annotation to a whole number from 1 to {original.replicas}."
        )
        return Notice("Warning", "InvalidMinReplicas", message)
    policy = annotations.get(POLICY_ANNOTATION, "halve").strip()
    if policy not in ("halve", "fit"):
        return not_resizable(f"{POLICY_ANNOTATION} is {policy[:40]!r}. Set it to halve or fit")
    training = training_part(job, resource)
    try:
        first = KINDS[record.kind].read(record.original) if record else job
        workers = workers_of(job, first, resource)
        blocks = blocks_of(training, size, training_part(first, resource), original)
        partitions = partitions_of(workers)
    except ValueError as error:
        return not_resizable(str(error))
    if original.replicas == 1 and resource and not _has_one_container_with(workers, resource):
        return not_resizable(f"several containers ask for {resource}. Give it to only one")
    if (
        max(blocks.superpod_pods, blocks.pods_in_a_rack(original)) > 1
        and partitions.constraint.hard
    ):
        return not_resizable(
            "both its partitionPolicy and Ascend's blocks say which pods stay together. Keep one"
        )
    blocks = replace(blocks, level=math.lcm(blocks.level, partitions.pods))
    gang, nodes = Gang.of_job(job), avoided(annotations)

    def shape_of(task: Task) -> Shape:
        shape = gang.shape_of(task, defaults)
        return replace(shape, node_terms=owners_terms(shape.node_terms, nodes))

    masters = [task for task in training.spec.tasks if task.replicas and task is not workers]
    alone = any(can_train_alone(master, job, resource) for master in masters)
    fewest = max(int(least), len(masters) + (not alone))
    sizes = sorted({size, *_allowed_sizes(original, fewest, blocks, fit=policy == "fit")})[::-1]
    try:
        if sizes[-1].replicas < original.replicas:
            refuse_named_workers(job, workers)
        stated = stated_sizes(job, size, first, original, resource)
    except ValueError as error:
        # Whatever it states, a Job can be moved, or grow back if an earlier release has shrunk it.
        if sizes[1:] and (size == original or texts_of(job) != texts_of(first)):
            return not_resizable(str(error))
        sizes, stated = sorted({size, original}, reverse=True), []
    return Policy(
        size,
        original,
        sizes,
        resource,
        gang.constraint,
        shape_of(workers),
        nodes,
        blocks,
        partitions,
        minds_sub_health=minds_sub_health(job.metadata.labels),
        workers=workers.name,
        masters={master.name: shape_of(master) for master in masters},
        stated_sizes=stated,
    )


def _has_one_container_with(task: Task, resource: str) -> bool:
    spec = task.template.spec
    own, early = (
        [resource in amounts(container.resources.effective) for container in part]
        for part in (spec.containers, spec.init_containers)
    )
    return sum(own) == 1 and not any(early)


def _allowed_sizes(original: Size, least: int, blocks: Blocks, *, fit: bool) -> list[Size]:
    if original.replicas == 1:
        return [original, *(Size(1, npus) for npus in _ONE_NODE_NPUS if npus < original.npus)]
    counts = [original.replicas]
    smallest = next(filter(blocks.allows, range(least, original.replicas)), original.replicas)
    while counts[-1] > smallest:
        most = counts[-1] - 1 if fit else counts[-1] // 2
        counts.append(next(filter(blocks.allows, range(most, smallest, -1)), smallest))
    return [Size(count, original.npus) for count in counts]


def _obstacle(job: Job) -> str | None:
    labels = job.metadata.labels
    owner = next((o for o in job.metadata.owner_references if o.controller), None)
    if (value := labels.get("elastic-scheduling")) != "on":
        return f'its label elastic-scheduling is {value!r}. Set it to "on", in quotes'
    if (value := labels.get("fault-scheduling", "off")) not in ("grace", "force"):
        return f"its label fault-scheduling is {value!r}. Set it to grace or force"
    if is_cancelled(job):
        return f"it has the annotation {CANCEL_ANNOTATION}. Remove that"
    if owner:
        return (
            f"its controller, {owner.kind} {owner.name}, would not know the replacement."
            " Submit the Job on its own"
        )
    finalizers = [f for f in job.metadata.finalizers if f not in (FINALIZER, VERSION_1_FINALIZER)]
    if finalizers and not job.metadata.deletion_timestamp:
        return (
            f"whoever set its finalizer {finalizers[0]} would take a resize for the Job's end."
            " Remove that finalizer"
        )
    if empty := [task.name for task in job.spec.tasks if not task.template.spec.containers]:
        return f"its task {empty[0]} has no containers. Remove that task"
    if len({task.name for task in job.spec.tasks}) < len(job.spec.tasks):
        return "two of its tasks have the same name. Rename one"
    return exceeded_limit(job)

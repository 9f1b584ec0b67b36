"""The gangs that wait for NPUs. A resize frees a Job's nodes, and they would be served first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from superpod.api.pod import Pod
from superpod.api.volcano import Job, Template
from superpod.elastic.jobs.policy import Policy, is_active
from superpod.elastic.jobs.sizes import Size
from superpod.scheduling.capacity import Shape


def rivals(
    jobs: Mapping[str, Job], pods_of: Mapping[str | None, Sequence[Pod]], resource: str
) -> Iterator[tuple[str, Policy]]:
    """Each with its key. Of unlike pods, only those that ask for the most NPUs count."""
    for key, job in jobs.items():
        if any(pod.spec.scheduling_gates for pod in pods_of.get(key, ())):
            continue
        bound = sum(bool(pod.spec.node_name) for pod in pods_of.get(key, ()))
        if is_active(job) and (lacking := job.spec.gang_size - bound - job.status.succeeded) > 0:
            kinds = [
                (_shape(task.template), min(task.replicas, lacking)) for task in job.spec.tasks
            ]
            yield from _rival(key, kinds, resource, hard=job.spec.one_superpod)
    groups = defaultdict(list)
    for pod in pods_of.get(None, ()):
        if not (pod.spec.node_name or pod.spec.scheduling_gates or pod.metadata.deletion_timestamp):
            groups[pod.group or pod.metadata.key].append(Shape.of(pod.spec, pod.metadata.labels))
    for key, shapes in groups.items():
        largest = max(shapes, key=lambda shape: shape.requests[resource])
        count = sum(shape.requests == largest.requests for shape in shapes)
        yield from _rival(key, [(largest, count)], resource, hard=False)


def _shape(template: Template) -> Shape:
    return Shape.of(template.spec, template.metadata.labels)


def _rival(
    key: str, kinds: Iterable[tuple[Shape, int]], resource: str, *, hard: bool
) -> Iterator[tuple[str, Policy]]:
    if asking := [(shape, count) for shape, count in kinds if count and shape.requests[resource]]:
        shape, count = max(asking, key=lambda kind: (kind[0].requests[resource], kind[1]))
        size = Size(count, shape.requests[resource] // 1000)
        yield key, Policy(size, size, [size], resource, hard, shape)

"""The other gangs that wait for NPUs. They would be served first from what a resize frees."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from superpod.elastic.jobs.policy import Policy, is_active
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.snapshot import Snapshot
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import Gang
from superpod.scheduling.shape import Shape


def pending_gangs(snapshot: Snapshot, resource: str) -> Iterator[tuple[str, Policy]]:
    """Yield the key of each, and what it needs. If its pods differ, only the largest count."""
    for key, job in snapshot.jobs.items():
        gang = Gang.of_job(job, snapshot.pods_of.get(key, ()))
        has_peers = any(pod.spec.node_name for pod in gang.pods)
        active = is_active(job, on_nodes=has_peers)
        if active and gang.missing and not any(p.spec.scheduling_gates for p in gang.pods):
            kinds = [
                (gang.shape_of(task, snapshot.pod_defaults), min(task.replicas, gang.missing))
                for task in job.spec.tasks
            ]
            yield from _needs(key, kinds, resource, gang.constraint, has_peers=has_peers)
    groups, begun = defaultdict(list), set()
    for pod in snapshot.pods_of.get(None, ()):
        if pod.metadata.deletion_timestamp:
            continue
        if pod.spec.node_name:
            begun.add(pod.group)
        elif not pod.spec.scheduling_gates:
            groups[pod.group or pod.metadata.key].append(Shape.of(pod.spec, pod.metadata.labels))
    for key, shapes in groups.items():
        largest = max(shapes, key=lambda shape: shape.requests[resource])
        count = sum(shape.requests == largest.requests for shape in shapes)
        yield from _needs(key, [(largest, count)], resource, Constraint(), has_peers=key in begun)


def _needs(
    key: str,
    kinds: Iterable[tuple[Shape, int]],
    resource: str,
    constraint: Constraint,
    *,
    has_peers: bool = False,
) -> Iterator[tuple[str, Policy]]:
    if asking := [(shape, count) for shape, count in kinds if count and shape.requests[resource]]:
        shape, count = max(asking, key=lambda kind: (kind[0].requests[resource], kind[1]))
        size = Size(count, shape.requests[resource] // 1000)
        yield key, Policy(size, size, [size], resource, constraint, shape, has_peers=has_peers)

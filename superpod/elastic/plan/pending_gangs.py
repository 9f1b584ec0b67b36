"""The other gangs that wait for NPUs. They would be served first from what a resize frees."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from superpod.api.mindcluster import minds_sub_health
from superpod.api.pod import Pod
from superpod.elastic.jobs.partitions import partitions_of
from superpod.elastic.jobs.policy import Policy, is_active
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.claims import key_without_job
from superpod.elastic.plan.snapshot import Snapshot
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import Gang
from superpod.scheduling.requests import requests_of
from superpod.scheduling.shape import Shape


def pending_gangs(
    snapshot: Snapshot, resource: str, lacks_quota: Callable[[str], bool]
) -> Iterator[tuple[str, Policy, Sequence[Pod]]]:
    """Yield the key of each, what it needs, and the pods that tie it to a place.

    If its pods differ, only those with the most NPUs count. A gang that `lacks_quota` waits for
    that instead.
    """
    for key, job in snapshot.jobs.items():
        gang = Gang.of_job(job, snapshot.pods_of.get(key, ()))
        has_peers = any(pod.spec.node_name for pod in gang.pods)
        active = is_active(job, on_nodes=has_peers)
        gated = any(pod.spec.scheduling_gates for pod in gang.pods)
        if active and gang.missing and not (gated or lacks_quota(key)):
            kinds = [(gang.shape_of(t, snapshot.pod_defaults), t.replicas) for t in job.spec.tasks]
            if needs := _needs(kinds, gang.missing, resource, gang.constraint, has_peers=has_peers):
                needs = replace(needs, minds_sub_health=minds_sub_health(job.metadata.labels))
                if len(job.spec.tasks) == 1:
                    with contextlib.suppress(ValueError):
                        needs = replace(needs, partitions=partitions_of(job.spec.tasks[0]))
                yield key, needs, [pod for pod in gang.bound if requests_of(pod.spec)[resource]]
    groups, bound = defaultdict(list), defaultdict(list)
    for pod in snapshot.pods_of.get(None, ()):
        if pod.metadata.deletion_timestamp:
            continue
        if pod.spec.node_name:
            bound[pod.group].append(pod)
        elif not pod.spec.scheduling_gates:
            groups[pod.group or pod.metadata.key].append(Shape.of(pod.spec, pod.metadata.labels))
    for key, shapes in groups.items():
        if lacks_quota(key_without_job(key)):
            continue
        group = snapshot.quotas.podgroups.get(key)
        constraint = Constraint.of(group.spec.network_topology if group else None)
        kinds = [(shape, 1) for shape in shapes]
        if needs := _needs(kinds, len(shapes), resource, constraint, has_peers=key in bound):
            yield key, needs, bound[key] if constraint.hard else ()


def _needs(
    kinds: Iterable[tuple[Shape, int]],
    missing: int,
    resource: str,
    constraint: Constraint,
    *,
    has_peers: bool = False,
) -> Policy | None:
    if asking := [(shape, count) for shape, count in kinds if count and shape.requests[resource]]:
        shape, _ = max(asking, key=lambda kind: (kind[0].requests[resource], kind[1]))
        npus = shape.requests[resource]
        count = sum(count for other, count in asking if other.requests[resource] == npus)
        size = Size(min(count, missing), npus // 1000)
        return Policy(size, size, [size], resource, constraint, shape, has_peers=has_peers)
    return None

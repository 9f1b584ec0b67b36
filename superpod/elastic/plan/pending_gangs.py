"""The other gangs that wait for NPUs. They would be served first from what a resize frees."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from superpod.api.mindcluster import minds_sub_health
from superpod.api.pod import Pod
from superpod.elastic.jobs.partitions import partitions_of
from superpod.elastic.jobs.policy import Policy, is_active
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.claims import key_without_job
from superpod.elastic.plan.pool import PoolCapacity
from superpod.elastic.plan.quota import Quotas
from superpod.elastic.plan.snapshot import Snapshot
from superpod.scheduling.capacity import Slots
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import Gang
from superpod.scheduling.requests import requests_of
from superpod.scheduling.shape import Shape


class _Pending(NamedTuple):
    created: str
    key: str
    needs: Policy
    staying: Sequence[Pod]
    """The pods that tie it to a place."""


class Share(NamedTuple):
    """Tells which room a waiting gang would get."""

    key: str
    shape: Shape
    slots: Slots
    free_now: bool
    """Whether it has that room even if no Job is stopped."""


@contextlib.contextmanager
def taken(capacity: PoolCapacity, shares: Sequence[Share]) -> Iterator[None]:
    for share in shares:
        capacity.reserve(share.shape, share.slots)
    yield
    for share in shares:
        capacity.unreserve(share.shape, share.slots)


class PendingGangs:
    """Works out, during one pass, what the scheduler would give away while Jobs have no pods.

    The scheduler knows nothing of the room that the planner has set aside, and keeps none for a
    replacement that does not exist yet. So every waiting gang comes first, whatever its priority.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.quotas = Quotas(snapshot)
        self.stopped: dict[str, Sequence[Pod]] = {}
        """The pods of each Job that is being resized, or is about to be."""
        self.provided_for = set[str]()
        """The gangs for which the planner has set room aside already."""
        self._snapshot = snapshot
        self._pending: dict[str, list[_Pending]] = {}
        """The gangs that wait for each resource, oldest first."""

    def shares(
        self, key: str, resource: str, pods: Sequence[Pod], *, of_free_room: bool = False
    ) -> list[Share]:
        """Place the gangs, oldest first, as if the Job with that key had lost those pods.

        A gang that has room already is about to start, or else waits for something that we do not
        see. It gets a share only with `of_free_room`.
        """
        if resource not in self._pending:
            found = _pending(self._snapshot, resource)
            self._pending[resource] = sorted(found, key=lambda gang: (gang.created, gang.key))
        others = (g for g in self._pending[resource] if g.key != key and g.key not in self.stopped)
        gangs = [gang for gang in others if not self.quotas.keeps_waiting(gang.key, key)]
        if not gangs:
            return []
        capacity, shares, with_room = self._capacity, list[Share](), set[str]()
        with contextlib.ExitStack() as undo:

            def give(gang: _Pending, slots: Slots) -> None:
                shares.append(Share(gang.key, gang.needs.template, slots, gang.key in with_room))
                undo.enter_context(taken(capacity, shares[-1:]))

            for gang, slots in self._with_room(gangs, resource):
                with_room.add(gang.key)
                if of_free_room:
                    give(gang, slots)
            for ending in (self.stopped | {key: pods}).values():
                undo.enter_context(capacity.without(ending))
            for gang, slots in self._with_room(
                [g for g in gangs if g.key not in with_room], resource
            ):
                give(gang, slots)
        return [share for share in shares if share.key not in self.provided_for]

    def _with_room(
        self, gangs: Iterable[_Pending], resource: str
    ) -> Iterator[tuple[_Pending, Slots]]:
        """Yield those that fit. The caller may take room between them, but must not add any."""
        capacity, in_vain = self._capacity.where_free(resource), []
        for gang in gangs:
            if (demand := (gang.needs, gang.staying)) in in_vain:
                continue
            if slots := capacity.spare_for(*demand, gang.needs.size.replicas):
                yield gang, slots
            else:
                in_vain.append(demand)

    @cached_property
    def _capacity(self) -> PoolCapacity:
        return PoolCapacity(self._snapshot.pool, self._snapshot.used, self._snapshot.pods)


def _pending(snapshot: Snapshot, resource: str) -> Iterator[_Pending]:
    """Yield each gang that lacks nodes. If its pods differ, only those with the most NPUs count."""
    for key, job in snapshot.jobs.items():
        gang = Gang.of_job(job, snapshot.pods_of.get(key, ()))
        has_peers = any(pod.spec.node_name for pod in gang.pods)
        active = is_active(job, on_nodes=has_peers)
        gated = any(pod.spec.scheduling_gates for pod in gang.pods)
        if active and gang.missing and not gated:
            kinds = [(gang.shape_of(t, snapshot.pod_defaults), t.replicas) for t in job.spec.tasks]
            if needs := _needs(kinds, gang.missing, resource, gang.constraint, has_peers=has_peers):
                needs = replace(needs, minds_sub_health=minds_sub_health(job.metadata.labels))
                if len(job.spec.tasks) == 1:
                    with contextlib.suppress(ValueError):
                        needs = replace(needs, partitions=partitions_of(job.spec.tasks[0]))
                staying = [pod for pod in gang.bound if requests_of(pod.spec)[resource]]
                yield _Pending(job.metadata.creation_timestamp, key, needs, staying)
    groups, bound = defaultdict(list), defaultdict(list)
    for pod in snapshot.pods_of.get(None, ()):
        if pod.metadata.deletion_timestamp:
            continue
        if pod.spec.node_name:
            bound[pod.group].append(pod)
        elif not pod.spec.scheduling_gates:
            groups[pod.group or pod.metadata.key].append(pod)
    for key, pods in groups.items():
        group = snapshot.quotas.podgroups.get(key)
        constraint = Constraint.of(group.spec.network_topology if group else None)
        kinds = [(Shape.of(pod.spec, pod.metadata.labels), 1) for pod in pods]
        if needs := _needs(kinds, len(pods), resource, constraint, has_peers=key in bound):
            created = min(pod.metadata.creation_timestamp for pod in pods)
            yield _Pending(
                created, key_without_job(key), needs, bound[key] if constraint.hard else ()
            )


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

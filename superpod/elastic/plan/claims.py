"""What each gang holds of its queue and its namespace's quotas, and what it waits for."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from superpod.api.pod import Container, Pod, PodSpec, Resources
from superpod.api.volcano import Job, Task
from superpod.api.waiting import DEFAULT_QUEUE, PodGroup
from superpod.elastic.jobs.marks import job_of
from superpod.elastic.jobs.policy import Policy, is_active
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.kinds import KINDS
from superpod.elastic.plan.snapshot import Snapshot
from superpod.scheduling.gang import Gang
from superpod.scheduling.queues import promised_to
from superpod.scheduling.requests import Amounts, amounts, requests_of

Pods = Sequence[tuple[PodSpec, int]]
"""Each spec comes with the number of pods that have it."""


@dataclass(frozen=True)
class Claim:
    """Describes a gang, or a pod that is in none."""

    namespace: str
    queue: str
    """This is empty if no queue counts its pods."""
    made: Pods
    """Its pods that have not ended, which a ResourceQuota counts."""
    placed: Pods
    """Those of them that have a node and are not being deleted, which a queue counts."""
    promised: Amounts = field(default_factory=Amounts)
    awaited: Pods = ()
    """If it waits, the fewest pods with which it can run."""
    reserved: Pods = ()
    """If we resize it or have resized it, all the pods that it is to have."""
    asked: Amounts = field(default_factory=Amounts)
    """What its queue will promise it, if the queue has not admitted it yet."""
    created: str = ""
    """When its PodGroup was created. The scheduler serves the older one first."""

    @cached_property
    def requested(self) -> Amounts:
        return total_of(self.made, requests_of) | total_of(self.reserved, requests_of)

    @cached_property
    def allocated(self) -> Amounts:
        return total_of(self.placed, requests_of) | total_of(self.reserved, requests_of)


def total_of(pods: Pods, usage: Callable[[PodSpec], Amounts]) -> Amounts:
    total = Amounts()
    for spec, count in pods:
        total.update({name: amount * count for name, amount in usage(spec).items()})
    return +total


def key_without_job(key: str) -> str:
    """Return the key of the claim of a PodGroup or a pod, unlike that of a Job of that name."""
    return f"{key}/pods"


def name_of(key: str) -> str:
    return "/".join(key.split("/")[:2])


def claims_of(snapshot: Snapshot) -> dict[str, Claim]:
    """Return the claims by the key of each Job, else of each PodGroup, else of each pod."""
    members = defaultdict[str, list[Pod]](list)
    for pod in snapshot.pods:
        members[job_of(pod) or key_without_job(pod.group or pod.metadata.key)].append(pod)
    groups = {
        job_of(group) or key_without_job(key): group
        for key, group in snapshot.quotas.podgroups.items()
    }
    claims = {
        key: _of_pods(key, members[key], groups.get(key)) for key in sorted({*members, *groups})
    }
    for key, job in snapshot.jobs.items():
        claim = claims.get(key) or _of_pods(key, (), None)
        gang = Gang.of_job(job, members[key])
        gated = any(pod.spec.scheduling_gates for pod in gang.pods)
        active = is_active(job, on_nodes=bool(claim.placed))
        pods = (
            _pods_of(snapshot, job) if active and (gang.missing or key in snapshot.records) else ()
        )
        claims[key] = replace(
            claim,
            queue=job.spec.queue or DEFAULT_QUEUE,
            awaited=_first(pods, gang.size) if gang.missing and not gated else (),
            reserved=pods if key in snapshot.records else (),
        )
    for key, resize in snapshot.resizes.items():
        record, resized = snapshot.records.get(key), snapshot.jobs.get(key)
        if record and record.resize:
            resized = KINDS[record.kind].read(record.resize.replacement)
        if resized:
            claims[key] = claim_at(snapshot, resized, resize.policy, resize.size)
    return claims


def claim_at(snapshot: Snapshot, job: Job, policy: Policy, size: Size) -> Claim:
    """Return the claim of a Job that is to have that size."""
    key, reserved = job.metadata.key, list(_pods_of(snapshot, job))
    for number, task in enumerate(job.spec.tasks):
        if task.name == policy.workers:
            spec = reserved[number][0]
            if policy.resource and policy.original.replicas == 1:
                containers = (_with_npus(c, policy.resource, size.npus) for c in spec.containers)
                spec = structs.replace(spec, containers=tuple(containers))
            reserved[number] = spec, size.replicas - len(policy.masters)
    claim = _of_pods(key, snapshot.pods_of.get(key, ()), None)
    return replace(claim, queue=job.spec.queue or DEFAULT_QUEUE, awaited=(), reserved=reserved)


def _of_pods(key: str, pods: Sequence[Pod], group: PodGroup | None) -> Claim:
    live = [pod for pod in pods if not pod.metadata.deletion_timestamp]
    placed = [pod for pod in live if pod.spec.node_name]
    free = [pod for pod in live if not (pod.spec.node_name or pod.spec.scheduling_gates)]
    least = max(1, group.spec.min_member) if group else len(live)
    waits = bool(free) and len(placed) < least
    asked = Amounts()
    if group and group.status.phase == "Pending":
        # A queue keeps nothing for gated pods.
        gated = _counted([pod for pod in live if pod.spec.scheduling_gates])
        asked = amounts(group.spec.min_resources) - total_of(gated, requests_of)
    return Claim(
        key.partition("/")[0],
        group.queue if group else "",
        _counted(pods),
        _counted(placed),
        promised_to(group) if group else Amounts(),
        _counted([*placed, *free][:least]) if waits else (),
        asked=asked,
        created=group.metadata.creation_timestamp if group else "",
    )


def _counted(pods: Sequence[Pod]) -> Pods:
    """Join neighbours that count the same, since parsing their quantities is most of the cost."""

    def terms(spec: PodSpec) -> object:
        parts = spec.containers, spec.init_containers, spec.resources, spec.overhead
        return parts, spec.priority_class_name, spec.active_deadline_seconds

    runs = (list(run) for _, run in itertools.groupby((pod.spec for pod in pods), terms))
    return [(run[0], len(run)) for run in runs]


def _pods_of(snapshot: Snapshot, job: Job) -> Pods:
    """List each task's pods. One that exists shows all that admission adds to the template."""
    made = snapshot.pods_of.get(job.metadata.key, ())

    def spec_of(task: Task) -> PodSpec:
        prefix = f"{job.metadata.name}-{task.name}"
        like = (pod.spec for pod in made if pod.metadata.name.rpartition("-")[0] == prefix)
        if spec := next(like, None):
            return spec
        spec = snapshot.pod_defaults.admit(task.template.spec, job.metadata.namespace)
        priority = spec.priority_class_name or job.spec.priority_class_name
        return structs.replace(spec, priority_class_name=priority)

    return [(spec_of(task), max(0, task.replicas)) for task in job.spec.tasks]


def _first(pods: Pods, count: int) -> Pods:
    before = itertools.accumulate((number for _, number in pods), initial=0)
    return [(spec, max(0, min(n, count - b))) for (spec, n), b in zip(pods, before, strict=False)]


def _with_npus(container: Container, resource: str, count: int) -> Container:
    if not amounts(container.resources.effective)[resource]:
        return container
    requests, limits = container.resources.requests, container.resources.limits
    return structs.replace(container, resources=Resources(requests | {resource: count}, limits))

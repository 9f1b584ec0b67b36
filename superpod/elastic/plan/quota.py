"""Which sizes a Job's queue and its namespace's ResourceQuotas would let a replacement have.

Use is counted from the pods, and not from the status of a queue or a quota. That status lags, and
it shows as free what a Job has given up only for the time of its resize.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from superpod.api.pod import PodSpec
from superpod.api.volcano import Job
from superpod.api.waiting import Queue
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.claims import Claim, claim_at, claims_of, name_of, total_of
from superpod.elastic.plan.snapshot import Snapshot
from superpod.output.wording import listing
from superpod.scheduling.queues import capability_of, exceeded, shown
from superpod.scheduling.requests import ONE_POD, Amounts, amounts, requests_of
from superpod.scheduling.resource_quotas import hard_limits, quota_usage


@dataclass(frozen=True)
class _Limit:
    """Describes one queue's capability or one ResourceQuota, and what the gangs use of it."""

    subject: str
    most: Mapping[str, int]
    usage: Callable[[PodSpec], Amounts]
    is_queue: bool
    held: dict[str, Amounts] = field(default_factory=dict)
    """What each gang has of it, by the gang's key."""
    total: Amounts = field(default_factory=Amounts)

    def hold(self, key: str, claim: Claim) -> None:
        held = total_of(claim.placed if self.is_queue else claim.made, self.usage)
        held |= claim.promised if self.is_queue else Amounts()
        held |= total_of(claim.reserved, self.usage)
        self.total.subtract(self.held.get(key, Amounts()))
        self.total.update(held)
        self.held[key] = held

    def taken_without(self, *keys: str) -> Amounts:
        return self.total - sum((self.held.get(key, Amounts()) for key in keys), Amounts())


class Quotas:
    """Keeps account of quotas during one pass. It counts nothing until a Job could be resized."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._rules = snapshot.quotas.rules
        self._limits: dict[str, _Limit] = {}
        self._ahead: dict[tuple[str, str], tuple[Amounts, list[str]]] = {}
        """The answers of `_ahead_of`, which are the same for each size of a Job."""

    def allowed(
        self, job: Job, policy: Policy, sizes: Sequence[Size]
    ) -> tuple[Sequence[Size], str]:
        """Keep the sizes that the quotas allow, and say why not the next. The largest is first."""
        refusal = partial(self._refusal, job, policy)
        first = bisect_left(sizes, True, key=lambda size: not refusal(size))
        return sizes[first:], refusal(sizes[first - 1]) if first else ""

    def reserve(self, job: Job, policy: Policy, size: Size) -> None:
        """Keep the quota for that size from the Jobs that are decided later."""
        key = job.metadata.key
        claim = self._claims[key] = claim_at(self._snapshot, job, policy, size)
        self._ahead.clear()
        for limit in (*self._limits_on(claim), *self._cluster_limits(claim, policy.resource)):
            limit.hold(key, claim)

    def keeps_waiting(self, key: str, stopped: str) -> bool:
        """Tell whether its quotas hold the gang back, even while the Job `stopped` has no pods."""
        claim = self._claims.get(key)
        if claim is None:
            return False
        return bool(self._queue_refusal(claim)) or any(
            exceeded(
                total_of(claim.reserved or claim.awaited, limit.usage),
                limit.taken_without(key, stopped),
                limit.most,
            )
            for limit in self._limits_on(claim)
        )

    def served_first(self, job: Job, policy: Policy, size: Size) -> list[str]:
        """Return the keys of the waiting gangs, if they alone would keep that size from starting.

        Even a queue without a capability admits only as many NPUs as the cluster has. A gang that
        it has admitted keeps its part of them, whether or not it fits on the nodes.
        """
        key, claim = job.metadata.key, claim_at(self._snapshot, job, policy, size)
        stated = [(limit, False) for limit in self._limits_on(claim)]
        implied = [(limit, True) for limit in self._cluster_limits(claim, policy.resource)]
        for limit, by_admission in stated + implied:
            if (asked := (limit.subject, key)) not in self._ahead:
                self._ahead[asked] = self._ahead_of(key, limit, by_admission=by_admission)
            taken, first = self._ahead[asked]
            over = partial(exceeded, total_of(claim.reserved, limit.usage), limits=limit.most)
            if over(taken) and not over(limit.taken_without(key, *first)):
                return first
        return []

    def _ahead_of(
        self, key: str, limit: _Limit, *, by_admission: bool
    ) -> tuple[Amounts, list[str]]:
        """Return what is taken once the Job has stopped, and the waiting gangs that have a part."""
        taken, first = limit.taken_without(key), []
        others = {name: self._claims[name] for name in limit.held if name != key}
        waiting = ((c.created, name, c) for name, c in others.items() if c.awaited or c.asked)
        for _, name, other in sorted(waiting):
            wanted = other.asked if by_admission else total_of(other.awaited, limit.usage)
            more = wanted - limit.held[name]
            fits = more and not exceeded(more, taken, limit.most)
            if fits and not self.keeps_waiting(name, key):
                taken += more
                first.append(name)
            elif other.promised and limit.is_queue:
                first.append(name)
        return taken, first

    def _refusal(self, job: Job, policy: Policy, size: Size) -> str:
        key, claim = job.metadata.key, claim_at(self._snapshot, job, policy, size)
        if refusal := self._queue_refusal(claim):
            return refusal
        for limit in self._limits_on(claim):
            needs, taken = total_of(claim.reserved, limit.usage), limit.taken_without(key)
            waiting = self._would_take(limit, key)
            if over := exceeded(needs, sum(waiting.values(), taken), limit.most):
                refusal = (
                    f"{size} would need {shown(needs, over)},"
                    f" and {limit.subject} allows {shown(limit.most, over)}"
                )
                if not exceeded(needs, taken, limit.most):
                    names = listing(sorted(name_of(k) for k in waiting if waiting[k].keys() & over))
                    return f"{refusal}, some of which {names} would take during a resize"
                alone = exceeded(needs, Amounts(), limit.most)
                return refusal if alone else f"{refusal}, of which others have too much"
        if over := self._beyond_share(key, claim):
            return (
                f"{size} would exceed the share of {listing(over)} that its queue {claim.queue} has"
            )
        if first := self.served_first(job, policy, size):
            return f"its queue would admit {listing(sorted(map(name_of, first)))} before {size}"
        return ""

    def _queue_refusal(self, claim: Claim) -> str:
        if not (claim.queue and self._rules.queues):
            return ""
        if self._rules.is_missing(claim.queue):
            return f"its queue {claim.queue} does not exist"
        return f"its queue {claim.queue} is not open" if self._rules.closed(claim.queue) else ""

    def _would_take(self, limit: _Limit, stopped: str) -> dict[str, Amounts]:
        """Return what more each waiting gang would get as soon as that Job has no pods."""
        return {
            key: total_of(self._claims[key].awaited, limit.usage) - held
            for key, held in limit.held.items()
            if key != stopped and self._claims[key].awaited and not self.keeps_waiting(key, stopped)
        }

    def _beyond_share(self, key: str, claim: Claim) -> list[str]:
        """Name the resources for which `proportion` would prefer the pods of other queues."""
        rules, name = self._rules, claim.queue
        if "proportion" not in rules.plugins or name not in rules.queues:
            return []
        needs = total_of(claim.reserved, requests_of)
        requested, wanted = defaultdict[str, Amounts](Amounts, {name: needs.copy()}), needs.copy()
        for other_key, other in self._claims.items():
            if other_key != key and other.queue in rules.queues:
                requested[other.queue].update(other.requested)
                wanted.update(other.allocated if other.queue == name else ())
        weight, total = max(1, rules.queues[name].spec.weight), self._allocatable
        return sorted(
            n
            for n in needs.keys() & total.keys()
            if wanted[n] > rules.share(name, weight, n, total[n], requested)
        )

    def _limits_on(self, claim: Claim) -> Iterator[_Limit]:
        for queue in self._rules.limiting(claim.queue):
            if most := capability_of(queue):
                yield self._queue_limit(queue, f"the queue {queue.metadata.name}", most)
        for quota in self._snapshot.quotas.resource_quotas:
            if quota.metadata.namespace == claim.namespace:
                subject = f"the ResourceQuota {quota.metadata.key}"
                if subject not in self._limits:
                    claims = {
                        k: c for k, c in self._claims.items() if c.namespace == claim.namespace
                    }
                    usage = partial(quota_usage, quota)
                    self._count(_Limit(subject, hard_limits(quota), usage, is_queue=False), claims)
                yield self._limits[subject]

    def _cluster_limits(self, claim: Claim, resource: str) -> Iterator[_Limit]:
        for queue in self._rules.limiting(claim.queue) if resource else ():
            subject = f"the cluster's {resource} for {queue.metadata.name}"
            yield self._queue_limit(queue, subject, {resource: self._allocatable[resource]})

    def _queue_limit(self, queue: Queue, subject: str, most: Mapping[str, int]) -> _Limit:
        if subject not in self._limits:
            below = {n for n in self._rules.queues if queue in self._rules.limiting(n)}
            claims = {key: c for key, c in self._claims.items() if c.queue in below}
            self._count(_Limit(subject, most, _in_queue, is_queue=True), claims)
        return self._limits[subject]

    def _count(self, limit: _Limit, claims: Mapping[str, Claim]) -> None:
        self._limits[limit.subject] = limit
        for key, claim in claims.items():
            limit.hold(key, claim)

    @cached_property
    def _claims(self) -> dict[str, Claim]:
        return claims_of(self._snapshot)

    @cached_property
    def _allocatable(self) -> Amounts:
        total = Amounts()
        for node in self._snapshot.quotas.nodes:
            total.update(amounts(node.status.allocatable))
        return total


def _in_queue(spec: PodSpec) -> Amounts:
    return requests_of(spec) + ONE_POD

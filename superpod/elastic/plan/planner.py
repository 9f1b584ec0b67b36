"""Which Jobs to resize. It does no I/O, and remembers only what it can do without."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from superpod.api.event import Notice
from superpod.api.pod import Pod
from superpod.api.volcano import Job
from superpod.elastic.jobs.marks import belongs, job_of
from superpod.elastic.jobs.policy import Policy, is_active, is_elastic, policy_of
from superpod.elastic.jobs.record import Record, Scheduled
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.pending_gangs import rivals
from superpod.elastic.plan.pod_faults import Seating
from superpod.elastic.plan.pool import Assumption, Pool, PoolCapacity, Slots
from superpod.elastic.plan.stabilization import Stabilization
from superpod.elastic.settings import ElasticSettings
from superpod.output.wording import listing
from superpod.scheduling.capacity import Amounts


@dataclass(frozen=True)
class PlannedResize:
    """A resize that has been decided, and has not ended."""

    policy: Policy
    size: Size


@dataclass(frozen=True)
class Snapshot:
    """The cluster at one moment. Jobs, records and resizes go by the Job's key."""

    now: float
    pool: Pool
    gone: frozenset[str]
    """Nodes that pods refer to, and that do not exist."""
    pods: Sequence[Pod]
    used: Mapping[str, Amounts]
    """By those pods, on each node."""
    jobs: Mapping[str, Job]
    records: Mapping[str, Record]
    resizes: Mapping[str, PlannedResize]
    refusals: Mapping[str, Notice]
    """Why a resize cannot be tried just now."""

    @cached_property
    def capacity(self) -> PoolCapacity:
        return PoolCapacity(self.pool, self.used)

    @cached_property
    def pods_of(self) -> Mapping[str | None, list[Pod]]:
        index = defaultdict(list)
        for pod in self.pods:
            index[job_of(pod)].append(pod)
        return index

    @cached_property
    def pods_on(self) -> Mapping[str, list[Pod]]:
        index = defaultdict(list)
        for pod in self.pods:
            index[pod.spec.node_name].append(pod)
        return index


@dataclass(frozen=True)
class Decision:
    job: Job
    policy: Policy | None = None
    notice: Notice | None = None
    size: Size | None = None
    """To resize it to."""
    cause: str = ""
    scheduled: Scheduled | None = None
    again_at: float = math.inf


@dataclass
class _Case:
    job: Job
    policy: Policy
    record: Record | None
    pods: list[Pod]
    """With those that are ending, and those of its predecessors."""
    bound: list[Pod]
    hits: dict[str, str] = field(default_factory=dict)
    reserved: Slots = field(default_factory=dict)
    """In the capacity, for its pods that have no node."""

    @property
    def placed(self) -> bool:
        return len(self.bound) + self.job.status.succeeded >= self.policy.size.replicas

    @property
    def submitted(self) -> str:
        return (
            self.record.submitted if self.record else ""
        ) or self.job.metadata.creation_timestamp

    @property
    def owed(self) -> bool:
        """We took its nodes away, and it has not got new ones."""
        return bool(self.record and self.record.unplaced and not self.placed)

    @property
    def interrupted(self) -> bool:
        """It has run, and waits now. What stopped it may have happened before we started."""
        status = self.job.status
        phases = [status.state.phase, *(condition.status for condition in status.conditions)]
        has_run = "Running" in phases or status.retry_count > 0 or self.record is not None
        return has_run and len(self.bound) < self.job.spec.gang_size and not status.succeeded

    def decide(
        self,
        notice: Notice | None = None,
        size: Size | None = None,
        cause: str = "",
        again_at: float = math.inf,
    ) -> Decision:
        well = not self.hits and self.job.status.state.phase == "Running"
        scheduled = Scheduled(self.job.metadata.uid, well) if self.placed else None
        return Decision(self.job, self.policy, notice, size, cause, scheduled, again_at)


def settle_flights(snapshot: Snapshot) -> dict[str, Size]:
    """Set aside what each will need. A second fault may leave it less than was decided."""
    sizes = {}
    for key in snapshot.resizes:
        snapshot.capacity.release(snapshot.pods_of[key])
    for key, flight in snapshot.resizes.items():
        smaller = [flight.size, *(size for size in flight.policy.sizes if size < flight.size)]
        fit = snapshot.capacity.first_fit(flight.policy, smaller, Assumption.UNKNOWN_IS_HEALTHY)
        sizes[key] = fit[0] if fit else flight.size
        if fit:
            snapshot.capacity.take(flight.policy, *fit)
    return sizes


class Planner:
    def __init__(self, settings: ElasticSettings) -> None:
        self._settings = settings
        self._seatings = defaultdict[str, Seating](Seating)
        """By the Job's uid."""
        self._patience = defaultdict[str, Stabilization](
            lambda: Stabilization(settings.scale_out_delay)
        )

    def note_pod(self, job: Job, pod: Pod) -> None:
        if belongs(pod, job.metadata.uid):
            self._seatings[job.metadata.uid].note(pod)

    def resized(self, key: str, now: float, *, grew: bool) -> None:
        self._patience[key].resized(now, grew=grew)

    def start_again(self) -> None:
        """After a time in which we could not see whether capacity was steady."""
        for stabilization in self._patience.values():
            stabilization.start_again()

    def plan(self, snapshot: Snapshot) -> Iterator[Decision]:
        """One for each elastic Job. Those in need come first, and among them the oldest."""
        self._forget_the_departed(snapshot)
        settle_flights(snapshot)
        cases = []
        for key, job in snapshot.jobs.items():
            record = snapshot.records.get(key)
            if key in snapshot.resizes or not is_elastic(job) or job.finished:
                continue
            policy = policy_of(job, record, self._settings.npu_resources)
            if isinstance(policy, Policy) and is_active(job) and key not in snapshot.refusals:
                cases.append(self._case(snapshot, job, policy))
            elif isinstance(policy, Policy):
                if snapshot.pool.changed or not is_active(job):
                    self._patience[key].start_again()
                yield Decision(job, policy, snapshot.refusals.get(key))
            else:
                self._patience[key].start_again()
                yield Decision(job, notice=policy)
        cases.sort(key=lambda case: (not case.owed, case.submitted, case.job.metadata.key))
        well = []
        for case in cases:
            if (case.hits or case.owed or case.interrupted) and (
                found := self._rescue(snapshot, case)
            ):
                if found.size or case.hits:
                    self._patience[case.job.metadata.key].start_again()
                yield found
            else:
                well.append(case)
        for case in well:
            yield self._grow(snapshot, case)

    def _forget_the_departed(self, snapshot: Snapshot) -> None:
        for uid in self._seatings.keys() - {job.metadata.uid for job in snapshot.jobs.values()}:
            del self._seatings[uid]
        for key in self._patience.keys() - {*snapshot.jobs, *snapshot.resizes}:
            del self._patience[key]

    def _case(self, snapshot: Snapshot, job: Job, policy: Policy) -> _Case:
        key, uid = job.metadata.key, job.metadata.uid
        pods = snapshot.pods_of[key]
        own = [pod for pod in pods if pod.spec.node_name and belongs(pod, uid)]
        bound = [pod for pod in own if not pod.metadata.deletion_timestamp]
        case, seating = (
            _Case(job, policy, snapshot.records.get(key), pods, bound),
            self._seatings[uid],
        )
        for pod in own:
            seating.note(pod)
        if case.placed or job.status.succeeded:
            seating.keep_only(bound)
        case.hits = seating.hits(policy, snapshot.pool, snapshot.gone, snapshot.pods_on)
        return case

    def _rescue(self, snapshot: Snapshot, case: _Case) -> Decision | None:
        """None if no fault is in its way."""
        capacity, policy = snapshot.capacity, case.policy
        staying = [pod for pod in case.bound if pod.metadata.name not in case.hits]
        kept = {pod.metadata.uid for pod in staying}
        leaving = [pod for pod in case.pods if pod.metadata.uid not in kept]
        needed = policy.size.replicas - len(staying) - case.job.status.succeeded
        cause = listing(sorted(set(case.hits.values())))
        with capacity.without(leaving):
            spare = capacity.beside(policy, staying, needed)
        if spare is not None and (case.hits or case.owed):
            capacity.release(leaving)
            capacity.take(policy, policy.size, spare)
            case.pods = staying
            case.reserved = spare
            if not case.hits:
                return None
            message = f"{cause}. Spare capacity can replace that, so the Job keeps its size."
            states = snapshot.pool.states
            nodes = {pod.spec.node_name for pod in case.bound} & states.keys()
            if cut := sorted(node for node in nodes if states[node].cut):
                message += f" No scheduler sees links: drain {listing(cut)}."
            return case.decide(Notice("Warning" if cut else "Normal", "SpareCapacity", message))
        if spare is not None:
            return None
        with capacity.without(case.pods):
            if not (case.hits or case.owed):
                if not capacity.first_fit(policy, [policy.size], Assumption.ALL_REPAIRED):
                    return None
                cause = "faults have taken the capacity that it ran on"
            cause = cause or "the capacity that it was made for is gone"
            sizes = [size for size in policy.sizes if size <= policy.size]
            fit = capacity.first_fit(policy, sizes, Assumption.UNKNOWN_IS_HEALTHY)
            # Only a replacement may use the nodes that this Job avoids.
            barred = policy.avoided and capacity.beside(policy, (), policy.size.replicas) is None
        if fit is None:
            where = "any one SuperPod" if policy.one_superpod else "the pool"
            message = (
                f"{cause}. Not even {sizes[-1]} fit on the healthy nodes of {where}"
                " (label nodeDEnable=on), so the Job is left as it is."
            )
            return case.decide(Notice("Warning", "NoCapacity", message))
        if fit[0] == policy.size and not (case.hits or barred):
            return None
        if fit[0] == policy.size and case.record and case.record.moved_for == cause:
            message = f"{cause}. The Job was recreated for that, and the scheduler put it back."
            return case.decide(Notice("Warning", "PlacedOnFault", message))
        capacity.release(case.pods)
        capacity.take(policy, *fit)
        return case.decide(size=fit[0], cause=cause)

    def _grow(self, snapshot: Snapshot, case: _Case) -> Decision:
        policy, stabilization = case.policy, self._patience[case.job.metadata.key]
        larger = [size for size in policy.sizes if size > policy.size]
        if not larger or case.job.status.succeeded:
            return case.decide(_outside_pool(snapshot, case))
        capacity = snapshot.capacity
        capacity.release(case.pods)
        capacity.give_back(policy, policy.size, case.reserved)
        fitting = [
            size for size, _ in capacity.fitting(policy, larger, Assumption.UNKNOWN_IS_FAULTY)
        ]
        soonest = stabilization.soonest(fitting, snapshot.now)
        fit = (
            capacity.first_fit(policy, [soonest[1]], Assumption.UNKNOWN_IS_FAULTY)
            if soonest
            else None
        )
        rival = _rival_for(snapshot, case) if soonest and soonest[0] <= snapshot.now else None
        if soonest is None or fit is None or rival:
            capacity.hold(case.pods)
            capacity.take(policy, policy.size, case.reserved)
            message = (
                f"The Job keeps its size while {rival} waits, which could take its nodes"
                " during a resize."
            )
            return case.decide(Notice("Normal", "ScaleOutHeld", message) if rival else None)
        # Also while it waits, so that no other Job waits for the same capacity.
        capacity.take(policy, *fit)
        if soonest[0] > snapshot.now:
            capacity.hold(pod for pod in case.pods if pod.spec.node_name not in fit[1])
            message = (
                f"There is room for {fitting[0]}. The Job will be scaled out once that has"
                f" lasted {stabilization.delay:g}s."
            )
            return case.decide(Notice("Normal", "ScaleOutPending", message), again_at=soonest[0])
        return case.decide(size=fit[0], cause=f"there has been room for {stabilization.delay:g}s")


def _rival_for(snapshot: Snapshot, case: _Case) -> str | None:
    """One that fits only without this Job, whose pods the capacity has already released."""
    capacity, tried = snapshot.capacity, []
    for key, policy in rivals(snapshot.jobs, snapshot.pods_of, case.policy.resource):
        if key == case.job.metadata.key or key in snapshot.resizes or policy in tried:
            continue
        tried.append(policy)
        if capacity.first_fit(policy, policy.sizes, Assumption.UNKNOWN_IS_HEALTHY):
            capacity.hold(case.pods)
            fits_anyway = capacity.first_fit(policy, policy.sizes, Assumption.UNKNOWN_IS_HEALTHY)
            capacity.release(case.pods)
            if not fits_anyway:
                return key
    return None


def _outside_pool(snapshot: Snapshot, case: _Case) -> Notice | None:
    nodes = {pod.spec.node_name for pod in case.bound} - snapshot.pool.nodes.keys()
    message = f"Faults on {listing(sorted(nodes))} are not seen. Label them nodeDEnable=on."
    return Notice("Warning", "OutsidePool", message) if nodes else None

"""Which Jobs to resize. It does no I/O, and remembers only what it can do without."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from superpod.api.event import Notice
from superpod.api.pod import Pod
from superpod.api.volcano import Job
from superpod.elastic.hits import Seating
from superpod.elastic.ledger import Ledger, Outlook, Pool, Slots
from superpod.elastic.objects import belongs, job_of
from superpod.elastic.patience import Patience
from superpod.elastic.record import Landing, Record
from superpod.elastic.rivals import rivals
from superpod.elastic.settings import ElasticSettings
from superpod.elastic.sizes import Size
from superpod.elastic.terms import Terms, is_active, is_elastic, terms_of
from superpod.output.wording import listing
from superpod.scheduling.capacity import Amounts


@dataclass(frozen=True)
class Flight:
    """A resize that has been decided, and has not ended."""

    terms: Terms
    size: Size


@dataclass(frozen=True)
class View:
    """The cluster at one moment. Jobs, records and flights go by the Job's key."""

    now: float
    pool: Pool
    gone: frozenset[str]
    """Nodes that pods refer to, and that do not exist."""
    pods: Sequence[Pod]
    used: Mapping[str, Amounts]
    """By those pods, on each node."""
    jobs: Mapping[str, Job]
    records: Mapping[str, Record]
    flights: Mapping[str, Flight]
    refusals: Mapping[str, Notice]
    """Why a resize cannot be tried just now."""

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.pool, self.used)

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
    terms: Terms | None = None
    notice: Notice | None = None
    size: Size | None = None
    """To resize it to."""
    cause: str = ""
    landing: Landing | None = None
    again_at: float = math.inf


@dataclass
class _Case:
    job: Job
    terms: Terms
    record: Record | None
    pods: list[Pod]
    """With those that are ending, and those of its predecessors."""
    bound: list[Pod]
    hits: dict[str, str] = field(default_factory=dict)
    reserved: Slots = field(default_factory=dict)
    """In the ledger, for its pods that have no node."""

    @property
    def placed(self) -> bool:
        return len(self.bound) + self.job.status.succeeded >= self.terms.size.replicas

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
        landing = Landing(self.job.metadata.uid, well) if self.placed else None
        return Decision(self.job, self.terms, notice, size, cause, landing, again_at)


def settle_flights(view: View) -> dict[str, Size]:
    """Set aside what each will need. A second fault may leave it less than was decided."""
    sizes = {}
    for key in view.flights:
        view.ledger.release(view.pods_of[key])
    for key, flight in view.flights.items():
        smaller = [flight.size, *(size for size in flight.terms.ladder if size < flight.size)]
        fit = view.ledger.first_fit(flight.terms, smaller, Outlook.HOPEFUL)
        sizes[key] = fit[0] if fit else flight.size
        if fit:
            view.ledger.take(flight.terms, *fit)
    return sizes


class Planner:
    def __init__(self, settings: ElasticSettings) -> None:
        self._settings = settings
        self._seatings = defaultdict[str, Seating](Seating)
        """By the Job's uid."""
        self._patience = defaultdict[str, Patience](lambda: Patience(settings.scale_out_delay))

    def note_pod(self, job: Job, pod: Pod) -> None:
        if belongs(pod, job.metadata.uid):
            self._seatings[job.metadata.uid].note(pod)

    def resized(self, key: str, now: float, *, grew: bool) -> None:
        self._patience[key].resized(now, grew=grew)

    def start_again(self) -> None:
        """After a time in which we could not see whether capacity was steady."""
        for patience in self._patience.values():
            patience.start_again()

    def plan(self, view: View) -> Iterator[Decision]:
        """One for each elastic Job. Those in need come first, and among them the oldest."""
        self._forget_the_departed(view)
        settle_flights(view)
        cases = []
        for key, job in view.jobs.items():
            record = view.records.get(key)
            if key in view.flights or not is_elastic(job) or job.finished:
                continue
            terms = terms_of(job, record, self._settings.npu_resources)
            if isinstance(terms, Terms) and is_active(job) and key not in view.refusals:
                cases.append(self._case(view, job, terms))
            elif isinstance(terms, Terms):
                if view.pool.shaken or not is_active(job):
                    self._patience[key].start_again()
                yield Decision(job, terms, view.refusals.get(key))
            else:
                self._patience[key].start_again()
                yield Decision(job, notice=terms)
        cases.sort(key=lambda case: (not case.owed, case.submitted, case.job.metadata.key))
        well = []
        for case in cases:
            if (case.hits or case.owed or case.interrupted) and (found := self._rescue(view, case)):
                if found.size or case.hits:
                    self._patience[case.job.metadata.key].start_again()
                yield found
            else:
                well.append(case)
        for case in well:
            yield self._grow(view, case)

    def _forget_the_departed(self, view: View) -> None:
        for uid in self._seatings.keys() - {job.metadata.uid for job in view.jobs.values()}:
            del self._seatings[uid]
        for key in self._patience.keys() - {*view.jobs, *view.flights}:
            del self._patience[key]

    def _case(self, view: View, job: Job, terms: Terms) -> _Case:
        key, uid = job.metadata.key, job.metadata.uid
        pods = view.pods_of[key]
        own = [pod for pod in pods if pod.spec.node_name and belongs(pod, uid)]
        bound = [pod for pod in own if not pod.metadata.deletion_timestamp]
        case, seating = _Case(job, terms, view.records.get(key), pods, bound), self._seatings[uid]
        for pod in own:
            seating.note(pod)
        if case.placed or job.status.succeeded:
            seating.keep_only(bound)
        case.hits = seating.hits(terms, view.pool, view.gone, view.pods_on)
        return case

    def _rescue(self, view: View, case: _Case) -> Decision | None:
        """None if no fault is in its way."""
        ledger, terms = view.ledger, case.terms
        staying = [pod for pod in case.bound if pod.metadata.name not in case.hits]
        kept = {pod.metadata.uid for pod in staying}
        leaving = [pod for pod in case.pods if pod.metadata.uid not in kept]
        needed = terms.size.replicas - len(staying) - case.job.status.succeeded
        cause = listing(sorted(set(case.hits.values())))
        with ledger.without(leaving):
            spare = ledger.beside(terms, staying, needed)
        if spare is not None and (case.hits or case.owed):
            ledger.release(leaving)
            ledger.take(terms, terms.size, spare)
            case.pods = staying
            case.reserved = spare
            if not case.hits:
                return None
            message = f"{cause}. Spare capacity can replace that, so the Job keeps its size."
            states = view.pool.states
            nodes = {pod.spec.node_name for pod in case.bound} & states.keys()
            if cut := sorted(node for node in nodes if states[node].cut):
                message += f" No scheduler sees links: drain {listing(cut)}."
            return case.decide(Notice("Warning" if cut else "Normal", "SpareCapacity", message))
        if spare is not None:
            return None
        with ledger.without(case.pods):
            if not (case.hits or case.owed):
                if not ledger.first_fit(terms, [terms.size], Outlook.REPAIRED):
                    return None
                cause = "faults have taken the capacity that it ran on"
            cause = cause or "the capacity that it was made for is gone"
            sizes = [size for size in terms.ladder if size <= terms.size]
            fit = ledger.first_fit(terms, sizes, Outlook.HOPEFUL)
            # Only a replacement may use the nodes that this Job avoids.
            barred = terms.avoided and ledger.beside(terms, (), terms.size.replicas) is None
        if fit is None:
            where = "any one SuperPod" if terms.one_superpod else "the pool"
            message = (
                f"{cause}. Not even {sizes[-1]} fit on the healthy nodes of {where}"
                " (label nodeDEnable=on), so the Job is left as it is."
            )
            return case.decide(Notice("Warning", "NoCapacity", message))
        if fit[0] == terms.size and not (case.hits or barred):
            return None
        if fit[0] == terms.size and case.record and case.record.moved_for == cause:
            message = f"{cause}. The Job was recreated for that, and the scheduler put it back."
            return case.decide(Notice("Warning", "PlacedOnFault", message))
        ledger.release(case.pods)
        ledger.take(terms, *fit)
        return case.decide(size=fit[0], cause=cause)

    def _grow(self, view: View, case: _Case) -> Decision:
        terms, patience = case.terms, self._patience[case.job.metadata.key]
        larger = [size for size in terms.ladder if size > terms.size]
        if not larger or case.job.status.succeeded:
            return case.decide(_outside_pool(view, case))
        ledger = view.ledger
        ledger.release(case.pods)
        ledger.give_back(terms, terms.size, case.reserved)
        fitting = [size for size, _ in ledger.fitting(terms, larger, Outlook.SURE)]
        soonest = patience.soonest(fitting, view.now)
        fit = ledger.first_fit(terms, [soonest[1]], Outlook.SURE) if soonest else None
        rival = _rival_for(view, case) if soonest and soonest[0] <= view.now else None
        if soonest is None or fit is None or rival:
            ledger.hold(case.pods)
            ledger.take(terms, terms.size, case.reserved)
            message = (
                f"The Job keeps its size while {rival} waits, which could take its nodes"
                " during a resize."
            )
            return case.decide(Notice("Normal", "ScaleOutHeld", message) if rival else None)
        # Also while it waits, so that no other Job waits for the same capacity.
        ledger.take(terms, *fit)
        if soonest[0] > view.now:
            ledger.hold(pod for pod in case.pods if pod.spec.node_name not in fit[1])
            message = (
                f"There is room for {fitting[0]}. The Job will be scaled out once that has"
                f" lasted {patience.delay:g}s."
            )
            return case.decide(Notice("Normal", "ScaleOutPending", message), again_at=soonest[0])
        return case.decide(size=fit[0], cause=f"there has been room for {patience.delay:g}s")


def _rival_for(view: View, case: _Case) -> str | None:
    """One that fits only without this Job, whose pods the ledger has already released."""
    ledger, tried = view.ledger, []
    for key, terms in rivals(view.jobs, view.pods_of, case.terms.resource):
        if key == case.job.metadata.key or key in view.flights or terms in tried:
            continue
        tried.append(terms)
        if ledger.first_fit(terms, terms.ladder, Outlook.HOPEFUL):
            ledger.hold(case.pods)
            fits_anyway = ledger.first_fit(terms, terms.ladder, Outlook.HOPEFUL)
            ledger.release(case.pods)
            if not fits_anyway:
                return key
    return None


def _outside_pool(view: View, case: _Case) -> Notice | None:
    nodes = {pod.spec.node_name for pod in case.bound} - view.pool.nodes.keys()
    message = f"Faults on {listing(sorted(nodes))} are not seen. Label them nodeDEnable=on."
    return Notice("Warning", "OutsidePool", message) if nodes else None

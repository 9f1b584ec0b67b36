"""What the leader remembers about Jobs between decisions. A new leader can do without it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from superpod.api.event import Notice
from superpod.api.pod import Pod
from superpod.api.volcano import Job
from superpod.elastic.jobs.marks import belongs
from superpod.elastic.jobs.policy import is_active, is_elastic
from superpod.elastic.jobs.sizes import size_of
from superpod.elastic.jobs.tasks import npu_resource, training_gang, trains
from superpod.elastic.plan.snapshot import Placement
from superpod.elastic.plan.stabilization import Stabilization
from superpod.scheduling.npus import chips_of

_RETRY_REFUSED_AFTER = 60.0
# An attempt that gets as far as stopping the Job costs it a restart, so those become rarer.
_RETRY_STOPPED_AFTER, _MOST_DOUBLINGS = 300.0, 6


class Placements:
    """Remembers where each Job's pods were, because Volcano may evict them before we look."""

    def __init__(self, resources: Sequence[str]) -> None:
        self._resources = resources
        self._by_uid = defaultdict[str, dict[str, Placement]](dict)

    def note(self, job: Job, pod: Pod) -> None:
        if belongs(pod, job.metadata.uid) and trains(pod.spec, npu_resource(job, self._resources)):
            self._note(job.metadata.uid, pod)

    def _note(self, uid: str, pod: Pod) -> None:
        if pod.spec.node_name:
            self._by_uid[uid][pod.metadata.name] = Placement(pod.spec.node_name, chips_of(pod))

    def update(
        self, jobs: Mapping[str, Job], pods_of: Callable[[str], list[Pod]]
    ) -> dict[str, dict[str, Placement]]:
        """Return the placements by Job key. A Job that has all its nodes forgets earlier ones."""
        elastic = {key: job for key, job in jobs.items() if is_elastic(job)}
        for uid in self._by_uid.keys() - {job.metadata.uid for job in elastic.values()}:
            del self._by_uid[uid]
        for key, job in elastic.items():
            uid, resource = job.metadata.uid, npu_resource(job, self._resources)
            gang = training_gang(job, pods_of(key), resource)
            whole = len(gang.bound) >= size_of(job, self._resources).replicas
            if settled := is_active(job) and (whole or gang.succeeded > 0):
                self._by_uid[uid].clear()
            for pod in gang.bound if settled else gang.pods:
                self._note(uid, pod)
        return {key: dict(self._by_uid[job.metadata.uid]) for key, job in elastic.items()}


class Stabilizations:
    """Keeps each Job's `Stabilization`, by the Job's key, so that it outlives a replacement."""

    def __init__(self, delay: float) -> None:
        self.by_key: dict[str, Stabilization] = {}
        self._delay = delay

    def restart(self) -> None:
        """Call this after a time in which we could not see whether capacity was steady."""
        self.by_key = {key: state.restarted() for key, state in self.by_key.items()}

    def note_resize(self, key: str, now: float, *, grew: bool) -> None:
        before = self.by_key.get(key) or Stabilization(self._delay)
        self.by_key[key] = before.after_resize(now, grew=grew)

    def advance(self, key: str, read: Stabilization | None, new: Stabilization) -> None:
        """Store the planner's result, unless the state has changed since the planner read it."""
        if self.by_key.get(key) is read:
            self.by_key[key] = new

    def keep_only(self, keys: set[str]) -> None:
        self.by_key = {key: state for key, state in self.by_key.items() if key in keys}


class Refusals:
    """Keeps the Jobs whose resize was refused from being tried again at once, by their uid."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.notices: dict[str, Notice] = {}
        self.retry_at: dict[str, float] = {}
        self._clock = clock
        self._times_stopped = Counter[str]()

    def add(self, uid: str, notice: Notice, *, job_was_stopped: bool = False) -> None:
        delay = _RETRY_REFUSED_AFTER
        if job_was_stopped:
            delay = _RETRY_STOPPED_AFTER * 2 ** min(self._times_stopped[uid], _MOST_DOUBLINGS)
            self._times_stopped[uid] += 1
        self.notices[uid], self.retry_at[uid] = notice, self._clock() + delay

    def expire(self, jobs: Mapping[str, Job]) -> None:
        """Forget the refusals that are due, and the Jobs that are gone."""
        for uid in [uid for uid, at in self.retry_at.items() if at <= self._clock()]:
            del self.notices[uid], self.retry_at[uid]
        if self._times_stopped:
            for uid in self._times_stopped.keys() - {job.metadata.uid for job in jobs.values()}:
                del self._times_stopped[uid]

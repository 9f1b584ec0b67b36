"""What the elastic controller may do to Jobs, and where it must leave them."""

import math
from collections.abc import Iterator

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.training import capacity, jobs
from simulator.invariants.journal import Entry, Journal, now
from simulator.scenario.model import Scenario
from simulator.scenario.setup import JobSpec


class JobSafety:
    def __init__(self, cluster: InMemoryCluster, scenario: Scenario, journal: Journal) -> None:
        self.ended: set[str] = set()
        """The keys of the Jobs that have finished, or that their owners have deleted."""
        self._cluster = cluster
        self._storage = cluster.storage
        self._specs = {jobs.job_key(spec.name): spec for spec in scenario.jobs}
        self._elastic = scenario.elastic
        self._journal = journal
        self._violate = journal.violate
        self._last: dict[str, tuple[tuple[int, int], float]] = {}
        """Each Job's size, and since when."""
        self._ending_since: dict[str, float] = {}
        cluster.storage.observers.append(self._changed)

    def problems(self) -> Iterator[tuple[str, str]]:
        """Once all is calm, with the invariant that each would break."""
        records = self._records()
        for key, spec in self._specs.items():
            job, original = self._storage.objects("jobs").get(key), (spec.replicas, spec.npus)
            if job and job["metadata"].get("finalizers"):
                yield "job-restored", f"{spec.name} still has a finalizer"
            elif key in self.ended:
                if key in records:
                    yield "job-restored", f"{spec.name} has ended, and its record is still there"
            elif job is None:
                yield "job-kept", f"{spec.name} has not come back"
            elif jobs.phase_of(job) in ("Aborting", "Aborted"):
                yield "job-kept", f"{spec.name} has been stopped, and has not started again"
            elif (size := jobs.size_of(job)) != original and self._has_room(job, original):
                yield "job-restored", f"{spec.name} is {size[0]} x {size[1]}, with room for more"
            if job and key not in self.ended and (lost := self._lacking(job)):
                yield "job-owns", f"{spec.name} does not own its {lost}"
            elif job is None and key + jobs.SETTINGS[1] in self._storage.objects(jobs.SETTINGS[0]):
                yield "job-owns", f"{spec.name} is gone, and its ConfigMap is still there"

    def _lacking(self, job: Json) -> str | None:
        key, uid = jobs.job_key(job["metadata"]["name"]), job["metadata"]["uid"]
        for plural, suffix in (jobs.SETTINGS, *jobs.PLUGIN_OBJECTS):
            obj = self._storage.objects(plural).get(key + suffix)
            if obj is None or jobs.owners_of(obj) != {uid}:
                return f"{plural}/{job['metadata']['name']}{suffix}"
        return None

    def _records(self) -> dict[str, Json]:
        records = (stored["spec"] for stored in self._storage.objects("elasticrecords").values())
        return {jobs.job_key(record["name"]): record for record in records}

    def _has_room(self, job: Json, size: tuple[int, int]) -> bool:
        """With its own nodes, unless a Job that waits would get those during a resize."""

        def fits(other: Json, size: tuple[int, int], count: int) -> bool:
            groups = capacity.placements(self._cluster, other, size, without=job).values()
            return any(len(placements) >= count for placements in groups)

        for other in self._storage.objects("jobs").values():
            waiting = sum(not jobs.node_of(pod) for pod in jobs.pods_of(self._storage, other))
            rival = other is not job and jobs.phase_of(other) == "Pending" and waiting
            if rival and fits(other, jobs.size_of(other), waiting):
                return False
        return fits(job, size, size[0])

    def _changed(self, change: Change) -> None:
        if change.plural == "pods":
            self._check_pod(change)
        elif change.plural == "jobs" and change.new and not change.old:
            self._check_new(change, change.new)
        if change.plural in ("jobs", "elasticrecords") and is_client(change.actor, "elastic"):
            self._check_kept()

    def _check_kept(self) -> None:
        owed = {key for key, record in self._records().items() if record.get("resize")}
        for key in sorted(self._last.keys() - self.ended - owed):
            job = self._storage.objects("jobs").get(key)
            if job is None or jobs.is_deleted(job):
                self._violate("job-kept", f"{key} is gone, and no record holds its replacement")

    def _check_new(self, change: Change, job: Json) -> None:
        key, name, size = change.name, job["metadata"]["name"], jobs.size_of(job)
        before, since = self._last.get(key, (size, -math.inf))
        self._last[key] = size, now()
        if not is_client(change.actor, "elastic"):
            return
        self._journal.marks["resizes"] += 1
        text = f"{name} recreated as {size[0]} x {size[1]}"
        self._journal.add(Entry(now(), "write", text))
        if key in self.ended or key not in self._specs:
            self._violate("job-once", f"{key} was created, although it has ended or never was")
        elif name in map(_job_name, self._storage.objects("pods").values()):
            self._violate("job-once", f"{key} was recreated while pods of the old one were left")
        elif not _within_bounds(job, self._specs[key]):
            self._violate("job-size", f"{text}, with minAvailable {job['spec']['minAvailable']}")
        elif size > before and now() < since + self._elastic.scale_out_delay:
            self._violate("job-steady", f"{text}, only {now() - since:.0f}s after its last resize")

    def _check_pod(self, change: Change) -> None:
        pod = change.new or change.old or {}
        uid, spec = pod["metadata"]["uid"], self._specs[jobs.job_key(_job_name(pod))]
        if change.new:
            if jobs.is_deleted(pod):
                self._ending_since.setdefault(uid, now())
            return
        had = now() - self._ending_since.pop(uid, now())
        graceful = spec.fault_scheduling == "grace" and jobs.node_of(pod)
        if graceful and is_client(change.actor, "elastic") and had < self._elastic.grace_over_time:
            self._violate("job-grace", f"{change.name} was forced out after {had:.0f}s")


def _job_name(pod: Json) -> str:
    return str(pod["metadata"]["labels"]["volcano.sh/job-name"])


def _within_bounds(job: Json, spec: JobSpec) -> bool:
    replicas, npus = jobs.size_of(job)
    ladder = [n for n in (8, 4, 2, 1) if n < spec.npus] if spec.replicas == 1 else []
    least = (job["spec"]["minAvailable"], job["spec"]["tasks"][0]["minAvailable"])
    return (
        spec.min_replicas <= replicas <= spec.replicas
        and npus in (spec.npus, *ladder)
        and least == (replicas, replicas)
    )

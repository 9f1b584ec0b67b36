"""Checks what the elastic controller does to Jobs, and the state in which it leaves them."""

import math
from collections.abc import Iterator

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.training import ascend, jobs, quota
from simulator.invariants.history import Timeline
from simulator.invariants.job_manifests import mistakes_of
from simulator.invariants.job_sizes import JobSizeOracle
from simulator.invariants.journal import Entry, Journal, now
from simulator.invariants.outages import Outages
from simulator.scenario.model import Scenario


class JobSafety:
    def __init__(self, cluster: InMemoryCluster, scenario: Scenario, journal: Journal) -> None:
        self.ended: set[str] = set()
        """These are the keys of the Jobs that have finished, or that their owners have deleted."""
        self._cluster = cluster
        self._storage = cluster.storage
        self._specs = {jobs.job_key(spec.name): spec for spec in scenario.jobs}
        self._elastic = scenario.elastic
        self._journal = journal
        self._violate = journal.violate
        self._last: dict[str, tuple[jobs.Size, float]] = {}
        """This has each Job's present size, and the time at which it got that size."""
        self._ending_since: dict[str, float] = {}
        self._quota = Timeline(math.inf)
        self._recovery = Outages(scenario).recovery
        cluster.storage.observers.append(self._changed)

    def problems(self) -> Iterator[tuple[str, str]]:
        """Yield what is wrong with the Jobs' final state, with the invariant that each breaks."""
        records = self._records()
        for key, spec in self._specs.items():
            job = jobs.all_jobs(self._storage).get(key)
            if job and job["metadata"].get("finalizers"):
                yield "job-restored", f"{spec.name} still has a finalizer"
            elif key in self.ended:
                if key in records:
                    yield "job-restored", f"{spec.name} has ended, and its record is still there"
            elif job is None:
                yield "job-kept", f"{spec.name} has not come back"
            elif jobs.phase_of(job) in ("Completed", "Failed"):
                yield "job-kept", f"{spec.name} has ended as {jobs.phase_of(job)} before its time"
            elif jobs.phase_of(job) in ("Aborting", "Aborted") or self._is_held(job):
                yield "job-kept", f"{spec.name} has been stopped, and has not started again"
            elif larger := JobSizeOracle(self._cluster, job, spec).size_to_grow_to():
                sizes = "{} x {}, with room for {} x {}".format(*jobs.size_of(job), *larger)
                yield "job-restored", f"{spec.name} is {sizes}"
            if job and key not in self.ended and (lost := self._lacking(job)):
                yield "job-owns", f"{spec.name} does not own its {lost}"
            elif job is None and key + jobs.SETTINGS[1] in self._storage.objects(jobs.SETTINGS[0]):
                yield "job-owns", f"{spec.name} is gone, and its ConfigMap is still there"

    def _is_held(self, job: Json) -> bool:
        group = self._storage.objects("podgroups").get(jobs.key_of(job) + ascend.group_suffix(job))
        return group is not None and group["spec"]["queue"] != jobs.QUEUE

    def _lacking(self, job: Json) -> str | None:
        key, uid = jobs.job_key(job["metadata"]["name"]), job["metadata"]["uid"]
        names = ascend.framework_of(job)
        made = [("services", ascend.service_suffix(job))] if names else jobs.PLUGIN_OBJECTS
        for plural, suffix in (jobs.SETTINGS, *made):
            obj = self._storage.objects(plural).get(key + suffix)
            if obj is None or jobs.owners_of(obj) != {uid}:
                return f"{plural}/{job['metadata']['name']}{suffix}"
        if names and obj:
            pods = jobs.pods_of(self._storage, job)
            given = (v for pod in pods for v in pod["spec"]["containers"][0]["env"] if "value" in v)
            addresses = {v["value"] for v in given if v["name"] == names.address}
            if stale := addresses - {obj["spec"]["clusterIP"]}:
                return f"Service at {min(stale)}, where its pods look for their leader"
        return None

    def _records(self) -> dict[str, Json]:
        records = (stored["spec"] for stored in self._storage.objects("elasticrecords").values())
        return {jobs.job_key(record["name"]): record for record in records}

    def _changed(self, change: Change) -> None:
        if change.plural == "pods" and jobs.job_name_of(change.new or change.old or {}):
            self._check_pod(change)
        elif change.plural in jobs.PLURALS and change.new and not change.old:
            self._check_new(change, change.new)
        elif change.plural == quota.PLURAL:
            self._quota.set(quota.limit(self._storage))
        if change.plural in (*jobs.PLURALS, "elasticrecords") and is_client(
            change.actor, "elastic"
        ):
            self._check_kept()

    def _check_kept(self) -> None:
        owed = {key for key, record in self._records().items() if record.get("resize")}
        for key in sorted(self._last.keys() - self.ended - owed):
            job = jobs.all_jobs(self._storage).get(key)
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
        elif name in map(jobs.job_name_of, self._storage.objects("pods").values()):
            self._violate("job-once", f"{key} was recreated while pods of the old one were left")
        elif mistake := next(mistakes_of(job, self._specs[key]), None):
            self._violate("job-size", f"{text}, {mistake}")
        elif size > before and now() < since + self._elastic.scale_out_delay:
            self._violate("job-steady", f"{text}, only {now() - since:.0f}s after its last resize")
        elif size > before and math.prod(size) > max(self._quota.between(since - self._recovery)):
            self._violate("job-quota", f"{text}, with a quota of {self._quota.latest} NPUs")

    def _check_pod(self, change: Change) -> None:
        pod = change.new or change.old or {}
        uid, spec = pod["metadata"]["uid"], self._specs[jobs.job_key(jobs.job_name_of(pod))]
        if change.new:
            if jobs.is_deleted(pod):
                self._ending_since.setdefault(uid, now())
            return
        had = now() - self._ending_since.pop(uid, now())
        graceful = spec.fault_scheduling == "grace" and jobs.node_of(pod)
        if graceful and is_client(change.actor, "elastic") and had < self._elastic.grace_over_time:
            self._violate("job-grace", f"{change.name} was forced out after {had:.0f}s")

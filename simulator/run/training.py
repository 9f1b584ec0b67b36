"""Runs a scenario's Jobs and the elastic controller, and carries out the steps that act on them."""

import asyncio
from collections.abc import Callable

from simulator.cluster.apiserver.errors import StatusError
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.training import jobs, quota
from simulator.cluster.training.admission_policy import guard_replacement
from simulator.cluster.training.devices import grace_configmap, put
from simulator.cluster.training.volcano import Volcano
from simulator.invariants.job_rescue import JobRescue
from simulator.invariants.jobs import JobSafety
from simulator.invariants.journal import Journal, now
from simulator.invariants.outages import Outages
from simulator.run.job_losses import JobLosses
from simulator.run.replicas import ElasticReplicas
from simulator.run.result import JobChange, JobState
from simulator.scenario.model import Scenario
from simulator.scenario.target import NoEffectError
from superpod.elastic.plan.planner import FORCING_TIME

_POLL = 10.0
# A Job that has relapsed waits for at most this many scale-out delays. The margin is for all else.
_DELAYS, _MARGIN = 16, 300.0


class Training:
    def __init__(self, scenario: Scenario, cluster: InMemoryCluster, journal: Journal) -> None:
        self._scenario = scenario
        self._cluster = cluster
        self._storage = cluster.storage
        self._journal = journal
        self._safety = JobSafety(cluster, scenario, journal)
        self._volcano = Volcano(cluster, scenario.elastic.grace_over_time)
        self._volcano.has_plugin = scenario.elastic.ascend_plugin
        self._outages = Outages(scenario)
        self.rescue = JobRescue(cluster, scenario, journal)
        self.replicas = ElasticReplicas(cluster, scenario, journal, self._outages)
        self.changes: list[JobChange] = []
        self.losses = JobLosses(cluster, scenario.jobs, self._safety.ended)
        cluster.storage.observers.append(self._note_job)

    def _note_job(self, change: Change) -> None:
        if change.plural not in jobs.PLURALS or not (job := change.new or change.old):
            return
        before, after = (jobs.phase_of(obj) if obj else None for obj in (change.old, change.new))
        if before != after:
            name = job["metadata"]["name"]
            self.changes.append(JobChange(now(), name, after, *jobs.size_of(job)))
            self.losses.observe()

    def start(self) -> None:
        self._cluster.install_gang_crds()
        self._cluster.install_crd("elasticrecords")
        if any(spec.kind == "AscendJob" for spec in self._scenario.jobs):
            self._cluster.install_crd("ascendjobs")
        self._storage.delete_admission = guard_replacement
        grace, plugin = self._scenario.elastic.grace_over_time, self._volcano.has_plugin
        put(self._storage, grace_configmap(grace, ascend_plugin=plugin))
        for spec in self._scenario.jobs:
            manifest, (plural, suffix) = spec.manifest(), jobs.SETTINGS
            job = self._storage.create(jobs.plural_of(manifest), manifest)
            self._storage.create(plural, {"metadata": jobs.owned_by(job, suffix), "data": {}})
        self.replicas.start(self._scenario.elastic.replicas)

    def close(self) -> None:
        self.replicas.close()
        self._volcano.close()

    def delete(self, name: str) -> None:
        if (job := jobs.all_jobs(self._storage).get(key := jobs.job_key(name))) is None:
            raise NoEffectError("there is no such Job at this moment")
        try:
            self._storage.delete(jobs.plural_of(job), key)
        except StatusError as error:
            raise NoEffectError(str(error)) from None
        self._safety.ended.add(key)

    def evict(self, node: str) -> None:
        for key, pod in list(self._storage.objects("pods").items()):
            if jobs.node_of(pod) == node and jobs.owner_of(pod):
                self._storage.delete("pods", key)

    def set_quota(self, npus: int | None) -> None:
        storage = self._storage
        exists = quota.KEY in storage.objects(quota.PLURAL)
        if npus is not None:
            (storage.update if exists else storage.create)(quota.PLURAL, quota.quota_object(npus))
        elif exists:
            storage.delete(quota.PLURAL, quota.KEY)

    def slow_collector(self, delay: float) -> Callable[[], None]:
        collector = self._volcano.collector
        collector.delay = delay
        return lambda: setattr(collector, "delay", 0.0)

    def finish(self, name: str) -> None:
        job = jobs.all_jobs(self._storage).get(jobs.job_key(name))
        pods = jobs.pods_of(self._storage, job) if job else []
        if job is None or jobs.phase_of(job) != "Running" or any(map(jobs.is_deleted, pods)):
            raise NoEffectError("the Job is not running at this moment")
        self._safety.ended.add(jobs.job_key(name))
        for pod in pods:
            ended = pod | {"status": {"phase": "Succeeded"}}
            self._storage.update("pods", ended, "kubelet", status=True)
        if not jobs.is_ascend_job(job):
            self._volcano.set_phase(job, "Completed")

    async def watch_rescues(self, is_impaired: Callable[[], bool]) -> None:
        """Check `job-rescued` regularly. No time counts while a daemon or the API is impaired."""
        while True:
            await asyncio.sleep(_POLL)
            if is_impaired() or self._outages.ongoing:
                self.rescue.restart_clocks()
            else:
                self.rescue.check()

    async def await_convergence(self) -> None:
        """Wait until every Job is in its final state, and report one that is not in time.

        The time allowed grows with the Jobs, because one may have to wait for another to make room.
        """
        spec = self._scenario.elastic
        each = _DELAYS * spec.scale_out_delay + 2 * spec.grace_over_time + spec.not_ready_delay
        each += 0 if spec.ascend_plugin else FORCING_TIME
        deadline = now() + (each + _MARGIN) * len(self._scenario.jobs)
        while not self._journal.violations:
            problem = next(self._safety.problems(), None)
            if problem and now() >= deadline:
                self._journal.violate(*problem)
            elif not (problem or self.rescue.check()):
                return
            elif now() >= deadline + self.rescue.limit:
                self._journal.violate("job-rescued", "the Jobs keep needing new rescues")
            await asyncio.sleep(_POLL)

    def states(self) -> list[JobState]:
        return [
            JobState(
                job["metadata"]["name"],
                jobs.phase_of(job),
                *jobs.size_of(job),
                sorted({jobs.node_of(pod) for pod in jobs.pods_of(self._storage, job)} - {""}),
            )
            for _, job in sorted(jobs.all_jobs(self._storage).items())
        ]

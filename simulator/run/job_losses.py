"""Adds up the time for which each Job of a run could not work at its full size and speed."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.training import capacity, jobs
from simulator.invariants.journal import now
from simulator.run.result import JobLoss
from simulator.scenario.job_spec import JobSpec

_State = Literal["well", "stopped", "on faults", "shrunk"]


class JobLosses:
    def __init__(
        self, cluster: InMemoryCluster, specs: Sequence[JobSpec], ended: Collection[str]
    ) -> None:
        """`ended` comes to have the keys of the Jobs that have finished, or that a user deleted."""
        self._cluster = cluster
        self._specs = specs
        self._ended = ended
        self._states: dict[str, _State] = {}
        self._since = 0.0
        self._seconds = defaultdict[tuple[str, _State], float](float)
        self._started = set[str]()

    def observe(self) -> None:
        """Call this after each step, and whenever the phase of a Job has changed."""
        for name, state in self._states.items():
            self._seconds[name, state] += now() - self._since
        self._since, storage = now(), self._cluster.storage
        stored, pods = jobs.all_jobs(storage), defaultdict[str | None, list[Json]](list)
        for pod in storage.objects("pods").values():
            if jobs.node_of(pod) and jobs.npus_of(pod):
                pods[jobs.owner_of(pod)].append(pod)
        for spec in self._specs:
            job = stored.get(key := jobs.job_key(spec.name))
            if key in self._ended:
                self._states[spec.name] = "well"
            elif job and jobs.phase_of(job) == "Running":
                self._started.add(spec.name)
                self._states[spec.name] = self._running(spec, job, pods[job["metadata"]["uid"]])
            else:
                self._states[spec.name] = "stopped"

    def _running(self, spec: JobSpec, job: Json, pods: list[Json]) -> _State:
        fabric, (replicas, npus) = self._cluster.fabric, jobs.size_of(job)
        servers = []
        for pod in pods:
            server = fabric.servers.get(jobs.node_of(pod))
            if not (server and jobs.chips_of(pod) <= capacity.schedulable_chips(server, replicas)):
                return "on faults"
            servers.append(server)
        if capacity.on_broken_fabric(fabric, servers):
            return "on faults"
        return "shrunk" if replicas * npus < spec.replicas * spec.npus else "well"

    def totals(self) -> list[JobLoss]:
        self.observe()
        return [
            JobLoss(
                name,
                name in self._started,
                stopped=round(self._seconds[name, "stopped"]),
                on_faults=round(self._seconds[name, "on faults"]),
                shrunk=round(self._seconds[name, "shrunk"]),
            )
            for name in sorted(self._states)
        ]

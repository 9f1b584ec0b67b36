"""Checks `job-rescued`: a Job that faults have stopped, and that has room, soon works again."""

from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.training import jobs
from simulator.invariants.job_sizes import JobSizeOracle
from simulator.invariants.journal import Journal, now
from simulator.invariants.outages import Outages
from simulator.scenario.setup import Setup
from superpod.elastic.plan.planner import FORCING_TIME
from superpod.elastic.settings import ElasticSettings

# Beyond the pods' grace time, one resize and the scheduling after it take at most this long.
_RESIZE_TIME = 60.0


class JobRescue:
    """Tracks how long each Job has needed a rescue that was possible."""

    def __init__(self, cluster: InMemoryCluster, setup: Setup, journal: Journal) -> None:
        agent, elastic = setup.agent, setup.elastic
        link_lost = agent.topology_interval + 2 * agent.interval + elastic.not_ready_delay
        noticing = Outages(setup).recovery + max(link_lost, ElasticSettings.recovery_delay)
        noticing += 0 if elastic.ascend_plugin else FORCING_TIME
        # A Job may have to wait until each of the others has been resized.
        self.limit = noticing + len(setup.jobs) * (elastic.grace_over_time + _RESIZE_TIME)
        self._cluster = cluster
        self._violate = journal.violate
        self._specs = {jobs.job_key(spec.name): spec for spec in setup.jobs}
        self._last_nodes: dict[str, list[str]] = {}
        """For each Job that has run, this has the nodes that it last ran on."""
        self._needed_since: dict[str, float] = {}
        cluster.storage.observers.append(self._changed)

    def restart_clocks(self) -> None:
        """Give every Job the whole time again, because a new fault may have delayed its rescue."""
        self._needed_since.clear()

    def check(self) -> bool:
        """Report each rescue that is overdue, and tell whether any is still awaited."""
        before, self._needed_since = self._needed_since, {}
        for key, job in jobs.all_jobs(self._cluster.storage).items():
            if key not in self._last_nodes or jobs.phase_of(job) == "Completed":
                continue
            oracle = JobSizeOracle(self._cluster, job, self._specs[key])
            if size := oracle.size_to_rescue(self._last_nodes[key]):
                since = self._needed_since[key] = before.get(key, now())
                if now() > since + self.limit:
                    del self._needed_since[key]
                    waited = f"{self._specs[key].name} has not worked for {now() - since:.0f}s"
                    self._violate("job-rescued", f"{waited}, with room for {size[0]} x {size[1]}")
        return bool(self._needed_since)

    def _changed(self, change: Change) -> None:
        if change.plural in jobs.PLURALS and change.new and jobs.phase_of(change.new) == "Running":
            pods = jobs.bound_pods(self._cluster.storage, change.new)
            self._last_nodes[change.name] = list(map(jobs.node_of, pods))

"""The metrics of elastic training."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import Counter, Gauge
from prometheus_client.core import GaugeMetricFamily

from superpod.elastic.health.monitor import NodeState
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.record import Record
from superpod.runtime.metrics import new_registry

_JOB = ["job_namespace", "job_name"]


class ElasticMetrics:
    """Also a collector, of what the leader found when it last decided."""

    def __init__(
        self, leading: Callable[[], bool], records: Mapping[str, Record], now: Callable[[], float]
    ) -> None:
        self.registry = new_registry()
        self.decisions = Counter(
            "superpod_elastic_decisions",
            "Decisions about Jobs, by the reason of their Event.",
            ["reason"],
            registry=self.registry,
        )
        self.errors = Counter(
            "superpod_elastic_errors", "Steps that failed and were retried.", registry=self.registry
        )
        self.events = Counter(
            "superpod_elastic_events",
            "Kubernetes Events, by result: ok, error or dropped.",
            ["result"],
            registry=self.registry,
        )
        self.old_records = Gauge(
            "superpod_elastic_records_not_imported",
            "Records of version 1 that wait for an administrator.",
            registry=self.registry,
        )
        self.states: Mapping[str, NodeState] = {}
        self.jobs: Mapping[str, Policy] = {}
        self._leading = leading
        self._records = records
        self._now = now
        self.registry.register(self)

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily(
            "superpod_elastic_leader", "1 if this replica decides, else 0.", value=self._leading()
        )
        if not self._leading():
            return
        nodes = GaugeMetricFamily("superpod_elastic_nodes", "Nodes of the pool.", labels=["health"])
        found = [_health(state) for state in self.states.values()]
        for health in ("healthy", "degraded", "faulty", "unknown"):
            nodes.add_metric([health], found.count(health))
        replicas, npus = (
            GaugeMetricFamily(name, text, labels=[*_JOB, "size"])
            for name, text in (
                ("superpod_elastic_job_replicas", "A Job's pods: current or original."),
                ("superpod_elastic_job_npus", "A Job's NPUs in all: current or original."),
            )
        )
        for key, policy in sorted(self.jobs.items()):
            for which, size in (("current", policy.size), ("original", policy.original)):
                replicas.add_metric([*key.split("/"), which], size.replicas)
                npus.add_metric([*key.split("/"), which], size.replicas * size.npus)
        overdue = GaugeMetricFamily(
            "superpod_elastic_resize_overdue_seconds",
            "For each resize under way, its age beyond the pods' grace time.",
            labels=_JOB,
        )
        for record in self._records.values():
            if resize := record.resize:
                age = self._now() - resize.started.timestamp() - resize.grace_seconds
                overdue.add_metric([record.namespace, record.name], max(0, round(age)))
        yield from (nodes, replicas, npus, overdue)


def _health(state: NodeState) -> str:
    if state.fault:
        return "faulty"
    return "unknown" if state.unknown else "healthy" if state == NodeState() else "degraded"

"""The metrics of elastic training."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from prometheus_client import Counter, Gauge
from prometheus_client.core import GaugeMetricFamily

from superpod.elastic.health.monitor import NodeState
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.record import Record
from superpod.elastic.kinds import split_key
from superpod.kube.manager import Manager

T = TypeVar("T")

_JOB = ["job_namespace", "job_name"]


class ElasticMetrics:
    """Holds the counters, and collects what the leader found when it last decided."""

    def __init__(self, manager: Manager, records: Mapping[str, Record]) -> None:
        registry = manager.registry
        self.decisions = Counter(
            "superpod_elastic_decisions",
            "Decisions about Jobs, by the reason of their Event.",
            ["reason"],
            registry=registry,
        )
        self.errors = Counter(
            "superpod_elastic_errors", "Steps that failed and were retried.", registry=registry
        )
        self.old_records = Gauge(
            "superpod_elastic_records_not_imported",
            "Records of version 1 that wait for an administrator.",
            registry=registry,
        )
        self.states: Mapping[str, NodeState] = {}
        self.jobs: Mapping[str, Policy] = {}
        self._leading = manager.is_leader
        self._records = records
        self._now = manager.env.now
        registry.register(self)

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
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
        for labels, policy in sorted(_by_name(self.jobs).items()):
            for which, size in (("current", policy.size), ("original", policy.original)):
                replicas.add_metric([*labels, which], size.replicas)
                npus.add_metric([*labels, which], size.replicas * size.npus)
        overdue = GaugeMetricFamily(
            "superpod_elastic_resize_overdue_seconds",
            "For each resize under way, its age beyond the pods' grace time.",
            labels=_JOB,
        )
        resizes = {record.key: record.resize for record in self._records.values() if record.resize}
        for labels, resize in _by_name(resizes).items():
            age = self._now() - resize.started.timestamp() - resize.grace_seconds
            overdue.add_metric(labels, max(0, round(age)))
        yield from (nodes, replicas, npus, overdue)


def _by_name(by_key: Mapping[str, T]) -> dict[tuple[str, str], T]:
    """Index by namespace and name. An AscendJob with a Volcano Job's name never runs anyway."""
    return {split_key(key)[1:]: by_key[key] for key in sorted(by_key, reverse=True)}


def _health(state: NodeState) -> str:
    if state.fault:
        return "faulty"
    return "unknown" if state.unknown else "healthy" if state == NodeState() else "degraded"

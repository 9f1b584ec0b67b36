"""Metrics about each SuperPod, counted from the caches at each scrape."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily

from superpod.api.names import Pair
from superpod.api.superpod import SuperPod
from superpod.controller.caches import Caches
from superpod.controller.largest_gangs import LargestGangs
from superpod.controller.quarantine_metrics import quarantine_metrics
from superpod.controller.settings import ControllerSettings
from superpod.controller.workloads import Workloads
from superpod.kube.manager import Manager
from superpod.output.text import one_line
from superpod.topology.open_nodes import open_nodes


class SuperPodMetrics:
    """A Prometheus collector. Only the leader reports, and only from caches that are current."""

    def __init__(
        self,
        manager: Manager,
        caches: Caches,
        workloads: Workloads,
        settings: ControllerSettings,
        unassigned: Callable[[], int | None],
    ) -> None:
        self._caches = caches
        self._leading = manager.is_leader
        self._unassigned = unassigned
        self._workloads = workloads
        self._gangs = LargestGangs(caches.inputs, lambda: manager.env.now() - settings.stale_after)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        caches, count = self._caches, self._unassigned()
        if self._leading() and count is not None:
            about = "Nodes that are in no SuperPod."
            yield GaugeMetricFamily("superpod_controller_unassigned_nodes", about, value=count)
        if not (self._leading() and caches.nodes.current and caches.superpods.current):
            return
        superpods = {
            one_line(superpod.spec.super_pod_id): superpod
            for name, superpod in sorted(caches.superpods.items.items())
            # A stray copy, which is about to be deleted, would repeat the series.
            if superpod.spec and Pair.of_id(superpod.spec.super_pod_id).superpod == name
        }
        yield from self._capacity(superpods)
        yield from _health(superpods)
        # The limit follows from the members, which a new leader has yet to work out.
        if count is not None:
            yield from quarantine_metrics(caches, superpods)

    def _capacity(self, superpods: Mapping[str, SuperPod]) -> Iterator[GaugeMetricFamily]:
        size = _gauge("superpod_nodes", "Members of the SuperPod.")
        usable = _gauge("superpod_usable_nodes", "Members that are Ready and not cordoned.")
        free = _gauge("superpod_free_nodes", "Usable members with only DaemonSet and static pods.")
        gang = _gauge(
            "superpod_largest_gang_nodes",
            "The most usable, untainted members that can all reach each other.",
        )
        free_gang = _gauge(
            "superpod_largest_free_gang_nodes",
            "The most free, untainted members that can all reach each other.",
        )
        is_free, has_pods = self._workloads.is_free, self._workloads.pods.current
        self._gangs.begin_scrape()
        for name, superpod in superpods.items():
            members = set(superpod.node_names)
            nodes = list(filter(None, map(self._caches.nodes.items.get, members)))
            ready, opened = [n.metadata.name for n in nodes if n.usable], open_nodes(nodes)
            size.add_metric([name], len(members))
            usable.add_metric([name], len(ready))
            if has_pods:
                free.add_metric([name], sum(map(is_free, ready)))
            if self._caches.reports.current:
                gang.add_metric([name], self._gangs.among(opened, superpod))
            if has_pods and self._caches.reports.current:
                idle = list(filter(is_free, opened))
                free_gang.add_metric([name], self._gangs.among(idle, superpod))
        yield from (size, usable, free, gang, free_gang)


def _health(superpods: Mapping[str, SuperPod]) -> Iterator[GaugeMetricFamily]:
    conditions = _gauge(
        "superpod_condition", "1 for the state of each condition.", "type", "status", "reason"
    )
    faults = _gauge(
        "superpod_fault_start_time_seconds", "When each open fault began.", "reason", "nodes"
    )
    for name, superpod in superpods.items():
        for kind, state in {one_line(c.type): c for c in superpod.status.conditions}.items():
            conditions.add_metric([name, kind, state.status, one_line(state.reason)], 1)
        starts = {
            (one_line(fault.reason), one_line(",".join(fault.nodes))): fault.since
            for fault in superpod.status.open_faults
        }
        for labels, since in starts.items():
            faults.add_metric([name, *labels], since.timestamp())
    yield from (conditions, faults)


def _gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(name, description, labels=["superpod_name", *labels])

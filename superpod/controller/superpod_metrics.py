"""Metrics about each SuperPod, counted from the caches at each scrape."""

from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily

from superpod.api.names import Pair
from superpod.controller.caches import Caches
from superpod.controller.workloads import Workloads
from superpod.kube.manager import Manager
from superpod.output.text import one_line


class SuperPodMetrics:
    """A Prometheus collector. Only the leader reports, and only from caches that are current."""

    def __init__(
        self,
        manager: Manager,
        caches: Caches,
        workloads: Workloads,
        unassigned: Callable[[], int | None],
    ) -> None:
        self._caches = caches
        self._leading = manager.is_leader
        self._unassigned = unassigned
        self._workloads = workloads

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if self._leading() and (count := self._unassigned()) is not None:
            about = "Nodes that are in no SuperPod."
            yield GaugeMetricFamily("superpod_controller_unassigned_nodes", about, value=count)
        caches = self._caches
        if not (self._leading() and caches.nodes.current and caches.superpods.current):
            return
        size = _gauge("superpod_nodes", "Members of the SuperPod.")
        usable = _gauge("superpod_usable_nodes", "Members that are Ready and not cordoned.")
        free = _gauge("superpod_free_nodes", "Usable members with only DaemonSet and static pods.")
        conditions = _gauge(
            "superpod_condition", "1 for the state of each condition.", "type", "status", "reason"
        )
        faults = _gauge(
            "superpod_fault_start_time_seconds", "When each open fault began.", "reason", "nodes"
        )
        for name, superpod in sorted(caches.superpods.items.items()):
            # A stray copy, which is about to be deleted, would repeat the series.
            if not superpod.spec or Pair.of_id(superpod.spec.super_pod_id).superpod != name:
                continue
            key, members = [one_line(superpod.spec.super_pod_id)], set(superpod.node_names)
            ready = [n for n in members if (node := caches.nodes.items.get(n)) and node.usable]
            size.add_metric(key, len(members))
            usable.add_metric(key, len(ready))
            free.add_metric(key, sum(map(self._workloads.is_free, ready)))
            for kind, state in {one_line(c.type): c for c in superpod.status.conditions}.items():
                conditions.add_metric([*key, kind, state.status, one_line(state.reason)], 1)
            starts = {
                (one_line(fault.reason), one_line(",".join(fault.nodes))): fault.since
                for fault in superpod.status.open_faults
            }
            for labels, since in starts.items():
                faults.add_metric([*key, *labels], since.timestamp())
        yield from (size, usable, conditions, faults)
        if self._workloads.current:
            yield free


def _gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(name, description, labels=["superpod_name", *labels])

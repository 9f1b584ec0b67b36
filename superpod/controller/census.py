"""Metrics about each SuperPod, counted from the caches at each scrape."""

from collections import Counter
from collections.abc import Callable, Iterator
from random import Random

from prometheus_client.core import GaugeMetricFamily

from superpod.api.names import Pair
from superpod.api.pod import NOT_ENDED, Occupant
from superpod.api.resources import OCCUPANTS
from superpod.controller.caches import Caches
from superpod.controller.settings import ControllerSettings
from superpod.kube.api import Api
from superpod.kube.informer import Informer
from superpod.output.text import one_line


class Census:
    """A collector. Only the leader reports, and only from caches that are current."""

    def __init__(
        self,
        api: Api,
        caches: Caches,
        settings: ControllerSettings,
        random: Random,
        leading: Callable[[], bool],
    ) -> None:
        self._caches = caches
        self._leading = leading
        self._workloads = Counter[str]()
        self._pods: Informer[Occupant] | None = None
        if settings.capacity_metrics:
            self._pods = Informer(
                api,
                OCCUPANTS,
                random,
                selector={"fieldSelector": f"spec.nodeName!=,{NOT_ENDED}"},
                watch_timeout=settings.watch_timeout,
                on_change=self._pod_changed,
            )

    async def run(self) -> None:
        if self._pods:
            await self._pods.run()

    def _pod_changed(self, old: Occupant | None, new: Occupant | None) -> None:
        for pod, step in ((old, -1), (new, 1)):
            if pod and pod.is_workload:
                self._workloads[pod.spec.node_name] += step
                if not self._workloads[pod.spec.node_name]:
                    del self._workloads[pod.spec.node_name]

    def collect(self) -> Iterator[GaugeMetricFamily]:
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
            free.add_metric(key, sum(node not in self._workloads for node in ready))
            for kind, state in {one_line(c.type): c for c in superpod.status.conditions}.items():
                conditions.add_metric([*key, kind, state.status, one_line(state.reason)], 1)
            starts = {
                (one_line(fault.reason), one_line(",".join(fault.nodes))): fault.since
                for fault in superpod.status.open_faults
            }
            for labels, since in starts.items():
                faults.add_metric([*key, *labels], since.timestamp())
        yield from (size, usable, conditions, faults)
        if self._pods and self._pods.current:
            yield free


def _gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(name, description, labels=["superpod_name", *labels])

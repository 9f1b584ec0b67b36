"""Keeps a watch of gangs running while HyperNodes are kept, and serves its metrics."""

from collections.abc import Iterator
from functools import partial

from prometheus_client.core import GaugeMetricFamily

from superpod.controller.caches import Caches
from superpod.controller.gangs.metrics import gang_metrics
from superpod.controller.gangs.watch import GangWatch
from superpod.controller.on_demand import run_on_demand
from superpod.controller.settings import ControllerSettings
from superpod.controller.workloads import Workloads
from superpod.kube.manager import Manager


class Gangs:
    """The leader calls `run`. This is also a Prometheus collector."""

    def __init__(
        self, manager: Manager, caches: Caches, workloads: Workloads, settings: ControllerSettings
    ) -> None:
        self._caches = caches
        self._leading = manager.is_leader
        self._new_watch = partial(GangWatch, manager, caches, workloads, settings)
        self._watch: GangWatch | None = None

    async def run(self) -> None:
        await run_on_demand(self._run, lambda: bool(self._caches.choices.linkage), self._caches)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if self._watch and self._leading():
            yield from gang_metrics(self._watch)

    async def _run(self) -> None:
        self._watch = self._new_watch()
        try:
            await self._watch.run()
        finally:
            self._watch = None

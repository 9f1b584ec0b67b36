"""The controller's one cache of Pods, which is filled only while something needs it."""

from superpod.api.pod import NOT_ENDED
from superpod.api.resources import PODS
from superpod.controller.caches import Caches
from superpod.controller.on_demand import run_on_demand
from superpod.controller.settings import ControllerSettings
from superpod.controller.trimming import trim_pod
from superpod.kube.informer import Informer
from superpod.kube.manager import Manager
from superpod.scheduling.capacity import Occupancy


class Workloads:
    """Serves the watch of gangs, the choice of nodes for quarantine, and the capacity metrics."""

    def __init__(self, manager: Manager, caches: Caches, settings: ControllerSettings) -> None:
        self._choices = caches.choices
        self._always = settings.capacity_metrics
        self._occupancy = Occupancy()
        # It is not among the manager's informers, so nothing waits for it, and a new leader does
        # not list it again. A Pod that is a moment out of date does no harm.
        self.pods = Informer(
            manager.api,
            PODS.trimmed(trim_pod),
            manager.env.random,
            selector={"fieldSelector": NOT_ENDED},
            optional=not self._always,
            watch_timeout=settings.watch_timeout,
            on_change=self._occupancy.pod_changed,
        )
        manager.add_task(lambda: run_on_demand(self._watch, self._wanted, caches))

    def is_free(self, node: str) -> bool:
        """Tell whether the node is not known to run any pod but DaemonSet and static pods."""
        return self._occupancy.is_free(node)

    def _wanted(self) -> bool:
        choices = self._choices
        return self._always or bool(choices.linkage) or choices.quarantine in ("on", "dry-run")

    async def _watch(self) -> None:
        try:
            await self.pods.run()
        finally:
            self.pods.forget()

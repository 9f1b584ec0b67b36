"""Tracks which nodes run workloads."""

from superpod.api.pod import NOT_ENDED, Occupant
from superpod.api.resources import OCCUPANTS
from superpod.controller.caches import Caches
from superpod.controller.settings import ControllerSettings
from superpod.kube.informer import Informer
from superpod.kube.manager import Manager
from superpod.scheduling.capacity import Occupancy


class Workloads:
    def __init__(self, manager: Manager, caches: Caches, settings: ControllerSettings) -> None:
        self._caches = caches
        self._occupancy = Occupancy()
        self._pods: Informer[Occupant] | None = None
        if settings.capacity_metrics:
            # No write depends on Pods, so a new leader need not list them again.
            self._pods = Informer(
                manager.api,
                OCCUPANTS,
                manager.env.random,
                selector={"fieldSelector": f"spec.nodeName!=,{NOT_ENDED}"},
                watch_timeout=settings.watch_timeout,
                on_change=self._occupancy.pod_changed,
            )
            manager.add_task(self._pods.run)

    @property
    def current(self) -> bool:
        return bool(self._pods and self._pods.current)

    def is_free(self, node: str) -> bool:
        return self._occupancy.is_free(node)

"""Builds the daemon of `superpod controller` on the Manager."""

from superpod.api.names import CONTROLLER_LEASE, MANAGER
from superpod.controller.caches import Caches
from superpod.controller.gangs.service import Gangs
from superpod.controller.metrics import ControllerMetrics
from superpod.controller.reconciler import Reconciler
from superpod.controller.settings import ControllerSettings
from superpod.controller.superpod_metrics import SuperPodMetrics
from superpod.controller.workloads import Workloads
from superpod.kube.manager import Manager
from superpod.kube.transport import Transport
from superpod.runtime.environment import Environment


class Controller(Manager):
    def __init__(self, transport: Transport, settings: ControllerSettings, env: Environment):
        super().__init__(
            transport,
            settings,
            env,
            lease=CONTROLLER_LEASE,
            event_source=MANAGER,
            metric_prefix="superpod_controller",
        )
        self.caches = caches = Caches(self.informers, settings)
        workloads = Workloads(self, caches, settings)
        metrics = ControllerMetrics(self.registry)
        reconciler = Reconciler(self, caches, settings, metrics, workloads.is_free)
        self.add_leader_task(reconciler.run)
        gangs = Gangs(self, caches, workloads, settings)
        self.add_leader_task(gangs.run)
        self.registry.register(gangs)
        self.add_readiness_check(caches.why_not_synced)
        self.add_readiness_check(caches.choices.why_not_in_force)
        self.export_cache_metrics(caches.essential)
        self.registry.register(
            SuperPodMetrics(self, caches, workloads, settings, reconciler.unassigned_nodes)
        )

"""Builds the daemon of `superpod elastic` on the Manager."""

from superpod.elastic.announcement import announcement
from superpod.elastic.caches import Caches
from superpod.elastic.metrics import ElasticMetrics
from superpod.elastic.reconciler import Reconciler
from superpod.elastic.settings import DRY_RUN_LEASE, LEASE, ElasticSettings
from superpod.kube.manager import Manager
from superpod.kube.transport import Transport
from superpod.runtime.environment import Environment


class Elastic(Manager):
    def __init__(self, transport: Transport, settings: ElasticSettings, env: Environment):
        lease = DRY_RUN_LEASE if settings.dry_run else LEASE
        super().__init__(
            transport,
            settings,
            env,
            lease=lease,
            event_source="superpod-elastic",
            metric_prefix="superpod_elastic",
        )
        caches = Caches(self.informers, settings, self.env)
        metrics = ElasticMetrics(self, caches.records)
        self.lead_only_with(caches.stored, caches.volcano_jobs)
        self.add_leader_task(Reconciler(self, caches, settings, metrics).run)
        self.annotate_lease(lambda: announcement(settings, ascend_plugin=caches.feed.ascend_plugin))
        self.add_readiness_check(caches.why_not_synced)
        self.export_cache_metrics(caches.essential)

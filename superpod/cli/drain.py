"""Gives `doctor --drain` the answers of elastic training, which `doctor` may not import."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from superpod.api.ascend import AscendJob
from superpod.api.lease import NamespacedLease
from superpod.api.resource_quota import RESOURCE_QUOTAS, ResourceQuota
from superpod.api.resources import ALL_LEASES, ASCEND_JOBS
from superpod.doctor.checks.daemons import is_held
from superpod.doctor.checks.elastic import latest_lease
from superpod.doctor.cluster import Cluster, Read, UnreadableError
from superpod.doctor.drain import Resized
from superpod.doctor.reading import read
from superpod.elastic.announcement import read_announcement
from superpod.elastic.jobs.policy import is_elastic
from superpod.elastic.jobs.record import RECORDS, ElasticRecord
from superpod.elastic.kinds.ascend_job import as_job
from superpod.elastic.plan.snapshot import ANY_PLUGINS, QuotaObjects
from superpod.elastic.preview import drained_pool, resizes_after_drain
from superpod.elastic.settings import LEASE
from superpod.kube.api import Api
from superpod.scheduling.queues import QueueRules


@dataclass(frozen=True)
class ElasticTraining:
    leases: Read[NamespacedLease]
    records: Read[ElasticRecord]
    ascend_jobs: Read[AscendJob]
    """Also those that are not elastic, since one that waits may hold an elastic Job back."""
    resource_quotas: Read[ResourceQuota]

    @classmethod
    async def read(cls, api: Api) -> Self:
        leases = await read(api, ALL_LEASES, fieldSelector=f"metadata.name={LEASE}")
        records, ascend_jobs = await read(api, RECORDS), await read(api, ASCEND_JOBS)
        return cls(leases, records, ascend_jobs, await read(api, RESOURCE_QUOTAS))

    def resizes(self, cluster: Cluster, drained: Collection[str]) -> dict[str, Resized]:
        """Say what becomes of each Job that would be recreated. Raises `UnreadableError`."""
        ascend_jobs = map(as_job, self.ascend_jobs.found.values())
        jobs = {job.metadata.key: job for job in (*cluster.jobs.found.values(), *ascend_jobs)}
        hit = {gang.job_uid for gang in cluster.gangs if not gang.nodes.isdisjoint(drained)}
        if not any(job.metadata.uid in hit and is_elastic(job) for job in jobs.values()):
            return {}
        held = [lease for lease in self.leases.items.values() if is_held(lease, cluster.now)]
        if not (latest := latest_lease(held)):
            return {}
        lease = latest.metadata
        try:
            settings, plugin = read_announcement(lease.annotations)
        except ValueError as error:
            raise UnreadableError(f"the Lease {lease.key}", str(error)) from None
        pool = drained_pool(
            cluster.nodes.items.values(),
            cluster.health_sources,
            drained,
            cluster.membership,
            cluster.hypernode_tree,
            settings,
            ascend_plugin=plugin,
        )
        pods, records = list(cluster.pods.items.values()), self.records.items.values()
        quotas = QuotaObjects(
            QueueRules(cluster.queues.found, ANY_PLUGINS),
            cluster.podgroups.found,
            list(self.resource_quotas.found.values()),
            list(cluster.nodes.items.values()),
        )
        sizes = resizes_after_drain(
            pool, drained, pods, jobs, records, cluster.pod_defaults, settings, quotas
        )
        return {
            jobs[key].metadata.uid: Resized("shrinks" if new < present else "moves", str(new))
            for key, (present, new) in sizes.items()
        }

"""Gives `doctor --drain` the answers of elastic training, which `doctor` may not import."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from superpod.api.lease import NamespacedLease
from superpod.api.npu_node import health_data
from superpod.api.resources import ALL_LEASES
from superpod.doctor.checks.daemons import is_held
from superpod.doctor.cluster import Cluster, Read, read
from superpod.doctor.drain import Resized
from superpod.elastic.jobs.policy import is_elastic
from superpod.elastic.jobs.record import RECORDS, ElasticRecord
from superpod.elastic.preview import drained_pool, resizes_after_drain
from superpod.elastic.settings import LEASE
from superpod.kube.api import Api


@dataclass(frozen=True)
class ElasticTraining:
    leases: Read[NamespacedLease]
    records: Read[ElasticRecord]

    @classmethod
    async def read(cls, api: Api) -> Self:
        leases = await read(api, ALL_LEASES, fieldSelector=f"metadata.name={LEASE}")
        return cls(leases, await read(api, RECORDS))

    def resizes(self, cluster: Cluster, drained: Collection[str]) -> dict[str, Resized]:
        """Say what becomes of each Job that would be recreated. Raises `UnreadableError`."""
        hit = (gang.job for gang in cluster.gangs if not gang.nodes.isdisjoint(drained))
        if not any(job and is_elastic(job) for job in hit):
            return {}
        if not any(is_held(lease, cluster.now) for lease in self.leases.items.values()):
            return {}
        infos = cluster.node_infos.found, cluster.device_infos.found
        nodes = ((node, *health_data(name, *infos)) for name, node in cluster.nodes.items.items())
        pool = drained_pool(nodes, drained, cluster.membership, cluster.hypernode_tree)
        pods, records = list(cluster.pods.items.values()), self.records.items.values()
        sizes = resizes_after_drain(
            pool, drained, pods, cluster.jobs.items, records, cluster.pod_defaults
        )
        return {
            key: Resized("shrinks" if new < present else "moves", str(new))
            for key, (present, new) in sizes.items()
        }

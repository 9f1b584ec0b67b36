"""Tells `doctor --drain` what the planner would do to the Jobs on some nodes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from superpod.api.mindcluster import NPU_RESOURCES
from superpod.api.npu_node import NpuNode
from superpod.api.pod import Pod
from superpod.api.volcano import Job
from superpod.elastic.health.links import FabricCache
from superpod.elastic.health.monitor import Data, HealthMonitor
from superpod.elastic.jobs.marks import job_of
from superpod.elastic.jobs.record import ElasticRecord, read_record
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.jobs.tasks import npu_resource, trains
from superpod.elastic.plan.planner import plan
from superpod.elastic.plan.snapshot import Placement, Pool, Snapshot
from superpod.elastic.settings import ElasticSettings
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.npus import chips_of
from superpod.scheduling.requests import usage_by_node
from superpod.topology.membership.model import Membership

# One look cannot tell how long a problem has lasted, so each counts as a fault.
_SETTINGS = ElasticSettings(not_ready_delay=0, recovery_delay=0)


def drained_pool(
    nodes: Iterable[tuple[NpuNode, Data, Data]],
    drained: Collection[str],
    membership: Membership,
    tree: HyperNodeTree,
) -> Pool:
    """Return the pool with those nodes cordoned. Each node comes with its two ConfigMaps' data."""
    health, every = HealthMonitor(_SETTINGS, lambda: 0.0), {}
    for node, *data in nodes:
        name = node.metadata.name
        cordoned = node.spec.unschedulable or name in drained
        every[name] = replace(node, spec=replace(node.spec, unschedulable=cordoned))
        if node.in_pool:
            health.observe(every[name], *data)
    return Pool.of(every, health, FabricCache.of(membership).view(every), tree.hypernodes)


def resizes_after_drain(
    pool: Pool,
    drained: Collection[str],
    pods: Sequence[Pod],
    jobs: Mapping[str, Job],
    stored: Iterable[ElasticRecord],
    defaults: PodDefaults,
) -> dict[str, tuple[Size, Size]]:
    """Return the present and the new size of each Job that would be recreated, by its key."""
    records, placements = {}, dict[str, dict[str, Placement]]()
    for record in stored:
        with suppress(ValueError):
            records[read_record(record).key] = read_record(record)
    for pod in pods:
        job = jobs.get(key := job_of(pod) or "")
        if job and pod.spec.node_name and trains(pod.spec, npu_resource(job, NPU_RESOURCES)):
            place = Placement(pod.spec.node_name, chips_of(pod))
            placements.setdefault(key, {})[pod.metadata.name] = place
    left = [pod for pod in pods if pod.spec.node_name not in drained]
    snapshot = Snapshot(
        now=0.0,
        settings=_SETTINGS,
        pool=pool,
        gone=frozenset(),
        pods=left,
        used=usage_by_node(left),
        pod_defaults=defaults,
        jobs=jobs,
        records=records,
        resizes={},
        refusals={},
        placements=placements,
        stabilizations={},
    )
    return {
        decision.job.metadata.key: (decision.policy.size, decision.size)
        for decision in plan(snapshot)
        if decision.size and decision.policy
    }

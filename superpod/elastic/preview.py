"""Tells `doctor --drain` what the planner would do to the Jobs on some nodes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from superpod.api.npu_health import HealthSources
from superpod.api.npu_node import NpuNode
from superpod.api.pod import Pod
from superpod.api.volcano import Job
from superpod.elastic.health.links import FabricCache
from superpod.elastic.health.monitor import HealthMonitor
from superpod.elastic.jobs.marks import job_of
from superpod.elastic.jobs.record import ElasticRecord, read_record
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.jobs.tasks import npu_resource, trains
from superpod.elastic.plan.planner import plan
from superpod.elastic.plan.snapshot import Placement, Pool, QuotaObjects, Snapshot
from superpod.elastic.settings import ElasticSettings
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.npus import chips_of
from superpod.scheduling.requests import usage_by_node
from superpod.topology.membership.model import Membership


def drained_pool(
    nodes: Iterable[NpuNode],
    sources: HealthSources,
    drained: Collection[str],
    membership: Membership,
    tree: HyperNodeTree,
    settings: ElasticSettings,
    *,
    ascend_plugin: bool,
) -> Pool:
    """Return the pool with those nodes cordoned."""
    health, every = HealthMonitor(settings, lambda: 0.0), {}
    for node in nodes:
        name = node.metadata.name
        cordoned = node.spec.unschedulable or name in drained
        every[name] = replace(node, spec=replace(node.spec, unschedulable=cordoned))
        if settings.pool_selector.matches(node.metadata.labels):
            health.observe(every[name], sources.read(node, settings.npu_resources))
    fabric = FabricCache.of(membership).view(every)
    return Pool.of(every, health, fabric, tree.hypernodes, ascend_plugin=ascend_plugin)


def resizes_after_drain(
    pool: Pool,
    drained: Collection[str],
    pods: Sequence[Pod],
    jobs: Mapping[str, Job],
    stored: Iterable[ElasticRecord],
    defaults: PodDefaults,
    settings: ElasticSettings,
    quotas: QuotaObjects,
) -> dict[str, tuple[Size, Size]]:
    """Return the present and the new size of each Job that would be recreated, by its key."""
    records, placements = {}, dict[str, dict[str, Placement]]()
    for record in stored:
        with suppress(ValueError):
            records[read_record(record).key] = read_record(record)
    for pod in pods:
        job = jobs.get(key := job_of(pod) or "")
        if (
            job
            and pod.spec.node_name
            and trains(pod.spec, npu_resource(job, settings.npu_resources))
        ):
            place = Placement(pod.spec.node_name, chips_of(pod))
            placements.setdefault(key, {})[pod.metadata.name] = place
    left = [pod for pod in pods if pod.spec.node_name not in drained]
    snapshot = Snapshot(
        now=0.0,
        settings=settings,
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
        quotas=quotas,
    )
    return {
        decision.job.metadata.key: (decision.policy.size, decision.size)
        for decision in plan(snapshot)
        if decision and decision.size and decision.policy
    }

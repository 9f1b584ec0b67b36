"""The informers of elastic training, and the state that is derived from them as they change."""

import logging
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from superpod.api.hypernode import HyperNode
from superpod.api.matrixmetric import MatrixMetric
from superpod.api.meta import changed_name
from superpod.api.npu_node import NPU_NODES, NpuNode
from superpod.api.pod import NOT_ENDED, Pod
from superpod.api.resources import (
    CONFIGMAPS,
    HYPERNODES,
    LIMIT_RANGES,
    MATRIXMETRICS,
    PODS,
    RUNTIME_CLASSES,
    SUPERPODS,
)
from superpod.api.superpod import SuperPod
from superpod.api.volcano import Job
from superpod.elastic.health.feed import HealthFeed
from superpod.elastic.health.links import FabricCache
from superpod.elastic.health.monitor import HealthMonitor
from superpod.elastic.jobs.marks import VERSION_1_RECORDS, job_of
from superpod.elastic.jobs.policy import is_elastic
from superpod.elastic.jobs.record import RECORDS, ElasticRecord, Record, read_record
from superpod.elastic.kinds import KINDS, VOLCANO_JOB, kind_of
from superpod.elastic.plan.snapshot import Pool
from superpod.elastic.quota_caches import QuotaCaches
from superpod.elastic.settings import ElasticSettings
from superpod.kube.informer import Informer, Informers
from superpod.runtime.environment import Environment, monotonic
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.requests import Amounts, footprint_of
from superpod.topology.index import Index
from superpod.topology.membership.model import Inputs
from superpod.topology.server import view_of

log = logging.getLogger(__name__)


class Caches:
    def __init__(self, informers: Informers, settings: ElasticSettings, env: Environment) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.on_gap: Callable[[], None] = lambda: None
        """This is called when changes may have gone unseen."""
        self.on_pod: Callable[[Job, Pod], None] = lambda *_: None
        self.health = HealthMonitor(settings, monotonic)
        self.records: dict[str, Record] = {}
        self.unreadable: dict[str, str] = {}
        """What is wrong with each unreadable record. Like `records`, it goes by object name."""
        self.jobs: dict[str, Job] = {}
        """The Jobs of every kind."""
        self.used: dict[str, Amounts] = {}
        """What the pods on each node take. Values are replaced, so that copies stay true."""
        self._settings = settings
        self._env = env
        self._fabric = FabricCache(settings.stale_after)
        self._members = Index[str]()

        informer = partial(informers.watch, on_state=self._state_changed)
        self.nodes = informer(NPU_NODES, self._node_changed)
        self.pods = informer(PODS, self._pod_changed, selector={"fieldSelector": NOT_ENDED})
        self._jobs = {
            kind: informer(kind.resource, self._job_changed, optional=kind is not VOLCANO_JOB)
            for kind in KINDS.values()
        }
        self.volcano_jobs = self._jobs[VOLCANO_JOB]
        self.feed = HealthFeed(informer, settings.volcano_namespace, self._health_changed)
        self.stored = informer(RECORDS, self._record_changed)
        self.version_1 = informer(
            replace(CONFIGMAPS, namespace=settings.namespace),
            self._other_changed,
            selector=VERSION_1_RECORDS,
        )
        self._superpods = informer(SUPERPODS, self._superpod_changed, optional=True)
        self._reports = informer(MATRIXMETRICS, self._report_changed, optional=True)
        self._hypernodes = informer(HYPERNODES, self._hypernode_changed, optional=True)
        self._runtime_classes = informer(RUNTIME_CLASSES, self._other_changed, optional=True)
        self._limit_ranges = informer(LIMIT_RANGES, self._other_changed, optional=True)
        self.quotas = QuotaCaches(informers, self._other_changed)
        self._all = informers.all

    def essential(self) -> list[Informer[Any]]:
        return [self.nodes, self.pods, self.volcano_jobs, self.stored]

    def informer_of(self, job: str) -> Informer[Job]:
        return self._jobs[kind_of(job)]

    def why_not_synced(self) -> str | None:
        """Name the caches that are not current. An optional kind may be absent or forbidden."""
        needed = (informer for informer in self._all if not informer.done_without)
        return "; ".join(filter(None, (informer.why_not_current() for informer in needed))) or None

    def pod_defaults(self) -> PodDefaults:
        return PodDefaults(dict(self._runtime_classes.items), dict(self._limit_ranges.items))

    def pods_of(self, job: str) -> list[Pod]:
        return [self.pods.items[key] for key in self._members[job]]

    def pool(self) -> Pool:
        nodes = self.nodes.items
        inputs = Inputs(nodes, self._reports.items if self._reports.current else {}, {})
        stored = self._superpods.items.values() if self._superpods.current else ()
        fabric = self._fabric.update(inputs, stored, self._env.now())
        hypernodes, plugin = dict(self._hypernodes.items), self.feed.ascend_plugin
        return Pool.of(nodes, self.health, fabric, hypernodes, ascend_plugin=plugin)

    def _state_changed(self) -> None:
        self._fabric.reset()
        self.health.excuse_silence()
        self.on_gap()
        self.on_change()

    def _observe(self, name: str) -> bool:
        node = self.nodes.items.get(name)
        if node is None or not self._settings.pool_selector.matches(node.metadata.labels):
            self.health.forget(name)
            return False
        return self.health.observe(node, self.feed.sources.read(node, self._settings.npu_resources))

    def _node_changed(self, old: NpuNode | None, new: NpuNode | None) -> None:
        name = changed_name(old, new)
        self._fabric.note_change(name)
        if self._observe(name) or _offer(old) != _offer(new):
            self.on_change()

    def _health_changed(self, nodes: Iterable[str] | None) -> None:
        news = [self._observe(name) for name in (self.nodes.items if nodes is None else nodes)]
        if nodes is None or any(news):
            self.on_change()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if _load(old) != _load(new):
            self._account(old, new)
        for version, update in ((old, self._members.discard), (new, self._members.add)):
            if version and (key := job_of(version)):
                update(key, version.metadata.key)
        job = self.jobs.get(job_of(pod) or "") if pod else None
        if pod and job and is_elastic(job):
            self.on_pod(job, pod)
            self.on_change()
        elif (old and old.spec.node_name) != (new and new.spec.node_name):
            self.on_change()

    def _account(self, old: Pod | None, new: Pod | None) -> None:
        for pod, apply in ((old, operator.sub), (new, operator.add)):
            if pod and (node := pod.spec.node_name):
                self.used[node] = apply(self.used.get(node, Amounts()), footprint_of(pod))
                if not self.used[node]:
                    del self.used[node]

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new:
            self.jobs[new.metadata.key] = new
        elif old:
            del self.jobs[old.metadata.key]
        # Any Job may be the one for which an elastic Job is held.
        self.on_change()

    def _record_changed(self, old: ElasticRecord | None, new: ElasticRecord | None) -> None:
        name = changed_name(old, new)
        self.records.pop(name, None)
        self.unreadable.pop(name, None)
        try:
            if new:
                self.records[name] = read_record(new)
        except ValueError as error:
            self.unreadable[name] = str(error)
            log.warning("the record %s cannot be read, and is left alone: %s", name, error)
        self.on_change()

    def _superpod_changed(self, old: SuperPod | None, new: SuperPod | None) -> None:
        if (old and old.node_names) != (new and new.node_names):
            self._fabric.reset()
            self.on_change()

    def _hypernode_changed(self, old: HyperNode | None, new: HyperNode | None) -> None:
        if (old and old.spec) != (new and new.spec):
            self.on_change()

    def _other_changed(self, *_: object) -> None:
        self.on_change()

    def _report_changed(self, old: MatrixMetric | None, new: MatrixMetric | None) -> None:
        self._fabric.note_change(changed_name(old, new))
        if _links(old) != _links(new):
            self.on_change()


def _load(pod: Pod | None) -> object:
    """Return the parts of a pod that its footprint may depend on."""
    return pod and (pod.spec, pod.status)


def _offer(node: NpuNode | None) -> object:
    return node and (node.metadata.labels, node.mindcluster_id, node.spec, node.status)


def _links(report: MatrixMetric | None) -> object:
    topology = report and report.spec.topology
    cables = topology and (topology.links, view_of(topology))
    return report and (
        cables,
        report.spec.urma and report.spec.urma.devices,
        report.spec.failed_reads,
    )

"""The informers for what limits a resize besides nodes: queues, PodGroups and ResourceQuotas."""

from collections.abc import Callable, Iterable
from functools import partial

from msgspec import structs

from superpod.api import waiting
from superpod.api.npu_node import NpuNode
from superpod.api.resource_quota import RESOURCE_QUOTAS, ResourceQuota
from superpod.elastic.plan.snapshot import ANY_PLUGINS, QuotaObjects
from superpod.kube.informer import Informers
from superpod.scheduling.queues import QueueRules

_Watched = waiting.Queue | waiting.PodGroup | ResourceQuota


class QuotaCaches:
    def __init__(self, informers: Informers, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        watch = partial(informers.watch, on_state=on_change, optional=True)
        self._queues = watch(waiting.QUEUES.trimmed(_trim_queue), self._changed)
        self._groups = watch(waiting.PODGROUPS.trimmed(_trim_group), self._changed)
        self._quotas = watch(RESOURCE_QUOTAS, self._changed)

    def objects(self, nodes: Iterable[NpuNode], plugins: set[str] | None) -> QuotaObjects:
        return QuotaObjects(
            QueueRules(dict(self._queues.items), ANY_PLUGINS if plugins is None else plugins),
            dict(self._groups.items),
            list(self._quotas.items.values()),
            list(nodes),
        )

    def _changed(self, old: _Watched | None, new: _Watched | None) -> None:
        if not (old and new and structs.replace(old, metadata=new.metadata) == new):
            self._on_change()


def _trim_queue(queue: waiting.Queue) -> waiting.Queue:
    """What is allocated is counted from the pods, since the status lags behind them."""
    return structs.replace(queue, status=waiting.QueueStatus(queue.status.state))


def _trim_group(group: waiting.PodGroup) -> waiting.PodGroup:
    meta = structs.replace(group.metadata, labels={}, annotations={})
    return waiting.PodGroup(meta, group.spec, waiting.PodGroupStatus(phase=group.status.phase))

"""Watches the sources of NPU health, and passes on each change for the nodes that it concerns."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from superpod.api.clusterd import CLUSTERD, CLUSTERD_PODS, ClusterdPod, Shards
from superpod.api.configmap import ConfigMap
from superpod.api.meta import changed_name
from superpod.api.mindcluster import SCHEDULER_CONFIGMAPS, has_ascend_plugin
from superpod.api.npu_health import HealthSources
from superpod.api.npu_node import DEVICE_INFO_PREFIX, DEVICE_INFOS, NODE_INFO_PREFIX, NODE_INFOS
from superpod.api.resources import CONFIGMAPS
from superpod.kube.informer import Informer
from superpod.runtime.environment import monotonic
from superpod.runtime.timers import Timers
from superpod.scheduling.queues import configured_plugins


class HealthFeed:
    def __init__(
        self,
        watch: Callable[..., Informer[Any]],
        volcano_namespace: str,
        on_news: Callable[[Iterable[str] | None], None],
    ) -> None:
        """`on_news` gets the names of nodes, or None for all of them."""
        self.ascend_plugin = False
        """Whether the scheduler is set up to know which chips are faulty."""
        self.plugins: set[str] | None = None
        """All of the scheduler's plugins, if its configuration is known."""
        self._on_news = on_news
        self._timer = Timers[None](self._expire)
        # Not by their label, which only some versions set.
        self.node_infos: Informer[ConfigMap] = watch(NODE_INFOS, self._node_info_changed)
        device_infos = watch(DEVICE_INFOS, self._device_info_changed)
        pods = watch(CLUSTERD_PODS, self._clusterd_changed, selector=CLUSTERD)
        self._scheduler = watch(
            replace(CONFIGMAPS, namespace=volcano_namespace), self._scheduler_changed
        )
        self.sources = HealthSources(
            self.node_infos.items, device_infos.items, Shards(), pods.items
        )

    def _node_info_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        name, shards = changed_name(old, new), self.sources.shards
        if name.startswith(NODE_INFO_PREFIX):
            self._on_news([name.removeprefix(NODE_INFO_PREFIX)])
            return
        nodes = shards.update(name, new, monotonic())
        if nodes is not None and not self.sources.clusterd_runs:
            # An entry that is the same as before may now be later than the node's own report.
            nodes.update(shards.nodes_in(name))
        self._tell(nodes)

    def _device_info_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        if (name := changed_name(old, new)).startswith(DEVICE_INFO_PREFIX):
            self._on_news([name.removeprefix(DEVICE_INFO_PREFIX)])

    def _clusterd_changed(self, old: ClusterdPod | None, new: ClusterdPod | None) -> None:
        if (old and old.ready) != (new and new.ready):
            self._on_news(None)

    def _scheduler_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        if changed_name(old, new) in SCHEDULER_CONFIGMAPS:
            found = self._scheduler.items.values()
            configs = [c for name in SCHEDULER_CONFIGMAPS for c in found if c.metadata.name == name]
            self.ascend_plugin = any(has_ascend_plugin(config.data) for config in configs)
            self.plugins = configured_plugins(configs)
            self._on_news(None)

    def _expire(self, _: None) -> None:
        self._tell(self.sources.shards.expire(monotonic()))

    def _tell(self, nodes: set[str] | None) -> None:
        due = self.sources.shards.next_expiry()
        self._timer.set(None, due - monotonic() if due < math.inf else None)
        self._on_news(nodes and sorted(nodes))

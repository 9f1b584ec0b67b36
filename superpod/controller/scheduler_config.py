"""Watches the configuration of Volcano's scheduler, for admission and for the watch of gangs."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from superpod.api.configmap import ConfigMap
from superpod.api.resources import CONFIGMAPS
from superpod.api.scheduler import SchedulerConfig, parse_scheduler_config
from superpod.kube.informer import Informers
from superpod.scheduling.plugins import missing_plugins
from superpod.scheduling.problems import Problem


class SchedulerConfigCache:
    def __init__(self, informers: Informers, key: str, since_1_14: Callable[[], bool]) -> None:
        """`key` is the ConfigMap's NAMESPACE/NAME, and `since_1_14` tells Volcano's version."""
        namespace, _, name = key.partition("/")
        resource = replace(CONFIGMAPS, namespace=namespace)
        self.informer = informers.watch(resource, self._changed, name=name, optional=True)
        self._key = key
        self._since_1_14 = since_1_14
        self._config: SchedulerConfig | None = None

    def problems(self) -> list[Problem]:
        """List what keeps every hard constraint from holding, as far as we know."""
        if self._config is None or not self.informer.current:
            return []
        found = missing_plugins(self._config, self._key, before_1_14=not self._since_1_14())
        return [problem for problem in found if problem.severity == "error"]

    def _changed(self, _old: ConfigMap | None, new: ConfigMap | None) -> None:
        # After a file that it cannot read, the scheduler keeps a configuration that we cannot see.
        self._config = None
        with contextlib.suppress(ValueError):
            self._config = parse_scheduler_config(new.data) if new else None

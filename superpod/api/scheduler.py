"""The configuration of Volcano's scheduler, which is YAML text inside a ConfigMap."""

from collections.abc import Mapping
from typing import Any

import msgspec

from superpod.api.go_yaml import first_document
from superpod.api.meta import Model

_KEY = "volcano-scheduler.conf"
_WORDS = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True)
_WORDS |= dict.fromkeys(("0", "f", "F", "false", "FALSE", "False"), False)


class Plugin(Model, frozen=True):
    """Volcano refuses the whole file if any of these switches is not a Boolean."""

    name: str = ""
    arguments: dict[str, Any] | None = None
    enable_job_order: bool | None = None
    enable_hierarchy: bool | None = None
    enable_job_ready: bool | None = None
    enable_job_pipelined: bool | None = None
    enable_task_order: bool | None = None
    enable_preemptable: bool | None = None
    enable_reclaimable: bool | None = None
    enable_preemptive: bool | None = None
    enable_queue_order: bool | None = None
    enable_predicate: bool | None = None
    enable_best_node: bool | None = None
    enable_node_order: bool | None = None
    enable_target_job: bool | None = None
    enable_reserved_nodes: bool | None = None
    enable_job_enqueued: bool | None = None
    enable_job_starving: bool | None = None
    enabled_victim: bool | None = None
    enabled_overused: bool | None = None
    enabled_allocatable: bool | None = None
    enabled_hyper_node_order: bool | None = None
    enabled_sub_job_ready: bool | None = None
    enabled_sub_job_pipelined: bool | None = None
    enabled_sub_job_order: bool | None = None
    enabled_hyper_node_gradient: bool | None = None
    enabled_cluster_order: bool | None = msgspec.field(default=None, name="EnabledClusterOrder")

    def switch(self, argument: str) -> bool | None:
        """Read a Boolean argument, which may also be text. None leaves the plugin's default."""
        value = (self.arguments or {}).get(argument)
        if isinstance(value, str):
            return _WORDS.get(value)
        return value if isinstance(value, bool) else None


class Tier(Model, frozen=True):
    plugins: tuple[Plugin, ...] | None = None


class Configuration(Model, frozen=True):
    name: str = ""
    arguments: dict[Any, Any] | None = None


class SchedulerConfig(Model, frozen=True):
    actions: str | None = None
    tiers: tuple[Tier, ...] | None = None
    configurations: tuple[Configuration, ...] | None = None
    metrics: dict[str, str | float | bool | None] | None = None

    @property
    def plugins(self) -> list[Plugin]:
        return [plugin for tier in self.tiers or () for plugin in tier.plugins or ()]

    @property
    def action_names(self) -> list[str]:
        return [name.strip() for name in (self.actions or "").split(",")]


def config_key(data: Mapping[str, str]) -> str | None:
    return _KEY if _KEY in data else next((k for k in sorted(data) if k.endswith(".conf")), None)


def decode_scheduler_config(data: Mapping[str, str]) -> SchedulerConfig:
    """Decode the configuration in the ConfigMap's data, valid or not. Raises `ValueError`."""
    if (key := config_key(data)) is None:
        raise ValueError(f"there is no key {_KEY}")
    try:
        return msgspec.convert(first_document(data[key]) or {}, SchedulerConfig)
    except msgspec.ValidationError as error:
        raise ValueError(f"{key}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{key} is {error}") from None


def parse_scheduler_config(data: Mapping[str, str]) -> SchedulerConfig:
    """Parse the configuration in the ConfigMap's data. Raises `ValueError` as Volcano would."""
    config, key = decode_scheduler_config(data), config_key(data)
    if not config.actions:
        raise ValueError(f"{key} has no actions")
    if "" in config.action_names:
        raise ValueError(f"{key} has a comma too many in its actions")
    for plugins in (tier.plugins or () for tier in config.tiers or ()):
        hierarchy = any(plugin.name == "drf" and plugin.enable_hierarchy for plugin in plugins)
        if hierarchy and any(plugin.name == "proportion" for plugin in plugins):
            raise ValueError(f"{key} has proportion in one tier with drf's enableHierarchy")
    return config

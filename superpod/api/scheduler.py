"""The configuration of Volcano's scheduler, which is YAML text inside a ConfigMap."""

from collections.abc import Mapping
from typing import Any

import msgspec

from superpod.api.go_yaml import first_document
from superpod.api.meta import Model

_KEY = "volcano-scheduler.conf"


class Plugin(Model, frozen=True):
    name: str = ""
    enabled_hyper_node_gradient: bool | None = None


class Tier(Model, frozen=True):
    plugins: tuple[Plugin, ...] | None = None


class Configuration(Model, frozen=True):
    name: str = ""
    arguments: dict[Any, Any] | None = None


class SchedulerConfig(Model, frozen=True):
    actions: str | None = None
    tiers: tuple[Tier, ...] | None = None
    configurations: tuple[Configuration, ...] | None = None

    @property
    def action_names(self) -> list[str]:
        return [name.strip() for name in (self.actions or "").split(",") if name.strip()]


def config_key(data: Mapping[str, str]) -> str | None:
    return _KEY if _KEY in data else next((k for k in sorted(data) if k.endswith(".conf")), None)


def parse_scheduler_config(data: Mapping[str, str]) -> SchedulerConfig:
    """Parse the configuration in the ConfigMap's data. Raises `ValueError`."""
    if (key := config_key(data)) is None:
        raise ValueError(f"there is no key {_KEY}")
    try:
        return msgspec.convert(first_document(data[key]) or {}, SchedulerConfig)
    except msgspec.ValidationError as error:
        raise ValueError(f"{key}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{key} is {error}") from None

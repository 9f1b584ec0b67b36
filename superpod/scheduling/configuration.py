"""Finds the configurations that Volcano's scheduler refuses, or with which it exits or idles."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from superpod.api.scheduler import Plugin, SchedulerConfig

_ACTIONS = {"enqueue", "allocate", "backfill", "preempt", "reclaim", "shuffle"}
_ACTIONS |= {"gangpreempt", "gangreclaim"}
_Number = int | float | None


class _Strategy(msgspec.Struct):
    type: str | None = None
    weight: _Number = None


class _Policy(msgspec.Struct, rename="camel"):
    enable: bool | None = None
    resources: str | None = None
    weight: _Number = None
    resource_weight: dict[str, _Number] | None = None
    resource_proportion: dict[str, _Number] | None = None


_NUMBER, _TEXT = (_Number, "a number"), (str, "text")
_POLICY = _Policy | None, "a mapping with the documented keys"
# A plugin falls back to its default for any other argument of the wrong type.
_STRICT: Mapping[str, Mapping[str, tuple[Any, str]]] = {
    "predicates": {
        "volumebinding.weight": _NUMBER,
        "volumebinding.bindTimeoutSeconds": _NUMBER,
        "dynamicresources.filterTimeoutSeconds": _NUMBER,
    },
    "extender": {"extender.managedResources": (list[str] | None, "a list of names")},
    "resource-strategy-fit": {
        "resourceStrategyFitWeight": _NUMBER,
        "resources": (dict[str, _Strategy | None] | None, "a mapping to a type and a weight"),
        "proportional": _POLICY,
        "sra": _POLICY,
    },
    "rescheduling": {"interval": _TEXT, "metricsPeriod": _TEXT},
    "tdm": {"tdm.evict.period": _TEXT},
}
_GPU_MODES = [f"deviceshare.{mode}Enable" for mode in ("GPUSharing", "GPUNumber", "VGPU")]


def config_faults(config: SchedulerConfig) -> Iterator[tuple[str, str]]:
    """Yield a message for each fault, and the change that mends it."""
    for action in sorted(set(config.action_names) - _ACTIONS):
        message = f"Volcano 1.15 has no action {action!r}, and then ignores the whole file"
        yield message, "correct it or take it out"
    if "allocate" not in config.action_names and set(config.action_names) <= _ACTIONS:
        yield "without the action allocate, the scheduler places no gang", "add it to the actions"
    for plugin in config.plugins:
        fatal = list(_fatal_arguments(plugin))
        if plugin.name == "rescheduling" and "shuffle" in config.action_names:
            fatal += _fatal_thresholds((plugin.arguments or {}).get("strategies"))
        for cause, change in fatal:
            yield f"the scheduler exits, because in the plugin {plugin.name} {cause}", change


def _fatal_arguments(plugin: Plugin) -> Iterator[tuple[str, str]]:
    arguments, strict = plugin.arguments or {}, dict(_STRICT.get(plugin.name, {}))
    if plugin.name == "tdm":
        strict |= {key: _TEXT for key in arguments if "tdm.revocable-zone." in key}
    for key, (kind, words) in strict.items():
        try:
            if key in arguments:
                msgspec.convert(arguments[key], kind)
        except msgspec.ValidationError:
            yield f"the argument {key} has the wrong type", f"make it {words}"
    timeout = arguments.get("volumebinding.bindTimeoutSeconds")
    if plugin.name == "predicates" and isinstance(timeout, int | float) and timeout <= -1:
        yield "the argument volumebinding.bindTimeoutSeconds is negative", "make it 0 or more"
    modes = [key for key in _GPU_MODES if plugin.switch(key)]
    if plugin.name == "deviceshare" and modes[1:]:
        yield f"both {modes[0]} and {modes[1]} are on", "keep one of them"


def _fatal_thresholds(strategies: object) -> Iterator[tuple[str, str]]:
    for strategy in strategies if isinstance(strategies, list) else ():
        match strategy:
            case {"name": "lowNodeUtilization", "params": dict(params)}:
                limits = (params.get(key) for key in ("thresholds", "targetThresholds"))
                values = (v for found in limits if isinstance(found, dict) for v in found.values())
                if any(type(value) is not int for value in values):
                    yield (
                        "one of the strategies has a threshold that is no whole number",
                        "round it",
                    )

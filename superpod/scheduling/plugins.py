"""Finds the plugins that Volcano's scheduler needs for a hard constraint, and lacks."""

import difflib
from collections.abc import Iterator

from superpod.api.scheduler import Plugin, SchedulerConfig
from superpod.scheduling.problems import Problem

_TOPOLOGY = "network-topology-aware"
_NEEDED = {
    _TOPOLOGY: "hard constraints are ignored",
    "gang": "pods are placed one by one",
    "predicates": "taints and selectors are ignored",
}
_TAINTS = "predicate.TaintTolerationEnable"
_EFFECTS = {
    "enabledSubJobReady": "the pods of a sub-group are placed one by one",
    "enablePredicate": "the scheduler binds no pod",
    _TAINTS: "taints are ignored, also that of quarantine",
}
"""These switches do something other than the absence of their plugin."""


def edit_command(config_map: str) -> str:
    """Return the command that edits the ConfigMap NAMESPACE/NAME."""
    return "kubectl edit configmap -n " + config_map.replace("/", " ")


def missing_plugins(
    config: SchedulerConfig, config_map: str, *, before_1_14: bool
) -> Iterator[Problem]:
    for name, effect in _NEEDED.items():
        if found := _why_not(config, name):
            cause, change = found
            effect = next((own for key, own in _EFFECTS.items() if key in cause), effect)
            # Those versions enforce the constraint in their allocate action.
            mild = before_1_14 and name == _TOPOLOGY
            effect = "Volcano 1.14 and later will ignore hard constraints" if mild else effect
            yield Problem(
                "scheduler-plugin-missing",
                f"{cause}, so {effect}",
                f"{change}: {edit_command(config_map)}",
                "warning" if mild else "error",
            )


def _why_not(config: SchedulerConfig, name: str) -> tuple[str, str] | None:
    """Say why the plugin does not do its work, and what to change."""
    if switches := [_switched_off(plugin) for plugin in config.plugins if plugin.name == name]:
        cause = f"the plugin {name} has {switches[0]}: false"
        return (cause, "take that setting out") if all(switches) else None
    add = f"have `- name: {name}` among the plugins"
    others = {p.name.lower(): p.name for p in config.plugins if p.name != "task-topology"}
    for near in difflib.get_close_matches(name, others, 1, cutoff=0.7):
        return f"the plugin {name} is misspelt as {others[near]!r}", add
    return f"the plugin {name} is not configured", add


def _switched_off(plugin: Plugin) -> str | None:
    switches: dict[str, dict[str, bool | None]] = {
        _TOPOLOGY: {"enabledHyperNodeGradient": plugin.enabled_hyper_node_gradient},
        "gang": {
            "enableJobReady": plugin.enable_job_ready,
            "enabledSubJobReady": plugin.enabled_sub_job_ready,
        },
        "predicates": {
            "enablePredicate": plugin.enable_predicate,
            _TAINTS: plugin.switch(_TAINTS),
        },
    }
    return next((key for key, on in switches[plugin.name].items() if on is False), None)

"""Finds the plugins that Volcano's scheduler needs for a hard constraint, and lacks."""

import difflib
from collections.abc import Iterator

from superpod.api.scheduler import SchedulerConfig
from superpod.scheduling.problems import Problem

_TOPOLOGY = "network-topology-aware"
_NEEDED = {
    _TOPOLOGY: "hard constraints are ignored",
    "gang": "pods are placed one by one",
    "predicates": "taints and selectors are ignored",
}


def edit_command(config_map: str) -> str:
    """Return the command that edits the ConfigMap NAMESPACE/NAME."""
    return "kubectl edit configmap -n " + config_map.replace("/", " ")


def missing_plugins(
    config: SchedulerConfig, config_map: str, *, before_1_14: bool
) -> Iterator[Problem]:
    for name, effect in _NEEDED.items():
        if cause := _why_not(config, name):
            # Those versions enforce the constraint in their allocate action.
            mild = before_1_14 and name == _TOPOLOGY
            effect = "Volcano 1.14 and later will ignore hard constraints" if mild else effect
            yield Problem(
                "scheduler-plugin-missing",
                f"{cause}, so {effect}",
                f"have `- name: {name}` among the plugins: {edit_command(config_map)}",
                "warning" if mild else "error",
            )


def _why_not(config: SchedulerConfig, name: str) -> str | None:
    plugins = {plugin.name: plugin for tier in config.tiers or () for plugin in tier.plugins or ()}
    if name in plugins:
        off = name == _TOPOLOGY and plugins[name].enabled_hyper_node_gradient is False
        return f"the plugin {name} has enabledHyperNodeGradient: false" if off else None
    others = {other.lower(): other for other in plugins.keys() - {"task-topology"}}
    for near in difflib.get_close_matches(name, others, 1, cutoff=0.7):
        return f"the plugin {name} is misspelt as {others[near]!r}"
    return f"the plugin {name} is not configured"

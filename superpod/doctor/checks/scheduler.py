"""Checks that Volcano's scheduler is configured to enforce a hard constraint."""

import difflib
from collections.abc import Iterator

from superpod.api.resources import HYPERNODES
from superpod.api.scheduler import SchedulerConfig, parse_scheduler_config
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.doctor.installation import Installation

PLUGIN = "network-topology-aware"
_NEEDED = {
    PLUGIN: "hard constraints are ignored",
    "gang": "pods are placed one by one",
    "predicates": "taints and selectors are ignored",
}
_ACTIONS = {"enqueue", "allocate", "backfill", "preempt", "reclaim", "shuffle"}
_ACTIONS |= {"gangpreempt", "gangreclaim"}


def configuration(cluster: Cluster, installation: Installation) -> Iterator[Finding]:
    if installation.scheduler_configs.absent and cluster.podgroups.absent:
        return
    crd = installation.crds[HYPERNODES.plural].found.get(HYPERNODES.full_name)
    before_1_14 = crd is not None and not crd.stores(HYPERNODES.version, "spec", "tierName")
    for key, config_map in installation.scheduler_configs.items.items():
        subject, edit = f"ConfigMap/{key}", "kubectl edit configmap -n " + key.replace("/", " ")
        try:
            config = parse_scheduler_config(config_map.data)
        except ValueError as error:
            message = f"the scheduler goes on with its old or built-in configuration: {error}"
            yield finding("scheduler-config-invalid", subject, message, edit)
            continue
        for action in sorted(set(config.action_names) - _ACTIONS):
            message = f"Volcano 1.15 has no action {action!r}, and then ignores the whole file"
            yield finding("scheduler-config-invalid", subject, message, edit)
        for name, effect in _NEEDED.items():
            if cause := _why_not(config, name):
                # Those versions enforce the constraint in their allocate action.
                mild = before_1_14 and name == PLUGIN
                effect = "Volcano 1.14 and later will ignore hard constraints" if mild else effect
                fix = f"have `- name: {name}` among the plugins: {edit}"
                code, message = "scheduler-plugin-missing", f"{cause}, so {effect}"
                yield finding(code, subject, message, fix, "warning" if mild else None)


def _why_not(config: SchedulerConfig, name: str) -> str | None:
    plugins = {plugin.name: plugin for tier in config.tiers or () for plugin in tier.plugins or ()}
    if name in plugins:
        off = name == PLUGIN and plugins[name].enabled_hyper_node_gradient is False
        return f"the plugin {name} has enabledHyperNodeGradient: false" if off else None
    others = {other.lower(): other for other in plugins.keys() - {"task-topology"}}
    for near in difflib.get_close_matches(name, others, 1, cutoff=0.7):
        return f"the plugin {name} is misspelt as {others[near]!r}"
    return f"the plugin {name} is not configured"

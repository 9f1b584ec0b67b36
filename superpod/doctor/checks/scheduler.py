"""Checks that Volcano's scheduler is configured to enforce a hard constraint."""

from collections.abc import Iterator

from superpod.api.resources import HYPERNODES
from superpod.api.scheduler import parse_scheduler_config
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.doctor.installation import Installation
from superpod.scheduling.configuration import config_faults
from superpod.scheduling.plugins import edit_command, missing_plugins


def configuration(cluster: Cluster, installation: Installation) -> Iterator[Finding]:
    if installation.scheduler_configs.absent and cluster.podgroups.absent:
        return
    crd = installation.crds[HYPERNODES.plural].found.get(HYPERNODES.full_name)
    before_1_14 = crd is not None and not crd.stores(HYPERNODES.version, "spec", "tierName")
    for key, config_map in installation.scheduler_configs.items.items():
        subject, edit = f"ConfigMap/{key}", edit_command(key)
        try:
            config = parse_scheduler_config(config_map.data)
        except ValueError as error:
            message = f"the scheduler goes on with its old or built-in configuration: {error}"
            yield finding("scheduler-config-invalid", subject, message, edit)
            continue
        for message, change in config_faults(config):
            yield finding("scheduler-config-invalid", subject, message, f"{change}: {edit}")
        for problem in missing_plugins(config, key, before_1_14=before_1_14):
            yield finding(problem.code, subject, problem.message, problem.fix, problem.severity)

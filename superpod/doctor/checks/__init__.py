"""The checks of `superpod doctor`.

A check is a function that yields findings. To add one, write it in the module of its topic, list
it in `examine`, and add its code to `findings.CODES`. A check that cannot read what it needs is
reported as the finding `check-skipped`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from superpod.doctor.checks import (
    constraints,
    daemons,
    fabric,
    health,
    hypernodes,
    placement,
    quarantine,
    scheduler,
    waiting,
)
from superpod.doctor.cluster import Cluster, UnreadableError
from superpod.doctor.findings import Finding, finding, in_order
from superpod.doctor.installation import Installation, before_upgrade

Check = Callable[[], Iterable[Finding] | None]


def examine(cluster: Cluster, installation: Installation) -> list[Finding]:
    checks: dict[str, Check] = {
        "the CRDs": partial(daemons.crds, cluster, installation),
        "the controller": partial(daemons.controller, cluster, installation),
        "membership": partial(fabric.unassigned, cluster),
        "the reports": partial(fabric.reports, cluster),
        "the fabric": partial(fabric.superpods, cluster),
        "NPU health": partial(health.npus, cluster),
        "quarantine": partial(quarantine.nodes, cluster, installation),
        "the tiers": partial(hypernodes.tiers, cluster),
        "the HyperNodes": partial(hypernodes.tree, cluster),
        "the scheduler's plugins": partial(scheduler.configuration, cluster, installation),
        "constraints": partial(constraints.ignored, cluster),
        "requests": partial(constraints.without_requests, cluster),
        "gang membership": partial(constraints.bypassed, cluster),
        "split gangs": partial(
            placement.split, cluster, upgrade=before_upgrade(cluster, installation)
        ),
        "gangs without a constraint": partial(placement.spread, cluster),
        "gangs on faults": partial(health.gangs, cluster),
        "pending gangs": partial(waiting.unplaceable, cluster),
    }
    return run_checks(checks)


def run_checks(checks: Mapping[str, Check]) -> list[Finding]:
    """Collect the findings of these checks, each under the topic that it is about."""
    findings: list[Finding] = []
    skipped: dict[tuple[str, str], list[str]] = {}
    for topic, check in checks.items():
        try:
            findings.extend(check() or ())
        except UnreadableError as error:
            skipped.setdefault((error.what, str(error)), []).append(topic)
    for (what, cause), topics in skipped.items():
        if what.startswith("ConfigMap"):
            subject = what.replace(" ", "/", 1)
            fix = "name the scheduler's ConfigMap with --scheduler-config, and be allowed to get it"
        else:
            subject, _, namespace = what.partition(" in ")
            fix = f"run again, as a user who may list {subject} in {namespace or 'all namespaces'}"
        message = f"not checked: {', '.join(topics)}; {cause}"
        findings.append(finding("check-skipped", subject, message, fix))
    return in_order(findings)

"""The checks of `superpod doctor`.

A check is a function that yields findings. To add one, write it in the module of its topic, list
it in one of the groups of `examine`, and add its code to `findings.CODES`. A check that cannot read
what it needs is reported as the finding `check-skipped`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from superpod.doctor.checks import (
    constraints,
    daemons,
    elastic,
    fabric,
    health,
    hypernodes,
    kueue,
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
    """Run all checks, or those that concern the gangs of the one namespace that was read."""
    checks = {} if cluster.namespace else of_superpod(cluster, installation)
    checks |= of_volcano(cluster, installation)
    checks |= of_requests(cluster) | of_places(cluster, installation)
    checks["elastic Jobs"] = partial(elastic.resizable, cluster, installation.elastic_leases)
    checks["the elastic controller"] = partial(
        elastic.controller, cluster, installation.elastic_leases
    )
    checks["the pool of elastic Jobs"] = partial(elastic.pool, cluster, installation.elastic_leases)
    checks["the scheduler"] = partial(waiting.scheduler_runs, installation)
    checks["pending gangs"] = partial(waiting.gangs, cluster, installation)
    return in_order([*run_checks(checks), *_nothing_checked(cluster)])


def of_superpod(cluster: Cluster, installation: Installation) -> dict[str, Check]:
    return {
        "the CRDs": partial(daemons.crds, cluster, installation),
        "the controller": partial(daemons.controller, cluster, installation),
        "membership": partial(fabric.unassigned, cluster),
        "the reports": partial(fabric.reports, cluster),
        "the fabric": partial(fabric.superpods, cluster),
        "NPU health": partial(health.npus, cluster),
        "quarantine": partial(quarantine.nodes, cluster, installation),
        "the tiers": partial(hypernodes.tiers, cluster),
        "Kueue's topologies": partial(kueue.topologies, cluster, installation.kueue),
    }


def of_volcano(cluster: Cluster, installation: Installation) -> dict[str, Check]:
    """Return the checks of what every gang relies on."""
    return {
        "the HyperNodes": partial(hypernodes.tree, cluster),
        "the scheduler's plugins": partial(scheduler.configuration, cluster, installation),
    }


def of_requests(cluster: Cluster) -> dict[str, Check]:
    """Return the checks of what each gang asks for."""
    return {
        "constraints": partial(constraints.ignored, cluster),
        "requests": partial(constraints.without_requests, cluster),
        "gang membership": partial(constraints.bypassed, cluster),
    }


def of_places(cluster: Cluster, installation: Installation) -> dict[str, Check]:
    """Return the checks of where each gang runs."""
    return {
        "split gangs": partial(
            placement.split, cluster, upgrade=before_upgrade(cluster, installation)
        ),
        "gangs without a constraint": partial(placement.spread, cluster),
        "gangs on faults": partial(health.gangs, cluster),
        # Doctor's check of NPU health makes this demand too, but does not run for one namespace.
        **({"NPU health": cluster.require_npus} if cluster.namespace else {}),
    }


def _nothing_checked(cluster: Cluster) -> Iterator[Finding]:
    """A run that has seen neither gangs nor SuperPods must not pass for a clean one."""
    subject = f"Namespace/{cluster.namespace}" if cluster.namespace else "Cluster"
    hidden = cluster.podgroups.failure or cluster.pods.failure
    if cluster.namespace and cluster.podgroups.absent:
        message = "it can have no gangs, because the CRD of PodGroup is not installed"
        yield finding("nothing-checked", subject, message, "install Volcano")
    elif cluster.namespace and hidden:
        fix = f"have the role superpod-workload-reader bound to you in {cluster.namespace}"
        yield finding("nothing-checked", subject, "its gangs could not be read", fix)
    elif hidden and (cluster.superpods.failure or cluster.nodes.failure):
        fix = "check your own namespace with -n, or have the role superpod-reader bound to you"
        yield finding("nothing-checked", subject, "neither SuperPods nor gangs could be read", fix)


def run_checks(checks: Mapping[str, Check]) -> list[Finding]:
    """Collect the findings of these checks, each under the topic that it is about."""
    findings, unread = attempt(checks)
    return in_order([*findings, *skipped_checks(unread)])


def attempt(checks: Mapping[str, Check]) -> tuple[list[Finding], dict[str, UnreadableError]]:
    """Return the findings, and what each check that did not finish could not read."""
    findings, unread = list[Finding](), dict[str, UnreadableError]()
    for topic, check in checks.items():
        try:
            findings.extend(check() or ())
        except UnreadableError as error:
            unread[topic] = error
    return in_order(findings), unread


def skipped_checks(unread: Mapping[str, UnreadableError]) -> Iterator[Finding]:
    skipped: dict[tuple[str, str], list[str]] = {}
    for topic, error in unread.items():
        skipped.setdefault((error.what, str(error)), []).append(topic)
    for (what, cause), topics in skipped.items():
        if what.startswith("ConfigMap"):
            subject = what.replace(" ", "/", 1)
            fix = "name the scheduler's ConfigMap with --scheduler-config, and be allowed to get it"
        else:
            subject, _, namespace = what.partition(" in ")
            fix = f"run again, as a user who may list {subject} in {namespace or 'all namespaces'}"
        message = f"not checked: {', '.join(topics)}; {cause}"
        yield finding("check-skipped", subject, message, fix)

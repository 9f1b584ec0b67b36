"""Checks for hard constraints that Volcano will silently ignore."""

from collections.abc import Iterator

from msgspec.structs import replace

from superpod.doctor.checks.advice import fits_when_empty
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, findings_of
from superpod.scheduling import problems
from superpod.scheduling.constraint import HyperNodeTree

_ALREADY_LINKED = "HyperNodes are turned on, so mend what keeps the controller from making them"


def ignored(cluster: Cluster) -> Iterator[Finding]:
    # The hard gangs come last, since only they need HyperNodes, which may be unreadable.
    fits = fits_when_empty(cluster)
    for gang in sorted(cluster.gangs, key=lambda gang: gang.has_hard_constraint):
        known = gang.has_hard_constraint or not cluster.hypernodes.failure
        tree = cluster.hypernode_tree if known else HyperNodeTree()
        for found in findings_of(gang, problems.void_constraints(gang, tree, fits)):
            if found.code == "constraint-no-hypernodes" and cluster.linked:
                yield replace(found, fix=_ALREADY_LINKED)
            else:
                yield found
    # A Job that is still queued has no PodGroup, so this raises if Jobs could not be read.
    cluster.jobs.require()


def without_requests(cluster: Cluster) -> Iterator[Finding]:
    for gang in cluster.gangs:
        if gang.has_hard_constraint:
            cluster.pods.require()
        if found := list(problems.without_requests(gang, cluster.pod_defaults)):
            cluster.require_pod_defaults(gang)
            yield from findings_of(gang, found)


def bypassed(cluster: Cluster) -> Iterator[Finding]:
    for gang in cluster.gangs:
        if gang.has_hard_constraint:
            cluster.pods.require()
        yield from findings_of(gang, problems.bypassed(gang))

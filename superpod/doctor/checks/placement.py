"""Checks that running gangs are in one SuperPod."""

from collections.abc import Iterator

from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, findings_of
from superpod.scheduling import problems


def split(cluster: Cluster, *, upgrade: bool = False) -> Iterator[Finding]:
    """Find gangs that are split. Before an `upgrade`, also find those that it would split."""
    before = cluster.stored_superpod_of if upgrade else None
    for gang in cluster.gangs:
        if gang.confined_parts:
            cluster.pods.require()
        found = problems.split(
            gang, cluster.superpod_of, before, foreign_leaves=cluster.has_foreign_leaves
        )
        yield from findings_of(gang, found)

"""Checks that running gangs are as close together as they are meant to be."""

import functools
from collections.abc import Iterator

from superpod.doctor.checks.advice import fits_when_empty
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, findings_of
from superpod.scheduling import splits
from superpod.scheduling.constraint import Constraint


def split(cluster: Cluster, *, upgrade: bool = False) -> Iterator[Finding]:
    """Find gangs that are split. Before an `upgrade`, also find those that it would split."""

    @functools.cache
    def groups(tier: int) -> splits.PlaceOf:
        homes = cluster.hypernode_tree.groups(Constraint("hard", tier)) or {}
        return lambda node: homes.get(node, "") if node in cluster.nodes.items else None

    before = cluster.stored_superpod_of if upgrade else None
    for gang in cluster.gangs:
        if gang.has_hard_constraint or gang.meant_for_one_superpod:
            cluster.pods.require()
        found = splits.split(
            gang, cluster.superpod_of, before, foreign_leaves=cluster.has_foreign_leaves
        )
        yield from findings_of(gang, found)
    # These come last, since only they need the HyperNodes, which may be unreadable.
    for gang in cluster.gangs:
        if not all(part.meant_for_one_superpod for part in gang.confined_parts):
            yield from findings_of(gang, splits.split_above(gang, cluster.hypernode_tree, groups))


def spread(cluster: Cluster) -> Iterator[Finding]:
    fits = fits_when_empty(cluster)
    for gang in cluster.gangs:
        if not gang.constraint.stated:
            cluster.pods.require()
            found = splits.spread(gang, cluster.superpod_of, cluster.hypernode_tree, fits)
            yield from findings_of(gang, found)

"""Previews what a change of Node labels would do to objects and running gangs."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec
from msgspec import structs

from superpod.api.config import TierLabel
from superpod.api.hypernode import HyperNode, HyperNodeSpec, member
from superpod.api.meta import ObjectMeta
from superpod.api.names import MANAGED_BY_LABEL, MANAGER, SUPERPOD_LABEL, SUPERPOD_TIER_NAME
from superpod.api.npu_node import NpuNode
from superpod.api.superpod import Parent
from superpod.doctor.checks import fabric, hypernodes, placement
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding, in_order
from superpod.runtime.errors import UsageError
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.splits import UNTIE
from superpod.topology.ownership import foreign_mark, is_ours
from superpod.topology.tiers.grouping import Grouping
from superpod.topology.tiers.tree import TierTree


class Change(msgspec.Struct, frozen=True):
    object: str
    action: str
    added: list[str]
    removed: list[str]


class Preview(msgspec.Struct, frozen=True):
    changes: list[Change]
    findings: list[Finding]


def preview(before: Cluster, labels: Mapping[str, str]) -> Preview:
    """Set these labels, where an empty value removes one, and compare.

    A key is a node's name for its SuperPod label, or NODE:LABEL for the label of a tier.
    """
    tiers = _tiers(before)
    after = replace(before, nodes=replace(before.nodes, found=_relabelled(before, labels, tiers)))
    old, new = _grouping(before, tiers), _grouping(after, tiers)
    changes = _changes(before, after) + _changes_above(before, old, new)
    if before.linked and not before.hypernodes.absent:
        after = replace(after, hypernodes=replace(after.hypernodes, found=_hypernodes(after, new)))

    already = set(map(_what_is_split, placement.split(before)))
    findings = [
        structs.replace(
            found,
            message=found.message.replace("has pods", "would have pods"),
            fix=f"wait until it has ended, or move all of its nodes together and then {UNTIE}",
        )
        for found in placement.split(after)
        if _what_is_split(found) not in already
    ]
    findings += _moved_whole(before, after)
    for pair in new.pairs():
        was, now = old.verdict(pair), new.verdict(pair)
        if now and now.status == "False" and now != was:
            found = hypernodes.inconsistent(pair.superpod, now.reason, now.message)
            findings.append(structs.replace(found, severity="warning"))
    # Overruling the hardware is what a label is for, so here that is only a warning.
    known = {(found.code, found.object) for found in fabric.superpods(before)}
    for found in fabric.superpods(after):
        if (found.code, found.object) not in known:
            findings.append(structs.replace(found, severity="warning"))
    return Preview(changes, in_order(findings))


def _moved_whole(before: Cluster, after: Cluster) -> Iterator[Finding]:
    """Find the hard gangs that stay together, but in another HyperNode.

    Their nodes leave the old one before they join the new one, and Volcano may look in between.
    """
    trees = before.hypernode_tree, after.hypernode_tree
    groups = functools.cache(lambda constraint: [tree.groups(constraint) or {} for tree in trees])
    for gang in before.gangs:
        for part in gang.confined_parts:
            # Volcano ties a gang to the lowest HyperNode that holds it.
            in_one = len(set(map(before.superpod_of, part.nodes))) == 1
            limit = Constraint("hard", 1) if in_one and part.constraint.hard else part.constraint
            old, new = ({homes.get(node) for node in part.nodes} for homes in groups(limit))
            if len(old) == len(new) == 1 and old != new and None not in old | new:
                message = (
                    f"its pods in {old.pop()} would move to {new.pop()} together, after which"
                    " Volcano may place none that replaces one of them"
                )
                fix = f"afterwards, {UNTIE}"
                yield finding("gang-will-strand", gang.subject, message, fix, "warning")


def _what_is_split(found: Finding) -> tuple[str, str]:
    """Tell the sub-groups of one gang apart."""
    return found.object, found.message.partition(" is meant for ")[0]


def _tiers(cluster: Cluster) -> list[TierLabel]:
    """List the tiers that the SuperPods show. One that has no group gets a label that none has."""
    known = {tier.number: tier for tier in TierTree.of(cluster.superpods.items.values()).tiers}
    tiers = map(known.get, range(2, max(known, default=1) + 1))
    return [TierLabel(tier.name, tier.label) if tier else TierLabel("", "") for tier in tiers]


def _relabelled(
    cluster: Cluster, labels: Mapping[str, str], tiers: list[TierLabel]
) -> dict[str, NpuNode]:
    nodes = dict(cluster.nodes.items)
    known = [SUPERPOD_LABEL, *(tier.label for tier in tiers if tier.label)]
    for target, value in labels.items():
        name, _, label = target.partition(":")
        if name not in nodes:
            raise UsageError(f"--relabel: there is no Node named {name}")
        if label and label not in known:
            message = f"no SuperPod is grouped by the label {label}, only by {', '.join(known)}"
            raise UsageError(f"--relabel: {message}")
        meta = nodes[name].metadata
        meta = structs.replace(meta, labels=meta.labels | {label or SUPERPOD_LABEL: value})
        nodes[name] = structs.replace(nodes[name], metadata=meta)
    return nodes


def _grouping(cluster: Cluster, tiers: list[TierLabel]) -> Grouping:
    """Group the SuperPods as the controller would."""
    grouping, nodes = Grouping(cluster.superpods.items.values()), cluster.nodes.items
    members = {
        p: cluster.membership.members(p) for p in grouping.pairs() | cluster.membership.pairs()
    }
    grouping.update(
        tiers,
        {
            pair: {m.name: nodes[m.name].metadata.labels for m in members[pair] if m.name in nodes}
            for pair in sorted(members)
        },
    )
    return grouping


def _groups(grouping: Grouping) -> dict[str, Parent]:
    return {parent.name: parent for pair in grouping.pairs() for parent in grouping.parents(pair)}


def _hypernodes(cluster: Cluster, grouping: Grouping) -> dict[str, HyperNode]:
    """Return the HyperNodes as the controller would leave them. Those that it ends are emptied."""
    stored = cluster.hypernodes.items
    specs = {
        name: structs.replace(hypernode.spec, members=())
        for name, hypernode in stored.items()
        if hypernode.spec and is_ours(hypernode.metadata)
    }
    taken = {child for name in stored.keys() - specs for child in stored[name].child_names}
    for pair in cluster.membership.pairs():
        nodes = tuple(member("Node", m.name) for m in cluster.membership.members(pair))
        specs[pair.hypernode] = HyperNodeSpec(1, SUPERPOD_TIER_NAME, nodes)
    for name, group in _groups(grouping).items():
        children = (member("HyperNode", c) for c in grouping.children(name) if c not in taken)
        specs[name] = HyperNodeSpec(group.tier, group.tier_name, tuple(children))
    labels = {MANAGED_BY_LABEL: MANAGER}
    ours = {name: HyperNode(ObjectMeta(name, labels=labels), spec) for name, spec in specs.items()}
    return stored | ours | {n: h for n, h in stored.items() if foreign_mark(h.metadata)}


def _changes_above(cluster: Cluster, before: Grouping, after: Grouping) -> list[Change]:
    """List what happens to the HyperNodes of the groups, or else to each SuperPod's parents."""
    changes = []
    if cluster.linked and not cluster.hypernodes.absent:
        for name in sorted(_groups(before).keys() | _groups(after)):
            old, new = (set(grouping.children(name)) for grouping in (before, after))
            changes += _change([f"HyperNode/{name}"], old, new)
        return changes
    for pair in sorted(before.pairs() & after.pairs()):
        old, new = ({p.name for p in grouping.parents(pair)} for grouping in (before, after))
        found = _change([f"SuperPod/{pair.superpod}"], old, new)
        changes += [structs.replace(change, action="update") for change in found]
    return changes


def _change(subjects: list[str], old: set[str], new: set[str]) -> list[Change]:
    action = "update" if old and new else "create" if new else "delete"
    return [Change(s, action, sorted(new - old), sorted(old - new)) for s in subjects if old != new]


def _changes(before: Cluster, after: Cluster) -> list[Change]:
    linked = before.linked and not before.hypernodes.absent
    changes = []
    for pair in sorted(before.membership.pairs() | after.membership.pairs()):
        old, new = ({m.name for m in s.membership.members(pair)} for s in (before, after))
        subjects = [f"SuperPod/{pair.superpod}"]
        if linked:
            stored = before.hypernodes.items.get(pair.hypernode)
            if not (stored and foreign_mark(stored.metadata)):
                subjects.append(f"HyperNode/{pair.hypernode}")
        changes += _change(subjects, old, new)
    return changes

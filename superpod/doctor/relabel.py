"""Previews what a change of Node labels would do to objects and running gangs."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec
from msgspec import structs

from superpod.api.names import SUPERPOD_LABEL
from superpod.doctor.checks import fabric, placement
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, in_order
from superpod.runtime.errors import UsageError
from superpod.topology.ownership import foreign_mark


class Change(msgspec.Struct, frozen=True):
    object: str
    action: str
    added: list[str]
    removed: list[str]


class Preview(msgspec.Struct, frozen=True):
    changes: list[Change]
    findings: list[Finding]


def preview(before: Cluster, labels: Mapping[str, str]) -> Preview:
    """Give each of these nodes its new label, where an empty value removes it, and compare."""
    nodes = dict(before.nodes.items)
    for name, value in labels.items():
        if name not in nodes:
            raise UsageError(f"--relabel: there is no Node named {name}")
        meta = nodes[name].metadata
        meta = structs.replace(meta, labels=meta.labels | {SUPERPOD_LABEL: value})
        nodes[name] = structs.replace(nodes[name], metadata=meta)
    after = replace(before, nodes=replace(before.nodes, found=nodes))

    already = {gang.object for gang in placement.split(before)}
    findings = [
        structs.replace(
            found,
            message=found.message.replace("has pods", "would have pods"),
            fix="wait until it has ended, or move all of its nodes together",
        )
        for found in placement.split(after)
        if found.object not in already
    ]
    # Overruling the hardware is what a label is for, so here that is only a warning.
    known = {(found.code, found.object) for found in fabric.superpods(before)}
    for found in fabric.superpods(after):
        if (found.code, found.object) not in known:
            findings.append(structs.replace(found, severity="warning"))
    return Preview(_changes(before, after), in_order(findings))


def _changes(before: Cluster, after: Cluster) -> list[Change]:
    linked = before.linked and not before.hypernodes.absent
    changes = []
    for pair in sorted(before.membership.pairs() | after.membership.pairs()):
        old, new = ({m.name for m in s.membership.members(pair)} for s in (before, after))
        if old == new:
            continue
        subjects = [f"SuperPod/{pair.superpod}"]
        if linked:
            stored = before.hypernodes.items.get(pair.hypernode)
            if not (stored and foreign_mark(stored.metadata)):
                subjects.append(f"HyperNode/{pair.hypernode}")
        action = "update" if old and new else "create" if new else "delete"
        changes += [Change(s, action, sorted(new - old), sorted(old - new)) for s in subjects]
    return changes

"""From a snapshot to the writes that one SuperPod and its HyperNode need."""

import math
from collections.abc import Sequence

import msgspec

from superpod.api.meta import ObjectMeta
from superpod.api.names import (
    ACCEPT_CABLING_ANNOTATION,
    NODE_HASH_ANNOTATION,
    OUTPUT_LABEL,
    Pair,
    node_hash,
)
from superpod.api.resources import HYPERNODES, SUPERPODS
from superpod.api.superpod import HYPERNODE_READY, NODES_LABELLED, REPORTS_CURRENT, SuperPod
from superpod.topology.hypernodes import HyperNodeStep, next_step
from superpod.topology.membership import Member
from superpod.topology.ownership import foreign_mark, is_ours
from superpod.topology.snapshot import Plan, Sight, Snapshot, Target, Write, marked, with_sources
from superpod.topology.superpods import render_spec, render_status, without_figures
from superpod.topology.verdict import Verdict, listing


def plan(snapshot: Snapshot, pair: Pair) -> Plan:
    """Returns no writes once those that it asked for have been applied."""
    members = snapshot.membership.members(pair)
    review_at = _review_at(snapshot, members)
    step = next_step(snapshot, pair) if snapshot.sight is Sight.CURRENT else HyperNodeStep()
    writes = [step.write] if step.write else []
    # The SuperPod describes its HyperNode, so it is written second, unless that one is stuck.
    under_way = step.write.target not in snapshot.failures if step.write else step.waiting
    if not under_way:
        writes += _superpod_writes(snapshot, pair, members, step)
    return Plan(tuple(writes), bool(step.held_back), review_at)


def plan_without_inputs(stored: SuperPod | None, cause: str, now: float) -> Plan:
    """While Nodes or reports cannot be listed, say so in a condition and change nothing else."""
    previous = stored.status.condition(REPORTS_CURRENT) if stored else None
    if stored is None or previous is None:
        return Plan()
    new = Verdict("Unknown", "ListFailed", cause).as_condition(REPORTS_CURRENT, previous, now)
    if new == previous:
        return Plan()
    conditions = tuple(new if c is previous else c for c in stored.status.conditions)
    status = msgspec.structs.replace(stored.status, conditions=conditions)
    return Plan(
        (Write("update_status", SUPERPODS, msgspec.structs.replace(stored, status=status)),)
    )


def _review_at(snapshot: Snapshot, members: Sequence[Member]) -> float | None:
    soonest = min((snapshot.membership.review_at(m.name) for m in members), default=math.inf)
    return None if math.isinf(soonest) else soonest


def _superpod_writes(
    snapshot: Snapshot, pair: Pair, members: Sequence[Member], step: HyperNodeStep
) -> list[Write]:
    stored = snapshot.superpods.get(pair.superpod)
    if not members:
        if stored is None or stored.metadata.deletion_timestamp:
            return []
        return [Write("delete", SUPERPODS, stored)]

    spec = render_spec(members, pair.hypernode if _is_linked(snapshot, pair) else None)
    meta = stored.metadata if stored else ObjectMeta(pair.superpod)
    meta = marked(meta, NODE_HASH_ANNOTATION, node_hash(member.name for member in members))
    if stored is None:
        return [Write("create", SUPERPODS, SuperPod(with_sources(meta, members), spec))]
    desired = SuperPod(with_sources(meta, members), spec, stored.status)
    if (
        meta != stored.metadata
        or stored.spec is None
        or (spec != stored.spec and without_figures(spec) != without_figures(stored.spec))
    ):
        return [Write("update", SUPERPODS, desired)]

    writes = []
    verdicts = _nodes_labelled(snapshot, members)
    if snapshot.linkage:
        verdicts[HYPERNODE_READY] = _hypernode_ready(snapshot, pair, step, stored)
    status = render_status(snapshot.membership, stored, verdicts, snapshot.now)
    if status != stored.status:
        writes.append(Write("update_status", SUPERPODS, SuperPod(meta, stored.spec, status)))
    elif ACCEPT_CABLING_ANNOTATION in meta.annotations:
        # The status has the acceptance by now. Left in place, this would accept the next cut too.
        answered = marked(meta, ACCEPT_CABLING_ANNOTATION, "")
        writes.append(Write("update", SUPERPODS, SuperPod(answered, stored.spec, status)))
    if spec != stored.spec:
        writes.append(Write("update", SUPERPODS, desired, memory_only=True))
    return writes


def _is_linked(snapshot: Snapshot, pair: Pair) -> bool:
    if not snapshot.linkage or snapshot.sight is Sight.NO_CRD:
        return False
    if snapshot.sight is Sight.CURRENT:
        hypernode = snapshot.hypernodes.get(pair.hypernode)
        return hypernode is not None and is_ours(hypernode.metadata)
    stored = snapshot.superpods.get(pair.superpod)
    return bool(stored and stored.spec and stored.spec.hyper_node_ref == pair.hypernode)


def _nodes_labelled(snapshot: Snapshot, members: Sequence[Member]) -> dict[str, Verdict]:
    """This condition exists only while something is wrong, so that it costs no write."""
    for member in members:
        if cause := snapshot.label_failure(member.name):
            message = f"cannot set the label {OUTPUT_LABEL} on its Nodes: {cause}"
            return {NODES_LABELLED: Verdict("False", "WriteFailed", message)}
    return {}


def _hypernode_ready(
    snapshot: Snapshot, pair: Pair, step: HyperNodeStep, stored: SuperPod
) -> Verdict:
    name = pair.hypernode
    if snapshot.sight is Sight.NO_CRD:
        return Verdict("False", "CRDMissing", f"the CRD {HYPERNODES.full_name} is not installed")
    if snapshot.sight is not Sight.CURRENT:
        previous = stored.status.condition(HYPERNODE_READY)
        if previous and snapshot.sight is Sight.INTERRUPTED:
            return Verdict(previous.status, previous.reason, previous.message)
        return Verdict("Unknown", "ListFailed", f"cannot list {HYPERNODES.full_name}")
    hypernode = snapshot.hypernodes.get(name)
    if hypernode and (mark := foreign_mark(hypernode.metadata)):
        return Verdict(
            "False", "NameClash", f"{name} is somebody else's ({mark}) and is left alone"
        )
    if step.write:
        return Verdict("False", "WriteFailed", snapshot.failures[Target(HYPERNODES.kind, name)])
    if step.held_back:
        stuck = [f"{node} (in {holders[0]})" for node, holders in step.held_back.items()]
        return Verdict("False", "NodeHeldBack", f"still in another HyperNode: {listing(stuck)}")
    return Verdict("True", "InSync", f"{name} holds every member")

"""Plans the writes that one SuperPod and its HyperNode need, from a snapshot of the caches."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from superpod.api.meta import ObjectMeta
from superpod.api.names import (
    ACCEPT_CABLING_ANNOTATION,
    NODE_HASH_ANNOTATION,
    Pair,
    node_hash,
)
from superpod.api.resources import HYPERNODES, SUPERPODS
from superpod.api.superpod import (
    HYPERNODE_READY,
    REPORTS_CURRENT,
    UP_TO_DATE,
    SuperPod,
    SuperPodSpec,
    SuperPodStatus,
)
from superpod.controller.plan import parents
from superpod.controller.plan.hypernodes import HyperNodeStep, next_step
from superpod.controller.plan.node_marks import node_marks
from superpod.controller.plan.snapshot import (
    HyperNodeCacheState,
    Plan,
    Refusal,
    Snapshot,
    Target,
    Write,
    with_annotation,
    with_sources,
)
from superpod.controller.plan.superpods import render_spec, render_status, without_figures
from superpod.output.wording import listing
from superpod.topology.membership.model import Member
from superpod.topology.ownership import is_ours
from superpod.topology.status.size_limit import LIMIT, fit_status
from superpod.topology.status.verdict import Verdict


def plan(snapshot: Snapshot, pair: Pair) -> Plan:
    """Plan the next writes. Once they have all been applied, the plan is empty."""
    current = snapshot.hypernode_cache is HyperNodeCacheState.CURRENT
    if pair.is_group:
        write = parents.next_write(snapshot, pair.hypernode) if current else None
        keeper = parents.awaited_keeper(snapshot, pair.hypernode) if current else None
        trouble = parents.trouble(snapshot, pair.hypernode)
        return Plan((write,) if write else (), bool(keeper), trouble=trouble, keeper=keeper)
    members = snapshot.membership.members(pair)
    review_at = _review_at(snapshot, members)
    step = next_step(snapshot, pair) if current else HyperNodeStep()
    writes = [step.write] if step.write else []
    # The SuperPod describes its HyperNode, so it is written second, unless that one is stuck.
    under_way = step.write.target not in snapshot.failures if step.write else step.waiting
    own = Plan() if under_way else _plan_superpod(snapshot, pair, members, step)
    waiting = bool(step.held_back)
    writes += own.writes
    return Plan(
        tuple(writes), waiting, review_at, own.marks, own.quarantine_due_at, steady=own.steady
    )


def plan_without_inputs(stored: SuperPod | None, cause: str, now: float) -> Plan:
    """While Nodes or reports cannot be listed, say so in a condition and change nothing else."""
    previous = stored.status.condition(REPORTS_CURRENT) if stored else None
    if stored is None or previous is None:
        return Plan()
    new = Verdict("Unknown", "ListFailed", cause).as_condition(REPORTS_CURRENT, previous, now)
    if new == previous:
        return Plan()
    conditions = tuple(new if c is previous else c for c in stored.status.conditions)
    status = replace(stored.status, conditions=conditions)
    return Plan((Write("update_status", SUPERPODS, replace(stored, status=status)),))


def _review_at(snapshot: Snapshot, members: Sequence[Member]) -> float | None:
    soonest = min((snapshot.membership.review_at(m.name) for m in members), default=math.inf)
    return None if math.isinf(soonest) else soonest


def _plan_superpod(
    snapshot: Snapshot, pair: Pair, members: Sequence[Member], step: HyperNodeStep
) -> Plan:
    stored = snapshot.superpods.get(pair.superpod)
    if not members:
        if stored is None or stored.metadata.deletion_timestamp:
            return Plan()
        return Plan((Write("delete", SUPERPODS, stored),))

    spec = render_spec(members, pair.hypernode if _is_linked(snapshot, pair) else None)
    meta = stored.metadata if stored else ObjectMeta(pair.superpod)
    meta = with_annotation(meta, NODE_HASH_ANNOTATION, node_hash(member.name for member in members))
    refusal = snapshot.refusals.get(Target(SUPERPODS.kind, pair.superpod))
    if stored is None:
        create = Write("create", SUPERPODS, SuperPod(with_sources(meta, members), spec))
        stand_in = [_without_members(meta, spec)] if refusal and refusal.too_large else []
        return Plan((create, *stand_in))
    desired = SuperPod(with_sources(meta, members), spec, stored.status)
    outdated = (
        meta != stored.metadata
        or stored.spec is None
        or (spec != stored.spec and without_figures(spec) != without_figures(stored.spec))
    )
    if outdated and refusal is None:
        return Plan((Write("update", SUPERPODS, desired),))

    # These conditions are absent while all is well, so that they cost no write.
    failures = snapshot.node_failures(member.name for member in members)
    verdicts = {kind: Verdict("False", "WriteFailed", why) for kind, why in failures.items()}
    if _shows_linkage(snapshot, stored):
        verdicts[HYPERNODE_READY] = _hypernode_ready(snapshot, pair, step, stored)
    accepting = ACCEPT_CABLING_ANNOTATION in meta.annotations
    if refusal and (outdated or accepting or spec != stored.spec):
        verdicts[UP_TO_DATE] = _not_up_to_date(refusal, "its spec")
    fabric = snapshot.membership.fabric(pair)
    status, due_at = render_status(snapshot, stored, members, fabric, verdicts)
    nodes = [node for member in members if (node := snapshot.nodes.get(member.name))]
    marks = node_marks(nodes, stored.status, status, snapshot.quarantine.mode, snapshot.now)
    if outdated:
        # The members of the status go with the spec that is stored.
        status = replace(status, node_count=len(stored.node_names), members=stored.status.members)
    writes = _status_writes(snapshot, stored, fit_status(status, stored, desired))
    if outdated:
        writes.insert(0, Write("update", SUPERPODS, desired))
    if accepting and not writes:
        # The status has the acceptance by now. Left in place, this would accept the next cut too.
        answered = with_annotation(meta, ACCEPT_CABLING_ANNOTATION, "")
        writes.append(Write("update", SUPERPODS, replace(stored, metadata=answered)))
    if spec != stored.spec and not outdated:
        writes.append(Write("update", SUPERPODS, desired, memory_only=True))
    steady = fabric.unanimous and not (status.faults or status.quarantine)
    return Plan(tuple(writes), marks=marks, quarantine_due_at=due_at, steady=steady)


def _status_writes(snapshot: Snapshot, stored: SuperPod, status: SuperPodStatus) -> list[Write]:
    if status == stored.status:
        return []
    writes = [Write("update_status", SUPERPODS, replace(stored, status=status))]
    if (refusal := snapshot.refusals.get(writes[0].target)) and refusal.too_large:
        # The conditions alone may still be taken.
        previous = stored.status.condition(UP_TO_DATE)
        own = _not_up_to_date(refusal, "its status").as_condition(
            UP_TO_DATE, previous, snapshot.now
        )
        conditions = (*(c for c in status.conditions if c.type != UP_TO_DATE), own)
        if conditions != stored.status.conditions:
            short = replace(stored, status=replace(stored.status, conditions=conditions))
            writes.append(Write("update_status", SUPERPODS, short, stand_in=True))
    return writes


def _without_members(meta: ObjectMeta, spec: SuperPodSpec) -> Write:
    """Create an empty SuperPod in place of one that is too large, to carry its conditions."""
    empty = replace(spec, groups=tuple(replace(group, nodes=()) for group in spec.groups))
    meta = with_annotation(meta, NODE_HASH_ANNOTATION, node_hash(()))
    return Write("create", SUPERPODS, SuperPod(meta, empty), stand_in=True)


def _not_up_to_date(refusal: Refusal, part: str) -> Verdict:
    """Report a refused write. The condition is absent otherwise, so that it costs no write."""
    if refusal.too_large:
        return Verdict("False", "TooLarge", f"cannot write {part}: {refusal.cause}; {LIMIT}")
    return Verdict("False", "WriteFailed", f"cannot write {part}: {refusal.cause}")


def _shows_linkage(snapshot: Snapshot, stored: SuperPod | None) -> bool:
    """Tell whether the SuperPod should show that linkage is on.

    If no choice is known and the HyperNodes cannot be read, its stored conditions decide.
    """
    if snapshot.linkage is not None:
        return snapshot.linkage
    unseen = snapshot.hypernode_cache in (HyperNodeCacheState.INTERRUPTED, HyperNodeCacheState.LOST)
    return unseen and bool(stored and stored.status.condition(HYPERNODE_READY))


def _is_linked(snapshot: Snapshot, pair: Pair) -> bool:
    """Tell whether the SuperPod's spec should refer to its HyperNode."""
    stored = snapshot.superpods.get(pair.superpod)
    if (
        not _shows_linkage(snapshot, stored)
        or snapshot.hypernode_cache is HyperNodeCacheState.NO_CRD
    ):
        return False
    if snapshot.hypernode_cache is HyperNodeCacheState.CURRENT:
        hypernode = snapshot.hypernodes.get(pair.hypernode)
        return hypernode is not None and is_ours(hypernode.metadata)
    return bool(stored and stored.spec and stored.spec.hyper_node_ref == pair.hypernode)


def _hypernode_ready(
    snapshot: Snapshot, pair: Pair, step: HyperNodeStep, stored: SuperPod
) -> Verdict:
    name = pair.hypernode
    if snapshot.hypernode_cache is HyperNodeCacheState.NO_CRD:
        return Verdict("False", "CRDMissing", f"the CRD {HYPERNODES.full_name} is not installed")
    if snapshot.hypernode_cache is not HyperNodeCacheState.CURRENT:
        previous = stored.status.condition(HYPERNODE_READY)
        if previous and snapshot.hypernode_cache is HyperNodeCacheState.INTERRUPTED:
            return Verdict(previous.status, previous.reason, previous.message)
        return Verdict("Unknown", "ListFailed", f"cannot list {HYPERNODES.full_name}")
    if step.write:
        return Verdict("False", "WriteFailed", snapshot.failures[Target(HYPERNODES.kind, name)])
    if step.held_back:
        stuck = [f"{node} (in {holders[0]})" for node, holders in step.held_back.items()]
        return Verdict("False", "NodeHeldBack", f"still in another HyperNode: {listing(stuck)}")
    above = snapshot.grouping.parents(pair) if snapshot.grouping else ()
    for hypernode in (name, *(parent.name for parent in above)):
        if verdict := parents.trouble(snapshot, hypernode):
            return verdict
    return Verdict("True", "InSync", f"{name} holds every member")

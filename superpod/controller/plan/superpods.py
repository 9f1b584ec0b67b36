"""Renders the spec and the status that one SuperPod object should have."""

from collections.abc import Mapping, Sequence

import msgspec

from superpod.api.meta import to_time
from superpod.api.names import ACCEPT_CABLING_ANNOTATION, Pair
from superpod.api.quantity import format_bytes
from superpod.api.superpod import (
    FABRIC_HEALTHY,
    MEMBERSHIP_CONSISTENT,
    REPORTS_CURRENT,
    TIERS_CONSISTENT,
    Group,
    GroupNode,
    MemberStatus,
    Memory,
    SuperPod,
    SuperPodSpec,
    SuperPodStatus,
)
from superpod.controller.plan.snapshot import Snapshot
from superpod.topology.fabric.model import Fabric
from superpod.topology.membership.model import Member
from superpod.topology.quarantine.records import decide
from superpod.topology.status.consistency import membership_consistent
from superpod.topology.status.fault_history import accepted_cabling, fault_history
from superpod.topology.status.health import fabric_healthy, reports_current
from superpod.topology.status.verdict import Verdict


def render_spec(members: Sequence[Member], hypernode: str | None) -> SuperPodSpec:
    nodes = tuple(GroupNode(m.name, m.server.ip, _memory(m)) for m in members)
    group = Group("group-0", 1, nodes, hypernode)
    return SuperPodSpec(members[0].placement.superpod_id, 1, (group,), hypernode)


def _memory(member: Member) -> Memory | None:
    memory = member.server.report.memory if member.server.report else None
    if memory is None or not memory.numa_nodes:
        return None
    used = memory.used
    return Memory(format_bytes(memory.total), None if used is None else format_bytes(used))


def without_figures(spec: SuperPodSpec) -> SuperPodSpec:
    """Blank the memory figures of a spec, to tell a change of memory alone from any other."""
    blank = Memory("", "")
    groups = tuple(
        msgspec.structs.replace(
            group, nodes=tuple(GroupNode(n.name, n.ip, n.memory and blank) for n in group.nodes)
        )
        for group in spec.groups
    )
    return msgspec.structs.replace(spec, groups=groups)


def render_status(
    snapshot: Snapshot,
    stored: SuperPod,
    members: Sequence[Member],
    fabric: Fabric,
    further: Mapping[str, Verdict],
) -> tuple[SuperPodStatus, float | None]:
    """Render the status, and say when the next delay of its quarantine ends.

    `further` has the conditions that are not about members or fabric.
    """
    membership, now = snapshot.membership, snapshot.now
    pair, before = Pair.of_superpod(stored.metadata.name), stored.status
    accept_now = ACCEPT_CABLING_ANNOTATION in stored.metadata.annotations
    accepted = accepted_cabling(fabric, before.accepted_cabling, accept_now=accept_now)
    faults = fabric.faults(msgspec.structs.replace(before, accepted_cabling=accepted))
    verdicts = {
        REPORTS_CURRENT: reports_current(members),
        FABRIC_HEALTHY: fabric_healthy(fabric, faults),
        MEMBERSHIP_CONSISTENT: membership_consistent(fabric, membership),
    }
    grouping, was = snapshot.grouping, before.condition(TIERS_CONSISTENT)
    kept = Verdict(was.status, was.reason, was.message) if was else None
    if tiers := grouping.verdict(pair) if grouping else kept:
        verdicts[TIERS_CONSISTENT] = tiers
    verdicts |= further
    history = fault_history(fabric, faults, before.faults, now)
    quarantine = decide(
        fabric, faults, history, before.quarantine, snapshot.nodes, snapshot.quarantine, now
    )
    status = SuperPodStatus(
        len(members),
        tuple(map(_member_status, members)),
        tuple(v.as_condition(kind, before.condition(kind), now) for kind, v in verdicts.items()),
        history,
        accepted,
        quarantine.records,
        grouping.parents(pair) if grouping else before.parents,
    )
    return status, quarantine.due_at


def _member_status(member: Member) -> MemberStatus:
    topology, placement = member.server.topology, member.placement
    held_since = placement.held_since
    return MemberStatus(
        member.name,
        placement.source,
        slot_id=topology.slot_id if topology else None,
        host_name=(topology.host_name or None) if topology else None,
        held_since=None if held_since is None else to_time(held_since),
        reported_id=placement.reported_id,
        seen_with_peers=topology is not None and placement.mesh_slot == topology.slot_id,
    )

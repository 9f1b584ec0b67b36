"""What one SuperPod object should hold."""

from collections.abc import Mapping, Sequence

import msgspec

from superpod.api.meta import to_time
from superpod.api.quantity import format_bytes
from superpod.api.superpod import (
    Group,
    GroupNode,
    MemberStatus,
    Memory,
    SuperPodSpec,
    SuperPodStatus,
)
from superpod.topology.membership import Member
from superpod.topology.verdict import Verdict


def render_spec(members: Sequence[Member], hypernode: str | None) -> SuperPodSpec:
    nodes = tuple(GroupNode(member.name, member.ip, _memory(member)) for member in members)
    group = Group("group-0", 1, nodes, hypernode)
    return SuperPodSpec(members[0].placement.superpod_id, 1, (group,), hypernode)


def _memory(member: Member) -> Memory | None:
    memory = member.report.memory if member.report else None
    if memory is None or not memory.numa_nodes:
        return None
    return Memory(format_bytes(memory.total), format_bytes(memory.used))


def without_figures(spec: SuperPodSpec) -> SuperPodSpec:
    """The spec with blank memory figures, to tell a change of memory alone from any other."""
    blank = Memory("", "")
    groups = tuple(
        msgspec.structs.replace(
            group, nodes=tuple(GroupNode(n.name, n.ip, n.memory and blank) for n in group.nodes)
        )
        for group in spec.groups
    )
    return msgspec.structs.replace(spec, groups=groups)


def render_status(
    members: Sequence[Member], verdicts: Mapping[str, Verdict], stored: SuperPodStatus, now: float
) -> SuperPodStatus:
    conditions = tuple(
        verdict.as_condition(kind, stored.condition(kind), now)
        for kind, verdict in verdicts.items()
    )
    return SuperPodStatus(len(members), tuple(map(_member_status, members)), conditions)


def _member_status(member: Member) -> MemberStatus:
    topology, held_since = member.topology, member.placement.held_since
    return MemberStatus(
        member.name,
        member.placement.source,
        slot_id=topology.slot_id if topology else None,
        host_name=(topology.host_name or None) if topology else None,
        held_since=None if held_since is None else to_time(held_since),
    )

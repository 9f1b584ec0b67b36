"""A SuperPod at the stated limit."""

from datetime import UTC, datetime

from superpod.api.meta import Condition, ObjectMeta
from superpod.api.superpod import (
    FaultStatus,
    Group,
    GroupNode,
    MemberStatus,
    Memory,
    Quarantine,
    SuperPod,
    SuperPodSpec,
    SuperPodStatus,
)
from superpod.topology.membership.annotations import reported_annotations

LONG = [f"node-{number:04}".ljust(63, "x") for number in range(5000)]


def worst_superpod():
    """Every field is as long as it gets, every member is held, and each has a fault."""
    at, memory = datetime(2030, 1, 1, tzinfo=UTC), Memory("8796093022207", "8796093022207")
    nodes = tuple(GroupNode(name, "fd00:" + "abcd:" * 6 + "abcd", memory) for name in LONG)
    meta = ObjectMeta("superpod-7", annotations=reported_annotations(dict.fromkeys(LONG, True)))
    members = tuple(MemberStatus(name, "report", 4999, name, at) for name in LONG)
    faults = tuple(FaultStatus("UrmaFault", (name,), f"{name} has a fault", at) for name in LONG)
    conditions = tuple(Condition(kind, "False", "Any", "m" * 3000, at) for kind in "ABCDEF")
    records = tuple(
        Quarantine(name, "HeldBack" if number % 4 else "Tainted", "UrmaFault", name, at)
        for number, name in enumerate(LONG)
    )
    status = SuperPodStatus(len(LONG), members, conditions, faults, quarantine=records)
    return SuperPod(meta, SuperPodSpec("7", 1, (Group("group-0", 1, nodes),)), status)

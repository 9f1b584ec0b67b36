"""Decides which Events a change of one SuperPod deserves."""

from collections.abc import Iterator

from superpod.api.event import Notice
from superpod.api.meta import Condition
from superpod.api.superpod import FABRIC_HEALTHY, SuperPod
from superpod.output.wording import listing, moves

_NOT_TAINTED = {
    "HeldBack": ("QuarantineLimitReached", "because --quarantine-max is reached"),
    "Exempt": ("QuarantineExempt", "because it is exempt"),
}


def notices(before: SuperPod | None, after: SuperPod | None) -> Iterator[Notice]:
    if after is None:
        if before:
            former = f"; it had {listing(before.node_names)}" if before.node_names else ""
            yield Notice("Normal", "Deleted", f"no node belongs to it{former}")
        return
    if before is None:
        yield Notice("Normal", "Created", f"created with {listing(after.node_names)}")
        return
    if changes := moves(before.node_names, after.node_names):
        yield Notice("Normal", "MembersChanged", "; ".join(changes))
    if before.status.conditions and (place := _place(after)) != _place(before):
        yield Notice("Normal", "ParentsChanged", f"moved from {_place(before)} to {place}")
    yield from _fault_notices(before, after)
    yield from _quarantine_notices(before, after)
    for new in after.status.conditions:
        if _is_news(before.status.condition(new.type), new):
            message = f"{new.type} is {new.status}: {new.message}"
            yield Notice("Normal" if new.status == "True" else "Warning", new.reason, message)


def _place(superpod: SuperPod) -> str:
    return ", ".join(f"{p.tier_name} {p.value}" for p in superpod.status.parents) or "no group"


def _fault_notices(before: SuperPod, after: SuperPod) -> Iterator[Notice]:
    old, new = ({fault.key: fault for fault in s.status.open_faults} for s in (before, after))
    for key, fault in old.items():
        if key not in new:
            yield Notice(
                "Normal", "FaultEnded", f"{fault.reason} has ended: {fault.message}", str(key)
            )
    for key, fault in new.items():
        if key not in old:
            yield Notice("Warning", fault.reason, fault.message, str(key))


def _quarantine_notices(before: SuperPod, after: SuperPod) -> Iterator[Notice]:
    old, new = ({r.node: r for r in s.status.quarantine} for s in (before, after))
    for name in sorted(old | new):
        was, record = old.get(name), new.get(name)
        if record and record.out:
            if not (was and was.out and was.dry_run == record.dry_run):
                reason, verb = (
                    ("WouldQuarantine", "would be") if record.dry_run else ("Quarantined", "is")
                )
                yield Notice("Warning", reason, f"{name} {verb} taken out: {record.message}", name)
        elif was and was.out:
            reason, verb = ("WouldRelease", "would be") if was.dry_run else ("Released", "is")
            message = f"{name} {verb} let back in"
            if record and record.state == "NotReady":
                message = f"{name} is not Ready, and gives up its place within --quarantine-max"
            yield Notice("Normal", reason, message, name)
        if record and record.state in _NOT_TAINTED and not (was and was.state == record.state):
            reason, why = _NOT_TAINTED[record.state]
            yield Notice("Warning", reason, f"{name} stays in, {why}: {record.message}", name)


def _is_news(old: Condition | None, new: Condition) -> bool:
    """Tell whether a condition deserves an Event.

    Every new problem does, and every change of status. A SuperPod that starts out as Unknown does
    not.
    """
    if new.status == "False":
        # The faults of the fabric have Events of their own.
        return old != new and new.type != FABRIC_HEALTHY
    return old is not None and old.status != new.status

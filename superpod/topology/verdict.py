"""Findings, and how they become a condition."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from superpod.api.meta import Condition, ConditionStatus, to_time
from superpod.api.text import one_line

_NAMED = 5
_ITEM_LENGTH = 300


class Verdict(NamedTuple):
    """A condition without its type and time. Messages hold no ages: those would cause writes."""

    status: ConditionStatus
    reason: str
    message: str

    def as_condition(self, kind: str, previous: Condition | None, now: float) -> Condition:
        since = to_time(now)
        if previous and previous.status == self.status:
            since = previous.last_transition_time
        return Condition(kind, self.status, self.reason, one_line(self.message), since)


def listing(items: Sequence[str], separator: str = ", ") -> str:
    """The first few items, so that a message stays short in a SuperPod of any size."""
    more = f" and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
    return separator.join(item[:_ITEM_LENGTH] for item in items[:_NAMED]) + more


def moves(before: Sequence[str], after: Sequence[str]) -> list[str]:
    """How a member list changed, as up to two phrases."""
    old, new = set(before), set(after)
    changes = {"added": sorted(new - old), "removed": sorted(old - new)}
    return [f"{verb} {listing(nodes)}" for verb, nodes in changes.items() if nodes]


def found(
    status: ConditionStatus, findings: Mapping[tuple[str, str], Sequence[str]]
) -> Verdict | None:
    """Sum up {(reason, heading): items}. The first entry that has items gives the reason."""
    present = {key: items for key, items in findings.items() if items}
    if not present:
        return None
    reason, _ = next(iter(present))
    message = "; ".join(f"{heading}: {listing(items)}" for (_, heading), items in present.items())
    return Verdict(status, reason, message)

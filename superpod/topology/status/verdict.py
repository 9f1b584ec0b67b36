"""Turns findings into a status condition."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from superpod.api.meta import Condition, ConditionStatus, to_time
from superpod.output.text import one_line
from superpod.output.wording import listing


class Verdict(NamedTuple):
    """Holds a condition without its type and time.

    A message gives no age, because each change of it would cause a write.
    """

    status: ConditionStatus
    reason: str
    message: str

    def as_condition(self, kind: str, previous: Condition | None, now: float) -> Condition:
        since = to_time(now)
        if previous and previous.status == self.status:
            since = previous.last_transition_time
        return Condition(kind, self.status, self.reason, one_line(self.message), since)


def summarize(
    status: ConditionStatus, findings: Mapping[tuple[str, str], Sequence[str]]
) -> Verdict | None:
    """Join findings of the form {(reason, heading): items} into one verdict.

    The first entry that has items gives the reason. Without any, the result is None.
    """
    present = {key: items for key, items in findings.items() if items}
    if not present:
        return None
    reason, _ = next(iter(present))
    message = "; ".join(f"{heading}: {listing(items)}" for (_, heading), items in present.items())
    return Verdict(status, reason, message)

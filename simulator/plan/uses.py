"""Names what an NPU's time can go to. Each moment of each NPU goes to exactly one of these."""

from collections.abc import Mapping
from typing import Literal, TypeVar

K = TypeVar("K")

Use = Literal[
    "useful",
    "lostWork",
    "restarts",
    "acrossSuperPods",
    "brokenFabric",
    "waiting",
    "fragmentation",
    "shrunk",
    "quarantine",
    "down",
    "idle",
]
TITLES: dict[Use, str] = {
    "useful": "Useful",
    "lostWork": "Lost work",
    "restarts": "Restarts",
    "acrossSuperPods": "Across SuperPods",
    "brokenFabric": "Broken fabric",
    "waiting": "Waiting",
    "fragmentation": "Fragmentation",
    "shrunk": "Shrunk Jobs",
    "quarantine": "Quarantine",
    "down": "Down",
    "idle": "Idle",
}
MEANINGS: dict[Use, str] = {
    "useful": "Work that a Job has kept, including that since its last checkpoint at the end",
    "lostWork": "Work since the last checkpoint, when a fault or a resize stopped the Job",
    "restarts": "NPUs of a Job that has crashed, is stopping or is starting again",
    "acrossSuperPods": "The speed that Jobs lost because they spanned SuperPods",
    "brokenFabric": "The speed that Jobs lost on a cut link or without URMA",
    "waiting": "Free NPUs that were too few for a waiting Job, and those of a Job short of a pod",
    "fragmentation": "Free NPUs that were enough for a waiting Job, but in the wrong places",
    "shrunk": "Free NPUs that a shrunk Job would have used at its full size",
    "quarantine": "Free, healthy NPUs on nodes in quarantine",
    "down": "Faulty NPUs, and those of nodes that were off, not Ready or closed by an operator",
    "idle": "Free NPUs that no Job wanted",
}

FULL_SPEED = 100
NPU_SECOND = 1000 * FULL_SPEED
"""Amounts are whole numbers, so that they add up exactly: NPUs by milliseconds by percent."""


def apportion(amounts: Mapping[K, int], total: int) -> dict[K, int]:
    """Scale the amounts to whole numbers that add up to this total."""
    whole = sum(amounts.values())
    parts = {key: divmod(amount * total, whole) for key, amount in amounts.items()}
    short = total - sum(share for share, _ in parts.values())
    raised = sorted(parts, key=lambda key: -parts[key][1])[:short]
    return {key: share + (key in raised) for key, (share, _) in parts.items()}

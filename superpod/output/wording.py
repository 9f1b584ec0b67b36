"""Builds the phrases that list names in messages."""

import re
from collections.abc import Sequence

_NAMED = 5
_ITEM_LENGTH = 300


def listing(items: Sequence[str], separator: str = ", ") -> str:
    """Join the first few items, so that a message stays short in a SuperPod of any size."""
    more = f" and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
    return separator.join(item[:_ITEM_LENGTH] for item in items[:_NAMED]) + more


def natural(name: str) -> list[str]:
    """Return a key that sorts node2 before node10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def moves(before: Sequence[str], after: Sequence[str]) -> list[str]:
    """Describe how a list of members has changed, in up to two phrases."""
    old, new = set(before), set(after)
    changes = {"added": sorted(new - old), "removed": sorted(old - new)}
    return [f"{verb} {listing(nodes)}" for verb, nodes in changes.items() if nodes]

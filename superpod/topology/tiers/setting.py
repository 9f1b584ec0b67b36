"""Parses the value of `--tier-labels`."""

import re

from superpod.api.config import TierLabel
from superpod.api.names import (
    LABEL_VALUE_PATTERN,
    OUTPUT_LABEL,
    SUPERPOD_LABEL,
    SUPERPOD_TIER_NAME,
    is_label_key,
)

MOST_TIERS = 8
_NOT_ABOVE_A_SUPERPOD = ("kubernetes.io/hostname", SUPERPOD_LABEL, OUTPUT_LABEL)


def parse_tier_labels(text: str) -> tuple[TierLabel, ...]:
    """Read `NAME=LABEL,...` or `none`. Raises ValueError."""
    if text.strip() == "none":
        return ()
    tiers = tuple(map(_tier, text.split(",")))
    if len(tiers) > MOST_TIERS:
        raise ValueError(f"there can be at most {MOST_TIERS} tiers above the SuperPod")
    for words in ([tier.name for tier in tiers], [tier.label for tier in tiers]):
        if repeated := [word for word in words if words.count(word) > 1]:
            raise ValueError(f"{repeated[0]} is given twice")
    return tiers


def _tier(text: str) -> TierLabel:
    name, _, label = (piece.strip() for piece in text.partition("="))
    if not (name and label):
        raise ValueError(f"{text!r} is neither NAME=LABEL, such as rack=example.com/rack, nor none")
    if not re.match(LABEL_VALUE_PATTERN, name):
        raise ValueError(f"{name!r} is not a tier's name: use up to 63 of A-Z a-z 0-9 - _ .")
    if name == SUPERPOD_TIER_NAME:
        raise ValueError(f"{name} is the name of tier 1; list only the tiers above it")
    if not is_label_key(label):
        raise ValueError(f"{label!r} is not a label's key, such as example.com/rack")
    if label in _NOT_ABOVE_A_SUPERPOD:
        raise ValueError(f"{label} does not group SuperPods; list only the tiers above them")
    return TierLabel(name, label)

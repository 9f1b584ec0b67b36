"""Kubernetes quantities."""

import functools
import math
import re
from fractions import Fraction

Quantities = dict[str, str | int | float]
"""Quantities by resource name. A custom resource keeps a number as its author wrote it."""

INT64_MAX = 2**63 - 1
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")


@functools.lru_cache(maxsize=256)
def format_bytes(count: int) -> str:
    """The exact BinarySI form: the largest suffix that leaves a whole number."""
    count = min(count, INT64_MAX)
    power = 0
    while count and count % 1024 == 0:
        count //= 1024
        power += 1
    return f"{count}{_BINARY_SUFFIXES[power]}"


def format_amount(resource: str, amount: int) -> str:
    """Write thousandths of a resource as a quantity, exactly."""
    if amount % 1000:
        return f"{amount}m"
    in_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return format_bytes(amount // 1000) if in_bytes else str(amount // 1000)


_FACTORS = {
    **{
        suffix: Fraction(1000) ** (power - 3)
        for power, suffix in enumerate([*"num", "", *"kMGTPE"])
    },
    **{suffix: Fraction(1024) ** power for power, suffix in enumerate(_BINARY_SUFFIXES)},
}
_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2}|[a-zA-Z]*)"
)


@functools.lru_cache(maxsize=1024)
def thousandths(quantity: str | int | float) -> int:
    """Return the quantity times 1,000, rounded up. Raises `ValueError`."""
    match = _QUANTITY.fullmatch(str(quantity))
    if match is None or not (match[2] in _FACTORS or match[2][-1].isdecimal()):
        raise ValueError(f"{quantity!r} is not a quantity such as 8, 500m or 16Gi")
    factor = _FACTORS.get(match[2]) or Fraction(f"1{match[2]}")
    return math.ceil(Fraction(match[1]) * factor * 1000)

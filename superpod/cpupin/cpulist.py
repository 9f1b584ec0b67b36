"""This module reads and writes the kernel's notations for sets of CPUs.

The parsers raise `ValueError`.
"""

import itertools
import re
from collections.abc import Iterable

from superpod.cpupin.model import Core

MOST_CPUS = 8192
"""Linux cannot be built for more CPUs than this."""


def parse_list(text: str) -> list[int]:
    """Parse a list such as `0-3,8`, and keep its order and its repeats."""
    cpus: list[int] = []
    for part in text.split(",") if text.strip() else ():
        match = re.fullmatch(r"\s*([0-9]{1,9})(?:\s*-\s*([0-9]{1,9}))?\s*", part)
        if match is None or (first := int(match[1])) > (last := int(match[2] or first)):
            raise ValueError(f"{text[:60]!r} is not a list such as 0-3,8")
        if last >= MOST_CPUS or len(cpus) > 4 * MOST_CPUS:
            raise ValueError(f"{text[:60]!r} goes beyond the limit of {MOST_CPUS} CPUs")
        cpus += range(first, last + 1)
    return cpus


def parse_mask(text: str) -> list[int]:
    """Parse a mask such as `00000000,0000ffff`."""
    if not re.fullmatch(r"[0-9a-fA-F]+(,[0-9a-fA-F]{8})*", text):
        raise ValueError(f"{text[:60]!r} is not a CPU mask such as 00000000,0000ffff")
    mask = int(text.replace(",", ""), 16)
    if mask.bit_length() > MOST_CPUS:
        raise ValueError(f"the mask goes beyond the limit of {MOST_CPUS} CPUs")
    return [cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1]


def as_ranges(cpus: Iterable[int]) -> str:
    numbered = enumerate(sorted(set(cpus)))
    runs = ([c for _, c in run] for _, run in itertools.groupby(numbered, lambda p: p[1] - p[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def cpus_of(cores: Iterable[Core]) -> list[int]:
    """List the CPUs with siblings together. The order of the cores makes no difference."""
    return [cpu for core in sorted(cores) for cpu in core.cpus]


def pinned_cpus(cores: Iterable[Core]) -> str:
    """Return the value of `PINNED_CPUS` for these cores."""
    return ",".join(map(str, cpus_of(cores)))

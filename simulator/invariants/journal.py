"""Keeps the events and violations of one run. None of it depends on the machine or its clock."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from superpod.runtime.environment import monotonic

_MOST_VIOLATIONS = 20


class Entry(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """Describes one event, which `run` prints as one line."""

    at: float
    kind: Literal["step", "end", "skipped", "process", "write", "condition", "expect", "violation"]
    text: str


class Violation(msgspec.Struct, frozen=True):
    at: float
    invariant: str
    message: str


def now() -> float:
    return round(monotonic(), 3)


@dataclass
class Journal:
    on_entry: Callable[[Entry], None] | None = None
    entries: list[Entry] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    marks: Counter[str] = field(default_factory=Counter)
    """This counts how often each rare path, such as a relist, was taken."""
    trace: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        if self.on_entry:
            self.on_entry(entry)

    def violate(self, invariant: str, message: str) -> None:
        if len(self.violations) < _MOST_VIOLATIONS:
            self.violations.append(Violation(now(), invariant, message))
            self.add(Entry(now(), "violation", f"{invariant}: {message}"))

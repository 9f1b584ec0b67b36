"""This module collects the errors and warnings that validation finds."""

import json
from collections.abc import Callable, Mapping
from typing import Literal

import msgspec

MOST_ERRORS = 10_000


class Finding(msgspec.Struct, frozen=True):
    """Reports a problem at a JSON path.

    An error is a broken rule, and a warning leaves the table usable.
    """

    severity: Literal["error", "warning"]
    file: str
    path: str
    message: str


class TooManyErrors(Exception):
    """Validation stops, because it has found `MOST_ERRORS` errors."""


class Findings:
    def __init__(self) -> None:
        self.errors: list[Finding] = []
        self._warnings: dict[tuple[str, str], Finding] = {}
        self._repeats: dict[tuple[str, str], int] = {}

    def error(self, file: str, path: str, message: str) -> None:
        if len(self.errors) == MOST_ERRORS:
            message = f"checking stopped after {MOST_ERRORS} errors"
            self.errors.append(Finding("error", file, "$", message))
            raise TooManyErrors
        self.errors.append(Finding("error", file, path, message))

    def warning(self, file: str, path: Callable[[], str], message: str, kind: str) -> None:
        """Keep the first warning of each kind in a file, and only count the rest.

        `path` is a function because a warning may repeat for every rank.
        """
        kept = file, kind
        if kept in self._warnings:
            self._repeats[kept] = self._repeats.get(kept, 0) + 1
        else:
            self._warnings[kept] = Finding("warning", file, path(), message)

    def all(self) -> list[Finding]:
        return self.errors + [
            msgspec.structs.replace(found, message=f"{found.message} (and {more} more like it)")
            if (more := self._repeats.get(kind))
            else found
            for kind, found in self._warnings.items()
        ]


def quote_value(value: object) -> str:
    """Spell a JSON value briefly, for a message."""
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "an object"
    text = json.dumps(value, ensure_ascii=False, default=repr)
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= 70 else f"{text[:66]}..."

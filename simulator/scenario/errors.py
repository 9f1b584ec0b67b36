"""Defines the errors of scenario files, and words their messages."""

import difflib
from collections.abc import Iterable


class ScenarioError(Exception):
    """A scenario has a mistake.

    `subject` is the part of the scenario concerned, and `text` is the value in it that is wrong.
    """

    def __init__(self, message: str, subject: object = None, text: str | None = None) -> None:
        super().__init__(message)
        self.subject = subject
        self.text = text


class BadKeyError(ValueError):
    """One entry of the mapping that is being read is wrong: its key, or else its value."""

    def __init__(self, message: str, key: str, *, in_value: bool = False) -> None:
        super().__init__(message)
        self.key = key
        self.in_value = in_value


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Word the end of a message, which suggests the nearest choice or else lists the first few."""
    by_key = {choice.lower().replace("_", "").replace("-", ""): choice for choice in choices}
    key = word[:80].lower().replace("_", "").replace("-", "")
    if close := difflib.get_close_matches(key, by_key, n=1):
        return f"did you mean {by_key[close[0]]!r}?"
    known = list(by_key.values())
    if not known:
        return "there are none"
    return f"expected one of {', '.join(known[:32])}{', ...' if known[32:] else ''}"


def unexpected(value: object, wanted: str) -> ValueError:
    """Make the error for a value of the wrong shape, such as a list in place of a mapping."""
    if isinstance(value, str):
        found = quoted(value)
    else:
        found = "nothing" if value is None else "a list" if isinstance(value, list) else "a mapping"
    return ValueError(f"expected {wanted}, but found {found}")

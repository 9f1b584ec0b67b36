"""What can be wrong with a scenario."""

import difflib
from collections.abc import Iterable


class ScenarioError(Exception):
    """`subject` is the part of the scenario concerned, and `text` the value in it that is wrong."""

    def __init__(self, message: str, subject: object = None, text: str | None = None) -> None:
        super().__init__(message)
        self.subject = subject
        self.text = text


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message: the nearest choice, else the first few."""
    by_key = {choice.lower().replace("_", "").replace("-", ""): choice for choice in choices}
    key = word[:80].lower().replace("_", "").replace("-", "")
    if close := difflib.get_close_matches(key, by_key, n=1):
        return f"did you mean {by_key[close[0]]!r}?"
    known = list(by_key.values())
    if not known:
        return "there are none"
    return f"expected one of {', '.join(known[:32])}{', ...' if known[32:] else ''}"

"""Makes text from outside safe for a log, a terminal, an Event, a metric label or a page."""

import json
import re

_BEYOND_ASCII = re.compile("[^\0-~]")


def one_line(text: str) -> str:
    """Spell out line ends and control characters, so that nobody's text can pose as ours."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_json(document: str) -> str:
    """Escape the control characters that JSON allows in a string. The value stays the same."""
    return _BEYOND_ASCII.sub(
        lambda match: match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1], document
    )

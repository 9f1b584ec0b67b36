"""This module reads YAML that was written for Go programs, such as kubeconfigs.

It gives values the meaning that those programs give them, and limits depth and aliases.
"""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

_DEEPEST = 100
# These limit what aliases add, since a few lines of them can stand for more than memory holds.
_MOST_ALIASED_VALUES = 400_000
_MOST_ALIASED_TEXT = 16 * 1024 * 1024

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {
    spelling: value
    for value, words in ((True, ("y", "yes", "on", "true")), (False, ("n", "no", "off", "false")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_MERGE = object()


def parse_scalar(text: str) -> bool | int | float | str:
    """Return the value that Go gives a scalar without quotes. Dates and times stay text."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if text.isascii() and text[0] in "+-.0123456789":
        digits = text.replace("_", "")
        with contextlib.suppress(ValueError):
            return int(digits, 8 if re.fullmatch("[-+]?0[0-7]+", digits) else 0)
        if _FLOAT.fullmatch(digits):
            return float(digits)
    return text


def first_document(data: bytes | str, unquoted: Callable[[str], object] = parse_scalar) -> Any:
    """Return the first document that is not empty, or None.

    `unquoted` converts each scalar without quotes. A `ValueError` never quotes the text, which may
    be secret.
    """
    try:
        return _Builder(yaml.parse(data, _Parser), unquoted).first()
    except yaml.MarkedYAMLError as error:
        place = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"not valid YAML{place}: {error.problem}") from None
    except (yaml.reader.ReaderError, UnicodeError) as error:
        raise ValueError(f"not valid YAML: {getattr(error, 'reason', 'not Unicode')}") from None


class _Measured(NamedTuple):
    """Holds a value, and the size that it would have with every alias written out."""

    value: Any
    values: int = 1
    characters: int = 0
    height: int = 1


class _Builder:
    """Builds values from the parser's events, and counts what aliases add to them."""

    def __init__(self, events: Iterator[yaml.Event], unquoted: Callable[[str], object]) -> None:
        self._events, self._unquoted = events, unquoted
        self._anchors: dict[str, _Measured] = {}
        self._aliased_values = self._aliased_text = 0

    def first(self) -> Any:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._build(event, 1).value
                if value is not None:
                    return value
        return None

    def _build(self, event: yaml.NodeEvent, depth: int, *, key: bool = False) -> _Measured:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        _check_depth(depth, event)
        if isinstance(event, yaml.ScalarEvent):
            built = _Measured(self._scalar(event, key=key), characters=len(event.value))
        else:
            built = self._collection(event, depth)
        if event.anchor and built.value is not _MERGE:
            self._anchors[event.anchor] = built
        return built

    def _scalar(self, event: yaml.ScalarEvent, *, key: bool) -> object:
        typed_by_tag = str(event.tag).endswith((":bool", ":int", ":float", ":null"))
        if not (event.implicit[0] or typed_by_tag):
            return event.value
        if key:
            return _MERGE if event.value == "<<" else event.value
        return None if event.value in _NULLS else self._unquoted(event.value)

    def _collection(self, start: yaml.NodeEvent, depth: int) -> _Measured:
        is_mapping = isinstance(start, yaml.MappingStartEvent)
        parts: list[_Measured] = []
        while isinstance(event := next(self._events), yaml.NodeEvent):
            parts.append(self._build(event, depth + 1, key=is_mapping and len(parts) % 2 == 0))
        items = [part.value for part in parts]
        return _Measured(
            _mapping(items, start) if is_mapping else items,
            1 + sum(part.values for part in parts),
            sum(part.characters for part in parts),
            1 + max((part.height for part in parts), default=0),
        )

    def _alias(self, event: yaml.AliasEvent, depth: int) -> _Measured:
        if (built := self._anchors.get(event.anchor or "")) is None:
            raise _error("an alias has no complete anchor before it", event)
        _check_depth(depth + built.height - 1, event)
        self._aliased_values += built.values
        self._aliased_text += built.characters
        if self._aliased_values > _MOST_ALIASED_VALUES:
            raise _error(f"its aliases stand for more than {_MOST_ALIASED_VALUES} values", event)
        if self._aliased_text > _MOST_ALIASED_TEXT:
            raise _error(f"its aliases stand for more than {_MOST_ALIASED_TEXT >> 20} MiB", event)
        return built


def _mapping(items: list[Any], start: yaml.Event) -> dict[Any, Any]:
    """Make a mapping of alternating keys and values.

    The last of two equal keys wins, and in Go that also holds for the keys that `<<` brings.
    """
    result: dict[Any, Any] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if isinstance(key, list | dict):
            raise _error("a key must be text", start)
        if key is not _MERGE:
            result[key] = value
            continue
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise _error("`<<` takes a mapping, or a list of them", start)
            result |= source
    return result


def _check_depth(depth: int, event: yaml.Event) -> None:
    if depth > _DEEPEST:
        raise _error(f"it is nested deeper than {_DEEPEST} levels", event)


def _error(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

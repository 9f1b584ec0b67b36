"""Parses YAML or JSON into a tree of text with line numbers, and enforces the limits on size."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from simulator.scenario.errors import ScenarioError, quoted

LARGEST_FILE = 1024 * 1024
DEEPEST = 20
MOST_VALUES = 200_000
MOST_TEXT = 16 * LARGEST_FILE

_TOO_DEEP = f"nested deeper than the limit of {DEEPEST} levels"
_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True, eq=False)
class Item:
    """Holds one value of a file, with its line and column.

    The value is text, a list, None if it is empty, or a dict that has the items of each key and its
    value.
    """

    line: int
    column: int
    value: "str | list[Item] | dict[str, tuple[Item, Item]] | None" = None
    weight: int = 1
    """The item holds this many values, counting each alias as what it stands for."""
    height: int = 1
    characters: int = 0
    """This is the length of all its text, counted in the same way."""

    def walk(self) -> Iterator["Item"]:
        yield self
        if isinstance(self.value, list):
            for item in self.value:
                yield from item.walk()
        elif isinstance(self.value, dict):
            for _, item in self.value.values():
                yield from item.walk()

    def plain(self) -> "str | list[object] | Entries | None":
        """Return the value as plain Python data."""
        if isinstance(self.value, dict):
            return Entries(self, {key: item.plain() for key, (_, item) in self.value.items()})
        return [item.plain() for item in self.value] if isinstance(self.value, list) else self.value


class Entries(dict[str, object]):
    """Holds a mapping as plain data, and remembers the item that it was made from."""

    def __init__(self, item: Item, entries: dict[str, object]) -> None:
        super().__init__(entries)
        self.item = item


def parse(data: bytes) -> Item:
    if len(data) > LARGEST_FILE:
        raise ScenarioError("the file is larger than the limit of 1 MiB")
    text = _decode(data)
    if text.lstrip().startswith("{"):
        # JSON allows tabs and characters escaped as surrogate pairs, and YAML does not.
        pair = r"(?i)(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}"
        text = re.sub(pair, lambda match: json.loads(f'"{match[0]}"'), text.replace("\t", " "))
    try:
        documents = [item for item in _Builder(text).documents() if item.value is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = Item(mark.line + 1, mark.column + 1) if mark else None
        if "nesting" in str(error.problem):  # the parser looks ahead, and met its own limit first
            raise ScenarioError(_TOO_DEEP, place) from None
        # A mistake often shows only on the next line.
        lines = text.split("\n")[max(0, mark.line - 1) : mark.line + 1] if mark else []
        raise ScenarioError(f"not valid YAML: {error.problem}{_hint(lines)}", place) from None
    except yaml.reader.ReaderError:
        bad = re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        place = _place(text, bad.start()) if bad else None
        raise ScenarioError("a control character is not allowed here", place) from None
    if not documents:
        raise ScenarioError("the file is empty; `superpod-sim generate` prints one to start from")
    if documents[1:]:
        raise ScenarioError("a second document starts here; a file holds one", documents[1])
    return documents[0]


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding, errors="replace")
        raise ScenarioError("not UTF-8; save it as that", _place(before, len(before))) from None


def _place(text: str, index: int) -> Item:
    return Item(text.count("\n", 0, index) + 1, index - text.rfind("\n", 0, index))


def _hint(lines: list[str]) -> str:
    hints = {
        r"^ *\t": "; indent with spaces, not tabs",
        "\xa0": "; there is a no-break space on this line or the one before",
        "^```": "; remove the Markdown fence",
        r"^\s*//": "; a comment starts with #, not //",
    }
    return next(
        (h for pattern, h in hints.items() if any(re.search(pattern, s) for s in lines)), ""
    )


class _Builder:
    """Builds items from the events of the YAML parser, and counts them as it goes."""

    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, _Parser)
        self._anchors: dict[str, Item] = {}
        self._values = self._characters = 0

    def documents(self) -> Iterator[Item]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._item(event, 1)

    def _item(self, event: yaml.NodeEvent, depth: int) -> Item:
        mark = event.start_mark
        place = Item(mark.line + 1, mark.column + 1) if mark else Item(1, 1)
        alias = (
            self._anchors.get(event.anchor or "") if isinstance(event, yaml.AliasEvent) else None
        )
        if depth + (alias.height - 1 if alias else 0) > DEEPEST:
            raise ScenarioError(_TOO_DEEP, place)
        if isinstance(event, yaml.AliasEvent):
            if alias is None:
                raise ScenarioError(f"no anchor &{event.anchor} is complete before this", place)
            self._count(alias.weight, alias.characters, place)
            return alias
        before, text_before = self._values, self._characters
        self._count(1, len(getattr(event, "value", "")), place)
        value: str | list[Item] | dict[str, tuple[Item, Item]] | None
        children = [] if isinstance(event, yaml.ScalarEvent) else self._children(depth)
        if isinstance(event, yaml.ScalarEvent):
            empty = event.implicit[0] and event.value in ("", "~", "null", "Null", "NULL")
            value = None if empty else event.value.strip()
        else:
            value = children if isinstance(event, yaml.SequenceStartEvent) else _mapping(children)
        height = 1 + max((child.height for child in children), default=0)
        characters = self._characters - text_before
        item = Item(place.line, place.column, value, self._values - before, height, characters)
        if event.anchor:
            self._anchors[event.anchor] = item
        return item

    def _children(self, depth: int) -> list[Item]:
        children = []
        while isinstance(event := next(self._events), yaml.NodeEvent):
            children.append(self._item(event, depth + 1))
        return children

    def _count(self, values: int, characters: int, place: Item) -> None:
        self._values += values
        self._characters += characters
        if self._characters > MOST_TEXT:
            message = f"more than the limit of {MOST_TEXT >> 20} MiB of text, with aliases expanded"
            raise ScenarioError(message, place)
        if self._values > MOST_VALUES:
            message = f"more than the limit of {MOST_VALUES} values, with aliases expanded"
            raise ScenarioError(message, place)


def _mapping(children: list[Item]) -> dict[str, tuple[Item, Item]]:
    own: dict[str, tuple[Item, Item]] = {}
    merged: dict[str, tuple[Item, Item]] = {}
    for key, item in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise ScenarioError("a key must be text", key)
        if key.value in own:
            first = own[key.value][0].line
            raise ScenarioError(f"the key {quoted(key.value)} is on line {first} already", key)
        if key.value != "<<":
            own[key.value] = key, item
            continue
        for source in item.value if isinstance(item.value, list) else [item]:
            if not isinstance(source.value, dict):
                raise ScenarioError("`<<` takes a mapping, or a list of them", key)
            merged = source.value | merged
    return merged | own

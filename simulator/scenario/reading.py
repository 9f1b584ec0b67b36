"""Turns a parsed file into records, and pydantic's errors into messages with a line number."""

from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from simulator.scenario.document import Item
from simulator.scenario.errors import BadKeyError, ScenarioError, unexpected
from simulator.scenario.records import UNION_TAGS, adapter


class Reader:
    def __init__(self) -> None:
        self._items: dict[int, Item] = {}
        """This has the item that each record was read from, by the record's `id()`."""

    def read(self, root: Item, kind: Any) -> Any:
        """Read a record of this kind. Raise `ScenarioError` for the first mistake."""
        try:
            return adapter(kind).validate_python(root.plain(), context=self._items)
        except ValidationError as error:
            raise _explained(error.errors()[0], root) from None

    def place_of(self, error: ScenarioError) -> Item | None:
        """Find the item that is as near to the cause as the error can tell."""
        if isinstance(error.subject, Item):
            return error.subject
        item = self._items.get(id(error.subject))
        if item is None or error.text is None:
            return item
        return next((inner for inner in item.walk() if inner.value == error.text), item)


def _explained(details: ErrorDetails, root: Item) -> ScenarioError:
    location = [part for part in details["loc"] if part not in UNION_TAGS]
    cause = details.get("ctx", {}).get("error")
    if details["type"] in ("tuple_type", "dict_type"):
        wanted = "a list" if details["type"] == "tuple_type" else "a mapping"
        cause = unexpected(details["input"], wanted)
    elif location[-1:] == ["[key]"]:
        *location, key, _ = location
        cause = BadKeyError(str(cause), str(key))
    item, path = _follow(root, location)
    if isinstance(cause, BadKeyError) and isinstance(item.value, dict):
        item = item.value[cause.key][cause.in_value]
    return ScenarioError(f"{path}: {cause}" if path else str(cause), item)


def _follow(item: Item, location: Iterable[str | int]) -> tuple[Item, str]:
    """Return the item at pydantic's location of an error, and the path to it as text."""
    path = ""
    for part in location:
        if isinstance(item.value, dict):
            item, path = item.value[str(part)][1], f"{path}.{part}"
        elif isinstance(item.value, list):
            item, path = item.value[int(part)], f"{path}[{part}]"
    return item, path.lstrip(".")

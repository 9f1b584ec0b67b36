"""A document's tree to the format's dataclasses."""

from typing import Any

from simulator.scenario.document import Item
from simulator.scenario.errors import ScenarioError, quoted, suggestion
from simulator.scenario.shapes import Either, ListOf, MapOf, Record, Shape, Tagged, record_of
from simulator.scenario.values import Scalar


class Reader:
    def __init__(self) -> None:
        self._items: dict[int, Item] = {}

    def place_of(self, error: ScenarioError) -> Item | None:
        """As near to the cause as the error can tell."""
        if isinstance(error.subject, Item):
            return error.subject
        item = self._items.get(id(error.subject))
        if item is None or error.text is None:
            return item
        return next((inner for inner in item.walk() if inner.value == error.text), item)

    def read(self, item: Item, shape: Shape, path: str = "") -> Any:
        match shape, item.value:
            case Either(single, other), value:
                return self.read(item, single if isinstance(value, str) else other, path)
            case Scalar(parse), str(text):
                try:
                    return parse(text)
                except ValueError as error:
                    raise _error(item, path, str(error)) from None
            case ListOf(inner), list(items):
                return tuple(self.read(i, inner, f"{path}[{n}]") for n, i in enumerate(items))
            case ListOf(Scalar() as inner), str():
                return (self.read(item, inner, path),)
            case MapOf(keys, inner), dict(entries):
                return {
                    self.read(key, keys, path): self.read(value, inner, f"{path}.{name}")
                    for name, (key, value) in entries.items()
                }
            case Record() as record, dict(entries):
                return self._record(item, entries, record, path)
            case Tagged() as tagged, dict(entries):
                return self._tagged(item, entries, tagged, path)
        wanted = {Scalar: "a single value", ListOf: "a list"}.get(type(shape), "a mapping")
        raise _error(item, path, f"expected {wanted}, but found {_described(item)}")

    def _tagged(
        self, item: Item, entries: dict[str, tuple[Item, Item]], tagged: Tagged, path: str
    ) -> Any:
        rest = {key: entry for key, entry in entries.items() if key != tagged.key}
        if tagged.key in entries:
            tag_item = entries[tagged.key][1]
            tag = self.read(tag_item, Scalar(str.lower, {}), f"{path}.{tagged.key}")
            if tag not in tagged.types:
                cause = f"unknown action {quoted(tag)}; {suggestion(tag, tagged.types)}"
                raise _error(tag_item, path, cause)
        else:
            tag = next(iter(tagged.types))
            for key in rest:
                if key not in record_of(tagged.types[tag]).fields and not key.startswith("x-"):
                    action = key if key in tagged.types else "..."
                    cause = f"{quoted(key)} needs an action; add `{tagged.key}: {action}`"
                    raise _error(rest[key][0], path, cause)
        return self._record(item, rest, record_of(tagged.types[tag]), path)

    def _record(
        self, item: Item, entries: dict[str, tuple[Item, Item]], record: Record, path: str
    ) -> Any:
        values = {}
        for name, (key, value) in entries.items():
            if name.startswith("x-") or name == "$schema":
                continue
            if name not in record.fields:
                cause = f"unknown key {quoted(name)}; {suggestion(name, record.fields)}"
                raise _error(key, path, cause)
            field = record.fields[name]
            if value.value is not None or field.required:
                values[field.name] = self.read(value, field.shape, f"{path}.{name}".lstrip("."))
        for name, field in record.fields.items():
            if field.required and field.name not in values:
                doc = f": {field.doc}" if field.doc else ""
                raise _error(item, path, f"the key {name!r} is missing{doc}")
        result = record.type(**values)
        self._items[id(result)] = item
        return result


def _error(item: Item, path: str, cause: str) -> ScenarioError:
    return ScenarioError(f"{path}: {cause}" if path else cause, item)


def _described(item: Item) -> str:
    if isinstance(item.value, str):
        return quoted(item.value)
    if item.value is None:
        return "nothing"
    return "a list" if isinstance(item.value, list) else "a mapping"

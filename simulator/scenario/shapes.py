"""The format is its dataclasses. This describes them, for the reader, the writer and the schema."""

import dataclasses
import functools
import re
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Union

from simulator.scenario.errors import quoted, suggestion
from simulator.scenario.values import Scalar


@dataclass(frozen=True)
class ListOf:
    item: "Shape"


@dataclass(frozen=True)
class MapOf:
    key: Scalar
    item: "Shape"


@dataclass(frozen=True)
class Either:
    """A single value, or something larger."""

    single: Scalar
    other: "Shape"


@dataclass(frozen=True)
class Field:
    name: str
    shape: "Shape"
    default: Any
    doc: str

    @property
    def required(self) -> bool:
        return self.default is dataclasses.MISSING


@dataclass(frozen=True)
class Record:
    type: type[Any]
    fields: Mapping[str, Field]
    """By their keys in a file."""


@dataclass(frozen=True)
class Tagged:
    """One of several records, told apart by one key."""

    key: str
    types: Mapping[str, Any]


Shape = Scalar | ListOf | MapOf | Either | Record | Tagged


@functools.cache
def record_of(cls: Any) -> Record:
    hints = typing.get_type_hints(cls, include_extras=True)
    fields = {}
    for field in dataclasses.fields(cls):
        key = re.sub("_(.?)", lambda match: match[1].upper(), field.name)
        doc = field.metadata.get("doc", "")
        fields[key] = Field(field.name, _shape_of(hints[field.name]), field.default, doc)
    return Record(cls, fields)


def _shape_of(hint: Any) -> Shape:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return typing.cast(Shape, args[1])
    if origin is Literal:
        return _choice(args)
    if origin is tuple:
        return ListOf(_shape_of(args[0]))
    if origin is dict:
        return MapOf(typing.cast(Scalar, _shape_of(args[0])), _shape_of(args[1]))
    if origin in (Union, types.UnionType):
        first, *rest = (_shape_of(arg) for arg in args if arg is not type(None))
        return Either(typing.cast(Scalar, first), *rest) if rest else first
    return record_of(hint)


def _choice(choices: tuple[str, ...]) -> Scalar:
    def parse(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise ValueError(f"unknown value {quoted(text)}; {suggestion(text, choices)}")

    def show(choice: str) -> str | int:
        return (
            int(choice)
            if choice.isdecimal()
            else {"True": True, "False": False}.get(choice, choice)
        )

    return Scalar(parse, {"enum": list(dict.fromkeys([*choices, *map(show, choices)]))}, show)


def documented(doc: str, default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={"doc": doc})

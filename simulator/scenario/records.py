"""Provides the building blocks of the format, whose dataclasses pydantic reads and writes."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Tag,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from simulator.scenario.document import Entries
from simulator.scenario.errors import BadKeyError, quoted, suggestion, unexpected
from simulator.scenario.values import Name, ObjectName, Text

A = TypeVar("A")
B = TypeVar("B")

IGNORED_KEYS = re.compile(r"^(x-|\$schema$)")
UNION_TAGS = _SINGLE, _OTHER = "<single>", "<other>"


def _cached(function: Callable[[Any], A]) -> Callable[[Any], A]:
    """This is `functools.cache`, for which mypy does not take a class to be hashable."""
    return functools.cache(function)


def documented(description: str, default: Any = dataclasses.MISSING) -> Any:
    """Declare a field with a description, which editors and error messages show."""
    return dataclasses.field(default=default, metadata={"description": description})


def _key_of(field_name: str) -> str:
    return re.sub("_(.?)", lambda match: match[1].upper(), field_name)


@_cached
def fields_by_key(cls: Any) -> dict[str, dataclasses.Field[Any]]:
    return {_key_of(field.name): field for field in dataclasses.fields(cls)}


@_cached
def adapter(cls: Any) -> TypeAdapter[Any]:
    """Build pydantic's reader and writer for a class, the first time that one is needed."""
    return TypeAdapter(cls)


class Record:
    """This is the base of each dataclass that a scenario file spells as a mapping."""

    __pydantic_config__ = ConfigDict(alias_generator=_key_of)

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, data: Any, build: Callable[[Any], Self], info: ValidationInfo) -> Self:
        """Check the keys, and note the record's place in the file for errors that are found later.

        An optional key with an empty value counts as absent.
        """
        if not isinstance(data, Entries):
            raise unexpected(data, "a mapping")
        fields = fields_by_key(cls)
        for key in data:
            if key not in fields and not IGNORED_KEYS.match(key):
                raise BadKeyError(f"unknown key {quoted(key)}; {suggestion(key, fields)}", key)
        required = [key for key, field in fields.items() if field.default is dataclasses.MISSING]
        if missing := next((key for key in required if key not in data), None):
            hint = fields[missing].metadata.get("description", "").rstrip(".")
            hint = hint and f": {hint[0].lower()}{hint[1:]}"
            raise ValueError(f"the key {missing!r} is missing{hint}")
        record = build({k: v for k, v in data.items() if v is not None or k in required})
        info.context[id(record)] = data.item  # type: ignore[index]
        return record


def to_data(record: Record, *, defaults: bool = False) -> dict[str, Any]:
    """Return the record as a file spells it, and only on request the values that are defaults."""
    data: dict[str, Any] = adapter(type(record)).dump_python(
        record, mode="json", by_alias=True, exclude_defaults=not defaults
    )
    return data


def _tag_of(value: object) -> str:
    return _SINGLE if isinstance(value, str | int | float) else _OTHER


def _one_or_more(name: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=list[name] | name,
    )


Either = Annotated[Annotated[A, Tag(_SINGLE)] | Annotated[B, Tag(_OTHER)], Discriminator(_tag_of)]
"""`Either[A, B]` reads a single value as A, and a list or a mapping as B."""
Names = Annotated[tuple[Name, ...], _one_or_more(Name)]
ObjectNames = Annotated[tuple[ObjectName, ...], _one_or_more(ObjectName)]
Texts = Annotated[tuple[Text, ...], _one_or_more(Text)]

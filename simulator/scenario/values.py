"""Defines the kinds of single value in a scenario. Each is read from its text, quoted or not.

So `superPodId: 0` is a number and `label: 007` keeps its zeros, whatever YAML would make of them.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any, TypeVar, get_args

from pydantic import GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import core_schema

from simulator.scenario.errors import quoted, suggestion, unexpected
from superpod.api.config import TierLabel
from superpod.api.names import LABEL_VALUE_PATTERN, SUPERPOD_LABEL, is_object_name
from superpod.api.quantity import format_bytes
from superpod.runtime.settings import Limit, parse_duration, parse_limit
from superpod.topology.tiers.setting import parse_tier_labels

T = TypeVar("T")

LONGEST_TIME = 7 * 24 * 3600
_LONG_UNITS = {"h": 3600, "d": 24 * 3600, "y": 365 * 24 * 3600}
_SIZE = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?) ?(?:([KMGTP])iB?|([kMGTP]))?")
_KEY_NAME = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Scalar:
    """Tells pydantic how to read and write one kind of value, when it annotates a type."""

    parse: Callable[[str], Any]
    """This raises ValueError for text that is not such a value."""
    schema: Mapping[str, Any] = field(compare=False)
    show: Callable[[Any], str | int | float | bool] = lambda value: value
    name: str = ""
    """If it has a name, the JSON Schema defines it once under that name."""

    def __get_pydantic_core_schema__(self, *_: object) -> core_schema.CoreSchema:
        show = core_schema.plain_serializer_function_ser_schema(self.show)
        return core_schema.no_info_plain_validator_function(
            self._read, ref=self.name or None, metadata={"json": self.schema}, serialization=show
        )

    def _read(self, value: object) -> Any:
        if not isinstance(value, str):
            raise unexpected(value, "a single value")
        return self.parse(value)


def _choice(literal: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
    choices: tuple[str, ...] = get_args(literal)

    def parse(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise ValueError(f"unknown value {quoted(text)}; {suggestion(text, choices)}")

    def show(choice: str) -> str | int:
        as_yaml = {"True": True, "False": False}
        return int(choice) if choice.isdecimal() else as_yaml.get(choice, choice)

    spellings = list(dict.fromkeys([*choices, *map(show, choices)]))
    return handler.generate_schema(Annotated[str, Scalar(parse, {"enum": spellings}, show)])


def show_duration(seconds: float) -> str:
    minutes, millis = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (millis / 1000, "s"))
    return "".join(f"{amount:g}{unit}" for amount, unit in parts if amount) or "0s"


def _duration(least: float, name: str = "duration") -> Scalar:
    def parse(text: str) -> float:
        if re.fullmatch(r"[0-9.]{1,12}", text) and text != "0":
            raise ValueError(f"{text!r} has no unit; did you mean '{text}s'?")
        bare = re.sub(r"\s", "", text)
        in_hours = re.sub(
            r"^([0-9]{1,4}(\.[0-9]{1,9})?)d", lambda m: f"{Decimal(m[1]) * 24:f}h", bare
        )
        seconds = round(parse_duration(in_hours), 3)
        if not least <= seconds <= LONGEST_TIME:
            raise ValueError(f"{text!r} is not between {show_duration(least)} and 168h")
        return seconds

    text = {"type": "string", "pattern": r"^(0|([0-9.]+ ?(ms|s|m|h|d) ?)+)$"}
    return Scalar(parse, {"anyOf": [text, {"const": 0}]}, show_duration, name)


def _show_long_duration(seconds: float) -> str:
    if seconds % _LONG_UNITS["y"] == 0:
        return f"{seconds // _LONG_UNITS['y']:.0f}y"
    hours, rest = divmod(seconds, 3600)
    return (f"{hours:.0f}h" if hours else "") + (show_duration(rest) if rest else "")


def _long_duration(text: str) -> float:
    """Read a duration that may also count days and years, such as the life of a part."""
    if re.fullmatch(r"[0-9.]{1,12}", text):
        raise ValueError(f"{text!r} has no unit; did you mean '{text}h'?")
    bare, part = re.sub(r"\s", "", text), r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([ydh])"
    long = re.match(f"(?:{part})*", bare)
    start = long[0] if long else ""
    seconds = sum(float(number) * _LONG_UNITS[unit] for number, unit in re.findall(part, start))
    try:
        seconds += parse_duration(bare.removeprefix(start) or "0")
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a duration such as 90m, 12h, 30d or 5y") from None
    if not 1 <= seconds <= 10_000 * _LONG_UNITS["y"]:
        raise ValueError(f"{quoted(text)} is not between 1s and 10000y")
    return round(seconds, 3)


def _percent(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,3})(\.0*)? ?%", text)
    if match is None or int(match[1]) > 100:
        raise ValueError(f"{quoted(text)} is not a whole percentage from 0% to 100%, such as 80%")
    return int(match[1])


def _offset() -> Scalar:
    length = _duration(0)

    def parse(text: str) -> float:
        if re.fullmatch(r"-[0-9.]{1,12}", text):
            raise ValueError(f"{text!r} has no unit; did you mean '{text}s'?")
        seconds: float = length.parse(text[1:] if text.startswith(("+", "-")) else text)
        return -seconds if text.startswith("-") else seconds

    def show(seconds: float) -> str:
        return ("-" if seconds < 0 else "") + show_duration(abs(seconds))

    text = {"type": "string", "pattern": r"^[-+]?(0|([0-9.]+ ?(ms|s|m|h|d) ?)+)$"}
    return Scalar(parse, {"anyOf": [text, {"const": 0}]}, show, "offset")


def _size(least: int, name: str) -> Scalar:
    def parse(text: str) -> int:
        match = _SIZE.fullmatch(text)
        if match is None:
            guess = re.fullmatch(r"(?i)([0-9.]{1,12}) ?([kmgtp])i?b?", text)
            hint = f"; did you mean '{guess[1]}{guess[2].upper()}i'?" if guess else ""
            raise ValueError(f"{quoted(text)} is not a size such as 512Mi or 256Gi{hint}")
        base, prefix = (1024, match[2]) if match[2] else (1000, (match[3] or " ").upper())
        size: int = math.ceil(Decimal(match[1]) * base ** " KMGTP".index(prefix))
        if size < least:
            raise ValueError(f"{text!r} is only {size} bytes; did you mean '{match[1]}Gi'?")
        if size > 1024**5:
            raise ValueError(f"{text!r} is more than the limit of 1Pi")
        return size

    schema = {"type": ["string", "integer"], "pattern": f"^{_SIZE.pattern}$", "minimum": 0}
    return Scalar(parse, schema, format_bytes, name)


def integer(least: int, most: int) -> Scalar:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,20}(\.0*)?", text) or not least <= Decimal(text) <= most:
            raise ValueError(f"{quoted(text)} is not a whole number from {least} to {most}")
        return int(Decimal(text))

    schema = {"type": ["integer", "string"], "pattern": "^[0-9]+$"}
    return Scalar(parse, schema | {"minimum": least, "maximum": most})


def _checked(
    accepts: Callable[[str], object], description: str, name: str, **schema: Any
) -> Scalar:
    def parse(text: str) -> str:
        if not accepts(text):
            raise ValueError(f"{quoted(text)} is not {description}")
        return text

    return Scalar(parse, {"type": ["string", "number", "boolean"], **schema}, name=name)


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{quoted(text)} is neither true nor false")
    return _BOOLEANS[text.lower()]


def _text(most_bytes: int, least_bytes: int = 1) -> Scalar:
    return _checked(
        lambda text: least_bytes <= len(text.encode()) <= most_bytes,
        f"text of {least_bytes} to {most_bytes} bytes",
        f"text{most_bytes}",
        maxLength=most_bytes,
    )


def _is_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(_KEY_NAME.fullmatch(name)) and (not slash or is_object_name(prefix))


def _label_key(text: str) -> str:
    if not _is_key(text):
        raise ValueError(f"{quoted(text)} is not a label's key, such as example.com/rack")
    if text == SUPERPOD_LABEL:
        raise ValueError(f"{text} names the SuperPod; set it with `label`")
    if text.startswith("matrix.openfuyao.cn/") or text == "kubernetes.io/hostname":
        raise ValueError(f"a scenario cannot set the label {text}")
    return text


class _Commas(Scalar):
    """Reads a flag's value that has commas, or a list of its parts."""

    def _read(self, value: object) -> Any:
        return super()._read(
            ",".join(map(_TEXT._read, value)) if isinstance(value, list) else value
        )


_AMOUNT = _size(0, "amount")
_TEXT = _text(4000, 0)


def _metric_value(text: str) -> int | None:
    return None if text == "absent" else _AMOUNT.parse(text)


Choice = Annotated[T, GetPydanticSchema(_choice)]
"""`Choice[Literal[...]]` is one of those words, in upper or lower case."""
Duration = Annotated[float, _duration(0)]
Period = Annotated[float, _duration(0.1, "period")]
LongDuration = Annotated[
    float,
    Scalar(
        _long_duration,
        {"type": "string", "pattern": r"^([0-9.]+ ?(ms|s|m|h|d|y) ?)+$"},
        _show_long_duration,
        "longDuration",
    ),
]
Percent = Annotated[
    int, Scalar(_percent, {"type": "string", "pattern": "^[0-9]{1,3} ?%$"}, "{}%".format, "percent")
]
Offset = Annotated[float, _offset()]
Amount = Annotated[int, _AMOUNT]
Size = Annotated[int, _size(4096, "size")]
Switch = Annotated[bool, Scalar(_boolean, {"type": "boolean"})]
Text = Annotated[str, _TEXT]
# UBS Engine would cut longer names.
HostName = Annotated[str, _text(64)]
MemoryName = Annotated[str, _text(47)]
Name = Annotated[
    str,
    _checked(
        lambda text: is_object_name(text) and len(text) <= 63,
        "a name of up to 63 characters from a-z, 0-9, '-' and '.'",
        "nodeName",
        pattern="^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$",
    ),
]
ObjectName = Annotated[
    str, _checked(is_object_name, "a Kubernetes name", "objectName", maxLength=253)
]
Label = Annotated[
    str,
    _checked(
        re.compile(LABEL_VALUE_PATTERN).match,
        "a label value: up to 63 letters, digits, '-', '_' and '.'",
        "labelValue",
        pattern=LABEL_VALUE_PATTERN.replace(r"\Z", "$"),
    ),
]
Key = Annotated[
    str, _checked(_is_key, "a name such as example.com/maintenance", "key", maxLength=317)
]
LabelKey = Annotated[str, Scalar(_label_key, {"type": "string", "maxLength": 317})]
TierLabels = Annotated[
    tuple[TierLabel, ...],
    _Commas(
        parse_tier_labels,
        {"type": ["string", "array"], "items": {"type": "string"}},
        lambda tiers: ",".join(f"{tier.name}={tier.label}" for tier in tiers) or "none",
    ),
]
NodeLimit = Annotated[
    Limit,
    Scalar(
        parse_limit,
        {"type": ["integer", "string"], "pattern": "^[0-9]+%?$", "minimum": 0},
        lambda limit: str(limit) if limit.percent else limit.amount,
    ),
]
MetricValue = Annotated[
    int | None,
    Scalar(
        _metric_value,
        {"anyOf": [_AMOUNT.schema, {"const": "absent"}]},
        lambda value: "absent" if value is None else format_bytes(value) if value > 1023 else value,
    ),
]

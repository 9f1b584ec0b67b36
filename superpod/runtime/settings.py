"""Parses the values of flags and environment variables. Each parser raises ValueError."""

import re
from typing import NamedTuple

_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)(ms|s|m|h)")
_LONGEST = 365 * 24 * 3600


def parse_duration(text: str) -> float:
    """Return the seconds of a duration in Go's notation: `500ms`, `5s`, `1h30m`."""
    text = text.strip()
    if text == "0":
        return 0.0
    parts = _DURATION_PART.findall(text) if len(text) < 64 else []
    if not parts or "".join(map("".join, parts)) != text:
        raise ValueError(f"{text!r} is not a duration such as 500ms, 5s, 5m or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if seconds > _LONGEST:
        raise ValueError(f"{text!r} is more than a year")
    return seconds


def parse_boolean(text: str) -> bool:
    """Accept exactly the spellings of Go's strconv.ParseBool."""
    if text in ("1", "t", "T", "true", "True", "TRUE"):
        return True
    if text in ("0", "f", "F", "false", "False", "FALSE"):
        return False
    raise ValueError(f"{text!r} is neither true nor false")


class Limit(NamedTuple):
    """Holds a number of nodes, or a percentage of them."""

    amount: int
    percent: bool = False

    def __str__(self) -> str:
        return f"{self.amount}%" if self.percent else str(self.amount)

    def of(self, total: int) -> int:
        """Return the number of nodes. A percentage is rounded down, but to no less than two."""
        return max(2, total * self.amount // 100) if self.percent else self.amount


def parse_limit(text: str) -> Limit:
    match = re.fullmatch(r"([0-9]{1,9})(%?)", text.strip())
    if match is None or (match[2] and not 1 <= int(match[1]) <= 100):
        raise ValueError(f"{text!r} is neither a whole number nor a percentage from 1% to 100%")
    return Limit(int(match[1]), bool(match[2]))


class Address(NamedTuple):
    host: str
    """An empty host means all interfaces."""
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\s]*)):([0-9]{1,5})", text.strip())
    if match is None or int(match[3]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as :9102, 127.0.0.1:9102 or [::1]:9102")
    return Address(match[1] or match[2], int(match[3]))

"""Reading a JSON file within limits, and its fields with a finding for each broken rule."""

import json
import os
import re
import socket
from collections.abc import Collection, Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from superpod.rankgraph.model import RankGraphError

LARGEST_FILE = 256 * 2**20
DEEPEST = 32
MOST_CONTAINERS = 5_000_000
MOST_ERRORS = 10_000

Source = str | os.PathLike[str] | Mapping[str, Any]
"""A path, `-` for standard input, or JSON that is already parsed."""
K = TypeVar("K", bound=Hashable)

_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NO_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_WHOLE = re.compile(r"[-+]?[0-9]{1,20}")
_EID = re.compile(r"[0-9a-fA-F]{32}")
_ZEROS = ("0.0.0.0", "::", "0" * 32)
_FAMILIES = {"IPV4": socket.AF_INET, "IPV6": socket.AF_INET6}
_ADDRESSES = {"IPV4": "an IPv4 address", "IPV6": "an IPv6 address", "EID": "32 hex digits"}


class Finding(msgspec.Struct, frozen=True):
    """An error is a broken rule. A warning leaves the table usable."""

    severity: Literal["error", "warning"]
    file: str
    path: str
    message: str


class TooManyErrors(Exception):
    pass


class Findings:
    def __init__(self) -> None:
        self.errors: list[Finding] = []
        self._warnings: dict[tuple[str, str], Finding] = {}
        self._repeats: dict[tuple[str, str], int] = {}

    def error(self, file: str, path: str, message: str) -> None:
        if len(self.errors) == MOST_ERRORS:
            message = f"checking stopped after {MOST_ERRORS} errors"
            self.errors.append(Finding("error", file, "$", message))
            raise TooManyErrors
        self.errors.append(Finding("error", file, path, message))

    def warning(self, place: "Fields", key: str, message: str, kind: str) -> None:
        """Only the first of each kind in a file is kept."""
        kept = place.file, kind
        if kept in self._warnings:
            self._repeats[kept] = self._repeats.get(kept, 0) + 1
        else:
            self._warnings[kept] = Finding("warning", place.file, place.path(key), message)

    def all(self) -> list[Finding]:
        return self.errors + [
            msgspec.structs.replace(found, message=f"{found.message} (and {more} more like it)")
            if (more := self._repeats.get(kind))
            else found
            for kind, found in self._warnings.items()
        ]


def shown(value: object) -> str:
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "an object"
    text = json.dumps(value, ensure_ascii=False, default=repr)
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= 70 else f"{text[:66]}..."


def open_document(source: Source, role: str, findings: Findings) -> "Fields":
    """Raises `RankGraphError` for what is no JSON object."""
    if isinstance(source, Mapping):
        return Fields(source, role, findings)
    path = os.fspath(source)
    name = "standard input" if path == "-" else path.encode(errors="backslashreplace").decode()
    try:
        value = _parse(_read(path))
    except OSError as error:
        raise RankGraphError(f"{name}: {error.strerror}") from None
    except ValueError as error:
        raise RankGraphError(f"{name}: {error}") from None
    if not isinstance(value, dict):
        raise RankGraphError(f"{name}: a {role} is a JSON object, not {shown(value)}")
    return Fields(value, name, findings)


def _read(path: str) -> str:
    with open(0, "rb", closefd=False) if path == "-" else Path(path).open("rb") as file:
        large = os.fstat(file.fileno()).st_size > LARGEST_FILE
        data = b"" if large else file.read(LARGEST_FILE + 1)
    if large or len(data) > LARGEST_FILE:
        raise ValueError(f"it is larger than the limit of {LARGEST_FILE >> 20} MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not {error.encoding.upper()}; save it as UTF-8") from None


def _parse(text: str) -> object:
    if not text or text.isspace():
        raise ValueError("it is empty")
    outline = _outline(text)
    if outline.count(b"[") > MOST_CONTAINERS:
        raise ValueError(f"it has more than the limit of {MOST_CONTAINERS} objects and lists")
    for _ in range(DEEPEST):
        outline = outline.replace(b"[]", b"")
    too_deep = ValueError(f"it is nested deeper than the limit of {DEEPEST} levels")
    try:
        value = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise ValueError(_syntax_error(error)) from None
    except ValueError:
        raise ValueError("it holds a number with thousands of digits") from None
    if outline:
        raise too_deep
    return value


def _outline(text: str) -> bytes:
    """The brackets outside strings, all made square."""
    data = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_BRACKETS, _NO_STRUCTURE).replace(b'""', b"")
    return b"".join(marks.split(b'"')[::2])


def _syntax_error(error: json.JSONDecodeError) -> str:
    ahead = error.doc[error.pos : error.pos + 2]
    there = error.doc[error.pos : error.pos + 12].partition("\n")[0]
    cause = f"{error.msg.removesuffix(' at')}, at {shown(there)}"
    if ahead in ("//", "/*") or ahead.startswith("#"):
        cause = "JSON has no comments; remove them"
    elif not ahead:
        cause = "the file ends too early"
    elif ahead[0] in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        cause = "remove the comma before this bracket"
    return f"not JSON at line {error.lineno}, column {error.colno}: {cause}"


class Fields:
    """A JSON object. A getter gives None for what is absent, null, empty or reported as wrong."""

    __slots__ = ("_index", "_key", "_parent", "file", "findings", "quoted", "value")

    def __init__(self, value: Mapping[str, Any], file: str, findings: Findings) -> None:
        self.value, self.file, self.findings = value, file, findings
        self.quoted = False
        """Whether HCCL wants the numbers of this format as strings."""
        self._parent: Fields | None = None
        self._key, self._index = "", 0

    def path(self, key: str = "") -> str:
        own = f"{self._parent.path(self._key)}[{self._index}]" if self._parent else "$"
        return f"{own}.{key}" if key else own

    def error(self, key: str, message: str) -> None:
        self.findings.error(self.file, self.path(key), message)

    def warn(self, key: str, message: str, kind: str = "") -> None:
        self.findings.warning(self, key, message, kind or message)

    def limit(self, key: str, count: int | None, most: int, noun: str) -> None:
        """A file past a limit is not judged at all, so this is no finding."""
        if count is not None and count > most:
            cause = f"has {count} {noun}; the limit is {most}"
            raise RankGraphError(f"{self.file}: {self.path(key)}: {cause}")

    def has(self, key: str) -> bool:
        return self.value.get(key) not in (None, "")

    def integer(self, key: str, low: int, high: int, *, required: bool = True) -> int | None:
        if (value := self._get(key, required)) is None:
            return None
        number = value
        if (isinstance(value, str) and _WHOLE.fullmatch(value.strip())) or (
            isinstance(value, float) and value.is_integer()
        ):
            number = int(value)
        if type(number) is not int or not low <= number <= high:
            self.error(key, f"must be a whole number from {low} to {high}, not {shown(value)}")
            return None
        if isinstance(value, str) != self.quoted:
            self._warn_of_spelling(key, as_string=self.quoted)
        return number

    def text(self, key: str, longest: int = 1024, *, required: bool = True) -> str | None:
        value = self._get(key, required)
        return None if value is None else self._as_text(key, value, longest)

    def choice(self, key: str, words: Collection[str], *, required: bool = True) -> str | None:
        word = self.text(key, required=required)
        return word if word is None or self._among(key, word, words) else None

    def address(self, key: str, *types: str, required: bool = True) -> str | None:
        """In its one canonical spelling. An address of zeros gives None."""
        text = self.text(key, required=required)
        address = None if text is None else self.as_address(key, text, *types)
        return None if means_none(address) else address

    def addresses(self, key: str, *types: str) -> list[str | None]:
        """An optional list with commas. A wrong item is None, and one of zeros is kept."""
        text = self.text(key, required=False)
        return [self.as_address(key, item, *types) for item in split_addresses(text or "")]

    def as_address(self, key: str, text: str, *types: str) -> str | None:
        for kind in types:
            if (address := canonical(text.strip(), kind)) is not None:
                return address
        wanted = " or ".join(_ADDRESSES[kind] for kind in types)
        self.error(key, f"must be {wanted}, not {shown(text)}")
        return None

    def texts(
        self, key: str, least: int, most: int, longest: int, words: Collection[str] = ()
    ) -> tuple[str, ...]:
        """The items that are right, each once."""
        found: dict[str, None] = {}
        for index, item in enumerate(self._list(key, least, most)):
            if not (type(item) is str and 0 < len(item) <= longest and item.isascii()):
                item = self._as_text(f"{key}[{index}]", item, longest)
            if item is not None and (not words or self._among(f"{key}[{index}]", item, words)):
                found[item] = None
        return tuple(found)

    def objects(self, key: str, least: int, most: int) -> list["Fields"]:
        children = []
        for index, item in enumerate(self._list(key, least, most)):
            if not isinstance(item, dict):
                self.error(f"{key}[{index}]", f"must be an object, not {shown(item)}")
                continue
            child = Fields(item, self.file, self.findings)
            child.quoted, child._parent, child._key, child._index = self.quoted, self, key, index
            children.append(child)
        return children

    def length(self, key: str) -> int | None:
        items = self.value.get(key)
        return len(items) if isinstance(items, list) else None

    def count(self, key: str, of: str, low: int, high: int, *, required: bool = True) -> None:
        """Check a number that repeats the length of a list."""
        count, length = self.integer(key, low, high, required=required), self.length(of)
        if count is not None and length is not None and count != length:
            self.error(key, f"is {count}, but {of} has {length}")

    def unique(self, key: str, value: K | None, seen: dict[K, "Fields"], where: str = "") -> bool:
        """Whether the value is known and new."""
        if value is None:
            return False
        if (first := seen.setdefault(value, self)) is not self:
            self.error(key, f"{shown(value)} must be unique{where}, but {first.path()} has it too")
        return first is self

    def _get(self, key: str, required: bool) -> Any:
        value = self.value.get(key)
        if value is None or value == "":
            if required:
                self.error(key, "is empty" if key in self.value else "is missing")
            return None
        return value

    def _list(self, key: str, least: int, most: int) -> list[Any]:
        if (items := self._get(key, least > 0)) is None:
            return []
        if not isinstance(items, list):
            self.error(key, f"must be a list, not {shown(items)}")
            return []
        if not least <= len(items) <= most:
            self.error(key, f"must have {least} to {most} items, not {len(items)}")
            return []
        return items

    def _as_text(self, key: str, value: object, longest: int) -> str | None:
        if type(value) is int:
            self._warn_of_spelling(key, as_string=True)
            value = str(value)
        if not (isinstance(value, str) and 0 < len(value) <= longest):
            self.error(key, f"must be a string of 1 to {longest} characters, not {shown(value)}")
            return None
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            self.error(key, f"holds half of a surrogate pair: {shown(value)}")
            return None
        return value

    def _among(self, key: str, word: str, words: Collection[str]) -> bool:
        if word not in words:
            wanted = "one of " * (len(words) > 1) + ", ".join(words)
            self.error(key, f"must be {wanted}, not {shown(word)}")
        return word in words

    def _warn_of_spelling(self, key: str, *, as_string: bool) -> None:
        wanted = "a string, in quotes" if as_string else "a number, without quotes"
        self.warn(key, f"HCCL's format has this as {wanted}")


def canonical(text: str, kind: str) -> str | None:
    """The address in its usual spelling, or None if it is not of this kind."""
    if kind == "EID":
        return text.lower() if _EID.fullmatch(text) else None
    try:
        return socket.inet_ntop(_FAMILIES[kind], socket.inet_pton(_FAMILIES[kind], text))
    except (OSError, ValueError):
        return None


def split_addresses(text: str) -> list[str]:
    return text.removesuffix(",").split(",") if text else []


def means_none(address: str | None) -> bool:
    """HCCL reads an address of zeros, and takes it for none. It must be in its usual spelling."""
    return address in _ZEROS


def join_addresses(addresses: Iterable[str | None]) -> str | None:
    """Those that are addresses, as a `Rank` holds them."""
    return ",".join(a for a in addresses if a and not means_none(a)) or None


def check_rank_ids(places: Mapping[int, Fields], count: int) -> None:
    """With unique ids, this leaves exactly 0 to count - 1."""
    for rank, place in places.items():
        if rank >= count:
            place.error("rank_id", f"is {rank}, but {count} ranks must be 0 to {count - 1}")

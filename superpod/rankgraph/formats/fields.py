"""This module reads the fields of JSON objects, and reports a finding for each broken rule."""

import re
from collections.abc import Collection, Hashable, Mapping
from typing import Any, TypeVar

from superpod.rankgraph.formats.findings import Findings, quote_value
from superpod.rankgraph.model.addresses import (
    canonical_address,
    is_zero_address,
    split_addresses,
)
from superpod.rankgraph.model.values import RankGraphError

UINT32 = 2**32 - 1

K = TypeVar("K", bound=Hashable)

_WHOLE = re.compile(r"[-+]?[0-9]{1,20}")
_ADDRESSES = {"IPV4": "an IPv4 address", "IPV6": "an IPv6 address", "EID": "32 hex digits"}


class Fields:
    """Reads the fields of one JSON object, and knows its JSON path.

    A getter returns None for a field that is absent, null or empty, or that it has reported as
    wrong.
    """

    __slots__ = ("_index", "_key", "_parent", "file", "findings", "quoted", "value")

    def __init__(self, value: Mapping[str, Any], file: str, findings: Findings) -> None:
        self.value, self.file, self.findings = value, file, findings
        self.quoted = False
        """This is true if HCCL wants the numbers of this format as strings."""
        self._parent: Fields | None = None
        self._key, self._index = "", 0

    def path(self, key: str = "") -> str:
        own = f"{self._parent.path(self._key)}[{self._index}]" if self._parent else "$"
        return f"{own}.{key}" if key else own

    def error(self, key: str, message: str) -> None:
        self.findings.error(self.file, self.path(key), message)

    def warn(self, key: str, message: str, kind: str = "") -> None:
        self.findings.warning(self.file, lambda: self.path(key), message, kind or message)

    def limit(self, key: str, count: int | None, most: int, noun: str) -> None:
        """Raise `RankGraphError` past a limit.

        That is no finding, because such a file is not validated at all.
        """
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
            self.error(
                key, f"must be a whole number from {low} to {high}, not {quote_value(value)}"
            )
            return None
        if isinstance(value, str) != self.quoted:
            self._warn_of_spelling(key, as_string=self.quoted)
        return number

    def port(self, key: str) -> int | None:
        return self.integer(key, 1, 65535, required=False)

    def text(self, key: str, longest: int = 1024, *, required: bool = True) -> str | None:
        value = self._get(key, required)
        return None if value is None else self._as_text(key, value, longest)

    def choice(self, key: str, words: Collection[str], *, required: bool = True) -> str | None:
        word = self.text(key, required=required)
        return word if word is None or self._among(key, word, words) else None

    def address(self, key: str, *types: str, required: bool = True) -> str | None:
        """Read an address in its canonical spelling. An address of zeros gives None."""
        text = self.text(key, required=required)
        address = None if text is None else self.as_address(key, text, *types)
        return None if is_zero_address(address) else address

    def addresses(self, key: str, *types: str) -> list[str | None]:
        """Read an optional list with commas. A wrong item gives None, and a zero one is kept."""
        text = self.text(key, required=False)
        return [self.as_address(key, item, *types) for item in split_addresses(text or "")]

    def as_address(self, key: str, text: str, *types: str) -> str | None:
        for kind in types:
            if (address := canonical_address(text.strip(), kind)) is not None:
                return address
        wanted = " or ".join(_ADDRESSES[kind] for kind in types)
        self.error(key, f"must be {wanted}, not {quote_value(text)}")
        return None

    def texts(
        self, key: str, least: int, most: int, longest: int, words: Collection[str] = ()
    ) -> tuple[str, ...]:
        """Read a list of strings, and return each valid item once."""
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
                self.error(f"{key}[{index}]", f"must be an object, not {quote_value(item)}")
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
        """Report a value that is already in `seen`, and tell whether it is present and new."""
        if value is None:
            return False
        if (first := seen.setdefault(value, self)) is not self:
            self.error(
                key, f"{quote_value(value)} must be unique{where}, but {first.path()} has it too"
            )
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
            self.error(key, f"must be a list, not {quote_value(items)}")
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
            self.error(
                key, f"must be a string of 1 to {longest} characters, not {quote_value(value)}"
            )
            return None
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            self.error(key, f"holds half of a surrogate pair: {quote_value(value)}")
            return None
        return value

    def _among(self, key: str, word: str, words: Collection[str]) -> bool:
        if word not in words:
            wanted = "one of " * (len(words) > 1) + ", ".join(words)
            self.error(key, f"must be {wanted}, not {quote_value(word)}")
        return word in words

    def _warn_of_spelling(self, key: str, *, as_string: bool) -> None:
        wanted = "a string, in quotes" if as_string else "a number, without quotes"
        self.warn(key, f"HCCL's format has this as {wanted}")


def check_rank_ids(fields_by_id: Mapping[int, Fields], count: int) -> None:
    """Report ids that are too high. If the ids are unique, the rest are exactly 0 to count - 1."""
    for rank, fields in fields_by_id.items():
        if rank >= count:
            fields.error("rank_id", f"is {rank}, but {count} ranks must be 0 to {count - 1}")

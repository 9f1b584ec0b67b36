"""Decodes a reply only if it differs from the last one, as it seldom does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


@dataclass(frozen=True, slots=True, weakref_slot=True)
class _Decoded:
    body: bytes
    value: Any


# The clients of one process share what they hold, since all nodes of a domain get the same lists.
_held = WeakValueDictionary[tuple[object, bytes], _Decoded]()


class Latest(Generic[T]):
    """Keeps the latest reply to one call. Its value must not be changed."""

    __slots__ = ("_decode", "_last")

    def __init__(self, decode: Callable[[bytes], T]) -> None:
        self._decode = decode
        self._last: _Decoded | None = None

    def __call__(self, body: bytes) -> T:
        if self._last is None or self._last.body != body:
            key = self._decode, body
            self._last = _held.get(key) or _held.setdefault(key, _Decoded(body, self._decode(body)))
        value: T = self._last.value
        return value

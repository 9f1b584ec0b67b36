"""Reads and writes the tagged stream in which the state calls carry their bodies.

A stream has a header of three numbers, the last of which is its whole length. Each item has a tag
and a length in one number, and is padded to four bytes. Older daemons do not zero the padding.
"""

import struct
from enum import IntEnum

from superpod.ubse.errors import UbseProtocolError

_HEADER = struct.Struct("<3I")
_ITEM = struct.Struct("<I")
_MARK, _VERSION = 255, 3


class Tag(IntEnum):
    U32 = 11
    U64 = 12
    TEXT = 34
    STREAM = 66


def pack(*items: bytes) -> bytes:
    payload = b"".join(items)
    return _HEADER.pack(_MARK, _VERSION, _HEADER.size + len(payload)) + payload


def item(tag: Tag, payload: bytes) -> bytes:
    return _ITEM.pack(tag << 24 | len(payload)) + payload + bytes(-len(payload) % 4)


def text_item(text: str) -> bytes:
    return item(Tag.TEXT, text.encode() + b"\0")


class StreamReader:
    """Reads a stream's items in order. Items after the last one asked for are ignored."""

    def __init__(self, data: bytes) -> None:
        if len(data) < _HEADER.size:
            raise UbseProtocolError(f"short reply: {len(data)} bytes cannot hold a stream's header")
        mark, _, length = _HEADER.unpack_from(data)
        if mark != _MARK:
            raise UbseProtocolError(f"not a tagged stream: it starts with {mark}, not {_MARK}")
        if length > len(data):
            raise UbseProtocolError(f"short reply: a stream of {length} bytes has only {len(data)}")
        self._data, self._at, self._end = data, _HEADER.size, length

    def u32(self) -> int:
        return self._number(Tag.U32, 4)

    def count(self) -> int:
        """Read the number of records that follow."""
        count, left = self._number(Tag.U64, 8), self._end - self._at
        if count > left:
            raise UbseProtocolError(f"short reply: {count} records announced in {left} bytes")
        return count

    def text(self) -> str:
        return self._payload(Tag.TEXT).partition(b"\0")[0].decode(errors="replace")

    def nested(self) -> "StreamReader":
        return StreamReader(self._payload(Tag.STREAM))

    def _number(self, tag: Tag, size: int) -> int:
        if len(payload := self._payload(tag)) != size:
            raise UbseProtocolError(f"a number in the reply has {len(payload)} bytes, not {size}")
        return int.from_bytes(payload, "little")

    def _payload(self, tag: Tag) -> bytes:
        start = self._at + _ITEM.size
        if start > self._end:
            raise UbseProtocolError(f"short reply: a stream of {self._end} bytes lacks an item")
        head: int = _ITEM.unpack_from(self._data, self._at)[0]
        size = head & 0xFFFFFF
        if head >> 24 != tag:
            raise UbseProtocolError(f"an item in the reply has tag {head >> 24}, not {tag:d}")
        if start + size > self._end:
            raise UbseProtocolError(f"short reply: an item of {size} bytes overruns its stream")
        self._at = start + size + -size % 4
        return self._data[start : start + size]

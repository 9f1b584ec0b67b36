"""Encodes UBS Engine's requests and decodes its replies, with no I/O.

Integers are little-endian and nothing is padded. Lengths are checked against the bytes that
remain, not against the vendor client's fixed limits, which the daemon itself exceeds. Bytes after
the last known field are ignored, because that is how the protocol grows.
"""

import functools
import ipaddress
import struct
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, TypeVar

import msgspec

from superpod.ubse import stream
from superpod.ubse.errors import UbseProtocolError, UbseStatusError
from superpod.ubse.records import (
    FdBorrow,
    Link,
    NodeInfo,
    NodeRef,
    NumaBorrow,
    NumaStat,
    Shm,
    ShmImport,
    UrmaDevice,
)

T = TypeVar("T")

MAX_BODY = 10 * 1024 * 1024
REQUEST_HEADER = struct.Struct("<BHHIQ")
REPLY_HEADER = struct.Struct("<BIIQ")
REQUEST_KIND, REPLY_KIND = 0, 1

U16 = struct.Struct("<H")
U32 = struct.Struct("<I")
U64 = struct.Struct("<Q")
I64 = struct.Struct("<q")
NODE_REF = struct.Struct("<11I")
ADDRESS = struct.Struct("<i4s16s")
ADDRESS_SLOTS = 50
IPV4, IPV6 = 2, 10
LINK = struct.Struct("<6I")
NUMA_STAT = struct.Struct("<5I2Q4I2Q")
USER_INFO_SIZE = 32


class Call(Enum):
    """Lists the only operations that we send, as (module, operation). All are read-only.

    Daemons before v0.1.5 list URMA devices with operation 5. Never fall back to it: on later
    daemons it allocates a device. The NPU probe is an address query without its body, which a
    daemon in AI mode refuses before doing any work.
    """

    LOCAL_NODE = (3, 0x04)
    NODE_LIST = (3, 0x01)
    LINK_LIST = (3, 0x02)
    NUMA_STATS = (3, 0x03)
    NUMA_BORROWS = (1, 0x14)
    FD_BORROWS = (1, 0x06)
    SHM_LIST = (1, 0x23)
    URMA_DEVICES = (5, 0x04)
    CLUSTER_INFO = (3, 0x07)
    CABLE_LIST = (3, 0x06)
    NODE_STATE = (3, 0x05)
    NPU_PROBE = (6, 0x05)

    __hash__ = object.__hash__  # Enum's own is far slower


@functools.lru_cache(maxsize=128)
def encode_request(call: Call, slot_id: int | None = None) -> bytes:
    if slot_id is not None and not 0 <= slot_id <= 0xFFFFFFFF:
        raise ValueError(f"slot id {slot_id} is not between 0 and 4294967295")
    match call:
        case Call.NUMA_STATS if slot_id is not None:
            body = U32.pack(slot_id)
        case Call.NODE_STATE if slot_id is not None:
            body = stream.pack(stream.text_item(str(slot_id)))
        case Call.URMA_DEVICES | Call.CLUSTER_INFO:
            body = bytes(4)  # These calls ignore their body, but refuse an empty one.
        case _:
            body = b""
    return REQUEST_HEADER.pack(REQUEST_KIND, *call.value, len(body), 0) + body


class ReplyReader:
    """Collects one reply from the pieces in which it arrives."""

    __slots__ = ("_buffer", "_expected")

    def __init__(self) -> None:
        self._buffer: bytes | bytearray = b""
        self._expected = REPLY_HEADER.size

    def feed(self, data: bytes) -> bytes | None:
        """Return the body once it is whole, else None. Empty `data` is the end of the stream."""
        if not data:
            raise UbseProtocolError(
                f"UBS Engine closed the connection after {len(self._buffer)} bytes of a reply"
                f" that needs {self._expected}"
            )
        if not self._buffer:
            self._buffer = data  # Most replies come in one piece.
        elif isinstance(self._buffer, bytearray):
            self._buffer += data
        else:
            self._buffer = bytearray(self._buffer + data)
        if len(self._buffer) < REPLY_HEADER.size:
            return None
        kind, status, length, _ = REPLY_HEADER.unpack_from(self._buffer)
        if kind != REPLY_KIND:
            raise UbseProtocolError(f"not a UBS Engine reply: it starts with byte {kind}, not 1")
        if status:
            raise UbseStatusError(status)
        if length > MAX_BODY:
            raise UbseProtocolError(f"the reply announces {length} bytes; the limit is {MAX_BODY}")
        self._expected = REPLY_HEADER.size + length
        if len(self._buffer) < self._expected:
            return None
        return bytes(self._buffer[REPLY_HEADER.size : self._expected])


class _Cursor:
    """Reads the fields of a reply's body in order."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._at = 0

    @property
    def left(self) -> int:
        return len(self._body) - self._at

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._body):
            raise self._short(start)
        return self._body[start : self._at]

    def _short(self, start: int) -> UbseProtocolError:
        return UbseProtocolError(
            f"short reply: its body has {len(self._body)} bytes,"
            f" but a field of {self._at - start} starts at byte {start}"
        )

    def rows(self, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
        """Read a count, and then that many records of one size."""
        count = self.number()
        if count > self.left:
            raise UbseProtocolError(f"short reply: {count} records announced in {self.left} bytes")
        return layout.iter_unpack(self.take(count * layout.size))

    def number(self, layout: struct.Struct = U32) -> int:
        start, self._at = self._at, self._at + layout.size
        if self._at > len(self._body):
            raise self._short(start)
        value: int = layout.unpack_from(self._body, start)[0]
        return value

    def numbers(self, layout: struct.Struct) -> tuple[int, ...]:
        return tuple(n for (n,) in layout.iter_unpack(self.take(self.number() * layout.size)))

    def text(self) -> str:
        # The daemon cuts long names at a byte count, which can be inside a character.
        return self.take(self.number()).decode(errors="replace")

    def records(self, read: Callable[["_Cursor"], T], count: int | None = None) -> list[T]:
        count = self.number() if count is None else count
        if count > self.left:
            raise UbseProtocolError(f"short reply: {count} records announced in {self.left} bytes")
        return [read(self) for _ in range(count)]

    def super_pod_id(self) -> int | None:
        return self.number(U16) if self.left >= U16.size else None


def _node_ref(cursor: _Cursor) -> NodeRef:
    return _shared_ref(cursor.take(NODE_REF.size), cursor.text())


@functools.lru_cache(maxsize=1024)
def _shared_ref(numbers: bytes, host_name: str) -> NodeRef:
    """Decode a node once, because thousands of records name the same few nodes."""
    ids = NODE_REF.unpack(numbers)
    return NodeRef(ids[0], ids[1:3], (ids[3:7], ids[7:11]), host_name)


def _node(cursor: _Cursor) -> NodeInfo:
    ref = _node_ref(cursor)
    # Nearly all of the table is empty. What is left of it is short, and the same at each read.
    ips = _addresses(cursor.take(ADDRESS_SLOTS * ADDRESS.size).rstrip(b"\0"))
    return NodeInfo(ref.slot_id, ref.socket_ids, ref.numa_ids, ref.host_name, ips)


@functools.lru_cache(maxsize=1024)
def _addresses(table: bytes) -> tuple[str, ...]:
    return tuple(
        str(ipaddress.ip_address(v4 if family == IPV4 else v6))
        for family, v4, v6 in ADDRESS.iter_unpack(table + bytes(-len(table) % ADDRESS.size))
        if family in (IPV4, IPV6)
    )


def _numa_borrow(cursor: _Cursor) -> NumaBorrow:
    return NumaBorrow(
        name=cursor.text(),
        numa_id=cursor.number(I64),
        export_node=_node_ref(cursor),
        import_node=_node_ref(cursor),
        size=cursor.number(U64),
        stage=cursor.number(),
        user_info=cursor.take(USER_INFO_SIZE),
    )


def _fd_borrow(cursor: _Cursor) -> FdBorrow:
    return FdBorrow(
        name=cursor.text(),
        mem_ids=cursor.numbers(U64),
        size=cursor.number(U64),
        unit_size=cursor.number(U64),
        export_node=_node_ref(cursor),
        import_node=_node_ref(cursor),
        stage=cursor.number(),
    )


def _shm_import(cursor: _Cursor) -> ShmImport:
    return ShmImport(cursor.numbers(U64), _node_ref(cursor), cursor.number())


def _shm(cursor: _Cursor, importers: int) -> Shm:
    if (repeated := cursor.number()) != importers:
        raise UbseProtocolError(
            f"a shared-memory region has {importers} importers in the reply's table,"
            f" but {repeated} in its record"
        )
    return Shm(
        name=cursor.text(),
        size=cursor.number(U64),
        unit_size=cursor.number(U64),
        export_node=_node_ref(cursor),
        user_info=cursor.take(USER_INFO_SIZE),
        stage=cursor.number(),
        imports=tuple(cursor.records(_shm_import, importers)),
    )


def decode_local_node(body: bytes) -> NodeInfo:
    cursor = _Cursor(body)
    return msgspec.structs.replace(_node(cursor), super_pod_id=cursor.super_pod_id())


def decode_node_list(body: bytes) -> list[NodeInfo]:
    cursor = _Cursor(body)
    nodes = cursor.records(_node)
    super_pod_id = cursor.super_pod_id()
    return [msgspec.structs.replace(node, super_pod_id=super_pod_id) for node in nodes]


def decode_link_list(body: bytes) -> list[Link]:
    return [Link(*row) for row in _Cursor(body).rows(LINK)]


def decode_numa_stats(body: bytes) -> list[NumaStat]:
    return [NumaStat(*row) for row in _Cursor(body).rows(NUMA_STAT)]


def decode_numa_borrows(body: bytes) -> list[NumaBorrow]:
    return _Cursor(body).records(_numa_borrow)


def decode_fd_borrows(body: bytes) -> list[FdBorrow]:
    return _Cursor(body).records(_fd_borrow)


def decode_shm_list(body: bytes) -> list[Shm]:
    cursor = _Cursor(body)
    return [_shm(cursor, importers) for importers in cursor.numbers(U32)]


def decode_urma_devices(body: bytes) -> list[UrmaDevice]:
    return _Cursor(body).records(lambda c: UrmaDevice(c.text(), c.number(), c.number(U64)))

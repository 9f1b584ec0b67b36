"""Packs records into reply bodies, byte for byte as UBS Engine does."""

import functools
import ipaddress
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import astuple

from superpod.ubse import codec, stream
from superpod.ubse.codec import I64, U16, U32, U64
from superpod.ubse.records import (
    Cable,
    CableEnd,
    ClusterNode,
    FdBorrow,
    Link,
    NodeCode,
    NodeInfo,
    NodeRef,
    NodeState,
    NumaBorrow,
    NumaStat,
    Shm,
    UrmaDevice,
)
from superpod.ubse.states import NONE
from superpod.ubse.stream import Tag

T = TypeVar("T")

_HOST_NAME_BYTES, _MEMORY_NAME_BYTES, _URMA_NAME_BYTES = 64, 47, 31


def reply(status: int, body: bytes = b"", request_id: int = 0) -> bytes:
    return codec.REPLY_HEADER.pack(codec.REPLY_KIND, status, len(body), request_id) + body


def local_node(node: NodeInfo) -> bytes:
    return _node(node) + _tail(node.super_pod_id)


def node_list(nodes: Sequence[NodeInfo], super_pod_id: int | None) -> bytes:
    return _counted(nodes, _node) + _tail(super_pod_id)


def link_list(links: Sequence[Link]) -> bytes:
    return _counted(links, lambda link: codec.LINK.pack(*astuple(link)))


def numa_stats(stats: Sequence[NumaStat]) -> bytes:
    return _counted(stats, lambda stat: codec.NUMA_STAT.pack(*astuple(stat)))


def numa_borrows(borrows: Sequence[NumaBorrow]) -> bytes:
    return _counted(borrows, _numa_borrow)


def fd_borrows(borrows: Sequence[FdBorrow]) -> bytes:
    return _counted(borrows, _fd_borrow)


def shm_list(regions: Sequence[Shm]) -> bytes:
    return _counted(regions, lambda r: U32.pack(len(r.imports))) + b"".join(map(_shm, regions))


def urma_devices(devices: Sequence[UrmaDevice]) -> bytes:
    return _counted(
        devices,
        lambda d: _text(d.name, _URMA_NAME_BYTES) + U32.pack(d.state) + U64.pack(d.hw_res_id),
    )


def cluster_info(rows: Sequence[ClusterNode]) -> bytes:
    return _listed([_words(_name(row), row.role, row.eid, row.guid) for row in rows])


def cable_list(cables: Sequence[Cable]) -> bytes:
    nested = (stream.pack(_end(c.end), _end(c.peer), _words(c.link_id)) for c in cables)
    return _listed([stream.item(Tag.STREAM, cable) for cable in nested])


def node_state(state: NodeState) -> bytes:
    name, eid = (
        (state.slot_id, "") if state.code == NodeCode.NOT_FOUND else (_name(state), state.eid)
    )
    code = stream.item(Tag.U32, U32.pack(state.code))
    return stream.pack(code, _words(name, state.role, eid, state.guid))


def _listed(rows: Sequence[bytes]) -> bytes:
    return stream.pack(stream.item(Tag.U64, U64.pack(len(rows))), *rows)


def _words(*values: str | int | None) -> bytes:
    return b"".join(stream.text_item(NONE if value is None else str(value)) for value in values)


def _name(node: ClusterNode | CableEnd | NodeState) -> str | None:
    return None if node.slot_id is None else f"{node.host_name or NONE}({node.slot_id})"


def _end(end: CableEnd) -> bytes:
    return _words(_name(end), end.socket_id, end.port_id, end.interface)


def _counted(items: Sequence[T], pack: Callable[[T], bytes]) -> bytes:
    return U32.pack(len(items)) + b"".join(map(pack, items))


def _text(text: str, limit: int) -> bytes:
    data = text.encode()[:limit]
    return U32.pack(len(data)) + data


def _tail(super_pod_id: int | None) -> bytes:
    return b"" if super_pod_id is None else U16.pack(super_pod_id)


def _node_ref(ref: NodeRef) -> bytes:
    ids = codec.NODE_REF.pack(ref.slot_id, *ref.socket_ids, *ref.numa_ids[0], *ref.numa_ids[1])
    return ids + _text(ref.host_name, _HOST_NAME_BYTES)


@functools.lru_cache(maxsize=16384)
def _address(ip: str) -> bytes:
    packed = ipaddress.ip_address(ip).packed
    if len(packed) == 4:
        return codec.ADDRESS.pack(codec.IPV4, packed, b"")
    return codec.ADDRESS.pack(codec.IPV6, b"", packed)


def _node(node: NodeInfo) -> bytes:
    addresses = b"".join(map(_address, node.ips))
    return _node_ref(node) + addresses.ljust(codec.ADDRESS_SLOTS * codec.ADDRESS.size, b"\0")


def _numa_borrow(borrow: NumaBorrow) -> bytes:
    return (
        _text(borrow.name, _MEMORY_NAME_BYTES)
        + I64.pack(borrow.numa_id)
        + _node_ref(borrow.export_node)
        + _node_ref(borrow.import_node)
        + U64.pack(borrow.size)
        + U32.pack(borrow.stage)
        + borrow.user_info
    )


def _fd_borrow(borrow: FdBorrow) -> bytes:
    return (
        _text(borrow.name, _MEMORY_NAME_BYTES)
        + _counted(borrow.mem_ids, U64.pack)
        + U64.pack(borrow.size)
        + U64.pack(borrow.unit_size)
        + _node_ref(borrow.export_node)
        + _node_ref(borrow.import_node)
        + U32.pack(borrow.stage)
    )


def _shm(region: Shm) -> bytes:
    imports = (
        _counted(i.mem_ids, U64.pack) + _node_ref(i.import_node) + U32.pack(i.stage)
        for i in region.imports
    )
    return (
        U32.pack(len(region.imports))
        + _text(region.name, _MEMORY_NAME_BYTES)
        + U64.pack(region.size)
        + U64.pack(region.unit_size)
        + _node_ref(region.export_node)
        + region.user_info
        + U32.pack(region.stage)
        + b"".join(imports)
    )

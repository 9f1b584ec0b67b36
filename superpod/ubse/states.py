"""Decodes the replies of the state calls: the cluster, the cable list and a node's state.

These calls serve the vendor's command line, so their values are text, with `-` for none.
"""

import functools
import re

from superpod.ubse.errors import UbseProtocolError
from superpod.ubse.records import Cable, CableEnd, ClusterNode, NodeCode, NodeState
from superpod.ubse.stream import StreamReader

NONE = "-"
_NAME = re.compile(r"(.*)\(([0-9]{1,10})\)", re.DOTALL)
_NUMBER = re.compile(r"[0-9]{1,10}")


def decode_cluster_info(body: bytes) -> list[ClusterNode]:
    stream = StreamReader(body)
    return [_cluster_node(stream) for _ in range(stream.count())]


def decode_cable_list(body: bytes) -> list[Cable]:
    stream = StreamReader(body)
    return [_cable(stream.nested()) for _ in range(stream.count())]


def decode_node_state(body: bytes) -> NodeState:
    stream = StreamReader(body)
    code, name = stream.u32(), stream.text()
    # For a slot that it does not know, the daemon repeats the bare number.
    slot_id, host_name = (_number(name), "") if code == NodeCode.NOT_FOUND else _slot_and_host(name)
    role, eid, guid = _optional(stream), _optional(stream), _optional(stream)
    return NodeState(code, slot_id, host_name, role, eid, guid)


def _cluster_node(stream: StreamReader) -> ClusterNode:
    slot_id, host_name = _slot_and_host(stream.text())
    return ClusterNode(slot_id, host_name, _optional(stream), _optional(stream), _optional(stream))


def _cable(stream: StreamReader) -> Cable:
    return Cable(_cable_end(stream), _cable_end(stream), _optional(stream))


def _cable_end(stream: StreamReader) -> CableEnd:
    name = stream.text()
    slot_id, host_name = (None, "") if name == NONE else _slot_and_host(name)
    socket_id, port_id = _number(stream.text()), _number(stream.text())
    return CableEnd(slot_id, host_name, socket_id, port_id, _optional(stream))


@functools.lru_cache(maxsize=1024)
def _slot_and_host(name: str) -> tuple[int, str]:
    """Parse `host(slot)`. The slot is in the last parentheses, since a host name may have some."""
    if not (match := _NAME.fullmatch(name)):
        raise UbseProtocolError(f"the reply names a node {name[:80]!r}, which is not host(slot)")
    return int(match[2]), "" if match[1] == NONE else match[1]


def _number(text: str) -> int | None:
    if text == NONE:
        return None
    if not _NUMBER.fullmatch(text):
        raise UbseProtocolError(f"the reply has {text[:80]!r} in place of a number")
    return int(text)


def _optional(stream: StreamReader) -> str | None:
    text = stream.text()
    return None if text in (NONE, "") else text

"""Builds the lists of nodes and links that a master makes from its reports, however old."""

import functools

from simulator.hardware.fabric import SOCKET_IDS, Server
from simulator.hardware.ubse.election import Cluster
from superpod.ubse.records import (
    UNUSED,
    Cable,
    CableEnd,
    ClusterNode,
    Link,
    NodeCode,
    NodeInfo,
    NodeState,
)

_OFFLINE = CableEnd(None, "", None, None, None)


def node_info(server: Server, slot: int, super_pod_id: int | None = None) -> NodeInfo:
    numa_ids = _numa_ids(tuple([numa.socket_id for numa in server.numa]))
    return NodeInfo(slot, SOCKET_IDS, numa_ids, server.host_name, (server.ip,), super_pod_id)


def nodes(cluster: Cluster) -> list[NodeInfo]:
    return [node_info(m.daemon.server, slot) for slot, m in sorted(cluster.members.items())]


def links(cluster: Cluster) -> list[Link]:
    """List the links. In each, the end whose slot sorts first as text comes first."""

    def end(slot: int, peer: int, cable: int) -> tuple[int, int, int]:
        return slot, SOCKET_IDS[cable - 1] if slot in cluster.members else UNUSED, peer - 1

    cables = sorted((*sorted(ends, key=str), cable) for *ends, cable in _reported(cluster))
    return [Link(*end(one, other, cable), *end(other, one, cable)) for one, other, cable in cables]


def cables(cluster: Cluster) -> list[Cable]:
    found = []
    for low, high, cable in sorted(_reported(cluster)):
        ends = _cable_end(cluster, low, high, cable), _cable_end(cluster, high, low, cable)
        if ends != (_OFFLINE, _OFFLINE):
            up = all(end.port_id is not None for end in ends)
            link_id = "-".join(f"{end.slot_id}/{end.socket_id}/{end.port_id}" for end in ends)
            found.append(Cable(*ends, link_id if up else None))
    return found


def rows(cluster: Cluster, listed: frozenset[int]) -> list[ClusterNode]:
    return [_row(cluster, slot) for slot in sorted(listed.union(cluster.members))]


def node_state(cluster: Cluster | None, listed: frozenset[int], slot: int) -> NodeState:
    if cluster is None or not (slot in listed or slot in cluster.members):
        return NodeState(NodeCode.NOT_FOUND, slot, "", None, None, None)
    row = _row(cluster, slot)
    lost = NodeCode.CONTACT_LOST if slot in cluster.members else NodeCode.NOT_HEARD_FROM
    code = NodeCode.ONLINE if row.online else lost
    return NodeState(code, slot, row.host_name, row.role, row.eid, row.guid)


def _reported(cluster: Cluster) -> set[tuple[int, int, int]]:
    """Return the cables that either end reported up, as the lower slot, higher slot and number."""
    return {
        (min(slot, peer), max(slot, peer), cable)
        for slot, member in cluster.members.items()
        for peer, cable in member.ports
    }


def _cable_end(cluster: Cluster, slot: int, peer: int, cable: int) -> CableEnd:
    member = cluster.members.get(slot)
    if member is None or not member.online:
        return _OFFLINE
    host_name = member.daemon.server.host_name
    if (peer, cable) not in member.ports:
        return CableEnd(slot, host_name, None, None, None)
    interface = f"400GUB{slot}/{cable}/{peer}"
    return CableEnd(slot, host_name, SOCKET_IDS[cable - 1], peer - 1, interface)


def _row(cluster: Cluster, slot: int) -> ClusterNode:
    clos = cluster.master.election.domain.clos
    eid = None if clos else f"4245:4944:0000:0000:0000:0000:{slot:02x}00:0000"
    member = cluster.members.get(slot)
    if member is None or not member.online:
        return ClusterNode(slot, "", None, eid, None)
    daemon = member.daemon
    role = {cluster.master: "master", cluster.standby: "standby"}.get(daemon, "agent")
    serial = bytes(map(int, daemon.server.ip.split("."))).hex()
    guid = f"cc08-a000-0-0-000000-00000000{serial}"
    return ClusterNode(slot, daemon.server.host_name, role, eid, guid)


@functools.cache
def _numa_ids(sockets: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    by_socket = ([n for n, its in enumerate(sockets) if its == socket] for socket in SOCKET_IDS)
    return tuple((*ids, *(UNUSED,) * 4)[:4] for ids in by_socket)

"""One round of UBS Engine reads. Whatever fails keeps its old value and time."""

import asyncio
import logging
from collections.abc import Awaitable, Iterable
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace
from prometheus_client import Counter

from superpod.api.matrixmetric import (
    LINK_LIST,
    LOCAL_NODE,
    NODE_LIST,
    NUMA_STATS,
    URMA_DEVICES,
    DeviceHealth,
    FailedRead,
    NumaMemory,
    NumaNode,
    OwnLink,
    Peer,
    Report,
    Topology,
    UrmaHealth,
)
from superpod.api.meta import to_time
from superpod.api.quantity import INT64_MAX
from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.logs import Troubles
from superpod.ubse import Link, UbseClient, UbseError, UbseStatusError
from superpod.ubse.errors import Status

log = logging.getLogger(__name__)

T = TypeVar("T")


class _EmptyListError(UbseError):
    reason = "EmptyList"


class Sampler:
    def __init__(
        self, ubse: UbseClient, topology_interval: float, env: Environment, reads: Counter
    ) -> None:
        self._ubse = ubse
        self._topology_interval = topology_interval
        self._env = env
        self._reads = reads
        self._troubles = Troubles(log)
        self._failures: dict[str, FailedRead] = {}
        self._lists_due = float("-inf")

    async def sample(self, previous: Report) -> Report:
        started = monotonic()
        topology = await self._read(LOCAL_NODE, self._local_node(previous.topology))
        if topology and _place(topology) != _place(previous.topology):
            self._lists_due = started
        topology = topology or previous.topology
        urma = await self._read(URMA_DEVICES, self._urma())
        memory = None
        if topology:
            memory, topology = await asyncio.gather(
                self._read(NUMA_STATS, self._memory(topology.slot_id)),
                self._with_lists(topology, started),
            )
        failures = tuple(sorted(self._failures.values()))
        return Report(topology, memory or previous.memory, urma or previous.urma, failures)

    async def _with_lists(self, topology: Topology, started: float) -> Topology:
        # The slack keeps timer jitter from putting the lists off by a whole sample.
        if started < self._lists_due - self._topology_interval / 20:
            return topology
        topology = await self._read(NODE_LIST, self._peers(topology)) or topology
        topology = await self._read(LINK_LIST, self._links(topology)) or topology
        if not self._failures.keys() & {NODE_LIST, LINK_LIST}:
            self._lists_due = started + self._topology_interval
        return topology

    async def _read(self, call: str, reading: Awaitable[T]) -> T | None:
        activity = f"UBS Engine call {call}"
        try:
            value = await reading
        except UbseError as error:
            self._reads.labels(call, "error").inc()
            self._failures[call] = FailedRead(call, error.reason, str(error))
            self._troubles.report(activity, error)
            return None
        self._reads.labels(call, "ok").inc()
        self._failures.pop(call, None)
        self._troubles.clear(activity)
        return value

    async def _local_node(self, old: Topology | None) -> Topology:
        node = await self._ubse.local_node()
        super_pod_id = None if node.super_pod_id is None else str(node.super_pod_id)
        if old is None or old.slot_id != node.slot_id:
            return Topology(self._now(), node.slot_id, node.host_name, super_pod_id)
        # A daemon that has just started does not know the host name yet.
        host_name = node.host_name or old.host_name
        return replace(old, read_at=self._now(), host_name=host_name, super_pod_id=super_pod_id)

    async def _peers(self, topology: Topology) -> Topology:
        nodes = await self._ubse.node_list()
        if not nodes:
            raise _EmptyListError("the node list is empty: UBS Engine has no master")
        peers = frozenset(Peer(node.slot_id, node.host_name) for node in nodes)
        return replace(topology, peers=peers, peers_read_at=self._now())

    async def _links(self, topology: Topology) -> Topology:
        links = await self._ubse.link_list()
        if not links and NODE_LIST in self._failures:
            raise _EmptyListError("the link list is empty, and UBS Engine may have no master")
        if links or topology.peers == frozenset([topology.identity]):
            own = _own_links(links, topology.slot_id)
            return replace(topology, links=own, links_read_at=self._now())
        # A Clos network lists none, and cannot be told from a mesh in which no cable works.
        return replace(topology, links=None, links_read_at=None)

    async def _memory(self, slot_id: int) -> NumaMemory:
        numa_nodes = sorted(
            NumaNode(
                s.numa_id, s.socket_id, min(s.mem_total, INT64_MAX), min(s.mem_free, INT64_MAX)
            )
            for s in await _none_if_unsupported(self._ubse.numa_stats(slot_id))
        )
        return NumaMemory(self._now(), tuple(numa_nodes))

    async def _urma(self) -> UrmaHealth:
        devices = await _none_if_unsupported(self._ubse.urma_devices())
        health = sorted(DeviceHealth(device.name, device.healthy) for device in devices)
        return UrmaHealth(self._now(), tuple(health))

    def _now(self) -> datetime:
        return to_time(self._env.now())


def _place(topology: Topology | None) -> object:
    return topology and (topology.super_pod_id, topology.identity)


async def _none_if_unsupported(reading: Awaitable[list[T]]) -> list[T]:
    try:
        return await reading
    except UbseStatusError as error:
        if error.status != Status.NOT_SUPPORTED:
            raise
        return []


def _own_links(links: Iterable[Link], slot_id: int) -> tuple[OwnLink, ...]:
    own = set()
    for link in links:
        ends = (
            (link.slot_id, link.socket_id, link.port_id),
            (link.peer_slot_id, link.peer_socket_id, link.peer_port_id),
        )
        for (slot, socket, port), (peer_slot, peer_socket, peer_port) in (ends, ends[::-1]):
            if slot == slot_id:
                own.add(OwnLink(peer_slot, socket, port, peer_socket, peer_port))
    return tuple(sorted(own))

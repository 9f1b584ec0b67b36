"""Makes one round of UBS Engine reads. Whatever fails keeps its old value and time."""

import logging
from collections.abc import Awaitable
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace
from prometheus_client import Counter

from superpod.agent.confirmation import Confirmation
from superpod.agent.settings import AgentSettings
from superpod.api.matrixmetric import (
    LOCAL_NODE,
    NUMA_STATS,
    URMA_DEVICES,
    DeviceHealth,
    FailedRead,
    Mode,
    NumaMemory,
    NumaNode,
    Report,
    Topology,
    UrmaHealth,
    all_faulty,
)
from superpod.api.meta import to_time
from superpod.api.quantity import INT64_MAX
from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.logs import FailureLog
from superpod.ubse import UbseClient, UbseError, UbseTimeoutError
from superpod.ubse.domain import in_ai_mode, read_domain
from superpod.ubse.errors import Status, status_of

log = logging.getLogger(__name__)

T = TypeVar("T")


class Sampler:
    def __init__(
        self, ubse: UbseClient, settings: AgentSettings, env: Environment, reads: Counter
    ) -> None:
        self.recheck_at: float | None = None
        """While a new fault has yet to be confirmed, this is the time at which to sample again."""
        self._ubse = ubse
        self._topology_interval = settings.topology_interval
        self._confirmation = Confirmation(settings.recheck_delay)
        self._env = env
        self._reads = reads
        self._failure_log = FailureLog(log)
        self._failures: dict[str, FailedRead] = {}
        self._thorough_due = float("-inf")

    async def sample(self, previous: Report) -> Report:
        """Return the new report, or the previous one if `recheck_at` is set afterwards."""
        started, self._failures = monotonic(), {}
        # The slack keeps timer jitter from putting the costly reads off by a whole sample.
        thorough = started >= self._thorough_due - self._topology_interval / 20
        report = await self._read_all(previous, thorough=thorough)
        self.recheck_at = self._confirmation.due(previous, report)
        if self.recheck_at is not None:
            return previous
        if thorough and report.topology and not report.failed(LOCAL_NODE):
            self._thorough_due = started + self._topology_interval
        return report

    async def _read_all(self, previous: Report, *, thorough: bool) -> Report:
        try:
            topology = await self._local_node(previous.topology)
        except UbseError as error:
            if await in_ai_mode(self._ubse, error):
                self._note(LOCAL_NODE, None)
                return Report(mode="ai", mode_read_at=self._now())
            self._note(LOCAL_NODE, error)
            urma = None if previous.mode == "ai" else await self._read(URMA_DEVICES, self._urma())
            return replace(previous, urma=urma or previous.urma, failed_reads=self._failed_reads())
        self._note(LOCAL_NODE, None)
        urma = await self._read(URMA_DEVICES, self._urma())

        last_mode = None if previous.mode == "ai" else previous.mode
        # Every device is called faulty while all peers are down, so find out whether they are.
        in_full = thorough or bool(urma and all_faulty(urma.devices))
        domain = await read_domain(self._ubse, topology, last_mode, self._now(), thorough=in_full)
        for call, outcome in domain.calls.items():
            self._note(call, outcome)
        memory = None
        outdated = previous.memory is None or previous.failed(NUMA_STATS)
        outdated |= domain.mode != previous.mode
        silent = any(isinstance(error, UbseTimeoutError) for error in domain.calls.values())
        if (thorough or outdated) and not silent:
            memory = await self._read(NUMA_STATS, self._memory(topology.slot_id, domain.mode))
        return Report(
            domain.topology,
            memory or previous.memory,
            urma or previous.urma,
            self._failed_reads(),
            domain.mode,
        )

    async def _read(self, call: str, reading: Awaitable[T]) -> T | None:
        try:
            value = await reading
        except UbseError as error:
            self._note(call, error)
            return None
        self._note(call, None)
        return value

    def _note(self, call: str, error: UbseError | None) -> None:
        """Count a call, and record its error for the report and the log."""
        activity = f"UBS Engine call {call}"
        self._reads.labels(call, "error" if error else "ok").inc()
        if error:
            self._failures[call] = FailedRead(call, error.reason, str(error))
            self._failure_log.report(activity, error)
        else:
            self._failure_log.clear(activity)

    def _failed_reads(self) -> tuple[FailedRead, ...]:
        return tuple(sorted(self._failures.values()))

    async def _local_node(self, old: Topology | None) -> Topology:
        node = await self._ubse.local_node()
        super_pod_id = None if node.super_pod_id is None else str(node.super_pod_id)
        if old is None or old.slot_id != node.slot_id:
            return Topology(self._now(), node.slot_id, node.host_name, super_pod_id)
        # A daemon that has just started does not know the host name yet.
        host_name = node.host_name or old.host_name
        return replace(old, read_at=self._now(), host_name=host_name, super_pod_id=super_pod_id)

    async def _memory(self, slot_id: int, mode: Mode | None) -> NumaMemory:
        # In a Clos network the daemon goes on giving the free memory that it saw at its start.
        numa_nodes = [
            NumaNode(
                stat.numa_id,
                stat.socket_id,
                min(stat.mem_total, INT64_MAX),
                min(stat.mem_free, INT64_MAX) if mode == "mesh" else None,
            )
            for stat in await _none_if_unsupported(self._ubse.numa_stats(slot_id))
        ]
        return NumaMemory(self._now(), tuple(sorted(numa_nodes)))

    async def _urma(self) -> UrmaHealth:
        devices = await _none_if_unsupported(self._ubse.urma_devices())
        health = sorted(DeviceHealth(device.name, device.healthy) for device in devices)
        return UrmaHealth(self._now(), tuple(health))

    def _now(self) -> datetime:
        return to_time(self._env.now())


async def _none_if_unsupported(reading: Awaitable[list[T]]) -> list[T]:
    try:
        return await reading
    except UbseError as error:
        if status_of(error) != Status.NOT_SUPPORTED:
            raise
        return []

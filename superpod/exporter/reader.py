"""Makes the UBS Engine calls of one scrape. Each category fails alone."""

import asyncio
import logging
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from superpod.api.matrixmetric import Mode, Topology
from superpod.api.meta import to_time
from superpod.runtime.environment import monotonic
from superpod.runtime.logs import FailureLog
from superpod.ubse import (
    NodeInfo,
    NumaBorrow,
    NumaStat,
    Shm,
    UbseClient,
    UbseError,
    UbseTimeoutError,
    UrmaDevice,
)
from superpod.ubse.domain import DomainReading, in_ai_mode, read_domain

log = logging.getLogger(__name__)

T = TypeVar("T")

# The times in a topology matter only in a report.
_NO_TIME = to_time(0)


class Outcome(NamedTuple, Generic[T]):
    """Holds the value or the error of one read, and how long it took."""

    value: T | None = None
    """This is None if the read failed, or was not tried."""
    seconds: float = 0.0
    error: UbseError | None = None

    @property
    def timed_out(self) -> bool:
        return isinstance(self.error, UbseTimeoutError)


@dataclass(frozen=True)
class Reading:
    """Holds the first reads of a scrape: the node, its borrows, shared memory and URMA devices."""

    topology: Outcome[NodeInfo]
    borrows: Outcome[list[NumaBorrow]]
    shared: Outcome[list[Shm]]
    urma: Outcome[list[UrmaDevice]]
    local: NodeInfo | None
    """This comes from the last good read, so that the other categories do not fail with it."""
    ai_mode: bool

    @cached_property
    def borrows_in_use(self) -> list[NumaBorrow]:
        return [borrow for borrow in self.borrows.value or () if borrow.in_use]


class DomainReads(NamedTuple):
    """Holds the later reads of a scrape, for which the daemon has to ask its whole domain."""

    numa: Outcome[list[NumaStat]] = Outcome()
    domain: Outcome[DomainReading] = Outcome()
    mode: Mode | None = None


class Reader:
    def __init__(self, ubse: UbseClient, numa_interval: float) -> None:
        self._ubse = ubse
        self._numa_interval = numa_interval
        self._local: NodeInfo | None = None
        self._domain: DomainReading | None = None
        self._numa: list[NumaStat] = []
        self._numa_due = float("-inf")
        self._failure_log = FailureLog(log)

    async def read(self) -> Reading:
        # The client sends two at a time. The first two do not depend on the UBSE master.
        topology, urma, borrows, shared = await asyncio.gather(
            _timed(self._ubse.local_node()),
            _timed(self._ubse.urma_devices()),
            _timed(self._ubse.numa_borrows()),
            _timed(self._ubse.shm_list()),
        )
        ai_mode = topology.error is not None and await in_ai_mode(self._ubse, topology.error)
        outcomes: dict[str, Outcome[Any]] = {
            "local_node": topology,
            "urma_devices": urma,
            "numa_borrows": borrows,
            "shm_list": shared,
        }
        for call, outcome in outcomes.items():
            self._note(call, None if ai_mode else outcome.error)
        local = None if ai_mode else topology.value or self._local
        if _slot(local) != _slot(self._local):
            self._domain = None
        if topology.value is None or self._domain is None:
            self._numa_due = float("-inf")
        self._local = local
        return Reading(topology, borrows, shared, urma, local, ai_mode)

    async def read_domain_wide(self, reading: Reading) -> DomainReads:
        """Read the NUMA statistics and the links, unless the master is silent.

        Each call would then block one of the eight requests that a host may have in progress.
        """
        if reading.local is None or (reading.borrows.timed_out and reading.shared.timed_out):
            return DomainReads(mode="ai" if reading.ai_mode else None)
        # For the NUMA statistics the daemon fetches the memory accounts of its whole domain.
        if monotonic() < self._numa_due:
            numa, domain = Outcome(self._numa), await self._read_domain(reading.local)
        else:
            numa, domain = await asyncio.gather(
                self._numa_stats(reading.local.slot_id), self._read_domain(reading.local)
            )
        return DomainReads(numa, domain, self._domain.mode if self._domain else None)

    async def _numa_stats(self, slot_id: int) -> Outcome[list[NumaStat]]:
        outcome = await _timed(self._ubse.numa_stats(slot_id))
        self._note("numa_stats", outcome.error)
        if outcome.value is not None:
            self._numa, self._numa_due = outcome.value, monotonic() + self._numa_interval
        return outcome

    async def _read_domain(self, local: NodeInfo) -> Outcome[DomainReading]:
        started, last = monotonic(), self._domain
        before = last.topology if last else Topology(_NO_TIME, local.slot_id, local.host_name)
        before = replace(before, host_name=local.host_name or before.host_name)
        mode = last.mode if last else None
        self._domain = read = await read_domain(self._ubse, before, mode, _NO_TIME, thorough=False)
        for call, error in read.calls.items():
            self._note(call, error)
        return Outcome(read if read.complete else None, monotonic() - started)

    def _note(self, call: str, error: UbseError | None) -> None:
        """Log that a call has failed, or that it works again."""
        if error:
            self._failure_log.report(f"UBS Engine call {call}", error)
        else:
            self._failure_log.clear(f"UBS Engine call {call}")


def _slot(node: NodeInfo | None) -> int | None:
    return node.slot_id if node else None


async def _timed(reading: Awaitable[T]) -> Outcome[T]:
    started = monotonic()
    try:
        return Outcome(await reading, monotonic() - started)
    except UbseError as error:
        return Outcome(None, monotonic() - started, error)

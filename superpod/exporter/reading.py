"""The UBS Engine reads of one scrape. Each category fails alone."""

import asyncio
import logging
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Generic, TypeVar

from superpod.runtime.environment import monotonic
from superpod.runtime.logs import Troubles
from superpod.ubse import NodeInfo, NumaBorrow, Shm, UbseClient, UbseError, UrmaDevice

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    value: T | None
    """None if the read failed."""
    seconds: float


@dataclass(frozen=True)
class Reading:
    topology: Outcome[NodeInfo]
    borrows: Outcome[list[NumaBorrow]]
    shared: Outcome[list[Shm]]
    urma: Outcome[list[UrmaDevice]]
    local: NodeInfo | None
    """From the last good read, so that the other categories do not fail with that one."""

    @property
    def borrows_in_use(self) -> list[NumaBorrow]:
        return [borrow for borrow in self.borrows.value or () if borrow.in_use]


class Reader:
    def __init__(self, ubse: UbseClient) -> None:
        self._ubse = ubse
        self._local: NodeInfo | None = None
        self._troubles = Troubles(log)

    async def read(self) -> Reading:
        # The client sends two at a time. The first two do not depend on the UBSE master.
        topology, urma, borrows, shared = await asyncio.gather(
            self._timed("local_node", self._ubse.local_node()),
            self._timed("urma_devices", self._ubse.urma_devices()),
            self._timed("numa_borrows", self._ubse.numa_borrows()),
            self._timed("shm_list", self._ubse.shm_list()),
        )
        self._local = topology.value or self._local
        return Reading(topology, borrows, shared, urma, self._local)

    async def _timed(self, call: str, reading: Awaitable[T]) -> Outcome[T]:
        activity = f"UBS Engine call {call}"
        started = monotonic()
        try:
            value = await reading
        except UbseError as error:
            self._troubles.report(activity, error)
            return Outcome(None, monotonic() - started)
        self._troubles.clear(activity)
        return Outcome(value, monotonic() - started)

"""Connections, deadlines and politeness around the codec."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from superpod.ubse import codec
from superpod.ubse.codec import Call
from superpod.ubse.errors import (
    Status,
    UbseStatusError,
    UbseTimeoutError,
    UbseUnreachableError,
)
from superpod.ubse.records import FdBorrow, Link, NodeInfo, NumaBorrow, NumaStat, Shm, UrmaDevice

DEFAULT_SOCKET = "/run/ubse/ubse.sock"

# All root processes of a host share eight requests in progress.
_MAX_IN_FLIGHT = 2
_BUSY_RETRY_DELAYS = (0.05, 0.2)
# A request that we gave up on can keep its place among those eight while the daemon waits for its
# master, which it does for 60 s. So a call that keeps timing out rests before it is sent again.
_RESTS = (0.0, 4.0, 16.0, 60.0)


class Writer(Protocol):
    def write(self, data: bytes, /) -> None: ...
    def close(self) -> None: ...


Connect = Callable[[], Awaitable[tuple[asyncio.StreamReader, Writer]]]


class _Rest(NamedTuple):
    timeouts: int = 0
    until: float = float("-inf")


class UbseClient:
    """The eight read-only calls of UBS Engine. Each raises a `UbseError` if it fails.

    `timeout` is the seconds allowed for one call, from the moment that it is sent.
    """

    def __init__(
        self,
        socket: str | os.PathLike[str] = DEFAULT_SOCKET,
        *,
        timeout: float = 5.0,
        connect: Connect | None = None,
    ) -> None:
        self._socket = os.fspath(socket)
        self._timeout = timeout
        self._connect = connect or functools.partial(asyncio.open_unix_connection, self._socket)
        self._in_flight = asyncio.Semaphore(_MAX_IN_FLIGHT)
        self._rests: dict[Call, _Rest] = {}

    async def local_node(self) -> NodeInfo:
        return codec.decode_local_node(await self._call(Call.LOCAL_NODE))

    async def node_list(self) -> list[NodeInfo]:
        """The UB domain, this node included. Empty means that no master can be reached."""
        return codec.decode_node_list(await self._call(Call.NODE_LIST))

    async def link_list(self) -> list[Link]:
        """The domain's working cables. Empty without a master, and in a Clos network."""
        return codec.decode_link_list(await self._call(Call.LINK_LIST))

    async def numa_stats(self, slot_id: int) -> list[NumaStat]:
        return codec.decode_numa_stats(await self._call(Call.NUMA_STATS, slot_id))

    async def numa_borrows(self) -> list[NumaBorrow]:
        return codec.decode_numa_borrows(await self._call(Call.NUMA_BORROWS))

    async def fd_borrows(self) -> list[FdBorrow]:
        return codec.decode_fd_borrows(await self._call(Call.FD_BORROWS))

    async def shm_list(self) -> list[Shm]:
        return codec.decode_shm_list(await self._call(Call.SHM_LIST))

    async def urma_devices(self) -> list[UrmaDevice]:
        return codec.decode_urma_devices(await self._call(Call.URMA_DEVICES))

    async def _call(self, call: Call, slot_id: int = 0) -> bytes:
        request = codec.encode_request(call, slot_id)
        clock = asyncio.get_running_loop().time
        late = f"UBS Engine did not answer within {self._timeout:g}s"
        if clock() < self._rests.get(call, _Rest()).until:
            raise UbseTimeoutError(late)
        try:
            async with self._in_flight, asyncio.timeout(self._timeout):
                timeouts = self._rests.pop(call, _Rest()).timeouts
                return await self._exchange_when_free(request)
        except TimeoutError:
            self._rests[call] = _Rest(
                timeouts + 1, clock() + _RESTS[min(timeouts, len(_RESTS) - 1)]
            )
            raise UbseTimeoutError(late) from None

    async def _exchange_when_free(self, request: bytes) -> bytes:
        for delay in _BUSY_RETRY_DELAYS:
            try:
                return await self._exchange(request)
            except UbseStatusError as error:
                if error.status != Status.BUSY:
                    raise
            await asyncio.sleep(delay)
        return await self._exchange(request)

    async def _exchange(self, request: bytes) -> bytes:
        try:
            reader, writer = await self._connect()
            try:
                # One write, as a stalled request blocks the daemon's other callers; and no
                # half-close, which makes it drop the request. It never closes first.
                writer.write(request)
                reply = codec.ReplyReader()
                while (body := reply.feed(await reader.read(1 << 16))) is None:
                    pass
                return body
            finally:
                writer.close()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else str(error)
            raise UbseUnreachableError(
                f"cannot reach UBS Engine at {self._socket}: {cause}"
            ) from error

"""Connections, deadlines and politeness around the codec."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable
from typing import Protocol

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
# A request that we gave up on keeps its place among those eight until the daemon is done with it.
# The daemon waits 60 s for its master.
_LONGEST_WAIT = 65.0


class Writer(Protocol):
    def write(self, data: bytes, /) -> None: ...
    def close(self) -> None: ...


Connect = Callable[[], Awaitable[tuple[asyncio.StreamReader, Writer]]]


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
        self._awaited = 0
        self._overdue: dict[asyncio.Task[bytes], Call] = {}
        self._freed = asyncio.Event()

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
        while call not in self._overdue.values():
            # Overdue requests count, but one place remains, so that they cannot fail the others.
            if self._awaited < max(1, _MAX_IN_FLIGHT - len(self._overdue)):
                exchange = await self._send(call, request)
                if exchange.done():
                    return exchange.result()
                break
            self._freed.clear()
            await self._freed.wait()
        raise UbseTimeoutError(f"UBS Engine did not answer within {self._timeout:g}s")

    async def _send(self, call: Call, request: bytes) -> asyncio.Task[bytes]:
        """Past the timeout the connection stays open, to tell us when the call may be repeated."""
        exchange = asyncio.create_task(self._exchange_when_free(request))
        self._awaited += 1
        try:
            await asyncio.wait([exchange], timeout=self._timeout)
        except asyncio.CancelledError:
            exchange.cancel()
            raise
        finally:
            self._awaited -= 1
            self._freed.set()
        if not exchange.done():
            self._overdue[exchange] = call
            limit = asyncio.get_running_loop().call_later(_LONGEST_WAIT, exchange.cancel)
            exchange.add_done_callback(functools.partial(self._no_longer_overdue, limit))
        return exchange

    def _no_longer_overdue(self, limit: asyncio.TimerHandle, exchange: asyncio.Task[bytes]) -> None:
        limit.cancel()
        del self._overdue[exchange]
        self._freed.set()
        if not exchange.cancelled():
            exchange.exception()  # nobody wants it any more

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

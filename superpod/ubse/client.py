"""Sends calls to UBS Engine's socket, with deadlines and a limit on requests in progress."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from superpod.ubse import codec, states
from superpod.ubse.codec import Call
from superpod.ubse.errors import (
    Status,
    UbseProtocolError,
    UbseStatusError,
    UbseTimeoutError,
    UbseUnreachableError,
)
from superpod.ubse.records import (
    Cable,
    ClusterNode,
    FdBorrow,
    Link,
    NodeInfo,
    NodeState,
    NumaBorrow,
    NumaStat,
    Shm,
    UrmaDevice,
)

DEFAULT_SOCKET = "/run/ubse/ubse.sock"

# All root processes of a host share eight requests in progress.
_MAX_IN_FLIGHT = 2
_BUSY_RETRY_DELAYS = (0.05, 0.2)
# A request that we gave up on keeps its place among those eight until the daemon is done with it.
# The daemon waits 60 s for its master.
_LONGEST_WAIT = 65.0
# After this long a standby has replaced a silent master, and answers fresh requests.
_REPEAT_AFTER = 8.0
_MOST_OVERDUE_OF_A_CALL = 2
_MOST_OVERDUE_FOR_A_REPEAT = 3


class Writer(Protocol):
    def write(self, data: bytes, /) -> None: ...
    def close(self) -> None: ...


Connect = Callable[[], Awaitable[tuple[asyncio.StreamReader, Writer]]]


@dataclass
class _Request:
    call: Call
    sent: float
    overtaken: bool = False
    """A later request of the same call has been answered, so this one no longer holds it back."""


class UbseClient:
    """Makes the read-only calls of UBS Engine. Each raises a `UbseError` if it fails.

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
        self._repeating = False
        self._overdue: dict[asyncio.Task[bytes], _Request] = {}
        self._freed = asyncio.Event()

    async def local_node(self) -> NodeInfo:
        return codec.decode_local_node(await self._call(Call.LOCAL_NODE))

    async def node_list(self) -> list[NodeInfo]:
        """List the nodes that the master has heard from, lost ones included.

        The list is empty without a master.
        """
        return codec.decode_node_list(await self._call(Call.NODE_LIST))

    async def link_list(self) -> list[Link]:
        """List the cables that either end last reported up.

        The list is empty without a master, and in a Clos network.
        """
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

    async def cluster_info(self) -> list[ClusterNode]:
        """List each slot of the UB domain, online or not. The list is empty without a master."""
        return states.decode_cluster_info(await self._call(Call.CLUSTER_INFO))

    async def cable_list(self) -> list[Cable]:
        """List the link list's cables that have an end online. A Clos network gives status 41."""
        return states.decode_cable_list(await self._call(Call.CABLE_LIST))

    async def node_state(self, slot_id: int | None = None) -> NodeState:
        """Return the state of that slot, or of this node."""
        return states.decode_node_state(await self._call(Call.NODE_STATE, slot_id))

    async def ai_mode(self) -> bool:
        """Tell whether the daemon runs in AI mode, in which every other call gives status 50."""
        try:
            await self._call(Call.NPU_PROBE)
        except UbseStatusError as error:
            if error.status not in (Status.SHORT_REQUEST, Status.NOT_READY):
                raise
            return error.status == Status.SHORT_REQUEST
        raise UbseProtocolError("UBS Engine accepted an empty NPU query, which it should refuse")

    async def _call(self, call: Call, slot_id: int | None = None) -> bytes:
        request = codec.encode_request(call, slot_id)
        while not (repeat := self._held_back(call)) or self._may_repeat(call):
            if self._has_place(repeat=repeat):
                exchange = await self._send(call, request, repeat=repeat)
                if exchange.done():
                    return exchange.result()
                break
            self._freed.clear()
            await self._freed.wait()
        raise UbseTimeoutError(f"UBS Engine did not answer within {self._timeout:g}s")

    def _held_back(self, call: Call) -> bool:
        """Tell whether an overdue request of the same call is still unanswered."""
        return any(late.call is call and not late.overtaken for late in self._overdue.values())

    def _may_repeat(self, call: Call) -> bool:
        """Tell whether an overdue call may be sent again, in case there is a new master."""
        sent = [late.sent for late in self._overdue.values() if late.call is call]
        return (
            len(sent) < _MOST_OVERDUE_OF_A_CALL
            and len(self._overdue) < _MOST_OVERDUE_FOR_A_REPEAT
            and max(sent) + _REPEAT_AFTER <= asyncio.get_running_loop().time()
        )

    def _has_place(self, *, repeat: bool) -> bool:
        """Tell whether another request may be sent now.

        Overdue requests count towards the limit, but one place always remains, and a repeat never
        takes it.
        """
        if repeat:
            return not self._repeating
        return self._awaited < max(1, _MAX_IN_FLIGHT - len(self._overdue) - self._repeating)

    async def _send(self, call: Call, request: bytes, *, repeat: bool) -> asyncio.Task[bytes]:
        """Send a request, and wait for its reply until the timeout.

        After that the connection stays open, so that we learn when the daemon is done with it.
        """
        loop = asyncio.get_running_loop()
        sent = _Request(call, loop.time())
        exchange = asyncio.create_task(self._exchange_when_free(request))
        self._occupy(repeat=repeat, taken=True)
        try:
            await asyncio.wait([exchange], timeout=self._timeout)
        except asyncio.CancelledError:
            exchange.cancel()
            raise
        finally:
            self._occupy(repeat=repeat, taken=False)
            self._freed.set()
        if exchange.done():
            self._answered(sent)
        else:
            self._overdue[exchange] = sent
            limit = loop.call_later(_LONGEST_WAIT, exchange.cancel)
            exchange.add_done_callback(functools.partial(self._no_longer_overdue, limit))
        return exchange

    def _occupy(self, *, repeat: bool, taken: bool) -> None:
        if repeat:
            self._repeating = taken
        else:
            self._awaited += 1 if taken else -1

    def _answered(self, request: _Request) -> None:
        for late in self._overdue.values():
            if late.call is request.call and late.sent + _REPEAT_AFTER <= request.sent:
                late.overtaken = True

    def _no_longer_overdue(self, limit: asyncio.TimerHandle, exchange: asyncio.Task[bytes]) -> None:
        limit.cancel()
        request = self._overdue.pop(exchange)
        self._freed.set()
        if not exchange.cancelled():
            exchange.exception()  # nobody wants it any more
            self._answered(request)

    async def _exchange_when_free(self, request: bytes) -> bytes:
        """Make one exchange, and repeat it briefly while the daemon says that it is busy."""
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

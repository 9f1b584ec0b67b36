"""Sends calls to UBS Engine's socket, with deadlines and a limit on requests in progress."""

import asyncio
import functools
import os
from dataclasses import dataclass

from superpod.runtime.environment import monotonic
from superpod.ubse import codec, states
from superpod.ubse.codec import Call
from superpod.ubse.errors import (
    Status,
    UbseError,
    UbseProtocolError,
    UbseStatusError,
    UbseTimeoutError,
)
from superpod.ubse.exchange import Connect, Exchange
from superpod.ubse.latest import Latest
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
# A request that we gave up on keeps its place among those eight until the daemon is done with it.
# The daemon waits 60 s for its master.
_LONGEST_WAIT = 65.0
# After this long a standby has replaced a silent master, and answers fresh requests.
_REPEAT_AFTER = 8.0
_MOST_OVERDUE_OF_A_CALL = 2
_MOST_OVERDUE_FOR_A_REPEAT = 3


@dataclass(slots=True)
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
        self._freed: asyncio.Event | None = None
        self._local_node = Latest(codec.decode_local_node)
        self._urma_devices = Latest(codec.decode_urma_devices)
        self._cluster_info = Latest(states.decode_cluster_info)
        self._cable_list = Latest(states.decode_cable_list)

    async def local_node(self) -> NodeInfo:
        return self._local_node(await self._call(Call.LOCAL_NODE))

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
        return list(self._urma_devices(await self._call(Call.URMA_DEVICES)))

    async def cluster_info(self) -> list[ClusterNode]:
        """List each slot of the UB domain, online or not. The list is empty without a master."""
        return list(self._cluster_info(await self._call(Call.CLUSTER_INFO)))

    async def cable_list(self) -> list[Cable]:
        """List the link list's cables that have an end online. A Clos network gives status 41."""
        return list(self._cable_list(await self._call(Call.CABLE_LIST)))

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
                if (body := await self._send(call, request, repeat=repeat)) is not None:
                    return body
                break
            self._freed = self._freed or asyncio.Event()
            await self._freed.wait()
        raise UbseTimeoutError(f"UBS Engine did not answer within {self._timeout:g}s")

    def _held_back(self, call: Call) -> bool:
        """Tell whether an overdue request of the same call is still unanswered."""
        overdue = self._overdue
        return bool(overdue) and any(r.call is call and not r.overtaken for r in overdue.values())

    def _may_repeat(self, call: Call) -> bool:
        """Tell whether an overdue call may be sent again, in case there is a new master."""
        sent = [late.sent for late in self._overdue.values() if late.call is call]
        return (
            len(sent) < _MOST_OVERDUE_OF_A_CALL
            and len(self._overdue) < _MOST_OVERDUE_FOR_A_REPEAT
            and max(sent) + _REPEAT_AFTER <= monotonic()
        )

    def _has_place(self, *, repeat: bool) -> bool:
        """Tell whether another request may be sent now.

        Overdue requests count towards the limit, but one place always remains, and a repeat never
        takes it.
        """
        if repeat:
            return not self._repeating
        return self._awaited < max(1, _MAX_IN_FLIGHT - len(self._overdue) - self._repeating)

    async def _send(self, call: Call, request: bytes, *, repeat: bool) -> bytes | None:
        """Send a request, and return its reply, or None after the timeout.

        After that the connection stays open, so that we learn when the daemon is done with it.
        """
        sent = _Request(call, monotonic())
        exchange = Exchange(self._connect, self._socket, request)
        self._occupy(repeat=repeat, taken=True)
        try:
            async with asyncio.timeout(self._timeout):
                body = await exchange.reply()
        except TimeoutError:
            late = self._leave_open(exchange, sent)
            # If this process was held up, the reply may have come together with the timeout.
            await asyncio.sleep(0)
            return late.result() if late.done() else None
        except UbseError:
            self._answered(sent)
            raise
        except asyncio.CancelledError:
            exchange.close()
            raise
        finally:
            self._occupy(repeat=repeat, taken=False)
            self._announce_place()
        self._answered(sent)
        return body

    def _leave_open(self, exchange: Exchange, sent: _Request) -> asyncio.Task[bytes]:
        late = asyncio.create_task(exchange.reply())
        self._overdue[late] = sent
        limit = asyncio.get_running_loop().call_later(_LONGEST_WAIT, late.cancel)
        late.add_done_callback(lambda _: exchange.close())
        late.add_done_callback(functools.partial(self._no_longer_overdue, limit))
        return late

    def _occupy(self, *, repeat: bool, taken: bool) -> None:
        if repeat:
            self._repeating = taken
        else:
            self._awaited += 1 if taken else -1

    def _announce_place(self) -> None:
        if self._freed:
            self._freed.set()
            self._freed = None

    def _answered(self, request: _Request) -> None:
        for late in self._overdue.values():
            if late.call is request.call and late.sent + _REPEAT_AFTER <= request.sent:
                late.overtaken = True

    def _no_longer_overdue(self, limit: asyncio.TimerHandle, exchange: asyncio.Task[bytes]) -> None:
        limit.cancel()
        request = self._overdue.pop(exchange)
        self._announce_place()
        if not exchange.cancelled():
            exchange.exception()  # nobody wants it any more
            self._answered(request)

"""The daemon's habits on a connection, and its faults."""

import asyncio
import contextlib
import errno
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from simulator.ubse import wire
from superpod.ubse import codec
from superpod.ubse.client import Writer
from superpod.ubse.codec import Call
from superpod.ubse.errors import Status, UbseStatusError

MOST_IN_PROGRESS = 8
_STALL_TIMEOUT = 5.0
_IDLE_TIMEOUT = 30.0
_WORK_TIME = 0.002


@dataclass(eq=False)
class EngineFault:
    """Applies to one call, or with `call` None to all."""

    call: Call | None = None
    status: int = 0
    delay: float = 0.0
    garbled: bool = False


class Engine:
    """All callers count as one user, as the root processes of a host do."""

    def __init__(self, answer: Callable[[Call, int], bytes]) -> None:
        self.answer = answer
        self.faults: list[EngineFault] = []
        self.running = True
        self.on_switch: Callable[[], None] = lambda: None
        self.requests = Counter[tuple[int, int]]()
        """By module and operation."""
        self.in_progress = 0
        self.most_in_progress = 0
        self._connections: dict[asyncio.Task[None], Writer] = {}

    def switch(self, *, running: bool) -> None:
        """Start or stop the daemon."""
        self.running = running
        if not running:
            for task, writer in list(self._connections.items()):
                task.cancel()
                writer.close()
        self.on_switch()

    def accept(self, reader: asyncio.StreamReader, writer: Writer) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._connections[task] = writer
        task.add_done_callback(self._connections.pop)

    async def connect(self) -> tuple[asyncio.StreamReader, Writer]:
        """A connection within this process, which works in virtual time."""
        if not self.running:
            raise OSError(errno.ECONNREFUSED, "the daemon is down")
        requests, replies = asyncio.StreamReader(), asyncio.StreamReader()
        self.accept(requests, _Pipe(replies))
        return replies, _Pipe(requests)

    async def _serve(self, reader: asyncio.StreamReader, writer: Writer) -> None:
        broken = (TimeoutError, asyncio.IncompleteReadError, ConnectionError)
        with contextlib.closing(writer), contextlib.suppress(*broken):
            async with asyncio.timeout(_STALL_TIMEOUT):
                header = await reader.readexactly(codec.REQUEST_HEADER.size)
                _, module, operation, length, request_id = codec.REQUEST_HEADER.unpack(header)
                if length > codec.MAX_BODY:
                    return
                body = await reader.readexactly(length)
            reply = await self._reply((module, operation), body, request_id)
            if reader.at_eof():
                # The daemon takes a half-close for a client that has gone.
                return
            writer.write(reply)
            # It is for the client to close. A second request gets no answer.
            async with asyncio.timeout(_IDLE_TIMEOUT):
                while await reader.read(1 << 16):
                    pass

    async def _reply(self, code: tuple[int, int], request: bytes, request_id: int) -> bytes:
        self.requests[code] += 1
        if self.in_progress >= MOST_IN_PROGRESS:
            return wire.reply(Status.BUSY, request_id=request_id)
        call = next((call for call in Call if call.value == code), None)
        faults = [fault for fault in self.faults if fault.call in (None, call)]
        # A request keeps its place until it is done, even if its client has left.
        self.in_progress += 1
        self.most_in_progress = max(self.most_in_progress, self.in_progress)
        try:
            await asyncio.sleep(max([_WORK_TIME, *(fault.delay for fault in faults)]))
        finally:
            self.in_progress -= 1
        try:
            body = self._body(call, request, faults)
        except UbseStatusError as error:
            return wire.reply(error.status, request_id=request_id)
        if len(body) > codec.MAX_BODY:
            return wire.reply(Status.REPLY_TOO_LARGE)
        return wire.reply(0, body, request_id)

    def _body(self, call: Call | None, request: bytes, faults: list[EngineFault]) -> bytes:
        if call is None:
            raise UbseStatusError(Status.NOT_READY)
        if status := next((fault.status for fault in faults if fault.status), 0):
            raise UbseStatusError(status)
        if call is Call.URMA_DEVICES and not request:
            raise UbseStatusError(Status.EMPTY_REQUEST)
        if call is Call.NUMA_STATS and len(request) < codec.U32.size:
            raise UbseStatusError(Status.SHORT_REQUEST)
        body = self.answer(call, int.from_bytes(request[: codec.U32.size], "little"))
        # There is no checksum, so only a cut is certain to be noticed.
        return body[: len(body) // 2] if any(fault.garbled for fault in faults) else body


class _Pipe:
    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self._closed = False

    def write(self, data: bytes) -> None:
        if not self._closed:
            self._reader.feed_data(data)

    def close(self) -> None:
        self._closed = True
        self._reader.feed_eof()

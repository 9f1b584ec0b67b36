"""Models how UBS Engine treats a connection: it takes one request, and has two timeouts.

This uses callbacks, because a task for each connection would cost far more.
"""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass

from superpod.runtime.environment import monotonic
from superpod.ubse.codec import MAX_BODY, REQUEST_HEADER

_STALL_TIMEOUT = 5.0
_IDLE_TIMEOUT = 30.0


class Pipe:
    """Carries replies to a client in this process, at far less cost than a `StreamReader`."""

    __slots__ = ("_arrival", "_closed", "_data")

    def __init__(self) -> None:
        self._data = b""
        self._closed = False
        self._arrival: asyncio.Future[None] | None = None

    def write(self, data: bytes) -> None:
        self._data += data
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def close(self) -> None:
        self._closed = True
        self.write(b"")

    async def read(self, most: int) -> bytes:
        if not (self._data or self._closed):
            self._arrival = asyncio.Future()
            await self._arrival
        data, self._data = self._data[:most], self._data[most:]
        return data


@dataclass(eq=False, slots=True)
class Session:
    """Stands for one connection. The client calls `write` and `close`."""

    owner: "Sessions"
    send: Callable[[bytes], None]
    hang_up: Callable[[], None]
    received: bytes | None = b""
    """This becomes None once the request is whole, because a second request gets no answer."""

    def write(self, data: bytes) -> None:
        if self.received is None:
            return
        self.received = received = self.received + data
        if len(received) < REQUEST_HEADER.size:
            return
        _, module, operation, length, request_id = REQUEST_HEADER.unpack_from(received)
        body = received[REQUEST_HEADER.size :]
        if length > MAX_BODY:
            self.close()
        elif len(body) >= length:
            self.received = None
            self.owner.deadlines[self] = math.inf
            self.owner.on_request(self, (module, operation), body[:length], request_id)

    def reply(self, data: bytes) -> None:
        """Send the reply, and leave it to the client to close the connection."""
        if self in self.owner.deadlines:
            self.send(data)
            self.owner.expire(self, _IDLE_TIMEOUT)

    def close(self) -> None:
        """Close the connection. The daemon also takes a half-close for a client that has gone."""
        self.received = None
        if self.owner.deadlines.pop(self, None) is not None:
            self.hang_up()


class Sessions:
    """Tracks the open connections, whose timeouts share one timer."""

    def __init__(self, on_request: Callable[[Session, tuple[int, int], bytes, int], None]) -> None:
        self.on_request = on_request
        self.deadlines: dict[Session, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf

    def open(self, send: Callable[[bytes], None], hang_up: Callable[[], None]) -> Session:
        session = Session(self, send, hang_up)
        self.expire(session, _STALL_TIMEOUT)
        return session

    def expire(self, session: Session, after: float) -> None:
        self.deadlines[session] = deadline = monotonic() + after
        if deadline < self._due:
            self._wake_at(deadline)

    def drop_all(self) -> None:
        for session in list(self.deadlines):
            session.close()

    def _wake_at(self, due: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._due = asyncio.get_running_loop().call_at(due, self._sweep), due

    def _sweep(self) -> None:
        due, self._timer, self._due = self._due, None, math.inf
        for session, deadline in list(self.deadlines.items()):
            if deadline <= due:
                session.close()
        if (due := min(self.deadlines.values(), default=math.inf)) < self._due:
            self._wake_at(due)

"""Sends one request to UBS Engine on a connection of its own, and reads the reply."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Protocol

from superpod.ubse.codec import ReplyReader
from superpod.ubse.errors import Status, UbseStatusError, UbseUnreachableError

_BUSY_RETRY_DELAYS = (0.05, 0.2)


class Reader(Protocol):
    async def read(self, most: int, /) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes, /) -> None: ...
    def close(self) -> None: ...


Connect = Callable[[], Awaitable[tuple[Reader, Writer]]]


class Exchange:
    """A cancelled `reply` leaves the connection open until `close`, and can be called again."""

    def __init__(self, connect: Connect, socket: str, request: bytes) -> None:
        self._connect = connect
        self._socket = socket
        self._request = request
        self._delays = iter(_BUSY_RETRY_DELAYS)
        self._open: tuple[Reader, Writer, ReplyReader] | None = None

    async def reply(self) -> bytes:
        """Return the reply's body. The request is repeated briefly while the daemon is busy."""
        while True:
            try:
                if self._open is None:
                    reader, writer = await self._connect()
                    self._open = reader, writer, ReplyReader()
                    # One write, as a stalled request blocks the daemon's other callers; and no
                    # half-close, which makes it drop the request. It never closes first.
                    writer.write(self._request)
                reader, _, reply = self._open
                while (body := reply.feed(await reader.read(1 << 16))) is None:
                    pass
            except Exception as error:
                self.close()
                await asyncio.sleep(self._delay_after(error))
            else:
                self.close()
                return body

    def close(self) -> None:
        if self._open:
            self._open[1].close()
            self._open = None

    def _delay_after(self, error: Exception) -> float:
        """Return the pause before the next attempt, or raise if there is to be none."""
        if isinstance(error, OSError):
            cause = os.strerror(error.errno) if error.errno else str(error)
            message = f"cannot reach UBS Engine at {self._socket}: {cause}"
            raise UbseUnreachableError(message) from error
        busy = isinstance(error, UbseStatusError) and error.status == Status.BUSY
        if busy and (delay := next(self._delays, None)):
            return delay
        raise error

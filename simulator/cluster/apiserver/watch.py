"""Models one open watch, which can lag, expire, be reset or fall silent."""

import asyncio
from typing import Self

from superpod.kube.transport import ApiError
from superpod.runtime.environment import monotonic


class Watch:
    """Yields the bytes of its events to the client."""

    def __init__(self, client: str, plural: str) -> None:
        self.client = client
        self.plural = plural
        self.lag = 0.0
        """Each event takes this many seconds to arrive."""
        self.expired = False
        """This is set if the watch asked for a version that is too old."""
        self.silent = False
        """This is set if the connection is dead, and neither end has noticed."""
        # There are four watches for each node, and an `asyncio.Queue` takes 3 KB.
        self._unread: list[tuple[float, bytes | ApiError | None]] = []
        self._arrival: asyncio.Future[None] | None = None

    def send(self, line: bytes) -> None:
        self._put(line)

    def end(self) -> None:
        self._put(None)

    def reset(self) -> None:
        self._put(ApiError("no connection to the API server: Connection reset by peer"))

    def _put(self, item: bytes | ApiError | None) -> None:
        if not self.silent:
            self._unread.append((monotonic() + self.lag, item))
            if self._arrival and not self._arrival.done():
                self._arrival.set_result(None)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if not self._unread:
            self._arrival = asyncio.Future()
            await self._arrival
        due, item = self._unread.pop(0)
        if (wait := due - monotonic()) > 0:
            await asyncio.sleep(wait)
        if item is None:
            raise StopAsyncIteration
        if isinstance(item, ApiError):
            raise item
        return item

"""Models one open watch, which can lag, expire, be reset or fall silent."""

import asyncio
from collections.abc import AsyncIterator

from superpod.kube.transport import ApiError
from superpod.runtime.environment import monotonic


class Watch:
    def __init__(self, client: str, plural: str) -> None:
        self.client = client
        self.plural = plural
        self.lag = 0.0
        """Each event takes this many seconds to arrive."""
        self.expired = False
        """This is set if the watch asked for a version that is too old."""
        self.silent = False
        """This is set if the connection is dead, and neither end has noticed."""
        self._queue: asyncio.Queue[tuple[float, bytes | ApiError | None]] = asyncio.Queue()

    def send(self, line: bytes) -> None:
        self._put(line)

    def end(self) -> None:
        self._put(None)

    def reset(self) -> None:
        self._put(ApiError("no connection to the API server: Connection reset by peer"))

    def _put(self, item: bytes | ApiError | None) -> None:
        if not self.silent:
            self._queue.put_nowait((monotonic() + self.lag, item))

    async def chunks(self) -> AsyncIterator[bytes]:
        while True:
            due, item = await self._queue.get()
            if due > monotonic():
                await asyncio.sleep(due - monotonic())
            if item is None:
                return
            if isinstance(item, ApiError):
                raise item
            yield item

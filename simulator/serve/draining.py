"""Stops a daemon only between two writes.

A write that was cut off could land after the clean-up.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from superpod.kube.transport import Request, Response, Transport


class DrainingTransport:
    def __init__(self, inner: Transport) -> None:
        self._inner = inner
        self._writing = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        turn = contextlib.nullcontext() if request.method == "GET" else self._writing
        async with turn, self._inner.send(request) as response:
            yield response

    async def run(self, work: Coroutine[Any, Any, None]) -> None:
        """When cancelled, let the write under way end first."""
        task = asyncio.create_task(work)
        try:
            await asyncio.shield(task)
        finally:
            async with self._writing:
                task.cancel()
                await asyncio.wait([task])

"""Lets a process outlive the loss of its Lease, where nothing may be there to restart it."""

import asyncio
import gc
import logging
from collections.abc import Callable

from superpod.kube.lease import LeaseLostError
from superpod.runtime.daemon import Daemon
from superpod.runtime.logs import first_cause

log = logging.getLogger(__name__)


class Rejoining:
    """Replaces a deposed daemon with a new one, which keeps nothing that the leader knew."""

    def __init__(self, build: Callable[[], Daemon]) -> None:
        self._build = build
        self._daemon = build()

    async def run(self) -> None:
        while True:
            try:
                # In Python 3.11, a TaskGroup that fails leaves its task marked as cancelled. That
                # must not be this task, where the mark means that a signal has come.
                await asyncio.create_task(self._daemon.run())
            except* LeaseLostError as lost:
                log.warning("standing by: %s", first_cause(lost))
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
            self._daemon = self._build()
            # The old caches are in reference cycles, and would stay while the new ones fill. The
            # event loop holds on to the failed task until this one has yielded.
            await asyncio.sleep(0)
            gc.collect()

    async def metrics(self) -> bytes:
        return await self._daemon.metrics()

    def why_not_ready(self) -> str | None:
        return self._daemon.why_not_ready()

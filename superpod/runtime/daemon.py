"""The life of a daemon process."""

import asyncio
import logging
import signal
import socket
from collections.abc import Coroutine
from typing import Any, Protocol

from superpod.runtime.server import Endpoints, serve

log = logging.getLogger(__name__)


class Daemon(Endpoints, Protocol):
    async def run(self) -> None:
        """Work until cancelled."""


async def run_with_server(daemon: Daemon, listener: socket.socket | None) -> None:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(daemon.run())
        if listener:
            tasks.create_task(serve(listener, daemon))


async def until_signalled(work: Coroutine[Any, Any, None]) -> None:
    """Run the work, and cancel it once on SIGTERM or SIGINT so that it can clean up."""
    task = asyncio.create_task(work)

    def stop(number: signal.Signals) -> None:
        if not task.cancelling():
            log.info("stopping on %s", number.name)
            task.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()

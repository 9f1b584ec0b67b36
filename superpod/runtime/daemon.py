"""Defines what a daemon is, and runs one as a process with its health and metrics server."""

import asyncio
import logging
import socket
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from superpod.runtime import logs
from superpod.runtime.errors import CannotRunError, UsageError
from superpod.runtime.server import Endpoints, bind, serve
from superpod.runtime.settings import Address
from superpod.runtime.signals import until_signalled

log = logging.getLogger(__name__)


class Daemon(Endpoints, Protocol):
    async def run(self) -> None:
        """Work until cancelled, or until the work is done."""


async def run_with_server(daemon: Daemon, listener: socket.socket | None) -> None:
    async with asyncio.TaskGroup() as tasks:
        server = tasks.create_task(serve(listener, daemon)) if listener else None
        await daemon.run()
        if server:
            server.cancel()


def run_process(
    opened: AbstractAsyncContextManager[Daemon], listen: Address | None, log_level: str
) -> int:
    """Run until a signal comes or the daemon is done, and return the exit status."""

    async def work() -> None:
        listener = bind(listen) if listen else None
        async with opened as daemon:
            if listener:
                log.info("listening on %s", Address(*listener.getsockname()[:2]))
            await run_with_server(daemon, listener)

    logs.configure(log_level)
    try:
        asyncio.run(until_signalled(work()))
    except Exception as error:
        if isinstance(cause := logs.first_cause(error), UsageError):
            raise cause from None
        log.error("exiting: %s", cause, exc_info=not isinstance(cause, CannotRunError | OSError))
        return 1
    return 0

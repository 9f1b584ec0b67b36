"""This module runs a daemon that does not talk to the API server as a process."""

import asyncio
import logging
from collections.abc import Callable

from superpod import __version__
from superpod.runtime import logs
from superpod.runtime.daemon import Daemon
from superpod.runtime.server import bind, serve
from superpod.runtime.settings import Address, UsageError
from superpod.runtime.signals import until_signalled

log = logging.getLogger(__name__)


class CannotRunError(Exception):
    """The daemon must not go on, for a reason that needs no traceback."""


def run_daemon(name: str, build: Callable[[], Daemon], listen: Address | None, level: str) -> int:
    """Run until a signal comes or the daemon is done, and return the exit status."""

    async def work() -> None:
        daemon = build()
        listener = bind(listen) if listen else None
        log.info("superpod cpupin %s %s starts", name, __version__)
        async with asyncio.TaskGroup() as tasks:
            if listener:
                log.info("listening on %s", Address(*listener.getsockname()[:2]))
                endpoints = tasks.create_task(serve(listener, daemon))
            await daemon.run()
            if listener:
                endpoints.cancel()

    logs.configure(level)
    try:
        asyncio.run(until_signalled(work()))
    except Exception as error:
        if isinstance(cause := logs.first_cause(error), UsageError):
            raise cause from None
        log.error("exiting: %s", cause, exc_info=not isinstance(cause, CannotRunError | OSError))
        return 1
    return 0

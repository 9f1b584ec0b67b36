"""Ends a process cleanly on SIGTERM and SIGINT, whenever they come."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from typing import Any

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def hold_signals() -> None:
    """Keep the signals pending until `until_signalled` runs.

    A container's PID 1 would otherwise lose them.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)


async def until_signalled(work: Coroutine[Any, Any, None], *more: signal.Signals) -> None:
    """Run the work, and cancel it once on a signal so that it can clean up."""
    task = asyncio.create_task(work)

    def stop(number: signal.Signals) -> None:
        if not task.cancelling():
            log.info("stopping on %s", number.name)
            task.cancel()

    loop = asyncio.get_running_loop()
    for number in (*_SIGNALS, *more):
        loop.add_signal_handler(number, stop, number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    await asyncio.wait([task])
    hold_signals()
    # That holds them only for this thread, and a closing loop would restore their default action.
    for number in _SIGNALS:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_IGN)
    if not task.cancelled():
        task.result()

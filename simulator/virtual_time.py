"""Virtual time: the event loop jumps to its next timer instead of waiting for it."""

import asyncio
import gc
import selectors
from collections.abc import Coroutine
from datetime import UTC, datetime
from random import Random
from typing import Any, TypeVar, cast

import looptime

from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.loop import run as run_for_result

T = TypeVar("T")

EPOCH = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
"""What the wall clock shows when a simulation starts."""


def new_loop() -> asyncio.AbstractEventLoop:
    selector = selectors.DefaultSelector()
    loop: Any = looptime.make_event_loop_class(asyncio.SelectorEventLoop)(selector)
    loop.setup_looptime(start=0, noop_cycles=0)
    jump = selector.select

    def select(timeout: float | None = None) -> Any:
        """Asks looptime only when nothing is ready. It moves the clock at the second asking."""
        if timeout == 0:
            return []
        before = loop.time()
        return jump(timeout) or (jump(timeout) if loop.time() == before else [])

    selector.select = select  # type: ignore[method-assign]
    return cast(asyncio.AbstractEventLoop, loop)


def run(work: Coroutine[Any, Any, T]) -> T:
    """The work must do no real I/O, which virtual time would not wait for."""
    thresholds = gc.get_threshold()
    # Thousands of daemons live for the whole run, and the collector would walk them all the time.
    gc.set_threshold(100_000, 20)
    try:
        return run_for_result(work, new_loop)
    finally:
        gc.set_threshold(*thresholds)


def environment(seed: int | str) -> Environment:
    return Environment(now=lambda: EPOCH + monotonic(), random=Random(seed))

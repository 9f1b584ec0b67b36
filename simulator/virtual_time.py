"""Provides an event loop that jumps to its next timer instead of waiting for it.

It does not wait for threads or for real I/O.
"""

import asyncio
import gc
import selectors
from collections.abc import Coroutine
from datetime import UTC, datetime
from random import Random
from typing import Any, TypeVar

from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.loop import run as run_for_result

T = TypeVar("T")

EPOCH = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
"""The wall clock shows this time when a simulation starts."""


class _Clock(selectors.DefaultSelector):
    """A loop sleeps by calling its selector with a timeout. This one moves a clock instead."""

    now = 0.0
    _microseconds = 0
    """Time is added up in whole numbers, so that rounding errors cannot build up."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return []
        ready = super().select(None if timeout is None else 0)
        if timeout and not ready:
            self._microseconds += round(timeout * 1_000_000) + (timeout < 1e-6)
            self.now = self._microseconds / 1_000_000
        return ready


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._virtual_clock = _Clock()
        super().__init__(self._virtual_clock)

    def time(self) -> float:
        return self._virtual_clock.now


def new_loop() -> asyncio.AbstractEventLoop:
    return _Loop()


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run the work in virtual time. It must do no real I/O, which that would not wait for."""
    thresholds = gc.get_threshold()
    # Thousands of daemons live for the whole run, and the collector would walk them all the time.
    gc.set_threshold(100_000, 20)
    try:
        return run_for_result(work, new_loop)
    finally:
        gc.set_threshold(*thresholds)


def environment(seed: int | str) -> Environment:
    return Environment(now=lambda: EPOCH + monotonic(), random=Random(seed))

"""Provides an event loop that jumps to its next timer instead of waiting for it.

It does not wait for threads or for real I/O. Timers for the same time fire in the order in which
they were set. A run makes millions of callbacks, and asyncio's own handles would take a third of
its time, so the loop has lighter ones.
"""

import asyncio
import gc
import heapq
import itertools
import math
import selectors
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context, copy_context
from datetime import UTC, datetime
from random import Random
from typing import Any, TypeVar

import msgspec

from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.loop import run as run_for_result

T = TypeVar("T")

EPOCH = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
"""The wall clock shows this time when a simulation starts."""

_RESOLUTION = 1e-9
_LONGEST_JUMP = 86400.0
_JUMPS_BETWEEN_POLLS = 64


class _Handle(msgspec.Struct, eq=False):
    """Stands in for `asyncio.TimerHandle`. The loop's other handles have the same first fields."""

    _callback: Callable[..., object] | None
    _args: tuple[object, ...]
    _context: Context
    _when: float = 0.0

    def cancel(self) -> None:
        self._callback, self._args = None, ()

    def cancelled(self) -> bool:
        return self._callback is None

    def when(self) -> float:
        return self._when


class _Loop(asyncio.SelectorEventLoop):
    _ready: deque[_Handle]
    _selector: selectors.BaseSelector
    _stopping: bool
    _process_events: Callable[[list[tuple[selectors.SelectorKey, int]]], None]

    def __init__(self) -> None:
        self._now = 0.0
        self._timers: list[tuple[float, int, _Handle]] = []
        self._order = itertools.count()
        self._jumps = 0
        self._purge_at = 0
        super().__init__()
        self._sockets = self._selector.get_map()

    def time(self) -> float:
        return self._now

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: object, context: Context | None = None
    ) -> _Handle:
        handle = _Handle(callback, args, copy_context() if context is None else context)
        self._ready.append(handle)
        return handle

    def call_later(  # type: ignore[override]
        self,
        delay: float,
        callback: Callable[..., object],
        *args: object,
        context: Context | None = None,
    ) -> _Handle:
        return self.call_at(self._now + delay, callback, *args, context=context)

    def call_at(  # type: ignore[override]
        self,
        when: float,
        callback: Callable[..., object],
        *args: object,
        context: Context | None = None,
    ) -> _Handle:
        handle = _Handle(callback, args, copy_context() if context is None else context, when)
        heapq.heappush(self._timers, (when, next(self._order), handle))
        return handle

    def _run_once(self) -> None:
        ready, timers = self._ready, self._timers
        if not ready and not self._stopping:
            self._jump()
        due = self._now + _RESOLUTION
        while timers and timers[0][0] <= due:
            ready.append(heapq.heappop(timers)[2])
        for _ in range(len(ready)):
            handle = ready.popleft()
            if (callback := handle._callback) is not None:
                try:
                    handle._context.run(callback, *handle._args)
                except (Exception, asyncio.CancelledError) as error:
                    message = f"Exception in callback {callback!r}"
                    self.call_exception_handler({"message": message, "exception": error})

    def _jump(self) -> None:
        """Move the clock to the next timer. Without one, wait for a signal or a thread."""
        timers = self._timers
        if len(timers) > self._purge_at:
            timers[:] = [timer for timer in timers if timer[2]._callback is not None]
            heapq.heapify(timers)
            self._purge_at = 2 * len(timers) + 100
        while timers and timers[0][2]._callback is None:
            heapq.heappop(timers)
        self._jumps += 1
        # The loop always has one socket, which signals and threads wake it with.
        if not timers or self._jumps % _JUMPS_BETWEEN_POLLS == 0 or len(self._sockets) > 1:
            self._process_events(self._selector.select(0 if timers else None))
        if timers and not self._ready and (when := timers[0][0]) > self._now:
            # The clock shows whole microseconds, so that rounding errors cannot build up.
            when = min(when, self._now + _LONGEST_JUMP)
            micros = math.ceil((when - _RESOLUTION) * 1e6)
            self._now = (micros + (micros / 1e6 + _RESOLUTION < when)) / 1e6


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

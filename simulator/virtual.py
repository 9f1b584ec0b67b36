"""Virtual time: the event loop jumps to its next timer instead of waiting for it."""

import asyncio
from collections.abc import Coroutine
from datetime import UTC, datetime
from random import Random
from typing import Any, TypeVar

import looptime

from superpod.runtime.environment import Environment, monotonic

T = TypeVar("T")

EPOCH = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
"""What the wall clock shows when a simulation starts."""


def new_loop() -> asyncio.AbstractEventLoop:
    return looptime.new_event_loop(start=0, noop_cycles=0)


def run(work: Coroutine[Any, Any, T]) -> T:
    """The work must do no real I/O, which virtual time would not wait for."""
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(work)


def environment(seed: int | str) -> Environment:
    return Environment(now=lambda: EPOCH + monotonic(), random=Random(seed))

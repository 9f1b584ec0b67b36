"""Runs a coroutine on a new event loop, and returns its result."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run(
    work: Coroutine[Any, Any, T], new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None
) -> T:
    """Use this in place of `asyncio.run` wherever the work returns a value.

    When `asyncio.run` of Python 3.11 restores the SIGINT handler, it builds the whole `repr()` of
    the main task's result. So the result leaves the loop by another way.
    """
    results: list[T] = []

    async def main() -> None:
        results.append(await work)

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())
    return results.pop()

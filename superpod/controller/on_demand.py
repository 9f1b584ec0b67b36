"""Runs a task only while the controller's choices call for it."""

import asyncio
from collections.abc import Callable

from superpod.controller.caches import Caches
from superpod.kube.manager import Task


async def run_on_demand(task: Task, wanted: Callable[[], bool], caches: Caches) -> None:
    """Start the task whenever `wanted` turns true, and cancel it when that turns false."""
    config, changed = caches.choices.informer, asyncio.Event()

    def wake(*_: object) -> None:
        changed.set()

    async def until(condition: Callable[[], bool]) -> None:
        while not condition():
            changed.clear()
            await changed.wait()

    # Where no choice is stored, a HyperNode of ours stands for linkage.
    with config.observed(wake, wake), caches.hypernodes.observed(wake):
        while True:
            await until(wanted)
            # Tens of thousands of Pods would slow the lists that a starting controller waits for.
            for informer in (caches.nodes, caches.reports):
                await informer.wait_for_first_attempt()
            async with asyncio.TaskGroup() as tasks:
                running = tasks.create_task(task())
                # A choice that cannot be read for a moment is no reason to list everything again.
                await until(lambda: config.current and not wanted())
                running.cancel()

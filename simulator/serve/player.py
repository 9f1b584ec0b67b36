"""Plays a timeline against the wall clock."""

import asyncio
import contextlib
import functools
import logging
import resource

from simulator.run.describe import describe
from simulator.scenario.event_queue import EventQueue, StepEvent
from simulator.scenario.model import Scenario
from simulator.scenario.steps.base import Step
from simulator.scenario.steps.fabric import AddNode
from simulator.scenario.target import Scope
from simulator.serve.sockets import SocketTarget
from superpod.runtime.environment import monotonic

log = logging.getLogger(__name__)

_WHY_NOT = {
    Scope.NODES: "it needs --kubeconfig",
    Scope.CONTROL_PLANE: "only `run` may break the control plane, or edit what it did not make",
}


async def serve(scenario: Scenario, target: SocketTarget, *, once: bool) -> None:
    """Serve until cancelled, or with `once` until the timeline ends."""
    names = [node.name for *_, nodes in scenario.domains() for node in nodes]
    names += [step.node for step in scenario.timeline if isinstance(step, AddNode)]
    allow_many_sockets()
    await target.prepare(list(dict.fromkeys(names)))
    try:
        async with asyncio.TaskGroup() as tasks:
            background = tasks.create_task(target.run())
            await _play(scenario, target)
            if once:
                background.cancel()
    finally:
        # The first signal may come while the end of the timeline is being cleaned up.
        closing = asyncio.create_task(target.close())
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.shield(closing)
        await closing


async def _play(scenario: Scenario, target: SocketTarget) -> None:
    queue = EventQueue(target, functools.partial(log_event, target.scope))
    for at, step in scenario.timed_steps():
        queue.add(at, step)
    target.build()
    # The steps at 0 come first, so that no client gets an answer from before them.
    queue.advance(0)
    await target.catch_up()
    log.info("serving %d nodes under %s", len(target.fabric.servers), target.folder)
    started = monotonic()
    while (due := queue.next_at) is not None:
        await asyncio.sleep(started + due - monotonic())
        queue.advance(due)
        await target.catch_up()
    await asyncio.sleep(started + scenario.end - monotonic())
    queue.end_transient_faults(scenario.end)
    await target.catch_up()
    log.info("the timeline has ended")


def log_event(scope: Scope, event: StepEvent, why_not: str | None) -> None:
    if why_not:
        cause = _WHY_NOT[event.step.needs] if event.step.needs > scope else why_not
        log.warning("skipping %s: %s", describe(event.step), cause)
    elif event.text:
        log.info("step: %s", event.text)
    elif type(event.step) is not Step:
        log.info("%s: %s", "step" if event.starts else "end", describe(event.step))


def allow_many_sockets() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

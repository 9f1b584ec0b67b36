"""The timeline against the wall clock."""

import asyncio
import contextlib
import functools
import logging
import resource

from simulator.agenda import Agenda, Cue
from simulator.run.describe import describe
from simulator.scenario.steps.base import Reach, Step
from simulator.scenario.steps.fabric import AddNode
from simulator.serve.sockets import SocketStage
from superpod.runtime.environment import monotonic

log = logging.getLogger(__name__)

_WHY_NOT = {
    Reach.NODES: "it needs --kubeconfig",
    Reach.CONTROL_PLANE: "only `run` may break the control plane, or edit what it did not make",
}


async def serve(stage: SocketStage, *, once: bool) -> None:
    """Until cancelled, or with `once` until the timeline ends."""
    scenario = stage.scenario
    names = [node.name for *_, nodes in scenario.domains() for node in nodes]
    names += [step.node for step in scenario.timeline if isinstance(step, AddNode)]
    _allow_many_sockets()
    await stage.prepare(list(dict.fromkeys(names)))
    try:
        async with asyncio.TaskGroup() as tasks:
            background = tasks.create_task(stage.run())
            await _play(stage)
            if once:
                background.cancel()
    finally:
        # The first signal may come while the end of the timeline is being cleaned up.
        closing = asyncio.create_task(stage.close())
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.shield(closing)
        await closing


async def _play(stage: SocketStage) -> None:
    scenario, agenda = stage.scenario, Agenda(stage, functools.partial(_log_cue, stage.reach))
    for at, step in scenario.timed_steps():
        agenda.add(at, step)
    stage.build()
    # So that no client gets an answer from before the steps at 0.
    agenda.advance(0)
    await stage.catch_up()
    log.info("serving %d nodes under %s", len(stage.fabric.servers), stage.folder)
    started = monotonic()
    while (due := agenda.next_at) is not None:
        await asyncio.sleep(started + due - monotonic())
        agenda.advance(due)
        await stage.catch_up()
    await asyncio.sleep(started + scenario.end - monotonic())
    agenda.end_transient_faults(scenario.end)
    await stage.catch_up()
    log.info("the timeline has ended")


def _log_cue(reach: Reach, cue: Cue, why_not: str | None) -> None:
    if why_not:
        cause = _WHY_NOT[cue.step.needs] if cue.step.needs > reach else why_not
        log.warning("skipping %s: %s", describe(cue.step), cause)
    elif type(cue.step) is not Step:
        log.info("%s: %s", "step" if cue.starts else "end", describe(cue.step))


def _allow_many_sockets() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

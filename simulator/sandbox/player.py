"""Plays a timeline against the wall clock, and takes further steps while it runs."""

import asyncio
import contextlib
import logging
from typing import cast

from simulator.run.describe import describe
from simulator.scenario.errors import ScenarioError
from simulator.scenario.event_queue import EventQueue, StepEvent
from simulator.scenario.model import TAIL, Scenario
from simulator.scenario.steps.base import Step
from simulator.scenario.target import NoEffectError
from simulator.serve.cluster import ClusterError
from simulator.serve.player import log_event
from simulator.serve.sockets import Action, SocketTarget
from superpod.kube.transport import ApiError
from superpod.runtime.environment import monotonic
from superpod.runtime.errors import UsageError

log = logging.getLogger(__name__)


class Player:
    def __init__(self, scenario: Scenario, target: SocketTarget, tasks: asyncio.TaskGroup) -> None:
        self._target = target
        self._tasks = tasks
        self._queue = EventQueue(target, self._on_event)
        self._end: float | None = scenario.end
        """At this time the faults of daemons and of the API server end, if they have no `for`."""
        self._started = monotonic()
        self._added = asyncio.Event()
        self._turn = asyncio.Lock()
        self._skipped: str | None = None
        for at, step in scenario.timed_steps():
            self._queue.add(at, step)

    async def run(self) -> None:
        """Play until cancelled."""
        while True:
            self._advance(self._now())
            self._added.clear()
            due = min(
                (at for at in (self._queue.next_at, self._end) if at is not None), default=None
            )
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if due is None else due - self._now()):
                    await self._added.wait()

    def do(self, step: Step) -> "asyncio.Task[str | None]":
        """Apply the step now, or raise `ScenarioError` or `NoEffectError`.

        The task ends once the cluster shows the step, and gives the cause if it does not.
        """
        self._advance(now := self._now())
        self._skipped = None
        self._queue.add(now, step)
        self._queue.advance(now)
        if self._skipped:
            raise NoEffectError(self._skipped)
        if step.transient and step.lasts is None:
            self._end = max(self._end or 0, now + TAIL)
        self._added.set()
        return self._catch_up()

    def _now(self) -> float:
        return monotonic() - self._started

    def _advance(self, now: float) -> None:
        while (due := self._queue.next_at) is not None and due <= now:
            try:
                self._queue.advance(due)
            # The scenario was checked without the steps that have been added since.
            except ScenarioError as error:
                log.warning("skipping %s: %s", describe(cast(Step, error.subject)), error)
        if self._end is not None and self._end <= now:
            self._end = None
            self._queue.end_transient_faults(now)
        self._catch_up()

    def _catch_up(self) -> "asyncio.Task[str | None]":
        """Do the I/O that the steps call for, in order. The timeline does not wait for it."""
        return self._tasks.create_task(self._perform(self._target.take_pending()))

    async def _perform(self, actions: list[Action]) -> str | None:
        failure = None
        async with self._turn if actions else contextlib.nullcontext():
            while actions:
                try:
                    await actions.pop(0)()
                except (ApiError, ClusterError, NoEffectError, UsageError) as error:
                    log.warning("a step has failed: %s", error)
                    failure = failure or str(error)
                # An action may queue others. Those of a step are taken as soon as it is applied.
                actions += self._target.take_pending()
        return failure

    def _on_event(self, event: StepEvent, why_not: str | None) -> None:
        self._skipped = self._skipped or why_not
        log_event(self._target.scope, event, why_not)

"""Applies the steps of a timeline in the order of time, and undoes each when its time is up."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from simulator.hardware.fabric import FabricError
from simulator.scenario.errors import ScenarioError
from simulator.scenario.steps.base import Step
from simulator.scenario.target import NoEffectError, Target


@dataclass(frozen=True, order=True)
class StepEvent:
    """Stands for the start of a step, or with `undo` for its end. At one moment, ends go first."""

    at: float
    starts: bool
    number: int
    step: Step = field(compare=False)
    undo: Callable[[], None] | None = field(compare=False, default=None)
    stage: int = 0
    text: str = ""
    """If the event is one of the step's stages, this says what happens, and `undo` does it."""


class EventQueue:
    def __init__(
        self, target: Target, on_event: Callable[[StepEvent, str | None], None] = lambda *_: None
    ) -> None:
        """`on_event` is called after each event, with the reason if its step was skipped."""
        self._target = target
        self._on_event = on_event
        self._events: list[StepEvent] = []
        self._open_ended: list[StepEvent] = []
        self._numbers = itertools.count()

    @property
    def next_at(self) -> float | None:
        return self._events[0].at if self._events else None

    @property
    def has_transient_fault(self) -> bool:
        """Tell whether a fault of a daemon or of the API server is in force."""
        return any(e.undo and e.step.transient for e in (*self._events, *self._open_ended))

    def add(self, at: float, step: Step) -> None:
        heapq.heappush(self._events, StepEvent(at, True, next(self._numbers), step))

    def advance(self, to: float) -> None:
        """Apply all events up to this time. Raise `ScenarioError` for an impossible step."""
        while self._events and self._events[0].at <= to:
            event = heapq.heappop(self._events)
            if event.starts:
                self._start(event)
            else:
                self._end(event)

    def end_transient_faults(self, at: float) -> None:
        for event in self._open_ended:
            self._end(StepEvent(at, False, event.number, event.step, event.undo))
        self._open_ended.clear()

    def _start(self, event: StepEvent) -> None:
        step = event.step
        try:
            step.check(self._target)
            if step.needs > self._target.scope:
                raise NoEffectError("it cannot be played here")
            undo, stages = step.apply(self._target), step.stages(self._target)
        except (ScenarioError, FabricError) as error:
            raise ScenarioError(str(error), step, getattr(error, "text", None)) from None
        except NoEffectError as error:
            self._on_event(event, str(error))
            return
        for index, (after, text, apply) in enumerate(stages):
            at = round(event.at + after, 3)
            heapq.heappush(
                self._events, StepEvent(at, False, event.number, step, apply, index, text)
            )
        if undo and step.lasts is not None:
            heapq.heappush(
                self._events,
                StepEvent(round(event.at + step.lasts, 3), False, event.number, step, undo),
            )
        elif undo and step.transient:
            self._open_ended.append(StepEvent(event.at, False, event.number, step, undo))
        self._on_event(event, None)

    def _end(self, event: StepEvent) -> None:
        if event.undo:
            event.undo()
        self._on_event(event, None)

"""The steps still to come, and the undoing of those that last."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from simulator.fabric import FabricError
from simulator.scenario.errors import ScenarioError
from simulator.scenario.steps.base import Step
from simulator.stage import NoEffectError, Stage


@dataclass(frozen=True, order=True)
class Cue:
    """A step, or with `undo` its end. At one moment, ends come first."""

    at: float
    starts: bool
    number: int
    step: Step = field(compare=False)
    undo: Callable[[], None] | None = field(compare=False, default=None)


class Agenda:
    def __init__(
        self, stage: Stage, on_cue: Callable[[Cue, str | None], None] = lambda *_: None
    ) -> None:
        """`on_cue` hears of each cue once it is done, or why it was not."""
        self._stage = stage
        self._on_cue = on_cue
        self._cues: list[Cue] = []
        self._open_ended: list[Cue] = []
        self._numbers = itertools.count()

    @property
    def next_at(self) -> float | None:
        return self._cues[0].at if self._cues else None

    def add(self, at: float, step: Step) -> None:
        heapq.heappush(self._cues, Cue(at, True, next(self._numbers), step))

    def advance(self, to: float) -> None:
        """Raises `ScenarioError` for a step that the hardware does not allow."""
        while self._cues and self._cues[0].at <= to:
            cue = heapq.heappop(self._cues)
            if cue.starts:
                self._start(cue)
            else:
                self._end(cue)

    def end_transient_faults(self, at: float) -> None:
        for cue in self._open_ended:
            self._end(Cue(at, False, cue.number, cue.step, cue.undo))
        self._open_ended.clear()

    def _start(self, cue: Cue) -> None:
        step = cue.step
        try:
            step.check(self._stage)
            if step.needs > self._stage.reach:
                raise NoEffectError("it cannot be played here")
            undo = step.apply(self._stage)
        except (ScenarioError, FabricError) as error:
            raise ScenarioError(str(error), step, getattr(error, "text", None)) from None
        except NoEffectError as error:
            self._on_cue(cue, str(error))
            return
        if undo and step.lasts is not None:
            heapq.heappush(
                self._cues, Cue(round(cue.at + step.lasts, 3), False, cue.number, step, undo)
            )
        elif undo and step.transient:
            self._open_ended.append(Cue(cue.at, False, cue.number, step, undo))
        self._on_cue(cue, None)

    def _end(self, cue: Cue) -> None:
        if cue.undo:
            cue.undo()
        self._on_cue(cue, None)

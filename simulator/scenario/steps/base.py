"""What all steps share."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar

from simulator.scenario.expectation import Expectation
from simulator.scenario.shapes import documented
from simulator.scenario.values import Duration

if TYPE_CHECKING:
    from simulator.stage import Stage

Undo = Callable[[], None] | None


class Reach(IntEnum):
    """How much of a cluster a step needs, and a stage has."""

    HARDWARE = 0
    NODES = 1
    CONTROL_PLANE = 2


@dataclass(frozen=True, kw_only=True)
class Step:
    """Changes nothing. For an expectation on its own."""

    needs: ClassVar = Reach.HARDWARE
    transient: ClassVar[bool] = False
    """Ends with the timeline at the latest. Other changes become the new truth."""

    at: Duration | None = documented("from the start; by default with the step before", None)
    expect: Expectation | None = None

    @property
    def lasts(self) -> float | None:
        return None

    def check(self, stage: "Stage") -> None:
        """Raise `ScenarioError` for a mistake that shows even where the step is not applied."""

    def apply(self, stage: "Stage") -> Undo:
        return None


@dataclass(frozen=True, kw_only=True)
class Lasting(Step):
    for_: Duration | None = documented("undo it after this long", None)

    @property
    def lasts(self) -> float | None:
        return self.for_

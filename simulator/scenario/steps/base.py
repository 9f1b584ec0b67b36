"""What all steps share."""

from dataclasses import dataclass
from typing import ClassVar

from simulator.scenario.expectation import Expectation
from simulator.scenario.records import Record, documented
from simulator.scenario.target import Scope, Target, Undo
from simulator.scenario.values import Duration


@dataclass(frozen=True, kw_only=True)
class Step(Record):
    """Changes nothing. For an expectation on its own."""

    needs: ClassVar = Scope.HARDWARE
    transient: ClassVar[bool] = False
    """Ends with the timeline at the latest. Other changes become the new truth."""

    at: Duration | None = documented("from the start; by default with the step before", None)
    expect: Expectation | None = None

    @property
    def lasts(self) -> float | None:
        return None

    def check(self, target: Target) -> None:
        """Raise `ScenarioError` for a mistake that shows even where the step is not applied."""

    def apply(self, target: Target) -> Undo:
        return None


@dataclass(frozen=True, kw_only=True)
class Lasting(Step):
    for_: Duration | None = documented("undo it after this long", None)

    @property
    def lasts(self) -> float | None:
        return self.for_

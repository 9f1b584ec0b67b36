"""Defines the base classes of all steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from simulator.scenario.expectation import Expectation
from simulator.scenario.records import Record, documented
from simulator.scenario.target import Scope, Target, Undo
from simulator.scenario.values import Duration


class Stage(NamedTuple):
    """Holds one of the changes of a step that unfolds over time."""

    after: float
    text: str
    apply: Callable[[], None]


@dataclass(frozen=True, kw_only=True)
class Step(Record):
    """Changes nothing, and so serves for an expectation on its own."""

    needs: ClassVar = Scope.HARDWARE
    transient: ClassVar[bool] = False
    """A transient step ends with the timeline at the latest. Any other stays without `for`."""

    at: Duration | None = documented(
        "This counts from the start; by default it is the previous step's.", None
    )
    expect: Expectation | None = None

    @property
    def lasts(self) -> float | None:
        return None

    def length(self, nodes: int) -> float:
        """Return the time until the step's last change, in a cluster of at most this many nodes."""
        return self.lasts or 0.0

    def check(self, target: Target) -> None:
        """Raise `ScenarioError` for a mistake that shows even where the step is not applied."""

    def apply(self, target: Target) -> Undo:
        return None

    def stages(self, target: Target) -> list[Stage]:
        """List the changes that follow `apply`, each with its time from the step's start."""
        return []


@dataclass(frozen=True, kw_only=True)
class Lasting(Step):
    """This is the base of the steps that take `for`, after which they are undone."""

    for_: Duration | None = documented("The step is undone after this long.", None)

    @property
    def lasts(self) -> float | None:
        return self.for_

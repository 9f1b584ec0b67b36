"""Defines a whole scenario. Users keep files of version 1, so the format may only be added to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import FailFast

from simulator.scenario.planning import FaultRate, JobStream, TrainingSpec
from simulator.scenario.setup import Setup
from simulator.scenario.steps.base import Step
from simulator.scenario.steps.fabric import AddNode
from simulator.scenario.steps.serialization import AnyStep

MOST_STEPS = 10_000
MOST_JOBS = 100
# A fault without `for` lasts this long after the last step, unless `duration` says otherwise.
TAIL = 120.0


@dataclass(frozen=True, kw_only=True)
class Scenario(Setup):
    """Describes some SuperPods, and what happens to them."""

    fault_rates: tuple[FaultRate, ...] = ()
    job_streams: tuple[JobStream, ...] = ()
    training: TrainingSpec | None = None
    timeline: Annotated[tuple[AnyStep, ...], FailFast()] = ()

    def timed_steps(self) -> Iterator[tuple[float, Step]]:
        """Yield each step with its time, in the file's order.

        A step without `at` happens with the one before it.
        """
        at = 0.0
        for step in self.timeline:
            at = at if step.at is None else step.at
            yield at, step

    def with_explicit_times(self) -> "Scenario":
        return replace(self, timeline=tuple(replace(s, at=at) for at, s in self.timed_steps()))

    @property
    def has_jobs(self) -> bool:
        return bool(self.jobs or self.job_streams)

    @property
    def most_nodes(self) -> int:
        added = sum(isinstance(step, AddNode) for step in self.timeline)
        return added + sum(len(nodes) for *_, nodes in self.domains())

    @property
    def end(self) -> float:
        """Return the time at which the last fault stops."""
        steps = list(self.timed_steps())
        last = max((at for at, _ in steps), default=0.0)
        least = last + TAIL if self.duration is None else self.duration
        nodes = self.most_nodes
        return round(max([least, *(at + step.length(nodes) for at, step in steps)]), 3)

"""Plays many random fault schedules, and stops at the first that fails."""

import contextlib
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from simulator import virtual_time
from simulator.fuzz.schedules import schedule
from simulator.fuzz.shrink import shrink
from simulator.invariants.recorder import MARKS
from simulator.run.logs import daemon_logs
from simulator.run.result import Result
from simulator.run.simulation import play
from simulator.run.workers import in_processes
from simulator.scenario.model import Scenario

REQUIRED_MARKS = (
    "relists",
    "conflicts",
    "crashes",
    "lostLeases",
    "resizes",
    "taints",
    "releases",
    "heldBack",
    "gangsDuringFaults",
    "parentsLeft",
)


@dataclass(frozen=True)
class Failure:
    """Describes the schedule that failed, after it has been shrunk and saved."""

    seed: int
    invariant: str
    message: str
    steps: int
    file: str

    @classmethod
    def of(cls, scenario: Scenario, result: Result, file: str) -> Self:
        first = result.violations[0]
        return cls(scenario.seed, first.invariant, first.message, len(scenario.timeline), file)


@dataclass(frozen=True)
class Campaign:
    """Holds the totals of a campaign, and the result of the schedule that failed, if any."""

    runs: int
    steps: int
    simulated: float
    marks: dict[str, int]
    failed: Result | None

    @property
    def never_met(self) -> list[str]:
        """List the required rare paths that no schedule took, and that are therefore untested."""
        return [mark for mark in REQUIRED_MARKS if not self.marks[mark]]

    @property
    def passed(self) -> bool:
        return self.failed is None and not self.never_met

    def summary(self, failure: Failure | None) -> dict[str, object]:
        return {
            "passed": self.passed,
            "runs": self.runs,
            "steps": self.steps,
            "simulated": self.simulated,
            "marks": self.marks,
            "neverMet": self.never_met,
            "failure": failure,
        }

    def text(self, failure: Failure | None) -> str:
        marks = ", ".join(f"{name} {count}" for name, count in self.marks.items())
        verdict = "PASSED"
        if failure:
            verdict = (
                f"FAILED at seed {failure.seed}, {failure.invariant}: {failure.message}\n"
                f"Shrunk to {failure.steps} steps: superpod-sim run {shlex.quote(failure.file)}"
            )
        elif self.never_met:
            verdict = f"FAILED: it met no {' and no '.join(self.never_met)}; raise --runs"
        hours = self.simulated / 3600
        played = f"{self.runs} schedules with {self.steps} steps, {hours:.1f} simulated hours"
        return f"{played}\nRare paths: {marks}\n{verdict}"


def run_quietly(scenario: Scenario) -> Result:
    with daemon_logs(None):
        return virtual_time.run(play(scenario))


def _run_seed(seed: int) -> Result:
    return run_quietly(schedule(seed))


@contextlib.contextmanager
def _results(seeds: range, jobs: int) -> Iterator[Iterator[Result]]:
    """Yield results in the order of the seeds, so that the number of processes changes nothing."""
    if jobs == 1:
        yield map(_run_seed, seeds)
        return
    with in_processes(_run_seed, seeds, jobs) as results:
        yield results


def explore(
    seeds: range, jobs: int = 1, on_run: Callable[[int], None] = lambda _: None
) -> Campaign:
    runs = steps = 0
    simulated, marks, failed = 0.0, Counter[str](), None
    with _results(seeds, jobs) as results:
        for result in results:
            runs, steps, simulated = (
                runs + 1,
                steps + len(result.steps),
                simulated + result.simulated,
            )
            marks.update(result.marks)
            on_run(runs)
            if not result.passed:
                failed = result
                break
    return Campaign(runs, steps, simulated, {mark: marks[mark] for mark in MARKS}, failed)


def minimise(scenario: Scenario, failed: Result) -> tuple[Scenario, Result]:
    """Shrink a scenario to one that breaks the same invariant first, and describe it so."""
    small = shrink(scenario, lambda s: run_quietly(s).first_failure == failed.first_failure)
    result = run_quietly(small)
    story = "; ".join(f"{v.invariant}: {v.message}" for v in result.violations[:1])
    return replace(small, description=story[:1000] or None), result

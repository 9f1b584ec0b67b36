"""Plays each seed under each policy, and sums up the outcomes as `-o json` prints them."""

import functools
import multiprocessing
from collections.abc import Callable, MutableSequence, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from simulator.plan.draws import draw_faults, horizon
from simulator.plan.play import play
from simulator.plan.policies import Policy
from simulator.plan.result import JobFigures, Outcome
from simulator.plan.spread import Difference, Spread
from simulator.plan.uses import TITLES, Use
from simulator.run.describe import describe
from simulator.run.workers import in_processes
from simulator.scenario.model import Scenario

HOUR = 3600
_shares: MutableSequence[float] = []
"""In a worker, this is shared with the parent, and tells how much of each task is done."""


class Gain(msgspec.Struct, frozen=True, rename="camel"):
    over: str
    useful_npu_hours: Difference
    mean_delay: Difference


class PolicyResult(msgspec.Struct, frozen=True, rename="camel"):
    name: str
    npu_hours: dict[Use, Spread]
    jobs: dict[str, Spread]
    streams: dict[str, dict[str, Spread]]
    gain: Gain | None
    runs: list[Outcome]


class DrawnFault(msgspec.Struct, frozen=True):
    start: float
    end: float
    part: str
    steps: list[str]


class Comparison(msgspec.Struct, frozen=True, rename="camel"):
    scenario: str | None
    nodes: int
    npus: int
    duration: float
    seeds: list[int]
    faults: list[DrawnFault]
    """These are the faults of the first seed, whose runs also have the history of each Job."""
    policies: list[PolicyResult]


class _Task(NamedTuple):
    number: int
    scenario: Scenario
    policy: Policy
    keeps_history: bool

    def play(self, on_share: Callable[[float], None]) -> Outcome:
        end = horizon(self.scenario)
        outcome = play(self.scenario, self.policy, lambda at: on_share(at / end))
        on_share(1.0)
        return outcome if self.keeps_history else msgspec.structs.replace(outcome, history=[])


def _start_worker(shares: MutableSequence[float]) -> None:
    global _shares
    _shares = shares


def _play_in_worker(task: _Task) -> Outcome:
    return task.play(lambda share: _shares.__setitem__(task.number, share))


def _outcomes(
    tasks: Sequence[_Task], jobs: int, on_progress: Callable[[float], None]
) -> list[Outcome]:
    if jobs == 1:
        outcomes: list[Outcome] = []
        for task in tasks:
            outcomes.append(task.play(lambda share: on_progress(len(outcomes) + share)))
        return outcomes
    shares = multiprocessing.get_context("spawn").RawArray("d", len(tasks))
    setup = functools.partial(_start_worker, shares)
    with in_processes(_play_in_worker, tasks, jobs, setup, lambda: on_progress(sum(shares))) as got:
        return list(got)


def compare(
    scenario: Scenario,
    policies: Sequence[Policy],
    seeds: range,
    jobs: int = 1,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Comparison:
    """`on_progress` hears how many runs are done. The number of processes changes no figure."""
    pairs = [(seed, policy) for seed in seeds for policy in policies]
    tasks = [
        _Task(number, replace(scenario, seed=seed), policy, seed == seeds[0])
        for number, (seed, policy) in enumerate(pairs)
    ]
    outcomes, results = _outcomes(tasks, min(jobs, len(tasks)), on_progress), list[PolicyResult]()
    for number, policy in enumerate(policies):
        runs = outcomes[number :: len(policies)]
        results.append(_result(policy, runs, results[-1] if results else None))
    faults = [
        DrawnFault(fault.start, fault.end, fault.part, list(map(describe, fault.steps)))
        for fault in draw_faults(tasks[0].scenario)
    ]
    npus = sum(spec.npus * len(nodes) for _, spec, nodes in scenario.domains())
    return Comparison(
        scenario.name, scenario.most_nodes, npus, horizon(scenario), list(seeds), faults, results
    )


def _hours(runs: Sequence[Outcome], use: Use) -> list[float]:
    return [run.npu_seconds[use] / HOUR for run in runs]


def _with_jobs(figures: Sequence[JobFigures]) -> Sequence[JobFigures]:
    """Leave out the seeds in which no such Job came, since their times of 0 mean nothing."""
    return [each for each in figures if each.submitted] or figures


def _spreads(figures: Sequence[JobFigures]) -> dict[str, Spread]:
    spreads = {}
    for field in msgspec.structs.fields(JobFigures):
        counted = figures if field.type is int else _with_jobs(figures)
        spreads[field.encode_name] = Spread.of([getattr(each, field.name) for each in counted])
    return spreads


def _delays(runs: Sequence[Outcome]) -> list[float]:
    return [each.mean_delay for each in _with_jobs([run.jobs for run in runs])]


def _result(policy: Policy, runs: list[Outcome], previous: PolicyResult | None) -> PolicyResult:
    gain = None
    if previous:
        both = previous.runs, runs
        useful = Difference.of(*(_hours(each, "useful") for each in both))
        delay = Difference.of(*map(_delays, both))
        gain = Gain(previous.name, useful, delay)
    return PolicyResult(
        policy.name,
        {use: Spread.of(_hours(runs, use)) for use in TITLES},
        _spreads([run.jobs for run in runs]),
        {name: _spreads([run.streams[name] for run in runs]) for name in runs[0].streams},
        gain,
        runs,
    )

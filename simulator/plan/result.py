"""Defines the outcome of one seed under one policy, as `-o json` prints it. Times are seconds."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Self

import msgspec

from simulator.plan.draws import horizon
from simulator.plan.progress import Progress
from simulator.plan.uses import NPU_SECOND, TITLES, Use, apportion
from simulator.scenario.model import Scenario


class JobPeriod(msgspec.Struct, frozen=True):
    start: float
    end: float
    use: Use
    npus: int


class JobHistory(msgspec.Struct, frozen=True):
    name: str
    stream: str
    npus: int
    submitted: float
    started: float | None
    finished: float | None
    wait: float
    """It waited this long for its first start, or until the end if it never started."""
    delay: float
    """It was in the cluster for this much longer than its work so far takes at full size."""
    restarts: int
    resizes: int
    periods: list[JobPeriod]


class JobFigures(msgspec.Struct, frozen=True, rename="camel"):
    """Sums up some Jobs. Those that have not started or finished count with their times so far."""

    submitted: int
    finished: int
    never_started: int
    restarts: int
    resizes: int
    mean_wait: float
    p95_wait: float
    mean_delay: float
    p95_delay: float

    @classmethod
    def of(cls, jobs: Sequence[JobHistory]) -> Self:
        return cls(
            len(jobs),
            sum(job.finished is not None for job in jobs),
            sum(job.started is None for job in jobs),
            sum(job.restarts for job in jobs),
            sum(job.resizes for job in jobs),
            *_mean_and_p95([job.wait for job in jobs]),
            *_mean_and_p95([job.delay for job in jobs]),
        )


class Outcome(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    seed: int
    faults: int
    """This many random faults began."""
    npu_seconds: dict[Use, int]
    """These add up to the cluster's NPUs times the duration."""
    jobs: JobFigures
    streams: dict[str, JobFigures]
    history: list[JobHistory] = []


def _mean_and_p95(times: Sequence[float]) -> tuple[float, float]:
    if not times:
        return 0.0, 0.0
    return round(statistics.fmean(times), 3), sorted(times)[math.ceil(len(times) * 95 / 100) - 1]


def _history(progress: Progress, end: float) -> JobHistory:
    arrival = progress.arrival
    started, finished = (t and t / 1000 for t in (progress.started, progress.finished))
    worked = progress.spent["useful"] / NPU_SECOND / progress.npus
    return JobHistory(
        arrival.name,
        arrival.spec.name,
        progress.npus,
        arrival.at,
        started,
        finished,
        wait=round((end if started is None else started) - arrival.at, 3),
        delay=round((end if finished is None else finished) - arrival.at - worked, 3),
        restarts=progress.restarts,
        resizes=progress.resizes,
        periods=[JobPeriod(p.start / 1000, p.end / 1000, p.use, p.npus) for p in progress.periods],
    )


def outcome_of(
    scenario: Scenario, faults: int, spent: Counter[Use], jobs: Sequence[Progress]
) -> Outcome:
    history = [_history(progress, horizon(scenario)) for progress in jobs]
    streams = {
        spec.name: JobFigures.of([job for job in history if job.stream == spec.name])
        for spec in (*scenario.jobs, *scenario.job_streams)
    }
    seconds = apportion({use: spent[use] for use in TITLES}, spent.total() // NPU_SECOND)
    return Outcome(scenario.seed, faults, seconds, JobFigures.of(history), streams, history)

"""Draws the faults and the Jobs of one seed. They are the same under every policy."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import NamedTuple

from simulator.scenario.job_spec import JobSpec
from simulator.scenario.model import Scenario
from simulator.scenario.planning import JobStream, bounds
from simulator.scenario.steps.base import Lasting


class Fault(NamedTuple):
    start: float
    end: float
    part: str
    steps: list[Lasting]


class Arrival(NamedTuple):
    at: float
    name: str
    spec: JobSpec
    run_time: float | None
    """A Job that the scenario lists by itself has none, and never finishes."""


def horizon(scenario: Scenario) -> float:
    """Return the whole second at which a plan stops counting."""
    return float(round(scenario.end if scenario.duration is None else scenario.duration))


def draw_faults(scenario: Scenario) -> list[Fault]:
    """Let each part work for an exponential time, be repaired, and start again."""
    faults, end = [], horizon(scenario)
    for number, rate in enumerate(scenario.fault_rates):
        random = Random(f"{scenario.seed} faults {number}")
        for steps in rate.parts(scenario):
            at = 0.0
            while (at := round(at + random.expovariate(1 / rate.mtbf), 3)) < end:
                repair = round(random.uniform(*bounds(rate.repair)), 3)
                lasting = [replace(step, for_=repair) for step in steps]
                faults.append(Fault(at, at := round(at + repair, 3), rate.part, lasting))
    return sorted(faults, key=lambda fault: fault.start)


def draw_arrivals(scenario: Scenario) -> list[Arrival]:
    arrivals = [Arrival(0.0, job.name, job, None) for job in scenario.jobs]
    for stream in scenario.job_streams:
        random = Random(f"{scenario.seed} jobs {stream.name}")
        arrivals += _arrivals_of(stream, random, horizon(scenario))
    return sorted(arrivals, key=lambda arrival: arrival.at)


def _arrivals_of(stream: JobStream, random: Random, end: float) -> Iterator[Arrival]:
    at = 0.0
    for number in itertools.count():
        if stream.arrivals == "regular":
            at = number * stream.every
        else:
            at += random.expovariate(1 / stream.every)
        if round(at, 3) >= end:
            return
        run_time = round(random.uniform(*bounds(stream.run_time)), 3)
        yield Arrival(round(at, 3), f"{stream.name}-{number + 1}", stream, run_time)

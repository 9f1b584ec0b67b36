"""Gathers the figures of each seed for the dot charts of a plan's page."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from simulator.plan.comparison import HOUR, Comparison
from simulator.plan.result import Outcome
from simulator.report.plan_tables import Unit, hours_unit, title

_Rows = dict[str, dict[int, float]]
"""For the title of each policy, this has the value of each seed."""


class Chart(NamedTuple):
    heading: str
    rows: _Rows
    unit: Unit
    least: float
    most: float
    sign: str
    """This is `+` in a chart of changes, whose axis includes zero."""

    def show(self, value: float) -> str:
        return self.unit.show(value, sign=self.sign)


def _chart(heading: str, rows: _Rows, unit: Unit | None = None, sign: str = "") -> Chart:
    """Without a unit, the values are times."""
    values = [value for row in rows.values() for value in row.values()] + ([0] if sign else [])
    unit = unit or Unit.of_time(max(map(abs, values)))
    return Chart(heading, rows, unit, min(values), max(values), sign)


def _useful(plan: Comparison) -> _Rows:
    return {
        title(policy): {run.seed: run.npu_seconds["useful"] / HOUR for run in policy.runs}
        for policy in plan.policies
    }


def _times(plan: Comparison, time: Callable[[Outcome], float]) -> _Rows:
    """A seed without Jobs has no times."""
    rows = {title(p): {r.seed: time(r) for r in p.runs if r.jobs.submitted} for p in plan.policies}
    return rows if all(rows.values()) else {}


def spreads(plan: Comparison) -> list[Chart]:
    times = {
        "Mean wait": _times(plan, lambda run: run.jobs.mean_wait),
        "Mean delay": _times(plan, lambda run: run.jobs.mean_delay),
    }
    useful = _chart("Useful NPU-hours", _useful(plan), hours_unit(plan))
    return [useful, *(_chart(heading, rows) for heading, rows in times.items() if rows)]


def changes(plan: Comparison) -> list[Chart]:
    """Compare each policy with the one before it, seed by seed."""
    figures = (
        ("Change in useful NPU-hours", _useful(plan), hours_unit(plan)),
        ("Change in mean delay", _times(plan, lambda run: run.jobs.mean_delay), None),
    )
    return [
        _chart(heading, _differences(rows), unit, "+")
        for heading, rows, unit in figures
        if len(rows) > 1
    ]


def _differences(rows: _Rows) -> _Rows:
    return {
        name: {seed: value - rows[before][seed] for seed, value in rows[name].items()}
        for before, name in itertools.pairwise(rows)
    }

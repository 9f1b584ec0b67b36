"""Fills the template of a plan's HTML page. Every value is escaped, and the page runs no script."""

from collections import defaultdict

from simulator.plan.comparison import HOUR, Comparison, DrawnFault
from simulator.plan.policies import POLICIES
from simulator.plan.uses import MEANINGS, TITLES
from simulator.report import plan_charts, plan_tables
from simulator.scenario.model import Scenario
from simulator.scenario.values import show_duration
from simulator.scenario.writing import dump
from superpod.output.markup import environment

_MOST_TICKS = 8
_TICK_STEPS = (1, 10, 60, 300, 900, *(hours * HOUR for hours in (1, 3, 6, 12, 24)))


def _ticks(end: float) -> range:
    step = next((step for step in _TICK_STEPS if end / step <= _MOST_TICKS), _TICK_STEPS[-1])
    return range(0, round(end), step)


def _by_part(faults: list[DrawnFault]) -> dict[str, list[DrawnFault]]:
    lanes = defaultdict[str, list[DrawnFault]](list)
    for fault in faults:
        lanes[fault.part].append(fault)
    return dict(sorted(lanes.items()))


def render(scenario: Scenario, plan: Comparison) -> str:
    templates = environment("simulator.report")
    templates.filters |= {
        "time": lambda seconds: show_duration(round(seconds)),
        "share": lambda part, whole: f"{part / whole if whole else 0:.3%}",
    }
    return templates.get_template("plan_page.html").render(
        scenario=scenario,
        source=dump(scenario).splitlines(),
        plan=plan,
        words=plan_tables,
        policies=[POLICIES[policy.name] for policy in plan.policies],
        changes=plan_charts.changes(plan),
        spreads=plan_charts.spreads(plan),
        uses=TITLES,
        meanings=MEANINGS,
        ticks=_ticks(plan.duration),
        faults=_by_part(plan.faults),
    )

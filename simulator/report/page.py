"""Fills the template of the HTML report. Every value is escaped, and the page runs no script."""

from importlib import resources

import jinja2

from simulator.report import timeline
from simulator.report.meshes import meshes
from simulator.report.summary import clock, facts
from simulator.run.result import Result
from simulator.scenario.model import Scenario
from superpod.output.text import one_line


def _printable(value: object) -> object:
    """Put text on one line. A macro's result is markup, whose parts have passed here already."""
    return one_line(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def render(scenario: Scenario, result: Result) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = (resources.files("simulator.report") / "page.html").read_text(encoding="utf-8")
    end = timeline.horizon(result)
    environment.filters |= {"clock": clock, "share": lambda seconds: f"{seconds / end:.3%}"}
    return environment.from_string(template).render(
        scenario=scenario,
        result=result,
        facts=facts(result),
        meshes=meshes(result),
        ticks=timeline.ticks(end),
        steps=timeline.step_lanes(result),
        conditions=timeline.condition_lanes(result, end),
        quarantine=timeline.quarantine_lanes(result, end),
    )

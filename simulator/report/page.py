"""Fills the template of the HTML report. Every value is escaped, and the page runs no script."""

from simulator.report import timeline
from simulator.report.meshes import meshes, tagged_jobs
from simulator.report.summary import clock, facts, reservation
from simulator.report.tree import tree_lines
from simulator.run.result import Result
from simulator.scenario.model import Scenario
from superpod.output.markup import environment


def render(scenario: Scenario, result: Result) -> str:
    templates, end = environment("simulator.report"), timeline.horizon(result)
    templates.filters |= {"clock": clock, "share": lambda seconds: f"{seconds / end:.3%}"}
    return templates.get_template("page.html").render(
        scenario=scenario,
        result=result,
        facts=facts(result),
        reservation=reservation(result),
        meshes=meshes(result),
        tree=tree_lines(result.super_pods),
        jobs=tagged_jobs(result),
        ticks=timeline.ticks(end),
        steps=timeline.step_lanes(result),
        conditions=timeline.condition_lanes(result, end),
        quarantine=timeline.quarantine_lanes(result, end),
        sizes=timeline.job_lanes(result, end),
    )

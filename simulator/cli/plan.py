"""Defines `superpod-sim plan`."""

import os
from pathlib import Path

import click

from simulator.cli.outputs import check_report, progress, write
from simulator.cli.run_and_fuzz import SEED
from simulator.plan.policies import POLICIES, Policy, parse_policies
from superpod.cli.oneshot import echo_json
from superpod.cli.options import Parsed, option, output


@click.command()
@click.argument("scenario_file", metavar="SCENARIO")
@option("--seeds", type=click.IntRange(1, 1000), default=5, help="How many to play.")
@option("--seed", type=SEED, help="The first of them. Without it: the scenario's.")
@option(
    "--policies",
    type=Parsed("names", parse_policies),
    default=",".join(POLICIES),
    help="Those to compare.",
)
@option("--jobs", type=click.IntRange(1, 256), help="Processes. Without it: one for each CPU.")
@option("--report", type=Path, metavar="FILE", help="Also write an HTML report.")
@output("table", "json")
def plan(
    scenario_file: str,
    seeds: int,
    seed: int | None,
    policies: list[Policy],
    jobs: int | None,
    report: Path | None,
    output: str,
) -> None:
    """Show what faults cost in NPU-hours and waiting, under each policy.

    SCENARIO is a file, `-` for standard input, or a built-in name. Try `week`.
    """
    from simulator.plan.comparison import compare
    from simulator.plan.play import PlanError
    from simulator.report import plan_page, plan_tables
    from simulator.scenario.loading import load
    from simulator.scenario.planning_checks import check_for_plan

    scenario = load(scenario_file, check_for_plan)
    if report:
        check_report(report, scenario_file)
    first, runs = scenario.seed if seed is None else seed, seeds * len(policies)
    with progress(runs) as update:
        try:
            comparison = compare(
                scenario,
                policies,
                range(first, first + seeds),
                jobs or os.cpu_count() or 1,
                lambda done: update(done, f"{int(done)} of {runs} runs"),
            )
        except PlanError as error:
            raise click.ClickException(str(error)) from None
    if report:
        write(report, plan_page.render(scenario, comparison))
    if output == "json":
        echo_json(comparison)
    else:
        click.echo(plan_tables.text(scenario, comparison))

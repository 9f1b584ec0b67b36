"""Defines the command group, and the subcommands `demo`, `scenarios`, `schema` and `generate`."""

import json

import click

from simulator.cli.plan import plan
from simulator.cli.rankgraph import rankgraph
from simulator.cli.run_and_fuzz import SEED, fuzz, run
from simulator.cli.sandbox import do, up
from simulator.cli.serve import serve
from superpod import __version__
from superpod.cli.options import CONTEXT, option, output, switch
from superpod.runtime.errors import UsageError


@click.group(commands=[up, do, run, plan, serve, fuzz, rankgraph], context_settings=CONTEXT)
@click.version_option(__version__, message="%(prog)s %(version)s")
def simulator() -> None:
    """Run and break SuperPods without the hardware."""


@simulator.command()
@output("table", "json")
def demo(output: str) -> None:
    """Show two SuperPods form, a node move by label and a URMA fault appear in the metrics."""
    from simulator import demo, virtual_time
    from simulator.report import tables

    try:
        steps = virtual_time.run(demo.play())
    except demo.DemoError as error:
        raise click.ClickException(str(error)) from None
    if output == "json":
        click.echo(json.dumps({"steps": steps}, indent=2))
    else:
        demo.show(steps, tables.console())


@simulator.command()
@click.argument("name", required=False)
@output("table", "json")
def scenarios(name: str | None, output: str) -> None:
    """List the built-in scenarios, or print the one called NAME."""
    from simulator.report import tables
    from simulator.scenario import loading, writing
    from simulator.scenario.model import Scenario

    def built_in(name: str) -> Scenario:
        return loading.parse(loading.built_in_text(name), name)

    if name and output == "json":
        click.echo(writing.dump_json(built_in(name)))
    elif name:
        click.echo(loading.built_in_text(name), nl=False)
    else:
        rows = [
            {"name": n, "description": built_in(n).description} for n in loading.built_in_names()
        ]
        if output == "json":
            click.echo(json.dumps({"scenarios": rows}, indent=2))
        else:
            tables.console().print(tables.table({"name": "NAME", "description": "SHOWS"}, rows))


@simulator.command()
def schema() -> None:
    """Print the JSON Schema of scenario files."""
    from simulator.scenario.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=1))


@simulator.command()
@option("--superpods", type=click.IntRange(1, 10_000), default=2, help="How many SuperPods.")
@option("--nodes", type=click.IntRange(1, 1024), default=8, help="In each; above 64 they are Clos.")
@option("--faults", type=click.IntRange(0, 5000), help="How many steps. Without it: 10.")
@switch("--plan", "Write a week of fault rates and streams of jobs for `plan`, and no steps.")
@option("--seed", type=SEED, default=0, help="Decides all of it.")
@output("yaml", "json")
def generate(
    superpods: int, nodes: int, faults: int | None, plan: bool, seed: int, output: str
) -> None:
    """Print a random scenario."""
    from simulator.fuzz import schedules
    from simulator.plan.example import example
    from simulator.scenario import loading, writing
    from simulator.scenario.errors import ScenarioError

    if plan and faults is not None:
        raise UsageError("--faults counts steps, and --plan writes none; edit its faultRates")
    try:
        if plan:
            scenario = example(superpods, nodes, seed)
        else:
            scenario = schedules.generate(superpods, nodes, 10 if faults is None else faults, seed)
    except ScenarioError as error:
        raise UsageError(f"{superpods} SuperPods of {nodes} nodes: {error}") from None
    text = writing.dump_json(scenario) + "\n" if output == "json" else writing.dump(scenario)
    loading.parse(text.encode(), "the generated scenario")
    click.echo(text, nl=False)

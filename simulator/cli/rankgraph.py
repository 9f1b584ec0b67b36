"""Defines `superpod-sim rankgraph`."""

import click

from superpod.cli import rankgraph as shared
from superpod.cli.options import DURATION, option, output
from superpod.runtime.errors import UsageError


@click.command()
@click.argument("scenario_file", metavar="SCENARIO")
@option("--at", type=DURATION, help="A moment of the timeline. Without it: the end.")
@option("--nodes", metavar="NAME,...", help="The gang's nodes, in rank order. Without it: all.")
@shared.view_options
@option("--links", type=int, nargs=3, metavar="LAYER SRC DST", help="Show these links.")
@option("--export", metavar="FILE", help="Write the graph to this file; - to print it.")
@shared.format_option
@output("table", "json")
def rankgraph(
    scenario_file: str,
    at: float | None,
    nodes: str | None,
    rank: int | None,
    endpoints: bool,
    links: tuple[int, int, int] | None,
    export: str | None,
    format: str | None,
    output: str,
) -> None:
    """Show the rank graph of a gang that has every NPU of a scenario.

    SCENARIO is a file, `-` for standard input, or a name from `superpod-sim scenarios`.
    """
    from simulator.rankgraph import scenario_graph
    from simulator.scenario.loading import load

    if links and (export or format):
        raise UsageError("give --links or --export, not both")
    names = (nodes or "").replace(",", " ").split()
    with shared.as_usage_error():
        result = scenario_graph(load(scenario_file), at, names)
        if export or format:
            shared.write_export(result, export or "-", format, scenario_file)
        elif links:
            asker = rank if shared.is_flag_given("rank") else None
            shared.print_links(result, asker, *links, output)
        else:
            shared.print_layers(result, rank, endpoints, output)

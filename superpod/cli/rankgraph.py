"""This module wires `superpod rankgraph`.

The package loads networkx, so it is imported only inside a command.
"""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from superpod.cli import parsers
from superpod.cli.oneshot import cluster_options, echo_json, with_cluster
from superpod.cli.options import PERIOD, option, options, output, switch
from superpod.controller.settings import ControllerSettings
from superpod.runtime.errors import UsageError

if TYPE_CHECKING:
    from superpod.rankgraph.model.graph import GraphWithNotes

_NPU_RESOURCES = [f"huawei.com/{name}" for name in ("Ascend910", "Ascend310", "Ascend310P", "npu")]

_files = options(
    option("--rank-table", metavar="FILE", help="Version 1.0, 1.2 or 2.0; - for standard input."),
    option("--topo", metavar="FILE", help="The topo file of a rank table 2.0, or of A5 NPUs."),
)
_source = options(
    _files,
    option(
        "--job",
        metavar="NAMESPACE/NAME",
        help="In place of files: a running Volcano Job, AscendJob or PodGroup.",
    ),
    option(
        "--npu-resource",
        metavar="NAME",
        multiple=True,
        default=_NPU_RESOURCES,
        help="Pods request NPUs under this name. May be repeated.",
    ),
    option(
        "--stale-after",
        type=PERIOD,
        default=ControllerSettings.stale_after,
        help="Links are unknown once their report has this age.",
    ),
    cluster_options,
)
view_options = options(
    option("--rank", type=int, metavar="N", help="Answer as this rank."),
    switch("--endpoints", "With --rank: also its topo instances and endpoints."),
)
format_option = option(
    "--format",
    type=click.Choice(["svg", "graphml", "rank-table"]),
    help="Without it: by the file's ending, .svg, .graphml or .json.",
)


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    from superpod.rankgraph import RankGraphError

    try:
        yield
    except RankGraphError as error:
        raise UsageError(str(error)) from None


def is_flag_given(name: str) -> bool:
    """Tell whether an option was given on the command line, and not by its variable."""
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _graph(
    rank_table: str | None,
    topo: str | None,
    job: str | None,
    npu_resource: tuple[str, ...],
    stale_after: float,
    kubeconfig: str | None,
    context: str | None,
) -> "GraphWithNotes":
    """Load the graph from the source that the flags name, which is a file or a running gang."""
    from superpod.rankgraph import load
    from superpod.rankgraph.live import cluster
    from superpod.rankgraph.live.running_gang import NotRunningError
    from superpod.rankgraph.model.graph import GraphWithNotes

    if rank_table and job:
        # A flag wins over the other's variable.
        if is_flag_given("rank_table") == is_flag_given("job"):
            raise UsageError("give --rank-table or --job, not both")
        job = job if is_flag_given("job") else None
    if job:
        # The name is checked only now, because a JOB variable that is not used may hold anything.
        try:
            key = parsers.parse_key(job)
        except ValueError as error:
            hint = "--job" if is_flag_given("job") else "--job (JOB)"
            raise click.BadParameter(str(error), param_hint=hint) from None
        try:
            return with_cluster(
                kubeconfig,
                context,
                lambda api: cluster.job_graph(api, key, npu_resource, stale_after, topo),
            )
        except NotRunningError as error:
            raise click.ClickException(str(error)) from None
    if not rank_table:
        raise UsageError("give --rank-table FILE or --job NAMESPACE/NAME")
    return GraphWithNotes(load(rank_table, topo))


def _print_notes(notes: list[str]) -> None:
    from superpod.output.tables import paragraph

    for note in notes:
        click.echo(paragraph(note), err=True)


def print_layers(result: "GraphWithNotes", rank: int | None, endpoints: bool, output: str) -> None:
    from superpod.rankgraph.render import results, text

    if rank is None and endpoints:
        raise UsageError("--endpoints needs --rank")
    if rank is None:
        whole = results.overview(result)
        echo_json(whole) if output == "json" else click.echo(text.overview_text(whole))
    else:
        own = results.rank_layers(result.graph, rank, endpoints=endpoints)
        echo_json(own) if output == "json" else click.echo(text.rank_layers_text(own))
    _print_notes(result.notes)


def print_links(
    result: "GraphWithNotes", rank: int | None, layer: int, src: int, dst: int, output: str
) -> None:
    from superpod.rankgraph.render import text

    graph = result.graph
    found = graph.as_rank(src if rank is None else rank).links(layer, src, dst)
    if output == "json":
        echo_json({"links": found})
    else:
        click.echo(text.links_text(graph, found, layer, src, dst, rank))
    _print_notes(result.notes)


def write_export(
    result: "GraphWithNotes", file: str, format: str | None, *inputs: str | None
) -> None:
    from superpod.rankgraph.render import exporting

    exporting.check_export(result, file, format, filter(None, inputs))
    if file != "-":
        try:
            notes = exporting.export_result(result, file, format)
        except exporting.WriteError as error:
            raise click.ClickException(str(error)) from None
    elif format:
        pieces, notes = exporting.render(result, format)
        with click.open_file("-", "wb") as stdout:
            stdout.writelines(piece.encode() for piece in pieces)
            stdout.flush()
    else:
        raise UsageError("give a file to write, or --format to print")
    _print_notes([*result.notes, *notes])


@click.group()
def rankgraph() -> None:
    """Query, check and export the topology of a job's ranks."""


@rankgraph.command()
@view_options
@_source
@output("table", "json")
def show(rank: int | None, endpoints: bool, output: str, **source: Any) -> None:
    """Show the layers, cut links, crossings and a ring order; or one rank's layers."""
    with as_usage_error():
        print_layers(_graph(**source), rank, endpoints, output)


@rankgraph.command()
@click.argument("src", type=int)
@click.argument("dst", type=int)
@option("--layer", type=int, required=True, metavar="L", help="0 is the innermost.")
# This flag has no variable, because every training container has RANK set.
@click.option("--rank", type=int, metavar="N", help="Ask as this rank. Without it: as SRC.")
@_source
@output("table", "json")
def links(src: int, dst: int, layer: int, rank: int | None, output: str, **source: Any) -> None:
    """Show the links from rank SRC to rank DST at one layer, with their endpoints."""
    with as_usage_error():
        print_links(_graph(**source), rank, layer, src, dst, output)


@rankgraph.command()
@_files
@output("table", "json")
def validate(rank_table: str | None, topo: str | None, output: str) -> int:
    """Report every broken rule of a rank table or a topo file, with its JSON path."""
    from superpod.rankgraph.formats import loader
    from superpod.rankgraph.render import text

    if not (rank_table or topo):
        raise UsageError("give --rank-table FILE, --topo FILE or both")
    with as_usage_error():
        result = loader.read(rank_table or None, topo or None, thorough=True)
    errors = len(result.findings.errors)
    if output == "json":
        findings = result.findings.all()
        echo_json({"valid": not errors, "version": result.version, "findings": findings})
    else:
        click.echo("\n".join(text.validation_text(result)))
    return int(errors > 0)


@rankgraph.command()
@click.argument("file", default="-")
@format_option
@_source
def export(file: str, format: str | None, **source: Any) -> None:
    """Write a picture (SVG), GraphML or a rank table to FILE, or to standard output."""
    with as_usage_error():
        write_export(_graph(**source), file, format, source["rank_table"], source["topo"])

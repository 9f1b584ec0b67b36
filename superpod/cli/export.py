"""`superpod export kueue` and `slurm`."""

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import click

from superpod.api.pod import Toleration
from superpod.cli import parsers
from superpod.cli.oneshot import cluster_options, with_cluster
from superpod.cli.options import NAME, Parsed, option, output
from superpod.output.text import one_line

if TYPE_CHECKING:
    from superpod.export.result import Export
    from superpod.kube.api import Api

highest_tier_option = option(
    "--highest-tier",
    type=click.IntRange(min=1),
    metavar="N",
    help="Leave out the tiers above this one. The SuperPods are tier 1.",
)


def _version(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(?:slurm\S* )?([0-9]{2})\.([0-9]{2})(?:[-.]\S*)?", text)):
        raise ValueError(f"{text!r} is not a version such as 25.05")
    return int(match[1]), int(match[2])


def _naming(text: str) -> str:
    if not re.fullmatch(r"short|full|node|label:\S+", text):
        raise ValueError(f"{text!r} is not short, full, node or label:KEY")
    return text


@click.group()
def export() -> None:
    """Print the SuperPods and their tiers for another scheduler. It changes nothing."""


@export.command()
@option("--topology-name", type=NAME, help="Of both objects. Without it: superpod and the tiers.")
@option(
    "--node-selector",
    type=Parsed("labels", parsers.parse_labels),
    help="The flavor has only the nodes with these labels: KEY=VALUE,...",
)
@option(
    "--tolerate",
    type=Parsed("taint", parsers.parse_toleration),
    multiple=True,
    help="The flavor's pods tolerate KEY[=VALUE][:EFFECT]. May be repeated.",
)
@highest_tier_option
@cluster_options
def kueue(
    topology_name: str | None,
    node_selector: dict[str, str] | None,
    tolerate: tuple[Toleration, ...],
    highest_tier: int | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Print a Topology and a ResourceFlavor, for `kubectl apply -f -`."""
    from superpod.export.kueue import export_kueue
    from superpod.export.source import read_source
    from superpod.kube.kueue import read_kueue

    async def work(api: "Api") -> "Export":
        source, installed = await read_source(api, highest_tier), await read_kueue(api)
        return export_kueue(source, installed, topology_name, node_selector, tolerate)

    _print(kubeconfig, context, work)


@export.command()
@option(
    "--plugin",
    type=click.Choice(["block", "tree"]),
    default="block",
    help="Slurm's topology plugin.",
)
@option(
    "--slurm-version",
    type=Parsed("version", _version),
    help="As `sinfo --version` prints it. Blocks of unequal sizes in topology.conf need it.",
)
@option(
    "--node-names",
    type=Parsed("source", _naming),
    default="short",
    help="How slurm.conf names nodes: short or full (the host name), node, or label:KEY.",
)
@option(
    "--base-size",
    type=click.IntRange(1, 65535),
    metavar="NODES",
    help="The base size of blocks. Without it: that of the largest SuperPod.",
)
@highest_tier_option
@cluster_options
@output("conf", "yaml")
def slurm(
    plugin: str,
    slurm_version: tuple[int, int] | None,
    node_names: str,
    base_size: int | None,
    highest_tier: int | None,
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> None:
    """Print topology.conf, or with `-o yaml` topology.yaml."""
    from superpod.export.slurm.files import SlurmOptions, export_slurm
    from superpod.export.source import read_source

    options = SlurmOptions(plugin, output, node_names, base_size, slurm_version)

    async def work(api: "Api") -> "Export":
        return export_slurm(await read_source(api, highest_tier), options)

    _print(kubeconfig, context, work)


def _print(
    kubeconfig: str | None, context: str | None, work: Callable[["Api"], Awaitable["Export"]]
) -> None:
    from superpod.export.result import ExportError

    try:
        text, warnings = with_cluster(kubeconfig, context, work)
    except ExportError as error:
        raise click.ClickException(str(error)) from None
    click.echo(text, nl=False)
    for warning in warnings:
        click.echo(one_line(f"Warning: {warning}"), err=True)

"""`superpod status` and `doctor`."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from superpod.api.pod import Toleration
from superpod.cli import parsers
from superpod.cli.oneshot import cluster_options, echo_json, with_cluster
from superpod.cli.options import DURATION, NAME, NAMESPACE, PERIOD, Parsed, option, output
from superpod.controller.settings import ControllerSettings
from superpod.doctor.findings import CODES, PENDING_AFTER
from superpod.runtime.errors import UsageError

if TYPE_CHECKING:
    from superpod.doctor.cluster import Cluster
    from superpod.doctor.installation import Installation
    from superpod.kube.api import Api

stale_after_option = option(
    "--stale-after",
    type=PERIOD,
    default=ControllerSettings.stale_after,
    help="A report is stale at this age. Give the controller's value.",
)
pending_after_option = option(
    "--pending-after",
    type=DURATION,
    default=PENDING_AFTER,
    help="A gang counts as stuck once it has waited this long.",
)
scheduler_config_option = option(
    "--scheduler-config",
    type=Parsed("namespace/name", parsers.parse_key),
    help="The ConfigMap of Volcano's scheduler. Without it: the one that it mounts.",
)


@contextlib.contextmanager
def all_or_nothing() -> Iterator[None]:
    from superpod.doctor.cluster import UnreadableError

    try:
        yield
    except UnreadableError as error:
        raise click.ClickException(str(error)) from None


@click.command()
@click.argument("name", required=False)
@option(
    "--fits",
    type=Parsed("requests", parsers.parse_requests),
    help="Show the largest gang of pods that each request this: cpu=8,memory=16Gi",
)
@option(
    "--tolerate",
    type=Parsed("taint", parsers.parse_toleration),
    multiple=True,
    help="Those pods tolerate KEY[=VALUE][:EFFECT]. May be repeated.",
)
@option(
    "--node-selector",
    type=Parsed("labels", parsers.parse_labels),
    help="Those pods need nodes with these labels: KEY=VALUE,...",
)
@option(
    "--partition-size",
    type=click.IntRange(min=1),
    metavar="N",
    help="Also show how many partitions of N such pods fit, and where.",
)
@option(
    "--partition-tier",
    metavar="TIER",
    help="Each partition stays in one group of this tier, by number or name. Without it: 1.",
)
@stale_after_option
@cluster_options
@output("table", "json")
def status(
    name: str | None,
    fits: dict[str, int] | None,
    tolerate: tuple[Toleration, ...],
    node_selector: dict[str, str] | None,
    partition_size: int | None,
    partition_tier: str | None,
    stale_after: float,
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> None:
    """Show the SuperPods, one group of them, or the one with this NAME, id or node in detail."""
    from superpod.doctor import status, text
    from superpod.doctor.reading import read_for_status
    from superpod.doctor.tiers import Partitioning
    from superpod.scheduling.shape import Shape

    if not fits and (tolerate or node_selector):
        raise UsageError("--tolerate and --node-selector describe the pods of --fits")
    if partition_size and not fits:
        raise UsageError("--partition-size needs --fits, which says what each pod requests")
    if partition_tier and not partition_size:
        raise UsageError("--partition-tier needs --partition-size")
    parts = Partitioning(partition_size, partition_tier or "1") if partition_size else None
    shape = Shape(Counter(fits), tolerate, node_selector or {}) if fits else None
    seen = with_cluster(
        kubeconfig, context, lambda api: read_for_status(api, stale_after, fits=bool(fits))
    )
    if seen.superpods.absent:
        raise click.ClickException("the SuperPod CRD is not installed; see `superpod doctor`")
    with all_or_nothing():
        result = status.status(seen, name, shape, parts)
    one = result.is_one_superpod(name)
    notes = [] if one else list(text.footnotes(result, whole=not name))
    offered = {resource for n in seen.nodes.items.values() for resource in n.status.allocatable}
    notes += [f"No node offers {resource}." for resource in fits or () if resource not in offered]
    notes += text.omissions(result)
    if output == "json":
        echo_json(result)
        return
    click.echo(text.details(result, seen.now) if one else text.listed(result, seen.now))
    if notes:
        click.echo("\n".join(["", *notes]), err=True)


@click.command()
@click.option("-n", "--namespace", type=NAMESPACE, help="Only check what concerns its gangs.")
@option(
    "--relabel",
    type=Parsed("node=id", parsers.parse_move),
    multiple=True,
    help="Only preview this change of a label. NODE:LABEL=VALUE is for that of a tier, and an"
    " empty value removes it. May be repeated.",
)
@option(
    "--drain",
    type=NAME,
    metavar="NODE",
    multiple=True,
    help="Only preview a drain: which gangs it stops or strands. May be repeated.",
)
@option(
    "--ignore",
    type=click.Choice(list(CODES)),
    metavar="CODE",
    multiple=True,
    help="Leave out the findings with this code. May be repeated.",
)
@pending_after_option
@scheduler_config_option
@stale_after_option
@cluster_options
@output("table", "json")
def doctor(
    namespace: str | None,
    relabel: tuple[tuple[str, str], ...],
    drain: tuple[str, ...],
    ignore: tuple[str, ...],
    pending_after: float,
    scheduler_config: str | None,
    stale_after: float,
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> int:
    """Find what makes placement wrong or a hard constraint void. It changes nothing."""
    from superpod.cli.drain import ElasticTraining
    from superpod.doctor import checks, text
    from superpod.doctor.drain import preview_drain
    from superpod.doctor.installation import read_installation
    from superpod.doctor.reading import EVERYTHING, read_cluster, require_namespace
    from superpod.doctor.relabel import Preview, preview
    from superpod.elastic.obstacles import why_not_resizable

    if len(set(relabel)) > len(dict(relabel)):
        raise UsageError("--relabel gives one label of a node two values")
    if relabel and drain:
        raise UsageError("--relabel and --drain are separate previews: give one of them")
    if namespace and (relabel or drain):
        raise UsageError("a preview covers all namespaces: leave out --namespace")

    async def look(api: "Api") -> "tuple[Cluster, Installation | None]":
        if namespace:
            await require_namespace(api, namespace)
        parts = None if relabel or drain else await read_installation(api, scheduler_config)
        found = await read_cluster(api, stale_after, *EVERYTHING, namespace=namespace)
        found = dataclasses.replace(found, elastic_obstacle=why_not_resizable)
        return dataclasses.replace(found, pending_after=pending_after), parts

    seen, installation = with_cluster(kubeconfig, context, look)
    if installation:
        findings = [f for f in checks.examine(seen, installation) if f.code not in ignore]
        result: object = {"findings": findings}
        shown = text.findings_text(findings)
    elif drain:
        elastic = with_cluster(kubeconfig, context, ElasticTraining.read)
        with all_or_nothing():
            drained = preview_drain(seen, drain, elastic.resizes)
        findings = [f for f in drained.findings if f.code not in ignore]
        result = drained = replace(drained, findings=findings)
        shown = text.drain_text(drained)
    else:
        with all_or_nothing():
            move = preview(seen, dict(relabel))
        findings = [f for f in move.findings if f.code not in ignore]
        result = move = Preview(move.changes, findings)
        shown = text.preview_text(move)
    if output == "json":
        echo_json(result)
    else:
        click.echo(shown)
    return int(any(finding.severity == "error" for finding in findings))

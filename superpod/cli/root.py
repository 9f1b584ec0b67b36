"""The `superpod` command, and its subcommands that need no cluster."""

import json

import click

from superpod import __version__
from superpod.api.crd_schema import our_crds
from superpod.cli.cpupin import cpupin
from superpod.cli.daemons import agent, controller, exporter
from superpod.cli.doctor import doctor, status
from superpod.cli.elastic import accept_record, elastic
from superpod.cli.options import CONTEXT, output
from superpod.cli.rankgraph import rankgraph
from superpod.cli.ubse import ubse

_COMMANDS = [
    agent,
    controller,
    exporter,
    status,
    doctor,
    ubse,
    elastic,
    accept_record,
    rankgraph,
    cpupin,
]


class _Group(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """kubectl's users put these flags first, and they belong to the subcommand."""
        moved: list[str] = []
        while args and args[0].partition("=")[0] in ("--context", "--kubeconfig"):
            count = 1 if "=" in args[0] else 2
            moved, args = moved + args[:count], args[count:]
        return super().parse_args(ctx, args + moved)


@click.group(cls=_Group, commands=_COMMANDS, context_settings=CONTEXT)
@click.version_option(__version__, message="%(prog)s %(version)s")
def superpod() -> None:
    """Topology-aware Kubernetes for UB SuperPods."""


@superpod.command()
@output("yaml", "json")
def crds(output: str) -> None:
    """Print the CRDs, for `kubectl apply -f -`."""
    if output == "yaml":
        click.echo(our_crds(), nl=False)
    else:
        import yaml

        items = list(yaml.safe_load_all(our_crds()))
        click.echo(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2))

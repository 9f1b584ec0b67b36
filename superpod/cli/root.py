"""The `superpod` command, and its subcommands that need no cluster."""

import json
import pkgutil
from collections import UserDict
from typing import Any

import click

from superpod import __version__
from superpod.api.crd_schema import our_crds
from superpod.cli.options import CONTEXT, output


class _LazyCommands(UserDict[str, Any]):
    """Imports a command when it is looked up, so that a daemon holds no other command's code."""

    def __getitem__(self, name: str) -> Any:
        command = self.data[name]
        return pkgutil.resolve_name(command) if isinstance(command, str) else command


_COMMANDS = _LazyCommands(
    {
        "agent": "superpod.cli.daemons:agent",
        "controller": "superpod.cli.daemons:controller",
        "exporter": "superpod.cli.daemons:exporter",
        "status": "superpod.cli.doctor:status",
        "doctor": "superpod.cli.doctor:doctor",
        "why": "superpod.cli.why:why",
        "export": "superpod.cli.export:export",
        "ui": "superpod.cli.ui:ui",
        "release": "superpod.cli.release:release",
        "ubse": "superpod.cli.ubse:ubse",
        "elastic": "superpod.cli.elastic:elastic",
        "accept-record": "superpod.cli.elastic:accept_record",
        "rankgraph": "superpod.cli.rankgraph:rankgraph",
        "cpupin": "superpod.cli.cpupin:cpupin",
    }
)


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

"""The `superpod-sim` command."""

import json

import click

from superpod import __version__
from superpod.cli.options import CONTEXT, output, run


@click.group(context_settings=CONTEXT)
@click.version_option(__version__, message="%(prog)s %(version)s")
def simulator() -> None:
    """Run and break SuperPods without the hardware."""


@simulator.command()
@output("table", "json")
def demo(output: str) -> None:
    """Show two SuperPods form, a node move by label and a URMA fault appear in the metrics."""
    from simulator import demo, tables, virtual

    try:
        steps = virtual.run(demo.play())
    except demo.DemoError as error:
        raise click.ClickException(str(error)) from None
    if output == "json":
        click.echo(json.dumps({"steps": steps}, indent=2))
    else:
        demo.show(steps, tables.console())


def main() -> None:
    run(simulator, "superpod-sim")

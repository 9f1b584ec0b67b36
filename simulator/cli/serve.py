"""Defines `superpod-sim serve`."""

import asyncio
import logging
import signal
from pathlib import Path

import click

from superpod.cli.options import ADDRESS, option, switch
from superpod.runtime import logs
from superpod.runtime.errors import UsageError
from superpod.runtime.settings import Address
from superpod.runtime.signals import hold_signals, until_signalled


def hang_up_signals() -> list[signal.Signals]:
    """A closed terminal must leave nothing behind either, unless this runs under nohup."""
    return [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]


@click.command()
@click.argument("scenario_file", metavar="SCENARIO")
@option("--sockets", type=Path, metavar="DIR", required=True, help="Makes DIR/<node>/ubse.sock.")
# This flag ignores KUBECONFIG, which many shells set, so that no Nodes reach a cluster by accident.
@click.option(
    "--kubeconfig", metavar="FILE", help="Also create Nodes there, and run their daemons."
)
@option("--node-prefix", default="", metavar="TEXT", help="Put before each Node's name.")
@option(
    "--taint",
    type=click.Choice(["auto", "always", "never"]),
    default="auto",
    help="Keep pods off the Nodes. auto: if the cluster has real ones.",
)
@option(
    "--exporter-listen",
    type=ADDRESS,
    default="127.0.0.1:0",
    help="Of the first exporter; the others take the next ports. See DIR/targets.json.",
)
@switch("--once", "Exit when the timeline ends, instead of serving on.")
def serve(
    scenario_file: str,
    sockets: Path,
    kubeconfig: str | None,
    node_prefix: str,
    taint: str,
    exporter_listen: Address,
    once: bool,
) -> None:
    """Play a scenario in real time, as UBS Engine sockets and optionally on a real cluster."""
    from simulator.scenario.loading import load

    scenario = load(scenario_file)
    hold_signals()
    from simulator.cluster.processes import name_process
    from simulator.serve import player
    from simulator.serve.cluster import ClusterError, ClusterOptions, ClusterTarget
    from simulator.serve.sockets import SocketTarget

    async def work() -> None:
        if not kubeconfig:
            await player.serve(scenario, SocketTarget(scenario, sockets), once=once)
            return
        from superpod.kube.client import connect

        options = ClusterOptions(kubeconfig, node_prefix, taint, exporter_listen)
        async with connect(kubeconfig, "superpod-sim") as transport:
            await player.serve(
                scenario, ClusterTarget(scenario, sockets, transport, options), once=once
            )

    logs.configure("info")
    logging.getLogger("simulator").setLevel(logging.INFO)
    logging.root.handlers[0].addFilter(name_process)
    try:
        asyncio.run(until_signalled(work(), *hang_up_signals()))
    except Exception as error:
        cause = logs.first_cause(error)
        if isinstance(cause, ClusterError):
            raise click.ClickException(str(cause)) from None
        if isinstance(cause, UsageError | OSError):
            raise cause from None
        raise

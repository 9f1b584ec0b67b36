"""`superpod ui`."""

import asyncio
from random import Random

import click

from superpod.cli.doctor import scheduler_config_option, stale_after_option
from superpod.cli.oneshot import cluster_options
from superpod.cli.options import ADDRESS, log_level, option
from superpod.runtime import logs
from superpod.runtime.settings import Address
from superpod.runtime.signals import hold_signals, until_signalled


@click.command()
@option(
    "--listen",
    type=ADDRESS,
    default="127.0.0.1:0",
    help="A loopback address. With port 0, any free port is taken.",
)
@scheduler_config_option
@stale_after_option
@cluster_options
@log_level
def ui(
    listen: Address,
    scheduler_config: str | None,
    stale_after: float,
    kubeconfig: str | None,
    context: str | None,
    log_level: str,
) -> None:
    """Serve a live, read-only page of the SuperPods and their gangs, and print its address."""
    hold_signals()
    from superpod.elastic.obstacles import why_not_resizable
    from superpod.kube.api import Api
    from superpod.kube.client import connect
    from superpod.ui.server import Site, listen_on_loopback
    from superpod.ui.watch import Watch

    async def serve() -> None:
        with listen_on_loopback(listen) as listener:
            async with connect(kubeconfig, "superpod", context) as transport:
                watch = Watch(
                    Api(transport), Random(), stale_after, scheduler_config, why_not_resizable
                )
                address = Address(*listener.getsockname()[:2])
                site = Site(watch, context or transport.credentials.server, address)
                click.echo(site.url)
                await site.run(listener)

    logs.configure(log_level)
    asyncio.run(until_signalled(serve()))

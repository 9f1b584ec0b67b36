"""Starts a daemon as a process, with or without a connection to a cluster."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from superpod import __version__
from superpod.runtime.settings import Address
from superpod.runtime.signals import hold_signals

if TYPE_CHECKING:
    from superpod.kube.client import KubeTransport
    from superpod.runtime.daemon import Daemon

log = logging.getLogger(__name__)


def launch(
    program: str,
    build: Callable[["KubeTransport"], "Daemon"],
    kubeconfig: str | None,
    listen: Address | None,
    log_level: str,
    *,
    rejoin: bool = False,
) -> int:
    """Run a daemon of the cluster. With `rejoin`, it stands by after losing its Lease."""
    hold_signals()
    from superpod.kube.client import connect
    from superpod.kube.rejoining import Rejoining
    from superpod.runtime.daemon import run_process

    @contextlib.asynccontextmanager
    async def opened() -> AsyncIterator["Daemon"]:
        async with connect(kubeconfig, program) as transport:
            log.info("%s %s uses %s", program, __version__, transport.credentials.server)
            yield Rejoining(lambda: build(transport)) if rejoin else build(transport)

    return run_process(opened(), listen, log_level)


def launch_alone(
    program: str, build: Callable[[], "Daemon"], listen: Address | None, log_level: str
) -> int:
    """Run a daemon that does not talk to the API server."""
    from superpod.runtime.daemon import run_process

    @contextlib.asynccontextmanager
    async def opened() -> AsyncIterator["Daemon"]:
        daemon = build()
        log.info("%s %s starts", program, __version__)
        yield daemon

    return run_process(opened(), listen, log_level)

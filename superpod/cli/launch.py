"""Starting a daemon against a real cluster."""

import asyncio
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from superpod import __version__
from superpod.runtime import logs
from superpod.runtime.settings import Address, UsageError
from superpod.runtime.signals import hold_signals, until_signalled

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
    """Run until a signal comes, and return the exit status. A lost Lease ends it, or `rejoin`s."""
    hold_signals()
    from superpod.kube.client import connect
    from superpod.kube.lease import LeaseLostError
    from superpod.kube.rejoining import Rejoining
    from superpod.runtime.daemon import run_with_server
    from superpod.runtime.server import bind

    async def work() -> None:
        async with connect(kubeconfig, program) as transport:
            listener = bind(listen) if listen else None
            log.info("%s %s uses %s", program, __version__, transport.credentials.server)
            if listener:
                log.info("listening on %s", Address(*listener.getsockname()[:2]))
            daemon = Rejoining(lambda: build(transport)) if rejoin else build(transport)
            await run_with_server(daemon, listener)

    logs.configure(log_level)
    try:
        asyncio.run(until_signalled(work()))
    except UsageError:
        raise
    except Exception as error:
        cause = logs.first_cause(error)
        log.error("exiting: %s", cause, exc_info=not isinstance(cause, LeaseLostError))
        return 1
    return 0

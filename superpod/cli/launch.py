"""Starting a daemon against a real cluster."""

import asyncio
import logging
from collections.abc import Callable

from superpod import __version__
from superpod.kube.client import KubeTransport, connect
from superpod.kube.lease import LeaseLostError
from superpod.runtime import logs
from superpod.runtime.daemon import Daemon, run_with_server, until_signalled
from superpod.runtime.server import bind
from superpod.runtime.settings import Address, UsageError

log = logging.getLogger(__name__)


def launch(
    program: str,
    build: Callable[[KubeTransport], Daemon],
    kubeconfig: str | None,
    listen: Address | None,
    log_level: str,
) -> int:
    """Run until a signal comes, and return the exit status."""

    async def work() -> None:
        async with connect(kubeconfig, program) as transport:
            listener = bind(listen) if listen else None
            log.info("%s %s uses %s", program, __version__, transport.credentials.server)
            if listener:
                log.info("listening on %s", Address(*listener.getsockname()[:2]))
            await run_with_server(build(transport), listener)

    logs.configure(log_level)
    try:
        asyncio.run(until_signalled(work()))
    except UsageError:
        raise
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        log.error("exiting: %s", cause, exc_info=not isinstance(cause, LeaseLostError))
        return 1
    return 0

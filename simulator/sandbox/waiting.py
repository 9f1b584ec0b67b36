"""Waits for the parts of a sandbox to become ready."""

import asyncio
from collections.abc import Awaitable, Callable

from simulator.sandbox.errors import SandboxError
from simulator.sandbox.servers import Servers
from superpod.kube.transport import ApiError
from superpod.runtime.environment import monotonic

_LIMIT = 300.0
_POLL = 0.2


async def until(
    failure: str, condition: Callable[[], Awaitable[object]], limit: float = _LIMIT
) -> None:
    """Wait for the condition. A request that fails counts as its being false."""
    deadline = monotonic() + limit
    while True:
        cause = ""
        try:
            if await condition():
                return
        except ApiError as error:
            cause = f": {error}"
        if monotonic() > deadline:
            raise SandboxError(f"{failure} within {limit:.0f}s{cause}")
        await asyncio.sleep(_POLL)


async def until_api_is_ready(servers: Servers) -> None:
    await until("kube-apiserver was not ready", lambda: asyncio.to_thread(servers.is_ready))

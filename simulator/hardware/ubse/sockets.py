"""Serves a simulated UBS Engine on a unix socket."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from pathlib import Path

from simulator.hardware.ubse.engine import Engine


@contextlib.asynccontextmanager
async def listening(engine: Engine, path: Path) -> AsyncIterator[None]:
    """Serve the engine at this path.

    The socket refuses connections until the engine has started, and each start replaces its file.
    """
    server: asyncio.Server | None = None
    switched = asyncio.Event()

    async def follow() -> None:
        nonlocal server
        if server:
            server.close()
            server = None
        while engine.running and (wait := engine.answers.until_socket_opens()):
            await asyncio.sleep(wait)
        if engine.running:
            server = await asyncio.start_unix_server(engine.accept, sock=_bind(path))

    async def keep_following() -> None:
        while await switched.wait():
            switched.clear()
            await follow()

    _bind(path).close()
    if engine.answers.until_socket_opens():
        switched.set()
    else:
        await follow()
    engine.on_switch = switched.set
    follower = asyncio.create_task(keep_following())
    try:
        yield
    finally:
        follower.cancel()
        engine.on_switch = lambda: None
        engine.switch(running=False)
        await follow()
        if path.is_socket():
            path.unlink()


def _bind(path: Path) -> socket.socket:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_socket():
        path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(path))
        path.chmod(0o660)
    except OSError:
        listener.close()
        raise
    return listener

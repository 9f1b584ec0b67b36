"""Defines what a daemon is, and runs one beside its health and metrics server."""

import asyncio
import socket
from typing import Protocol

from superpod.runtime.server import Endpoints, serve


class Daemon(Endpoints, Protocol):
    async def run(self) -> None:
        """Work until cancelled."""


async def run_with_server(daemon: Daemon, listener: socket.socket | None) -> None:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(daemon.run())
        if listener:
            tasks.create_task(serve(listener, daemon))

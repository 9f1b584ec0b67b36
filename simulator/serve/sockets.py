"""Applies steps for `serve`, which puts each server's UBS Engine on a unix socket."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path

from simulator.hardware.fabric import Server
from simulator.hardware.ubse.sockets import listening
from simulator.scenario.model import Scenario
from simulator.scenario.target import Target
from superpod.runtime.errors import UsageError

Action = Callable[[], Awaitable[object]]


class SocketTarget(Target):
    """Serves the sockets.

    A step only changes the model. The I/O that it calls for is queued, and `catch_up` does it in
    order.
    """

    dry_run = False

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        super().__init__(scenario)
        self.folder = folder
        self._pending: list[Action] = []
        self._sockets: dict[str, contextlib.AsyncExitStack] = {}

    def socket(self, name: str) -> Path:
        return self.folder / name / "ubse.sock"

    def later(self, action: Action) -> None:
        self._pending.append(action)

    def take_pending(self) -> list[Action]:
        pending, self._pending = self._pending, []
        return pending

    async def catch_up(self) -> None:
        for action in self.take_pending():
            await action()

    async def prepare(self, names: list[str]) -> None:
        """Refuse, before anything is made, what would go wrong for any of these nodes."""
        for name in names:
            with contextlib.suppress(OSError):
                _, writer = await asyncio.open_unix_connection(self.socket(name))
                writer.close()
                raise UsageError(f"{self.socket(name)} is being served already")

    async def run(self) -> None:
        """Work in the background until cancelled."""
        await asyncio.Event().wait()

    async def close(self) -> None:
        for name in list(self._sockets):
            await self._close_socket(name)

    def server_added(self, server: Server) -> None:
        engine, path = self.hardware.engines[server.name], self.socket(server.name)

        async def listen() -> None:
            stack = self._sockets[server.name] = contextlib.AsyncExitStack()
            try:
                await stack.enter_async_context(listening(engine, path))
            except OSError as error:
                raise UsageError(f"cannot serve {path}: {error.strerror or error}") from None

        self.later(listen)

    def server_removed(self, name: str) -> None:
        self.later(lambda: self._close_socket(name))

    async def _close_socket(self, name: str) -> None:
        await self._sockets.pop(name).aclose()
        with contextlib.suppress(OSError):
            self.socket(name).parent.rmdir()

"""Runs the agents and exporters of the simulated nodes, as tasks of this process."""

import asyncio
import json
import socket
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from simulator.cluster.processes import start_as
from superpod.runtime.errors import UsageError
from superpod.runtime.server import bind
from superpod.runtime.settings import Address

Work = Callable[[], Coroutine[Any, Any, None]]


class Daemons:
    def __init__(self, first_address: Address, targets_file: Path) -> None:
        self.crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._first_address = first_address
        self._targets_file = targets_file
        self._addresses: dict[str, Address] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def ensure(self, name: str, work: Work | None) -> None:
        """Start the daemon unless it runs already, or stop it if `work` is None."""
        if work and name not in self._tasks:
            self._tasks[name] = start_as(name, work())
            self._tasks[name].add_done_callback(self._ended)
        elif not work and (task := self._tasks.pop(name, None)):
            task.cancel()
            await asyncio.wait([task])

    def listen(self, node: str) -> socket.socket:
        """Bind the port of a node's exporter, which stays the same when it starts again."""
        host, port = self._first_address
        if port and port + len(self._addresses) > 65535:
            raise UsageError(f"the exporters' ports, from {port} on, would pass 65535")
        next_address = Address(host, port + len(self._addresses) if port else 0)
        listener = bind(self._addresses.get(node, next_address), "--exporter-listen")
        self._addresses[node] = Address(host, listener.getsockname()[1])
        return listener

    def write_targets(self, nodes: list[str]) -> None:
        """Write the exporters' addresses in the format of Prometheus's `file_sd_configs`."""
        addresses = {n: self._addresses[n] for n in nodes if n in self._addresses}
        groups = [
            {"targets": [str(Address(host or "127.0.0.1", port))], "labels": {"instance": node}}
            for node, (host, port) in addresses.items()
        ]
        partial = self._targets_file.with_suffix(".partial")
        partial.write_text(json.dumps(groups, indent=2) + "\n")
        partial.replace(self._targets_file)

    async def close(self) -> None:
        await asyncio.gather(*(self.ensure(name, None) for name in list(self._tasks)))
        if self._addresses:
            self._targets_file.unlink(missing_ok=True)

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self.crash.done():
            self.crash.set_exception(error)

"""Restarts, restores and pauses the real servers, for the steps that break the control plane."""

import asyncio
import itertools
import signal
from collections.abc import Callable

from simulator.sandbox.servers import Servers
from simulator.sandbox.waiting import until_api_is_ready
from simulator.scenario.target import NoEffectError
from simulator.serve.sockets import Action

Later = Callable[[Action], None]

_APISERVER, _COLLECTOR = "kube-apiserver", "kube-controller-manager"
_CLIENTS = (_COLLECTOR, "kube-scheduler", "vc-controller-manager", "vc-scheduler")
_BETWEEN_PAUSES = 1.0


class ServerFaults:
    """Each method starts a fault, and returns the function that ends it."""

    def __init__(self, servers: Servers, later: Later) -> None:
        self._servers = servers
        self._later = later
        self.api_is_up = asyncio.Event()
        self.api_is_up.set()
        self._lock = asyncio.Lock()
        self._outages = 0
        self._snapshots = itertools.count()

    def restart_api(self) -> Callable[[], None]:
        self._in_order(self._stop_api)
        return lambda: self._in_order(self._start_api)

    def snapshot_etcd(self) -> Callable[[], None]:
        servers = self._servers
        if not (servers.programs / "etcdctl").exists():
            raise NoEffectError(f"there is no etcdctl in {servers.programs}")
        snapshot = servers.folder / f"snapshot-{next(self._snapshots)}"

        async def restore() -> None:
            await self._stop_api()
            await asyncio.to_thread(servers.restore_etcd, snapshot)
            snapshot.unlink()
            await self._start_api()

        self._in_order(lambda: asyncio.to_thread(servers.save_etcd, snapshot))
        return lambda: self._in_order(restore)

    def slow_collector(self, delay: float) -> Callable[[], None]:
        """Let the controller manager, which collects garbage, run only once in each `delay`."""

        async def pause() -> None:
            while True:
                collector = self._servers.children[_COLLECTOR].popen
                collector.send_signal(signal.SIGSTOP)
                try:
                    await asyncio.sleep(delay)
                finally:
                    collector.send_signal(signal.SIGCONT)
                await asyncio.sleep(_BETWEEN_PAUSES)

        task = asyncio.create_task(pause())

        def end() -> None:
            task.cancel()

        return end

    def _in_order(self, action: Action) -> None:
        """Start at once, because the actions of earlier steps may be waiting for the API server."""

        async def locked() -> None:
            async with self._lock:
                await action()

        task = asyncio.create_task(locked())
        self._later(lambda: task)

    async def _stop_api(self) -> None:
        """End its clients too, as the loss of their Leases would.

        One that is still starting would give up by itself, and after a restore their caches would
        be ahead of etcd.
        """
        self._outages += 1
        self.api_is_up.clear()
        for name in self._servers.children.keys() & {*_CLIENTS, _APISERVER}:
            self._servers.children[name].kill()

    async def _start_api(self) -> None:
        self._outages -= 1
        if not self._outages:
            self._servers.start(_APISERVER)
            await until_api_is_ready(self._servers)
            for name in self._servers.children.keys() & _CLIENTS:
                self._servers.start(name)
            self.api_is_up.set()

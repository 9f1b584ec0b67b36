"""Keeps each server's UBS Engine daemon in step with the fabric and the clock."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from simulator.hardware.fabric import Fabric, Server
from simulator.hardware.ubse.election import Daemon, Election


def clock() -> float:
    """Return the event loop's time, or outside a loop the clock that a real-time loop reads."""
    try:
        return asyncio.get_running_loop().time()
    except RuntimeError:
        return time.monotonic()


class Daemons:
    """Tracks every daemon and its election.

    A full mesh has one election. Elsewhere daemons never join, so each has its own.
    """

    def __init__(self, fabric: Fabric) -> None:
        self.lock = threading.RLock()
        """Tests change the fabric from another thread than the one that serves the sockets."""
        self.latest: dict[str, Daemon] = {}
        self._fabric = fabric
        self._meshes: dict[str, Election] = {}
        fabric.around_change = self._around_change

    def start(self, server: Server, *, settled: bool = False) -> Daemon:
        domain = server.domain
        election = Election(self._fabric, domain)
        if domain.meshed:
            election = self._meshes.setdefault(domain.name, election)
        listed = frozenset(domain.slots if domain.meshed else [server.slot])
        with self._changing([election], parting=False):
            daemon = Daemon(
                election, server, server.slot, -math.inf if settled else clock(), listed
            )
            _read_numa(daemon)
            election.add(daemon, settled=settled)
            self.latest[server.name] = daemon
        return daemon

    def set_state(self, name: str, *, running: bool, hung: bool) -> None:
        daemon = self.latest[name]
        server = daemon.server
        running = running and server.powered
        if running and daemon.stopped:
            daemon = self.start(server)
        if not daemon.stopped and (not running or hung != daemon.hung):
            with self._changing([daemon.election], parting=True):
                daemon.hung, daemon.stopped = hung, not running
                daemon.exited = server.powered and not running

    def current(self, name: str) -> Daemon:
        """Return the server's daemon, with its election brought up to this moment."""
        with self.lock:
            daemon = self.latest[name]
            if not daemon.election.settled:
                daemon.election.advance(clock())
            return daemon

    def online_with(self, name: str) -> set[str]:
        daemon = self.latest[name]
        domain = daemon.server.domain
        peers = domain.slots.values() if domain.meshed else [name]
        return {peer for peer in peers if peer in self.latest and daemon.reaches(self.latest[peer])}

    def lacks_master(self, name: str) -> bool:
        """Tell whether it reaches neither a master nor a standby, so that an election is due."""
        daemons = (self.latest[peer] for peer in self.online_with(name))
        return not any(d.standby or (d.cluster and d.cluster.master is d) for d in daemons)

    @contextlib.contextmanager
    def _changing(self, elections: Sequence[Election], *, parting: bool) -> Iterator[None]:
        with self.lock:
            now = clock()
            for election in elections:
                election.advance(now)
                if parting:
                    election.collect_reports()
            yield
            for election in elections:
                election.review(now)

    @contextlib.contextmanager
    def _around_change(self, servers: Sequence[Server], parting: bool) -> Iterator[None]:
        daemons = [self.latest[server.name] for server in servers if server.name in self.latest]
        moved = []
        with self._changing(list(dict.fromkeys(d.election for d in daemons)), parting=parting):
            yield
            for daemon in daemons:
                server = daemon.server
                if self._fabric.servers.get(server.name) is not server:
                    daemon.stopped = True
                    del self.latest[server.name]
                elif server.domain is not daemon.election.domain and not daemon.stopped:
                    daemon.stopped = True
                    moved.append(daemon)
                else:
                    _read_numa(daemon)
        for daemon in moved:
            self.start(daemon.server)
            self.set_state(daemon.server.name, running=True, hung=daemon.hung)


def _read_numa(daemon: Daemon) -> None:
    if daemon.server.domain.clos:
        daemon.numa = [replace(numa) for numa in daemon.server.numa]

"""Reports the fabric with the agent's own sampler, but only while the fabric can have news.

An agent that finds nothing new writes nothing but heartbeats. So each one rests from the time that
its SuperPod has settled until the next change of it, and then samples at the moments at which it
would have anyway. The controllers are set to take no report for stale, and the report of an agent
that has stopped is marked as failed when it would have turned stale.
"""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from prometheus_client import Counter

from simulator.cluster.in_memory import InMemoryCluster
from simulator.hardware.fabric import Server
from simulator.hardware.ubse.election import AGENT_LEADS, MASTERS_MERGE
from superpod.agent.changes import why_write
from superpod.agent.sampler import Sampler
from superpod.agent.settings import AgentSettings
from superpod.api.matrixmetric import LOCAL_NODE, FailedRead, Report
from superpod.api.resources import MATRIXMETRICS
from superpod.runtime.environment import monotonic
from superpod.runtime.timers import Timers
from superpod.ubse import UbseClient

_LONGEST_ELECTION = AGENT_LEADS + MASTERS_MERGE


class Agents:
    def __init__(
        self, cluster: InMemoryCluster, tasks: asyncio.TaskGroup, stale_after: float
    ) -> None:
        self._stale_after = stale_after
        self._cluster = cluster
        self._tasks = tasks
        self._running: dict[str, asyncio.Task[None]] = {}
        self._reports: dict[str, Report] = {}
        self._beats_from: dict[str, float] = {}
        """An agent that did not rest would count its heartbeats from this time."""
        self._expiries = Timers[str](self._go_stale)
        self._reads = Counter("reads", "Nothing serves this.", ["call", "result"], registry=None)
        self._settles_at = defaultdict[str, float](float)
        self._changed = defaultdict[str, asyncio.Event](asyncio.Event)
        self._around_change = cluster.fabric.around_change
        cluster.fabric.around_change = self._wake

    def set_running(self, settings: AgentSettings, *, running: bool) -> None:
        name = settings.node_name
        if running and name not in self._running:
            self._running[name] = self._tasks.create_task(self._report(settings))
            self._expiries.set(name, None)
        elif not running and name in self._running:
            self._running.pop(name).cancel()
            if name in self._reports:
                age = (monotonic() - self._beats_from.pop(name, monotonic())) % settings.heartbeat
                self._expiries.set(name, self._stale_after - age)

    def close(self) -> None:
        self._expiries.cancel_all()
        for task in self._running.values():
            task.cancel()

    @contextlib.contextmanager
    def _wake(self, servers: Sequence[Server], parting: bool) -> Iterator[None]:
        with self._around_change(servers, parting):
            yield
        settles_at = monotonic() + (_LONGEST_ELECTION if parting else 0.0)
        for domain in dict.fromkeys(server.domain.name for server in servers):
            self._settles_at[domain] = max(self._settles_at[domain], settles_at)
            self._changed.pop(domain, asyncio.Event()).set()

    async def _report(self, settings: AgentSettings) -> None:
        cluster, name, interval = self._cluster, settings.node_name, settings.interval
        connect, domain = (
            cluster.hardware.engines[name].connect,
            cluster.fabric.servers[name].domain,
        )
        ubse = UbseClient(timeout=settings.ubse_timeout, connect=connect)
        sampler = Sampler(ubse, settings, cluster.env, self._reads)
        report, due = self._reports.get(name, Report()), monotonic()
        while True:
            started = monotonic()
            due = max(due, started - interval / 2) + interval
            report = await sampler.sample(report)
            if sampler.recheck_at is not None:
                due = min(due, sampler.recheck_at)
            else:
                self._publish(report, settings)
                if started >= self._settles_at[domain.name] + settings.topology_interval:
                    await self._changed[domain.name].wait()
                    due += max(0, math.ceil((monotonic() - due) / interval)) * interval
            await asyncio.sleep(due - monotonic())

    def _publish(self, report: Report, settings: AgentSettings) -> None:
        name, before = settings.node_name, self._reports.get(settings.node_name)
        if reason := why_write(before, report, settings) if before else "first report":
            if reason != "heartbeat" or name not in self._beats_from:
                self._beats_from[name] = monotonic()
            self._reports[name] = report
            self._write(name, report)

    def _go_stale(self, name: str) -> None:
        """Have a silent agent's report count for as little as a stale one does."""
        failure = FailedRead(LOCAL_NODE, "Stale", "the agent has stopped")
        self._write(name, msgspec.structs.replace(self._reports[name], failed_reads=(failure,)))

    def _write(self, name: str, report: Report) -> None:
        storage, plural = self._cluster.storage, MATRIXMETRICS.plural
        spec = {"spec": msgspec.json.decode(msgspec.json.encode(report))}
        if stored := storage.objects(plural).get(name):
            storage.update(plural, stored | spec, f"agent/{name}")
        else:
            storage.create(plural, {"metadata": {"name": name}} | spec, f"agent/{name}")

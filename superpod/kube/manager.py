"""Runs a controller: its caches, its Lease, its Events, its readiness and its shutdown."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import replace
from typing import Any

from prometheus_client import Counter, Gauge, generate_latest

from superpod.kube.api import Api
from superpod.kube.events import Recorder
from superpod.kube.informer import Informer, Informers, State
from superpod.kube.lease import Election
from superpod.kube.metrics import CacheMetrics
from superpod.kube.settings import ManagerSettings
from superpod.kube.transport import Transport
from superpod.runtime.environment import Environment
from superpod.runtime.metrics import new_registry

Task = Callable[[], Coroutine[Any, Any, None]]

_LONGEST_RETRY = 10.0
# The first lists wait this long for the election.
_ELECTION_WAIT = 1.0


class Manager:
    """The daemon that every controller is built on.

    A controller makes its caches with `informers`, and registers its tasks and readiness checks.
    Every replica runs the caches, and only the leader runs the leader's tasks and sends Events.
    """

    def __init__(
        self,
        transport: Transport,
        settings: ManagerSettings,
        env: Environment,
        *,
        lease: str,
        event_source: str,
        metric_prefix: str,
    ) -> None:
        self.api = api = Api(transport, env.now)
        # Reports are dated by the API server, so its clock has to be ours too.
        self.env = env = replace(env, now=api.now)
        self.informers = Informers(api, env.random, settings.watch_timeout, _LONGEST_RETRY)
        self.registry = registry = new_registry()
        leader = Gauge(
            f"{metric_prefix}_leader", "1 if this replica leads, else 0.", registry=registry
        )
        leader.set_function(self.is_leader)
        about = "Kubernetes Events, by result: ok, error or dropped."
        outcomes = Counter(f"{metric_prefix}_events", about, ["result"], registry=registry)
        self.recorder = Recorder(api, event_source, settings.identity, env, outcomes)
        self._election = (
            Election(api, settings.namespace, lease, settings.identity, env)
            if settings.leader_elect
            else None
        )
        self._role_known = asyncio.Event()
        self._metric_prefix = metric_prefix
        self._tasks: list[Task] = [self._run_caches, self._lead]
        self._leader_tasks: list[Task] = [lambda: self.recorder.run(self.is_leader)]
        self._prerequisites: list[Informer[Any]] = []
        self._readiness_checks: list[Callable[[], str | None]] = []

    def add_task(self, task: Task) -> None:
        self._tasks.append(task)

    def add_leader_task(self, task: Task) -> None:
        self._leader_tasks.append(task)

    def add_readiness_check(self, why_not_ready: Callable[[], str | None]) -> None:
        self._readiness_checks.append(why_not_ready)

    def export_cache_metrics(self, informers: Callable[[], Iterable[Informer[Any]]]) -> None:
        self.registry.register(CacheMetrics(self._metric_prefix, informers))

    def lead_only_with(self, *informers: Informer[Any]) -> None:
        """Leave the Lease to other replicas until these caches have synced."""
        self._prerequisites += informers

    def annotate_lease(self, annotations: Callable[[], dict[str, str]]) -> None:
        if self._election:
            self._election.annotations = annotations

    def is_leader(self) -> bool:
        """Ask this before each write, because a process that was frozen may have been deposed."""
        return self._election is None or self._election.leading

    async def run(self) -> None:
        """Work until cancelled. Raises a group with `LeaseLostError` if the leader is deposed."""
        await _run_all(self._tasks)

    async def metrics(self) -> bytes:
        return generate_latest(self.registry)

    def why_not_ready(self) -> str | None:
        cause = next(filter(None, (check() for check in self._readiness_checks)), None)
        return cause or (self._election.refusal if self._election else None)

    async def _run_caches(self) -> None:
        # A new leader lists everything again, so what it listed just before would be wasted.
        if self._election and not self._prerequisites:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ELECTION_WAIT):
                    await self._role_known.wait()
        await self.informers.run()

    async def _lead(self) -> None:
        for informer in self._prerequisites:
            await informer.wait_for(State.CURRENT)
        if self._election:
            await self._election.lead(self._take_over, self._role_known.set)
        else:
            await _run_all(self._leader_tasks)

    async def _take_over(self) -> None:
        # A standby's watches may lag behind what the last leader saw and wrote.
        self.informers.relist()
        self._role_known.set()
        await _run_all(self._leader_tasks)


async def _run_all(tasks: Iterable[Task]) -> None:
    async with asyncio.TaskGroup() as group:
        for task in tasks:
            group.create_task(task())

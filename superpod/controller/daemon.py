"""The controller as a daemon."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from prometheus_client import generate_latest

from superpod.api.names import CONTROLLER_LEASE
from superpod.controller.caches import Caches
from superpod.controller.census import Census
from superpod.controller.metrics import ControllerMetrics, LeaderMetrics
from superpod.controller.reconciler import Reconciler
from superpod.controller.settings import ControllerSettings
from superpod.kube.api import Api
from superpod.kube.informer import Informer
from superpod.kube.lease import Election
from superpod.kube.metrics import CacheMetrics
from superpod.kube.port import Transport
from superpod.runtime.environment import Environment


@dataclass(frozen=True)
class _Essential:
    """The informers that matter at each scrape, since linkage can change while we run."""

    caches: Caches

    def __iter__(self) -> Iterator[Informer[Any]]:
        return iter(self.caches.essential)


class Controller:
    def __init__(self, transport: Transport, settings: ControllerSettings, env: Environment):
        api = Api(transport, env.now)
        # Reports are dated by the API server, so ours has to be its clock too.
        env = replace(env, now=api.now)
        self._metrics = ControllerMetrics()
        self._caches = Caches(api, settings, env.random)
        self._election = (
            Election(api, settings.namespace, CONTROLLER_LEASE, settings.identity, env)
            if settings.leader_elect
            else None
        )
        self._reconciler = Reconciler(
            api, self._caches, settings, env, self._metrics, may_write=lambda: self.leading
        )
        register = self._metrics.registry.register
        register(CacheMetrics("superpod_controller", _Essential(self._caches)))
        register(LeaderMetrics(lambda: self.leading, self._reconciler.unassigned_nodes))
        self._census = Census(api, self._caches, settings, env.random, lambda: self.leading)
        register(self._census)

    @property
    def leading(self) -> bool:
        return self._election is None or self._election.leading

    async def run(self) -> None:
        """Until cancelled. Raises a group with `LeaseLostError` if it is deposed."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._caches.run())
            tasks.create_task(self._census.run())
            if self._election:
                tasks.create_task(self._election.lead(self._take_over))
            else:
                tasks.create_task(self._reconciler.run())

    async def _take_over(self) -> None:
        # A standby's watches may lag behind what the last leader saw and wrote.
        for informer in self._caches.all:
            informer.relist()
        await self._reconciler.run()

    async def metrics(self) -> bytes:
        return generate_latest(self._metrics.registry)

    def why_not_ready(self) -> str | None:
        refusal = self._election.refusal if self._election else None
        return self._caches.why_not_synced() or refusal or self._caches.choices.why_not_in_force()

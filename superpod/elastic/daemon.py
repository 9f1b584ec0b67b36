"""Elastic training as a daemon."""

import asyncio
from dataclasses import replace

from prometheus_client import generate_latest

from superpod.elastic.caches import Caches
from superpod.elastic.metrics import ElasticMetrics
from superpod.elastic.reconciler import Reconciler
from superpod.elastic.settings import DRY_RUN_LEASE, LEASE, ElasticSettings
from superpod.kube.api import Api
from superpod.kube.informer import State
from superpod.kube.lease import Election
from superpod.kube.metrics import CacheMetrics
from superpod.kube.port import Transport
from superpod.runtime.environment import Environment


class Elastic:
    def __init__(self, transport: Transport, settings: ElasticSettings, env: Environment):
        api = Api(transport, env.now)
        env = replace(env, now=api.now)
        self._caches = caches = Caches(api, settings, env)
        self._metrics = ElasticMetrics(lambda: self.leading, caches.records, env.now)
        self._metrics.registry.register(CacheMetrics("superpod_elastic", caches.essential))
        lease = DRY_RUN_LEASE if settings.dry_run else LEASE
        self._election = (
            Election(api, settings.namespace, lease, settings.identity, env)
            if settings.leader_elect
            else None
        )
        self._reconciler = Reconciler(
            api, caches, settings, env, self._metrics, lambda: self.leading
        )

    @property
    def leading(self) -> bool:
        return self._election is None or self._election.leading

    async def run(self) -> None:
        """Until cancelled. Raises a group with `LeaseLostError` if it is deposed."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._caches.run())
            # Without these CRDs it could do nothing, so it must not keep the Lease from another.
            for informer in (self._caches.stored, self._caches.jobs):
                await informer.wait_for(State.CURRENT)
            await (
                self._election.lead(self._take_over) if self._election else self._reconciler.run()
            )

    async def _take_over(self) -> None:
        # A standby's watches may lag behind what the last leader saw and wrote.
        for informer in self._caches.all:
            informer.relist()
        await self._reconciler.run()

    async def metrics(self) -> bytes:
        return generate_latest(self._metrics.registry)

    def why_not_ready(self) -> str | None:
        return self._caches.why_not_synced()

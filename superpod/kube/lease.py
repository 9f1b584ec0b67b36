"""Leader election on a Lease, with the timing of Kubernetes' own controllers."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

import msgspec

from superpod.api.lease import Lease, LeaseSpec, micro_time
from superpod.api.meta import ObjectMeta
from superpod.api.resources import LEASES
from superpod.kube.api import Api
from superpod.kube.port import ApiError
from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.logs import Troubles

log = logging.getLogger(__name__)

LEASE_DURATION = 15
_RENEW_DEADLINE = 10.0
_RETRY_PERIOD = 2.0
_ATTEMPT_TIMEOUT = 4.0


class LeaseLostError(Exception):
    """This process must stop writing and exit."""


class Election:
    """Compares no clocks: a lease has expired once we have seen it unchanged for its duration."""

    def __init__(self, api: Api, namespace: str, name: str, identity: str, env: Environment):
        self._api = api
        self._resource = replace(LEASES, namespace=namespace)
        self._name = name
        self._identity = identity
        self._env = env
        self._title = f"Lease {namespace}/{name}"
        self._troubles = Troubles(log)
        self._seen: LeaseSpec | None = None
        self._seen_at = 0.0
        self._valid_until = float("-inf")

    @property
    def leading(self) -> bool:
        """Ask before each write: a process that was frozen wakes up still inside `lead`."""
        return monotonic() < self._valid_until

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Wait for the lease, and do the work while it lasts. Raises `LeaseLostError`."""
        try:
            while not await self._attempt():
                await asyncio.sleep(_RETRY_PERIOD * self._env.random.uniform(0.5, 1.0))
            log.info("leading as %s under %s", self._identity, self._title)
            async with asyncio.TaskGroup() as tasks:
                working = tasks.create_task(work())
                await self._renew_until_lost()
                working.cancel()
        except asyncio.CancelledError:
            await self._release()
            raise
        raise LeaseLostError(f"lost {self._title}")

    async def _renew_until_lost(self) -> None:
        while self.leading:
            await asyncio.sleep(min(_RETRY_PERIOD, self._valid_until - monotonic()))
            if self.leading:
                await self._attempt()

    async def _attempt(self) -> bool:
        started = monotonic()
        activity = f"updating {self._title}"
        try:
            async with asyncio.timeout(_ATTEMPT_TIMEOUT):
                won = await self._acquire()
        except (ApiError, TimeoutError) as error:
            if not (isinstance(error, ApiError) and error.status == 409):
                self._troubles.report(activity, str(error) or "no answer in time")
            return False
        self._troubles.clear(activity)
        self._valid_until = started + _RENEW_DEADLINE if won else float("-inf")
        return won

    async def _acquire(self) -> bool:
        lease = await self._api.get(self._resource, self._name)
        if lease and lease.spec != self._seen:
            self._seen, self._seen_at = lease.spec, monotonic()
        # If the Lease was deleted, its holder may not have noticed yet.
        seen = self._seen or LeaseSpec()
        mine = seen.holder_identity == self._identity
        expiry = self._seen_at + (seen.lease_duration_seconds or LEASE_DURATION)
        if seen.holder_identity and not mine and monotonic() < expiry:
            return False
        now = micro_time(self._env.now())
        spec = LeaseSpec(
            holder_identity=self._identity,
            lease_duration_seconds=LEASE_DURATION,
            acquire_time=seen.acquire_time if mine else now,
            renew_time=now,
            lease_transitions=seen.lease_transitions + (lease is not None and not mine),
        )
        if lease is None:
            await self._api.create(self._resource, Lease(ObjectMeta(self._name), spec))
        else:
            await self._api.update(self._resource, Lease(lease.metadata, spec))
        return True

    async def _release(self) -> None:
        """Hand over at once, now that the work has stopped. Failing that, the lease runs out."""
        if not self.leading:
            return
        self._valid_until = float("-inf")
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_ATTEMPT_TIMEOUT):
                lease = await self._api.get(self._resource, self._name)
                if lease and lease.spec.holder_identity == self._identity:
                    spec = msgspec.structs.replace(lease.spec, holder_identity="")
                    await self._api.update(self._resource, Lease(lease.metadata, spec))
                    log.info("released %s", self._title)

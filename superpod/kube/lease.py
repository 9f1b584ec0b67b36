"""Leader election on a Lease, with the timing of Kubernetes' own controllers.

There is one leader in the cluster, whichever namespaces the candidates start in. A candidate claims
the Lease of its own namespace, and only then looks at those of the same name in the others. Of two
that claim at once, at least one therefore sees the other, and withdraws to try again later.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from superpod.api.lease import Lease, LeaseSpec, micro_time
from superpod.api.meta import ObjectMeta
from superpod.api.resources import ALL_LEASES, LEASES, Resource
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.errors import CannotRunError
from superpod.runtime.logs import FailureLog

log = logging.getLogger(__name__)

LEASE_DURATION = 15
_RENEW_DEADLINE = 10.0
_RETRY_PERIOD = 2.0
_ATTEMPT_TIMEOUT = 4.0
# A claim takes two lists as well, and must leave time for the first renewal.
_CLAIM_TIMEOUT = 6.0
# A list across namespaces makes the server read every Node's Lease too, so a leader seldom asks.
_OTHER_LEADER_POLL = 10.0
# Where the charts and examples/rbac.yaml put the Lease.
_USUAL_NAMESPACE = "kube-system"
# A Lease there belongs to a Node that happens to have the name.
_NODE_LEASES = "kube-node-lease"


class LeaseLostError(CannotRunError):
    """This process must stop writing and exit."""


@dataclass(frozen=True)
class _Observed:
    spec: LeaseSpec
    since: float
    """When we first saw the Lease with this content."""


class Election:
    """Compares no clocks: a lease has expired once we have seen it unchanged for its duration."""

    def __init__(self, api: Api, namespace: str, name: str, identity: str, env: Environment):
        self.refusal: str | None = None
        """Set while this process cannot lead for want of permission, or of its namespace."""
        self.annotations: Callable[[], dict[str, str]] = dict
        """This gives what the holder has to tell those who read its Lease."""
        self._api = api
        self._namespaces = list(dict.fromkeys((namespace, _USUAL_NAMESPACE)))
        """Where it may keep its Lease. The first is in use."""
        self._resources = {each: replace(LEASES, namespace=each) for each in self._namespaces}
        self._name = name
        self._identity = identity
        self._env = env
        self._failure_log = FailureLog(log)
        self._seen: dict[str, _Observed] = {}
        self._has_listed_others = False
        self._said: set[str] = set()
        self._valid_until = float("-inf")

    @property
    def leading(self) -> bool:
        """Ask before each write: a process that was frozen wakes up still inside `lead`."""
        return monotonic() < self._valid_until

    @property
    def _resource(self) -> Resource[Lease]:
        return self._resources[self._namespaces[0]]

    @property
    def _title(self) -> str:
        return f"Lease {self._namespaces[0]}/{self._name}"

    async def lead(
        self,
        work: Callable[[], Coroutine[Any, Any, None]],
        on_standby: Callable[[], None] = lambda: None,
    ) -> None:
        """Wait for the lease, and do the work while it lasts. Raises `LeaseLostError`."""
        try:
            while not await self._attempt(self._acquire):
                on_standby()
                await asyncio.sleep(_RETRY_PERIOD * self._env.random.uniform(0.5, 1.0))
            log.info("leading as %s under %s", self._identity, self._title)
            async with asyncio.TaskGroup() as tasks:
                working = tasks.create_task(work())
                renewing = tasks.create_task(self._renew_until_lost())
                other = tasks.create_task(self._await_other_leader())
                await asyncio.wait((renewing, other), return_when=asyncio.FIRST_COMPLETED)
                self._valid_until = float("-inf")
                cause = f": {other.result()}" if other.done() else ""
                for task in (working, renewing, other):
                    task.cancel()
        except asyncio.CancelledError:
            await self._release()
            raise
        raise LeaseLostError(f"lost {self._title}{cause}")

    async def leaders(self) -> list[str]:
        """Describe who leads, in any namespace, without claiming anything.

        A holder that has died is named until calls have seen its Lease unchanged for its duration.
        """
        await self._read()
        own = self._namespaces[0]
        live = {own: self._seen[own].spec} if self._is_taken() else {}
        live |= await self._other_leaders()
        return [self._describe(namespace, spec) for namespace, spec in live.items()]

    async def _renew_until_lost(self) -> None:
        while self.leading:
            await asyncio.sleep(min(_RETRY_PERIOD, self._valid_until - monotonic()))
            if self.leading:
                await self._attempt(self._renew)

    async def _await_other_leader(self) -> str:
        """Wait for a leader elsewhere. It may be unable to read our Lease, so we give way."""
        while True:
            await asyncio.sleep(_OTHER_LEADER_POLL)
            with contextlib.suppress(ApiError):
                for namespace, spec in (await self._other_leaders()).items():
                    # A mere claim is about to be withdrawn, and has never been renewed.
                    if spec.renew_time != spec.acquire_time:
                        return self._describe(namespace, spec)

    async def _attempt(self, step: Callable[[], Coroutine[Any, Any, bool]]) -> bool:
        started = monotonic()
        activity = f"updating {self._title}"
        try:
            async with asyncio.timeout(_ATTEMPT_TIMEOUT if self.leading else _CLAIM_TIMEOUT):
                won = await step()
        except (ApiError, TimeoutError) as error:
            status = error.status if isinstance(error, ApiError) else 0
            if status != 409:
                self._failure_log.report(activity, str(error) or "no answer in time")
            # A 404 is about the namespace, which a kubeconfig may name long after it has gone.
            if status in (403, 404) and step == self._acquire:
                self.refusal = self.refusal or f"{self._title}: {error}"
                self._namespaces.reverse()
            return False
        self._failure_log.clear(activity)
        self.refusal = None
        self._valid_until = started + _RENEW_DEADLINE if won else float("-inf")
        return won

    async def _acquire(self) -> bool:
        if not self._has_listed_others:
            # An abandoned Lease elsewhere runs out while we stand by, and delays no takeover.
            await self._other_leaders()
        lease = await self._read()
        if self._is_taken():
            return False
        if not await self._must_yield():
            lease = await self._write(lease, acquired=None)
            if not await self._must_yield():
                return True
        await self._vacate(lease)
        return False

    async def _renew(self) -> bool:
        lease = await self._read()
        if self._is_taken():
            return False
        await self._write(lease, acquired=self._seen[self._namespaces[0]].spec.acquire_time)
        return True

    async def _read(self) -> Lease | None:
        # If the Lease was deleted, its holder may not have noticed yet, so the observation stays.
        if lease := await self._api.get(self._resource, self._name):
            self._note(self._namespaces[0], lease.spec)
        return lease

    async def _write(self, lease: Lease | None, acquired: str | None) -> Lease:
        now, before = micro_time(self._env.now()), lease.spec if lease else LeaseSpec()
        changes_hands = lease is not None and before.holder_identity != self._identity
        spec = LeaseSpec(
            holder_identity=self._identity,
            lease_duration_seconds=LEASE_DURATION,
            acquire_time=acquired or now,
            renew_time=now,
            lease_transitions=before.lease_transitions + changes_hands,
        )
        meta = lease.metadata if lease else ObjectMeta(self._name)
        meta = msgspec.structs.replace(meta, annotations=meta.annotations | self.annotations())
        write = self._api.update if lease else self._api.create
        written = await write(self._resource, Lease(meta, spec))
        self._note(self._namespaces[0], written.spec)
        return written

    def _note(self, namespace: str, spec: LeaseSpec) -> None:
        if namespace not in self._seen or self._seen[namespace].spec != spec:
            self._seen[namespace] = _Observed(spec, monotonic())

    def _is_taken(self) -> bool:
        seen = self._seen.get(self._namespaces[0])
        return seen is not None and self._is_live(seen, seen.spec.lease_duration_seconds)

    def _is_live(self, seen: _Observed, duration: int | None = None) -> bool:
        others = seen.spec.holder_identity not in ("", self._identity)
        return others and monotonic() < seen.since + (duration or LEASE_DURATION)

    async def _must_yield(self) -> bool:
        others = await self._other_leaders()
        for namespace, spec in others.items():
            self._say_once(logging.INFO, f"standing by: {self._describe(namespace, spec)}")
        return bool(others)

    async def _other_leaders(self) -> dict[str, LeaseSpec]:
        """The live Leases of other namespaces. The duration that they state is not trusted."""
        own, asked = self._namespaces[0], monotonic()
        for namespace, spec in (await self._readable_leases()).items():
            if namespace != own:
                self._note(namespace, spec)
        self._has_listed_others = True
        # Only an answer to a request that we sent after its end shows that a Lease has run out.
        waited = monotonic() - asked
        return {
            namespace: seen.spec
            for namespace, seen in sorted(self._seen.items())
            if namespace != own and self._is_live(replace(seen, since=seen.since + waited))
        }

    async def _readable_leases(self) -> dict[str, LeaseSpec]:
        try:
            listed = await self._api.list(
                ALL_LEASES, {"fieldSelector": f"metadata.name={self._name}"}
            )
            found = {lease.metadata.namespace: lease.spec for lease in listed.items.values()}
            found.pop(_NODE_LEASES, None)
            return found
        except ApiError as error:
            if error.status != 403:
                raise
            self._say_once(logging.WARNING, f"cannot see leaders in other namespaces: {error}")
        if self._namespaces[0] == _USUAL_NAMESPACE:
            return {}
        try:
            usual = await self._api.get(replace(LEASES, namespace=_USUAL_NAMESPACE), self._name)
        except ApiError as error:
            if error.status != 403:
                raise
            return {}
        return {_USUAL_NAMESPACE: usual.spec} if usual else {}

    def _describe(self, namespace: str, spec: LeaseSpec) -> str:
        return f"{spec.holder_identity} holds Lease {namespace}/{self._name}"

    def _say_once(self, level: int, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.log(level, "%s", message)

    async def _vacate(self, lease: Lease | None) -> bool:
        if lease is None or lease.spec.holder_identity != self._identity:
            return False
        spec = msgspec.structs.replace(lease.spec, holder_identity="")
        await self._api.update(self._resource, Lease(lease.metadata, spec))
        return True

    async def _release(self) -> None:
        """Hand over at once, now that the work has stopped. Failing that, the lease runs out."""
        self._valid_until = float("-inf")
        seen = self._seen.get(self._namespaces[0])
        if seen is None or seen.spec.holder_identity != self._identity:
            return
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_ATTEMPT_TIMEOUT):
                if await self._vacate(await self._api.get(self._resource, self._name)):
                    log.info("released %s", self._title)

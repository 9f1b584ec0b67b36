"""Removes what quarantine has left in a cluster whose controller is gone."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from superpod.api.names import CONTROLLER_LEASE
from superpod.api.resources import NODES, SUPERPODS
from superpod.controller.node_patches import condition_patch, taint_patch
from superpod.kube.api import Api
from superpod.kube.lease import Election
from superpod.kube.transport import ApiError
from superpod.runtime.backoff import Backoff
from superpod.runtime.environment import Environment, monotonic

_POLL = 1.0
# A standby takes a free Lease within this time.
_TAKEOVER = 5.0
_ATTEMPTS = 10
_LONGEST_RETRY = 2.0


@dataclass
class Released:
    """Names the objects that lost something of ours, or that would lose it in a dry run."""

    taints: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    superpods: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """The cause for each object that could not be changed, by its kind and name."""


class Release:
    """It never writes the SuperPodConfig, so a later controller quarantines as the last one did."""

    def __init__(self, api: Api, env: Environment) -> None:
        self._api = api
        self._env = env
        self._election = Election(api, "kube-system", CONTROLLER_LEASE, "", env)

    async def leader(self) -> str | None:
        """Describe the controller that holds the Lease, if there is one."""
        return next(iter(await self._election.leaders()), None)

    async def lasting_leader(self, timeout: float, on_wait: Callable[[str], None]) -> str | None:
        """Wait until no controller leads or takes over, or describe the one that still leads."""
        started = last_led = monotonic()
        announced = False
        while (leader := await self.leader()) or monotonic() < last_led + _TAKEOVER:
            if leader:
                last_led = monotonic()
                if last_led >= started + timeout:
                    return leader
                if not announced:
                    on_wait(leader)
                    announced = True
            await asyncio.sleep(_POLL)
        return None

    async def run(self, *, dry_run: bool) -> Released:
        """Remove our taints and conditions, and the records from which they would be put back."""
        nodes = (await self._api.list(NODES)).items
        found = Released(
            taints=sorted(name for name, node in nodes.items() if node.fault_taint),
            conditions=sorted(name for name, node in nodes.items() if node.fault_condition),
            superpods=await self._superpods_with_records(),
        )
        if dry_run:
            return found
        done = Released()
        # The taints go first, because they are what keeps pods waiting.
        for kind, names, removed, remove in (
            (NODES.kind, found.taints, done.taints, self._untaint),
            (NODES.kind, found.conditions, done.conditions, self._remove_condition),
            (SUPERPODS.kind, found.superpods, done.superpods, self._remove_records),
        ):
            for name in names:
                try:
                    await self._with_retries(remove, name)
                except ApiError as error:
                    # If the server itself fails, every other object would wait for the same answer.
                    if not error.refused:
                        raise
                    if error.status != 404:
                        done.failures[f"{kind} {name}"] = str(error)
                else:
                    removed.append(name)
        return done

    async def _with_retries(self, remove: Callable[[str], Awaitable[None]], name: str) -> None:
        backoff = Backoff(self._env.random, _LONGEST_RETRY)
        for _ in range(_ATTEMPTS - 1):
            try:
                return await remove(name)
            except ApiError as error:
                if error.refused and error.status not in (409, 429):
                    raise
                await asyncio.sleep(backoff.next(error.retry_after))
        return await remove(name)

    async def _untaint(self, name: str) -> None:
        if (node := await self._api.get(NODES, name)) and node.fault_taint:
            await self._api.patch(NODES, name, taint_patch(node, None))

    async def _remove_condition(self, name: str) -> None:
        if (node := await self._api.get(NODES, name)) and node.fault_condition:
            await self._api.patch_status(NODES, name, condition_patch(node, None))

    async def _remove_records(self, name: str) -> None:
        patch = {"status": {"quarantine": None}}
        await self._api.exchange("PATCH", SUPERPODS.path(name, "status"), {}, patch)

    async def _superpods_with_records(self) -> list[str]:
        try:
            superpods = (await self._api.list(SUPERPODS)).items
        except ApiError as error:
            # The CRD may have been deleted already.
            if error.status == 404:
                return []
            raise
        return sorted(name for name, superpod in superpods.items() if superpod.status.quarantine)

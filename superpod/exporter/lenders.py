"""The Kubernetes names of lenders, which UBS Engine knows only by slot and host name."""

import asyncio
import logging
from collections.abc import Sequence
from random import Random

from superpod.api.matrixmetric import Peer
from superpod.api.names import Pair
from superpod.api.resources import SUPERPODS
from superpod.api.superpod import MemberStatus
from superpod.kube.api import Api
from superpod.kube.port import ApiError
from superpod.runtime.backoff import Backoff
from superpod.runtime.environment import monotonic
from superpod.runtime.logs import Troubles

log = logging.getLogger(__name__)

_READ_TIMEOUT = 2.0
_SHORTEST_GAP, _LONGEST_GAP = 4.0, 120.0
# A machine can join the cluster again under another name.
_RECHECK_AFTER = 600.0


class Lenders:
    def __init__(self, api: Api, random: Random) -> None:
        self._api = api
        self._members: Sequence[Sequence[MemberStatus]] = []
        self._names: dict[Peer, str] = {}
        self._read_at = self._next_read = float("-inf")
        self._backoff = Backoff(random, _LONGEST_GAP, _SHORTEST_GAP)
        self._troubles = Troubles(log)

    async def resolve(self, lenders: set[Peer], superpod_ids: Sequence[str]) -> dict[Peer, str]:
        """The names that are known. `superpod_ids` are the SuperPods to look in, best first."""
        self._match(lenders)
        unknown = any(lender.host_name and lender not in self._names for lender in lenders)
        old = bool(lenders) and monotonic() >= self._read_at + _RECHECK_AFTER
        if superpod_ids and (unknown or old) and monotonic() >= self._next_read:
            await self._read(superpod_ids)
            self._match(lenders)
            if lenders <= self._names.keys():
                self._backoff.reset()
            self._next_read = monotonic() + self._backoff.next()
        return self._names

    def _match(self, lenders: set[Peer]) -> None:
        # A lender that has since left the SuperPod keeps its name.
        self._names = {
            lender: name
            for lender in lenders
            if (name := self._find(lender) or self._names.get(lender))
        }

    def _find(self, lender: Peer) -> str | None:
        return next(filter(None, (_find(lender, m) for m in self._members)), None)

    async def _read(self, superpod_ids: Sequence[str]) -> None:
        activity = "reading the SuperPod, to name lenders,"
        members = []
        try:
            async with asyncio.timeout(_READ_TIMEOUT):
                for superpod_id in superpod_ids:
                    if superpod := await self._api.get(SUPERPODS, Pair.of_id(superpod_id).superpod):
                        members.append(superpod.status.members)
        except (ApiError, TimeoutError) as error:
            self._troubles.report(activity, str(error) or "the API server did not answer in time")
            return
        self._troubles.clear(activity)
        self._members, self._read_at = members, monotonic()


def _find(lender: Peer, members: Sequence[MemberStatus]) -> str | None:
    """The one member that fits. Slots repeat between domains, so a slot alone is no match."""
    host = lender.host_name
    fitting = [m.name for m in members if (m.slot_id, m.host_name) == (lender.slot_id, host)]
    if not fitting:
        # A member without a report has only its name, which the kubelet makes from the host name.
        likely = {host.lower(), host.lower().partition(".")[0]}
        fitting = [m.name for m in members if m.host_name is None and m.name in likely]
    return fitting[0] if len(fitting) == 1 else None

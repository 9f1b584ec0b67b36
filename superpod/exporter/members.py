"""Finds the Node names of this node's peers, which UBS Engine knows by slot and host name."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from random import Random

from superpod.api.matrixmetric import Peer
from superpod.api.names import Pair, same_host
from superpod.api.resources import SUPERPODS
from superpod.api.superpod import MemberStatus
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.runtime.backoff import Backoff
from superpod.runtime.environment import monotonic
from superpod.runtime.logs import FailureLog
from superpod.topology.server import View

log = logging.getLogger(__name__)

_READ_TIMEOUT = 2.0
_SHORTEST_GAP, _LONGEST_GAP = 4.0, 120.0
# A machine can join the cluster again under another name.
_RECHECK_AFTER = 600.0


class Members:
    """Reads the SuperPod only while a lender or an offline slot needs a name."""

    def __init__(self, api: Api, random: Random) -> None:
        self.lender_names: dict[Peer, str] = {}
        self._api = api
        self._members: Sequence[Sequence[MemberStatus]] = []
        self._offline_slots = frozenset[int]()
        """These slots have been offline since before the SuperPod was last read."""
        self._read_at = self._next_read = float("-inf")
        self._backoff = Backoff(random, _LONGEST_GAP, _SHORTEST_GAP)
        self._failure_log = FailureLog(log)

    def update(self, lenders: Collection[Peer], view: View | None) -> bool:
        """Name the lenders, and tell whether the SuperPod should be read again."""
        self._match(lenders)
        offline, age = view.offline_slots if view else frozenset(), monotonic() - self._read_at
        self._offline_slots &= offline if view else self._offline_slots
        # An offline peer may join the SuperPod, or be taken out of it and no longer be missed.
        lost = view and (view.peers != view.online or self.offline_peers(view))
        wanted = (
            any(lender.host_name and lender not in self.lender_names for lender in lenders)
            or not offline <= self._offline_slots
            or (lost and age >= _LONGEST_GAP)
            or ((lenders or offline) and age >= _RECHECK_AFTER)
        )
        return bool(wanted) and monotonic() >= self._next_read

    async def read(
        self, lenders: Collection[Peer], view: View | None, superpod_ids: Sequence[str]
    ) -> None:
        """`superpod_ids` are the SuperPods to look in, the best first."""
        if await self._read(superpod_ids):
            self._offline_slots = view.offline_slots if view else frozenset()
            self._match(lenders)
            if self.lender_names.keys() >= set(lenders):
                self._backoff.reset()
        self._next_read = monotonic() + self._backoff.next()

    def offline_peers(self, view: View) -> list[Peer]:
        """List the offline peers that are members. The other offline slots may well be empty."""
        named = view.peers - view.online
        if not self._members:
            return sorted(named)
        members = self._members[0]
        found = {peer for peer in named if _find(peer, members)}
        # The master names only those that it has heard from.
        by_slot = {member.slot_id: member for member in members if member.slot_id is not None}
        if len(by_slot) == sum(member.slot_id is not None for member in members):
            nameless = view.offline_slots - {peer.slot_id for peer in named}
            found |= {Peer(s, by_slot[s].host_name or "") for s in nameless if s in by_slot}
        return sorted(found)

    def _match(self, lenders: Collection[Peer]) -> None:
        # A lender that has since left the SuperPod keeps its name.
        self.lender_names = {
            lender: name
            for lender in lenders
            if (name := self._find(lender) or self.lender_names.get(lender))
        }

    def _find(self, lender: Peer) -> str | None:
        return next(filter(None, (_find(lender, m) for m in self._members)), None)

    async def _read(self, superpod_ids: Sequence[str]) -> bool:
        activity = "reading the SuperPod, to name peers,"
        members = []
        try:
            async with asyncio.timeout(_READ_TIMEOUT):
                for superpod_id in superpod_ids:
                    if superpod := await self._api.get(SUPERPODS, Pair.of_id(superpod_id).superpod):
                        members.append(superpod.status.members)
        except (ApiError, TimeoutError) as error:
            self._failure_log.report(
                activity, str(error) or "the API server did not answer in time"
            )
            return False
        self._failure_log.clear(activity)
        self._members, self._read_at = list(filter(None, members)), monotonic()
        return True


def _find(peer: Peer, members: Sequence[MemberStatus]) -> str | None:
    """Name the one member that is this peer.

    Slots repeat between domains, so a slot alone is no match.
    """
    host = peer.host_name
    fitting = [m.name for m in members if (m.slot_id, m.host_name) == (peer.slot_id, host)]
    if not fitting:
        # A member without a report has only its name, which the kubelet makes from the host name.
        fitting = [m.name for m in members if m.host_name is None and same_host(host, m.name)]
    return fitting[0] if len(fitting) == 1 else None

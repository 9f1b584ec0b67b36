"""Sizes a rescue by what waiting gangs would leave, since they are served before a replacement.

A Job that keeps its place loses the time of a repair. Nodes that it gives up may never come back.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from superpod.api.event import Notice
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.avoidance import nodes_to_avoid
from superpod.elastic.plan.candidate import Candidate
from superpod.elastic.plan.claims import name_of
from superpod.elastic.plan.pending_gangs import PendingGangs, taken
from superpod.elastic.plan.pool import Assumption, PoolCapacity
from superpod.elastic.plan.snapshot import Decision, Snapshot
from superpod.output.wording import listing

# A gang that has had room for this long, and has not started, waits for something else.
STARTING_TIME = 30.0


class _Rescue(NamedTuple):
    candidate: Candidate
    most: Size
    cause: str


class Contention:
    """Decides, during one pass, the resizes that faults call for."""

    def __init__(self, snapshot: Snapshot, capacity: PoolCapacity, gangs: PendingGangs) -> None:
        self.gangs = gangs
        self.held: dict[str, _Rescue] = {}
        """The Jobs that have been left as they are, by their keys."""
        self._snapshot = snapshot
        self._capacity = capacity

    def resize_or_hold(self, candidate: Candidate, most: Size, cause: str) -> Decision:
        """Give the Job what others leave of the size `most`, or else leave it as it is."""
        decision = self._decide(self._capacity, rescue := _Rescue(candidate, most, cause))
        if not decision.size:
            self.held[candidate.job.metadata.key] = rescue
        return decision

    def resize_together(self) -> Iterator[Decision | None]:
        """Resize at once those of the held Jobs that only stand in each other's way.

        It yields None after each trial, as a pause.
        """
        group, before = self.held, self.gangs.stopped
        while len(group) > 1:
            self.gangs.stopped = before | {key: r.candidate.pods for key, r in group.items()}
            trial, able = self._capacity.copy(), {}
            for key, rescue in group.items():
                if self._decide(trial, rescue).size:
                    able[key] = rescue
                yield None
            if len(able) == len(group):
                yield from (self._decide(self._capacity, rescue) for rescue in group.values())
                return
            group = able
        self.gangs.stopped = before

    def _decide(self, capacity: PoolCapacity, rescue: _Rescue) -> Decision:
        (candidate, most, cause), gangs, now = rescue, self.gangs, self._snapshot.now
        job, policy = candidate.job, candidate.policy
        shares_of = partial(gangs.shares, job.metadata.key, policy.resource, candidate.pods)
        shares, since = shares_of(of_free_room=True), candidate.stabilization.yielding_since
        starting = any(share.free_now for share in shares)
        since = None if not starting else now if since is None else since
        due = math.inf if since is None else since + STARTING_TIME
        if due <= now:
            shares, due = shares_of(), math.inf
        served_first = partial(gangs.quotas.served_first, job, policy)
        admitted = (size for size in _worthwhile(candidate, most) if not served_first(size))
        with capacity.without(candidate.pods), taken(capacity, shares):
            fit = capacity.first_fit(policy, admitted, Assumption.UNKNOWN_IS_HEALTHY)
        if fit is None:
            others = sorted(map(name_of, {*served_first(most), *(share.key for share in shares)}))
            message = (
                f"{cause}. There is room for {most}, but {listing(others)} would be served first"
                " during a resize, so the Job is left as it is."
            )
            notice = Notice("Warning", "ScaleInHeld", message)
            candidate.stabilization = replace(candidate.stabilization, was_held=True)
            return candidate.decide(notice, again_at=due, yielding_since=since)
        size, slots = fit
        gangs.stopped[job.metadata.key] = candidate.pods
        capacity.release(candidate.pods)
        capacity.reserve(policy.shape(size), slots)
        cause += ", and waiting gangs come first" if size < most else ""
        avoid = nodes_to_avoid(self._snapshot.pool, policy, size, slots)
        return candidate.decide(size=size, cause=cause, avoid=avoid)


def _worthwhile(candidate: Candidate, most: Size) -> list[Size]:
    """List the sizes for which the Job may give up its place. It yields at most half to others."""
    present = candidate.policy.size
    sizes = [size for size in candidate.policy.sizes if size <= most]
    # A Job that we have stopped has no place to lose, and none should work on broken fabric.
    if candidate.awaits_nodes or (candidate.parted and candidate.placed):
        return sizes
    return [size for size in sizes if size == most or 2 * _total(size) >= _total(present)]


def _total(size: Size) -> int:
    return size.replicas * max(1, size.npus)

"""Checks `no-dangling`, `one-parent` and `tier-kept`, which concern the order of the writes.

Volcano's scheduler crashes on a missing child, and stops at a child with two parents. Once a
tier's last HyperNode has gone, it lets the gangs that ask for that tier run anywhere.
"""

import math
from collections import Counter, defaultdict

from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import Change, Storage
from simulator.cluster.objects import children_of, tier_offers
from simulator.invariants.history import History
from simulator.invariants.journal import Journal
from simulator.invariants.outages import Outages
from superpod.runtime.environment import monotonic

# No client can see what somebody else does between its last look and its write.
_LAST_LOOK = 0.1


class TreeSafety:
    def __init__(
        self, storage: Storage, history: History, outages: Outages, journal: Journal
    ) -> None:
        self._storage = storage
        self._history = history
        self._outages = outages
        self._journal = journal
        self._parents = defaultdict[str, dict[str, float]](dict)
        """For each child, this has its parents, and when somebody else made each name it."""
        self._deleted: dict[str, float] = {}
        self._offered = Counter[int | str]()
        self._withdrawn: dict[int | str, float] = {}
        """This says when somebody else last took a HyperNode out of each tier."""
        self._edited_in: dict[str, set[int | str]] = {}
        """For each HyperNode, this has the tiers that it has only by somebody's edit."""
        storage.observers.append(self._changed)

    def _changed(self, change: Change) -> None:
        if change.plural != "hypernodes":
            return
        name, by_us = change.name, is_client(change.actor, "controller")
        at = -math.inf if by_us else monotonic()
        old, new = set(children_of(change.old)), set(children_of(change.new))
        for child in old - new:
            del self._parents[child][name]
        self._offered.subtract(before := tier_offers(change.old))
        self._offered.update(after := tier_offers(change.new))
        self._withdrawn |= {} if by_us else dict.fromkeys(before - after, at)
        edited_in = self._edited_in.get(name, set())
        added = after - before if change.old and not by_us else set()
        self._edited_in[name] = (edited_in | added) & after
        if change.new is None:
            self._deleted[name] = at
        if by_us:
            self._check_children(name, sorted(new - old))
            self._check_tiers(name, before - after - edited_in)
            self._journal.marks["parentsLeft"] += bool(old - new)
            if change.new is None and (parent := self._known_parent(name)):
                self._journal.violate("no-dangling", f"{name} was deleted while {parent} named it")
        for child in new - old:
            self._parents[child][name] = at

    def _known_parent(self, child: str) -> str | None:
        known = (name for name, at in self._parents[child].items() if at < monotonic() - _LAST_LOOK)
        return next(known, None)

    def _check_children(self, name: str, added: list[str]) -> None:
        for child in added:
            just_gone = self._deleted.get(child, -math.inf) >= monotonic() - _LAST_LOOK
            if not (just_gone or child in self._storage.objects("hypernodes")):
                self._journal.violate("no-dangling", f"{name} names {child}, which does not exist")
            if parent := self._known_parent(child):
                self._journal.violate("one-parent", f"{child} joined {name} while under {parent}")

    def _check_tiers(self, name: str, lost: set[int | str]) -> None:
        history, since = self._history, self._outages.horizon(monotonic())
        if not lost or history.was_unlinked(since):
            return
        # Until somebody chooses tiers there are none.
        choices = history.tier_choices(since) or {()}
        for tier in sorted(lost, key=str):
            wanted = all(tier in (*dict(tiers), *range(2, len(tiers) + 2)) for tiers in choices)
            by_hand = self._withdrawn.get(tier, -math.inf) >= since
            if wanted and not (self._offered[tier] or by_hand):
                self._journal.violate("tier-kept", f"{name} was the last of the tier {tier}")

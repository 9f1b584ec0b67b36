"""Checks `prompt`: while the control plane is well, a new label shows within the debounce."""

import asyncio

from simulator.cluster.apiserver.storage import Change, Storage
from simulator.cluster.objects import MANAGED, label_of, members_of
from simulator.invariants.expected_tree import ExpectedTree
from simulator.invariants.history import History
from simulator.invariants.journal import Journal
from simulator.invariants.outages import Outages
from superpod.api.names import Pair
from superpod.runtime.environment import monotonic


class Promptness:
    def __init__(self, storage: Storage, outages: Outages, journal: Journal) -> None:
        self._storage = storage
        self._outages = outages
        self._journal = journal
        self._awaited: dict[str, tuple[str, asyncio.TimerHandle]] = {}
        storage.observers.append(self._changed)

    def _changed(self, change: Change) -> None:
        if change.plural == "superpods":
            for node in members_of(change.new):
                if node in self._awaited and self._awaited[node][0] == change.name:
                    self._awaited.pop(node)[1].cancel()
        elif change.plural == "nodes":
            old, new = (label_of(node) if node else "" for node in (change.old, change.new))
            if old != new:
                self._relabelled(change.name, new)

    def _relabelled(self, node: str, label: str) -> None:
        if node in self._awaited:
            self._awaited.pop(node)[1].cancel()
        name = Pair.of_id(label).superpod
        if label and node not in members_of(self._storage.objects("superpods").get(name)):
            loop, limit = asyncio.get_running_loop(), self._outages.reaction
            self._awaited[node] = name, loop.call_later(limit, self._overdue, node, monotonic())

    def _overdue(self, node: str, labelled_at: float) -> None:
        name, _ = self._awaited.pop(node)
        if self._outages.quiet_since(labelled_at):
            limit = self._outages.reaction
            self._journal.violate("prompt", f"{node} is not in {name} {limit:.0f}s after its label")


class TreePromptness:
    """Checks that the tree is right whenever it, and the Nodes, have been left alone for so long.

    Without this, a resync would hide that the controller had forgotten to go on with a move.
    """

    def __init__(
        self, storage: Storage, history: History, outages: Outages, journal: Journal
    ) -> None:
        self._storage = storage
        self._history = history
        self._outages = outages
        self._journal = journal
        self._timer: asyncio.TimerHandle | None = None
        storage.observers.append(self._changed)

    def _changed(self, change: Change) -> None:
        if change.plural in (*MANAGED, "nodes") and self._history.tiers:
            if self._timer:
                self._timer.cancel()
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(self._outages.reaction, self._check, monotonic())

    def _check(self, since: float) -> None:
        if self._outages.quiet_since(since) and (
            problem := next(ExpectedTree(self._storage, self._history).problems(), None)
        ):
            self._journal.violate("prompt", f"after {self._outages.reaction:.0f}s, {problem}")

"""Checks `one-writer`, `choice-kept` and `no-dangling` at every write.

They concern the leader, the stored choices, and the parents that others put above our
HyperNodes.
"""

from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import ETCD, Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import MANAGED, children_of, linkage_of, quarantine_choice_of
from simulator.invariants.history import History
from simulator.invariants.journal import Journal
from simulator.invariants.outages import Outages
from superpod.runtime.environment import monotonic

# No client can see a parent that is created between its last look and its delete.
_LAST_LOOK = 0.1
# A leader renews every 2 s, and may write for 10 s after that.
_LEADING = 10.0


class Linkage:
    def __init__(
        self, cluster: InMemoryCluster, history: History, outages: Outages, journal: Journal
    ) -> None:
        self._history = history
        self._outages = outages
        self._violate = journal.violate
        self._named_since: dict[str, dict[str, float]] = {}
        """For each parent, this has the time at which it began to name each child."""
        self._renewals: dict[str, tuple[str, float]] = {}
        """For each Lease whose holder has renewed it, this has the holder and the time."""
        cluster.storage.observers.append(self._changed)

    def _changed(self, change: Change) -> None:
        if change.plural == "leases" and change.name.endswith("/superpod-controller"):
            self._note_lease(change)
        if change.plural == "hypernodes":
            before = self._named_since.pop(change.name, {})
            if children := children_of(change.new):
                self._named_since[change.name] = {c: before.get(c, monotonic()) for c in children}
        if not is_client(change.actor, "controller"):
            return
        if change.plural == "superpodconfigs":
            self._check_choice(change)
        if change.plural in (*MANAGED, "nodes"):
            self._check_leader(change)
        if change.plural == "hypernodes" and change.new is None:
            self._check_parents(change.name)

    def _note_lease(self, change: Change) -> None:
        spec = change.new["spec"] if change.new and change.actor != ETCD else {}
        self._renewals.pop(change.name, None)
        if spec.get("holderIdentity") and spec["renewTime"] != spec["acquireTime"]:
            self._renewals[change.name] = spec["holderIdentity"], monotonic()

    def _check_leader(self, change: Change) -> None:
        for lease, (holder, at) in self._renewals.items():
            if holder != change.actor and monotonic() < at + _LEADING:
                cause = f"{change.actor} wrote {change.name} while {holder} led under {lease}"
                self._violate("one-writer", cause)

    def _check_choice(self, change: Change) -> None:
        """Without a flag, a controller may only note that linkage is on where nothing is stored."""
        old, new = linkage_of(change.old), linkage_of(change.new)
        since = self._outages.horizon(monotonic())
        flags = self._history.linkage_flag.between(since)
        if new not in (old, *flags) and (old, new) != (None, True):
            self._violate("choice-kept", f"{change.actor} stored {new}, which nobody has chosen")
        was, mode = quarantine_choice_of(change.old), quarantine_choice_of(change.new)
        if mode not in (was, *filter(None, self._history.quarantine_flag.between(since))):
            self._violate("choice-kept", f"{change.actor} stored {mode}, which nobody has chosen")

    def _check_parents(self, child: str) -> None:
        for parent, children in self._named_since.items():
            if children.get(child, monotonic()) < monotonic() - _LAST_LOOK:
                self._violate("no-dangling", f"{child} was deleted while {parent} named it")

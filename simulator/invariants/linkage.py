"""Checks `one-writer` and `choice-kept`, which concern the leader and the stored choices."""

from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import ETCD, Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import MANAGED, linkage_of, quarantine_choice_of, tiers_of
from simulator.invariants.history import History
from simulator.invariants.journal import Journal
from simulator.invariants.outages import Outages
from superpod.runtime.environment import monotonic

# A leader renews every 2 s, and may write for 10 s after that.
_LEADING = 10.0


class Linkage:
    def __init__(
        self, cluster: InMemoryCluster, history: History, outages: Outages, journal: Journal
    ) -> None:
        self._history = history
        self._outages = outages
        self._violate = journal.violate
        self._renewals: dict[str, tuple[str, float]] = {}
        """For each Lease whose holder has renewed it, this has the holder and the time."""
        cluster.storage.observers.append(self._changed)

    def _changed(self, change: Change) -> None:
        if change.plural == "leases" and change.name.endswith("/superpod-controller"):
            self._note_lease(change)
        if not is_client(change.actor, "controller"):
            return
        if change.plural == "superpodconfigs":
            self._check_choice(change)
        if change.plural in (*MANAGED, "nodes"):
            self._check_leader(change)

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
        had, tiers = tiers_of(change.old), tiers_of(change.new)
        chosen = [t for t in self._history.tiers_flag.between(since) if t is not None]
        if had is None and tiers:  # the SuperPods may still show what was once chosen
            chosen += [earlier[: len(tiers)] for earlier in self._history.tier_choices(0.0)]
        if tiers not in (had, *chosen):
            self._violate("choice-kept", f"{change.actor} stored {tiers}, which nobody has chosen")

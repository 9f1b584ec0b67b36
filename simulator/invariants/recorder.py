"""Watches the API server, and records the controller's writes and rare paths in the journal."""

import msgspec

from simulator.cluster.apiserver.rest import WRITE_VERBS, Route
from simulator.cluster.apiserver.server import ApiServer, is_client
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.objects import (
    MANAGED,
    conditions_of,
    fault_taint_of,
    members_of,
    quarantine_of,
)
from simulator.invariants.journal import Entry, Journal, now
from superpod.output.wording import listing, moves

MARKS = (
    "relists",
    "conflicts",
    "crashes",
    "lostLeases",
    "lostReplies",
    "throttled",
    "resizes",
    "taints",
    "releases",
    "heldBack",
    "gangsDuringFaults",
    "parentsLeft",
)


class ConditionChange(msgspec.Struct, frozen=True, rename="camel"):
    at: float
    super_pod: str
    type: str
    status: str | None
    """This is None once the SuperPod, or the condition, is gone."""
    reason: str | None


class QuarantineChange(msgspec.Struct, frozen=True, rename="camel"):
    at: float
    node: str
    state: str | None
    """This is None once the node's entry in `status.quarantine` is gone."""
    reason: str
    dry_run: bool


class Recorder:
    def __init__(self, api: ApiServer, journal: Journal) -> None:
        self.conditions: list[ConditionChange] = []
        self.quarantine: list[QuarantineChange] = []
        self.last_write = 0.0
        """This is when a controller last asked to write a SuperPod, HyperNode or Node."""
        self._journal = journal
        self._expired: set[tuple[str, str]] = set()
        api.observers.append(self._answered)
        api.storage.observers.append(self._changed)

    def _answered(self, client: str, route: Route, status: int) -> None:
        if not is_client(client, "controller"):
            return
        marks, key = self._journal.marks, (client, route.plural)
        writes = route.verb in WRITE_VERBS and route.plural in MANAGED
        if writes or (route.verb in WRITE_VERBS and route.plural == "nodes"):
            self.last_write = now()
        marks["conflicts"] += writes and status == 409
        marks["lostReplies"] += writes and status == 0
        marks["throttled"] += status == 429
        if status == 410:
            self._expired.add(key)
        elif (route.verb, status) == ("list", 200) and key in self._expired:
            self._expired.remove(key)
            marks["relists"] += 1

    def _changed(self, change: Change) -> None:
        self._journal.trace.update(msgspec.json.encode([now(), change.actor, change.new]))
        if change.plural == "nodes" and is_client(change.actor, "controller"):
            self._note_taint(change)
        if change.plural not in MANAGED:
            return
        if is_client(change.actor, "controller"):
            self._note_members(change)
        if change.plural == "superpods":
            self._note_conditions(change)
            self._note_quarantine(change)

    def _note_taint(self, change: Change) -> None:
        had, has = fault_taint_of(change.old), fault_taint_of(change.new)
        if bool(had) != bool(has):
            self._journal.marks["taints" if has else "releases"] += 1
            text = f"tainted for {has.get('value')}" if has else "released"
            self._journal.add(Entry(now(), "write", f"{change.name} {text}"))

    def _note_quarantine(self, change: Change) -> None:
        old, new = quarantine_of(change.old), quarantine_of(change.new)
        for node, entry in (old | new).items():
            before, after = old.get(node, {}), new.get(node, {})
            if all(before.get(key) == after.get(key) for key in ("state", "dryRun")):
                continue
            state, dry_run = after.get("state"), entry.get("dryRun", False)
            self.quarantine.append(QuarantineChange(now(), node, state, entry["reason"], dry_run))
            self._journal.marks["heldBack"] += state == "HeldBack"
            # The write to the Node tells of a real taint, and of its end.
            if state and (dry_run or state not in ("Tainted", "Released")):
                text = f"{node} quarantine={state}{' in a dry run' if dry_run else ''}"
                cause = "" if state in ("Releasing", "Released") else f": {entry['message']}"
                self._journal.add(Entry(now(), "condition", text + cause))

    def _note_members(self, change: Change) -> None:
        new = members_of(change.new)
        details = "; ".join(moves(members_of(change.old), new))
        if change.old is None:
            details = f"created with {listing(sorted(set(new)))}"
        if change.new is None:
            details = "deleted"
        if details:
            self._journal.add(Entry(now(), "write", f"{change.name} {details}"))

    def _note_conditions(self, change: Change) -> None:
        old, new = conditions_of(change.old), conditions_of(change.new)
        for kind in old | new:
            before, after = old.get(kind, {}), new.get(kind, {})
            if before.get("reason") == after.get("reason"):
                continue
            status, reason = after.get("status"), after.get("reason")
            self.conditions.append(ConditionChange(now(), change.name, kind, status, reason))
            if before and after:
                message = "" if status == "True" else f": {after['message']}"
                text = f"{change.name} {kind}={status} {reason}{message}"
                self._journal.add(Entry(now(), "condition", text))

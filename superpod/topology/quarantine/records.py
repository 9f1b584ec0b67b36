"""Moves the quarantine records of one SuperPod on, through the delays and the limit."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from superpod.api.config import QuarantineMode
from superpod.api.meta import to_time
from superpod.api.node import Node
from superpod.api.superpod import LINK_MISSING, FaultStatus, Quarantine, QuarantineState
from superpod.output.wording import listing
from superpod.topology.fabric.model import Fabric, Fault
from superpod.topology.quarantine.causes import Cause, find_causes
from superpod.topology.quarantine.choice import Chooser

# A node that is chosen again this soon after its release has relapsed.
_RELAPSE_WINDOW = 3600.0
_MOST_DOUBLINGS = 5
# A node that had lost every link this recently is the likely cause of a cut link too.
_SUSPECT_FOR = 600.0


@dataclass(frozen=True)
class Policy:
    """Holds the settings of quarantine, and what it needs to know of the rest of the cluster."""

    mode: QuarantineMode | None = "off"
    """While it is None, which means not known, nodes are only released."""
    delay: float = 0.0
    release_delay: float = 0.0
    room: Callable[[], int] = lambda: 0
    """This counts how many more nodes the limit allows to be tainted."""
    is_free: Callable[[str], bool] = lambda _: True
    overbooked: Callable[[], bool] = lambda: False
    """This tells whether there would be too many taints if every member were Ready."""


class Decision(NamedTuple):
    records: tuple[Quarantine, ...] = ()
    due_at: float | None = None
    """At this time a delay ends."""


def decide(
    fabric: Fabric,
    shown: Sequence[Fault],
    history: Sequence[FaultStatus],
    stored: Sequence[Quarantine],
    nodes: Mapping[str, Node],
    policy: Policy,
    now: float,
) -> Decision:
    """Work out the next records. With those stored and nothing else changed, they come out again.

    `shown` has the faults that the reports show now, and `history` is the new `status.faults`.
    """
    if policy.mode == "off":
        return Decision()
    members = {name: nodes[name] for name in fabric.servers if name in nodes}
    stored = [r for r in stored if r.node in members and _still_holds(r, members[r.node], policy)]
    before = {record.node: record for record in (*_unrecorded(members, now), *stored)}
    if not (before or shown):
        return Decision()
    causes = find_causes(fabric, shown, history, before, members, now)
    suspects = _suspects(causes, history, now) | fabric.seem_cut_off
    chooser = Chooser(fabric, members, before, suspects, policy.is_free)
    after = _Step(members, before, policy, now).take(causes, chooser)
    if policy.mode is None:
        after = {n: _no_new_taint(old, after[n]) for n, old in before.items() if n in after}
    # Old history is dropped only beside another change, so that it costs no write of its own.
    kept = [r for r in after.values() if after == before or _is_relevant(r, members[r.node], now)]
    times = [cause.since + policy.delay for cause in causes if cause.confirmed]
    times += [record.release_at.timestamp() for record in kept if record.release_at]
    due_at = min((time for time in times if time > now), default=None)
    return Decision(tuple(sorted(kept, key=lambda record: record.node)), due_at)


def _still_holds(record: Quarantine, node: Node, policy: Policy) -> bool:
    """When a dry run turns into the real thing, only the taints that are needed now carry over."""
    return not (record.dry_run and policy.mode == "on") or (
        record.state == "Tainted" and node.ready
    )


def _no_new_taint(old: Quarantine, new: Quarantine) -> Quarantine:
    """While the mode is not known, a record without a taint stays as it is until its fault ends."""
    return replace(new, dry_run=old.dry_run) if old.out or new.state == "Released" else old


def _unrecorded(members: Mapping[str, Node], now: float) -> Iterator[Quarantine]:
    """Make up a record for each taint, in case the SuperPod is new or the node is new to it."""
    for name, node in members.items():
        if taint := node.fault_taint:
            yield Quarantine(name, "Tainted", taint.value, "it was found tainted", to_time(now))


def _suspects(causes: Sequence[Cause], history: Sequence[FaultStatus], now: float) -> set[str]:
    lately = (f for f in history if f.until and f.until.timestamp() > now - _SUSPECT_FOR)
    ended = (fault.nodes for fault in lately if fault.reason == LINK_MISSING)
    return {nodes[0] for nodes in (*ended, *(c.nodes for c in causes)) if len(nodes) == 1}


def _is_relevant(record: Quarantine, node: Node, now: float) -> bool:
    return record.state != "Released" or _may_relapse(record, now) or node.fault_taint is not None


def _may_relapse(record: Quarantine, now: float) -> bool:
    released = record.last_released
    return released is not None and now < released.timestamp() + _RELAPSE_WINDOW


class _Step:
    """Takes every node from its earlier state to its next one."""

    def __init__(
        self,
        nodes: Mapping[str, Node],
        before: Mapping[str, Quarantine],
        policy: Policy,
        now: float,
    ) -> None:
        self._nodes, self._before, self._policy, self._now = nodes, before, policy, now
        self._was_out = {name for name, record in before.items() if record.out}
        self._dry_run = policy.mode == "dry-run"
        self._after: dict[str, Quarantine] = {}

    def take(self, causes: Sequence[Cause], chooser: Chooser) -> dict[str, Quarantine]:
        confirmed = [cause for cause in causes if cause.confirmed]
        # A fault that has not lasted yet must not decide who is tainted for one that has.
        lasting = [cause for cause in confirmed if self._now >= cause.since + self._policy.delay]
        suspects = {*chooser.suspects, *chooser.choose(confirmed, ())}
        due = dataclasses.replace(chooser, suspects=suspects).choose(lasting, ())
        if self._policy.mode == "on":
            # A doubt keeps a real taint, but it must not turn that of a dry run into one.
            self._was_out -= {n for n, r in self._before.items() if r.dry_run and n not in due}
        self._take_out(due)
        self._hand_over(due, causes)
        for name, own in chooser.choose(confirmed, due).items():
            self._enter(name, "Tainted" if self._stays_tainted(name) else "Pending", own)
        for name in sorted(self._was_out - self._after.keys(), key=self._longest_out_first):
            own = self._uncovered(name, [cause for cause in causes if name in cause.nodes])
            if own and self._stays_tainted(name):
                self._enter(name, "Tainted", own)
            else:
                self._release(name)
        for name, own in due.items():
            if self._after[name].state == "HeldBack" and not self._uncovered(name, own):
                del self._after[name]
        history = {
            name: replace(record, state="Released", since=record.last_released)
            for name, record in self._before.items()
            if record.last_released
        }
        return history | self._after

    def _take_out(self, due: Mapping[str, list[Cause]]) -> None:
        room: int | None = None
        for name, own in due.items():
            node = self._nodes[name]
            if self._stays_tainted(name):
                self._enter(name, "Tainted", own)
            elif node.exempt or not node.ready:
                self._enter(name, "Exempt" if node.exempt else "NotReady", own)
            else:
                room = (self._policy.room() if room is None else room) - 1
                self._enter(name, "Tainted" if room >= 0 else "HeldBack", own)

    def _hand_over(self, due: Mapping[str, list[Cause]], causes: Sequence[Cause]) -> None:
        """At the limit, move taints to the nodes that are held back, if that mends the mesh."""
        held_back = [name for name in due if self._after[name].state == "HeldBack"]
        if not (held_back and self._policy.mode):
            return
        covering = {name for name in due if self._after[name].state in ("Tainted", "HeldBack")}
        faulty = {name for cause in causes for name in cause.nodes}
        needed = {name for c in causes if covering.isdisjoint(c.nodes) for name in c.nodes}
        needless = [
            n for n in sorted(self._was_out & faulty - needed - due.keys()) if self._nodes[n].ready
        ]
        if len(needless) >= len(held_back):
            for taker, giver in zip(held_back, needless, strict=False):
                self._enter(taker, "Tainted", due[taker])
                self._release(giver, at_once=True)

    def _stays_tainted(self, name: str) -> bool:
        """A node that is not Ready loses its taint once another has its place in the limit."""
        node = self._nodes[name]
        if name not in self._was_out or node.exempt:
            return False
        return node.ready or not self._policy.overbooked()

    def _longest_out_first(self, name: str) -> tuple[bool, datetime, str]:
        record = self._before[name]
        return record.state != "Tainted", record.since, name

    def _uncovered(self, name: str, causes: Sequence[Cause]) -> list[Cause]:
        """Select the causes of this node that no taint of another node takes care of."""

        def covers(other: str) -> bool:
            return other != name and other in self._after and self._after[other].state == "Tainted"

        return [cause for cause in causes if not any(map(covers, cause.nodes))]

    def _enter(self, name: str, state: QuarantineState, causes: Sequence[Cause]) -> None:
        causes = [cause for cause in causes if len(cause.nodes) == 1] or causes
        reason, message = causes[0].reason, listing([cause.message for cause in causes], "; ")
        record = Quarantine(name, state, reason, message, to_time(self._now), dry_run=self._dry_run)
        old = self._before.get(name)
        if old and old.state == state and (state != "Pending" or old.reason == reason):
            record = replace(record, since=old.since)
        if old and (old.out or _may_relapse(old, self._now)):
            relapses = old.relapses + (state == "Tainted" != old.state)
            record = replace(record, last_released=old.last_released, relapses=relapses)
        self._after[name] = record

    def _release(self, name: str, *, at_once: bool = False) -> None:
        record, now = replace(self._before[name], dry_run=self._dry_run), to_time(self._now)
        since = record.since if record.state == "Releasing" else now
        delay = self._policy.release_delay * 2 ** min(record.relapses, _MOST_DOUBLINGS)
        release_at = to_time(since.timestamp() + delay)
        if now < release_at and self._stays_tainted(name) and not at_once:
            record = replace(record, state="Releasing", since=since, release_at=release_at)
        else:
            record = replace(
                record, state="Released", since=now, release_at=None, last_released=now
            )
        self._after[name] = record

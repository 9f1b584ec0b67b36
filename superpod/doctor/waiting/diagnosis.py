"""Collects every cause for which a gang waits."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from superpod.doctor.cluster import Cluster, UnreadableError
from superpod.doctor.installation import Installation
from superpod.doctor.waiting import pods, scheduler
from superpod.doctor.waiting.case import Case
from superpod.doctor.waiting.causes import BIND_READER, Cause, Step, fix_of
from superpod.doctor.waiting.queues import Queues
from superpod.doctor.waiting.room import Room

_NOT_LOOKED_AT = {"queue-missing", "claim-missing"}
"""With these causes Volcano leaves the gang alone, which is no sign that it has stopped."""


class Diagnosis(NamedTuple):
    causes: list[Cause]
    """There is always at least one."""
    unread: list[tuple[str, UnreadableError]]
    """Each topic that could not be judged, and why."""


class Diagnoser:
    def __init__(self, cluster: Cluster, installation: Installation) -> None:
        self._cluster = cluster
        self._stopped = scheduler.stopped(installation)
        self._queues = Queues(cluster, scheduler.plugins(installation))
        self._room = Room(cluster)

    def diagnose(self, case: Case) -> Diagnosis:
        causes, unread = list[Cause](), list[tuple[str, UnreadableError]]()
        if not (case.group or case.job):
            return Diagnosis([pods.no_podgroup(case)], [])
        checks: list[tuple[str, Callable[[Case], Iterable[Cause]]]] = [
            ("queues", self._queues.causes),
            ("pods", pods.too_few),
            ("pods", pods.gates),
            ("volume claims", pods.claims),
            ("room", self._room.causes),
        ]
        for topic, check in checks:
            try:
                for cause in check(case):
                    causes.append(cause)
            except UnreadableError as error:
                unread.append((topic, error))
        if (hidden := self._cluster.pods.elsewhere) and not self._cluster.nodes.failure:
            partly = UnreadableError(self._cluster.pods.what, hidden)
            unread.append(("the room that other namespaces take", partly))
        if self._stopped:
            causes.insert(0, self._stopped[1])
        elif _NOT_LOOKED_AT.isdisjoint(cause.code for cause in causes):
            causes[:0] = scheduler.unseen(case)
            causes += [pods.no_podgroup(case)] if case.overdue and not case.group else []
        causes = causes or list(self._queues.last_resort(case))
        return Diagnosis(causes or [_unexplained(case, complete=not unread)], unread)


def _unexplained(case: Case, *, complete: bool) -> Cause:
    said = case.volcano_says
    if not (case.overdue or said):
        message = f"it has waited for only {case.age:.0f}s, and Volcano has not judged it yet"
        return Cause("gang-new", message, "ask again in a moment")
    found = (
        "it has room, and its queue allows it" if complete else "no cause is in what could be read"
    )
    fix = "change what Volcano names; if that is no longer true, see that its scheduler runs"
    if not said:
        fix = "see in the scheduler's log what holds it back"
    message = f"{found}; Volcano " + (f"last said: {said}" if said else "gives no reason")
    # Whoever may not read these may not read the scheduler's log either.
    if case.cluster.nodes.failure:
        return Cause("unexplained", message, f"{BIND_READER}, and ask again")
    if case.cluster.pods.elsewhere:
        fix = "pods of other namespaces may have its room: wait, or ask somebody who may list them"
        return Cause("unexplained", message, fix)
    return Cause("unexplained", message, fix_of(Step(fix, scheduler.LOGS)))

"""Checks that Volcano's scheduler runs, and reports the gangs that wait."""

from collections.abc import Iterator

from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.doctor.installation import Installation
from superpod.doctor.waiting.case import Case
from superpod.doctor.waiting.causes import NO_ROOM
from superpod.doctor.waiting.diagnosis import Diagnoser
from superpod.doctor.waiting.scheduler import stopped
from superpod.output.wording import listing


def scheduler_runs(installation: Installation) -> Iterator[Finding]:
    if found := stopped(installation):
        key, cause = found
        yield finding(cause.code, f"Deployment/{key}", cause.message, cause.fix)


def gangs(cluster: Cluster, installation: Installation) -> Iterator[Finding]:
    """A lack of room counts at once. Any other cause may only mean that the gang is still new."""
    if cluster.gangs:
        cluster.pods.require()
    cases = (Case(cluster, gang) for gang in (*cluster.gangs, *cluster.orphans))
    diagnoser, unread, unseen = Diagnoser(cluster, installation), [], {}
    for case in (case for case in cases if case.waits):
        diagnosis, subject = diagnoser.diagnose(case), case.gang.subject
        unread += [error for topic, error in diagnosis.unread if case.overdue or topic == "room"]
        for cause in diagnosis.causes:
            if cause.code in NO_ROOM:
                yield finding("gang-unplaceable", subject, cause.message, cause.fix)
            elif cause.code == "scheduler-missing":
                unseen[subject] = cause
            elif case.overdue:
                yield finding("gang-waiting", subject, cause.message, cause.fix)
    if unseen and not stopped(installation):
        message = (
            f"Volcano's scheduler is not running: it has not looked at {listing(sorted(unseen))}"
        )
        yield finding("scheduler-missing", "Scheduler/volcano", message, unseen.popitem()[1].fix)
    if unread:
        raise unread[0]

"""The Jobs that are marked elastic, and what their controller has said about them."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from superpod.api.ascend import AscendJob
from superpod.api.elastic import CONTROLLER, Shrunk, Size, is_marked_elastic, read_shrunk
from superpod.api.volcano import Job
from superpod.api.waiting import RecordedEvent
from superpod.doctor.cluster import Cluster, UnreadableError
from superpod.doctor.record import Record
from superpod.output.wording import natural

_RESIZED = ("ScaledIn", "ScaledOut", "Moved")


class ElasticJob(NamedTuple):
    subject: str
    job: Job | AscendJob
    shrunk: Shrunk | None
    last_event: RecordedEvent | None
    """The controller's latest decision about the Job at its present size."""


class Growth(Record, frozen=True):
    """Says why a Job does not grow yet, in the words of the controller's Event."""

    reason: str
    message: str


class ShrunkJob(Record, frozen=True):
    object: str
    size: Size
    original_size: Size
    since: datetime
    cause: str | None
    growth: Growth | None

    @property
    def name(self) -> str:
        return self.object.partition("/")[2]


def elastic_jobs(cluster: Cluster) -> Iterator[ElasticJob]:
    """Yield those that have not ended, as far as they could be read."""
    jobs: list[tuple[str, Job | AscendJob]] = [("Job", j) for j in cluster.jobs.found.values()]
    jobs += [("AscendJob", job) for job in cluster.ascend_jobs.found.values()]
    for kind, job in jobs:
        meta = job.metadata
        if is_marked_elastic(meta) and not (job.finished or meta.deletion_timestamp):
            last = last_decision(cluster, meta.uid)
            yield ElasticJob(f"{kind}/{meta.key}", job, read_shrunk(meta.annotations), last)


def last_decision(cluster: Cluster, job_uid: str) -> RecordedEvent | None:
    events = (event for event in cluster.events_about(job_uid) if _is_decision(event))
    # Times have whole seconds, and the names give the order within one.
    return max(events, key=lambda event: (event.last_timestamp, event.metadata.name), default=None)


def shrunk_jobs(cluster: Cluster) -> list[ShrunkJob]:
    found = [
        ShrunkJob(
            subject,
            shrunk.size,
            shrunk.original_size,
            shrunk.since,
            shrunk.cause or None,
            Growth(event.reason, event.message) if event else None,
        )
        for subject, _, shrunk, event in elastic_jobs(cluster)
        if shrunk
    ]
    return sorted(found, key=lambda job: natural(job.name))


def why_incomplete(cluster: Cluster) -> str | None:
    """Name a kind of Job that could not be read."""
    try:
        cluster.jobs.require()
        cluster.ascend_jobs.require()
    except UnreadableError as error:
        return str(error)
    return None


def _is_decision(event: RecordedEvent) -> bool:
    ours = event.reporting_component == CONTROLLER and event.last_timestamp
    return bool(ours) and event.reason not in _RESIZED

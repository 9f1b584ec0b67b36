"""Keeps the annotation that tells everybody who may read a Job that it is shrunk, and why."""

from datetime import datetime

import msgspec

from superpod.api.elastic import SHRUNK_ANNOTATION, Shrunk, read_shrunk
from superpod.api.volcano import Job
from superpod.elastic.jobs.record import Record, Resize

_LONGEST_CAUSE = 1024


def annotate_replacement(annotations: dict[str, str], record: Record, resize: Resize) -> None:
    """Change the annotations that the replacement has from its predecessor."""
    before = read_shrunk(annotations) if record.size < record.original_size else None
    annotations.pop(SHRUNK_ANNOTATION, None)
    if resize.size < record.original_size:
        cause = resize.cause if resize.size < record.size else before.cause if before else ""
        since = before.since if before else resize.started
        annotations |= _encoded(Shrunk(resize.size, record.original_size, since, cause))


def corrected_annotations(job: Job, record: Record | None) -> dict[str, str] | None:
    """Return the annotations that the Job should have, or None if it has them.

    They are wrong after its owner has resized it or copied it, or if an earlier release shrank it.
    """
    meta = job.metadata
    if meta.deletion_timestamp or job.finished:
        return None
    if not (record and record.size < record.original_size):
        if SHRUNK_ANNOTATION not in meta.annotations:
            return None
        return {key: value for key, value in meta.annotations.items() if key != SHRUNK_ANNOTATION}
    found, sizes = read_shrunk(meta.annotations), (record.size, record.original_size)
    if found and (found.size, found.original_size) == sizes:
        return None
    since = found.since if found else datetime.fromisoformat(meta.creation_timestamp)
    return meta.annotations | _encoded(Shrunk(*sizes, since, found.cause if found else ""))


def _encoded(shrunk: Shrunk) -> dict[str, str]:
    short = msgspec.structs.replace(shrunk, cause=shrunk.cause[:_LONGEST_CAUSE])
    return {SHRUNK_ANNOTATION: msgspec.json.encode(short).decode()}

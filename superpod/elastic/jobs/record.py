"""The record of a Job that we have resized or are resizing.

It is stored in users' clusters as an ElasticRecord, so add only optional fields.
"""

from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from superpod.api.meta import Model, ObjectMeta, Time
from superpod.api.names import digest
from superpod.api.quantity import Quantities
from superpod.api.resources import GROUP, Resource
from superpod.api.volcano import Job
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.kinds import KINDS, split_key
from superpod.elastic.kinds.base import Json


class Kind(Model, frozen=True, order=True):
    group: str
    version: str
    kind: str
    plural: str


class Resize(Model, frozen=True):
    id: str
    phase: Literal["Prepared", "Committed"]
    """We delete the Job only while it is Committed. Until then, any deletion is its owner's."""
    started: Time
    cause: str
    size: Size
    grace_seconds: int
    replacement: Json
    attempt: str = ""
    """The only resourceVersion of the Job at which our deletion can succeed."""
    owned: tuple[Kind, ...] = ()
    """The kinds of the Job's dependents, which the record owns while there is no Job."""


class Record(Model, frozen=True):
    """Holds what must outlive a Job that is replaced: its original, and any resize under way."""

    namespace: str
    name: str
    uid: str
    """The uid of the Job that exists now, or that is being replaced."""
    size: Size
    """The size of that same Job."""
    original_size: Size
    original: Json
    submitted: str = ""
    """When the original was created. The older Job is served first."""
    unplaced: bool = False
    """Whether we made or restarted that Job, and its pods have not had their nodes since."""
    moved_for: str = ""
    """The fault for which the Job was recreated at the same size. That is not tried twice."""
    resize: Resize | None = None
    kind: str = "Job"

    @property
    def key(self) -> str:
        return KINDS[self.kind].key(self.namespace, self.name)

    @property
    def needless(self) -> bool:
        """Whether the record can go, because it holds nothing that the Job does not."""
        return self.size == self.original_size and not (
            self.unplaced or self.moved_for or self.resize
        )


class _Bounds(Model, frozen=True):
    """Holds what a resize computes with, beyond the fields of a Job that everybody reads."""

    min_success: int | None = None
    min_resources: Quantities | None = None


class ElasticRecord(Model, frozen=True):
    metadata: ObjectMeta
    spec: Record | None = None
    """This is None if it cannot be read."""


RECORDS = Resource(ElasticRecord, GROUP, "v1", "ElasticRecord", "elasticrecords")


class Scheduled(NamedTuple):
    """Says that all the pods of the Job with that uid have got their nodes."""

    uid: str
    healthy: bool
    """Whether they also run, with no fault hitting them."""

    def noted_in(self, record: Record) -> Record:
        if record.uid != self.uid:
            return record
        return replace(record, unplaced=False, moved_for="" if self.healthy else record.moved_for)


def first_record(job: Job, size: Size, manifest: Json) -> Record:
    """Return the record of a Job that is at its original size."""
    meta, kind = job.metadata, split_key(job.metadata.key)[0].resource.kind
    return Record(
        meta.namespace,
        meta.name,
        meta.uid,
        size,
        size,
        manifest,
        meta.creation_timestamp,
        kind=kind,
    )


def record_name(key: str) -> str:
    return f"elastic-{split_key(key)[2][:40].rstrip('.-')}-{digest(key, 16)}"


def read_record(stored: ElasticRecord) -> Record:
    """Return the record that the object holds. Raises `ValueError` if it cannot be used."""
    if stored.spec is None:
        raise ValueError("its spec is not one that this release can read")
    return checked(stored.spec, stored.metadata.name)


def checked(record: Record, name: str) -> Record:
    """Return the record if it suits that name and holds resizable Jobs, or raise `ValueError`."""
    if record.kind not in KINDS:
        raise ValueError(f"it is about a {record.kind[:40]}, which this release cannot resize")
    if "/" in record.namespace + record.name or record_name(record.key) != name:
        raise ValueError(f"it is about {record.key}, whose record has another name")
    manifests = {"original": record.original}
    manifests |= {"replacement": record.resize.replacement} if record.resize else {}
    kind = KINDS[record.kind]
    for what, manifest in manifests.items():
        try:
            tasks = kind.read(manifest).spec.tasks
            if not (tasks and all(task.template.spec.containers for task in tasks)):
                raise ValueError("it lacks tasks or their containers")
            msgspec.convert(kind.gang_settings(manifest), _Bounds)
        except ValueError as error:
            raise ValueError(
                f"its {what} is no {record.kind} that can be resized: {error}"
            ) from None
    return record


def new_object(record: Record) -> ElasticRecord:
    labels = {
        "matrix.openfuyao.cn/job-namespace": record.namespace,
        "matrix.openfuyao.cn/job-name": record.name[:63].rstrip(".-"),
    }
    return ElasticRecord(ObjectMeta(record_name(record.key), labels=labels), record)

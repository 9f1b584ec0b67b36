"""Checks all that could refuse a resize, and only then stops the Job."""

from collections.abc import Sequence

import msgspec

from superpod.api.event import Notice
from superpod.api.meta import to_time
from superpod.api.names import digest
from superpod.api.volcano import Job
from superpod.elastic.jobs.limits import LARGEST_MANIFEST, TOO_LARGE
from superpod.elastic.jobs.marks import job_as_owner
from superpod.elastic.jobs.policy import Policy, is_active, not_resizable
from superpod.elastic.jobs.record import Record, Resize, first_record
from superpod.elastic.jobs.replacement import with_replacement
from superpod.elastic.jobs.sizes import Size, manifest_of
from superpod.elastic.resize.client import JobClient, LiveJob, StoredRecord
from superpod.kube.transport import ApiError

# It holds two manifests, and etcd stores 1.5 MiB by default.
_LARGEST_RECORD = 2 * LARGEST_MANIFEST
# Volcano rewrites the status of a Job that is in trouble.
_ATTEMPTS = 5


class RefusedError(Exception):
    def __init__(self, notice: Notice) -> None:
        super().__init__(notice.message)
        self.notice = notice


class Preflight:
    """Begins one resize. After an `ApiError`, the record says what is left to do."""

    def __init__(
        self,
        client: JobClient,
        job: Job,
        policy: Policy,
        size: Size,
        cause: str,
        unfit: Sequence[str],
    ) -> None:
        self._client = client
        self._job = job
        self._terms = policy
        self._size = size
        self._cause = cause
        self._unfit = unfit

    async def prepare(self, now: float) -> tuple[LiveJob, Record, StoredRecord | None] | None:
        """Try the resize in dry runs. Raises `RefusedError`, or gives None if it is outdated."""
        client, meta, policy = self._client, self._job.metadata, self._terms
        stored, live = await client.record(meta.key), await client.job(meta.key)
        if live is None or not self._as_decided(live.job):
            return None
        record = (
            stored.record
            if stored
            else first_record(live.job, policy.size, manifest_of(live.whole))
        )
        known = (record.uid, record.size, record.original_size, record.resize)
        if known != (meta.uid, policy.size, policy.original, None):
            return None
        # Volcano may not have counted them yet.
        ended = sum(pod.status.phase == "Succeeded" for pod in await client.pods_of(record))
        if ended > live.job.status.succeeded:
            return None
        resize_id = digest(f"{meta.uid} {live.job.metadata.resource_version}", 12)
        grace = await client.grace(live.job)
        resize = Resize(resize_id, "Prepared", to_time(now), self._cause, self._size, grace, {})
        record, replacement = with_replacement(record, resize, live.whole, policy, self._unfit)
        if len(msgspec.json.encode(record)) > _LARGEST_RECORD:
            raise RefusedError(not_resizable(TOO_LARGE))
        if cause := await client.podgroup(meta.key, meta.uid).obstacle():
            raise RefusedError(not_resizable(cause))
        if refusal := await client.refusal(meta.key, replacement):
            message = f"The Job stays as it is, since {self._size} would be refused: {refusal}"
            raise RefusedError(Notice("Warning", "ReplacementRefused", message))
        if refusal := await client.refusal_to_delete(live):
            message = f"The Job stays as it is, since it may not be deleted: {refusal}"
            raise RefusedError(Notice("Warning", "ReplacementRefused", message))
        await self._try_passing_on(record)
        return live, record, stored

    async def _try_passing_on(self, record: Record) -> None:
        dependents, what = self._client.dependents(record, record.uid), "what it owns"
        owner = job_as_owner(self._job)
        try:
            for dependent in await dependents.find():
                what = f"its {dependent}"
                await dependents.pass_to(owner, dependent, dry_run=True)
        except ApiError as error:
            if not error.denied:
                raise
            cause = (
                f"{what} cannot pass to a replacement: {error}."
                " Add its kind to the chart's ownedResources, or remove its owner reference"
            )
            raise RefusedError(not_resizable(cause)) from None

    async def stop(self, live: LiveJob, record: Record, over: StoredRecord | None) -> None:
        client, manifest = self._client, manifest_of(live.whole)
        await client.save_record(record, over)
        for _ in range(_ATTEMPTS):
            try:
                return await client.stop(live)
            except ApiError as error:
                if not error.outdated:
                    raise
            fresh = await client.job(record.key)
            if not fresh or not self._as_decided(fresh.job) or manifest_of(fresh.whole) != manifest:
                break
            live = fresh
        return None

    def _as_decided(self, job: Job) -> bool:
        # If it was decided for a Job that is restarting, that one had left its nodes.
        active = is_active(job, on_nodes=is_active(self._job))
        return active and _outline(job) == _outline(self._job)


def _outline(job: Job) -> object:
    meta = job.metadata
    marks = (meta.labels, meta.annotations, meta.owner_references)
    return meta.uid, marks, job.spec, job.status.succeeded

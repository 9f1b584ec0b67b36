"""Finishes or undoes a resize, from any state in which a crash can leave a Job and its record.

A resize takes these steps:

1. Store the record as Prepared, stop the Job and end its pods.
2. Mark the Job, pass its dependents to the record, and store the record as Committed.
3. Delete the Job, and create the replacement with our finalizer.
4. Pass the dependents to the replacement, end the resize in the record, and remove the finalizer.

The Job lives until the moment of its replacement, so its owner can delete it as ever. What the
record says decides whose deletion it was: ours only while it is Committed. The chart's admission
policy refuses others' deletions of a marked Job, which keeps that true across a crash.
"""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from superpod.api.event import Notice
from superpod.api.names import RESIZE_ANNOTATION
from superpod.api.volcano import Job
from superpod.elastic.jobs.marks import (
    VERSION_1_FINALIZER,
    has_our_marks,
    is_stopped,
    job_as_owner,
    owner_reference,
)
from superpod.elastic.jobs.node_affinity import avoided
from superpod.elastic.jobs.policy import Policy, policy_of
from superpod.elastic.jobs.record import RECORDS, Record, Resize, Scheduled, first_record
from superpod.elastic.jobs.replacement import with_replacement
from superpod.elastic.jobs.shrunk import corrected_annotations
from superpod.elastic.jobs.sizes import Size, size_of
from superpod.elastic.kinds.base import Json
from superpod.elastic.resize.client import JobClient, LiveJob, StoredRecord
from superpod.elastic.resize.dependents import Dependent
from superpod.elastic.settings import ElasticSettings
from superpod.kube.transport import ApiError
from superpod.runtime.environment import monotonic

_POLL, _LONGEST_WAIT = 0.25, 30.0
# For Volcano to finish what it was doing for the Job. A resize also ends while Volcano is down.
_VOLCANO_TIME = 5.0
# For a stopped Job, after which it had better run at its present size.
_LONGEST_OUTAGE = 120.0


@dataclass(frozen=True)
class Hooks:
    """Holds the callbacks by which a resize asks the reconciler, and reports to it."""

    best_size: Callable[[str], Size | None]
    """Returns the size that a resize under way can have as things stand now."""
    must_wait: Callable[[Record], bool]
    """Tells from the caches whether the Job's pods are still ending, which saves requests."""
    tell: Callable[[Record, Notice], None]
    done: Callable[[Record, Job], None]
    refused: Callable[[Record, Notice], None]
    """Is called when the Job was stopped in vain, and must not be stopped again at once."""


def is_outdated(record: Record, job: Job | None, settings: ElasticSettings) -> bool:
    """Tell whether a record without a resize can go.

    It can if it is needless, or if its Job has ended or is not the one that we made. Of a Job that
    may no longer be resized, only an original that is larger needs to be kept.
    """
    if (
        record.needless
        or job is None
        or job.metadata.uid != record.uid
        or job.metadata.deletion_timestamp
    ):
        return True
    resources = settings.npu_resources
    if record.size == record.original_size and isinstance(
        policy_of(job, record, resources), Notice
    ):
        return True
    resumable = job.status.state.phase in ("Aborting", "Aborted")
    return (job.finished and not resumable) or size_of(job, resources) != record.size


def _restarted(cause: str) -> Notice:
    return Notice(
        "Warning", "ResizeCancelled", f"The Job starts again at its present size: {cause}."
    )


class Resizer:
    """Finishes or undoes one Job's resize. Steps start from fresh reads, and raise `ApiError`."""

    def __init__(
        self, client: JobClient, key: str, settings: ElasticSettings, hooks: Hooks
    ) -> None:
        self._client = client
        self._key = key
        self._settings = settings
        self._hooks = hooks
        self._since: dict[str, float] = {}
        self._void_attempt: str | None = None
        """An attempt of ours that is known not to have deleted the Job."""

    async def step(self, scheduled: Scheduled | None = None) -> bool:
        """Take the next step, and tell whether there is more to do."""
        stored, live = await self._client.record(self._key), await self._client.job(self._key)
        if stored and (resize := stored.record.resize):
            await self._continue(stored, resize, live)
        elif live and has_our_marks(live.job):
            await self._release(live)
        elif stored and is_outdated(stored.record, live.job if live else None, self._settings):
            await self._client.delete_record(stored)
        elif (
            stored and scheduled and (record := scheduled.noted_in(stored.record)) != stored.record
        ):
            await self._end_resize(stored, record)
        elif live and (
            (new := corrected_annotations(live.job, stored.record if stored else None)) is not None
        ):
            await self._client.annotate(live, new)
        else:
            return False
        return True

    async def _release(self, live: LiveJob) -> None:
        """Remove our marks. The pods may still be ending, if somebody has deleted the record."""
        job = live.job
        if is_stopped(job) and live.kind.stops_by_podgroup:
            record = first_record(job, size_of(job, self._settings.npu_resources), {})
            if not await self._may_resume(record, await self._client.grace(job)):
                return
        await self._client.release(live)

    async def _continue(self, stored: StoredRecord, resize: Resize, live: LiveJob | None) -> None:
        record, committed = stored.record, resize.phase == "Committed"
        if live and live.job.metadata.uid != record.uid:
            if live.job.metadata.annotations.get(RESIZE_ANNOTATION) == resize.id:
                await self._finish(stored, resize, live.job)
            else:
                await self._cancel(stored, resize, "another Job has taken its name")
        elif committed and resize.attempt == self._void_attempt:
            await self._save(stored, replace(resize, phase="Prepared"))
        elif live is None or live.job.metadata.deletion_timestamp:
            if not committed:
                await self._cancel(stored, resize, "its owner has deleted it")
            elif await self._end_pods(record, resize.grace_seconds):
                await (
                    self._await_deletion(stored, resize, live)
                    if live
                    else self._create(stored, resize)
                )
        elif committed:
            # Once the Job has changed, a deletion that is still on its way must fail.
            await self._client.mark(live)
            await self._save(stored, replace(resize, phase="Prepared"))
        elif not is_stopped(live.job):
            if await self._may_resume(record, resize.grace_seconds):
                await self._client.podgroup(record.key, record.uid).release()
                await self._roll_back(stored, resize, live)
        elif not (policy := self._policy(record, resize, live.job)):
            if await self._may_resume(record, resize.grace_seconds):
                await self._restart(stored, resize, live)
                self._hooks.tell(record, _restarted("its owner has changed it"))
        elif await self._end_pods(record, resize.grace_seconds):
            if (
                live.job.status.state.phase == "Aborting"
                and self._waited("volcano") < _VOLCANO_TIME
            ):
                await asyncio.sleep(_POLL)
            else:
                await self._replace(stored, resize, live, policy)

    def _policy(self, record: Record, resize: Resize, job: Job) -> Policy | None:
        """Return the Job's policy, or None if the Job no longer allows this resize."""
        policy = policy_of(job, record, self._settings.npu_resources)
        if (
            isinstance(policy, Policy)
            and policy.size == record.size
            and resize.size in policy.sizes
        ):
            return policy
        return None

    async def _may_resume(self, record: Record, grace: int) -> bool:
        """Wait for the pods of a PodGroup that is held, whose end would count as the Job's own."""
        held = await self._client.podgroup(record.key, record.uid).is_held()
        return not held or await self._end_pods(record, grace)

    async def _end_pods(self, record: Record, grace: int) -> bool:
        """Delete the Job's pods, and tell whether none is left."""
        await self._client.podgroup(record.key, record.uid).hold()
        pods = await self._client.pods_of(record)
        if not pods:
            return True
        running = [pod for pod in pods if not pod.metadata.deletion_timestamp]
        if grace:
            for pod in running:
                await self._client.delete_pod(pod, force=False)
        if grace and running:
            self._since.pop("grace", None)
        # On our own clock, so a new leader gives them their time once more.
        left = grace - self._waited("grace")
        if left <= 0:
            for pod in pods:
                await self._client.delete_pod(pod, force=True)
            if self._waited("force") > _LONGEST_WAIT:
                self._delayed(record, f"the pod {pods[0].metadata.name} has a finalizer")
        await self._wait(record, min(left, _LONGEST_WAIT) if left > 0 else _LONGEST_WAIT)
        return False

    async def _wait(self, record: Record, seconds: float) -> None:
        until = monotonic() + seconds
        # Longer each time, in case the cache does not show what we are waiting for.
        await asyncio.sleep(min(seconds, _POLL + self._waited("pods") / 10))
        while self._hooks.must_wait(record) and monotonic() < until:
            await asyncio.sleep(min(_POLL, until - monotonic() + 0.001))

    async def _replace(
        self, stored: StoredRecord, resize: Resize, live: LiveJob, policy: Policy
    ) -> None:
        """Delete the Job and create its replacement, after all that could refuse it."""
        client, record = self._client, await self._final_record(stored.record, resize, live, policy)
        if isinstance(record, str):
            return await self._give_up(
                stored, resize, live, f"the replacement is refused: {record}"
            )
        if live.job.status.state.phase == "Aborting":
            await client.delete_podgroup(record)
        await client.reset_rank_table(live)
        stored, resize = StoredRecord(record, stored.object), record.resize or resize
        try:
            stored, resize, found = await self._note_dependents(stored, resize)
            live = await client.mark(live)
            await self._hold(stored, found)
        except ApiError as error:
            lasting = error.status >= 500 and self._waited("dependents") > _LONGEST_OUTAGE
            if not (lasting or error.denied):
                raise
            return await self._give_up(stored, resize, live, f"what it owns would be lost: {error}")
        attempt = self._void_attempt = live.job.metadata.resource_version
        resize = replace(resize, phase="Committed", attempt=attempt)
        stored = await self._save(stored, resize)
        self._void_attempt = None
        try:
            await client.delete_job(live)
        except ApiError as error:
            self._void_attempt = attempt if error.refused else None
            if error.denied:
                stored = await self._save(stored, resize := replace(resize, phase="Prepared"))
                return await self._give_up(stored, resize, live, f"it may not be deleted: {error}")
            raise
        if not live.job.metadata.finalizers:
            await self._create(stored, resize)
        return None

    async def _note_dependents(
        self, stored: StoredRecord, resize: Resize
    ) -> tuple[StoredRecord, Resize, list[Dependent]]:
        """Find what the Job owns, and store the kinds in the record before it owns any."""
        found = await self._client.dependents(stored.record, stored.record.uid).find()
        if kinds := {dependent.kind for dependent in found}.difference(resize.owned):
            resize = replace(resize, owned=(*resize.owned, *sorted(kinds)))
            stored = await self._save(stored, resize)
        return stored, resize, found

    async def _hold(self, stored: StoredRecord, found: Iterable[Dependent]) -> None:
        dependents = self._client.dependents(stored.record, stored.record.uid)
        for dependent in found:
            await dependents.pass_to(owner_reference(RECORDS, stored.object.metadata), dependent)

    async def _final_record(
        self, record: Record, resize: Resize, live: LiveJob, policy: Policy
    ) -> Record | str:
        """Return the record with the final replacement, or else admission's refusal.

        The replacement has the owner's last edits, and is smaller after a second fault.
        """
        candidates, refusal = [resize], None
        if (
            (size := self._hooks.best_size(self._key))
            and size < resize.size
            and size in policy.sizes
        ):
            cause = f"{resize.cause}, and more capacity was lost during the resize"
            candidates.insert(0, replace(resize, size=size, cause=cause))
        unfit = avoided(resize.replacement["metadata"].get("annotations", {}))
        for candidate in candidates:
            final, manifest = with_replacement(record, candidate, live.whole, policy, unfit)
            if not (refusal := await self._client.refusal(record.key, manifest)):
                return final
        return refusal or ""

    async def _await_deletion(self, stored: StoredRecord, resize: Resize, live: LiveJob) -> None:
        record, waited = stored.record, self._waited("finalizers")
        if VERSION_1_FINALIZER in live.job.metadata.finalizers:
            stored, _, found = await self._note_dependents(stored, resize)
            await self._hold(stored, found)
            await self._client.delete_podgroup(record)
            await self._client.remove_finalizers(live, VERSION_1_FINALIZER, "foregroundDeletion")
            return
        if waited > _LONGEST_WAIT:
            names = ", ".join(live.job.metadata.finalizers)
            self._delayed(record, f"the old Job has the finalizers {names}")
        await asyncio.sleep(min(_LONGEST_WAIT, _POLL + waited / 10))

    async def _create(self, stored: StoredRecord, resize: Resize) -> None:
        record = stored.record
        try:
            live = await self._client.create_job(record.key, resize.replacement)
        except ApiError as error:
            if error.namespace_is_gone:
                return await self._cancel(stored, resize, "its namespace has been deleted")
            if error.denied:
                self._delayed(record, f"the replacement is refused: {error}")
            raise
        return await self._finish(stored, resize, live.job)

    async def _finish(self, stored: StoredRecord, resize: Resize, job: Job) -> None:
        old = stored.record
        await self._pass_on(stored, resize, job_as_owner(job), old.uid)
        record = replace(
            old,
            uid=job.metadata.uid,
            # As admission has left it.
            size=size_of(job, self._settings.npu_resources),
            unplaced=True,
            moved_for=resize.cause if resize.size == old.size else "",
            resize=None,
        )
        await self._client.save_record(record, stored)
        self._hooks.done(old, job)

    async def _roll_back(self, stored: StoredRecord, resize: Resize, live: LiveJob) -> None:
        """Undo the resize. The next step finds our marks on the Job, and lets it run again."""
        await self._pass_on(stored, resize, job_as_owner(live.job))
        await self._end_resize(stored, replace(stored.record, resize=None))

    async def _restart(self, stored: StoredRecord, resize: Resize, live: LiveJob) -> None:
        """Undo the resize of a Job that we have stopped, and that may not get its nodes back."""
        stopped = StoredRecord(replace(stored.record, unplaced=True), stored.object)
        await self._roll_back(stopped, resize, live)

    async def _give_up(
        self, stored: StoredRecord, resize: Resize, live: LiveJob, cause: str
    ) -> None:
        await self._restart(stored, resize, live)
        self._hooks.refused(stored.record, _restarted(cause))

    async def _cancel(self, stored: StoredRecord, resize: Resize, cause: str) -> None:
        """Drop the resize. What the record owns stays, since the deletion may have orphaned it."""
        # Between our reads of the record and of the Job, another controller may have committed.
        latest, read = await self._client.record(self._key), stored.object.metadata
        if latest is None or latest.object.metadata.resource_version != read.resource_version:
            return
        await self._pass_on(stored, resize, None)
        await self._client.delete_record(stored)
        message = f"The Job will not be recreated: {cause}."
        self._hooks.tell(stored.record, Notice("Normal", "ResizeCancelled", message))

    async def _pass_on(
        self, stored: StoredRecord, resize: Resize, owner: Json | None, *uids: str
    ) -> None:
        """Pass to `owner` all that is owned by the record, or by the owners with those uids."""
        dependents = self._client.dependents(stored.record, stored.object.metadata.uid, *uids)
        for dependent in await dependents.find(resize.owned):
            await dependents.pass_to(owner, dependent)

    async def _save(self, stored: StoredRecord, resize: Resize) -> StoredRecord:
        return await self._client.save_record(replace(stored.record, resize=resize), stored)

    async def _end_resize(self, stored: StoredRecord, record: Record) -> None:
        if record.needless:
            await self._client.delete_record(stored)
        else:
            await self._client.save_record(record, stored)

    def _delayed(self, record: Record, cause: str) -> None:
        message = f"The resize cannot go on, and is being retried: {cause}"
        self._hooks.tell(record, Notice("Warning", "ResizeDelayed", message))

    def _waited(self, what: str) -> float:
        return monotonic() - self._since.setdefault(what, monotonic())

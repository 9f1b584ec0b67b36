"""Bringing a Job and its record to rest, from any state in which a crash can leave them.

A resize is: record Prepared, stop the Job, end its pods, mark the Job, pass its dependents to the
record, record Committed, delete the Job, create the replacement with our finalizer, pass the
dependents to it, record at rest, finalizer off.

The Job lives until the moment of its replacement, so its owner can delete it as ever. What the
record says decides whose deletion it was: ours only while it is Committed. The chart's admission
policy refuses others' deletions of a marked Job, which keeps that true across a crash.
"""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from superpod.api.event import Notice
from superpod.api.resources import JOBS
from superpod.api.volcano import Job
from superpod.elastic.avoidance import avoided
from superpod.elastic.dependents import Dependent
from superpod.elastic.desk import Desk, Filed, Live
from superpod.elastic.objects import (
    RESIZE_ANNOTATION,
    VERSION_1_FINALIZER,
    Json,
    has_our_marks,
    is_stopped,
    owner_reference,
)
from superpod.elastic.record import RECORDS, Landing, Record, Resize
from superpod.elastic.replacement import with_replacement
from superpod.elastic.settings import ElasticSettings
from superpod.elastic.sizes import Size, size_of
from superpod.elastic.terms import Terms, terms_of
from superpod.kube.port import ApiError
from superpod.runtime.environment import monotonic

_GLANCE, _LONGEST_WAIT = 0.25, 30.0
# For Volcano to finish what it was doing for the Job. A resize also ends while Volcano is down.
_VOLCANO_TIME = 5.0
# For a stopped Job, after which it had better run at its present size.
_LONGEST_OUTAGE = 120.0
_REFUSALS = (400, 403, 422)


@dataclass(frozen=True)
class Hooks:
    best_size: Callable[[str], Size | None]
    """For a resize in flight, as things stand now."""
    must_wait: Callable[[Record], bool]
    """For its pods, by the caches, which spares us asking."""
    tell: Callable[[Record, Notice], None]
    done: Callable[[Record, Job], None]
    refused: Callable[[Record, Notice], None]
    """The Job was stopped in vain, and must not be stopped again at once."""


def is_outdated(record: Record, job: Job | None, settings: ElasticSettings) -> bool:
    """A record at rest that is needless, or whose Job has ended or is not the one that we made."""
    if (
        record.needless
        or job is None
        or job.metadata.uid != record.uid
        or job.metadata.deletion_timestamp
    ):
        return True
    resumable = job.status.state.phase in ("Aborting", "Aborted")
    return (job.finished and not resumable) or size_of(job, settings.npu_resources) != record.size


def _restarted(cause: str) -> Notice:
    return Notice(
        "Warning", "ResizeCancelled", f"The Job starts again at its present size: {cause}."
    )


class Resizer:
    """For one Job. Each step starts from fresh reads, and raises `ApiError`."""

    def __init__(self, desk: Desk, key: str, settings: ElasticSettings, hooks: Hooks) -> None:
        self._desk = desk
        self._key = key
        self._settings = settings
        self._hooks = hooks
        self._since: dict[str, float] = {}
        self._void_attempt: str | None = None
        """An attempt of ours that has certainly not deleted the Job."""

    async def step(self, landing: Landing | None = None) -> bool:
        """Returns whether there is more to do."""
        filed, live = await self._desk.record(self._key), await self._desk.job(self._key)
        if filed and (resize := filed.record.resize):
            await self._carry_on(filed, resize, live)
        elif live and has_our_marks(live.job):
            await self._desk.release(live)
        elif filed and is_outdated(filed.record, live.job if live else None, self._settings):
            await self._desk.drop(filed)
        elif filed and landing and (record := landing.noted_in(filed.record)) != filed.record:
            await self._rest(filed, record)
        else:
            return False
        return True

    async def _carry_on(self, filed: Filed, resize: Resize, live: Live | None) -> None:
        record, committed = filed.record, resize.phase == "Committed"
        if live and live.job.metadata.uid != record.uid:
            if live.job.metadata.annotations.get(RESIZE_ANNOTATION) == resize.id:
                await self._finish(filed, resize, live.job)
            else:
                await self._cancel(filed, resize, "another Job has taken its name")
        elif committed and resize.attempt == self._void_attempt:
            await self._save(filed, replace(resize, phase="Prepared"))
        elif live is None or live.job.metadata.deletion_timestamp:
            if not committed:
                await self._cancel(filed, resize, "its owner has deleted it")
            elif await self._end_pods(record, resize):
                await (self._see_off(filed, resize, live) if live else self._create(filed, resize))
        elif committed:
            # Once the Job has changed, a deletion that is still on its way must fail.
            await self._desk.mark(live)
            await self._save(filed, replace(resize, phase="Prepared"))
        elif not is_stopped(live.job):
            await self._roll_back(filed, resize, live)
        elif not (terms := self._terms(record, resize, live.job)):
            await self._roll_back(filed, resize, live)
            self._hooks.tell(record, _restarted("its owner has changed it"))
        elif await self._end_pods(record, resize):
            if (
                live.job.status.state.phase == "Aborting"
                and self._waited("volcano") < _VOLCANO_TIME
            ):
                await asyncio.sleep(_GLANCE)
            else:
                await self._replace(filed, resize, live, terms)

    def _terms(self, record: Record, resize: Resize, job: Job) -> Terms | None:
        """None if the Job no longer allows this resize."""
        terms = terms_of(job, record, self._settings.npu_resources)
        if isinstance(terms, Terms) and terms.size == record.size and resize.size in terms.ladder:
            return terms
        return None

    async def _end_pods(self, record: Record, resize: Resize) -> bool:
        """Returns whether none is left."""
        pods = await self._desk.pods_of(record)
        if not pods:
            return True
        running = [pod for pod in pods if not pod.metadata.deletion_timestamp]
        if resize.grace_seconds:
            for pod in running:
                await self._desk.delete_pod(pod, force=False)
        if resize.grace_seconds and running:
            self._since.pop("grace", None)
        # On our own clock, so a new leader gives them their time once more.
        left = resize.grace_seconds - self._waited("grace")
        if left <= 0:
            for pod in pods:
                await self._desk.delete_pod(pod, force=True)
            if self._waited("force") > _LONGEST_WAIT:
                self._delayed(record, f"the pod {pods[0].metadata.name} has a finalizer")
        await self._wait(record, min(left, _LONGEST_WAIT) if left > 0 else _LONGEST_WAIT)
        return False

    async def _wait(self, record: Record, seconds: float) -> None:
        until = monotonic() + seconds
        # Longer each time, in case the cache does not show what we are waiting for.
        await asyncio.sleep(min(seconds, _GLANCE + self._waited("pods") / 10))
        while self._hooks.must_wait(record) and monotonic() < until:
            await asyncio.sleep(min(_GLANCE, until - monotonic() + 0.001))

    async def _replace(self, filed: Filed, resize: Resize, live: Live, terms: Terms) -> None:
        """All that can refuse the replacement comes before the deletion."""
        desk, record = self._desk, await self._final_record(filed.record, resize, live, terms)
        if isinstance(record, str):
            return await self._give_up(filed, resize, live, f"the replacement is refused: {record}")
        if live.job.status.state.phase == "Aborting":
            await desk.delete_podgroup(record)
        filed, resize = Filed(record, filed.stored), record.resize or resize
        try:
            filed, resize, found = await self._note_dependents(filed, resize)
            live = await desk.mark(live)
            await self._hold(filed, found)
        except ApiError as error:
            lasting = error.status >= 500 and self._waited("dependents") > _LONGEST_OUTAGE
            if not (lasting or error.status in _REFUSALS):
                raise
            return await self._give_up(filed, resize, live, f"what it owns would be lost: {error}")
        attempt = self._void_attempt = live.job.metadata.resource_version
        resize = replace(resize, phase="Committed", attempt=attempt)
        filed = await self._save(filed, resize)
        self._void_attempt = None
        try:
            await desk.delete_job(live)
        except ApiError as error:
            self._void_attempt = attempt if error.refused else None
            if error.status in _REFUSALS:
                filed = await self._save(filed, resize := replace(resize, phase="Prepared"))
                return await self._give_up(filed, resize, live, f"it may not be deleted: {error}")
            raise
        if not live.job.metadata.finalizers:
            await self._create(filed, resize)
        return None

    async def _note_dependents(
        self, filed: Filed, resize: Resize
    ) -> tuple[Filed, Resize, list[Dependent]]:
        """The record names their kinds before it owns any of them."""
        found = await self._desk.dependents(filed.record, filed.record.uid).find()
        if kinds := {dependent.kind for dependent in found}.difference(resize.owned):
            resize = replace(resize, owned=(*resize.owned, *sorted(kinds)))
            filed = await self._save(filed, resize)
        return filed, resize, found

    async def _hold(self, filed: Filed, found: Iterable[Dependent]) -> None:
        dependents = self._desk.dependents(filed.record, filed.record.uid)
        for dependent in found:
            await dependents.pass_to(owner_reference(RECORDS, filed.stored.metadata), dependent)

    async def _final_record(
        self, record: Record, resize: Resize, live: Live, terms: Terms
    ) -> Record | str:
        """With its owner's last edits, and smaller after a second fault. Else the objection."""
        candidates, objection = [resize], None
        if (
            (size := self._hooks.best_size(self._key))
            and size < resize.size
            and size in terms.ladder
        ):
            cause = f"{resize.cause}, and more capacity was lost during the resize"
            candidates.insert(0, replace(resize, size=size, cause=cause))
        cut = avoided(resize.replacement["metadata"].get("annotations", {}))
        for candidate in candidates:
            final, manifest = with_replacement(record, candidate, live.whole, terms, cut)
            if not (objection := await self._desk.objection(record.namespace, manifest)):
                return final
        return objection or ""

    async def _see_off(self, filed: Filed, resize: Resize, live: Live) -> None:
        record, waited = filed.record, self._waited("finalizers")
        if VERSION_1_FINALIZER in live.job.metadata.finalizers:
            filed, _, found = await self._note_dependents(filed, resize)
            await self._hold(filed, found)
            await self._desk.delete_podgroup(record)
            await self._desk.remove_finalizers(live, VERSION_1_FINALIZER, "foregroundDeletion")
            return
        if waited > _LONGEST_WAIT:
            names = ", ".join(live.job.metadata.finalizers)
            self._delayed(record, f"the old Job has the finalizers {names}")
        await asyncio.sleep(min(_LONGEST_WAIT, _GLANCE + waited / 10))

    async def _create(self, filed: Filed, resize: Resize) -> None:
        record = filed.record
        try:
            live = await self._desk.create_job(record.namespace, resize.replacement)
        except ApiError as error:
            closed = (
                f'namespaces "{record.namespace}" not found',
                "because it is being terminated",
            )
            if error.refused and any(words in str(error) for words in closed):
                return await self._cancel(filed, resize, "its namespace has been deleted")
            if error.status in _REFUSALS:
                self._delayed(record, f"the replacement is refused: {error}")
            raise
        return await self._finish(filed, resize, live.job)

    async def _finish(self, filed: Filed, resize: Resize, job: Job) -> None:
        old = filed.record
        await self._pass_on(filed, resize, owner_reference(JOBS, job.metadata), old.uid)
        record = replace(
            old,
            uid=job.metadata.uid,
            # As admission has left it.
            size=size_of(job, self._settings.npu_resources),
            unplaced=True,
            moved_for=resize.cause if resize.size == old.size else "",
            resize=None,
        )
        await self._desk.file(record, filed)
        self._hooks.done(old, job)

    async def _roll_back(self, filed: Filed, resize: Resize, live: Live) -> None:
        """The next step finds our marks on a Job without a resize, and lets it run again."""
        await self._pass_on(filed, resize, owner_reference(JOBS, live.job.metadata))
        await self._rest(filed, replace(filed.record, resize=None))

    async def _give_up(self, filed: Filed, resize: Resize, live: Live, cause: str) -> None:
        await self._roll_back(filed, resize, live)
        self._hooks.refused(filed.record, _restarted(cause))

    async def _cancel(self, filed: Filed, resize: Resize, cause: str) -> None:
        """What the record holds by now is kept, since the deletion may have meant to orphan it."""
        await self._pass_on(filed, resize, None)
        await self._desk.drop(filed)
        message = f"The Job will not be recreated: {cause}."
        self._hooks.tell(filed.record, Notice("Normal", "ResizeCancelled", message))

    async def _pass_on(self, filed: Filed, resize: Resize, owner: Json | None, *uids: str) -> None:
        """What the record owns, and what those others do."""
        dependents = self._desk.dependents(filed.record, filed.stored.metadata.uid, *uids)
        for dependent in await dependents.find(resize.owned):
            await dependents.pass_to(owner, dependent)

    async def _save(self, filed: Filed, resize: Resize) -> Filed:
        return await self._desk.file(replace(filed.record, resize=resize), filed)

    async def _rest(self, filed: Filed, record: Record) -> None:
        if record.needless:
            await self._desk.drop(filed)
        else:
            await self._desk.file(record, filed)

    def _delayed(self, record: Record, cause: str) -> None:
        message = f"The resize cannot go on, and is being retried: {cause}"
        self._hooks.tell(record, Notice("Warning", "ResizeDelayed", message))

    def _waited(self, what: str) -> float:
        return monotonic() - self._since.setdefault(what, monotonic())

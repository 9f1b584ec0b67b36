"""The leader's loop: it plans, and runs one task for each Job that needs work."""

import asyncio
import contextlib
import logging
from dataclasses import replace

import msgspec

from superpod.api.event import Notice, ObjectReference
from superpod.api.volcano import Job
from superpod.elastic.caches import Caches
from superpod.elastic.events import EventReporter, job_reference
from superpod.elastic.history import Placements, Refusals, Stabilizations
from superpod.elastic.jobs.marks import belongs, has_our_marks, is_stopped
from superpod.elastic.jobs.policy import Policy, is_elastic, not_resizable, policy_of
from superpod.elastic.jobs.record import Record, Scheduled, record_name
from superpod.elastic.jobs.shrunk import corrected_annotations
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.kinds import KINDS
from superpod.elastic.metrics import ElasticMetrics
from superpod.elastic.plan.planner import plan, sizes_of_resizes
from superpod.elastic.plan.snapshot import Decision, PlannedResize, Snapshot
from superpod.elastic.resize.client import JobClient, UnreadableRecordError
from superpod.elastic.resize.migration import import_once
from superpod.elastic.resize.preflight import Preflight, RefusedError
from superpod.elastic.resize.resizer import Hooks, Resizer, is_outdated
from superpod.elastic.settings import ElasticSettings
from superpod.kube.manager import Manager
from superpod.kube.transport import ApiError
from superpod.runtime.backoff import Backoff
from superpod.runtime.debounce import Debouncer
from superpod.runtime.environment import monotonic
from superpod.runtime.logs import FailureLog
from superpod.runtime.timers import Timers

log = logging.getLogger(__name__)

_LONGEST_RETRY = 15.0
# So that a decision which fresh reads keep overturning is not retried in a tight loop.
_PAUSE = 1.0
_SILENT_NODES_ASKED = 32


class Reconciler:
    def __init__(
        self, manager: Manager, caches: Caches, settings: ElasticSettings, metrics: ElasticMetrics
    ) -> None:
        self._api = manager.api
        self._caches = caches
        self._settings = settings
        self._env = manager.env
        self._metrics = metrics
        self._client = JobClient(manager.api, caches, settings, manager.is_leader)
        self._events = EventReporter(manager.recorder, metrics.decisions)
        self._placements = Placements(settings.npu_resources)
        self._stabilizations = Stabilizations(settings.scale_out_delay)
        self._refusals = Refusals(monotonic)
        self._debouncer = Debouncer(settings.debounce)
        self._timer = Timers[None](lambda _: self._debouncer.close_now())
        self._failure_log = FailureLog(log)
        self._hooks = Hooks(self._best_size, self._must_wait, self._tell, self._done, self._refused)
        self._busy: dict[str, PlannedResize | None] = {}
        """The Jobs that a task is working on, each with the resize that it has decided on."""

    async def run(self) -> None:
        caches = self._caches
        caches.on_change, caches.on_gap = self._debouncer.trigger, self._stabilizations.restart
        caches.on_pod = self._placements.note
        try:
            async with asyncio.TaskGroup() as self._tasks:
                await self._import_records()
                while True:
                    again_at = monotonic() + self._settings.resync
                    self._resume_resizes()
                    if caches.why_not_synced() is None:
                        again_at = min(again_at, await self._decide())
                    self._timer.set(None, again_at - monotonic())
                    await self._debouncer.wait()
        finally:
            self._timer.cancel_all()

    async def _import_records(self) -> None:
        backoff, activity = Backoff(self._env.random, _LONGEST_RETRY), "importing records"
        while not self._settings.dry_run:
            try:
                await import_once(self._api, self._client, self._settings)
                break
            except ApiError as error:
                self._failure_log.report(activity, error)
                await asyncio.sleep(backoff.next(error.retry_after))
        self._failure_log.forget(activity)

    def _resume_resizes(self) -> None:
        """Start work on unfinished resizes. They go on even while other caches are out of date."""
        caches = self._caches
        records = {record.key: record for record in caches.records.values()}
        keys = [
            key
            for key, job in caches.jobs.items()
            if has_our_marks(job) or corrected_annotations(job, records.get(key)) is not None
        ]
        for record in caches.records.values():
            job, current = caches.jobs.get(record.key), caches.informer_of(record.key).current
            if record.resize or (current and is_outdated(record, job, self._settings)):
                keys.append(record.key)
            if record.resize and self._settings.dry_run:
                self._failure_log.report(f"resizing {record.key}", "--dry-run is set")
        for key in keys:
            if record_name(key) not in caches.unreadable and not self._settings.dry_run:
                self._start(key)

    async def _decide(self) -> float:
        """Plan and act on the decisions. Returns when to decide again, even without news."""
        snapshot, health = self._snapshot(), self._caches.health
        snapshot = replace(snapshot, pool=replace(snapshot.pool, changed=health.take_changed()))
        if snapshot.pool.changed:
            self._debouncer.trigger()
        # Among many nodes, some heartbeat is always nearly due.
        times = [max(health.next_fault_at(), snapshot.now + min(1.0, self._settings.debounce))]
        times += self._refusals.retry_at.values()
        subjects = {job_reference(key, r.uid) for key, r in snapshot.records.items() if r.resize}
        subjects |= {
            job_reference(key, snapshot.jobs[key].metadata.uid)
            for key in snapshot.resizes.keys() & snapshot.jobs
        }
        subjects |= self._warn_of_unknown_health(snapshot) | self._warn_of_old_records()
        sizes = {key: resize.policy for key, resize in snapshot.resizes.items()}
        for decision in plan(snapshot):
            if decision is None:
                await asyncio.sleep(0)
                continue
            meta = decision.job.metadata
            read = snapshot.stabilizations.get(meta.key)
            self._stabilizations.advance(meta.key, read, decision.stabilization)
            if decision.policy:
                sizes[meta.key] = decision.policy
            if decision.notice or decision.size:
                subjects.add(job_reference(meta.key, meta.uid))
            self._act(decision, snapshot.records.get(meta.key))
            times.append(decision.again_at)
            # With many Jobs on many nodes, the Lease must still be renewed in time.
            await asyncio.sleep(0)
        self._events.keep_only(subjects)
        self._metrics.states, self._metrics.jobs = snapshot.pool.states, sizes
        return min(times)

    def _snapshot(self) -> Snapshot:
        caches, now = self._caches, monotonic()
        records = {record.key: record for record in caches.records.values()}
        resizes = {key: resize for key, resize in self._busy.items() if resize}
        resizes |= {key: f for key, r in records.items() if (f := self._planned_resize(r))}
        self._refusals.expire(caches.jobs)
        jobs, refusals = {}, {}
        for key, job in caches.jobs.items():
            record = records.get(key)
            if record and (record.resize or is_outdated(record, job, self._settings)):
                continue
            jobs[key] = job
            # A Job that --dry-run has passed over goes on taking its share of the capacity.
            if (
                notice := self._refusals.notices.get(job.metadata.uid)
            ) and notice.type == "Warning":
                refusals[key] = notice
            if caches.unreadable and (problem := caches.unreadable.get(record_name(key))):
                refusals[key] = not_resizable(
                    f"its record {record_name(key)} is unreadable: {problem}"
                )
        placements = self._placements.update(caches.jobs, caches.pods_of)
        nodes = {place.node for of_job in placements.values() for place in of_job.values()}
        self._stabilizations.keep_only({*jobs, *resizes})
        return Snapshot(
            now=now,
            settings=self._settings,
            pool=caches.pool(),
            gone=frozenset(nodes - caches.nodes.items.keys()),
            pods=list(caches.pods.items.values()),
            used=dict(caches.used),
            pod_defaults=caches.pod_defaults(),
            jobs=jobs,
            records=records,
            resizes=resizes,
            refusals=refusals,
            placements=placements,
            stabilizations=dict(self._stabilizations.by_key),
            quotas=caches.quotas.objects(caches.nodes.items.values(), caches.feed.plugins),
        )

    def _planned_resize(self, record: Record) -> PlannedResize | None:
        with contextlib.suppress(msgspec.ValidationError):
            if record.resize:
                job = KINDS[record.kind].read(record.resize.replacement)
                defaults = self._caches.pod_defaults()
                policy = policy_of(job, record, self._settings.npu_resources, defaults)
                return (
                    PlannedResize(policy, record.resize.size)
                    if isinstance(policy, Policy)
                    else None
                )
        return None

    def _warn_of_unknown_health(self, snapshot: Snapshot) -> set[ObjectReference]:
        subjects = set()
        for name, state in snapshot.pool.states.items():
            if state.unknown:
                about = ObjectReference("v1", "Node", name, snapshot.pool.nodes[name].metadata.uid)
                message = f"No Job is resized on the strength of its health data: {state.unknown}"
                self._events.tell(about, Notice("Warning", "HealthUnknown", message))
                subjects.add(about)
        return subjects

    def _warn_of_old_records(self) -> set[ObjectReference]:
        subjects = set()
        for meta in (configmap.metadata for configmap in self._caches.version_1.items.values()):
            about = ObjectReference("v1", "ConfigMap", meta.name, meta.uid, meta.namespace)
            message = (
                "This record has not been imported, and has no effect. See what it would do:"
                f" superpod accept-record --dry-run -n {meta.namespace} {meta.name}"
            )
            self._events.tell(about, Notice("Warning", "RecordNotImported", message))
            subjects.add(about)
        self._metrics.old_records.set(len(subjects))
        return subjects

    def _act(self, decision: Decision, record: Record | None) -> None:
        meta = decision.job.metadata
        scheduled = None if self._settings.dry_run else decision.scheduled
        if decision.notice:
            self._events.tell(job_reference(meta.key, meta.uid), decision.notice)
        if decision.size and meta.uid not in self._refusals.notices:
            self._start(meta.key, decision)
        elif record and scheduled and scheduled.noted_in(record) != record:
            self._start(meta.key, scheduled=scheduled)

    def _start(
        self, key: str, decision: Decision | None = None, scheduled: Scheduled | None = None
    ) -> None:
        if key not in self._busy:
            policy, size = (decision.policy, decision.size) if decision else (None, None)
            self._busy[key] = PlannedResize(policy, size) if policy and size else None
            self._tasks.create_task(self._work(key, decision, scheduled))

    async def _work(self, key: str, decision: Decision | None, scheduled: Scheduled | None) -> None:
        resizer = Resizer(self._client, key, self._settings, self._hooks)
        backoff, activity = Backoff(self._env.random, _LONGEST_RETRY), f"resizing {key}"
        more = True
        while more:
            try:
                if decision:
                    decided, decision = decision, None
                    await self._begin(decided)
                more = not self._settings.dry_run and await resizer.step(scheduled)
            except UnreadableRecordError:
                break
            except ApiError as error:
                if not error.outdated:
                    self._metrics.errors.inc()
                    self._failure_log.report(activity, error)
                await asyncio.sleep(backoff.next(error.retry_after))
        self._failure_log.forget(activity)
        await asyncio.sleep(_PAUSE)
        del self._busy[key]
        self._debouncer.trigger()

    async def _begin(self, decision: Decision) -> None:
        job, policy, size = decision.job, decision.policy, decision.size
        if not (policy and size) or (size <= policy.size and await self._behind_on_heartbeats()):
            return
        preflight = Preflight(self._client, job, policy, size, decision.cause, decision.avoid)
        about = job_reference(job.metadata.key, job.metadata.uid)
        change = f"from {policy.size} to {size}: {decision.cause}."
        try:
            if not (prepared := await preflight.prepare(self._env.now())):
                return
            if self._settings.dry_run:
                raise RefusedError(
                    Notice("Normal", "WouldResize", f"Dry run. Would resize {change}")
                )
        except RefusedError as error:
            self._refusals.add(job.metadata.uid, error.notice)
            self._events.tell(about, error.notice)
            return
        except ApiError as error:
            if error.status >= 500:
                message = f"The resize cannot begin, and is being retried: {error}"
                self._events.tell(about, Notice("Warning", "ResizeDelayed", message))
            raise
        self._events.tell(about, Notice("Normal", "Resizing", f"Resizing {change}"))
        await preflight.stop(*prepared)

    async def _behind_on_heartbeats(self) -> bool:
        """Ask whether silent nodes really are, since a dead watch makes every node look silent."""
        for node in self._caches.health.silent()[:_SILENT_NODES_ASKED]:
            if await self._client.hears_from(node):
                self._caches.feed.node_infos.relist()
                self._caches.nodes.relist()
                return True
        return False

    def _best_size(self, key: str) -> Size | None:
        return (
            None if self._caches.why_not_synced() else sizes_of_resizes(self._snapshot()).get(key)
        )

    def _must_wait(self, record: Record) -> bool:
        job = self._caches.jobs.get(record.key)
        going_on = (
            job and is_stopped(job) and is_elastic(job) and not job.metadata.deletion_timestamp
        )
        if not going_on or record_name(record.key) not in self._caches.records:
            return False
        return any(belongs(pod, record.uid) for pod in self._caches.pods_of(record.key))

    def _tell(self, record: Record, notice: Notice) -> None:
        self._events.tell(job_reference(record.key, record.uid), notice)

    def _refused(self, record: Record, notice: Notice) -> None:
        self._refusals.add(record.uid, notice, job_was_stopped=True)
        self._tell(record, notice)

    def _done(self, old: Record, job: Job) -> None:
        if resize := old.resize:
            grew = resize.size > old.size
            reason = "ScaledOut" if grew else "Moved" if resize.size == old.size else "ScaledIn"
            message = (
                f"Resized from {old.size} to {resize.size}: {resize.cause}."
                f" Its original size is {old.original_size}."
            )
            self._stabilizations.note_resize(old.key, monotonic(), grew=grew)
            about = job_reference(old.key, job.metadata.uid)
            self._events.tell(about, Notice("Normal", reason, message))

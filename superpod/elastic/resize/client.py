"""The API requests of a resize."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from superpod.api.configmap import ConfigMap
from superpod.api.elastic import STOP_REASON
from superpod.api.meta import Identity
from superpod.api.mindcluster import DEFAULT_GRACE, SCHEDULER_CONFIGMAPS, read_grace
from superpod.api.nesting import shallow
from superpod.api.npu_node import NODE_INFO_PREFIX, NODE_INFOS, NPU_NODES
from superpod.api.pod import Pod
from superpod.api.resources import CONFIGMAPS, PODGROUPS, PODS, Resource
from superpod.api.volcano import Job
from superpod.elastic.caches import Caches
from superpod.elastic.jobs.marks import (
    FINALIZER,
    REPLACING_ANNOTATION,
    VERSION_1_FINALIZER,
    VERSION_1_RECORDS,
    belongs,
    is_stopped,
)
from superpod.elastic.jobs.record import (
    RECORDS,
    ElasticRecord,
    Record,
    new_object,
    read_record,
    record_name,
)
from superpod.elastic.kinds import KINDS, kind_of, split_key
from superpod.elastic.kinds.base import JobKind, Json
from superpod.elastic.resize.dependents import Dependents
from superpod.elastic.resize.podgroup import PodGroupHold
from superpod.elastic.resize.rank_table import reset_rank_table
from superpod.elastic.settings import ElasticSettings
from superpod.kube.api import Api, decode
from superpod.kube.transport import ApiError

# The API server ignores the query of a deletion that has a body.
_DRY_RUN = {"dryRun": ["All"]}
_DELETION_ATTEMPTS = 5


@dataclass(frozen=True)
class LiveJob:
    """Holds a Job twice: as the fields that we read, and as its whole JSON."""

    job: Job
    whole: Json

    @property
    def kind(self) -> JobKind:
        return kind_of(self.job.metadata.key)

    def path(self, *subresource: str) -> str:
        return _jobs(self.job.metadata.key).path(self.job.metadata.name, *subresource)


@dataclass(frozen=True)
class StoredRecord:
    record: Record
    object: ElasticRecord


class UnreadableRecordError(Exception):
    pass


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise


class JobClient:
    """Reads afresh, writes with preconditions, and tells the caches what it has learnt.

    Every method raises `ApiError`.
    """

    def __init__(
        self, api: Api, caches: Caches, settings: ElasticSettings, may_write: Callable[[], bool]
    ) -> None:
        self._api = api
        self._caches = caches
        self._settings = settings
        self._may_write = may_write

    async def job(self, key: str) -> LiveJob | None:
        name, cached = split_key(key)[2], self._caches.jobs.get(key)
        try:
            return self._live(key, await self._api.read(_jobs(key).path(name)))
        except ApiError as error:
            # Without the CRD the answer is 404 too, and says nothing about this Job.
            if error.status != 404 or error.details.name != name:
                raise
        if cached:
            self._caches.informer_of(key).store.assume_gone(cached)
        return None

    async def stop(self, live: LiveJob) -> None:
        """Stop the Job, but only if it has not changed."""
        await self._update(live, *live.kind.stop(live.whole))

    def podgroup(self, key: str, uid: str) -> PodGroupHold:
        return PodGroupHold(self._api, self.write, key, uid)

    async def reset_rank_table(self, live: LiveJob) -> None:
        await reset_rank_table(self._api, self.write, live.kind, live.whole)

    async def mark(self, live: LiveJob) -> LiveJob:
        """Annotate the Job as being replaced.

        The annotation is new each time, so that no earlier request with a precondition can succeed.
        """
        meta = live.job.metadata
        return await self.annotate(
            live, meta.annotations | {REPLACING_ANNOTATION: meta.resource_version}
        )

    async def annotate(self, live: LiveJob, annotations: Mapping[str, str]) -> LiveJob:
        return await self._update(live, "metadata", {"annotations": annotations})

    async def release(self, live: LiveJob) -> None:
        """Remove our marks and let the Job run."""
        meta, state = live.job.metadata, live.job.status.state
        if state.reason == STOP_REASON and not meta.deletion_timestamp:
            await self.podgroup(meta.key, meta.uid).release()
            live = await self._update(live, *live.kind.resume(live.whole))
            meta = live.job.metadata
        kept = {
            "finalizers": [f for f in meta.finalizers if f not in (FINALIZER, VERSION_1_FINALIZER)],
            "annotations": {k: v for k, v in meta.annotations.items() if k != REPLACING_ANNOTATION},
        }
        await self._update(live, "metadata", kept)

    async def delete_job(self, live: LiveJob) -> None:
        """Delete the stopped Job, unless more than its status has changed.

        The Ascend Operator answers each of our writes with a new time in the status.
        """
        for _ in range(_DELETION_ATTEMPTS - 1):
            try:
                return await self._delete_unchanged(live)
            except ApiError as error:
                fresh = await self.job(live.job.metadata.key) if error.status == 409 else None
                if not (fresh and is_stopped(fresh.job) and _outline(fresh) == _outline(live)):
                    raise
                live = fresh
        return await self._delete_unchanged(live)

    async def _delete_unchanged(self, live: LiveJob) -> None:
        meta = live.job.metadata
        options = {
            "preconditions": {"uid": meta.uid, "resourceVersion": meta.resource_version},
            "propagationPolicy": "Background",
        }
        await self.write("DELETE", live.path(), options)

    async def refusal_to_delete(self, live: LiveJob) -> str | None:
        """Delete the Job in a dry run, and return admission's refusal if there is one."""
        try:
            await self.write("DELETE", live.path(), _DRY_RUN)
        except ApiError as error:
            if error.denied:
                return str(error)
            raise
        return None

    async def remove_finalizers(self, live: LiveJob, *names: str) -> None:
        kept = [name for name in live.job.metadata.finalizers if name not in names]
        await self._update(live, "metadata", {"finalizers": kept})

    async def create_job(self, key: str, manifest: Json) -> LiveJob:
        return self._live(key, await self.write("POST", _jobs(key).path(), manifest))

    async def refusal(self, key: str, manifest: Json) -> str | None:
        """Create the Job in a dry run, and return admission's refusal if there is one.

        Its name is still taken, but the server checks that last.
        """
        try:
            await self.write("POST", _jobs(key).path(), manifest, {"dryRun": "All"})
        except ApiError as error:
            if error.denied:
                return str(error)
            if error.reason != "AlreadyExists":
                raise
        return None

    def dependents(self, record: Record, *uids: str) -> Dependents:
        return Dependents(self._api, self.write, record.namespace, uids)

    async def pods_of(self, record: Record) -> list[Pod]:
        """List the Job's pods, also those that have ended, since they still hold their names."""
        label = KINDS[record.kind].name_label
        selector = {"labelSelector": f"{label}={record.name[:63].rstrip('.-')}"}
        pods = (await self._api.list(_in(PODS, record.namespace), selector)).items.values()
        return [pod for pod in pods if belongs(pod, record.uid)]

    async def delete_pod(self, pod: Pod, *, force: bool) -> None:
        meta = pod.metadata
        options = {"preconditions": {"uid": meta.uid}, "gracePeriodSeconds": 0 if force else None}
        with _unless_gone():
            await self.write("DELETE", _in(PODS, meta.namespace).path(meta.name), options)

    async def delete_podgroup(self, record: Record) -> None:
        """Delete the old PodGroup, for which Volcano would keep capacity from the replacement."""
        with _unless_gone():
            path = _in(PODGROUPS, record.namespace).path(f"{record.name}-{record.uid}")
            await self.write("DELETE", path, {})

    async def grace(self, job: Job) -> int:
        """Return the seconds that the Job's pods get to end."""
        if job.metadata.labels.get("fault-scheduling") != "grace":
            return 0
        for name in SCHEDULER_CONFIGMAPS:
            found = await self._api.get(_in(CONFIGMAPS, self._settings.volcano_namespace), name)
            if found and (seconds := read_grace(found.data)):
                return seconds
        return DEFAULT_GRACE

    async def hears_from(self, node: str) -> bool:
        """Read the node's heartbeat afresh, and tell whether only our watch was behind."""
        caches = self._caches
        if info := await self._api.get(NODE_INFOS, NODE_INFO_PREFIX + node):
            caches.feed.node_infos.store.assume(info)
        elif fresh := await self._api.get(NPU_NODES, node):
            caches.nodes.store.assume(fresh)
        return node not in caches.health.silent()

    async def record(self, key: str) -> StoredRecord | None:
        cached = self._caches.stored.items.get(name := record_name(key))
        if obj := await self._api.get(RECORDS, name):
            return self._stored_record(obj)
        if cached:
            self._caches.stored.store.assume_gone(cached)
        return None

    async def save_record(self, record: Record, over: StoredRecord | None) -> StoredRecord:
        obj = ElasticRecord(over.object.metadata, record) if over else new_object(record)
        method, path = (
            ("PUT", RECORDS.path(obj.metadata.name)) if over else ("POST", RECORDS.path())
        )
        return self._stored_record(
            decode(RECORDS, await self.write(method, path, RECORDS.to_dict(obj)))[0]
        )

    async def delete_record(self, stored: StoredRecord) -> None:
        await self._delete(RECORDS, stored.object.metadata)
        self._caches.stored.store.assume_gone(stored.object)

    async def version_1_records(self) -> list[ConfigMap]:
        listed = await self._api.list(self._caches.version_1.resource, VERSION_1_RECORDS)
        return list(listed.items.values())

    async def delete_configmap(self, configmap: ConfigMap) -> None:
        await self._delete(_in(CONFIGMAPS, configmap.metadata.namespace), configmap.metadata)
        self._caches.version_1.store.assume_gone(configmap)

    async def _delete(self, resource: Resource[Any], meta: Identity) -> None:
        options = {"preconditions": {"uid": meta.uid, "resourceVersion": meta.resource_version}}
        with _unless_gone():
            await self.write("DELETE", resource.path(meta.name), options)

    async def _update(self, live: LiveJob, part: str, fields: Json) -> LiveJob:
        body = live.whole | {part: (live.whole.get(part) or {}) | fields}
        path = live.path("status") if part == "status" else live.path()
        return self._live(live.job.metadata.key, await self.write("PUT", path, body))

    def _stored_record(self, obj: ElasticRecord) -> StoredRecord:
        self._caches.stored.store.assume(obj)
        try:
            return StoredRecord(read_record(obj), obj)
        except ValueError as error:
            raise UnreadableRecordError(f"{obj.metadata.name}: {error}") from None

    def _live(self, key: str, body: bytes) -> LiveJob:
        job, _ = decode(kind_of(key).resource, body)
        self._caches.informer_of(key).store.assume(job)
        return LiveJob(job, msgspec.json.decode(shallow(body)))

    async def write(
        self, method: str, path: str, body: object, params: Mapping[str, str] | None = None
    ) -> bytes:
        if not self._may_write():
            raise ApiError("this replica does not hold the Lease")
        return await self._api.exchange(method, path, params or {}, body)


def _outline(live: LiveJob) -> object:
    """Return all of the Job that does not change with its status."""
    return msgspec.structs.replace(live.job.metadata, resource_version=""), live.whole["spec"]


def _jobs(key: str) -> Resource[Job]:
    """Return the Jobs of the same kind and namespace as the one with that key."""
    kind, namespace, _ = split_key(key)
    return _in(kind.resource, namespace)


def _in(resource: Resource[Any], namespace: str) -> Resource[Any]:
    return replace(resource, namespace=namespace)

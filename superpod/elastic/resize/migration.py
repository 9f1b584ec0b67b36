"""Moving the records of version 1, which were ConfigMaps, into ElasticRecords.

More people can write a ConfigMap than should be able to have a Job created. So the controller
imports them once, and takes only sizes from them: each replacement is made from the live Job's own
manifest. The records that no live Job bears out wait for an administrator.
"""

import logging
from dataclasses import replace as replace_field

import msgspec
from msgspec.structs import replace

from superpod.api.configmap import ConfigMap
from superpod.api.meta import Model
from superpod.api.names import RESIZE_ANNOTATION
from superpod.api.nesting import shallow
from superpod.api.resources import CONFIGMAPS, DEFINITIONS, Resource
from superpod.elastic.jobs.marks import FINALIZER, VERSION_1_FINALIZER
from superpod.elastic.jobs.node_affinity import avoided
from superpod.elastic.jobs.policy import Policy, is_cancelled, policy_of
from superpod.elastic.jobs.record import RECORDS, Record, checked, new_object
from superpod.elastic.jobs.replacement import with_replacement
from superpod.elastic.jobs.sizes import size_of
from superpod.elastic.resize.client import JobClient, LiveJob, UnreadableRecordError
from superpod.elastic.settings import ElasticSettings
from superpod.kube.api import Api
from superpod.kube.transport import ApiError

log = logging.getLogger(__name__)

_IMPORTED = "matrix.openfuyao.cn/version-1-imported"


class _Versioned(Model, frozen=True):
    version: int


def read_version_1(configmap: ConfigMap) -> Record:
    """Decode a record of version 1. Raises `ValueError` if it cannot be used."""
    text = shallow(configmap.data.get("record.json", "").encode())
    if (version := msgspec.json.decode(text, type=_Versioned).version) != 1:
        raise ValueError(f"it has version {version}, and not 1")
    return checked(msgspec.json.decode(text, type=Record), configmap.metadata.name)


async def import_once(api: Api, client: JobClient, settings: ElasticSettings) -> None:
    """Import the records, unless an annotation on the CRD says that this has been done.

    Raises `ApiError`.
    """
    crd = await api.get(DEFINITIONS, RECORDS.full_name)
    if crd and _IMPORTED in crd.metadata.annotations:
        return
    for configmap in await client.version_1_records():
        try:
            record = read_version_1(configmap)
            stored, live = await client.record(record.key), await client.job(record.key)
        except (ValueError, UnreadableRecordError):
            continue
        if live and (matched := _matched(record, live, settings)):
            if stored is None:
                stored = await client.save_record(matched, None)
            if stored.record.uid == matched.uid:
                if live.job.metadata.deletion_timestamp and not stored.record.resize:
                    await client.remove_finalizers(live, VERSION_1_FINALIZER)
                await client.delete_configmap(configmap)
                log.info("imported the record of %s", record.key)
    patch = {"metadata": {"annotations": {_IMPORTED: settings.namespace}}}
    await client.write("PATCH", DEFINITIONS.path(RECORDS.full_name), patch, None)


def _matched(record: Record, live: LiveJob, settings: ElasticSettings) -> Record | None:
    """Return as much of the record as the live Job confirms, or None if it confirms nothing."""
    meta, resize, resources = live.job.metadata, record.resize, settings.npu_resources
    at_rest = replace(record, resize=None)
    if resize and meta.uid != record.uid and meta.annotations.get(RESIZE_ANNOTATION) == resize.id:
        return replace(at_rest, uid=meta.uid, size=size_of(live.job, resources), unplaced=True)
    if meta.uid != record.uid:
        return None
    if record.size != record.original_size and RESIZE_ANNOTATION not in meta.annotations:
        return None
    if not (resize and meta.deletion_timestamp) or is_cancelled(live.job):
        return at_rest
    # Version 1 deleted the Job first, and held it with its finalizer while the pods ended.
    if VERSION_1_FINALIZER not in meta.finalizers:
        return None
    policy = policy_of(live.job, record, resources)
    if not isinstance(policy, Policy):
        return None
    size = next((size for size in policy.sizes if size <= resize.size), policy.sizes[-1])
    cut = avoided(resize.replacement["metadata"].get("annotations", {}))
    resize = replace(resize, phase="Committed", size=size)
    return with_replacement(record, resize, live.whole, policy, cut)[0]


async def accept(api: Api, namespace: str, name: str, *, dry_run: bool) -> Record:
    """Import a record as it is, with the caller's rights. Raises `ValueError` and `ApiError`."""
    resource: Resource[ConfigMap] = replace_field(CONFIGMAPS, namespace=namespace)
    if not (configmap := await api.get(resource, name)):
        raise ValueError("there is no such ConfigMap")
    record = read_version_1(configmap)
    if resize := record.resize:
        metadata = resize.replacement["metadata"] | {"finalizers": [FINALIZER]}
        resize = replace(resize, replacement=resize.replacement | {"metadata": metadata})
        record = replace(record, resize=resize)
    if not dry_run:
        try:
            await api.create(RECORDS, new_object(record))
        except ApiError as error:
            if error.status == 409:
                raise ValueError(f"{record.key} already has an ElasticRecord") from None
            raise
        await api.delete(resource, configmap)
    return record

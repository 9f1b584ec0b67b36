"""The finalizers, annotations and labels that we set on Jobs or read from them."""

from typing import Any

from superpod.api.elastic import STOP_REASON
from superpod.api.meta import Identity
from superpod.api.pod import Pod
from superpod.api.resources import Resource
from superpod.api.volcano import Job, PodGroup
from superpod.elastic.kinds import KINDS, kind_of
from superpod.elastic.kinds.base import Json

FINALIZER = "matrix.openfuyao.cn/elastic-replacement"
"""This keeps a replacement from being deleted until its record knows of it."""
VERSION_1_FINALIZER = "matrix.openfuyao.cn/elastic-resize"
VERSION_1_RECORDS = {"labelSelector": "matrix.openfuyao.cn/elastic-record"}
REPLACING_ANNOTATION = "matrix.openfuyao.cn/elastic-replacing"
CANCEL_ANNOTATION = "matrix.openfuyao.cn/elastic-cancel"
POLICY_ANNOTATION = "matrix.openfuyao.cn/elastic-policy"
AVOID_ANNOTATION = "matrix.openfuyao.cn/elastic-avoids"


def is_stopped(job: Job) -> bool:
    """Tell whether we have suspended the Job, and nobody has resumed it."""
    state = job.status.state
    return state.reason == STOP_REASON and state.phase in ("Aborting", "Aborted")


def has_our_marks(job: Job) -> bool:
    """Tell whether the Job carries something that only a resize under way needs.

    A deleted Job with the finalizer of version 1 is left as it is, since its record may still be
    waiting to be accepted.
    """
    meta = job.metadata
    return FINALIZER in meta.finalizers or (
        not meta.deletion_timestamp
        and (
            VERSION_1_FINALIZER in meta.finalizers
            or REPLACING_ANNOTATION in meta.annotations
            or job.status.state.reason == STOP_REASON
        )
    )


def owner_reference(kind: Resource[Any], meta: Identity) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.kind, "name": meta.name, "uid": meta.uid}


def job_as_owner(job: Job) -> Json:
    return owner_reference(kind_of(job.metadata.key).resource, job.metadata)


def job_of(part: Pod | PodGroup) -> str | None:
    """Return the key of the Job that the pod or PodGroup belongs to, or once belonged to."""
    meta = part.metadata
    for owner in meta.owner_references:
        if (kind := KINDS.get(owner.kind)) and owner.api_version == kind.resource.api_version:
            return kind.key(meta.namespace, owner.name)
    for kind in () if meta.owner_references else KINDS.values():
        if kind.name_label in meta.labels:
            return kind.key(meta.namespace, meta.labels[kind.name_label])
    return None


def belongs(pod: Pod, job_uid: str) -> bool:
    """Tell whether a pod with the Job's name is its own, and not left from a predecessor."""
    owners = pod.metadata.owner_references
    return not owners or any(owner.uid == job_uid for owner in owners)

"""Applies writes as an API server does, with versions, preconditions, status and finalizers."""

import itertools
import re
import uuid
from collections.abc import Callable

import msgspec

from simulator.cluster.apiserver.collection import Collection, Json
from simulator.cluster.apiserver.errors import StatusError, conflict, invalid, not_found
from simulator.cluster.apiserver.managed_fields import managed_fields
from simulator.cluster.apiserver.patches import merge_patch, strategic_merge_patch
from simulator.cluster.apiserver.schema import admit
from superpod.api.meta import to_time
from superpod.api.names import LABEL_VALUE_PATTERN, is_object_name
from superpod.api.resources import (
    CONFIGMAPS,
    DEFINITIONS,
    EVENTS,
    LEASES,
    LIMIT_RANGES,
    MATRIXMETRICS,
    NODES,
    PODS,
    RUNTIME_CLASSES,
)

OPERATOR = "operator"
ETCD = "etcd"
"""The changes that a restore makes have this actor."""
_EVENT_TTL = 3600.0
_ANNOTATION_BYTES, _OBJECT_BYTES = 256 * 1024, 1536 * 1024
_SERVER_FIELDS = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")
FOREGROUND = "foregroundDeletion"
TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_OTHER_KINDS = ("PersistentVolumeClaim", "ResourceQuota", "Secret", "Service")


class Change(msgspec.Struct, frozen=True):
    """Tells an observer of one write. `old` is None for a creation, and `new` for a deletion."""

    actor: str
    plural: str
    name: str
    old: Json | None
    new: Json | None


def key_of(name: str, namespace: str | None) -> str:
    return f"{namespace}/{name}" if namespace else name


class Storage:
    """Holds every object.

    Callers must not change the objects that it returns. Each method raises `StatusError` where a
    real server would refuse.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self.version = 100
        self.observers: list[Callable[[Change], None]] = []
        self.admission: Callable[[str, Json], None] = lambda plural, obj: None
        """This is called with each object to be created, and may refuse it by raising."""
        self.delete_admission: Callable[[str, Json, str], None] = lambda plural, obj, actor: None
        self.collections = {
            r.plural: Collection(
                r.api_version, r.kind, r.plural, r in (NODES, PODS), r not in (NODES, DEFINITIONS)
            )
            for r in (NODES, LEASES, EVENTS, DEFINITIONS, PODS, CONFIGMAPS)
        }
        for kind in _OTHER_KINDS:
            self.collections[f"{kind.lower()}s"] = Collection("v1", kind, f"{kind.lower()}s")
        for r in (LIMIT_RANGES, RUNTIME_CLASSES):
            self.collections[r.plural] = Collection(
                r.api_version, r.kind, r.plural, False, r is LIMIT_RANGES
            )
        self._now = now
        self._uids = itertools.count(1)

    def collection(self, plural: str) -> Collection:
        if plural not in self.collections:
            raise not_found("the server could not find the requested resource")
        return self.collections[plural]

    def objects(self, plural: str) -> dict[str, Json]:
        """Return the objects of a kind by key. There are none if its CRD is not installed."""
        return self.collections[plural].objects if plural in self.collections else {}

    def get(self, plural: str, key: str) -> Json:
        objects = self.collection(plural).objects
        if key not in objects:
            details: Json = {"kind": plural, "name": key.rpartition("/")[2]}
            raise StatusError(404, "NotFound", f'{plural} "{key}" not found', details)
        return objects[key]

    def create(
        self, plural: str, obj: Json, actor: str = OPERATOR, *, dry_run: bool = False
    ) -> Json:
        collection = self.collection(plural)
        if obj["metadata"].get("resourceVersion"):
            raise NotImplementedError("a create with a resourceVersion")
        if collection.has_status and collection.schema is not None:
            obj = _without(obj, "status")
        new = self._admitted(collection, obj)
        self.admission(plural, new)
        if _key(new) in collection.objects:
            raise StatusError(409, "AlreadyExists", f'{plural} "{_key(new)}" already exists')
        if dry_run:
            return new
        new["metadata"]["uid"] = str(uuid.UUID(int=next(self._uids)))
        new["metadata"]["creationTimestamp"] = self._timestamp()
        self._record_manager(plural, None, new, actor)
        if plural == EVENTS.plural:
            self._expire(collection)
        return self._commit(collection, "ADDED", None, new, actor)

    def update(
        self,
        plural: str,
        obj: Json,
        actor: str = OPERATOR,
        *,
        status: bool = False,
        dry_run: bool = False,
    ) -> Json:
        collection = self.collection(plural)
        old = self.get(plural, _key(obj))
        _check_preconditions(obj["metadata"], old)
        if collection.schema is not None and not obj["metadata"].get("resourceVersion"):
            raise invalid("metadata.resourceVersion: must be specified for an update")
        if collection.has_status:
            body, source = (old, obj) if status else (obj, old)
            obj = _without(body, "status") | _only(source, "status")
        elif status:
            raise not_found("the server could not find the requested resource")
        new = self._admitted(collection, obj)
        new["metadata"] |= _only(old["metadata"], *_SERVER_FIELDS)
        self._record_manager(plural, old, new, actor)
        if new == old or dry_run:
            return old if new == old else new
        if (
            "deletionTimestamp" in new["metadata"]
            and "finalizers" in old["metadata"].keys() - new["metadata"]
        ):
            # The update itself is never stored.
            self._remove(collection, old, actor)
            return new
        return self._commit(collection, "MODIFIED", old, new, actor)

    def patch(
        self,
        plural: str,
        key: str,
        patch: Json,
        actor: str = OPERATOR,
        *,
        status: bool = False,
        dry_run: bool = False,
        strategic: bool = False,
    ) -> Json:
        """Apply a JSON merge patch, or a strategic merge patch."""
        if strategic and self.collection(plural).schema is not None:
            raise StatusError(415, "UnsupportedMediaType", "a custom resource has no merge keys")
        if strategic and plural != NODES.plural:
            raise NotImplementedError(f"a strategic merge patch of {plural}")
        old = self.get(plural, key)
        obj = (strategic_merge_patch if strategic else merge_patch)(old, patch)
        if _key(obj) != key:
            raise StatusError(400, "BadRequest", "the name of the object does not match the URL")
        _check_preconditions(_only(obj["metadata"], "resourceVersion"), old)
        if (uid := obj["metadata"].get("uid")) and uid != old["metadata"]["uid"]:
            cause = {"reason": "FieldValueInvalid", "field": "metadata.uid"}
            raise StatusError(422, "Invalid", f"the uid {uid} is immutable", {"causes": [cause]})
        return self.update(plural, obj, actor, status=status, dry_run=dry_run)

    def edit(
        self, plural: str, key: str, change: Callable[[Json], object], *, status: bool = False
    ) -> Json:
        """Change a copy of the object and store it, as an operator's `kubectl edit` does."""
        obj: Json = msgspec.to_builtins(self.get(plural, key))
        change(obj)
        return self.update(plural, obj, status=status)

    def delete(
        self,
        plural: str,
        key: str,
        actor: str = OPERATOR,
        preconditions: Json | None = None,
        *,
        grace: int | None = None,
        foreground: bool = False,
        dry_run: bool = False,
    ) -> Json | None:
        """Delete an object. Return it if it stays, for a finalizer or for its pod's kubelet."""
        collection, old = self.collection(plural), self.get(plural, key)
        _check_preconditions(preconditions or {}, old)
        self.delete_admission(plural, old, actor)
        if dry_run:
            return None
        meta = {"deletionTimestamp": self._timestamp()} | old["metadata"]
        if foreground and FOREGROUND not in meta.get("finalizers", ()):
            meta["finalizers"] = [*meta.get("finalizers", ()), FOREGROUND]
        if "finalizers" not in meta and not (plural == PODS.plural and _lingers(old, grace)):
            self._remove(collection, old, actor)
            return None
        if meta == old["metadata"]:
            return old
        return self._commit(collection, "MODIFIED", old, old | {"metadata": meta}, actor)

    def compact(self) -> None:
        """Forget all history, as a restart does. A watch from any older version then gets 410."""
        self.version += 1
        for collection in self.collections.values():
            collection.compact(self.version)

    def restore(self, version: int, snapshot: dict[str, dict[str, Json]]) -> None:
        """Go back to an earlier version, at which these kinds had these objects.

        Other kinds stay as they are, as if all their later writes had been made again at once.
        """
        self.version, changes = version, []
        for plural, collection in self.collections.items():
            before = dict(collection.objects)
            after = {
                k: self._renumbered(v, version) for k, v in snapshot.get(plural, before).items()
            }
            collection.objects.clear()
            collection.objects.update(after)
            for key in before | after if plural in snapshot else ():
                if before.get(key) != after.get(key):
                    changes.append(Change(ETCD, plural, key, before.get(key), after.get(key)))
        self.compact()
        for change in changes:
            for observer in list(self.observers):
                observer(change)

    def _renumbered(self, obj: Json, after: int) -> Json:
        if int(obj["metadata"]["resourceVersion"]) <= after:
            return obj
        self.version += 1
        return obj | {"metadata": obj["metadata"] | {"resourceVersion": str(self.version)}}

    def _record_manager(self, plural: str, old: Json | None, new: Json, actor: str) -> None:
        """The product reads `managedFields` only on reports, so no other kind has them here."""
        if plural == MATRIXMETRICS.plural:
            entries = managed_fields(old, new, actor, self._timestamp())
            new["metadata"].pop("managedFields", None)
            new["metadata"] |= {"managedFields": entries} if entries else {}

    def _expire(self, events: Collection) -> None:
        oldest = self._timestamp(ago=_EVENT_TTL)
        for old in list(
            itertools.takewhile(
                lambda event: event["metadata"]["creationTimestamp"] < oldest,
                events.objects.values(),
            )
        ):
            self._remove(events, old, OPERATOR)

    def _admitted(self, collection: Collection, obj: Json) -> Json:
        meta = {k: v for k, v in obj["metadata"].items() if v and k not in _SERVER_FIELDS}
        if not is_object_name(meta.get("name", "")):
            raise invalid(f"metadata.name: invalid value {meta.get('name')!r}")
        for value in meta.get("labels", {}).values():
            if not re.match(LABEL_VALUE_PATTERN, value):
                raise invalid(f"metadata.labels: invalid value {value!r}")
        body = _without(obj, "apiVersion", "kind", "metadata")
        if collection.schema is not None:
            body = admit(body, collection.schema)
        if collection.plural == NODES.plural and "taints" in body.get("spec", {}):
            body["spec"] = _with_valid_taints(body["spec"])
        _check_size(meta, body)
        return {
            "apiVersion": collection.api_version,
            "kind": collection.kind,
            "metadata": meta,
        } | body

    def _remove(self, collection: Collection, old: Json, actor: str) -> None:
        self._commit(collection, "DELETED", old, old | {"metadata": dict(old["metadata"])}, actor)

    def _commit(
        self, collection: Collection, kind: str, old: Json | None, new: Json, actor: str
    ) -> Json:
        if collection.plural == DEFINITIONS.plural:
            self._define(new, actor, installed=kind != "DELETED")
        self.version += 1
        new["metadata"]["resourceVersion"] = str(self.version)
        collection.commit(kind, _key(new), new)
        change = Change(
            actor, collection.plural, _key(new), old, None if kind == "DELETED" else new
        )
        for observer in list(self.observers):
            observer(change)
        return new

    def _define(self, crd: Json, actor: str, *, installed: bool) -> None:
        spec = crd["spec"]
        (version,) = spec["versions"]
        plural = spec["names"]["plural"]
        fresh = Collection(
            f"{spec['group']}/{version['name']}", spec["names"]["kind"], plural, oldest=self.version
        )
        collection = self.collections.setdefault(plural, fresh)
        collection.has_status = "status" in version.get("subresources", {})
        collection.namespaced = spec["scope"] == "Namespaced"
        collection.schema = version["schema"]["openAPIV3Schema"]
        if not installed:
            for old in list(collection.objects.values()):
                self._remove(collection, old, actor)
            del self.collections[plural]
        collection.end_watches()

    def _timestamp(self, ago: float = 0.0) -> str:
        return to_time(self._now() - ago).strftime("%Y-%m-%dT%H:%M:%SZ")


def _check_size(meta: Json, body: Json) -> None:
    if sum(len(k) + len(v) for k, v in meta.get("annotations", {}).items()) > _ANNOTATION_BYTES:
        cause = f"Too long: may not be more than {_ANNOTATION_BYTES} bytes"
        causes = [{"reason": "FieldValueTooLong", "field": "metadata.annotations"}]
        raise StatusError(422, "Invalid", f"metadata.annotations: {cause}", {"causes": causes})
    if len(msgspec.json.encode([meta, body])) > _OBJECT_BYTES:
        raise StatusError(500, "", "etcdserver: request is too large")


def _with_valid_taints(spec: Json) -> Json:
    taints = spec["taints"] or []
    if len({(taint["key"], taint.get("effect")) for taint in taints}) < len(taints):
        raise invalid("metadata.taints: taints must be unique by key and effect pair")
    for taint in taints:
        valid_value = re.match(LABEL_VALUE_PATTERN, taint.get("value", ""))
        if not valid_value or taint.get("effect") not in TAINT_EFFECTS:
            raise invalid(f"metadata.taints: invalid value {taint}")
    return spec if taints else _without(spec, "taints")


def _lingers(pod: Json, grace: int | None) -> bool:
    spec, ended = pod["spec"], pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    grace = spec.get("terminationGracePeriodSeconds", 30) if grace is None else grace
    return bool(grace and spec.get("nodeName")) and not ended


def _key(obj: Json) -> str:
    return key_of(obj["metadata"].get("name", ""), obj["metadata"].get("namespace"))


def _without(obj: Json, *keys: str) -> Json:
    return {key: value for key, value in obj.items() if key not in keys}


def _only(obj: Json, *keys: str) -> Json:
    return {key: obj[key] for key in keys if key in obj}


def _check_preconditions(expected: Json, stored: Json) -> None:
    for field in ("uid", "resourceVersion"):
        if expected.get(field) and expected[field] != stored["metadata"][field]:
            raise conflict(f'"{_key(stored)}" has been modified: its {field} is another')

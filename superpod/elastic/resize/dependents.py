"""Finds the objects that a Job owns, of whatever kind, and passes them to another owner."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from superpod.api.meta import Model
from superpod.api.resources import PODS, Resource
from superpod.elastic.jobs.record import Kind
from superpod.elastic.kinds import KINDS
from superpod.elastic.kinds.base import Json
from superpod.kube.api import Api
from superpod.kube.transport import ApiError

Write = Callable[[str, str, object, Mapping[str, str] | None], Awaitable[bytes]]

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_METADATA = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadataList,application/json"
# The garbage collector leaves a kind alone that lacks any of these.
_COLLECTED = {"list", "watch", "delete"}
_JOB_LABELS = {kind.name_label for kind in KINDS.values()}
# The replacement gets another PodGroup, and a Command is meant for the Job that it names.
_NOT_PASSED_ON = {
    ("", "events"),
    ("events.k8s.io", "events"),
    ("scheduling.volcano.sh", "podgroups"),
    ("bus.volcano.sh", "commands"),
}


class _Name(Model, frozen=True):
    name: str = ""
    kind: str = ""


class _ServedKind(Model, frozen=True):
    resource: str
    scope: str = ""
    response_kind: _Name = _Name()
    verbs: frozenset[str] | None = None


class _Version(Model, frozen=True):
    version: str
    resources: tuple[_ServedKind, ...] = ()
    freshness: str = "Current"


class _Group(Model, frozen=True):
    metadata: _Name = _Name()
    versions: tuple[_Version, ...] = ()


class _Discovery(Model, frozen=True):
    items: tuple[_Group, ...]


class _Meta(Model, frozen=True):
    name: str
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    owner_references: tuple[Json, ...] = ()

    @property
    def key(self) -> str:
        return self.name


class _Object(Model, frozen=True):
    metadata: _Meta


class Dependent(NamedTuple):
    kind: Kind
    metadata: _Meta

    def __str__(self) -> str:
        return f"{self.kind.kind} {self.metadata.name}"


class Dependents:
    """Stands for what the owners with those uids own in one namespace.

    Every method raises `ApiError`.
    """

    def __init__(self, api: Api, write: Write, namespace: str, uids: Collection[str]) -> None:
        self._api = api
        self._write = write
        self._namespace = namespace
        self._uids = uids

    async def find(self, kinds: Iterable[Kind] | None = None) -> list[Dependent]:
        """List the dependents among those kinds, or else among all that the cluster serves."""
        found = []
        for kind in await self._served() if kinds is None else kinds:
            for meta in await self._list(kind):
                worker = kind.plural == PODS.plural and not _JOB_LABELS.isdisjoint(meta.labels)
                if not worker and any(ref["uid"] in self._uids for ref in meta.owner_references):
                    found.append(Dependent(kind, meta))
        return found

    async def pass_to(
        self, owner: Json | None, dependent: Dependent, *, dry_run: bool = False
    ) -> None:
        """Point the reference at a new owner. With None it is removed, and the object stays."""
        meta = dependent.metadata
        ours = [ref for ref in meta.owner_references if ref["uid"] in self._uids]
        references = [ref for ref in meta.owner_references if ref not in ours]
        if owner and owner["uid"] not in (ref["uid"] for ref in references):
            references.append(ours[0] | owner)
        patch = {"resourceVersion": meta.resource_version, "ownerReferences": references or None}
        path = self._resource(dependent.kind).path(meta.name)
        try:
            await self._write(
                "PATCH", path, {"metadata": patch}, {"dryRun": "All"} if dry_run else None
            )
        except ApiError as error:
            if error.status != 404:
                raise

    async def _list(self, kind: Kind) -> list[_Meta]:
        try:
            listed = await self._api.list(self._resource(kind), accept=_METADATA)
        except ApiError as error:
            if error.status == 404:
                return []
            message = f"{kind.plural} cannot be listed: {error}"
            raise ApiError(message, error.status, error.retry_after) from error
        return [item.metadata for item in listed.items.values()]

    async def _served(self) -> list[Kind]:
        """List the kinds that can have an owner. A group whose own server is down is left out."""
        kinds: dict[tuple[str, str], Kind] = {}
        for root in ("/api", "/apis"):
            body = await self._api.read(root, accept=_DISCOVERY)
            try:
                groups = msgspec.json.decode(body, type=_Discovery).items
            except ValueError as error:
                raise ApiError(f"the answer to {root} is not a list of groups: {error}") from None
            for group, version in ((g.metadata.name, v) for g in groups for v in g.versions):
                for served in version.resources if version.freshness == "Current" else ():
                    if served.scope == "Namespaced" and _COLLECTED.issubset(served.verbs or ()):
                        name, plural = served.response_kind.kind, served.resource
                        kinds.setdefault(
                            (group, plural), Kind(group, version.version, name, plural)
                        )
        return [kind for key, kind in kinds.items() if key not in _NOT_PASSED_ON]

    def _resource(self, kind: Kind) -> Resource[_Object]:
        return Resource(_Object, kind.group, kind.version, kind.kind, kind.plural, self._namespace)

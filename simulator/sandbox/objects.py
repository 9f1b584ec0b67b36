"""Reads and writes objects of any kind as plain JSON, as a user would with kubectl."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from simulator.cluster.apiserver.collection import Json
from simulator.serve.nodes import ignoring, retry_conflicts
from superpod.api import resources
from superpod.api.meta import Model, WorkloadMeta
from superpod.api.resource_quota import RESOURCE_QUOTAS
from superpod.api.resources import Resource
from superpod.kube.api import Api
from superpod.kube.transport import ApiError


class _Named(Model, frozen=True):
    metadata: WorkloadMeta


_KINDS: dict[str, Resource[Any]] = {
    kind.plural: kind
    for kind in (
        resources.ASCEND_JOBS,
        resources.CONFIGMAPS,
        resources.DEFINITIONS,
        resources.HYPERNODES,
        resources.JOBS,
        resources.MATRIXMETRICS,
        resources.NODES,
        resources.PODGROUPS,
        resources.PODS,
        resources.SUPERPODS,
        Resource(_Named, "", "v1", "Namespace", "namespaces"),
        RESOURCE_QUOTAS,
        Resource(_Named, "", "v1", "Secret", "secrets"),
        Resource(_Named, "", "v1", "ServiceAccount", "serviceaccounts"),
        Resource(
            _Named,
            "admissionregistration.k8s.io",
            "v1",
            "MutatingWebhookConfiguration",
            "mutatingwebhookconfigurations",
        ),
    )
}


class Objects:
    """Each method takes the plural of a kind, and may raise `ApiError`.

    A key is NAME or NAMESPACE/NAME.
    """

    def __init__(self, api: Api) -> None:
        self.api = api

    async def get(self, plural: str, key: str) -> Json:
        return dict(msgspec.json.decode(await self.api.read(_path(plural, key))))

    async def list(self, plural: str, namespace: str = "", **selectors: str) -> list[Json]:
        body = await self.api.read(_path(plural, f"{namespace}/"), selectors)
        return list(msgspec.json.decode(body)["items"])

    async def create(self, plural: str, obj: Json, **params: str) -> Json:
        kind, namespace = _KINDS[plural], obj["metadata"].get("namespace", "")
        typed = {"apiVersion": kind.api_version, "kind": kind.kind} | obj
        body = await self.api.exchange("POST", _path(plural, f"{namespace}/"), params, typed)
        return dict(msgspec.json.decode(body))

    async def put(self, plural: str, obj: Json) -> None:
        """Create the object, or replace all of it but its metadata."""
        try:
            await self.create(plural, obj)
        except ApiError as error:
            if error.status != 409:
                raise
            content = {key: value for key, value in obj.items() if key != "metadata"}
            await self.edit(plural, key_of(obj), lambda stored: stored.update(content))

    async def edit(self, plural: str, key: str, change: Callable[[Json], None], *part: str) -> None:
        async def attempt() -> None:
            change(obj := await self.get(plural, key))
            await self.api.exchange("PUT", _path(plural, key, *part), {}, obj)

        await retry_conflicts(attempt)

    async def delete(self, plural: str, key: str) -> None:
        await self.api.exchange("DELETE", _path(plural, key), {})

    async def discard(self, plural: str, key: str) -> None:
        """Delete the object if it is still there."""
        with ignoring(404):
            await self.delete(plural, key)


def key_of(obj: Json) -> str:
    return "/".join(filter(None, (obj["metadata"].get("namespace"), obj["metadata"]["name"])))


def _path(plural: str, key: str, *part: str) -> str:
    namespace, _, name = key.rpartition("/")
    return replace(_KINDS[plural], namespace=namespace).path(*filter(None, (name, *part)))

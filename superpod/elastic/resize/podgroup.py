"""Holds back the PodGroup of a stopped Job, where only that keeps the Job's controller away.

A held PodGroup is pending in a queue that does not exist, so the scheduler leaves it as it is.
"""

from dataclasses import replace

from superpod.api.elastic import HELD_QUEUE
from superpod.api.waiting import PODGROUPS, PodGroup
from superpod.elastic.kinds import split_key
from superpod.elastic.kinds.base import Json
from superpod.elastic.resize.dependents import Write
from superpod.kube.api import Api
from superpod.kube.transport import ApiError


class PodGroupHold:
    """Acts on one Job's PodGroup, if its kind needs that. Every method raises `ApiError`."""

    def __init__(self, api: Api, write: Write, key: str, uid: str) -> None:
        kind, namespace, name = split_key(key)
        self._api = api
        self._write = write
        self._needed = kind.stops_by_podgroup
        self._groups = replace(PODGROUPS, namespace=namespace)
        self._name = f"{name}-{uid}"

    async def obstacle(self) -> str | None:
        """Hold it in a dry run, and say why that cannot be done."""
        if group := await self._read():
            try:
                await self._write("PATCH", self._path, _held(group), {"dryRun": "All"})
            except ApiError as error:
                if not error.denied:
                    raise
                return f"its PodGroup may not be changed: {error}. Allow the controller to patch it"
        elif self._needed:
            return "it has no PodGroup. Run the Ascend Operator with its gang scheduling"
        return None

    async def hold(self) -> None:
        if (group := await self._read()) and not _is_held(group):
            await self._patch(group, _held(group))

    async def is_held(self) -> bool:
        return (group := await self._read()) is not None and _is_held(group)

    async def release(self) -> None:
        if (group := await self._read()) and _is_held(group):
            await self._patch(group, {"spec": {"queue": group.queue.removeprefix(HELD_QUEUE)}})

    @property
    def _path(self) -> str:
        return self._groups.path(self._name)

    async def _read(self) -> PodGroup | None:
        return await self._api.get(self._groups, self._name) if self._needed else None

    async def _patch(self, group: PodGroup, patch: Json) -> None:
        unchanged = {"metadata": {"resourceVersion": group.metadata.resource_version}}
        await self._write("PATCH", self._path, patch | unchanged, None)


def _is_held(group: PodGroup) -> bool:
    return group.queue.startswith(HELD_QUEUE)


def _held(group: PodGroup) -> Json:
    return {"spec": {"queue": HELD_QUEUE + group.queue}, "status": {"phase": "Pending"}}

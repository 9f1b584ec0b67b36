"""The watches, writes and Events of one simulated component, and the loop that drives it."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from prometheus_client import Counter

from simulator.cluster.apiserver.collection import Json
from simulator.workloads.objects import SCHEDULER_CONFIGS
from superpod.api.configmap import ConfigMap
from superpod.api.event import EventType, Notice, ObjectReference
from superpod.api.meta import Identity
from superpod.api.mindcluster import SCHEDULER_CONFIGMAPS
from superpod.api.resources import Resource, T
from superpod.kube.api import Api, decode
from superpod.kube.events import Recorder
from superpod.kube.informer import Informer, Informers, State
from superpod.kube.transport import MERGE_PATCH, STRATEGIC_MERGE_PATCH, ApiError, Transport
from superpod.runtime.environment import Environment
from superpod.runtime.logs import FailureLog

log = logging.getLogger(__name__)

Item = TypeVar("Item")
_PARALLEL = 8
_WATCH_TIMEOUT, _LONGEST_RETRY = 300.0, 2.0
_GATHER = 0.05
_REMEMBERED_EVENTS = 20_000


class Client:
    """Puts the result of each write into its caches, so that the next decision knows of it."""

    def __init__(self, transport: Transport, component: str) -> None:
        env = Environment()
        self.api = Api(transport)
        self.now = env.now
        self.changes = 0
        """This number grows with each change in a cache, and with each request that fails."""
        self._component = component
        self._informers = Informers(self.api, env.random, _WATCH_TIMEOUT, _LONGEST_RETRY)
        outcomes = Counter("events", "Events by outcome.", ["outcome"], registry=None)
        self._recorder = Recorder(self.api, component, component, env, outcomes)
        self._said: dict[tuple[str, str, str], None] = {}
        self._wake = asyncio.Event()
        self._failure_log = FailureLog(log)

    def watch(
        self,
        kind: Resource[T],
        on_change: Callable[[T | None, T | None], None] | None = None,
        *,
        optional: bool = False,
    ) -> dict[str, T]:
        """Return a cache of all objects of a kind by their keys, which `run` keeps current."""

        def changed(old: T | None, new: T | None) -> None:
            self.changes += 1
            self._wake.set()
            if on_change:
                on_change(old, new)

        return self._informers.watch(kind, changed, optional=optional).items

    def watch_scheduler_config(self) -> Callable[[], ConfigMap | None]:
        """Return a function that gives the ConfigMap of Volcano's scheduler, if there is one."""
        found = self.watch(SCHEDULER_CONFIGS)
        keys = [f"{SCHEDULER_CONFIGS.namespace}/{name}" for name in SCHEDULER_CONFIGMAPS]
        return lambda: next((found[key] for key in keys if key in found), None)

    async def run(self, step: Callable[[], Awaitable[None]], period: float) -> None:
        """Take the step after each change, and once in each period, until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._informers.run())
            tasks.create_task(self._recorder.run(lambda: True))
            while True:
                self._wake.clear()
                if all(i.state is State.CURRENT or i.done_without for i in self._informers.all):
                    await step()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(period):
                        await self._wake.wait()
                await asyncio.sleep(_GATHER)

    async def for_each(self, items: Iterable[Item], act: Callable[[Item], Awaitable[None]]) -> None:
        """Act on several items at a time. A request that fails ends the work on its item only."""
        waiting = iter(list(items))

        async def work() -> None:
            for item in waiting:
                try:
                    await act(item)
                except ApiError as error:
                    self.changes += 1
                    if not (error.outdated or error.namespace_is_gone):
                        self._failure_log.report(f"a request of {self._component}", error)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(_PARALLEL):
                tasks.create_task(work())

    async def create(self, kind: Resource[T], body: Json) -> T:
        typed = {"apiVersion": kind.api_version, "kind": kind.kind} | body
        path = _within(kind, body["metadata"].get("namespace")).path()
        return self._assume(kind, await self.api.exchange("POST", path, {}, typed))

    async def patch(self, kind: Resource[T], meta: Identity, patch: Json, *part: str) -> T:
        """Merge the patch into an object that is still as the caller saw it.

        The conditions of a built-in kind are merged by their type.
        """
        same = patch.get("metadata", {}) | {"resourceVersion": meta.resource_version}
        answer = await self.api.exchange(
            "PATCH",
            path_of(kind, meta, *part),
            {},
            patch | {"metadata": same},
            patch_type=MERGE_PATCH if kind.group else STRATEGIC_MERGE_PATCH,
        )
        return self._assume(kind, answer)

    async def put_status(self, kind: Resource[T], meta: Identity, status: Json) -> T:
        """Replace the status of a custom object that is still as the caller saw it."""
        named = {"name": meta.name, "resourceVersion": meta.resource_version}
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": named}
        path = path_of(kind, meta, "status")
        return self._assume(
            kind, await self.api.exchange("PUT", path, {}, body | {"status": status})
        )

    async def delete(self, kind: Resource[Any], meta: Identity, grace: int | None = None) -> None:
        """Delete this object and no successor of the same name. It may be gone already."""
        options = {"preconditions": {"uid": meta.uid}, "gracePeriodSeconds": grace}
        try:
            await self.api.exchange("DELETE", path_of(kind, meta), {}, options)
        except ApiError as error:
            if not error.outdated:
                raise

    def say(
        self,
        kind: Resource[Any],
        meta: Identity,
        reason: str,
        message: str,
        severity: EventType = "Warning",
    ) -> None:
        """Record an Event about an object, unless it has had the same one."""
        if (key := (meta.uid, reason, message)) in self._said:
            return
        self._said[key] = None
        if len(self._said) > _REMEMBERED_EVENTS:
            del self._said[next(iter(self._said))]
        about = ObjectReference(kind.api_version, kind.kind, meta.name, meta.uid, _namespace(meta))
        self._recorder.record(about, Notice(severity, reason, message, meta.uid))

    def _assume(self, kind: Resource[T], answer: bytes) -> T:
        obj, _ = decode(kind, answer)
        informer: Informer[T]
        for informer in self._informers.all:
            if informer.resource is kind:
                informer.store.assume(obj)
        return obj


def path_of(kind: Resource[Any], meta: Identity, *part: str) -> str:
    return _within(kind, _namespace(meta)).path(meta.name, *part)


def _within(kind: Resource[T], namespace: str | None) -> Resource[T]:
    return replace(kind, namespace=namespace)


def _namespace(meta: Identity) -> str:
    return meta.key.rpartition("/")[0]

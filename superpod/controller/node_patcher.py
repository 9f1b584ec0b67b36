"""Keeps one field of every Node at the value that it should have."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from superpod.api.node import Node
from superpod.api.resources import NODES
from superpod.controller.caches import Caches
from superpod.controller.metrics import ControllerMetrics
from superpod.kube.manager import Manager
from superpod.kube.transport import ApiError
from superpod.runtime.backoff import Backoff
from superpod.runtime.logs import FailureLog

log = logging.getLogger(__name__)

V = TypeVar("V")

_LONGEST_RETRY = 30.0


@dataclass(frozen=True)
class NodeField(Generic[V]):
    """Says how to read and write a field. The value None means that the field is absent."""

    activity: str
    read: Callable[[Node], V | None]
    write: Callable[[Node, V | None], Awaitable[Node]]


class NodePatcher(Generic[V]):
    """Patches one Node at a time, apart from all other work, which it therefore never delays.

    All Nodes share one backoff, so a missing permission costs the same in a cluster of any size.
    """

    def __init__(
        self,
        field: NodeField[V],
        manager: Manager,
        caches: Caches,
        metrics: ControllerMetrics,
        on_failure_change: Callable[[Iterable[str]], None],
    ) -> None:
        """`on_failure_change` is called with the Nodes for which `failure` has changed."""
        self._field = field
        self._manager = manager
        self._caches = caches
        self._metrics = metrics
        self._on_failure_change = on_failure_change
        self._backoff = Backoff(manager.env.random, _LONGEST_RETRY)
        self._failure_log = FailureLog(log)
        self._pending: dict[str, V | None] = {}
        """The value that each Node still needs, in the order of the attempts."""
        self._in_flight: str | None = None
        self._work = asyncio.Event()
        self._refusal: ApiError | None = None

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    def failure(self, node: str) -> str | None:
        return str(self._refusal) if self._refusal and node in self._pending else None

    def want(self, name: str, value: V | None) -> None:
        if name == self._in_flight or self._lacks(name, value):
            self._pending[name] = value
            self._work.set()
        elif name in self._pending:
            self._done(name)

    async def run(self) -> None:
        while await self._work.wait():
            if not self._pending:
                self._work.clear()
            elif self._manager.is_leader() and self._caches.inputs_current:
                await self._patch(*next(iter(self._pending.items())))
            else:
                await asyncio.sleep(1.0)

    def _lacks(self, name: str, value: V | None) -> bool:
        node = self._caches.nodes.items.get(name)
        return node is not None and self._field.read(node) != value

    async def _patch(self, name: str, value: V | None) -> None:
        if not self._lacks(name, value):
            return self._done(name)
        nodes = self._caches.nodes
        node, self._in_flight = nodes.items[name], name
        try:
            nodes.store.assume(await self._field.write(node, value))
        except ApiError as error:
            self._count("conflict" if error.outdated else "error")
            if error.outdated:
                await self._caches.read_back(nodes, name, node, error)
                if nodes.items.get(name) != node:
                    return self._to_the_back(name)
            return await self._back_off(name, error)
        finally:
            self._in_flight = None
        self._count("ok")
        if self._lacks(name, value):
            return await self._back_off(name, ApiError("the API server kept something else", 422))
        self._failure_log.clear(self._field.activity)
        return self._backoff.reset()

    def _to_the_back(self, name: str) -> None:
        if name in self._pending:
            self._pending[name] = self._pending.pop(name)

    async def _back_off(self, name: str, error: ApiError) -> None:
        self._in_flight = None
        self._to_the_back(name)
        # A refusal names its Node. Only the first is shown, or each attempt would cause writes.
        lasting = error.refused and error.status != 429 and not error.outdated
        if lasting and self._refusal is None and self._pending:
            self._refusal = error
            self._on_failure_change(self._pending)
        self._failure_log.report(self._field.activity, self._refusal or error)
        await asyncio.sleep(self._backoff.next(error.retry_after))

    def _done(self, name: str) -> None:
        self._pending.pop(name, None)
        if self._refusal:
            self._on_failure_change([name])
        if not self._pending:
            self._refusal = None

    def _count(self, result: str) -> None:
        self._metrics.writes.labels(NODES.kind, "patch", result).inc()

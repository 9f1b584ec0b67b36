"""Keeps the output label of every Node equal to its SuperPod id."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from random import Random

from superpod.api.names import OUTPUT_LABEL
from superpod.api.resources import NODES
from superpod.controller.caches import Caches
from superpod.controller.metrics import ControllerMetrics
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.runtime.backoff import Backoff
from superpod.runtime.logs import FailureLog
from superpod.topology.membership.model import Membership

log = logging.getLogger(__name__)

_LONGEST_RETRY = 30.0
_ACTIVITY = "labelling Nodes"


class Labeller:
    """Patches one Node at a time, apart from all other work, which it therefore never delays.

    All Nodes share one backoff, so a missing permission costs the same in a cluster of any size.
    """

    def __init__(
        self,
        api: Api,
        caches: Caches,
        metrics: ControllerMetrics,
        random: Random,
        on_failure_change: Callable[[Iterable[str]], None],
    ) -> None:
        """`on_failure_change` is called with the Nodes for which `failure` has changed."""
        self._api = api
        self._caches = caches
        self._metrics = metrics
        self._on_failure_change = on_failure_change
        self._backoff = Backoff(random, _LONGEST_RETRY)
        self._failure_log = FailureLog(log)
        self._pending: dict[str, str | None] = {}
        """The label that each Node still needs, in the order of the attempts."""
        self._work = asyncio.Event()
        self._refusal: ApiError | None = None

    def failure(self, node: str) -> str | None:
        return str(self._refusal) if self._refusal and node in self._pending else None

    def follow(self, names: Iterable[str], membership: Membership) -> None:
        for name in sorted(names):
            node, wanted = self._caches.nodes.items.get(name), membership.id_of(name)
            if node and (node.output_label or None) != wanted:
                self._pending[name] = wanted
                self._work.set()
            elif name in self._pending:
                self._done(name)

    async def run(self, may_write: Callable[[], bool]) -> None:
        while await self._work.wait():
            if not self._pending:
                self._work.clear()
            elif may_write() and self._caches.inputs_current:
                await self._patch(*next(iter(self._pending.items())))
            else:
                await asyncio.sleep(1.0)

    async def _patch(self, name: str, label: str | None) -> None:
        nodes = self._caches.nodes
        if (node := nodes.items.get(name)) is None:
            return self._done(name)
        patch = {"metadata": {"uid": node.metadata.uid, "labels": {OUTPUT_LABEL: label}}}
        try:
            nodes.store.assume(await self._api.patch(NODES, name, patch))
        except ApiError as error:
            self._count("conflict" if error.outdated else "error")
            if error.outdated:
                # The Node is gone or has been replaced, which its watch will tell.
                return self._done(name)
            return await self._back_off(name, error)
        self._count("ok")
        self._failure_log.clear(_ACTIVITY)
        self._backoff.reset()
        if self._pending.get(name, label) == label:
            return self._done(name)
        return None

    async def _back_off(self, name: str, error: ApiError) -> None:
        if name in self._pending:
            self._pending[name] = self._pending.pop(name)
        # A refusal names its Node. Only the first is shown, or each attempt would cause writes.
        if error.refused and error.status != 429 and self._refusal is None and self._pending:
            self._refusal = error
            self._on_failure_change(self._pending)
        self._failure_log.report(_ACTIVITY, self._refusal or error)
        await asyncio.sleep(self._backoff.next(error.retry_after))

    def _done(self, name: str) -> None:
        self._pending.pop(name, None)
        if self._refusal:
            self._on_failure_change([name])
        if not self._pending:
            self._refusal = None

    def _count(self, result: str) -> None:
        self._metrics.writes.labels(NODES.kind, "patch", result).inc()

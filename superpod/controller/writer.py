"""Writes SuperPods and HyperNodes, and keeps the caches right whatever becomes of a write."""

import logging
import re
from dataclasses import dataclass
from random import Random
from typing import Any

from superpod.api.event import Notice, ObjectReference
from superpod.api.hypernode import HyperNode
from superpod.api.meta import ObjectMeta
from superpod.api.names import MANAGED_BY_LABEL, MANAGER
from superpod.api.resources import HYPERNODES, SUPERPODS
from superpod.api.superpod import SuperPod
from superpod.controller.caches import Caches
from superpod.controller.metrics import ControllerMetrics
from superpod.controller.plan.events import notices
from superpod.controller.plan.snapshot import Refusal, Target, Write
from superpod.kube.api import Api
from superpod.kube.events import Recorder
from superpod.kube.informer import Informer
from superpod.kube.transport import ApiError, StatusCause
from superpod.output.wording import listing, moves
from superpod.runtime.backoff import Backoff
from superpod.runtime.environment import monotonic
from superpod.runtime.logs import FailureLog

log = logging.getLogger(__name__)

_LONGEST_RETRY = 30.0
# If the status that tells of a refusal is refused too, the retries of the first write will do.
_ALL_REFUSED_RETRY = 300.0
# Volcano writes a HyperNode's status after each of our writes, so a few conflicts are routine.
_ROUTINE_CONFLICTS = 3
# What etcd or its client will not take comes back as a 500, with nothing but its text to go by.
_TOO_LARGE_FOR_ETCD = re.compile("too large|larger than max")
_ANNOTATIONS_TOO_LONG = StatusCause("FieldValueTooLong", "metadata.annotations")


@dataclass
class _Retry:
    backoff: Backoff
    conflicts: int = 0
    retry_at: float = float("-inf")
    cause: str = ""


class Writer:
    """Sends one write at a time. Each object has its own failures and its own backoff."""

    def __init__(
        self, api: Api, caches: Caches, metrics: ControllerMetrics, events: Recorder, random: Random
    ) -> None:
        self.failures: dict[Target, str] = {}
        self.refusals: dict[Target, Refusal] = {}
        """The failures that came from the API server itself, and that waiting may not cure."""
        self._api = api
        self._caches = caches
        self._metrics = metrics
        self._events = events
        self._random = random
        self._retries: dict[Target, _Retry] = {}
        self._failure_log = FailureLog(log)

    def retry_at(self, target: Target) -> float:
        retry = self._retries.get(target)
        return retry.retry_at if retry else float("-inf")

    def settled(self, target: Target) -> None:
        """Forget the object's earlier failures, because it needs no write any more."""
        if self._retries.pop(target, None):
            self.failures.pop(target, None)
            self._forget_refusal(target)
            self._failure_log.forget(f"writing {target}")

    def failed(self, target: Target, cause: str, retry_after: float = 0.0) -> None:
        retry = self._retry(target)
        delay = retry.backoff.next(retry_after)
        if target.part and {target, target._replace(part="")} <= self.refusals.keys():
            delay = _ALL_REFUSED_RETRY
        retry.retry_at = monotonic() + delay
        # A HyperNode's failure shows in a condition, which has its own Event.
        if target.kind == SUPERPODS.kind and retry.cause != cause:
            stored = self._caches.superpods.items.get(target.name)
            meta = stored.metadata if stored else ObjectMeta(target.name)
            self._record(meta, Notice("Warning", "WriteFailed", cause))
        self.failures[target] = retry.cause = cause
        self._metrics.errors.inc()
        self._failure_log.report(f"writing {target}", cause)

    def at_stake(self, write: Write) -> set[str]:
        """Name the HyperNodes that this write deletes, or gives a parent."""
        if not isinstance(write.object, HyperNode):
            return set()
        if write.verb == "delete":
            return {write.target.name}
        stored = self._caches.hypernodes.items.get(write.target.name)
        return set(write.object.child_names).difference(stored.child_names if stored else ())

    async def read_tree(self, target: Target, names: set[str]) -> bool:
        """Bring the cache up to date on these HyperNodes and their parents, or note a failure.

        A watch may lag, and Volcano cannot bear a child that is gone or has a second parent.
        """
        cache, others = self._caches.hypernodes, {"labelSelector": f"{MANAGED_BY_LABEL}!={MANAGER}"}
        try:
            for name in sorted(names - {target.name}):
                cached = cache.items.get(name)
                if await self._api.get(HYPERNODES, name) is None and cached:
                    cache.store.assume_gone(cached)
            listed = await self._api.list(HYPERNODES, others)
        except ApiError as error:
            self.failed(
                target, f"cannot see who names {listing(sorted(names))}: {error}", error.retry_after
            )
            return False
        for parent in listed.items.values():
            for child in names.intersection(parent.child_names):
                cache.store.assume(parent)
                if not self._caches.parents.holders(child):
                    self.failed(target, f"{parent.metadata.name} may still name {child}")
                    return False
        return True

    async def apply(self, write: Write) -> bool:
        """Send the write, and tell whether the server accepted it."""
        with self._caches.under_way(write):
            return await self._apply(write)

    async def _apply(self, write: Write) -> bool:
        informer: Informer[Any] = (
            self._caches.hypernodes if write.resource is HYPERNODES else self._caches.superpods
        )
        before = informer.items.get(write.target.name)
        try:
            result = await getattr(self._api, write.verb)(write.resource, write.object)
        except ApiError as error:
            self._count(write, "conflict" if error.outdated else "error")
            if error.outdated or not error.refused:
                await self._caches.read_back(informer, write.target.name, before, error)
            retry = self._retry(write.target)
            retry.conflicts += error.outdated
            if refusal := _as_refusal(error):
                self.refusals[write.target] = refusal
            if not error.outdated or retry.conflicts > _ROUTINE_CONFLICTS:
                self.failed(write.target, str(error), error.retry_after)
            return False
        if result is None:
            informer.store.assume_gone(write.object)
        else:
            informer.store.assume(result)
        self.failures.pop(write.target, None)
        self._forget_refusal(write.target)
        self._count(write, "ok")
        _log_write(write, _members(before) if before else [])
        if write.resource is SUPERPODS and not write.memory_only:
            for notice in notices(before, None if write.verb == "delete" else result):
                self._record((result or write.object).metadata, notice)
        return True

    def _record(self, superpod: ObjectMeta, notice: Notice) -> None:
        about = ObjectReference(SUPERPODS.api_version, SUPERPODS.kind, superpod.name, superpod.uid)
        self._events.record(about, notice)

    def _forget_refusal(self, target: Target) -> None:
        if self.refusals.pop(target, None) and not target.part:
            self.settled(target._replace(part="status"))

    def _retry(self, target: Target) -> _Retry:
        return self._retries.setdefault(target, _Retry(Backoff(self._random, _LONGEST_RETRY)))

    def _count(self, write: Write, result: str) -> None:
        self._metrics.writes.labels(write.resource.kind, write.verb, result).inc()


def _as_refusal(error: ApiError) -> Refusal | None:
    for_etcd = error.status == 500 and _TOO_LARGE_FOR_ETCD.search(str(error))
    if for_etcd or error.status == 413 or _ANNOTATIONS_TOO_LONG in error.details.causes:
        return Refusal(str(error), too_large=True)
    return Refusal(str(error)) if error.denied or error.status == 500 else None


def _members(written: SuperPod | HyperNode) -> list[str]:
    return written.node_names + (written.child_names if isinstance(written, HyperNode) else [])


def _log_write(write: Write, before: list[str]) -> None:
    if write.verb == "delete":
        log.info("deleted %s", write.target)
    elif write.verb == "update_status" or write.memory_only:
        log.debug("updated the %s of %s", "memory" if write.memory_only else "status", write.target)
    else:
        details = "".join(f"; {move}" for move in moves(before, _members(write.object)))
        log.info("%sd %s%s", write.verb, write.target, details)

"""Records Kubernetes Events, on a best effort: none delays other work."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace

from prometheus_client import Counter

from superpod.api.event import Event, EventSource, Notice, ObjectReference
from superpod.api.meta import ObjectMeta, to_time
from superpod.api.names import digest
from superpod.api.resources import EVENTS
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.output.text import one_line
from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.logs import FailureLog

log = logging.getLogger(__name__)

_QUEUE = 2000
_LONGEST_MESSAGE = 1024
# For one object and reason: this many at once, and then one in each period.
BURST, PERIOD = 25, 300.0


class Recorder:
    def __init__(
        self, api: Api, component: str, instance: str, env: Environment, outcomes: Counter
    ) -> None:
        """`outcomes` has one label, which is `ok`, `error` or `dropped`."""
        self._api = api
        self._component = component
        self._instance = instance
        self._env = env
        self._outcomes = outcomes
        self._queue = asyncio.Queue[Event](_QUEUE)
        self._serial = 0
        self._refilled_at: dict[tuple[str, ...], float] = {}
        self._next_sweep = 0.0
        self._failure_log = FailureLog(log)

    def record(self, about: ObjectReference, notice: Notice) -> None:
        if self._queue.full() or not self._allow(about, notice):
            self._outcomes.labels("dropped").inc()
            return
        self._serial += 1
        # Stored times have whole seconds, so the names give the order within one.
        order = f"{int(self._env.now() * 1000):x}{self._serial % 0x10000:04x}"
        self._queue.put_nowait(self._event(about, notice, order + digest(self._instance, 4)))

    async def record_once(self, about: ObjectReference, notice: Notice) -> bool:
        """Send an Event now, unless any replica has recorded the same and it has not yet expired.

        Its name follows from its content, so the API server refuses a second one. The result is
        False if another attempt may go better.
        """
        if not self._allow(about, notice):
            self._outcomes.labels("dropped").inc()
            return True
        name = digest(f"{about.uid} {notice.reason} {notice.message}", 16)
        error = await self._send(self._event(about, notice, name))
        return error is None or error.denied or error.namespace_is_gone

    async def run(self, may_write: Callable[[], bool]) -> None:
        while True:
            event = await self._queue.get()
            if may_write():
                await self._send(event)
            else:
                self._outcomes.labels("dropped").inc()

    def _event(self, about: ObjectReference, notice: Notice, suffix: str) -> Event:
        now = to_time(self._env.now())
        return Event(
            ObjectMeta(f"{about.name[:200].rstrip('.-')}.{suffix}"),
            about,
            notice.type,
            notice.reason,
            one_line(notice.message)[:_LONGEST_MESSAGE],
            EventSource(self._component),
            self._component,
            self._instance[:128],
            first_timestamp=now,
            last_timestamp=now,
            count=1,
        )

    async def _send(self, event: Event) -> ApiError | None:
        # That is where Kubernetes wants those about an object without a namespace.
        resource = replace(EVENTS, namespace=event.involved_object.namespace or "default")
        try:
            await self._api.exchange("POST", resource.path(), {}, resource.to_dict(event))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                self._failure_log.report("recording Events", error)
                self._outcomes.labels("error").inc()
                await asyncio.sleep(error.retry_after)
                return error
        self._failure_log.clear("recording Events")
        self._outcomes.labels("ok").inc()
        return None

    def _allow(self, about: ObjectReference, notice: Notice) -> bool:
        """Apply the rate limit, a token bucket that is kept as the time when it is full again."""
        now, key = (
            monotonic(),
            (about.kind, about.namespace, about.name, notice.reason, notice.topic),
        )
        if now >= self._next_sweep:
            self._refilled_at = {k: at for k, at in self._refilled_at.items() if at > now}
            self._next_sweep = now + PERIOD
        refilled_at = max(now, self._refilled_at.get(key, now)) + PERIOD
        if refilled_at > now + BURST * PERIOD:
            return False
        self._refilled_at[key] = refilled_at
        return True

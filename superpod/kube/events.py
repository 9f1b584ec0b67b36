"""Records Kubernetes Events, on a best effort: none is retried, and none delays other work."""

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
        now = self._env.now()
        # Stored times have whole seconds, so the names give the order within one.
        unique = f"{int(now * 1000):x}{self._serial % 0x10000:04x}{digest(self._instance, 4)}"
        event = Event(
            ObjectMeta(f"{about.name[:200].rstrip('.-')}.{unique}"),
            about,
            notice.type,
            notice.reason,
            one_line(notice.message)[:_LONGEST_MESSAGE],
            EventSource(self._component),
            self._component,
            self._instance[:128],
            first_timestamp=to_time(now),
            last_timestamp=to_time(now),
            count=1,
        )
        self._queue.put_nowait(event)

    async def run(self, may_write: Callable[[], bool]) -> None:
        while True:
            event = await self._queue.get()
            self._outcomes.labels(await self._send(event) if may_write() else "dropped").inc()

    async def _send(self, event: Event) -> str:
        # That is where Kubernetes wants those about an object without a namespace.
        resource = replace(EVENTS, namespace=event.involved_object.namespace or "default")
        try:
            await self._api.exchange("POST", resource.path(), {}, resource.to_dict(event))
        except ApiError as error:
            self._failure_log.report("recording Events", error)
            await asyncio.sleep(error.retry_after)
            return "error"
        self._failure_log.clear("recording Events")
        return "ok"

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

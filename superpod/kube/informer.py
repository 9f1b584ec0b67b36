"""List, then watch, for as long as the process lives. A watch that ends is routine.

After etcd has been restored from a snapshot, the API server accepts a watch from a version that is
yet to come, and leaves out every event until then. So a watch is resumed only if it ended properly,
and if the server's own version is not behind ours.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random
from typing import Any, Generic

import msgspec

from superpod.api.meta import Model, version_number
from superpod.api.nesting import decode_json
from superpod.api.resources import Resource, T
from superpod.kube.api import Api, ListMeta, decode, status_error
from superpod.kube.store import Store
from superpod.kube.transport import ApiError
from superpod.runtime.backoff import Backoff
from superpod.runtime.environment import monotonic
from superpod.runtime.logs import FailureLog

log = logging.getLogger(__name__)

# How much later than asked the server may end a watch before we take it for dead.
_WATCH_GRACE = 5.0
# A watch that ends sooner than this is reopened with backoff, not in a tight loop.
_SHORT_WATCH = 1.0
# While watches cannot be trusted, this many lists take the place of each.
_POLLS = 4


class State(Enum):
    STARTING = auto()
    CURRENT = auto()
    NO_CRD = auto()
    FAILING = auto()


class _Dated(Model, frozen=True):
    """A bookmark, or a list without its items."""

    metadata: ListMeta


class _Event(Model, frozen=True):
    type: str
    object: msgspec.Raw


def _ignore(*_: object) -> None:
    pass


def _named(name: str | None) -> str:
    return f"metadata.name={name or '-'}"


class Informer(Generic[T]):
    """Keeps `store` equal to a collection, or to the one object called `name`.

    After a failure the store keeps its last whole content; `state` says whether to trust it.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource[T],
        random: Random,
        *,
        name: str | None = None,
        selector: Mapping[str, str] | None = None,
        optional: bool = False,
        watch_timeout: float = 300.0,
        longest_retry: float = 30.0,
        on_change: Callable[[T | None, T | None], None] = _ignore,
        on_state: Callable[[], None] = _ignore,
    ) -> None:
        """An `optional` kind may well be absent or forbidden, which is then logged only once."""
        self.resource = resource
        self.store = Store[T](self._changed)
        self.problems: dict[str, str] = {}
        """What is wrong with each malformed object."""
        self.state = State.STARTING
        self.state_since = monotonic()
        """When it last became, or stopped being, current."""
        self.cause = "the first list has not arrived"
        self.forbidden = False
        """The last attempt was refused for want of permission."""
        self.failures = 0
        self.heard_at = monotonic()
        """When the server last sent a list, an event or a bookmark, or ended a watch properly."""
        self._api = api
        self._random = random
        self._selector = {"fieldSelector": _named(name)} if name else {**(selector or {})}
        self._optional = optional
        self._watch_timeout = watch_timeout
        self._observers = [(on_change, on_state)]
        self._state_changed: asyncio.Event | None = None
        self._backoff = Backoff(random, longest_retry)
        self._failure_log = FailureLog(log)
        self._activity = f"watching {resource.full_name}"
        self._must_list = True
        self._name = name
        self._reached = 0
        """The version that we had before the last list."""
        self._in_doubt = False
        """The last watch ended early, or never got beyond the version that it started from."""
        self._rolled_back = False
        """The server's version has gone back, and its watches have yet to prove sound."""
        self._scope: asyncio.Timeout | None = None

    @property
    def items(self) -> dict[str, T]:
        return self.store.items

    @property
    def current(self) -> bool:
        return self.state is State.CURRENT

    @property
    def done_without(self) -> bool:
        """Whether this is an optional kind that is not installed, or that we may not read."""
        return self._optional and (self.state is State.NO_CRD or self.forbidden)

    def why_not_current(self) -> str | None:
        return None if self.current else f"{self.resource.full_name}: {self.cause}"

    async def wait_for(self, *states: State) -> None:
        while self.state not in states:
            self._state_changed = self._state_changed or asyncio.Event()
            await self._state_changed.wait()

    async def wait_for_first_attempt(self) -> None:
        await self.wait_for(State.CURRENT, State.NO_CRD, State.FAILING)

    def relist(self) -> None:
        """Distrust the store until a list that starts after this call has replaced it."""
        self._must_list = True
        if self.current:
            self._set_state(State.STARTING, "a fresh list has not arrived")
        if self._scope and not self._scope.expired():
            self._scope.reschedule(monotonic())

    def forget(self) -> None:
        """Empty the store after `run` has been cancelled. Another `run` starts with a list."""
        self._must_list, self.forbidden = True, False
        self._set_state(State.STARTING, "it is not being watched")
        self.problems.clear()
        self.store.begin_list()
        self.store.finish_list({}, "")

    @contextlib.contextmanager
    def observed(
        self,
        on_change: Callable[[T | None, T | None], None],
        on_state: Callable[[], None] = _ignore,
    ) -> Iterator[None]:
        """Also call these during the block. The objects that are there already count as new."""
        for obj in self.items.values():
            on_change(None, obj)
        self._observers.append((on_change, on_state))
        try:
            yield
        finally:
            self._observers.remove((on_change, on_state))

    async def run(self) -> None:
        while True:
            try:
                pause = await self._interruptible_cycle()
            except ApiError as error:
                self._note_failure(error)
                pause = self._backoff.next(error.retry_after)
            await asyncio.sleep(pause)

    async def _interruptible_cycle(self) -> float:
        """List if need be, and watch once. Returns the pause before the next cycle."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as self._scope:
                    if self._must_list or not self.store.version or await self._is_ahead():
                        await self._list()
                    if self._rolled_back and not await self._watches_are_sound():
                        await asyncio.sleep(self._watch_timeout / _POLLS)
                        self._must_list = True
                        return 0.0
                    if await self._watch() < _SHORT_WATCH:
                        return self._backoff.next()
        finally:
            self._scope = None
        return 0.0

    async def _list(self) -> None:
        self._must_list = False
        self._reached = version_number(self.store.version) or self._reached
        self.store.begin_list()
        listed = await self._api.list(self.resource.trimmed(self._kept_copy), self._selector)
        for name, problem in (dict.fromkeys(self.problems) | listed.problems).items():
            self._note_problem(name, problem)
        self.store.finish_list(listed.items, listed.version)
        if 0 < version_number(listed.version) < self._reached:
            log.warning("%s: versions have gone back, so etcd has been restored", self._activity)
            self._rolled_back = True
        self.forbidden, self.heard_at = False, monotonic()
        self._now_current()

    def _kept_copy(self, listed: T) -> T:
        """Prefer the stored object if it is equal, or each list would double the memory."""
        stored = self.store.items.get(listed.metadata.key)
        return stored if stored is not None and stored == listed else listed

    async def _is_ahead(self) -> bool:
        ours = version_number(self.store.version)
        return self._in_doubt and 0 < await self._server_version() < ours

    async def _watches_are_sound(self) -> bool:
        """Check that the API server does not serve watches from history that etcd has lost."""
        # Its cache ignores `limit`, so ask for a name that no object can have.
        cached = await self._server_version(resourceVersion="0", fieldSelector=_named(self._name))
        self._rolled_back = cached > await self._server_version()
        if self._rolled_back:
            cause = "the API server's cache is ahead of etcd; listing instead until it is restarted"
            self._failure_log.report(self._activity, cause)
        return not self._rolled_back

    async def _server_version(self, **params: str) -> int:
        # An account may be allowed only the one name.
        narrowed = {"fieldSelector": _named(self._name)} if self._name else {}
        body = await self._api.read(self.resource.path(), narrowed | {"limit": "1"} | params)
        try:
            return version_number(decode_json(body, _Dated).metadata.resource_version)
        except ValueError as error:
            raise ApiError(f"the answer is not a list: {error}") from None

    async def _watch(self) -> float:
        """Returns how long it stayed open."""
        # Spread out, so that the watches of a fleet that started together do not end together.
        seconds = math.ceil(self._watch_timeout * self._random.uniform(0.5, 1.0))
        params = self._selector | {
            "watch": "true",
            "resourceVersion": self.store.version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        started = monotonic()
        try:
            await self._api.watch(
                self.resource.path(), params, seconds + _WATCH_GRACE, self._opened, self._on_line
            )
            self.heard_at = monotonic()
        finally:
            if (lasted := monotonic() - started) >= _SHORT_WATCH:
                self._backoff.reset()
        self._in_doubt = lasted < seconds - 1 or self.store.version == params["resourceVersion"]
        return lasted

    def _opened(self) -> None:
        self._failure_log.clear(self._activity)
        self._now_current()

    def _on_line(self, line: bytes) -> None:
        try:
            event = decode_json(line, _Event)
            if event.type == "ERROR":
                raise status_error(event.object)
            self.heard_at = monotonic()
            if event.type == "BOOKMARK":
                bookmark = msgspec.json.decode(event.object, type=_Dated)
                self.store.version = bookmark.metadata.resource_version
                return
            obj, problem = decode(self.resource, event.object)
        except ValueError as error:
            raise ApiError(f"unreadable watch event: {error}") from None
        deleted = event.type == "DELETED"
        self._note_problem(obj.metadata.key, None if deleted else problem)
        self.store.event(obj, deleted=deleted)

    def _note_problem(self, name: str, problem: str | None) -> None:
        if problem is None:
            self.problems.pop(name, None)
        elif self.problems.get(name) != problem:
            self.problems[name] = problem
            log.warning("%s %s is malformed: %s", self.resource.kind, name, problem)

    def _note_failure(self, error: ApiError) -> None:
        # While we were out of touch, etcd may have been restored and have passed our version again.
        # A single 429 is too short for that.
        self._must_list |= error.status != 429 or self.state is State.FAILING
        no_crd = error.status == 404
        cause = "its CRD is not installed" if no_crd else str(error)
        before, self.forbidden = (self.state, self.forbidden), error.status == 403
        if error.status == 410:
            log.info("%s: listing afresh after %s", self._activity, cause)
        elif not (self._optional and error.status in (403, 404)):
            self.failures += 1
            self._failure_log.report(self._activity, cause)
        elif cause != self.cause:
            log.info("doing without %s: %s", self.resource.full_name, cause)
        self._set_state(State.NO_CRD if no_crd else State.FAILING, cause)
        if before == (self.state, not self.forbidden):
            self._announce_state()

    def _now_current(self) -> None:
        if not self._must_list:
            self._set_state(State.CURRENT, "")

    def _set_state(self, state: State, cause: str) -> None:
        self.cause = cause
        if state is self.state:
            return
        if State.CURRENT in (state, self.state):
            self.state_since = monotonic()
        self.state = state
        if self._state_changed:
            self._state_changed.set()
            self._state_changed = None
        self._announce_state()

    def _announce_state(self) -> None:
        for _, on_state in self._observers:
            on_state()

    def _changed(self, old: T | None, new: T | None) -> None:
        for on_change, _ in self._observers:
            on_change(old, new)


@dataclass
class Informers:
    """Makes the informers of one daemon with the same timing, and runs them together."""

    api: Api
    random: Random
    watch_timeout: float
    longest_retry: float = 30.0
    all: list[Informer[Any]] = field(default_factory=list)

    def watch(
        self,
        resource: Resource[T],
        on_change: Callable[[T | None, T | None], None] = _ignore,
        on_state: Callable[[], None] = _ignore,
        **options: Any,
    ) -> Informer[T]:
        """Add an informer. The options are `name`, `selector` and `optional`."""
        options |= {"watch_timeout": self.watch_timeout, "longest_retry": self.longest_retry}
        informer = Informer(
            self.api, resource, self.random, on_change=on_change, on_state=on_state, **options
        )
        self.all.append(informer)
        return informer

    def relist(self) -> None:
        for informer in self.all:
            informer.relist()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self.all:
                tasks.create_task(informer.run())

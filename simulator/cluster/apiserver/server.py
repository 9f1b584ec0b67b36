"""Puts latency, outages and injected faults between the API server's clients and its storage."""

import abc
import asyncio
import functools
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, Self
from wsgiref.handlers import format_date_time

from simulator.cluster.apiserver.errors import StatusError
from simulator.cluster.apiserver.rest import WRITE_VERBS, Rest, Route
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.apiserver.watch import Watch
from superpod.kube.transport import ApiError, Request, Response
from superpod.runtime.environment import Environment

_LATENCY = (0.001, 0.01)
_Answer = tuple[Response, Callable[[], None] | None]
"""A watch comes with the function that closes it."""


def is_client(name: str, wanted: str) -> bool:
    return wanted in ("", name) or (
        name.startswith((f"{wanted}-", f"{wanted}/")) and wanted.isalpha()
    )


@dataclass(eq=False)
class ApiFault:
    """Describes what happens to the requests that match. An empty field matches every request."""

    effect: Literal["status", "hang", "unreachable", "lose_reply", "lag"]
    client: str = ""
    """This is a client's name, or its kind: `controller`, `elastic`, `agent` or `exporter`."""
    plural: str = ""
    verbs: Collection[str] = ()
    key: str = ""
    status: int = 500
    seconds: float = 1.0
    """This is the Retry-After of a 429, or the lag of a watch."""
    times: int | None = None
    fired: int = 0

    def matches(self, client: str, route: Route) -> bool:
        return (
            is_client(client, self.client)
            and self.plural in ("", route.plural)
            and (not self.verbs or route.verb in self.verbs)
            and self.key in ("", route.key)
            and (self.times is None or self.fired < self.times)
            and (self.effect != "lag" or route.verb == "watch")
            and (self.effect != "lose_reply" or route.verb != "watch")
        )

    def response(self, date: str | None) -> Response:
        """Make the answer of a fault with the effect `status`."""
        error = StatusError(self.status, "Injected", "injected by the simulator")
        retry_after = f"{self.seconds:.0f}" if self.status == 429 else None
        return _response(error.code, error.body, date, retry_after)


class FaultyApi(abc.ABC):
    """Keeps the faults that are in force, and the open watches that they can hit."""

    def __init__(self) -> None:
        self.faults: list[ApiFault] = []
        self._watches: dict[Watch, None] = {}

    @abc.abstractmethod
    def send(self, client: str, request: Request) -> AbstractAsyncContextManager[Response]: ...

    def connect(self, client: str) -> "Connection":
        return Connection(self, client)

    def watches(self, client: str = "", plural: str = "") -> list[Watch]:
        return [
            w for w in self._watches if is_client(w.client, client) and plural in ("", w.plural)
        ]

    def inject(self, fault: ApiFault) -> ApiFault:
        """Start a fault. Lag and lost connectivity also hit the watches that are already open."""
        self.faults.append(fault)
        for watch in self.watches(fault.client, fault.plural):
            if fault.effect == "lag":
                watch.lag = fault.seconds
                fault.fired += 1
            elif fault.effect == "unreachable":
                watch.reset()
        return fault

    def clear(self, fault: ApiFault) -> None:
        self.faults.remove(fault)
        if fault.effect == "lag":
            for watch in self.watches(fault.client, fault.plural):
                watch.lag = 0.0

    async def _meet_faults(self, client: str, route: Route) -> dict[str, ApiFault]:
        """Fail or hang if a fault says so. Return the faults that hit the request, by effect."""
        faults: dict[str, ApiFault] = {}
        for fault in self.faults:
            if fault.effect not in faults and fault.matches(client, route):
                fault.fired += 1
                faults[fault.effect] = fault
        if "unreachable" in faults:
            raise ApiError("no connection to the API server: Connection refused")
        if "hang" in faults:
            await asyncio.Event().wait()
        return faults


class ApiServer(FaultyApi):
    def __init__(self, env: Environment) -> None:
        super().__init__()
        self.storage = Storage(env.now)
        self.requests = Counter[tuple[str, str, str]]()
        """This counts the requests by client, verb and plural."""
        self.observers: list[Callable[[str, Route, int], None]] = []
        """Each is called with the client, request and status of an answer. A lost reply is 0."""
        self._rest = Rest(self.storage)
        self._now = env.now
        self._random = env.random

    def count(self, client: str, verbs: Collection[str] = WRITE_VERBS, plural: str = "") -> int:
        """Count the requests so far from this client, or from this kind of client."""
        return sum(
            n
            for (who, verb, kind), n in self.requests.items()
            if is_client(who, client) and verb in verbs and plural in ("", kind)
        )

    def expire_watches(self, client: str = "", plural: str = "") -> None:
        """End the open watches, and answer 410 to a client that tries to resume one."""
        watches = self.watches(client, plural)
        self.storage.compact()
        for watch in watches:
            watch.end()

    def send(self, client: str, request: Request) -> AbstractAsyncContextManager[Response]:
        return _Answering(self._answer(client, Route.of(request)))

    async def _answer(self, client: str, route: Route) -> _Answer:
        await self._travel()
        self.requests[client, route.verb, route.plural] += 1
        faults = await self._meet_faults(client, route)
        if refusal := faults.get("status"):
            self._note(client, route, refusal.status)
            return refusal.response(self._date()), None
        if route.verb == "watch":
            return self._watch(client, route, faults.get("lag"))
        status, body = self._rest.handle(route, client)
        response = _response(status, body, self._date())
        self._note(client, route, 0 if "lose_reply" in faults else status)
        await self._travel()
        if "lose_reply" in faults:
            raise ApiError("no connection to the API server: Connection reset by peer")
        return response, None

    def _watch(self, client: str, route: Route, lag: ApiFault | None) -> _Answer:
        watch = Watch(client, route.plural)
        watch.lag = lag.seconds if lag else 0.0
        try:
            stop = self._rest.feed(route, watch)
        except StatusError as error:
            self._note(client, route, error.code)
            return _response(error.code, error.body, self._date()), None
        self._note(client, route, 410 if watch.expired else 200)
        self._watches[watch] = None

        def close() -> None:
            del self._watches[watch]
            stop()

        return Response(200, watch, date=self._date()), close

    def _date(self) -> str:
        return _http_date(int(self._now()))

    def _travel(self) -> Awaitable[None]:
        return asyncio.sleep(self._random.uniform(*_LATENCY))

    def _note(self, client: str, route: Route, status: int) -> None:
        for observer in self.observers:
            observer(client, route, status)


@functools.lru_cache(maxsize=1)
def _http_date(second: int) -> str:
    return format_date_time(second)


def _response(
    status: int, body: bytes, date: str | None, retry_after: str | None = None
) -> Response:
    return Response(status, _Body(body), retry_after, date)


@dataclass(slots=True)
class _Body:
    """Yields one chunk. Like `_Answering`, it costs far less than an asynchronous generator."""

    unread: bytes | None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        body, self.unread = self.unread, None
        if body is None:
            raise StopAsyncIteration
        return body


@dataclass(slots=True)
class _Answering:
    answer: Awaitable[_Answer]
    close: Callable[[], None] | None = None

    async def __aenter__(self) -> Response:
        response, self.close = await self.answer
        return response

    async def __aexit__(self, *_: object) -> None:
        if self.close:
            self.close()


@dataclass
class Connection:
    """Implements the product's `Transport` for one named client."""

    server: FaultyApi
    client: str
    dead: bool = False
    """This is set once the client's process is killed, so that it cannot clean up."""

    def send(self, request: Request) -> AbstractAsyncContextManager[Response]:
        if self.dead:
            raise ApiError("the process has been killed")
        return self.server.send(self.client, request)

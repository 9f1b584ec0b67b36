"""Injects the faults of the step `api` between the daemons and a real API server."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from msgspec.structs import replace

from simulator.cluster.apiserver.errors import expired
from simulator.cluster.apiserver.rest import WRITE_VERBS, Route
from simulator.cluster.apiserver.server import ApiFault, FaultyApi
from simulator.cluster.apiserver.watch import Watch
from superpod.kube.client import connect
from superpod.kube.transport import ApiError, Request, Response, Transport


class ApiProxy(FaultyApi):
    def __init__(self, kubeconfig: Path) -> None:
        super().__init__()
        self.write_observers: list[Callable[[str, str], None]] = []
        """Each is called with the client and the plural of a write, before the reply."""
        self._kubeconfig = kubeconfig
        self._transports: dict[str, Transport] = {}

    @contextlib.asynccontextmanager
    async def connected(self, client: str) -> AsyncIterator[None]:
        """Give the client connections of its own, which its requests use during the block."""
        program = "superpod-" + client.partition("/")[0].partition("-")[0]
        async with connect(str(self._kubeconfig), program) as self._transports[client]:
            try:
                yield
            finally:
                del self._transports[client]

    def expire_watches(self, client: str, plural: str) -> None:
        for watch in self.watches(client, plural):
            status = expired("too old resource version").body
            watch.send(b'{"type":"ERROR","object":%s}\n' % status)
            watch.end()

    @contextlib.asynccontextmanager
    async def send(self, client: str, request: Request) -> AsyncIterator[Response]:
        route = Route.of(request)
        faults = await self._meet_faults(client, route)
        if refusal := faults.get("status"):
            yield refusal.response(date=None)
            return
        async with self._transports[client].send(request) as response:
            if route.verb in WRITE_VERBS and response.status < 300:
                for observer in self.write_observers:
                    observer(client, route.plural)
                # An observer may have killed the client, which takes effect here.
                await asyncio.sleep(0)
            if "lose_reply" in faults:
                raise ApiError("no connection to the API server: Connection reset by peer")
            if route.verb == "watch" and response.status == 200:
                async with self._relayed(
                    Watch(client, route.plural), response, faults.get("lag")
                ) as relayed:
                    yield relayed
            else:
                yield response

    @contextlib.asynccontextmanager
    async def _relayed(
        self, watch: Watch, response: Response, lag: ApiFault | None
    ) -> AsyncIterator[Response]:
        watch.lag = lag.seconds if lag else 0.0
        relay = asyncio.create_task(_relay(response, watch))
        self._watches[watch] = None
        try:
            yield replace(response, chunks=watch)
        finally:
            del self._watches[watch]
            relay.cancel()
            await asyncio.wait([relay])


async def _relay(response: Response, watch: Watch) -> None:
    """Pass on whole events, so that an injected one never lands inside another."""
    rest = b""
    try:
        async for chunk in response.chunks:
            whole, newline, rest = (rest + chunk).rpartition(b"\n")
            watch.send(whole + newline)
    # The transport only turns its library's errors into ours in the task that opened the request.
    except Exception:
        watch.reset()
    else:
        watch.end()

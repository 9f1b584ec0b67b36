"""Implements `Transport` on a real API server, through kr8s's `call_api`.

No other module imports kr8s, and every use of its private names is in `_Connections`.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from typing import Any

import httpx

from superpod import __version__
from superpod.kube.auth.credentials import Credentials, find_credentials
from superpod.kube.auth.login import Login, LoginRenewer
from superpod.kube.network.proxies import choose_proxy
from superpod.kube.network.session import FAILURES, cause_of, new_session, was_dropped
from superpod.kube.transport import ApiError, DroppedError, Request, Response
from superpod.runtime.environment import monotonic
from superpod.runtime.errors import UsageError
from superpod.runtime.imports import deferring

# kr8s needs these only for what we do not ask of it. They would cost 11 MB and 0.1 s.
with deferring("cryptography.x509", "httpx_ws", "jsonpath"):
    import kr8s
    import kr8s.asyncio

log = logging.getLogger(__name__)

_GATHER = 0.1


class _Connections(kr8s.asyncio.Api):
    """Runs kr8s on our own HTTP session, for one TLS setup. kr8s would read a kubeconfig
    differently from kubectl, and has no public way to take a session.

    So this class sets its private `_session`, and overrides the two methods that would build a
    session and a URL.
    """

    def __init__(self, login: Login) -> None:
        # kr8s's factory would ask the server for its version, with no timeout.
        nowhere: Any = {"clusters": []}
        super().__init__(bypass_factory=True, kubeconfig=nowhere, serviceaccount="")
        self._route = login.context, login.cluster.proxy, login.cluster.server
        self._session = new_session(*self._route)
        self.requests = 0

    def suit(self, login: Login) -> bool:
        """Tell whether these connections have the server, proxy and TLS setup of this login."""
        return self._route == (login.context, login.cluster.proxy, login.cluster.server)

    def _construct_url(
        self, version: str = "", base: str = "", namespace: str | None = None, url: str = ""
    ) -> str:
        """Return the path unchanged, because ours are complete already."""
        return url

    async def _create_session(self) -> None:
        """Refuse a new session, which kr8s asks for once ours is closed."""
        raise ApiError("the client is closed")

    async def close(self) -> None:
        if self._session:
            await self._session.aclose()


class KubeTransport:
    """Sends each request with the present credentials, and once more if a 401 brings new ones."""

    def __init__(self, renewer: LoginRenewer, first: Login, program: str) -> None:
        self._renewer = renewer
        self._connections = _Connections(first)
        self._user_agent = f"{program}/{__version__}"

    @property
    def credentials(self) -> Credentials:
        return self._renewer.credentials

    @contextlib.asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        used = login = await self._renewer.current()
        async with self._send(request, used) as response:
            if response.status == 401:
                login = await self._renewer.after_refusal(used)
            if login == used:
                yield response
                return
        async with self._send(request, login) as response:
            yield response

    async def close(self) -> None:
        await self._renewer.close()
        await self._connections.close()

    @contextlib.asynccontextmanager
    async def _send(self, request: Request, login: Login) -> AsyncIterator[Response]:
        try:
            async with (
                self._connections_for(login) as connections,
                connections.call_api(
                    request.method,
                    url=request.path,
                    params=dict(request.params),
                    content=request.body,
                    headers=self._headers(request, login),
                    # With this on, one 403 makes kr8s close the connections of all our watches.
                    raise_for_status=False,
                    stream=True,
                ) as answer,
            ):
                chunks = answer.aiter_bytes()
                chunks = _in_batches(chunks) if "watch" in request.params else chunks
                delay = answer.headers.get("Retry-After")
                # To our callers, no delay means that no retry was asked for.
                delay = "1" if delay == "0" else delay
                yield Response(answer.status_code, chunks, delay, answer.headers.get("Date"))
        except kr8s.APITimeoutError as error:
            raise _no_connection(login, error.__cause__ or error) from error
        except FAILURES as error:
            raise _no_connection(login, error) from error

    def _headers(self, request: Request, login: Login) -> list[tuple[str, bytes]]:
        headers = {
            "Accept": request.accept,
            "Accept-Encoding": "gzip" if login.cluster.compression else "identity",
            "Content-Type": request.content_type,
            "User-Agent": self._user_agent,
        }
        return [(name, value.encode()) for name, value in (*headers.items(), *login.headers)]

    @contextlib.asynccontextmanager
    async def _connections_for(self, login: Login) -> AsyncIterator[_Connections]:
        """Lend the connections that suit this login.

        A new certificate needs new connections. Requests under way finish on the old ones.
        """
        old = self._connections
        used = self._connections = old if old.suit(login) else _Connections(login)
        used.requests += 1
        try:
            if not old.requests:
                await old.close()
            yield used
        finally:
            used.requests -= 1
            if not used.requests and used is not self._connections:
                await used.close()


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: str | None, program: str, context: str | None = None
) -> AsyncIterator[KubeTransport]:
    """Open a transport, or raise `UsageError` if the credentials are unusable.

    No request is sent to the API server, so it may be down.
    """
    credentials = find_credentials(kubeconfig, context)
    if proxy := choose_proxy(credentials.server, credentials.cluster.proxy):
        log.info("reaching %s through the proxy %s", credentials.server, proxy)
    renewer = LoginRenewer(credentials)
    try:
        transport = KubeTransport(renewer, await renewer.first(), program)
    except httpx.InvalidURL as error:
        raise UsageError(f"{credentials.origin}: the server is not a URL: {error}") from None
    try:
        yield transport
    finally:
        await transport.close()


def _no_connection(login: Login, error: BaseException) -> ApiError:
    server = login.cluster.server
    proxy = choose_proxy(server, login.cluster.proxy)
    route = f"{server} through the proxy {proxy}" if proxy else server
    kind = DroppedError if was_dropped(error) else ApiError
    return kind(f"no connection to the API server {route}: {cause_of(error)}")


async def _in_batches(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Pause a watch briefly whenever it has caught up, so that the next events arrive together.

    Waking up costs more than handling an event does.
    """
    asked, used = monotonic(), time.process_time()
    async for chunk in chunks:
        # Only a wait in which the process had nothing to do shows that no event was left.
        idle = (monotonic() - asked) - (time.process_time() - used)
        yield chunk
        if idle > 0.001:
            await asyncio.sleep(_GATHER)
        asked, used = monotonic(), time.process_time()

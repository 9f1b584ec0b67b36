"""An HTTP client that takes kubectl's route to a server: direct, or through any of its proxies."""

import os
import ssl
from typing import Any

import anyio
import httpcore
import httpx
import python_socks
from httpcore._backends.anyio import AnyIOStream
from python_socks.async_.anyio.v2 import Proxy as Dialer

from superpod.kube.network.proxies import Proxy, choose_proxy
from superpod.kube.network.tls import contexts_for_rotation
from superpod.runtime.settings import UsageError

FAILURES = (httpx.RequestError, httpx.InvalidURL, ssl.SSLError)
"""What a request can raise for the network's or the peer's fault."""

_LIMITS: dict[str, Any] = {"max_connections": 100, "max_keepalive_connections": 20}
_IDLE = 5.0
# OpenSSL's codes for a signature that does not match, and for an issuer that is not trusted.
_WRONG_ISSUER = (7, 18, 19, 20)


def new_session(tls: ssl.SSLContext, proxy: Proxy | None, server: str = "") -> httpx.AsyncClient:
    return httpx.AsyncClient(
        base_url=server,
        transport=_AuthorityTransport(tls, proxy),
        timeout=httpx.Timeout(None, connect=10.0),
        follow_redirects=True,
        max_redirects=10,
        # httpx reads NO_PROXY in its own way, and fails on an IPv6 range.
        trust_env=False,
    )


class _AuthorityTransport(httpx.AsyncBaseTransport):
    """Tries each of the authorities that share a name. A failed handshake has sent no request."""

    def __init__(self, tls: ssl.SSLContext, proxy: Proxy | None) -> None:
        self._all = [
            _RoutingTransport(context, proxy) for context in (tls, *contexts_for_rotation(tls))
        ]
        self._last_good = self._all[0]

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        refusals: list[Exception] = []
        for routes in dict.fromkeys([self._last_good, *self._all]):
            try:
                response = await routes.handle_async_request(request)
            except FAILURES as error:
                causes = [e for e in _chain(error) if isinstance(e, ssl.SSLCertVerificationError)]
                if not causes:
                    raise
                # The authority that did sign the certificate knows best what is wrong with it.
                signed = causes[0].verify_code not in _WRONG_ISSUER
                refusals.insert(0 if signed else len(refusals), error)
            else:
                self._last_good = routes
                return response
        raise refusals[0]

    async def aclose(self) -> None:
        for routes in self._all:
            await routes.aclose()


class _RoutingTransport(httpx.AsyncBaseTransport):
    """Chooses for each origin, since a redirection may lead to another."""

    def __init__(self, tls: ssl.SSLContext, proxy: Proxy | None) -> None:
        self._tls, self._proxy = tls, proxy
        self._routes: dict[tuple[str, bytes], httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._routes:
            self._routes[origin] = self._new_route(request.url)
        return await self._routes[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()

    def _new_route(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        try:
            proxy = choose_proxy(str(url), self._proxy)
        except UsageError as error:
            raise httpx.ProxyError(str(error)) from None
        tls = self._tls if proxy and proxy.scheme == "https" else None
        if proxy and url.scheme == "http" and proxy.scheme in ("http", "https"):
            forwarder = httpx.Proxy(str(proxy), auth=proxy.login, ssl_context=tls)
            return httpx.AsyncHTTPTransport(self._tls, proxy=forwarder)
        route = httpx.AsyncHTTPTransport(self._tls)
        if proxy:
            # httpx's own tunnel names an IPv6 address without brackets, which proxies misread.
            route._pool = httpcore.AsyncConnectionPool(
                self._tls, keepalive_expiry=_IDLE, network_backend=_Tunnel(proxy, tls), **_LIMITS
            )
        return route


class _Tunnel(httpcore.AsyncNetworkBackend):
    """CONNECT or SOCKS5. With either, the proxy resolves the server's name."""

    def __init__(self, proxy: Proxy, tls: ssl.SSLContext | None) -> None:
        types = python_socks.ProxyType
        kind = types.SOCKS5 if proxy.scheme.startswith("socks") else types.HTTP
        login = list(proxy.login or ())
        if kind is types.HTTP:
            # The library would send the header in Latin-1.
            login = [part.encode().decode("latin-1") for part in login]
        name, password = login or (None, None)
        self._dialer = Dialer(kind, *proxy.address, name, password, rdns=True, proxy_ssl=tls)

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> httpcore.AsyncNetworkStream:
        try:
            stream = await self._dialer.connect(host, port, timeout=timeout)
        except (
            python_socks.ProxyError,
            OSError,
            ValueError,
            anyio.BrokenResourceError,
            anyio.EndOfStream,
        ) as error:
            raise httpcore.ProxyError(str(error)) from error
        return AnyIOStream(stream.anyio_stream)


def was_dropped(error: BaseException) -> bool:
    """Whether the peer reset or closed a connection that had been made."""
    early_end = isinstance(error, httpx.RemoteProtocolError) and (
        "disconnected" in str(error) or "closed connection" in str(error)
    )
    reset = any(isinstance(e, ConnectionResetError | ssl.SSLEOFError) for e in _chain(error))
    return early_end or reset or isinstance(error, httpx.ReadError | httpx.WriteError)


def cause_of(error: BaseException) -> str:
    """The innermost reason: httpx's own messages are vague or empty."""
    for inner in _chain(error):
        if isinstance(inner, ssl.SSLError):
            reason = getattr(inner, "verify_message", None) or getattr(inner, "reason", None)
            return f"TLS: {reason or inner}"
        if isinstance(inner, OSError) and inner.errno:
            return os.strerror(inner.errno) if inner.errno > 0 else str(inner.strerror)
    if isinstance(error, httpx.TimeoutException):
        return "timed out"
    return " ".join(str(error).split()) or f"the connection was closed ({type(error).__name__})"


def _chain(error: BaseException) -> list[BaseException]:
    chain: list[BaseException] = []
    inner: BaseException | None = error
    # A TLS stream waits by catching these two, so they are the context of any later error.
    while inner and not isinstance(inner, ssl.SSLWantReadError | ssl.SSLWantWriteError):
        chain.append(inner)
        inner = inner.__cause__ or inner.__context__
    return chain

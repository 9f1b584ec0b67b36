"""Builds an HTTP client that reaches a server as kubectl does, directly or through a proxy."""

import os
import ssl

import httpcore
import httpx

from superpod.kube.network.proxies import Proxy, choose_proxy
from superpod.kube.network.tls import contexts_for_rotation
from superpod.runtime.errors import UsageError

FAILURES = (
    httpx.RequestError,
    httpx.InvalidURL,
    ssl.SSLError,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpcore.TimeoutException,
)
"""A request can raise these through a fault of the network or of the peer."""

# These are OpenSSL's codes for a wrong signature, and for an issuer that is not trusted.
_WRONG_ISSUER = (7, 18, 19, 20)
# httpcore counts open watches against the idle connections that it keeps. With its default of 20,
# a controller would close each connection after one request, and pay a TLS handshake for the next.
_LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=100, keepalive_expiry=5.0)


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
    """Tries each certificate authority in turn, where several share a name.

    That is safe, because a failed handshake has sent no request.
    """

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
    """Chooses the proxy for each origin anew, since a redirection may lead to another origin."""

    def __init__(self, tls: ssl.SSLContext, proxy: Proxy | None) -> None:
        self._tls, self._proxy = tls, proxy
        self._routes: dict[tuple[str, bytes], httpx.AsyncBaseTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._routes:
            self._routes[origin] = self._new_route(request.url)
        return await self._routes[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()

    def _new_route(self, url: httpx.URL) -> httpx.AsyncBaseTransport:
        try:
            proxy = choose_proxy(str(url), self._proxy)
        except UsageError as error:
            raise httpx.ProxyError(str(error)) from None
        tls = self._tls if proxy and proxy.scheme == "https" else None
        if proxy and url.scheme == "http" and proxy.scheme in ("http", "https"):
            forwarder = httpx.Proxy(str(proxy), auth=proxy.login, ssl_context=tls)
            return httpx.AsyncHTTPTransport(self._tls, proxy=forwarder, limits=_LIMITS)
        if proxy:
            from superpod.kube.network.tunnel import TunnelTransport

            return TunnelTransport(self._tls, proxy, tls, _LIMITS)
        return httpx.AsyncHTTPTransport(self._tls, limits=_LIMITS)


def was_dropped(error: BaseException) -> bool:
    """Tell whether the peer reset or closed a connection that had been made."""
    # Only its text tells an answer that ends early from one that is malformed.
    early_end = isinstance(error, httpx.RemoteProtocolError | httpcore.RemoteProtocolError) and (
        "disconnected" in str(error) or "closed connection" in str(error)
    )
    broken = ConnectionResetError, ssl.SSLEOFError, httpcore.ReadError, httpcore.WriteError
    return early_end or any(isinstance(inner, broken) for inner in _chain(error))


def cause_of(error: BaseException) -> str:
    """Describe the underlying cause of an error, since httpx's own messages are vague or empty."""
    for inner in _chain(error):
        if isinstance(inner, ssl.SSLError):
            reason = getattr(inner, "verify_message", None) or getattr(inner, "reason", None)
            return f"TLS: {reason or inner}"
        if isinstance(inner, OSError) and inner.errno:
            return os.strerror(inner.errno) if inner.errno > 0 else str(inner.strerror)
    if isinstance(error, httpx.TimeoutException | httpcore.TimeoutException):
        return "timed out"
    return " ".join(str(error).split()) or f"the connection was closed ({type(error).__name__})"


def _chain(error: BaseException) -> list[BaseException]:
    """List an error and its causes, the outermost first."""
    chain: list[BaseException] = []
    inner: BaseException | None = error
    # A TLS stream waits by catching these two, so they are the context of any later error.
    while inner and not isinstance(inner, ssl.SSLWantReadError | ssl.SSLWantWriteError):
        chain.append(inner)
        inner = inner.__cause__ or inner.__context__
    return chain

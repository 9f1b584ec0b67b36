"""Sends HTTP requests through a CONNECT or SOCKS5 proxy.

httpx has a tunnel of its own, but it names an IPv6 address without brackets, which proxies misread.
So python-socks opens the tunnel, and these classes join it to httpcore's pool of connections.
"""

import contextlib
import select
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any

import anyio
import httpcore
import httpx
import python_socks
from anyio.abc import ByteStream, SocketAttribute
from anyio.streams.tls import TLSStream
from python_socks.async_.anyio.v2 import Proxy as Dialer

from superpod.kube.network.proxies import Proxy

_STREAM_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)


class TunnelTransport(httpx.AsyncBaseTransport):
    """Sends requests through one proxy. It raises the exceptions of httpcore, and not of httpx."""

    def __init__(
        self,
        tls: ssl.SSLContext,
        proxy: Proxy,
        proxy_tls: ssl.SSLContext | None,
        limits: httpx.Limits,
    ) -> None:
        self._pool = httpcore.AsyncConnectionPool(
            tls,
            max_connections=limits.max_connections,
            max_keepalive_connections=limits.max_keepalive_connections,
            keepalive_expiry=limits.keepalive_expiry,
            network_backend=_Backend(proxy, proxy_tls),
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        response = await self._pool.handle_async_request(
            httpcore.Request(
                request.method,
                httpcore.URL(
                    scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
                ),
                headers=request.headers.raw,
                content=request.stream,
                extensions=request.extensions,
            )
        )
        return httpx.Response(response.status, headers=response.headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._pool.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: httpcore.Response) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.aiter_stream()

    async def aclose(self) -> None:
        await self._response.aclose()


class _Backend(httpcore.AsyncNetworkBackend):
    """Opens a tunnel for each connection. The proxy resolves the server's name."""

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
        except (python_socks.ProxyError, OSError, ValueError, *_STREAM_ERRORS) as error:
            raise httpcore.ProxyError(str(error)) from error
        return _Stream(stream.anyio_stream)


class _Stream(httpcore.AsyncNetworkStream):
    """Gives an open tunnel the interface that httpcore expects of a connection."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with _failing_as(httpcore.ReadError, timeout), contextlib.suppress(anyio.EndOfStream):
            return await self._stream.receive(max_bytes)
        return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if buffer:
            with _failing_as(httpcore.WriteError, timeout):
                await self._stream.send(buffer)

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        try:
            # A bare SSLError would make kr8s look for credentials of its own.
            with _failing_as(httpcore.ConnectError, timeout, ssl.SSLError):
                secured = await TLSStream.wrap(
                    self._stream,
                    hostname=server_hostname,
                    ssl_context=ssl_context,
                    server_side=False,
                    standard_compatible=False,
                )
        except BaseException:
            await anyio.aclose_forcefully(self._stream)
            raise
        return _Stream(secured)

    def get_extra_info(self, info: str) -> bool | None:
        """The pool asks `is_readable` of an idle connection, to see whether it has been closed."""
        if info != "is_readable":
            return None
        socket, poll = self._stream.extra(SocketAttribute.raw_socket), select.poll()
        if socket.fileno() < 0:
            return True
        poll.register(socket, select.POLLIN)
        return bool(poll.poll(0))


@contextlib.contextmanager
def _failing_as(
    kind: type[httpcore.NetworkError], timeout: float | None, *also: type[Exception]
) -> Iterator[None]:
    """Limit the time of an operation, and raise the errors of its stream as this kind."""
    errors: tuple[type[Exception], ...] = (*_STREAM_ERRORS, *also)
    try:
        with anyio.fail_after(timeout):
            yield
    except TimeoutError as error:
        raise httpcore.TimeoutException from error
    except errors as error:
        raise kind(str(error)) from error

"""Serves /metrics, /healthz and /readyz on the address of `--listen`."""

import asyncio
import contextlib
import gzip
import socket
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from superpod.output.text import one_line
from superpod.runtime.errors import UsageError
from superpod.runtime.settings import Address

_TEXT = b"text/plain; charset=utf-8"
_METRICS = b"text/plain; version=0.0.4; charset=utf-8"
_IDLE_TIME = 5
# A request has this long to arrive and be answered, on top of a connection's idle time.
_REQUEST_TIME = 25.0

Send = Callable[[dict[str, Any]], Awaitable[None]]


class Endpoints(Protocol):
    """Describes what the server asks of a daemon."""

    async def metrics(self) -> bytes:
        """Return the metrics in Prometheus's text format."""

    def why_not_ready(self) -> str | None: ...


def bind(address: Address, flag: str = "--listen") -> socket.socket:
    try:
        if not address.host and socket.has_dualstack_ipv6():
            return socket.create_server(address, family=socket.AF_INET6, dualstack_ipv6=True)
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        return socket.create_server(address, family=family)
    except (OSError, TypeError) as error:
        # `create_server` wraps the error of `bind` in one that repeats the address.
        cause = getattr(error.__context__ or error, "strerror", None) or error
        raise UsageError(f"cannot listen on {address} ({flag}): {cause}") from None


class _Connection(H11Protocol):
    """Aborts a connection on which no answer has been completed for too long.

    uvicorn itself limits only the silence after an answer.
    """

    _stall_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer()

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
        super().connection_lost(exc)

    def _restart_timer(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
        # `close` would wait for ever for a peer that does not read.
        limit = self.timeout_keep_alive + _REQUEST_TIME
        self._stall_timer = self.loop.call_later(limit, self.transport.abort)


class Server(uvicorn.Server):
    """Runs uvicorn inside a daemon, and closes connections that stall."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self.config.http_protocol_class = _Connection
        await super().startup(sockets)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals alone, because the daemon handles them."""
        yield


async def _answer(endpoints: Endpoints, method: str, path: str) -> tuple[int, bytes, bytes]:
    if method not in ("GET", "HEAD"):
        return 405, _TEXT, b"only GET and HEAD are served\n"
    if path == "/metrics":
        try:
            return 200, _METRICS, await endpoints.metrics()
        except asyncio.CancelledError:
            # Only a shutdown cancels a request, which then ends with this answer.
            return 503, _TEXT, b"shutting down\n"
    if path == "/readyz" and (cause := endpoints.why_not_ready()):
        return 503, _TEXT, f"{one_line(cause)}\n".encode()
    if path in ("/healthz", "/readyz"):
        return 200, _TEXT, b"ok\n"
    return 404, _TEXT, b"not found; try /metrics, /healthz or /readyz\n"


async def serve(listener: socket.socket, endpoints: Endpoints) -> None:
    """Serve a daemon's endpoints until cancelled."""

    async def app(scope: dict[str, Any], _receive: Any, send: Send) -> None:
        status, content_type, body = await _answer(endpoints, scope["method"], scope["path"])
        headers = [(b"content-type", content_type)]
        if len(body) > 1024 and b"gzip" in dict(scope["headers"]).get(b"accept-encoding", b""):
            body = gzip.compress(body, compresslevel=1)
            headers.append((b"content-encoding", b"gzip"))
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    await serve_app(listener, app)


async def serve_app(
    listener: socket.socket,
    app: Callable[[dict[str, Any], Any, Send], Awaitable[None]],
    grace: int = 10,
) -> None:
    """Serve an ASGI application until cancelled. Requests under way then get `grace` seconds."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_IDLE_TIME,
        timeout_graceful_shutdown=grace,
    )
    server = Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving

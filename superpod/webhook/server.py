"""This module answers AdmissionReviews over TLS."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import uvicorn

from superpod.runtime.server import Server, bind
from superpod.runtime.settings import Address
from superpod.webhook import review
from superpod.webhook.review import AdmissionRequest, Verdict
from superpod.webhook.tls import CertificateSource

log = logging.getLogger(__name__)

Message = dict[str, Any]
Judge = Callable[[AdmissionRequest], Awaitable[Verdict]]

# The API server takes objects of up to 3 MiB, and a review holds at most two.
LARGEST_REVIEW = 7 * 1024 * 1024
_CERTIFICATE_RETRY = 30.0


class AdmissionServer:
    def __init__(
        self, address: Address, certificate: CertificateSource, judges: Mapping[str, Judge]
    ) -> None:
        """`judges` has a judge for each path, such as /mutate."""
        self._certificate, self._judges = certificate, judges
        self._listener = bind(address, "--webhook-listen")
        self._config = uvicorn.Config(
            self._app,
            interface="asgi3",
            ws="none",
            lifespan="off",
            log_config=None,
            server_header=False,
            # This outlasts the API server's 90 s, since it does not retry if we close first.
            timeout_keep_alive=120,
            timeout_graceful_shutdown=5,
        )
        self._config.load()
        self._config.ssl = certificate.context
        self._server: Server | None = None

    async def run(self) -> None:
        """Serve and keep the certificate until cancelled, then finish the requests under way.

        The port stays open, and new connections wait there for the next call of this method.
        """
        address = Address(*self._listener.getsockname()[:2])
        log.info("admitting on %s", " and ".join(f"https://{address}{p}" for p in self._judges))
        self._server = server = Server(self._config)
        serving = asyncio.create_task(server.serve([self._listener.dup()]))
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_certificate())
                await asyncio.shield(serving)
        finally:
            server.should_exit = True
            await serving

    def why_not_ready(self) -> str | None:
        started = self._server and self._server.started
        return self._certificate.why_not_ready() if started else "starting"

    async def _keep_certificate(self) -> None:
        """Let no failure end the process, which has other work and may have a good certificate."""
        while True:
            try:
                # In Python 3.11, a TaskGroup that fails leaves its task marked as cancelled.
                await asyncio.create_task(self._certificate.run())
            except Exception:
                log.exception("keeping the certificate failed and will be retried")
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
            await asyncio.sleep(_CERTIFICATE_RETRY)

    async def _app(
        self,
        scope: Message,
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        status, body = await self._answer(scope, receive)
        kind = b"application/json" if status == 200 else b"text/plain; charset=utf-8"
        headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(
        self, scope: Message, receive: Callable[[], Awaitable[Message]]
    ) -> tuple[int, bytes]:
        if scope["method"] != "POST" or scope["path"] not in self._judges:
            return 404, f"only POST {' or '.join(self._judges)} is served here\n".encode()
        body, more = bytearray(), True
        while more:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > LARGEST_REVIEW:
                return 413, b"a review may have up to %d MiB\n" % (LARGEST_REVIEW >> 20)
        try:
            request = review.decode(bytes(body))
        except ValueError as error:
            return 400, f"{error}\n".encode()
        return 200, review.encode(request, await self._judges[scope["path"]](request))

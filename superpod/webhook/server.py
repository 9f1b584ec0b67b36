"""This module serves POST /mutate over TLS, and logs and counts each verdict."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from typing import Any

import uvicorn
from prometheus_client import Counter

from superpod.runtime.server import Server, bind
from superpod.runtime.settings import Address
from superpod.webhook import review
from superpod.webhook.review import AdmissionRequest, Verdict
from superpod.webhook.tls import CertificateSource

log = logging.getLogger(__name__)

Message = dict[str, Any]

# The API server takes objects of up to 3 MiB, and a review holds at most two.
LARGEST_REVIEW = 7 * 1024 * 1024


class AdmissionServer:
    def __init__(
        self,
        address: Address,
        certificate: CertificateSource,
        judge: Callable[[AdmissionRequest], Verdict],
        kinds: Collection[str],
        admissions: Counter,
    ) -> None:
        """`admissions` has the labels kind and result. A kind not in `kinds` counts as `other`."""
        self._kinds, self._admissions = kinds, admissions
        self._certificate, self._judge = certificate, judge
        self._listener = bind(address, "--webhook-listen")
        config = uvicorn.Config(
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
        config.load()
        config.ssl = certificate.context
        self._server = Server(config)

    async def run(self) -> None:
        """Serve and keep the certificate until cancelled, then finish the requests under way."""
        log.info("admitting on https://%s/mutate", Address(*self._listener.getsockname()[:2]))
        serving = asyncio.create_task(self._server.serve([self._listener]))
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._certificate.run())
                await asyncio.shield(serving)
        finally:
            self._server.should_exit = True
            await serving

    def why_not_ready(self) -> str | None:
        return self._certificate.why_not_ready() if self._server.started else "starting"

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
        if (scope["method"], scope["path"]) != ("POST", "/mutate"):
            return 404, b"only POST /mutate is served here\n"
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
        verdict = self._judge(request)
        self._record(request, verdict)
        return 200, review.encode(request, verdict)

    def _record(self, request: AdmissionRequest, verdict: Verdict) -> None:
        kind = request.kind.kind if request.kind.kind in self._kinds else "other"
        subject = f"{kind} {request.namespace}/{verdict.name}"
        if verdict.refusal is None:
            log.info("admitted %s", subject)
        else:
            log.warning("refused %s: %s", subject, verdict.refusal)
        self._admissions.labels(kind, "admitted" if verdict.refusal is None else "refused").inc()

"""Serves the page to its own user: on loopback, under a secret path, and for our own host name."""

import asyncio
import ipaddress
import re
import secrets
import socket
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from superpod.runtime.errors import UsageError
from superpod.runtime.server import Send, bind, serve_app
from superpod.runtime.settings import Address
from superpod.ui.live import Live
from superpod.ui.pages import Pages, View
from superpod.ui.watch import Watch

_ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
_LONGEST_QUERY = 320


class Answer(NamedTuple):
    status: int
    body: str = ""
    kind: str = "text/plain"
    headers: tuple[tuple[str, str], ...] = ()


def listen_on_loopback(address: Address) -> socket.socket:
    host = "127.0.0.1" if address.host == "localhost" else address.host
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = False
    if not loopback:
        raise UsageError(
            f"--listen {address} is not on loopback, and the page is read with your credentials:"
            " use 127.0.0.1:PORT, and `ssh -L` to see it from another machine"
        )
    return bind(Address(host, address.port))


class Site:
    """Answers the browser. Other users of the machine can connect, but do not know the path."""

    def __init__(self, watch: Watch, cluster_name: str, address: Address) -> None:
        token = secrets.token_urlsafe(18)
        self.url = f"http://{address}/{token}/"
        self._token = token.encode()
        self._hosts = {"localhost", "127.0.0.1", "[::1]", str(address).rpartition(":")[0]}
        self._watch = watch
        self._live = Live(watch)
        self._pages = Pages(cluster_name)

    async def run(self, listener: socket.socket) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch.run())
            tasks.create_task(serve_app(listener, self._app, grace=1))

    async def answer(self, method: str, host: str, path: str, query: str) -> Answer:
        # Any port will do, since a tunnel may change it. A rebound DNS name cannot be one of these.
        if re.sub(r":[0-9]{1,5}\Z", "", host).lower() not in self._hosts:
            return Answer(403, "This page is served only as localhost or a loopback address.\n")
        token, slash, name = path.removeprefix("/").partition("/")
        if not secrets.compare_digest(token.encode(errors="replace"), self._token):
            return Answer(403, "Open the whole address that `superpod ui` has printed.\n")
        if method not in ("GET", "HEAD"):
            return Answer(405, "The page is read-only.\n", headers=(("allow", "GET, HEAD"),))
        if not slash:
            return Answer(308, headers=(("location", f"/{token}/"),))
        if name in _ASSETS:
            return Answer(200, self._pages.asset(name), _ASSETS[name])
        if name not in ("", "update"):
            return Answer(404, "There is no such page.\n")
        asked = {key: value.strip()[:_LONGEST_QUERY] for key, value in parse_qsl(query)}
        view = View(asked.get("superpod", ""), asked.get("q", ""))
        shown = await self._live.picture(), self._watch.outage(), view
        if not name:
            return Answer(200, self._pages.whole(*shown), "text/html")
        version, markup = self._pages.update(*shown, asked.get("version", ""))
        headers = ("superpod-version", version), ("superpod-now", f"{self._watch.now():.1f}")
        return Answer(200 if markup else 204, markup or "", "text/html", headers)

    async def _app(self, scope: dict[str, Any], _receive: Any, send: Send) -> None:
        host = dict(scope["headers"]).get(b"host", b"").decode("latin-1")
        query = scope["query_string"].decode("latin-1")
        try:
            answer = await self.answer(scope["method"], host, scope["path"], query)
        except asyncio.CancelledError:
            # Only a shutdown cancels a request, which then ends with this answer.
            answer = Answer(503, "superpod ui is stopping.\n")
        body = answer.body.encode()
        headers = _HEADERS | dict(answer.headers)
        if answer.status != 204:
            headers["content-type"] = f"{answer.kind}; charset=utf-8"
            headers["content-length"] = str(len(body))
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": answer.status, "headers": encoded})
        await send({"type": "http.response.body", "body": body})

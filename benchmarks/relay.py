"""A stand-in for thousands of agents: it answers watches of reports, and relays all else.

Each event is a report as the API server has serialised it, with a new version and memory figure.
"""

import asyncio
import contextlib
import itertools
import random
import re
import ssl

import aiohttp
import msgspec
from aiohttp import web
from anyio.from_thread import start_blocking_portal

from simulator.sandbox.servers import free_port
from superpod.api.resources import MATRIXMETRICS

_FIRST_VERSION = 10**9
_VERSION, _FREE = re.compile(rb'"resourceVersion":"\d+"'), re.compile(rb'"freeBytes":\d+')


class _List(msgspec.Struct):
    items: list[msgspec.Raw]


class Relay(contextlib.ExitStack):
    def __init__(self, cluster):
        super().__init__()
        self.port = free_port()
        self.released = 0
        self._announced = {}
        listed = cluster.kubectl("get", "--raw", MATRIXMETRICS.path())
        self.recorded = list(map(bytes, msgspec.json.decode(listed, type=_List).items))
        random.Random(0).shuffle(self.recorded)
        self._portal = self.enter_context(start_blocking_portal())
        self.enter_context(self._portal.wrap_async_context_manager(self._serving(cluster)))

    def play(self, rate, count=None):
        """Returns a future. Without a count, it goes on until that is cancelled."""
        return self._portal.start_task_soon(self._play, rate, count)

    def leave_out(self, nodes):
        """Stop repeating the recorded reports of these nodes."""
        kept = (r for r in self.recorded if MATRIXMETRICS.decode(r)[0].metadata.name not in nodes)
        self.recorded = list(kept)

    def announce(self, reports):
        """Put these reports into the stream now."""
        for report in reports:
            versioned = report | {"metadata": report["metadata"] | {"resourceVersion": "0"}}
            self._portal.call(self._release, msgspec.json.encode(versioned))

    def _release(self, report=None):
        if report:
            self._announced[self.released] = report
        self.released += 1
        self._more.set()
        self._more = asyncio.Event()

    async def _play(self, rate, count):
        loop = asyncio.get_running_loop()
        started = loop.time()
        for number in itertools.islice(itertools.count(), count):
            await asyncio.sleep(started + number / rate - loop.time())
            self._release()

    def _event(self, number):
        turn, index = divmod(number, len(self.recorded))
        version = b'"resourceVersion":"%d"' % (_FIRST_VERSION + number + 1)
        report = _VERSION.sub(version, self._announced.get(number, self.recorded[index]), 1)
        report = _FREE.sub(b'"freeBytes":%d' % ((turn % 9 + 1) * 12 << 30), report, 1)
        return b'{"type":"MODIFIED","object":%s}\n' % report.strip()

    @contextlib.asynccontextmanager
    async def _serving(self, cluster):
        self._more = asyncio.Event()
        identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        identity.load_cert_chain(cluster.ca_file, cluster.ca_file.with_suffix(".key"))
        async with aiohttp.ClientSession(
            f"https://{cluster.host}:{cluster.port}",
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=cluster.ca_file)),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding", "Content-Type"],
        ) as self._upstream:
            server = web.Server(self._answer, handler_cancellation=True)
            runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await runner.setup()
            await web.TCPSite(runner, cluster.host, self.port, ssl_context=identity).start()
            try:
                yield
            finally:
                await runner.cleanup()

    async def _answer(self, request):
        replays = request.path == MATRIXMETRICS.path() and "watch" in request.query
        with contextlib.suppress(ConnectionError):
            return await (self._replay if replays else self._forward)(request)
        return web.Response()

    async def _replay(self, request):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        sent = int(request.query.get("resourceVersion", 0)) - _FIRST_VERSION
        sent = self.released if sent < 0 else sent
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(int(request.query.get("timeoutSeconds", 3600))):
                while True:
                    while sent == self.released:
                        await self._more.wait()
                    await response.write(self._event(sent))
                    sent += 1
        return response

    async def _forward(self, request):
        body = await request.read()
        async with self._upstream.request(
            request.method, request.rel_url, headers=request.headers, data=body or None
        ) as answer:
            headers = {k: v for k, v in answer.headers.items() if k != "Transfer-Encoding"}
            response = web.StreamResponse(status=answer.status, headers=headers)
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response

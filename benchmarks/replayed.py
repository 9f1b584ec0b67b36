"""The simulator's API server behind real HTTPS, for clusters too large for a real one here."""

import contextlib
import gc
import gzip
import itertools
import ssl

import msgspec
import trustme
from aiohttp import web
from anyio.from_thread import start_blocking_portal

from simulator.cluster.apiserver.crds import build_crd, crd
from simulator.cluster.apiserver.rest import Rest, Route
from simulator.cluster.apiserver.server import ApiServer
from simulator.sandbox.servers import free_port, write_kubeconfig
from superpod.api.resources import DEFINITIONS
from superpod.kube.transport import JSON, Request
from superpod.runtime.environment import Environment
from superpod.webhook.objects import CONFIGURATIONS
from testing.processes import SUPERPOD, Process
from testing.volcano import example

_CRDS = ("matrixmetrics", "superpods", "superpodconfigs", "hypernodes", "podgroups", "jobs")
_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
# A real API server compresses from this size on, and at this level.
_COMPRESSED_FROM, _LEVEL = 128 * 1024, 1


class Replayed(contextlib.ExitStack):
    """Has our CRDs, Volcano's, and the objects in which admission keeps its certificate."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self._numbers = itertools.count()
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.crt")
        identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(identity)
        address, user = f"https://127.0.0.1:{self.port}", {"token": "any"}
        self.kubeconfig = write_kubeconfig(
            folder / "kubeconfig", address, folder / "ca.crt", user, "kube-system"
        )
        self._api = ApiServer(Environment())
        storage = self._api.storage
        for definition in (*map(crd, _CRDS), build_crd(CONFIGURATIONS, "Cluster", _ANYTHING)):
            storage.create(DEFINITIONS.plural, definition)
        for obj in example("admission.yaml"):
            if obj["kind"] in ("Secret", CONFIGURATIONS.kind):
                storage.create(f"{obj['kind'].lower()}s", obj)
        self._portal = self.enter_context(start_blocking_portal())
        self.enter_context(self._portal.wrap_async_context_manager(self._serving(identity)))

    def send(self, requests):
        """Carry out these requests, each as (method, path, body)."""
        rest = Rest(self._api.storage)

        def handle():
            for method, path, body in requests:
                route = Route.of(Request(method, path, {}, msgspec.json.encode(body)))
                status, answer = rest.handle(route, "operator")
                assert status < 300, answer

        self._portal.call(handle)
        # A collection of all this would take so long that a controller could lose its Lease.
        gc.freeze()
        self.callback(gc.unfreeze)

    def issue_token(self, _command):
        """Any token will do."""

    def start(self, command, *flags, port=None):
        assert port is None
        flags = (f"--kubeconfig={self.kubeconfig}", "--listen=127.0.0.1:0", *flags)
        daemon = Process([*SUPERPOD, command, *flags], self.folder / f"{next(self._numbers)}.log")
        self.callback(daemon.stop)
        return daemon

    @contextlib.asynccontextmanager
    async def _serving(self, identity):
        server = web.Server(self._answer, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.port, ssl_context=identity).start()
        try:
            yield
        finally:
            await runner.cleanup()

    async def _answer(self, request):
        kinds = (request.headers.get(name, JSON) for name in ("Accept", "Content-Type"))
        body = await request.read() or None
        asked = Request(request.method, request.path, dict(request.query), body, *kinds)
        async with self._api.send("client", asked) as answer:
            headers = {"Content-Type": JSON}
            if "watch" not in request.query:
                body = b"".join([chunk async for chunk in answer.chunks])
                accepted = request.headers.get("Accept-Encoding", "")
                if len(body) > _COMPRESSED_FROM and "gzip" in accepted:
                    body, headers["Content-Encoding"] = gzip.compress(body, _LEVEL), "gzip"
                return web.Response(status=answer.status, body=body, headers=headers)
            response = web.StreamResponse(status=answer.status, headers=headers)
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in answer.chunks:
                    await response.write(chunk)
            return response

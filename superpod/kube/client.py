"""The port on a real API server: kr8s for credentials and transport, through `call_api` only."""

import asyncio
import contextlib
import functools
import logging
import os
import ssl
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx
import kr8s
import kr8s.asyncio

from superpod import __version__
from superpod.kube.credentials import PEM_FIELDS, Credentials, checked_token, find_credentials
from superpod.kube.plugin import run_plugin
from superpod.kube.port import ApiError, Request, Response
from superpod.runtime.environment import monotonic
from superpod.runtime.logs import Troubles
from superpod.runtime.settings import UsageError

log = logging.getLogger(__name__)

_TOKEN_FILE_PERIOD = 60.0
_RELOAD_GAP = 1.0
_GATHER = 0.1
_TIMEOUT = httpx.Timeout(None, connect=10.0)


class KubeTransport:
    """Follows rotated credentials: a token file each minute, and any kind after a 401."""

    def __init__(
        self,
        find: Callable[[], Credentials],
        credentials: Credentials,
        api: kr8s.asyncio.Api,
        program: str,
    ) -> None:
        self.credentials = credentials
        self._find = find
        self._api = api
        self._user_agent = f"{program}/{__version__}"
        self._token_read_at = monotonic()
        self._reloaded_at = float("-inf")
        self._reloading = asyncio.Lock()
        self._troubles = Troubles(log)

    @contextlib.asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        if monotonic() >= self._token_read_at + _TOKEN_FILE_PERIOD:
            await self._refresh(after_refusal=False)
        used = self._api, self._api.auth.token
        async with self._send(request) as response:
            if response.status == 401:
                await self._refresh(after_refusal=True)
            if response.status != 401 or used == (self._api, self._api.auth.token):
                yield response
                return
        async with self._send(request) as response:
            yield response

    async def close(self) -> None:
        await _close(self._api)

    @contextlib.asynccontextmanager
    async def _send(self, request: Request) -> AsyncIterator[Response]:
        headers = {"Accept": "application/json", "User-Agent": self._user_agent}
        if request.method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        # kr8s's session keeps sending the token that it started with.
        if token := self._api.auth.token:
            headers["Authorization"] = f"Bearer {token}"
        base, _, url = request.path.removeprefix("/").partition("/")
        try:
            async with self._api.call_api(
                request.method,
                version="",
                base=f"/{base}",
                url=url,
                params=dict(request.params),
                content=request.body,
                headers=headers,
                timeout=_TIMEOUT,
                # With this on, one 403 makes kr8s close the connections of all our watches.
                raise_for_status=False,
                stream=True,
            ) as answer:
                chunks = answer.aiter_bytes()
                chunks = _in_batches(chunks) if "watch" in request.params else chunks
                header = answer.headers.get
                yield Response(answer.status_code, chunks, header("Retry-After"), header("Date"))
        except (httpx.RequestError, kr8s.APITimeoutError, ssl.SSLError) as error:
            server = self.credentials.server
            raise ApiError(f"no connection to the API server {server}: {_cause(error)}") from error

    async def _refresh(self, *, after_refusal: bool) -> None:
        activity = "reloading credentials"
        async with self._reloading:
            self._token_read_at = monotonic()
            try:
                if token := self.credentials.read_token_file():
                    self._api.auth.token = token
                elif after_refusal and monotonic() >= self._reloaded_at + _RELOAD_GAP:
                    # A new session, since the certificate may be new. Open watches will resume.
                    self._reloaded_at = monotonic()
                    credentials = self._find()
                    old, self._api = self._api, await _log_in(credentials)
                    self.credentials = credentials
                    await _close(old)
            except UsageError as error:
                self._troubles.report(activity, error)
            else:
                self._troubles.clear(activity)


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: str | None, program: str, context: str | None = None
) -> AsyncIterator[KubeTransport]:
    """Raises `UsageError` for unusable credentials. Sends nothing, so the server may be down."""
    find = functools.partial(find_credentials, kubeconfig, context)
    credentials = find()
    transport = KubeTransport(find, credentials, await _log_in(credentials), program)
    try:
        yield transport
    finally:
        await transport.close()


async def _in_batches(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Waking up costs more than an event does. So, having caught up, let the next ones gather."""
    asked, used = monotonic(), time.process_time()
    async for chunk in chunks:
        # Only a wait in which the process had nothing to do shows that no event was left.
        idle = (monotonic() - asked) - (time.process_time() - used)
        yield chunk
        if idle > 0.001:
            await asyncio.sleep(_GATHER)
        asked, used = monotonic(), time.process_time()


async def _log_in(credentials: Credentials) -> kr8s.asyncio.Api:
    cluster, user = dict(credentials.cluster), dict(credentials.user)
    if plugin := user.pop("exec", None):
        user |= await run_plugin(plugin, credentials)
    try:
        with contextlib.ExitStack() as files:
            _write_inline_files(cluster, files)
            _write_inline_files(user, files)
            kubeconfig: Any = {
                "current-context": "only",
                "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
                "clusters": [{"name": "only", "cluster": cluster}],
                "users": [{"name": "only", "user": user}],
            }
            # kr8s's factory would ask the server for its version, with no timeout.
            api = kr8s.asyncio.Api(bypass_factory=True, kubeconfig=kubeconfig, serviceaccount="")
            await api.auth.reauthenticate()
            await api._create_session()
    except Exception as error:  # kr8s lets whatever the input provokes escape
        raise UsageError(f"{credentials.origin}: unusable credentials: {_cause(error)}") from None
    if token := credentials.read_token_file() or api.auth.token:
        api.auth.token = checked_token(token, credentials.origin)
    return api


def _write_inline_files(fields: dict[str, Any], files: contextlib.ExitStack) -> None:
    """`ssl` reads keys from files only, and kr8s would leave its own copies behind."""
    for key in PEM_FIELDS:
        if pem := fields.pop(f"{key}-data", None):
            file = files.enter_context(tempfile.NamedTemporaryFile("w"))  # noqa: SIM115
            file.write(pem)
            file.flush()
            fields[key] = file.name


async def _close(api: kr8s.asyncio.Api) -> None:
    if api._session:
        await api._session.aclose()


def _cause(error: BaseException) -> str:
    """The innermost reason: httpx's own messages are vague or empty."""
    inner: BaseException | None = error
    # A TLS stream waits by catching these two, so they are the context of any later error.
    while inner and not isinstance(inner, ssl.SSLWantReadError | ssl.SSLWantWriteError):
        if isinstance(inner, ssl.SSLError):
            return f"TLS: {getattr(inner, 'verify_message', None) or inner.reason or inner}"
        if isinstance(inner, OSError) and inner.errno:
            text = os.strerror(inner.errno) if inner.errno > 0 else str(inner.strerror)
            return f"{inner.filename}: {text}" if inner.filename else text
        inner = inner.__cause__ or inner.__context__
    return " ".join(str(error).split()) or f"the connection was closed ({type(error).__name__})"

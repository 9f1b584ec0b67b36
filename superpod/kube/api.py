"""Typed requests to the API server, each with a deadline."""

import asyncio
import contextlib
import io
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Generic, TypeVar

import msgspec

from superpod.api.meta import Model
from superpod.api.nesting import decode_json
from superpod.api.resources import Resource, T
from superpod.kube.clock import ServerClock
from superpod.kube.transport import (
    JSON,
    MERGE_PATCH,
    STRATEGIC_MERGE_PATCH,
    ApiError,
    Request,
    Response,
    StatusDetails,
    Transport,
)
from superpod.runtime.environment import monotonic

R = TypeVar("R")

# The server gives up first, so that a write which we have given up on cannot land later.
_SERVER_TIMEOUT = 20
REQUEST_TIMEOUT = _SERVER_TIMEOUT + 5
# A daemon lists several kinds at once, and a page of Nodes, Pods or Jobs has over 2 MB even so.
PAGE_SIZE = 250
_THROTTLED_RETRIES = 3
_LONGEST_RETRY_AFTER = 60.0
_LONGEST_LINE = 32 * 1024 * 1024
_PHRASES = {status.value: f" {status.phrase}" for status in HTTPStatus}


class _Status(Model, frozen=True):
    code: int = 0
    message: str = ""
    reason: str = ""
    details: StatusDetails = StatusDetails()


class _Kind(Model, frozen=True):
    kind: str = ""


class ListMeta(Model, frozen=True):
    resource_version: str
    token: str = msgspec.field(default="", name="continue")


class _Page(Model, Generic[R], frozen=True):
    metadata: ListMeta
    items: list[R] | None


@dataclass
class Listed(Generic[T]):
    """Holds the result of a list request."""

    items: dict[str, T] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """What is wrong with each malformed object."""
    version: str = ""


def status_error(body: bytes | msgspec.Raw, code: int = 0, retry_after: str = "") -> ApiError:
    """The error for a Status object, or for whatever a proxy sent in its place."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except ValueError:
        status = _Status(message=bytes(body).decode(errors="replace").strip())
    code = code or status.code
    delay = int(retry_after) if retry_after.isdecimal() else status.details.retry_after_seconds
    message = f"{code}{_PHRASES.get(code, '')}: {status.message[:1000]}".removesuffix(": ")
    return ApiError(message, code, min(delay, _LONGEST_RETRY_AFTER), status.reason, status.details)


def decode(resource: Resource[T], raw: bytes | msgspec.Raw) -> tuple[T, str | None]:
    try:
        return resource.decode(raw)
    except ValueError as error:
        raise ApiError(f"the answer is not a {resource.kind}: {error}") from None


def _decode_page(body: bytes, resource: Resource[T]) -> tuple[ListMeta, list[tuple[T, str | None]]]:
    """Decode it in one pass. That fails if an object is malformed, and then each is read alone."""
    if not resource.quick_decode:
        with contextlib.suppress(ValueError, RecursionError):
            whole = msgspec.json.decode(body, type=_Page[resource.type])  # type: ignore[name-defined]
            return whole.metadata, [(resource.kept(obj), None) for obj in whole.items or ()]
    try:
        page = decode_json(body, _Page[msgspec.Raw])
    except ValueError as error:
        raise ApiError(f"the answer is not a whole list: {error}") from None
    return page.metadata, [decode(resource, raw) for raw in page.items or ()]


def _take_in(body: bytes, resource: Resource[T], listed: Listed[T]) -> str:
    """Add one page's objects to `listed`, and return the token for the next page."""
    meta, objects = _decode_page(body, resource)
    for obj, problem in objects:
        listed.items[obj.metadata.key] = obj
        if problem:
            listed.problems[obj.metadata.key] = problem
    listed.version = meta.resource_version
    return meta.token


class Api:
    """Reads and writes objects. Every method raises `ApiError`.

    Updates and deletes are conditional on the version of the object given.
    """

    page_size = PAGE_SIZE

    def __init__(self, transport: Transport, clock: Callable[[], float] = time.time) -> None:
        self._transport = transport
        self._clock = ServerClock(clock)

    def now(self) -> float:
        """The API server's Unix time, to about a second. Before its first answer, the local one."""
        return self._clock.now()

    async def get(self, resource: Resource[T], name: str) -> T | None:
        try:
            return decode(resource, await self.read(resource.path(name)))[0]
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def list(
        self, resource: Resource[T], selector: Mapping[str, str] | None = None, accept: str = JSON
    ) -> Listed[T]:
        listed, params = Listed[T](), {**(selector or {}), "limit": str(self.page_size)}
        while token := _take_in(await self.read(resource.path(), params, accept), resource, listed):
            params = params | {"continue": token}
        return listed

    async def create(self, resource: Resource[T], obj: T) -> T:
        return await self._write("POST", resource, obj)

    async def update(self, resource: Resource[T], obj: T) -> T:
        return await self._write("PUT", resource, obj, obj.metadata.name)

    async def update_status(self, resource: Resource[T], obj: T) -> T:
        return await self._write("PUT", resource, obj, obj.metadata.name, "status")

    async def patch(self, resource: Resource[T], name: str, patch: dict[str, Any]) -> T:
        """Apply a JSON merge patch, in which None removes a key. It never creates the object.

        A `metadata.uid` in the patch is a precondition: with another uid the error is `outdated`.
        """
        return await self._patch(resource, patch, MERGE_PATCH, name)

    async def patch_status(self, resource: Resource[T], name: str, patch: dict[str, Any]) -> T:
        """Patch the status of a built-in kind, and merge its conditions by their type."""
        return await self._patch(resource, patch, STRATEGIC_MERGE_PATCH, name, "status")

    async def _patch(
        self, resource: Resource[T], patch: dict[str, Any], kind: str, name: str, *part: str
    ) -> T:
        try:
            body = await self.exchange(
                "PATCH", resource.path(name, *part), {}, patch, patch_type=kind
            )
        except ApiError as error:
            # The server takes the old uid for an attempt to change an immutable field.
            if any(cause.field == "metadata.uid" for cause in error.details.causes):
                raise ApiError(f"{resource.kind} {name} has been replaced", 409) from error
            raise
        return decode(resource, body)[0]

    async def delete(self, resource: Resource[T], obj: T) -> T | None:
        """Returns the object if the server answers with it, as it does for one with finalizers."""
        meta = obj.metadata
        options = {"preconditions": {"uid": meta.uid, "resourceVersion": meta.resource_version}}
        body = await self.exchange("DELETE", resource.path(meta.name), {}, options)
        with contextlib.suppress(ValueError):
            if decode_json(body, _Kind).kind == "Status":
                return None
        return decode(resource, body)[0]

    async def read(
        self, path: str, params: Mapping[str, str] | None = None, accept: str = JSON
    ) -> bytes:
        """Send a GET, and wait out any 429. Writes do not wait, as they need a fresh decision."""
        for _ in range(_THROTTLED_RETRIES):
            try:
                return await self.exchange("GET", path, params or {}, accept=accept)
            except ApiError as error:
                if error.status != 429:
                    raise
                await asyncio.sleep(error.retry_after or 1.0)
        return await self.exchange("GET", path, params or {}, accept=accept)

    async def watch(
        self,
        path: str,
        params: Mapping[str, str],
        deadline: float,
        on_open: Callable[[], None],
        on_line: Callable[[bytes], None],
    ) -> None:
        """Pass on whole lines until the stream ends. A last, unfinished line is dropped."""

        async def follow(response: Response) -> None:
            on_open()
            rest = b""
            async for chunk in response.chunks:
                rest = _pass_lines(rest + chunk, on_line)
                del chunk  # The next one may be minutes away.

        await self._request(Request("GET", path, params), deadline, follow)

    async def _write(self, method: str, resource: Resource[T], obj: T, *path: str) -> T:
        body = await self.exchange(method, resource.path(*path), {}, resource.to_dict(obj))
        return decode(resource, body)[0]

    async def exchange(
        self,
        method: str,
        path: str,
        params: Mapping[str, str],
        body: object = None,
        accept: str = JSON,
        patch_type: str = MERGE_PATCH,
    ) -> bytes:
        """One request of any kind, and the body of its answer."""
        encoded = None if body is None else msgspec.json.encode(body)
        params = {**params, "timeout": f"{_SERVER_TIMEOUT}s"}
        content_type = patch_type if method == "PATCH" else JSON
        request = Request(method, path, params, encoded, accept, content_type)
        return await self._request(request, REQUEST_TIMEOUT, _whole)

    async def _request(
        self, request: Request, deadline: float, read: Callable[[Response], Awaitable[R]]
    ) -> R:
        sent = monotonic()
        try:
            async with asyncio.timeout_at(sent + deadline), self._transport.send(request) as answer:
                self._clock.observe(answer.date, sent)
                if answer.status >= 300:
                    body = await _whole(answer)
                    raise status_error(body, answer.status, answer.retry_after or "")
                return await read(answer)
        except TimeoutError:
            raise ApiError("the API server did not answer in time") from None


def _pass_lines(data: bytes, on_line: Callable[[bytes], None]) -> bytes:
    """Pass on the whole lines, and return the rest."""
    # Only the newline byte ends a line; U+0085 and its kin are data.
    *lines, rest = data.split(b"\n")
    for line in lines:
        if line.strip():
            on_line(line)
    if len(rest) > _LONGEST_LINE:
        raise ApiError(f"a watch event is longer than {_LONGEST_LINE} bytes")
    return rest


async def _whole(response: Response) -> bytes:
    body = io.BytesIO()
    async for chunk in response.chunks:
        body.write(chunk)
    return body.getvalue()

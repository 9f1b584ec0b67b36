"""The interface to an API server, real or simulated: requests, responses and errors."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import msgspec

from superpod.api.meta import Model

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH = "application/strategic-merge-patch+json"


class StatusCause(Model, frozen=True):
    reason: str = ""
    field: str = ""


class StatusDetails(Model, frozen=True):
    """Names the object that a Status is about, and the causes of the failure."""

    kind: str = ""
    name: str = ""
    causes: tuple[StatusCause, ...] = ()
    retry_after_seconds: int = 0


_NO_DETAILS = StatusDetails()


class ApiError(Exception):
    """A failed request. `status` is the HTTP status, or 0 if no usable answer arrived.

    `reason` and `details` come from the server's Status object. Decide by these, never by the text.
    """

    def __init__(
        self,
        message: str,
        status: int = 0,
        retry_after: float = 0.0,
        reason: str = "",
        details: StatusDetails = _NO_DETAILS,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.reason = reason
        self.details = details

    @property
    def denied(self) -> bool:
        """Validation, authorization or admission has turned the request down."""
        return self.status in (400, 403, 413, 422)

    @property
    def namespace_is_gone(self) -> bool:
        """The request's namespace does not exist, or is being deleted."""
        terminating = any(cause.reason == "NamespaceTerminating" for cause in self.details.causes)
        return terminating or (self.status, self.details.kind) == (404, "namespaces")

    @property
    def outdated(self) -> bool:
        """The object is not as the writer thought: changed, gone or already there."""
        return self.status in (404, 409)

    @property
    def refused(self) -> bool:
        """The server certainly changed nothing."""
        return 400 <= self.status < 500


class DroppedError(ApiError):
    """The peer closed the connection before its answer was complete."""


class Request(msgspec.Struct, frozen=True):
    method: str
    path: str
    params: Mapping[str, str] = {}
    body: bytes | None = None
    accept: str = JSON
    content_type: str = JSON


class Response(msgspec.Struct, frozen=True):
    status: int
    chunks: AsyncIterator[bytes]
    retry_after: str | None = None
    date: str | None = None
    """The `Date` header."""


class Transport(Protocol):
    def send(self, request: Request) -> AbstractAsyncContextManager[Response]:
        """Raises `ApiError` for a failed connection. Deadlines are the caller's."""

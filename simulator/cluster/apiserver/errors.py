"""Defines the API server's refusals, which it sends as Status objects."""

import msgspec


class StatusError(Exception):
    def __init__(
        self, code: int, reason: str, message: str, details: dict[str, object] | None = None
    ) -> None:
        super().__init__(message)
        self.details = details or {}
        self.code = code
        self.reason = reason

    @property
    def body(self) -> bytes:
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": str(self)}
        return msgspec.json.encode(
            status | {"reason": self.reason, "code": self.code, "details": self.details}
        )


def invalid(message: str) -> StatusError:
    return StatusError(422, "Invalid", message)


def conflict(message: str) -> StatusError:
    return StatusError(409, "Conflict", message)


def not_found(message: str) -> StatusError:
    return StatusError(404, "NotFound", message)


def expired(message: str) -> StatusError:
    return StatusError(410, "Expired", message)

"""Defines the ways in which a UBS Engine call fails."""

from enum import IntEnum


class Status(IntEnum):
    """Lists the known error statuses of a reply."""

    BUSY = 20
    PERMISSION_DENIED = 30
    NOT_SUPPORTED = 41
    NOT_READY = 50
    INTERNAL = 1005
    UNKNOWN_SLOT = 1027
    NODE_FAULT = 1028
    EMPTY_REQUEST = 10001
    REPLY_TOO_LARGE = 10003
    CANNOT_PACK = 10014
    SHORT_REQUEST = 10015
    MASTER_GONE = 10205
    MASTER_SILENT = 10208


_MEANINGS: dict[int, str] = {
    Status.BUSY: "too many requests in progress",
    Status.PERMISSION_DENIED: "permission denied; run as root or as the host's ubse user",
    Status.NOT_SUPPORTED: "the hardware lacks this feature",
    Status.NOT_READY: "the daemon is starting, has no master or does not know this call",
    Status.INTERNAL: "internal error, such as a change of master",
    Status.UNKNOWN_SLOT: "the slot is not known, or the master cannot be reached",
    Status.NODE_FAULT: "the node is faulty or about to be taken down",
    Status.EMPTY_REQUEST: "the request had no body",
    Status.REPLY_TOO_LARGE: "the reply would exceed 10 MiB",
    Status.CANNOT_PACK: "the daemon could not pack its reply",
    Status.SHORT_REQUEST: "the request was too short",
    Status.MASTER_GONE: "the master's daemon has exited",
    Status.MASTER_SILENT: "the master did not answer",
}


class UbseError(Exception):
    """A call has failed. `reason` is one CamelCase word for the kind of failure."""

    reason = "Failed"


class UbseUnreachableError(UbseError):
    """The socket could not be opened, or the connection broke."""

    reason = "Unreachable"


class UbseTimeoutError(UbseError):
    """No whole reply arrived in time."""

    reason = "Timeout"


class UbseProtocolError(UbseError):
    """The reply was short, oversized or otherwise not what the call returns."""

    reason = "BrokenReply"


class UbseStatusError(UbseError):
    """The daemon answered with an error status."""

    def __init__(self, status: int) -> None:
        meaning = _MEANINGS.get(status, "internal error" if status >= 10000 else "unknown status")
        super().__init__(f"UBS Engine answered status {status}: {meaning}")
        self.status = status
        known = Status(status).name if status in _MEANINGS else "ERROR_STATUS"
        self.reason = known.title().replace("_", "")


def status_of(error: UbseError) -> int | None:
    """Give the daemon's status, or None if the call failed in another way."""
    return error.status if isinstance(error, UbseStatusError) else None

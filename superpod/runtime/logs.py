"""Sets up logging, which writes one line for each event to stderr."""

import logging
import sys
import time
from typing import TextIO

from superpod.output.text import one_line
from superpod.runtime.environment import monotonic

_REPEAT_AFTER = 300.0


def first_cause(error: BaseException) -> BaseException:
    """Return the first real error in an exception group, however deeply it is nested."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


class _OneLineFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        text = one_line(super().format(record))
        return f"{moment}.{int(record.msecs):03}Z {record.levelname} {text}"


def configure(level: str, stream: TextIO | None = None) -> None:
    handler = logging.StreamHandler(stream or sys.stderr)
    handler.setFormatter(_OneLineFormatter())
    # Libraries keep to warnings: httpx would log every request.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("superpod").setLevel(level.upper())
    logging.captureWarnings(True)


class FailureLog:
    """Logs a lasting failure when it starts, changes or ends, and every five minutes between."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._logged: dict[str, tuple[str, float]] = {}

    def report(self, activity: str, cause: object) -> None:
        last_cause, at = self._logged.get(activity, (None, 0.0))
        if str(cause) != last_cause or monotonic() >= at + _REPEAT_AFTER:
            self._logged[activity] = str(cause), monotonic()
            self._log.warning("%s failed and will be retried: %s", activity, cause)

    def clear(self, activity: str) -> None:
        if self._logged.pop(activity, None):
            self._log.info("%s works again", activity)

    def forget(self, activity: str) -> None:
        self._logged.pop(activity, None)

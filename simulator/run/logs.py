"""Captures the daemons' own log lines, with virtual times and the names of their processes."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from simulator.cluster.processes import name_process
from simulator.invariants.journal import now


class _Handler(logging.Handler):
    def __init__(self, on_line: Callable[[float, str], None]) -> None:
        super().__init__()
        self._on_line = on_line
        self.addFilter(name_process)

    def emit(self, record: logging.LogRecord) -> None:
        self._on_line(now(), record.getMessage())


@contextlib.contextmanager
def daemon_logs(on_line: Callable[[float, str], None] | None) -> Iterator[None]:
    """Pass each log line to `on_line`. If that is None, the lines are not even formatted."""
    logger = logging.getLogger("superpod")
    level, handler = logger.level, _Handler(on_line) if on_line else logging.NullHandler()
    logger.setLevel(logging.INFO if on_line else logging.CRITICAL)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)

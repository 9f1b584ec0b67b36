"""Estimates the API server's clock from the `Date` headers of its answers."""

import asyncio
import functools
from collections.abc import Callable
from datetime import UTC
from email.utils import parsedate_to_datetime


class ServerClock:
    """Starts from the local time, and moves only as far as an answer proves it wrong.

    From the first dated answer on it runs on the event loop's clock, so a step of the local wall
    clock changes nothing.
    """

    def __init__(self, local: Callable[[], float]) -> None:
        self._source = local
        self._offset: float | None = None

    def now(self) -> float:
        return self._source() + (self._offset or 0.0)

    def observe(self, date: str | None, sent: float) -> None:
        """Take in the header of an answer that has just arrived. `sent` is the loop's time."""
        if not date or (second := _parse(date)) is None:
            return
        monotonic = asyncio.get_running_loop().time
        received = monotonic()
        offset = self._source() - received if self._offset is None else self._offset
        # The server wrote the header between our sending and our receiving, and rounded it down.
        self._offset = min(max(offset, second - received), second + 1 - sent)
        self._source = monotonic


@functools.lru_cache(maxsize=4)
def _parse(date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None

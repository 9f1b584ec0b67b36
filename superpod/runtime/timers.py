"""Keeps one timer for each key."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

# A timer fires a little late. If rounding made it early, its callback would find nothing due.
_MARGIN = 0.001


class Timers(Generic[K]):
    def __init__(self, on_due: Callable[[K], None]) -> None:
        self._on_due = on_due
        self._handles: dict[K, asyncio.TimerHandle] = {}

    def set(self, key: K, delay: float | None) -> None:
        """Replace the key's timer. None only cancels it."""
        if handle := self._handles.pop(key, None):
            handle.cancel()
        if delay is not None:
            loop = asyncio.get_running_loop()
            self._handles[key] = loop.call_later(max(0.0, delay) + _MARGIN, self._fire, key)

    def cancel_all(self) -> None:
        for key in list(self._handles):
            self.set(key, None)

    def _fire(self, key: K) -> None:
        del self._handles[key]
        self._on_due(key)

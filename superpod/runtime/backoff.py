"""Computes growing delays between attempts."""

from random import Random


class Backoff:
    """Doubles a delay up to a limit. Jitter keeps thousands of agents from retrying in step."""

    def __init__(self, random: Random, limit: float, first: float = 0.25) -> None:
        self._random = random
        self._limit = limit
        self._first = self._next = min(first, limit)

    def next(self, at_least: float = 0.0) -> float:
        delay, self._next = self._next, min(self._next * 2, self._limit)
        return max(at_least, delay * self._random.uniform(0.5, 1.0))

    def reset(self) -> None:
        self._next = self._first

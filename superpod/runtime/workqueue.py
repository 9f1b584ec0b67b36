"""Queues keys for a pool of workers."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    """Holds a key once, hands it to one worker at a time, and serves urgent keys first."""

    def __init__(self, turns: int, longest_turn: float) -> None:
        """Let workers hold `turns` keys at a time, of which at most half are routine ones.

        A key that has been held for more than `longest_turn` seconds no longer counts.
        """
        self._turns = asyncio.Semaphore(turns)
        self._free_routine_turns = max(1, turns // 2)
        self._longest_turn = longest_turn
        self._urgent: dict[K, None] = {}
        self._routine: dict[K, None] = {}
        self._taken: set[K] = set()
        self._changed = asyncio.Event()
        self._hold: asyncio.TimerHandle | None = None

    @property
    def has_urgent(self) -> bool:
        return any(key not in self._taken for key in self._urgent)

    def add(self, key: K, *, urgent: bool = True) -> None:
        if urgent:
            self._routine.pop(key, None)
            self._urgent[key] = None
        elif key not in self._urgent:
            self._routine[key] = None
        self._changed.set()

    def hold_routine(self, seconds: float) -> None:
        """Hand out only urgent keys for this long from now."""
        if self._hold:
            self._hold.cancel()
        self._hold = asyncio.get_running_loop().call_later(seconds, self._end_hold)

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[K]:
        with contextlib.ExitStack() as turn:
            await self._turns.acquire()
            turn.callback(self._turns.release)
            while (key := self._pop(turn)) is None:
                self._changed.clear()
                await self._changed.wait()
            self._taken.add(key)
            turn.callback(
                asyncio.get_running_loop().call_later(self._longest_turn, turn.close).cancel
            )
            try:
                yield key
            finally:
                self._taken.remove(key)
                if key in self._urgent or key in self._routine:
                    self._changed.set()

    def _end_hold(self) -> None:
        self._hold = None
        self._changed.set()

    def _end_routine_turn(self) -> None:
        self._free_routine_turns += 1
        self._changed.set()

    def _pop(self, turn: contextlib.ExitStack) -> K | None:
        key = self._pop_from(self._urgent)
        if key is None and self._free_routine_turns and not self._hold:
            key = self._pop_from(self._routine)
            if key is not None:
                self._free_routine_turns -= 1
                turn.callback(self._end_routine_turn)
        return key

    def _pop_from(self, waiting: dict[K, None]) -> K | None:
        for key in waiting:
            if key not in self._taken:
                del waiting[key]
                return key
        return None

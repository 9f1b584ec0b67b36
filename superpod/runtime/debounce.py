"""Gathers a burst of events into one."""

import asyncio


class Debouncer:
    """Wakes its waiter a fixed time after the first event of a burst.

    Later events do not extend that window, because a cluster is never quiet.
    """

    def __init__(self, window: float) -> None:
        self._window = window
        self._timer: asyncio.TimerHandle | None = None
        self._closed = asyncio.Event()

    def trigger(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self._window, self.close_now)

    def close_now(self) -> None:
        self._closed.set()

    async def wait(self) -> None:
        await self._closed.wait()
        self._closed.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None

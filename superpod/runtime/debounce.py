"""Gathering a burst of events into one."""

import asyncio


class Debouncer:
    """The first event opens the window. Later ones do not extend it: a cluster is never quiet."""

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

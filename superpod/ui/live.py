"""Works out the picture when a browser asks for it, and only if the cluster has changed."""

import asyncio
import logging
import math
import time

from superpod.runtime.environment import monotonic
from superpod.ui.picture import Picture, Tags, picture
from superpod.ui.watch import Watch

log = logging.getLogger(__name__)

# A pause of this many times its CPU time follows each picture. That bounds our share of a core.
_REST = 3.0
# A request waits this long for a new picture, and then takes the last one if that is recent.
_PATIENCE = 0.25
_RECENT = 20.0


class Live:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._tags = Tags()
        self._picture: Picture | None = None
        self._revision = -1
        self._right_at = -math.inf
        """This is when the picture was last known to be up to date."""
        self._rest_until = -math.inf
        self._work: asyncio.Task[None] | None = None

    async def picture(self) -> Picture | None:
        """None means that the cluster has not been read yet."""
        if self._revision == self._watch.revision:
            self._right_at = monotonic()
        elif self._work is None and monotonic() >= self._rest_until:
            self._work = asyncio.create_task(self._refresh())
        if work := self._work:
            recent = self._picture and monotonic() < self._right_at + _RECENT
            if (await asyncio.wait([work], timeout=_PATIENCE if recent else None))[0]:
                work.result()
        return self._picture

    async def _refresh(self) -> None:
        started, used, revision = monotonic(), time.process_time(), self._watch.revision
        try:
            if snapshot := self._watch.snapshot():
                # In a thread, so that the watches and the other requests go on meanwhile.
                self._picture = await asyncio.to_thread(picture, *snapshot, self._tags)
                log.debug("the picture took %.3fs", monotonic() - started)
            self._revision, self._right_at = revision, started
        finally:
            self._work = None
            self._rest_until = monotonic() + _REST * (time.process_time() - used)

"""When a Job that could be larger has waited long enough."""

from collections.abc import Sequence

from superpod.elastic.jobs.sizes import Size

_MOST_DOUBLINGS = 3
# A scale-in within this many delays of a scale-out shows that the capacity was not steady.
_RELAPSE_WITHIN = 4


class Stabilization:
    """Of one Job, across its replacements."""

    def __init__(self, delay: float) -> None:
        self._base = delay
        self._doublings = 0
        self._grew_at: float | None = None
        self._fits_since: dict[Size, float] = {}

    @property
    def delay(self) -> float:
        return self._base * (1 << self._doublings)

    def start_again(self) -> None:
        self._fits_since.clear()

    def resized(self, now: float, *, grew: bool) -> None:
        if not grew and self._grew_at is not None:
            relapse = now < self._grew_at + _RELAPSE_WITHIN * self.delay
            self._doublings = min(self._doublings + 1, _MOST_DOUBLINGS) if relapse else 0
        self._grew_at = now if grew else None
        self.start_again()

    def soonest(self, fitting: Sequence[Size], now: float) -> tuple[float, Size] | None:
        """Given the larger sizes that fit now, largest first: when to grow, and to which.

        A smaller size waits twice as long while a larger one fits, to save a restart.
        """
        self._fits_since = {size: self._fits_since.get(size, now) for size in fitting}
        due = [
            (max(now, since + self.delay * (1 if size == fitting[0] else 2)), size)
            for size, since in self._fits_since.items()
        ]
        return min(due, key=lambda item: item[0], default=None)

"""The time for which capacity must be steady before a Job grows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from superpod.elastic.jobs.sizes import Size

_MOST_DOUBLINGS = 3
# A scale-in within this many delays of a scale-out shows that the capacity was not steady.
_RELAPSE_WITHIN = 4


@dataclass(frozen=True)
class Stabilization:
    """Tracks how long capacity has been steady for one Job, across its replacements."""

    base_delay: float
    doublings: int = 0
    grew_at: float | None = None
    fits_since: Mapping[Size, float] = field(default_factory=dict)
    """For each larger size that fits, the time since which it has. The largest comes first."""
    hit_since: float | None = None
    """Since when a pod has stayed on a fault, although there is a spare node for it."""
    yielding_since: float | None = None
    """Since when its rescue has left free room to gangs that seem about to start."""
    was_held: bool = False
    """Whether a rescue was held back for waiting gangs, and the Job has not worked since."""

    @property
    def delay(self) -> float:
        return self.base_delay * (1 << self.doublings)

    def restarted(self) -> Self:
        return replace(self, fits_since={})

    def after_resize(self, now: float, *, grew: bool) -> Self:
        """Start again, with a longer delay if the Job had to shrink soon after it grew."""
        doublings = self.doublings
        if not grew and self.grew_at is not None:
            relapse = now < self.grew_at + _RELAPSE_WITHIN * self.delay
            doublings = min(doublings + 1, _MOST_DOUBLINGS) if relapse else 0
        return type(self)(self.base_delay, doublings, now if grew else None)

    def with_fitting(self, sizes: Sequence[Size], now: float) -> Self:
        """Take in the larger sizes that fit now, which are given largest first."""
        return replace(self, fits_since={size: self.fits_since.get(size, now) for size in sizes})

    def next_growth(self, now: float) -> tuple[float, Size] | None:
        """Tell when the Job may grow, and to which size.

        A smaller size waits twice as long while a larger one fits, to save a restart.
        """
        due = [
            (max(now, since + self.delay * (2 if rank else 1)), size)
            for rank, (size, since) in enumerate(self.fits_since.items())
        ]
        return min(due, key=lambda item: item[0], default=None)

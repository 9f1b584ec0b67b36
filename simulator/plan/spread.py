"""Sums up one figure over several seeds."""

import math
import statistics
from collections.abc import Sequence
from typing import Self

import msgspec

# These are the 97.5% quantiles of Student's t, from one degree of freedom on.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)


class Spread(msgspec.Struct, frozen=True):
    mean: float
    deviation: float | None
    """This is the standard deviation between the seeds. A single seed has none."""
    min: float
    max: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        deviation = round(statistics.stdev(values), 3) if values[1:] else None
        mean, least, most = (round(f(values), 3) for f in (statistics.fmean, min, max))
        return cls(mean, deviation, least, most)


class Difference(msgspec.Struct, frozen=True):
    """Compares two policies seed by seed, which cancels the luck that they share."""

    mean: float
    margin: float | None
    """The 95% confidence interval reaches this far to either side. A single seed has none."""

    @classmethod
    def of(cls, before: Sequence[float], after: Sequence[float]) -> Self:
        spread = Spread.of([new - old for old, new in zip(before, after, strict=True)])
        if spread.deviation is None:
            return cls(spread.mean, None)
        freedom = len(before) - 1
        t = _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.37 / freedom + 3.1 / freedom**2
        return cls(spread.mean, round(t * spread.deviation / math.sqrt(len(before)), 3))

    @property
    def sign(self) -> int:
        """Give the direction of the difference, or 0 if luck could explain it."""
        clear = self.margin is not None and abs(self.mean) > self.margin
        return int(math.copysign(1, self.mean)) if clear else 0

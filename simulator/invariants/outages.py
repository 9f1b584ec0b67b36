"""Tracks the outages of the control plane, which excuse a controller that acts late."""

import math
from collections.abc import Callable

from simulator.scenario.setup import Setup
from superpod.runtime.environment import monotonic

# This allows for a hanging request (25 s), the longest backoff (30 s) and a new leader (20 s).
_RETRIES = 80.0


class Outages:
    def __init__(self, setup: Setup) -> None:
        nodes = sum(len(nodes) for *_, nodes in setup.domains())
        self.reaction = setup.controller.debounce + 2 + nodes / 200
        """Without an outage, the controller may take this many seconds to act on a change."""
        self.recovery = setup.controller.watch_timeout + _RETRIES
        """After an outage, the controller may take this many seconds to recover."""
        self._periods: list[list[float]] = []

    def begin(self) -> Callable[[], None]:
        """Start an outage, and return the function that ends it."""
        period = [monotonic(), math.inf]
        self._periods.append(period)

        def end() -> None:
            period[1] = monotonic()

        return end

    @property
    def last_end(self) -> float:
        return max((end for _, end in self._periods), default=0.0)

    @property
    def ongoing(self) -> bool:
        return math.isinf(self.last_end)

    def horizon(self, at: float) -> float:
        """Return the time up to which the controller must have acted on everything, as of `at`."""
        horizon = at - self.reaction
        for start, end in reversed(self._periods):
            if start <= at and end + self.recovery >= horizon:
                horizon = min(horizon, start - self.reaction)
        return horizon

    def quiet_since(self, since: float) -> bool:
        return self.last_end + self.recovery < since

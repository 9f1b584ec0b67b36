"""When the controller has an excuse for acting late, or on an old view."""

import math
from collections.abc import Callable

from simulator.scenario.setup import Setup
from superpod.runtime.environment import monotonic

# A hanging request (25 s), then the longest backoff (30 s), then a change of leader (20 s).
_RETRIES = 80.0


class Outages:
    def __init__(self, setup: Setup) -> None:
        nodes = sum(len(nodes) for *_, nodes in setup.domains())
        self.reaction = setup.controller.debounce + 2 + nodes / 200
        """How long an undisturbed controller may take to act on a change."""
        self.recovery = setup.controller.watch_timeout + _RETRIES
        """How long it may take to become undisturbed after a fault."""
        self._periods: list[list[float]] = []

    def begin(self) -> Callable[[], None]:
        """Returns the function that ends it."""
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
        """By then, the controller has acted on everything that happened before this time."""
        horizon = at - self.reaction
        for start, end in reversed(self._periods):
            if start <= at and end + self.recovery >= horizon:
                horizon = min(horizon, start - self.reaction)
        return horizon

    def quiet_since(self, since: float) -> bool:
        return self.last_end + self.recovery < since

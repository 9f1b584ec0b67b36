"""Follows one Job's work through checkpoints and restarts. Times are whole milliseconds."""

from collections import Counter
from typing import NamedTuple

from simulator.plan.draws import Arrival
from simulator.plan.uses import FULL_SPEED, Use
from simulator.scenario.planning import TrainingSpec


def millis(seconds: float) -> int:
    return round(seconds * 1000)


class Holding(NamedTuple):
    """Describes what a Job has at one moment, and what it can do with it."""

    npus: int = 0
    use: Use = "waiting"
    """For a Job that runs, this is `useful` or else what slows it down."""
    speed: int | None = None
    """This is None unless the Job runs."""
    hit: bool = False


class Period(NamedTuple):
    start: int
    end: int
    use: Use
    npus: int


class Progress:
    def __init__(self, arrival: Arrival, spec: TrainingSpec) -> None:
        self.arrival = arrival
        self.npus = arrival.spec.replicas * arrival.spec.npus
        self.holding = Holding()
        self.periods: list[Period] = []
        self.started: int | None = None
        self.finished: int | None = None
        self.restarts = self.resizes = 0
        self._spec = spec
        self._size = self.npus
        self._work = arrival.run_time and millis(arrival.run_time) * self.npus * FULL_SPEED
        self._now = millis(arrival.at)
        self._spent = Counter[Use]()
        self._unsaved = self._saved_at = self._works_from = 0

    @property
    def spent(self) -> Counter[Use]:
        """Tell what its NPUs' time has gone to. Work that is not lost so far counts as useful."""
        return self._spent + Counter[Use]({"useful": self._unsaved})

    @property
    def finishes_at(self) -> int | None:
        """Tell when its work is done, if nothing changes."""
        if not (self._work and (rate := self.holding.npus * (self.holding.speed or 0))):
            return None
        left = self._work - self._spent["useful"] - self._unsaved
        return max(self._now, self._works_from) - (-left // rate)

    def change(self, now: int, holding: Holding) -> None:
        self.advance(now)
        before, self.holding = self.holding, holding
        if before.speed is None and holding.speed is not None:
            restarted = self.started is not None
            self.started = self.started if restarted else now
            self.restarts += restarted
            self.resizes += holding.npus != self._size
            self._size = holding.npus
            self._works_from = self._saved_at = now + restarted * millis(self._spec.restart_cost)
        elif before.speed is not None and holding.speed is None:
            saves = self._spec.checkpoint_on_stop and before.speed and not holding.hit
            self._spent["useful" if saves else "lostWork"] += self._unsaved
            self._unsaved = 0
            if not saves:
                self._mark_lost()

    def advance(self, now: int) -> None:
        npus, use, speed, _ = self.holding
        if speed is None:
            self._spent[use] += self._pass(now, use) * npus * FULL_SPEED
            return
        restarting = self._pass(min(now, self._works_from), "restarts")
        self._spent["restarts"] += restarting * npus * FULL_SPEED
        length = self._pass(now, use)
        self._spent[use] += length * npus * (FULL_SPEED - speed)
        self._unsaved += length * npus * speed
        # A Job that hangs writes no checkpoint.
        since_checkpoint = (now - self._works_from) % millis(self._spec.checkpoint_interval)
        if speed and since_checkpoint < length:
            left = since_checkpoint * npus * speed
            self._spent["useful"] += self._unsaved - left
            self._unsaved, self._saved_at = left, now - since_checkpoint

    def _pass(self, until: int, use: Use) -> int:
        """Note a period that ends at this time, and return its length."""
        if until <= (start := self._now):
            return 0
        period, self._now = Period(start, until, use, self.holding.npus), until
        if self.periods and self.periods[-1][2:] == period[2:]:
            period = period._replace(start=self.periods.pop().start)
        self.periods.append(period)
        return until - start

    def _mark_lost(self) -> None:
        """Show the periods since the last checkpoint as lost, unless they made no progress."""
        lost: list[Period] = []
        while self.periods and self.periods[-1].end > self._saved_at:
            period = self.periods.pop()
            hung = period.use == "brokenFabric" and not self._spec.speed_on_broken_fabric
            start = max(period.start, self._saved_at)
            lost.append(period._replace(start=start, use=period.use if hung else "lostWork"))
            if period.start < start:
                self.periods.append(period._replace(end=start))
        self.periods += reversed(lost)

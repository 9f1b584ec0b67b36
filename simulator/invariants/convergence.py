"""Once faults stop, everything is right within a stated time, and then stays as it is."""

import asyncio
import itertools
import math

from simulator.invariants import metrics
from simulator.invariants.disturbances import Disturbances
from simulator.invariants.history import History
from simulator.invariants.truth import Truth
from simulator.run.journal import Journal, now
from simulator.run.recorder import Recorder
from simulator.scenario.model import Scenario
from simulator.world import World

_POLL = 30.0
_NAMED = 3
_LONGEST_QUIET = 1800.0
# An overdue UBS Engine request, and the exporter's longest gap between looks at its SuperPod.
_OVERDUE_REQUEST, _MEMBER_LOOKUP = 65.0, 660.0


class Convergence:
    def __init__(
        self,
        world: World,
        scenario: Scenario,
        recorder: Recorder,
        history: History,
        disturbances: Disturbances,
        journal: Journal,
    ) -> None:
        self._world = world
        self._recorder = recorder
        self._history = history
        self._disturbances = disturbances
        self._violate = journal.violate
        self._controller = controller = scenario.controller
        agent = scenario.agent
        # Each stage's slowest way, though the agent's and the controller's run side by side.
        reading = _OVERDUE_REQUEST + agent.topology_interval + agent.heartbeat + 2 * agent.interval
        reconnecting = max(agent.watch_timeout, controller.watch_timeout) - controller.watch_timeout
        waiting = max(reading, reconnecting + disturbances.recovery + agent.interval)
        self.limit = float(math.ceil(waiting + disturbances.reaction + controller.memory_interval))
        self.quiet = min(
            max(2 * controller.resync, agent.heartbeat + agent.interval), _LONGEST_QUIET
        )
        """How long there must be no write, before a run may end."""

    async def await_calm(self) -> float | None:
        """Returns the seconds from now until the last write, if all became right."""
        started = now()
        if self._may_be_holding():
            self.limit += self._controller.stale_after
        # A killed controller may stay down beyond the timeline's end.
        while math.isinf(self._disturbances.last_end):
            await asyncio.sleep(1)
        deadline = max(started, self._disturbances.last_end) + self.limit
        while True:
            last = max(started, self._recorder.last_write)
            if last > deadline:
                late = f"{last - started:.0f}s after the faults stopped"
                self._violate("quiet", f"the controller was still writing {late}")
                return None
            if (wait := last + self.quiet - now()) > 0.001:
                await asyncio.sleep(wait)
                continue
            problems = list(itertools.islice(self._truth().problems(), _NAMED))
            if not problems:
                await self._check_metrics(max(deadline, last + _MEMBER_LOOKUP))
                if self._recorder.last_write <= last:
                    return round(last - started, 3)
            elif now() >= deadline:
                self._violate("converges", "; ".join(problems))
                return None
            await asyncio.sleep(_POLL)

    def _truth(self) -> Truth:
        return Truth(self._world, self._history)

    def _may_be_holding(self) -> bool:
        """Whether being right involves waiting for a report to go stale, or for a hold to end."""
        return any(
            not server.powered
            or not (
                self._history.labels[name].latest or (server.reported_id and not server.domain.ai)
            )
            for name, server in self._world.fabric.servers.items()
        )

    async def _check_metrics(self, deadline: float) -> None:
        fabric, truth = self._world.fabric, self._truth()

        async def problems(node: str) -> list[str]:
            if f"exporter/{node}" not in self._world.processes:
                return []
            samples = await self._world.scrape(f"exporter/{node}")
            hardware, places = self._world.hardware, truth.places
            # A daemon need not list the slot of a server that was plugged in after it started.
            fellows = [] if self._history.recabled else truth.members.get(places.get(node, ""), [])
            return list(metrics.problems(samples, fabric.servers[node], hardware, places, fellows))

        while found := [*itertools.chain(*await asyncio.gather(*map(problems, fabric.servers)))]:
            if now() >= deadline:
                self._violate("metrics", "; ".join(found[:_NAMED]))
                return
            await asyncio.sleep(_POLL)

"""Checks `converges`, `quiet` and `metrics`.

Once the faults stop, everything must be right within a stated time, and then stay as it is.
"""

import asyncio
import itertools
import math

from simulator.cluster.in_memory import InMemoryCluster
from simulator.invariants import metrics
from simulator.invariants.history import History
from simulator.invariants.journal import Journal, now
from simulator.invariants.oracle import Oracle
from simulator.invariants.outages import Outages
from simulator.invariants.recorder import Recorder
from simulator.scenario.model import Scenario

_POLL = 30.0
_NAMED = 3
_LONGEST_QUIET = 1800.0
# A request to UBS Engine can hang for 65 s. An exporter rereads its SuperPod within 660 s.
_OVERDUE_REQUEST, _MEMBER_LOOKUP = 65.0, 660.0


class Convergence:
    def __init__(
        self,
        cluster: InMemoryCluster,
        scenario: Scenario,
        recorder: Recorder,
        history: History,
        outages: Outages,
        journal: Journal,
    ) -> None:
        self._cluster = cluster
        self._recorder = recorder
        self._history = history
        self._outages = outages
        self._violate = journal.violate
        self._controller = controller = scenario.controller
        agent = scenario.agent
        # The limit adds up each daemon's slowest path, although they run side by side.
        reading = _OVERDUE_REQUEST + agent.topology_interval + agent.heartbeat + 2 * agent.interval
        reconnecting = max(agent.watch_timeout, controller.watch_timeout) - controller.watch_timeout
        waiting = max(reading, reconnecting + outages.recovery + agent.interval)
        self.limit = float(math.ceil(waiting + outages.reaction + controller.memory_interval))
        self.quiet = min(
            max(2 * controller.resync, agent.heartbeat + agent.interval), _LONGEST_QUIET
        )
        """A run may end only after this many seconds without a write."""

    async def await_convergence(self) -> float | None:
        """Wait until all is right, and return the seconds that passed until the last write.

        If that does not happen in time, report a violation and return None.
        """
        started = now()
        if self._may_be_holding():
            self.limit += self._controller.stale_after
        # A killed controller may stay down beyond the timeline's end.
        while self._outages.ongoing:
            await asyncio.sleep(1)
        deadline = max(started, self._outages.last_end) + self.limit
        while True:
            last = max(started, self._recorder.last_write)
            if last > deadline:
                late = f"{last - started:.0f}s after the faults stopped"
                self._violate("quiet", f"the controller was still writing {late}")
                return None
            if (wait := last + self.quiet - now()) > 0.001:
                await asyncio.sleep(wait)
                continue
            problems = list(itertools.islice(self._oracle().problems(), _NAMED))
            if not problems:
                await self._check_metrics(max(deadline, last + _MEMBER_LOOKUP))
                if self._recorder.last_write <= last:
                    return round(last - started, 3)
            elif now() >= deadline:
                self._violate("converges", "; ".join(problems))
                return None
            await asyncio.sleep(_POLL)

    def _oracle(self) -> Oracle:
        return Oracle(self._cluster, self._history)

    def _may_be_holding(self) -> bool:
        """Tell whether the controller may be waiting for a report to go stale or a hold to end."""
        return any(
            not server.powered
            or not (
                self._history.labels[name].latest or (server.reported_id and not server.domain.ai)
            )
            for name, server in self._cluster.fabric.servers.items()
        )

    async def _check_metrics(self, deadline: float) -> None:
        fabric, oracle = self._cluster.fabric, self._oracle()

        async def problems(node: str) -> list[str]:
            if f"exporter/{node}" not in self._cluster.processes:
                return []
            samples = await self._cluster.scrape(f"exporter/{node}")
            hardware, places = self._cluster.hardware, oracle.places
            # A daemon need not list the slot of a server that was plugged in after it started.
            fellows = [] if self._history.recabled else oracle.members.get(places.get(node, ""), [])
            return list(metrics.problems(samples, fabric.servers[node], hardware, places, fellows))

        while found := [*itertools.chain(*await asyncio.gather(*map(problems, fabric.servers)))]:
            if now() >= deadline:
                self._violate("metrics", "; ".join(found[:_NAMED]))
                return
            await asyncio.sleep(_POLL)

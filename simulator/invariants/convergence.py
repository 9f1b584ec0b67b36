"""Checks `converges`, `taint-released`, `quiet` and `metrics`.

Once the faults stop, everything must be right within a stated time, and then stay as it is.
"""

import asyncio
import itertools
import math
from collections.abc import Iterator

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import quarantine_of
from simulator.invariants import metrics
from simulator.invariants.gangs import KnownFaults
from simulator.invariants.history import History
from simulator.invariants.journal import Journal, now
from simulator.invariants.node_marks import SettledMarks
from simulator.invariants.oracle import Oracle
from simulator.invariants.outages import Outages
from simulator.invariants.recorder import Recorder
from simulator.scenario.model import Scenario

_POLL = 30.0
_NAMED = 3
_MOST_DOUBLINGS = 5
_LONGEST_QUIET = 1800.0
# A request to UBS Engine can hang for 65 s. An exporter rereads its SuperPod within 660 s.
_OVERDUE_REQUEST, _MEMBER_LOOKUP = 65.0, 660.0


def quiet_time(scenario: Scenario) -> float:
    """A run may end only after this many seconds without a write."""
    agent, resync = scenario.agent, scenario.controller.resync
    return min(max(2 * resync, agent.heartbeat + agent.interval), _LONGEST_QUIET)


class Convergence:
    def __init__(
        self,
        cluster: InMemoryCluster,
        scenario: Scenario,
        recorder: Recorder,
        history: History,
        outages: Outages,
        known_faults: KnownFaults,
        journal: Journal,
    ) -> None:
        self._cluster = cluster
        self._recorder = recorder
        self._history = history
        self._outages = outages
        self._known_faults = known_faults
        self._violate = journal.violate
        self._controller = controller = scenario.controller
        agent = scenario.agent
        # The limit adds up each daemon's slowest path, although they run side by side.
        reading = _OVERDUE_REQUEST + agent.topology_interval + agent.heartbeat + 2 * agent.interval
        reconnecting = max(agent.watch_timeout, controller.watch_timeout) - controller.watch_timeout
        waiting = max(reading, reconnecting + outages.recovery + agent.interval)
        self.limit = float(math.ceil(waiting + outages.reaction + controller.memory_interval))
        self.quiet = quiet_time(scenario)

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
        without_quarantine = self.limit
        while True:
            self.limit = max(self.limit, without_quarantine + self._quarantine_time())
            deadline = max(started, self._outages.last_end) + self.limit
            last = max(started, self._recorder.last_write)
            if last > deadline:
                late = f"{last - started:.0f}s after the faults stopped"
                self._violate("quiet", f"the controller was still writing {late}")
                return None
            if (wait := last + self.quiet - now()) > 0.001:
                await asyncio.sleep(wait)
                continue
            invariant, problems = self._problems()
            if not problems:
                await self._check_metrics(max(deadline, last + _MEMBER_LOOKUP))
                if self._recorder.last_write <= last:
                    return round(last - started, 3)
            elif now() >= deadline:
                self._violate(invariant, "; ".join(problems))
                return None
            await asyncio.sleep(_POLL)

    def _problems(self) -> tuple[str, list[str]]:
        """Name the first invariant that the present state breaks, with some of the causes."""
        marks = SettledMarks(self._cluster.storage, self._cluster.fabric, self._history)
        for invariant, problems in (
            ("converges", self._oracle().problems()),
            ("taint-released", marks.needless_taints()),
            ("converges", marks.wrong_conditions()),
            ("converges", self._known_faults.exposed()),
            ("converges", self._waiting_entries()),
        ):
            if found := list(itertools.islice(problems, _NAMED)):
                return invariant, found
        return "", []

    def _entries(self) -> Iterator[Json]:
        superpods = self._cluster.storage.objects("superpods").values()
        return (entry for superpod in superpods for entry in quarantine_of(superpod).values())

    def _waiting_entries(self) -> Iterator[str]:
        waiting = (e for e in self._entries() if e["state"] in ("Pending", "Releasing"))
        return (f"the quarantine of {e['node']} is still {e['state']}" for e in waiting)

    def _quarantine_time(self) -> float:
        """Return how much the delays of quarantine may add, for the nodes that it has in hand.

        A release can make room for a taint that was held back, which can make another needless.
        """
        doublings = [min(entry.get("relapses", 0), _MOST_DOUBLINGS) for entry in self._entries()]
        if not doublings:
            return 0.0
        release: float = self._controller.release_delay * 2 ** max(doublings)
        held_back = any(change.state == "HeldBack" for change in self._recorder.quarantine)
        return self._controller.quarantine_delay + release * (2 if held_back else 1)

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

        while found := [*itertools.chain(*await self._cluster.on_each_server(problems))]:
            if now() >= deadline:
                self._violate("metrics", "; ".join(found[:_NAMED]))
                return
            await asyncio.sleep(_POLL)

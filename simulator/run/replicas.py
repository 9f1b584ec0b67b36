"""The controller's pods, as a Deployment keeps them running."""

import asyncio
import traceback
from collections.abc import Callable
from dataclasses import asdict, replace

from simulator.apiserver.server import ApiFault, is_client
from simulator.apiserver.storage import Change
from simulator.invariants.disturbances import Disturbances
from simulator.objects import MANAGED
from simulator.run.journal import Entry, Journal, now
from simulator.scenario.model import ControllerSpec
from simulator.stage import NoEffectError
from simulator.world import World
from superpod.controller.daemon import Controller
from superpod.controller.settings import ControllerSettings
from superpod.kube.lease import LeaseLostError
from superpod.runtime.logs import first_cause

_RESTART_DELAY = 5.0


class Replicas:
    def __init__(
        self, world: World, spec: ControllerSpec, journal: Journal, disturbances: Disturbances
    ) -> None:
        settings = asdict(spec)
        self._wanted = settings.pop("replicas")
        self.settings = ControllerSettings(**settings)
        self.on_linkage: Callable[[bool], None] = lambda _: None
        self._world = world
        self._journal = journal
        self._disturbances = disturbances
        self._kills: list[tuple[int, float]] = []
        """Writes still to wait for, and the time down."""
        self._starts: list[asyncio.TimerHandle] = []
        world.on_exit = self._exited
        world.storage.observers.append(self._changed)

    def start(self) -> None:
        for _ in range(self._wanted):
            self._start_after(0.0)

    def close(self) -> None:
        for start in self._starts:
            start.cancel()

    def set_linkage(self, *, enabled: bool) -> None:
        self.settings = replace(self.settings, hypernode_enabled=enabled)
        self.on_linkage(enabled)
        for name in self._running():
            self._world.signal(name)
            self._start_after(1.0)

    def kill(self, after_writes: int, down_for: float) -> None:
        if after_writes:
            self._kills.append((after_writes, down_for))
        else:
            self._kill(self._leader(), down_for)

    def disarm(self) -> None:
        for writes, _ in self._kills:
            self._note(f"no kill: the controller had {writes} more writes to go")
        self._kills.clear()

    def cut_leader_off(self) -> None:
        self._world.api.inject(ApiFault("unreachable", self._leader(), "leases"))
        self._disturbances.begin()()

    def _running(self) -> list[str]:
        return [name for name in self._world.processes if is_client(name, "controller")]

    def _leader(self) -> str:
        for name in self._running():
            daemon = self._world.processes[name].daemon
            if isinstance(daemon, Controller) and daemon.leading:
                return name
        raise NoEffectError("no controller is leading")

    def _changed(self, change: Change) -> None:
        if change.plural in MANAGED and change.actor in self._running():
            due = [down_for for writes, down_for in self._kills if writes == 1]
            self._kills = [(writes - 1, down_for) for writes, down_for in self._kills if writes > 1]
            if due:
                self._kill(change.actor, max(due))

    def _kill(self, name: str, down_for: float) -> None:
        self._world.signal(name, kill=True)
        self._journal.marks["crashes"] += 1
        self._note(f"{name} is killed")
        self._start_after(down_for)

    def _exited(self, name: str, error: BaseException) -> None:
        error = first_cause(error)
        if not isinstance(error, LeaseLostError):
            frame = traceback.extract_tb(error.__traceback__)[-1]
            self._journal.violate("no-crash", f"{name} crashed in {frame.name}: {error!r}")
        elif name in self._world.processes:
            self._world.signal(name)
            self._journal.marks["lostLeases"] += 1
            self._note(f"{name} has lost the Lease, and exits")
            self._start_after(_RESTART_DELAY)

    def _start_after(self, delay: float) -> None:
        back = self._disturbances.begin()

        def start() -> None:
            self._note(f"{self._world.start_controller(self.settings)} starts")
            back()

        self._starts.append(asyncio.get_running_loop().call_later(delay, start))

    def _note(self, text: str) -> None:
        self._journal.add(Entry(now(), "process", text))

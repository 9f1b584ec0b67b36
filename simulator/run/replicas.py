"""Keeps the replicas of a controller running as a Deployment does, and kills them on request."""

import asyncio
import traceback
from collections.abc import Callable, Collection
from dataclasses import asdict, replace

from simulator.cluster.apiserver.server import ApiFault, is_client
from simulator.cluster.objects import MANAGED
from simulator.cluster.processes import Processes
from simulator.cluster.training.garbage_collector import DEPENDENTS
from simulator.cluster.training.jobs import PLURALS
from simulator.invariants.journal import Entry, Journal, now
from simulator.invariants.outages import Outages
from simulator.scenario.setup import ControllerSpec, Setup
from simulator.scenario.target import NoEffectError
from superpod.api.config import QuarantineChoice, TierLabel
from superpod.controller.settings import ControllerSettings
from superpod.elastic.settings import ElasticSettings
from superpod.kube.lease import LeaseLostError
from superpod.kube.manager import Manager
from superpod.runtime.logs import first_cause

_RESTART_DELAY = 5.0
_WRITTEN_BY_ELASTIC = (*PLURALS, *DEPENDENTS, "elasticrecords")


def report_crash(journal: Journal, name: str, error: BaseException) -> None:
    if not isinstance(error := first_cause(error), LeaseLostError):
        frame = traceback.extract_tb(error.__traceback__)[-1]
        journal.violate("no-crash", f"{name} crashed in {frame.name}: {error!r}")


class Replicas:
    def __init__(
        self,
        cluster: Processes,
        kind: str,
        launch: Callable[[], str],
        written: Collection[str],
        journal: Journal,
        outages: Outages,
    ) -> None:
        """`launch` starts one replica and returns its name.

        A kill that waits for some writes counts those to the plurals in `written`.
        """
        self._cluster = cluster
        self._kind = kind
        self._launch = launch
        self._written = written
        self._journal = journal
        self._outages = outages
        self._kills: list[tuple[int, float]] = []
        """Each planned kill has the writes that it still waits for, and the time to stay down."""
        self._starts: list[asyncio.TimerHandle] = []
        cluster.on_exit.append(self._exited)
        cluster.observe_writes(self._wrote)

    def start(self, count: int) -> None:
        for _ in range(count):
            self._start_after(0.0)

    def close(self) -> None:
        for start in self._starts:
            start.cancel()

    def kill(self, after_writes: int, down_for: float) -> None:
        if after_writes:
            self._kills.append((after_writes, down_for))
        else:
            self._kill(self._leader(), down_for)

    def disarm(self) -> None:
        for writes, _ in self._kills:
            self._note(f"no kill: the {self._kind} had {writes} more writes to go")
        self._kills.clear()

    def cut_leader_off(self) -> None:
        self._cluster.api.inject(ApiFault("unreachable", self._leader(), "leases"))
        self._outages.begin()()

    def _running(self) -> list[str]:
        return [name for name in self._cluster.processes if is_client(name, self._kind)]

    def _leader(self) -> str:
        for name in self._running():
            daemon = self._cluster.processes[name].daemon
            if isinstance(daemon, Manager) and daemon.is_leader():
                return name
        raise NoEffectError(f"no {self._kind} is leading")

    def _wrote(self, writer: str, plural: str) -> None:
        if self._kills and plural in self._written and writer in self._running():
            due = [down_for for writes, down_for in self._kills if writes == 1]
            self._kills = [(writes - 1, down_for) for writes, down_for in self._kills if writes > 1]
            if due:
                self._kill(writer, max(due))

    def _kill(self, name: str, down_for: float) -> None:
        self._cluster.signal(name, kill=True)
        self._journal.marks["crashes"] += 1
        self._note(f"{name} is killed")
        self._start_after(down_for)

    def _exited(self, name: str, error: BaseException) -> None:
        if isinstance(first_cause(error), LeaseLostError) and name in self._running():
            self._cluster.signal(name)
            self._journal.marks["lostLeases"] += 1
            self._note(f"{name} has lost the Lease, and exits")
            self._start_after(_RESTART_DELAY)

    def _start_after(self, delay: float) -> None:
        end_outage = self._outages.begin()

        def start() -> None:
            self._note(f"{self._launch()} starts")
            end_outage()

        self._starts.append(asyncio.get_running_loop().call_later(delay, start))

    def _note(self, text: str) -> None:
        self._journal.add(Entry(now(), "process", text))


class ControllerReplicas(Replicas):
    def __init__(
        self, cluster: Processes, spec: ControllerSpec, journal: Journal, outages: Outages
    ) -> None:
        def launch() -> str:
            return cluster.start_controller(self.settings)

        super().__init__(cluster, "controller", launch, MANAGED, journal, outages)
        flags = {key: value for key, value in asdict(spec).items() if key != "replicas"}
        self.settings = ControllerSettings(**flags)
        self.on_flags: Callable[[ControllerSettings], None] = lambda _: None
        """This hears of each change of the flags."""
        self._strays: set[str] = set()

    def set_linkage(self, *, enabled: bool | None) -> None:
        self._restart_with(replace(self.settings, hypernode_enabled=enabled))

    def set_quarantine(self, mode: QuarantineChoice | None) -> None:
        self._restart_with(replace(self.settings, quarantine=mode))

    def set_tiers(self, tiers: tuple[TierLabel, ...] | None) -> None:
        self._restart_with(replace(self.settings, tier_labels=tiers))

    def _restart_with(self, settings: ControllerSettings) -> None:
        self.settings = settings
        self.on_flags(settings)
        for name in self._running():
            self._cluster.signal(name)
            self._start_after(1.0)

    def start_stray(self, namespace: str, *, killed: bool) -> Callable[[], None]:
        """Start a controller that no Deployment looks after, and return a function that ends it."""
        bare = ControllerSettings()
        settings = replace(
            self.settings,
            namespace=namespace,
            hypernode_enabled=bare.hypernode_enabled,
            quarantine=bare.quarantine,
            tier_labels=bare.tier_labels,
            leader_elect=bare.leader_elect,
        )
        name = self._cluster.start_controller(settings)
        self._strays.add(name)
        self._note(f"{name} is started by hand, in the namespace {namespace}")
        # If it comes to lead, the replicas' flags wait for it to end.
        end_outage = self._outages.begin()

        def end() -> None:
            self._cluster.signal(name, kill=killed)
            end_outage()

        return end

    def _running(self) -> list[str]:
        return [name for name in super()._running() if name not in self._strays]


class ElasticReplicas(Replicas):
    def __init__(
        self, cluster: Processes, setup: Setup, journal: Journal, outages: Outages
    ) -> None:
        def launch() -> str:
            return cluster.start_elastic(self._settings)

        super().__init__(cluster, "elastic", launch, _WRITTEN_BY_ELASTIC, journal, outages)
        spec, shared = setup.elastic, setup.controller
        self._settings = ElasticSettings(
            leader_elect=spec.leader_elect,
            not_ready_delay=spec.not_ready_delay,
            scale_out_delay=spec.scale_out_delay,
            debounce=shared.debounce,
            resync=shared.resync,
            stale_after=shared.stale_after,
            watch_timeout=shared.watch_timeout,
        )

    def start_stray(self) -> Callable[[], None]:
        """Start another elastic controller, as somebody would by hand in another namespace."""
        settings = replace(self._settings, namespace="default", leader_elect=True)
        name = self._cluster.start_elastic(settings)
        return lambda: self._cluster.signal(name) if name in self._cluster.processes else None

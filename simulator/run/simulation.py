"""Plays a timeline, stops the faults, and then demands that everything becomes right."""

import asyncio
import functools
import math
from collections.abc import Callable
from typing import Self

import msgspec

from simulator.cluster.hypernode_status import count_hypernode_members
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import conditions_of, members_of, parents_of, tainted_nodes
from simulator.invariants.convergence import Convergence
from simulator.invariants.faults import NoFalseFaults
from simulator.invariants.gangs import KnownFaults
from simulator.invariants.history import History
from simulator.invariants.journal import Entry, Journal, now
from simulator.invariants.linkage import Linkage
from simulator.invariants.outages import Outages
from simulator.invariants.parents import ParentsKept
from simulator.invariants.promptness import Promptness, TreePromptness
from simulator.invariants.recorder import MARKS, Recorder
from simulator.invariants.safety import Safety
from simulator.invariants.taints import TaintSafety
from simulator.invariants.tree import TreeSafety
from simulator.run.control_plane import ControlPlane
from simulator.run.describe import describe, domains_of, nodes_of
from simulator.run.expectations import unmet
from simulator.run.replicas import ControllerReplicas, report_crash
from simulator.run.result import CheckedExpectation, ParentState, Result, StepSpan, SuperPodState
from simulator.run.target import InMemoryTarget
from simulator.run.training import Training
from simulator.scenario.event_queue import EventQueue, StepEvent
from simulator.scenario.expectation import Expectation
from simulator.scenario.model import Scenario
from simulator.scenario.steps.base import Step
from superpod.runtime.environment import monotonic

_SCRAPE_INTERVAL = 60.0
_TICK = 10.0


class Simulation:
    """Joins a cluster, the invariants and a timeline for one run.

    It needs the virtual event loop. Its timeline starts empty, and `add` fills it.
    """

    def __init__(self, scenario: Scenario, on_entry: Callable[[Entry], None] | None = None) -> None:
        self.scenario = scenario
        self.journal = Journal(on_entry)
        self.cluster = cluster = InMemoryCluster(scenario.seed, crds=())
        self._recorder = Recorder(cluster.api, self.journal)
        count_hypernode_members(cluster.storage)
        self._outages = outages = Outages(scenario)
        self._history = history = History(cluster.storage, cluster.fabric)
        history.set_flags(scenario.controller)
        self._taints = TaintSafety(cluster, scenario, history, outages, self.journal)
        self._known_faults = KnownFaults(cluster, scenario, history, outages, self.journal)
        self._faults = NoFalseFaults(cluster, history, self.journal)
        Safety(cluster, scenario, history, outages, self.journal)
        Linkage(cluster, history, outages, self.journal)
        TreeSafety(cluster.storage, history, outages, self.journal)
        TreePromptness(cluster.storage, history, outages, self.journal)
        ParentsKept(cluster.storage, history, outages, self.journal)
        Promptness(cluster.storage, outages, self.journal)
        cluster.on_exit.append(functools.partial(report_crash, self.journal))
        self._replicas = ControllerReplicas(cluster, scenario.controller, self.journal, outages)
        self._replicas.on_flags = history.set_flags
        self._control = ControlPlane(cluster, self._replicas, self.journal, outages)
        self.target = InMemoryTarget(scenario, cluster, self._control)
        self._training = Training(scenario, cluster, self.journal) if scenario.jobs else None
        if self._training:
            self.target.training = self._training
        self.convergence = Convergence(
            cluster, scenario, self._recorder, history, outages, self._known_faults, self.journal
        )
        self._queue = EventQueue(self.target, self._on_event)
        self._spans: dict[int, StepSpan] = {}
        self._checks: list[asyncio.Task[CheckedExpectation]] = []
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        crds = self.scenario.crds
        states = (crds.matrix_metric, crds.super_pod, crds.hyper_node)
        for plural, state in zip(("matrixmetrics", "superpods", "hypernodes"), states, strict=True):
            if state == "missing":
                self._control.note_missing(plural)
            else:
                self.cluster.install_crd(plural, tier_name=state != "old")
        self.cluster.install_crd("superpodconfigs")
        if crds.hyper_node != "missing":
            self.cluster.install_gang_crds()
        self.target.build()
        self._history.observe()
        self._faults.observe(starting=True)
        self._taints.observe()
        self._replicas.start(self.scenario.controller.replicas)
        if self._training:
            self._training.start()
            self._tasks.append(asyncio.create_task(self._training.watch_rescues(self._is_impaired)))
        self._tasks.append(asyncio.create_task(self._scrape_regularly()))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._replicas.close()
        self._control.gangs.close()
        if self._training:
            self._training.close()
        for task in (*self._tasks, *self._checks):
            task.cancel()
        await self.cluster.__aexit__()

    def add(self, at: float, step: Step) -> None:
        self._queue.add(at, step)

    async def play_until(self, end: float) -> None:
        while (at := self._queue.next_at) is not None and at <= end:
            if at > now():
                await asyncio.sleep(at - monotonic())
            self._queue.advance(at)
        if end > now():
            await asyncio.sleep(end - monotonic())

    async def finish(self, end: float) -> Result:
        await self.play_until(end)
        self._queue.end_transient_faults(end)
        self._history.impaired.set(False)
        self._control.end_faults()
        if self._training:
            self._training.replicas.disarm()
        converged_after = await self.convergence.await_convergence()
        if self._training:
            await self._training.await_convergence()
        checks = [await check for check in self._checks]
        return Result(
            scenario=self.scenario.name,
            seed=self.scenario.seed,
            passed=not self.journal.violations and all(check.met for check in checks),
            nodes=len(self.cluster.fabric.servers),
            faults_stopped_at=end,
            converged_after=converged_after,
            convergence_limit=self.convergence.limit,
            simulated=math.ceil(now()),
            writes={
                "superPods": self.cluster.api.count("controller", plural="superpods"),
                "hyperNodes": self.cluster.api.count("controller", plural="hypernodes"),
                "matrixMetrics": self.cluster.api.count("agent"),
            },
            marks={mark: self.journal.marks[mark] for mark in MARKS},
            trace=self.journal.trace.hexdigest()[:16],
            violations=list(self.journal.violations),
            expectations=checks,
            super_pods=self._superpods(),
            jobs=self._training.states() if self._training else [],
            job_changes=list(self._training.changes) if self._training else [],
            job_losses=self._training.losses.totals() if self._training else [],
            domains=domains_of(self.cluster.fabric),
            steps=list(self._spans.values()),
            conditions=list(self._recorder.conditions),
            quarantine=list(self._recorder.quarantine),
            tainted=tainted_nodes(self.cluster.storage),
            events=list(self.journal.entries),
        )

    def _is_impaired(self) -> bool:
        return self._queue.has_transient_fault or self._outages.ongoing

    def _on_event(self, event: StepEvent, why_not: str | None) -> None:
        self._history.observe()
        self._history.impaired.set(self._queue.has_transient_fault)
        self._faults.observe()
        self._taints.observe()
        self._known_faults.observe()
        if self._training and type(event.step) is not Step:
            self._training.rescue.restart_clocks()
            self._training.losses.observe()
        step, text = event.step, describe(event.step)
        if not event.starts:
            self._spans[event.number].end = event.at
            self.journal.add(Entry(now(), "step" if event.text else "end", event.text or text))
            return
        if why_not:
            self.journal.add(Entry(now(), "skipped", f"{text}: {why_not}"))
        elif type(step) is not Step:
            nodes = nodes_of(step, self.target)
            self._spans[event.number] = StepSpan(event.at, event.at, text.split()[0], text, nodes)
            self.journal.add(Entry(now(), "step", text))
        if step.expect:
            self._checks.append(asyncio.create_task(self._check(step.expect, text)))

    async def _check(self, expect: Expectation, step: str) -> CheckedExpectation:
        started = now()
        while True:
            problems = [problem async for problem in unmet(self.cluster, expect)]
            waited = round(now() - started, 3)
            if not problems or waited >= expect.within:
                break
            await asyncio.sleep(min(1.0, expect.within - waited))
        verdict = f"NOT MET: {'; '.join(problems)}" if problems else "met"
        self.journal.add(Entry(now(), "expect", f"{verdict} ({waited:.0f}s after {step})"))
        return CheckedExpectation(started, step, not problems, waited, problems)

    async def _scrape_regularly(self) -> None:
        """Scrape as Prometheus would, so that the exporters live through the faults too."""
        while True:
            await asyncio.sleep(_SCRAPE_INTERVAL)
            await self.cluster.on_each_server(self._scrape)

    async def _scrape(self, node: str) -> None:
        try:
            if exporter := self.cluster.processes.get(f"exporter/{node}"):
                await exporter.daemon.metrics()
        except Exception as error:
            self.journal.violate("no-crash", f"a scrape of {node} failed: {error!r}")

    def _superpods(self) -> list[SuperPodState]:
        return [
            SuperPodState(
                name,
                obj["spec"]["superPodId"],
                len(members_of(obj)),
                members_of(obj),
                obj["spec"].get("hyperNodeRef"),
                {kind: condition["status"] for kind, condition in conditions_of(obj).items()},
                msgspec.convert(parents_of(obj), list[ParentState]),
            )
            for name, obj in sorted(self.cluster.storage.objects("superpods").items())
        ]


async def play(
    scenario: Scenario,
    on_entry: Callable[[Entry], None] | None = None,
    on_time: Callable[[float], None] = lambda _: None,
) -> Result:
    async def tick() -> None:
        # This ticks even if nobody listens, so that watching a run cannot change it.
        while True:
            on_time(now())
            await asyncio.sleep(_TICK)

    async with Simulation(scenario, on_entry) as simulation:
        for at, step in scenario.timed_steps():
            simulation.add(at, step)
        ticking = asyncio.create_task(tick())
        try:
            return await simulation.finish(scenario.end)
        finally:
            ticking.cancel()

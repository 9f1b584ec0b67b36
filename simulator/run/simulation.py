"""Storm, then calm: play the timeline, stop the faults, and demand that all becomes right."""

import asyncio
import functools
import math
from collections.abc import Callable
from typing import Self

from simulator.agenda import Agenda, Cue
from simulator.invariants.convergence import Convergence
from simulator.invariants.disturbances import Disturbances
from simulator.invariants.faults import NoFalseFaults
from simulator.invariants.history import History
from simulator.invariants.linkage import Linkage
from simulator.invariants.promptness import Promptness
from simulator.invariants.safety import Safety
from simulator.objects import conditions_of, members_of
from simulator.run.control import ControlPlane
from simulator.run.describe import describe, domains_of, nodes_of
from simulator.run.expectations import unmet
from simulator.run.journal import Entry, Journal, now
from simulator.run.recorder import MARKS, Recorder
from simulator.run.replicas import ControllerReplicas, report_crash
from simulator.run.result import Checked, Result, Span, SuperPodState
from simulator.run.stage import VirtualStage
from simulator.run.volcano import count_hypernode_members
from simulator.scenario.expectation import Expectation
from simulator.scenario.model import Scenario
from simulator.scenario.steps.base import Step
from simulator.training.cluster import Training
from simulator.world import World
from superpod.runtime.environment import monotonic

_SCRAPE_INTERVAL = 60.0
_TICK = 10.0


class Simulation:
    """Needs the virtual event loop. It starts with an empty timeline; `add` fills that."""

    def __init__(self, scenario: Scenario, on_entry: Callable[[Entry], None] | None = None) -> None:
        self.scenario = scenario
        self.journal = Journal(on_entry)
        self.world = world = World(scenario.seed, crds=())
        self._recorder = Recorder(world.api, self.journal)
        count_hypernode_members(world.storage)
        disturbances = Disturbances(scenario)
        linkage = scenario.controller.hypernode_enabled
        self._history = history = History(world.storage, world.fabric, linkage=linkage)
        self._faults = NoFalseFaults(world, history, self.journal)
        Safety(world, scenario, history, disturbances, self.journal)
        Linkage(world, history, disturbances, self.journal)
        Promptness(world.storage, disturbances, self.journal)
        world.on_exit.append(functools.partial(report_crash, self.journal))
        self._replicas = ControllerReplicas(world, scenario.controller, self.journal, disturbances)
        self._replicas.on_linkage = history.linkage_flag.set
        self._control = ControlPlane(world, self._replicas, self.journal, disturbances)
        self.stage = VirtualStage(scenario, world, self._control)
        self._training = Training(scenario, world, self.journal) if scenario.jobs else None
        if self._training:
            self.stage.training = self._training
        self.convergence = Convergence(
            world, scenario, self._recorder, history, disturbances, self.journal
        )
        self._agenda = Agenda(self.stage, self._on_cue)
        self._spans: dict[int, Span] = {}
        self._checks: list[asyncio.Task[Checked]] = []
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        crds = self.scenario.crds
        states = (crds.matrix_metric, crds.super_pod, crds.hyper_node)
        for plural, state in zip(("matrixmetrics", "superpods", "hypernodes"), states, strict=True):
            if state == "missing":
                self._control.note_missing(plural)
            else:
                self.world.install_crd(plural, tier_name=state != "old")
        self.world.install_crd("superpodconfigs")
        self.stage.build()
        self._history.observe()
        self._faults.observe(starting=True)
        self._replicas.start(self.scenario.controller.replicas)
        if self._training:
            self._training.start()
        self._tasks.append(asyncio.create_task(self._scrape_regularly()))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._replicas.close()
        if self._training:
            self._training.close()
        for task in (*self._tasks, *self._checks):
            task.cancel()
        await self.world.__aexit__()

    def add(self, at: float, step: Step) -> None:
        self._agenda.add(at, step)

    async def play_until(self, end: float) -> None:
        while (at := self._agenda.next_at) is not None and at <= end:
            if at > now():
                await asyncio.sleep(at - monotonic())
            self._agenda.advance(at)
        if end > now():
            await asyncio.sleep(end - monotonic())

    async def finish(self, end: float) -> Result:
        await self.play_until(end)
        self._agenda.end_transient_faults(end)
        self._control.end_faults()
        if self._training:
            self._training.replicas.disarm()
        converged_after = await self.convergence.await_calm()
        if self._training:
            await self._training.await_calm()
        checks = [await check for check in self._checks]
        return Result(
            scenario=self.scenario.name,
            seed=self.scenario.seed,
            passed=not self.journal.violations and all(check.met for check in checks),
            nodes=len(self.world.fabric.servers),
            faults_stopped_at=end,
            converged_after=converged_after,
            convergence_limit=self.convergence.limit,
            simulated=math.ceil(now()),
            writes={
                "superPods": self.world.api.count("controller", plural="superpods"),
                "hyperNodes": self.world.api.count("controller", plural="hypernodes"),
                "matrixMetrics": self.world.api.count("agent"),
            },
            marks={mark: self.journal.marks[mark] for mark in MARKS},
            trace=self.journal.trace.hexdigest()[:16],
            violations=list(self.journal.violations),
            expectations=checks,
            super_pods=self._superpods(),
            jobs=self._training.states() if self._training else [],
            domains=domains_of(self.world.fabric),
            steps=list(self._spans.values()),
            conditions=list(self._recorder.conditions),
            events=list(self.journal.entries),
        )

    def _on_cue(self, cue: Cue, why_not: str | None) -> None:
        self._history.observe()
        self._faults.observe()
        step, text = cue.step, describe(cue.step)
        if not cue.starts:
            self._spans[cue.number].end = cue.at
            self.journal.add(Entry(now(), "end", text))
            return
        if why_not:
            self.journal.add(Entry(now(), "skipped", f"{text}: {why_not}"))
        elif type(step) is not Step:
            nodes = nodes_of(step, self.stage)
            self._spans[cue.number] = Span(cue.at, cue.at, text.split()[0], text, nodes)
            self.journal.add(Entry(now(), "step", text))
        if step.expect:
            self._checks.append(asyncio.create_task(self._check(step.expect, text)))

    async def _check(self, expect: Expectation, step: str) -> Checked:
        started = now()
        while True:
            problems = [problem async for problem in unmet(self.world, expect)]
            waited = round(now() - started, 3)
            if not problems or waited >= expect.within:
                break
            await asyncio.sleep(min(1.0, expect.within - waited))
        verdict = f"NOT MET: {'; '.join(problems)}" if problems else "met"
        self.journal.add(Entry(now(), "expect", f"{verdict} ({waited:.0f}s after {step})"))
        return Checked(started, step, not problems, waited, problems)

    async def _scrape_regularly(self) -> None:
        """As Prometheus would, so that the exporters live through the faults too."""
        while True:
            await asyncio.sleep(_SCRAPE_INTERVAL)
            await asyncio.gather(*map(self._scrape, list(self.world.fabric.servers)))

    async def _scrape(self, node: str) -> None:
        try:
            if exporter := self.world.processes.get(f"exporter/{node}"):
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
            )
            for name, obj in sorted(self.world.storage.objects("superpods").items())
        ]


async def play(
    scenario: Scenario,
    on_entry: Callable[[Entry], None] | None = None,
    on_time: Callable[[float], None] = lambda _: None,
) -> Result:
    async def tick() -> None:
        # Whether or not anybody listens, so that watching a run cannot change it.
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

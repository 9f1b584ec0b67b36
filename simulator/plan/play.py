"""Plays one seed of a scenario under one policy, with the product's controllers."""

import asyncio
import functools
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from simulator import virtual_time
from simulator.cluster.apiserver.collection import Collection, Json
from simulator.cluster.apiserver.rest import Route
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.training.devices import grace_configmap, put
from simulator.hardware.fabric import Server
from simulator.invariants.journal import Journal
from simulator.invariants.outages import Outages
from simulator.plan.agents import Agents
from simulator.plan.draws import Arrival, draw_arrivals, draw_faults, horizon
from simulator.plan.ledger import Ledger
from simulator.plan.pods import Pods
from simulator.plan.policies import Policy
from simulator.plan.result import Outcome, outcome_of
from simulator.plan.scheduler import Scheduler
from simulator.plan.uses import NPU_SECOND
from simulator.run.control_plane import ControlPlane
from simulator.run.logs import daemon_logs
from simulator.run.replicas import ControllerReplicas, ElasticReplicas, report_crash
from simulator.run.target import InMemoryTarget
from simulator.scenario.event_queue import EventQueue
from simulator.scenario.model import Scenario
from simulator.scenario.planning import JobStream
from superpod.runtime.environment import monotonic

_NEVER = 365 * 24 * 3600.0


class PlanError(Exception):
    """Something has crashed or the NPU-hours do not add up, so the figures would be wrong."""


class _Target(InMemoryTarget):
    """Runs no exporters, and only agents that rest while the fabric does."""

    agents: Agents | None = None
    scheduler: Scheduler

    def evict(self, node: str) -> None:
        self.scheduler.evict(node)

    def run_daemons(self, server: Server) -> None:
        if self.agents:
            settings = self.agent_settings(server.name)
            self.agents.set_running(settings, running=self.agent_runs(server))


def _settings_for(scenario: Scenario, policy: Policy) -> Scenario:
    """Set the policy's flags, and leave out the upkeep that only guards against outages."""
    controller = replace(
        scenario.controller,
        hypernode_enabled=True,
        quarantine="on" if policy.quarantine else "off",
        leader_elect=False,
        resync=_NEVER,
        stale_after=_NEVER,
        watch_timeout=_NEVER,
    )
    elastic = replace(scenario.elastic, leader_elect=False)
    return replace(scenario, controller=controller, elastic=elastic)


def _manifest(arrival: Arrival, policy: Policy) -> Json:
    manifest = replace(arrival.spec, name=arrival.name).manifest()
    if isinstance(arrival.spec, JobStream) and not arrival.spec.elastic:
        del manifest["metadata"]["labels"]["elastic-scheduling"]
    if not policy.constraints:
        spec = manifest["spec"]
        for holder in (spec, spec["tasks"][-1].get("partitionPolicy", {})):
            holder.pop("networkTopology", None)
    return manifest


class Play:
    """Joins a cluster, a scheduler and a ledger. It needs the virtual event loop."""

    def __init__(self, scenario: Scenario, policy: Policy) -> None:
        self.cluster = InMemoryCluster(scenario.seed)
        self._scenario = _settings_for(scenario, policy)
        self._stale_after = scenario.controller.stale_after
        self._policy = policy
        self._faults = draw_faults(scenario)
        self._journal = Journal()

    async def run(self, on_time: Callable[[float], None] = lambda _: None) -> Outcome:
        scenario, cluster, training = self._scenario, self.cluster, self._scenario.training
        if training is None:
            raise PlanError("the scenario has no `training`")
        asyncio.get_running_loop().set_exception_handler(self._note_error)
        async with cluster, asyncio.TaskGroup() as tasks:
            target = self._start_cluster(tasks)
            pods, grace = Pods(cluster.storage, cluster.fabric), scenario.elastic.grace_over_time
            target.scheduler = scheduler = Scheduler(cluster, pods, training, grace, scenario.seed)
            ledger = Ledger(cluster, pods, training)

            def hardware_changed(*_: object) -> None:
                scheduler.hardware_changed()
                ledger.hardware_changed()

            hardware_changed()
            await self._play(EventQueue(target, hardware_changed), ledger, on_time)
            spent = ledger.close()
            scheduler.close()
            if target.agents:
                target.agents.close()
        where = f"under the policy {self._policy.name} with seed {scenario.seed}"
        for crash in self._journal.violations:
            raise PlanError(f"{where}, {crash.message}")
        npus = sum(len(server.npus) for server in cluster.fabric.servers.values())
        if spent.total() != npus * round(horizon(scenario)) * NPU_SECOND:
            raise PlanError(f"{where}, the NPU-hours do not add up")
        return outcome_of(scenario, len(self._faults), spent, list(ledger.jobs.values()))

    def _start_cluster(self, tasks: asyncio.TaskGroup) -> _Target:
        scenario, cluster, journal = self._scenario, self.cluster, self._journal
        cluster.install_gang_crds()
        cluster.install_crd("elasticrecords")
        put(cluster.storage, grace_configmap(scenario.elastic.grace_over_time, ascend_plugin=True))
        cluster.api.observers.append(self._serve_missing_kind)
        cluster.on_exit.append(functools.partial(report_crash, journal))
        outages = Outages(scenario)
        controllers = ControllerReplicas(cluster, scenario.controller, journal, outages)
        target = _Target(scenario, cluster, ControlPlane(cluster, controllers, journal, outages))
        if self._policy.constraints:
            target.agents = Agents(cluster, tasks, self._stale_after)
            controllers.start(1)
        if self._policy.elastic:
            ElasticReplicas(cluster, scenario, journal, outages).start(1)
        target.build()
        return target

    def _note_error(self, _loop: object, context: dict[str, Any]) -> None:
        """The loop would only log an error in a timer, and go on to wrong figures."""
        self._journal.violate("no-crash", f"a timer failed: {context.get('exception')!r}")

    def _serve_missing_kind(self, _client: str, route: Route, status: int) -> None:
        """A daemon asks every few seconds for a kind that is missing, but not for an empty one."""
        if (route.verb, status) == ("list", 404):
            self.cluster.storage.collections[route.plural] = Collection("v1", "Any", route.plural)

    async def _play(
        self, queue: EventQueue, ledger: Ledger, on_time: Callable[[float], None]
    ) -> None:
        scenario, end = self._scenario, horizon(self._scenario)
        for at, step in scenario.timed_steps():
            queue.add(at, step)
        for fault in self._faults:
            for step in fault.steps:
                queue.add(fault.start, step)
        arrivals, at = deque(draw_arrivals(scenario)), 0.0
        while at < end and not self._journal.violations:
            while arrivals and arrivals[0].at <= at:
                arrival = arrivals.popleft()
                ledger.submit(arrival, _manifest(arrival, self._policy))
            queue.advance(at)
            on_time(at)
            at = min(end, queue.next_at or end, arrivals[0].at if arrivals else end)
            await asyncio.sleep(at - monotonic())


def play(
    scenario: Scenario, policy: Policy, on_time: Callable[[float], None] = lambda _: None
) -> Outcome:
    async def work() -> Outcome:
        return await Play(scenario, policy).run(on_time)

    with daemon_logs(None):
        return virtual_time.run(work())

"""`plan` skips polls, heartbeats, Leases and invariants, and must still decide as `run` does."""

from collections import defaultdict

import pytest

from simulator import virtual_time
from simulator.cluster.objects import fault_taint_of
from simulator.cluster.training import jobs
from simulator.plan.draws import draw_faults
from simulator.plan.play import Play
from simulator.plan.policies import POLICIES
from simulator.run.logs import daemon_logs
from simulator.run.simulation import Simulation
from simulator.scenario.loading import parse
from superpod.runtime.environment import monotonic

# `run`'s scheduler evicts single pods and takes nodes by name.
SCENARIO = b"""
version: 1
seed: 1245
duration: 20m
elastic: {scaleOutDelay: 1m}
superPods: [{superPodId: 0, count: 2, nodes: 4, npus: 2}]
jobs: [{name: a, replicas: 4, npus: 2}, {name: b, replicas: 2, npus: 2}]
faultRates:
  - {part: npu, mtbf: 10h, repair: {from: 3m, to: 20m}}
  - {part: node, mtbf: 6h, repair: {from: 3m, to: 25m}}
  - {part: link, mtbf: 8h, repair: {from: 3m, to: 20m}}
  - {part: urma, mtbf: 8h, repair: {from: 3m, to: 20m}}
training: {speedAcrossSuperPods: 80%, speedOnBrokenFabric: 50%, rescheduling: pod, nodeOrder: name}
"""
# A heartbeat can open a window of the debounce early, in each of two controllers.
SLACK = 12


def record_decisions(storage):
    """Collect what becomes of each node, Job and pod, and when."""
    decisions = defaultdict(list)

    def state(plural, obj):
        match plural:
            case "nodes":
                return (fault_taint_of(obj) or {}).get("value")
            case "jobs":
                return obj and jobs.size_of(obj)
            case "pods":
                return (obj and jobs.node_of(obj)) or None
        return None

    def note(change):
        if (new := state(change.plural, change.new)) != state(change.plural, change.old):
            decisions[change.plural, change.name].append((new, monotonic()))

    storage.observers.append(note)
    return decisions


async def by_plan(scenario):
    play = Play(scenario, POLICIES["elastic"])
    decisions = record_decisions(play.cluster.storage)
    await play.run()
    return decisions


async def by_run(scenario):
    simulation = Simulation(scenario)
    decisions = record_decisions(simulation.cluster.storage)
    async with simulation:
        for fault in draw_faults(scenario):
            for step in fault.steps:
                simulation.add(fault.start, step)
        await simulation.play_until(scenario.duration)
    assert simulation.journal.violations == []
    return decisions


def states(decisions):
    return {subject: [state for state, _ in found] for subject, found in decisions.items()}


def times(decisions):
    return [at for subject in sorted(decisions) for _, at in decisions[subject]]


def test_plan_taints_resizes_and_places_as_run_does():
    scenario = parse(SCENARIO, "test")
    assert {fault.part for fault in draw_faults(scenario)} == {"npu", "node", "link", "urma"}
    with daemon_logs(None):
        planned, ran = virtual_time.run(by_plan(scenario)), virtual_time.run(by_run(scenario))
    assert states(planned) == states(ran)
    assert times(planned) == pytest.approx(times(ran), abs=SLACK)
    seen = {state for found in states(ran).values() for state in found}
    assert seen >= {"LinkMissing", "UrmaFault", (2, 2), (4, 2)}
    assert states(ran)["jobs", "default/a"].count((4, 2)) > 1

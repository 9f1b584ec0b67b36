"""What steps do to the hardware and the cluster, whatever the product makes of it."""

import contextlib

import pytest

from simulator import virtual_time
from simulator.run.describe import domains_of
from simulator.run.simulation import Simulation
from simulator.scenario.loading import parse
from superpod.agent.daemon import Agent
from superpod.api.names import SUPERPOD_LABEL
from superpod.controller.daemon import Controller
from superpod.runtime.environment import monotonic
from superpod.runtime.errors import UsageError
from superpod.ubse import UbseClient, UbseStatusError

HEAD = """\
version: 1
superPods:
  - {superPodId: 0, nodes: [a1, a2, a3]}
  - {name: npu, nodes: [b1], ai: true, mindClusterId: 7}
"""


def scenario_of(timeline, head=HEAD):
    return parse(f"{head}timeline: [{timeline}]".encode(), "test")


@contextlib.asynccontextmanager
async def playing(timeline):
    async with Simulation(scenario := scenario_of(timeline)) as simulation:
        for at, step in scenario.timed_steps():
            simulation.add(at, step)
        yield simulation, simulation.cluster


def client(cluster, node):
    return UbseClient(connect=cluster.hardware.engines[node].connect)


async def test_cuts_of_single_cables_and_isolations_overlap():
    timeline = (
        "{at: 1s, do: cut-link, nodes: [a1, a2], cable: 1, seenBy: a2},"
        " {at: 2s, do: cut-link, nodes: [a2, a1], for: 1s},"
        " {at: 4s, do: isolate, nodes: a1, for: 1s},"
        " {at: 6s, do: restore-link, nodes: [a1, a2], cable: 1},"
        " {do: isolate, nodes: a1, networkOnly: true}"
    )
    async with playing(timeline) as (simulation, cluster):
        seen = []
        for at in range(7):
            await simulation.play_until(at)
            state = domains_of(cluster.fabric)[0]
            seen.append((cluster.fabric.working_cables("a1", "a2"), len(state.degraded_links)))
        assert seen == [(2, 0), (1, 1), (0, 0), (1, 1), (0, 0), (1, 1), (2, 0)]
        assert (cluster.hardware.online_with("a2"), state.isolated) == ({"a2", "a3"}, ["a1"])


@pytest.mark.parametrize(
    ("fault", "status"), [("no-state-calls", 50), ("permission-denied, call: state_calls", 30)]
)
async def test_only_the_state_calls_are_refused(fault, status):
    async with playing(f"{{do: ubse, node: a1, fault: {fault}}}") as (simulation, cluster):
        await simulation.play_until(1)
        ubse = client(cluster, "a1")
        for call in (ubse.cluster_info, ubse.cable_list, ubse.node_state):
            with pytest.raises(UbseStatusError, match=f"status {status}"):
                await call()
        assert len(await ubse.link_list()) == 6


async def test_a_deleted_node_stays_online_and_returns_with_its_label():
    timeline = (
        "{do: label, node: a3, value: x}, {at: 20s, do: delete-node, node: a3, for: 1m},"
        " {at: 30s, do: unlabel, node: a3}, {do: lose-node, node: a3, for: 1s},"
        " {do: stop-agent, node: a3, for: 1s},"
        " {at: 2m, do: delete-node, node: a3, for: 1m}, {do: remove-node, node: a3}"
    )
    ours = {"agent/a3", "exporter/a3"}
    async with playing(timeline) as (simulation, cluster):
        await simulation.play_until(60)
        assert "a3" not in cluster.storage.objects("nodes") | cluster.storage.objects(
            "matrixmetrics"
        )
        assert (ours & set(cluster.processes), cluster.fabric.servers["a3"].registered) == (
            set(),
            False,
        )
        assert (await client(cluster, "a1").node_state(3)).code == 0
        skipped = [entry.text for entry in simulation.journal.entries if entry.kind == "skipped"]
        assert skipped == ["unlabel a3: a3 has no Node at this moment"]
        await simulation.play_until(90)
        assert cluster.storage.get("nodes", "a3")["metadata"]["labels"][SUPERPOD_LABEL] == "x"
        assert ours <= set(cluster.processes)
        await simulation.play_until(200)
        assert "a3" not in cluster.storage.objects("nodes")


async def test_mindclusters_annotation_follows_the_server():
    moves = "{at: 5s, do: move-node, node: a1, to: npu}, {do: move-node, node: b1, to: 0}"
    async with playing(moves) as (simulation, cluster):
        for at, node in ((0, "b1"), (20, "a1")):
            await simulation.play_until(at)
            ids = {
                name: obj["metadata"].get("annotations", {}).get("superPodID")
                for name, obj in cluster.storage.objects("nodes").items()
            }
            assert {name: value for name, value in ids.items() if value} == {node: "7"}
            assert await client(cluster, node).ai_mode()


async def test_a_skew_reaches_running_processes_and_no_others(monkeypatch):
    clocks = []
    for daemon in (Agent, Controller):

        def build(*args, daemon=daemon):
            clocks.append(args[-1].now)
            return daemon(*args)

        monkeypatch.setattr(f"simulator.cluster.in_memory.{daemon.__name__}", build)
    timeline = (
        "{at: 2s, do: skew-clock, node: a2, by: -8h, for: 2s}, {at: 3s, do: skew-clock, by: +1h}"
    )
    async with playing(timeline) as (simulation, _):
        for at, hours in ((1, [0, 0, 0, 0, 0]), (3, [0, -8, 0, 0, 1]), (4, [0, 0, 0, 0, 1])):
            await simulation.play_until(at)
            assert [
                round(now() - virtual_time.EPOCH - monotonic()) / 3600 for now in clocks
            ] == hours


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("cut-link, nodes: [a1, a2], cable: 3", "not a whole number from 1 to 2"),
        ("cut-link, nodes: [a1, a2], seenBy: a3", "a3 is at neither end"),
        ("isolate, nodes: []", "at least one node"),
        ("isolate, nodes: [a9]", "there is no node 'a9'"),
        ("skew-clock, by: -8", "did you mean '-8s'"),
        ("skew-clock, by: 1h, node: a9", "there is no node 'a9'"),
    ],
)
def test_a_mistake_is_named(step, message):
    with pytest.raises(UsageError, match=message):
        scenario_of(f"{{do: {step}}}")


def test_a_superpod_has_one_mode():
    with pytest.raises(UsageError, match="clos or ai, not both"):
        scenario_of("", HEAD.replace("ai: true", "ai: true, clos: true"))

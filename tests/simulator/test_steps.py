"""What steps do to the hardware and the cluster, whatever the product makes of it."""

import contextlib

import pytest

from simulator import virtual_time
from simulator.cluster.gangs import nodes_of_gang
from simulator.cluster.objects import conditions_of, is_exempt, is_ready, taints_of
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


async def test_tier_labels_are_set_and_undone_and_follow_a_node_that_is_deleted_or_added():
    timeline = (
        "{at: 1s, do: label-tier, superPod: 0, key: rack, value: r1},"
        " {at: 2s, do: delete-node, node: a3, for: 1s},"
        " {do: label-tier, nodes: [a2, a3], key: rack, value: r2, for: 2s},"
        " {at: 5s, do: add-node, node: a4, superPod: 0}, {do: label-tier, nodes: a1, key: rack}"
    )
    async with playing(timeline) as (simulation, cluster):
        seen = []
        for at in (1, 3, 4, 5):
            await simulation.play_until(at)
            nodes = sorted(cluster.storage.objects("nodes").items())
            seen.append(" ".join(n["metadata"]["labels"].get("rack", "-") for _, n in nodes))
    assert seen == ["r1 r1 r1 -", "r1 r2 r2 -", "r1 r1 r1 -", "- r1 r1 r1 -"]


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


async def test_a_reboot_goes_through_its_stages_one_node_after_the_other():
    times = "offFor: 20s, notReadyAfter: 5s, readyAfter: 3s, linksAfter: 8s, pause: 2s"
    step = f"{{at: 1s, do: rolling-reboot, nodes: [a2, a1], {times}}}"
    async with playing(step) as (simulation, cluster):

        async def state(at, name):
            await simulation.play_until(at)
            node, fabric = cluster.storage.get("nodes", name), cluster.fabric
            parts = {
                "power": fabric.servers[name].powered,
                "ready": is_ready(node),
                "agent": f"agent/{name}" in cluster.processes,
                "links": fabric.linked(name),
            }
            return " ".join(part for part, there in parts.items() if there)

        for start, name in ((0, "a2"), (30, "a1")):
            assert [await state(start + at, name) for at in (1, 6, 21, 24, 29)] == [
                "ready",
                "",
                "power",
                "power ready agent",
                "power ready agent links",
            ]


async def test_what_others_put_on_a_node_outlasts_its_kubelet_and_is_undone():
    steps = ("taint, value: v", "cordon", "set-condition, type: Hot", "exempt")
    timeline = ", ".join(f"{{do: {step}, node: b1, for: 9s}}" for step in steps)
    async with playing(f"{timeline}, {{do: lose-node, node: b1, for: 5s}}") as (
        simulation,
        cluster,
    ):
        await simulation.play_until(6)
        node = cluster.storage.get("nodes", "b1")
        taint = {"key": "example.com/maintenance", "value": "v", "effect": "NoSchedule"}
        assert (taints_of(node), node["spec"]["unschedulable"]) == ([taint], True)
        assert (set(conditions_of(node)), is_exempt(node)) == ({"Ready", "Hot"}, True)
        await simulation.play_until(9)
        node = cluster.storage.get("nodes", "b1")
        assert (node["spec"], set(conditions_of(node)), is_exempt(node)) == ({}, {"Ready"}, False)


@pytest.mark.parametrize(
    ("step", "waits"),
    [
        ("taint", True),
        ("cordon", True),
        ("lose-node", True),
        ("taint, effect: PreferNoSchedule", False),
        ("fail-urma", False),
    ],
)
async def test_a_gang_waits_for_taints_and_cordons_and_knows_no_faults(step, waits):
    timeline = (
        f"{{do: {step}, node: a1, for: 10s}}, {{do: submit-gang, name: g, size: 3, for: 20s}}"
    )
    async with playing(timeline) as (simulation, cluster):
        for at, placed in ((9, not waits), (12, True), (20, False)):
            await simulation.play_until(at)
            assert nodes_of_gang(cluster.storage, "g") == (["a1", "a2", "a3"] if placed else [])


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
    for module, daemon in (("in_memory", Agent), ("processes", Controller)):

        def build(*args, daemon=daemon):
            clocks.append(args[-1].now)
            return daemon(*args)

        monkeypatch.setattr(f"simulator.cluster.{module}.{daemon.__name__}", build)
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
        ("taint, node: a1, key: 'no spaces'", "not a name such as example.com/maintenance"),
        ("set-condition, node: a1, type: Ready", "Ready follows the hardware"),
        ("set-quarantine, mode: dryrun", "did you mean 'dry-run'"),
        ("rolling-reboot, nodes: []", "at least one node"),
        ("rolling-reboot, nodes: [a1, a9]", "there is no node 'a9'"),
        ("rolling-reboot, offFor: 50h", "ends after the limit of 168h"),
        ("wait, expect: {tainted: [a9]}", "there is no node 'a9'"),
        ("wait, expect: {quarantine: {a9: absent}}", "there is no node 'a9'"),
        ("wait, expect: {gangs: {g: 0}}", "there is no gang 'g'; submit it with submit-gang"),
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

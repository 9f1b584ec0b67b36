"""The invariants of quarantine catch a wrong controller, and excuse only its stated limits."""

import pytest

from simulator.fuzz.campaign import run_quietly
from simulator.report.page import render
from simulator.report.summary import facts
from simulator.scenario.loading import parse
from superpod.controller import node_patches, node_writer
from superpod.controller.quota import Quota
from superpod.kube import api
from superpod.kube.transport import MERGE_PATCH
from superpod.topology.fabric.model import Fabric
from superpod.topology.quarantine import records
from superpod.topology.quarantine.causes import Cause
from superpod.topology.quarantine.choice import Chooser

CUT = "{at: 1m, do: cut-link, nodes: [node1, node2], for: 5m}"
WHOLE_MESH = "{at: 5m, do: submit-gang, name: g, size: 4, for: 30s}"
OTHER_CUT = "{at: 1m, do: cut-link, nodes: [node3, node4], for: 5m}"


def scenario_of(timeline, flags="", nodes=4):
    controller = f"controller: {{releaseDelay: 20s, resync: 1m, {flags}}}"
    text = f"version: 1\n{controller}\nsuperPods: [{{nodes: {nodes}}}]\ntimeline: [{timeline}]"
    return parse(text.encode(), "test")


def play(*args, **kwargs):
    return run_quietly(scenario_of(*args, **kwargs))


def any_device_is_enough(self, name):
    return bool(self.faulty_devices(name))


def blame_the_peers(self, causes, out):
    peers = {name: list(causes) for name in self.nodes if causes and name not in causes[0].nodes}
    return {name: own for name, own in peers.items() if name not in out}


def only_our_taint(node, reason):
    taints = [{"key": node_patches.FAULT_TAINT, "value": reason, "effect": "NoSchedule"}]
    return {"spec": {"taints": taints if reason else None}}


BUGS = [
    ("gang-on-mesh", (records, "find_causes", lambda *_: []), f"{CUT}, {WHOLE_MESH}"),
    ("converges", (records, "find_causes", lambda *_: []), "{do: cut-link, nodes: [node1, node2]}"),
    (
        "taint-needed",
        (Fabric, "has_no_working_device", any_device_is_enough),
        "{at: 1m, do: fail-urma, node: node1}",
    ),
    ("taint-needed", (Chooser, "choose", blame_the_peers), "{at: 1m, do: reboot, node: node3}"),
    ("taint-limit", (Quota, "room", lambda _: 9), f"{CUT}, {OTHER_CUT}"),
    (
        "taint-released",
        (records._Step, "_uncovered", lambda *_: [Cause(0, (), "LinkMissing", "", True)]),
        CUT,
    ),
    (
        "node-untouched",
        (node_writer, "taint_patch", only_our_taint),
        f"{{do: taint, node: node1}}, {{do: taint, node: node2}}, {CUT}",
    ),
    ("node-untouched", (api, "STRATEGIC_MERGE_PATCH", MERGE_PATCH), CUT),
]


@pytest.mark.parametrize(("invariant", "bug", "timeline"), BUGS)
def test_each_invariant_catches_its_bug(invariant, bug, timeline, monkeypatch):
    assert play(timeline, "quarantineMax: 1").passed
    monkeypatch.setattr(*bug)
    assert play(timeline, "quarantineMax: 1").first_failure == invariant


@pytest.mark.parametrize(
    ("flags", "before"),
    [
        ("quarantine: dry-run", ""),
        ("quarantine: off", ""),
        ("quarantineMax: 0", ""),
        ("quarantineDelay: 10m", ""),
        ("", "{do: exempt, node: node1}, {do: exempt, node: node2, by: control-plane},"),
    ],
)
def test_a_gang_may_land_on_a_fault_that_the_user_leaves_open(flags, before):
    placed = "{at: 5m5s, expect: {within: 0s, gangs: {g: 4}, tainted: 0}}"
    assert play(f"{before} {CUT}, {WHOLE_MESH}, {placed}", flags).passed


@pytest.mark.parametrize("nodes", [2, 3])
@pytest.mark.parametrize("ready_after", ["5s", "3m"])
def test_a_rolling_reboot_taints_only_nodes_that_are_ready_without_links(nodes, ready_after):
    reboot = f"{{at: 1m, do: rolling-reboot, readyAfter: {ready_after}, linksAfter: 150s}}"
    result = play(reboot, nodes=nodes)
    assert (result.violations, result.tainted) == ([], [])
    tainted = [change.node for change in result.quarantine if change.state == "Tainted"]
    assert tainted == [f"node{n + 1}" for n in range(nodes) if ready_after == "5s"]


def test_an_unmet_expectation_says_what_was_there():
    expect = "{within: 0s, tainted: [node1], quarantine: {node2: absent}, gangs: {g: 4}}"
    result = play(f"{CUT}, {WHOLE_MESH}, {{at: 5m5s, expect: {expect}}}")
    assert result.expectations[0].problems == [
        "the gang g is on no node",
        "the taint is on node2",
        "the quarantine of node2 is Tainted, not absent",
    ]


@pytest.mark.parametrize(
    ("mode", "summary", "bar"),
    [
        ("on", "tainted node2; held back node4; at the end the taint is on node2", "Tainted"),
        (
            "dry-run",
            "would have tainted node2; held back node4; at the end the taint is on no node",
            "Tainted in a dry run",
        ),
    ],
)
def test_the_summary_and_the_report_show_quarantine(mode, summary, bar):
    timeline = f"{{do: cut-link, nodes: [node1, node2]}}, {OTHER_CUT}"
    scenario = scenario_of(timeline, f"quarantineMax: 1, quarantine: {mode}")
    result = run_quietly(scenario)
    assert facts(result)["Quarantine"] == summary
    page = render(scenario, result)
    assert "node2 quarantine<" in page
    assert f">{bar}: LinkMissing<" in page

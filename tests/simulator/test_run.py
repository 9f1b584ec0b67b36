"""Playing scenarios, and that each invariant really bites."""

from dataclasses import replace
from pathlib import Path

import pytest

from simulator.fuzz import campaign
from simulator.fuzz.campaign import run_quietly
from simulator.fuzz.schedules import generate
from simulator.scenario.event_queue import EventQueue
from simulator.scenario.loading import built_in_names, load, parse
from simulator.scenario.steps.operator import AddHyperNode, SetLabel
from simulator.scenario.target import Target
from simulator.scenario.writing import dump
from superpod.agent.sampler import Sampler
from superpod.controller.caches import Caches
from superpod.controller.plan import hypernodes
from superpod.exporter.page import Page
from superpod.kube import lease
from superpod.kube.store import Store
from superpod.runtime.debounce import Debouncer
from superpod.topology.fabric.links import Links
from superpod.topology.membership import model as membership
from superpod.topology.membership import placement, regrouping

STORED = sorted(map(str, (Path(__file__).parents[2] / "fixtures/scenarios").glob("*.yaml")))
FOR_PLAN = ("week", "long-jobs", "version-1-plan")
TWO = """\
version: 1
superPods: [{superPodId: 0, nodes: [a1, a2]}, {superPodId: 1, nodes: [b1], labelled: no}]
"""


TWINS = """\
version: 1
superPods:
  - {name: a, superPodId: 0, nodes: 2, labelled: no}
  - {name: b, superPodId: 0, nodes: 2, labelled: no}
"""


def play(timeline, head="", racks=TWO):
    return run_quietly(parse(f"{racks}{head}\ntimeline: [{timeline}]".encode(), "test"))


@pytest.mark.parametrize(
    "source",
    [source for source in built_in_names() + STORED if Path(source).stem not in FOR_PLAN],
    ids=lambda source: Path(source).stem,
)
def test_every_shipped_scenario_passes(source):
    result = run_quietly(load(source))
    assert result.violations == []
    assert [check for check in result.expectations if not check.met] == []
    assert result.converged_after <= result.convergence_limit
    if source in built_in_names():
        assert result.expectations
        assert [entry for entry in result.events if entry.kind == "skipped"] == []


def test_an_unmet_expectation_fails_the_run_and_says_what_was_there():
    result = play(
        "{at: 1m, expect: {within: 3s, superPods: {0: [a1, b1], 1: 0},"
        " conditions: {0: {FabricHealthy: false}},"
        " metrics: [{node: a1, name: ubs_exporter_up, value: 0}]}}"
    )
    assert (result.passed, result.violations) == (False, [])
    assert result.expectations[0].problems == [
        "ubs_exporter_up on a1 is 1, not 0",
        "superpod-0 lacks b1",
        "superpod-0 also holds a2",
        "superpod-1 has 1 members, not 0",
        "FabricHealthy of superpod-0 is True Healthy, not False",
    ]


def test_steps_that_meet_nothing_are_reported():
    result = play(
        "{at: 1m, do: delete, kind: HyperNode, name: hn-t1-5},"
        " {do: kill-controller, afterWrites: 99},"
        " {do: api, fault: 500, kind: Node, requests: writes, for: 1m}"
    )
    assert result.passed
    assert [entry.text for entry in result.events if entry.kind in ("skipped", "process")][1:] == [
        'delete kind=HyperNode name=hn-t1-5: hypernodes "hn-t1-5" not found',
        "that fault met no request",
        "no kill: the controller had 99 more writes to go",
    ]


def test_overlapping_faults_end_with_the_last_and_open_ones_with_the_timeline():
    down = "{node: a1, name: ubs_exporter_up, value: 0}"
    result = play(
        "{at: 1m, do: ubse, fault: down}, {do: ubse, fault: down, node: a1, for: 1m},"
        f" {{at: 9m, expect: {{within: 0s, metrics: [{down}]}}}}",
        "duration: 10m",
    )
    assert result.passed
    assert [(span.start, span.end) for span in result.steps] == [(60, 600), (60, 120)]


@pytest.mark.parametrize("writes", range(1, 8))
def test_a_kill_between_any_two_writes_of_a_swap(writes):
    labels = (
        f"{{do: label, node: {n}, value: {v}}}" for n, v in {"a1": 1, "a2": 1, "b1": 0}.items()
    )
    result = play(f"{{at: 1m, do: kill-controller, afterWrites: {writes}}}, {', '.join(labels)}")
    assert (result.violations, result.marks["crashes"]) == ([], 1)


def restarting_trigger(self, trigger=Debouncer.trigger):
    if self._timer:
        self._timer = self._timer.cancel()
    trigger(self)


def delete_when_empty(snapshot, name, members, set_members=hypernodes._set_members):
    if members:
        return set_members(snapshot, name, members)
    return hypernodes._retire(snapshot, snapshot.hypernodes[name])


def forgetful_place(server, previous, now, stale_after):
    return placement.place(server, None, now, stale_after)


def keep_deleted(self, listed, version, finish_list=Store.finish_list):
    finish_list(self, self.items | listed, version)


async def crash(self, previous):
    raise KeyError("slot")


MOVE = "{at: 5m, do: label, node: b1, value: 0}"
BUGS = {
    "one-hypernode": (
        (hypernodes, "_other_holders", lambda *_: []),
        f"{{at: 4m, do: add-node, node: b2, superPod: 1}}, {MOVE},"
        " {do: label, node: a1, value: 1}",
    ),
    "foreign-untouched": (
        (hypernodes, "foreign_mark", lambda _: None),
        "{do: add-hypernode, name: hn-t1-0, nodes: a1}",
    ),
    "update-in-place": (
        (hypernodes, "_set_members", delete_when_empty),
        f"{MOVE}, {{do: label, node: a1, value: 1}}, {{do: label, node: a2, value: 1}}",
    ),
    "no-shrinking": ((membership, "place", forgetful_place), "{at: 5m, do: ubse, fault: zero-id}"),
    "one-writer": (
        (lease, "_RENEW_DEADLINE", 100),
        "{at: 4m, do: lose-lease}, {at: 4m30s, do: label, node: b1, value: 0},"
        " {at: 4m40s, do: api, fault: stale-watch, delay: 1s}, {at: 5m, do: unlabel, node: b1}",
    ),
    "prompt": (
        (Debouncer, "trigger", restarting_trigger),
        f"{MOVE}, {{at: 5m4s, do: label, node: a1, value: 5}}",
    ),
    "no-false-fault": ((Links, "offline", ["a1"]), ""),
    "one-mesh": ((regrouping, "is_one_domain", lambda *_: True), ""),
    "no-crash": ((Sampler, "sample", crash), ""),
    "converges": (
        (Store, "finish_list", keep_deleted),
        "{at: 5m, do: api, fault: silent-watch, kind: Node}, {do: remove-node, node: a1},"
        " {do: api, fault: 410}",
    ),
    "quiet": ((Caches, "stores_tier_name", True), "{do: install-crd, kind: SuperPod}"),
    "metrics": ((Page, "_shared", lambda *_: ()), ""),
}


@pytest.mark.parametrize("invariant", BUGS)
def test_each_invariant_catches_its_bug(invariant, monkeypatch):
    bug, timeline = BUGS[invariant]
    head = "controller: {replicas: 2}\ncrds: {hyperNode: old}"
    racks = TWINS if invariant == "one-mesh" else TWO
    assert play(timeline, head, racks).passed
    monkeypatch.setattr(*bug)
    assert play(timeline, head, racks).first_failure == invariant


def test_a_seeded_campaign_passes_and_meets_the_rare_paths():
    found = campaign.explore(range(40))
    assert (found.failed, found.never_met, found.runs) == (None, [], 40)


def test_a_failure_is_shrunk_to_its_cause(monkeypatch):
    monkeypatch.setattr(hypernodes, "foreign_mark", lambda _: None)
    noise = generate(2, 3, 10, seed=1)
    foreign = AddHyperNode(at=0.0, name="hn-t1-cause", nodes=("node1",))
    label = SetLabel(at=noise.end, node="node1", value="cause")
    whole = replace(noise, timeline=(foreign, *noise.timeline, label))
    small, _ = campaign.minimise(whole, run_quietly(whole))
    assert [replace(step, at=0.0) for step in small.timeline] == [foreign, replace(label, at=0.0)]
    assert [node.name for *_, nodes in small.domains() for node in nodes] == ["node1"]
    assert run_quietly(parse(dump(small).encode(), "small")).first_failure == "foreign-untouched"


def test_there_is_nothing_to_undo_on_a_node_that_is_gone():
    steps = [
        "cut-link, nodes: [a1, a2]",
        "borrow, node: a1, from: a2",
        "share, node: a1, name: x",
        "fail-urma, node: a1",
        "load-memory, node: a1, used: 1Gi",
        "ubse, fault: down, node: a1",
        "stop-agent, node: a1",
        "lose-node, node: a1",
    ]
    lasting = ", ".join(f"{{do: {step}, for: 1m}}" for step in steps)
    assert play(f"{lasting}, {{at: 30s, do: remove-node, node: a1}}").passed


def test_an_empty_leftover_is_not_the_same_as_no_object():
    result = play(
        "{at: 1m, do: kill-controller, downFor: 1m}, {do: edit, kind: SuperPod, name: superpod-1,"
        " change: drop-node, expect: {within: 0s, superPods: {1: 0}}}"
    )
    assert result.expectations[0].problems == ["superpod-1 exists, without members"]


def rehearsed(timeline, *times):
    """The fabric at each of these times."""
    scenario = parse(f"{TWO}timeline: [{timeline}]".encode(), "test")
    target = Target(scenario)
    target.build()
    queue = EventQueue(target)
    for at, step in scenario.timed_steps():
        queue.add(at, step)
    for at in times:
        queue.advance(at)
        yield target.fabric


@pytest.mark.parametrize(
    ("step", "is_broken"),
    [
        ("cut-link, nodes: [a1, a2]", lambda fabric: not fabric.linked("a1")),
        ("lose-node, node: a1", lambda fabric: not fabric.servers["a1"].powered),
        ("fail-urma, node: a1", lambda fabric: not all(fabric.urma_usable("a1").values())),
    ],
)
def test_overlapping_steps_hold_until_the_last_has_ended(step, is_broken):
    both = f"{{at: 1s, do: {step}, for: 5s}}, {{at: 2s, do: {step}, for: 30s}}"
    assert list(map(is_broken, rehearsed(both, 0, 10, 32))) == [False, True, False]
    for_good = f"{{at: 100ms, do: {step}, for: 200ms}}, {{at: 300ms, do: {step}}}, {both}"
    assert list(map(is_broken, rehearsed(for_good, 0.5, 99))) == [True, True]


def test_overlapping_loads_end_where_they_began_and_an_end_takes_only_its_own_borrow():
    loads = (
        "{at: 1s, do: load-memory, node: a1, used: 200Gi, for: 5s},"
        " {at: 2s, do: load-memory, node: a1, used: 250Gi, for: 10s}"
    )
    used = [fabric.servers["a1"].memory_used >> 30 for fabric in rehearsed(loads, 1, 2, 7, 12)]
    assert used == [200, 250, 250, 128]
    borrow = "do: borrow, node: a1, from: a2, name: x"
    again = f"{{{borrow}, for: 5s}}, {{do: return, node: a1, name: x}}, {{{borrow}}}"
    assert [list(fabric.servers["a1"].borrows) for fabric in rehearsed(again, 9)] == [["x"]]

"""The invariants of the tiers catch a wrong controller, and a run shows the tree."""

import pytest

from simulator.fuzz.campaign import run_quietly
from simulator.report.page import render
from simulator.report.tree import tree_lines
from simulator.scenario.loading import parse
from superpod.controller.plan import parents
from superpod.controller.stored_choices import StoredChoices
from superpod.controller.tiers import Tiers
from superpod.controller.writer import Writer
from superpod.topology.tiers import grouping, labels

HEAD = """\
version: 1
controller: {tierLabels: [rack=rack], resync: 1m, watchTimeout: 20s}
agent: {heartbeat: 1m}
superPods:
  - {superPodId: 0, nodes: [a1, a2], labels: {rack: r1}}
  - {superPodId: 1, nodes: [b1], labels: {rack: r1}}
"""
MOVE = "{at: 1m, do: label-tier, superPod: 1, key: rack, value: r2}"
UNSEEN = "{at: 1m, do: api, fault: stale-watch, kind: HyperNode, for: 40s}"
LATER = "{at: 2m10s, do: label-tier, key: rack"


def scenario_of(timeline):
    return parse(f"{HEAD}timeline: [{timeline}]".encode(), "test")


def forgetful(tiers, members, before):
    return labels.read_labels(tiers, members, {})


def always_consistent(tiers, members, before):
    values, verdict = labels.read_labels(tiers, members, before)
    return values, type(verdict)("True", "Consistent", "")


def only_membership(self, membership, pairs, relabelled, update=Tiers.update):
    return update(self, membership, pairs, set())


TRUSTING = (Writer, "at_stake", lambda *_: set())
BUGS = [
    ("no-dangling", TRUSTING, f"{UNSEEN}, {{do: delete, kind: HyperNode, name: hn-t1-1}}, {MOVE}"),
    ("one-parent", TRUSTING, f"{UNSEEN}, {{do: add-parent, name: x, children: hn-t1-1}}, {MOVE}"),
    (
        "tier-kept",
        (parents, "_is_last_of_its_tier", lambda *_: False),
        "{at: 1m, do: label-tier, nodes: [a1, a2, b1], key: rack, value: r2}",
    ),
    ("parents-kept", (grouping, "read_labels", forgetful), f"{LATER}, superPod: 0}}"),
    ("parents-kept", (grouping, "read_labels", forgetful), f"{LATER}, nodes: a1, value: r2}}"),
    ("prompt", (Tiers, "update", only_membership), f"{LATER}, superPod: 0, value: r2}}"),
    (
        "converges",
        (grouping, "read_labels", always_consistent),
        "{do: label-tier, key: rack, nodes: a1}",
    ),
    ("choice-kept", (StoredChoices, "_unstored", lambda self: {"tierLabels": []}), ""),
]


@pytest.mark.parametrize(("invariant", "bug", "timeline"), BUGS, ids=[bug[0] for bug in BUGS])
def test_each_invariant_catches_its_bug(invariant, bug, timeline, monkeypatch):
    assert run_quietly(scenario_of(timeline)).passed
    monkeypatch.setattr(*bug)
    assert run_quietly(scenario_of(timeline)).first_failure == invariant


def test_a_run_shows_the_tree_and_says_where_a_superpod_was_instead():
    scenario = scenario_of(
        f"{MOVE}, {{do: label-tier, nodes: a1, key: rack}},"
        " {at: 2m, expect: {within: 0s, parents: {0: {}, 1: {rack: r2}}}}"
    )
    result = run_quietly(scenario)
    assert result.expectations[0].problems == ["superpod-0 is in rack r1"]
    assert tree_lines(result.super_pods) == [
        "rack r1 (hn-t2-r1)",
        "  superpod-0 (TiersConsistent=False)",
        "rack r2 (hn-t2-r2)",
        "  superpod-1",
    ]
    assert "rack r2 (hn-t2-r2)\n  superpod-1\n</pre>" in render(scenario, result)

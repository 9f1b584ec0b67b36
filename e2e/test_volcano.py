"""Where Volcano really puts the gang of three in examples/."""

import pytest

from e2e.doctor_cases import child, existing, other_hypernode
from testing.processes import wait_for
from testing.volcano import CONFIGURATION, add_node, example

pytestmark = pytest.mark.volcano
HARD = {"mode": "hard", "highestTierAllowed": 1}
ANNOTATIONS = {
    "volcano.sh/network-topology-mode": "hard",
    "volcano.sh/network-topology-highest-tier": "1",
}
TWO_AND_TWO = {"0": "a1 a2", "1": "b1 b2"}


def arrange(volcano, layout):
    """Each node has room for one worker."""
    for label, nodes in layout.items():
        for node in nodes.split():
            add_node(volcano.site, node, label, cpu="9")
    volcano.site.reaches(layout)
    volcano.catch_up()


def submit(volcano, topology=HARD, annotations=None, **spec):
    (group,) = example("podgroup-gang-in-superpod.yaml")
    assert group["spec"]["networkTopology"] == HARD
    group["spec"] |= {"networkTopology": topology, **spec}
    group["metadata"]["annotations"] = annotations
    volcano.cluster.apply(group, *example("workers.yaml"))


def racks(volcano):
    return sorted(node[0] for node in volcano.placed().values())


def assert_pending(volcano):
    volcano.catch_up()
    assert list(volcano.placement().values()) == [None] * 3
    wait_for(lambda: "Unschedulable" in volcano.cluster.kubectl("get", "pg", "-ndefault", "-ojson"))


def test_the_gang_lands_in_the_one_superpod_that_has_room(volcano):
    arrange(volcano, {"0": "a1 a2", "1": "b1 b2 b3", "2": "c1 c2"})
    submit(volcano)
    assert racks(volcano) == ["b", "b", "b"]
    counts = lambda: [h["status"]["nodeCount"] for h in volcano.site.all("hypernodes").values()]  # noqa: E731
    assert counts() == [2, 3, 2]


def test_with_two_and_two_slots_it_waits_and_then_follows_a_relabel(volcano):
    arrange(volcano, TWO_AND_TWO)
    submit(volcano)
    assert_pending(volcano)
    volcano.site.label("a2", "1")
    assert sorted(volcano.placed().values()) == ["a2", "b1", "b2"]


def test_in_soft_mode_it_spreads(volcano):
    arrange(volcano, TWO_AND_TWO)
    submit(volcano, HARD | {"mode": "soft"})
    assert set(racks(volcano)) == {"a", "b"}


def test_annotations_on_a_podgroup_constrain_nothing(volcano):
    arrange(volcano, TWO_AND_TWO)
    submit(volcano, None, ANNOTATIONS, priorityClassName="high")
    assert set(racks(volcano)) == {"a", "b"}


@pytest.mark.parametrize("topology", [{"mode": "hard"}, HARD | {"highestTierAllowed": 2}])
def test_a_hard_constraint_without_tier_1_constrains_nothing(volcano, topology):
    arrange(volcano, TWO_AND_TWO)
    submit(volcano, topology)
    assert set(racks(volcano)) == {"a", "b"}


def test_without_hypernodes_a_hard_constraint_is_void(volcano):
    arrange(volcano, {})
    for node in ("a1", "a2", "b1"):
        add_node(volcano.site, node, None, cpu="9")
    submit(volcano)
    assert racks(volcano) == ["a", "a", "b"]


def test_placement_follows_when_a_superpod_changes_all_its_nodes(volcano):
    arrange(volcano, {"0": "a1 a2 a3", "1": "b1 b2", "2": "c1 c2"})
    moves = {"a1": "1", "a2": "1", "a3": "2", "b1": "0", "b2": "0", "c1": "0"}
    for node, label in moves.items():
        volcano.site.label(node, label)
    volcano.site.reaches({"0": "b1 b2 c1", "1": "a1 a2", "2": "a3 c2"})
    volcano.catch_up()
    submit(volcano)
    assert racks(volcano) == ["b", "b", "c"]


def is_vacant(site, name):
    return site.hypernodes().get(name, "").startswith("superpod-vacant-")


def spine():
    parent = other_hypernode("spine", child("hn-t1-0"))
    parent["spec"]["members"].append(child("hn-t1-1"))
    return parent


@pytest.mark.parametrize("tier", [1, 2])
def test_the_scheduler_survives_an_emptied_child_and_places_nothing_in_it(volcano, tier):
    site = volcano.site
    arrange(volcano, {"0": "a1 a2", "1": "b1 b2 b3"})
    with existing(site, spine()):
        volcano.catch_up()
        for node in ("b1", "b2", "b3"):
            site.label(node, None)
        wait_for(lambda: site.layout() == {"0": "a1 a2"})
        volcano.catch_up()
        submit(volcano, HARD | {"highestTierAllowed": tier})
        assert_pending(volcano)
        assert is_vacant(site, "1")
        site.label("b1", "0")
        assert sorted(volcano.placed().values()) == ["a1", "a2", "b1"]
    site.reaches({"0": "a1 a2 b1"})


def test_a_bare_controller_keeps_a_gang_constrained_and_only_false_ends_linkage(volcano):
    def replace_controller(*flags, **options):
        running = [daemon for daemon in site.daemons if daemon.popen.returncode is None]
        new = site.start("controller", *flags, **options).wait_until_ready()
        assert [daemon.stop() for daemon in running] == [0]
        new.logs("leading as")

    site = volcano.site
    arrange(volcano, TWO_AND_TWO)
    try:
        replace_controller("--namespace=default", admin=True)
        submit(volcano)
        assert_pending(volcano)
        with existing(site, spine()):
            replace_controller("--no-hypernode-enabled")
            wait_for(lambda: is_vacant(site, "0") and is_vacant(site, "1"))
            # Volcano still has HyperNodes, none of which has room.
            assert_pending(volcano)
        assert set(racks(volcano)) == {"a", "b"}
    finally:
        replace_controller("--hypernode-enabled")


def test_without_the_plugin_a_hard_constraint_is_void(volcano):
    volcano.configure(CONFIGURATION.replace("network-topology-aware", "network-topology"))
    try:
        arrange(volcano, TWO_AND_TWO)
        submit(volcano)
        assert set(racks(volcano)) == {"a", "b"}
    finally:
        volcano.configure(CONFIGURATION)

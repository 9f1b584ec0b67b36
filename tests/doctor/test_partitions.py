"""Doctor and its previews on gangs with partitions, and on the tiers above the SuperPod."""

import asyncio

import pytest

from superpod.doctor.drain import preview_drain
from superpod.doctor.relabel import preview
from superpod.runtime.errors import UsageError
from testing.rig import parent_hypernode, until
from tests.doctor.cluster import (
    HARD,
    RACK,
    containers,
    create,
    findings,
    gang,
    npus,
    report_node,
    restart_controller,
    seen,
)

TIER_2, LABEL = HARD | {"highestTierAllowed": 2}, RACK[0].label
POLICY = {"name": "w", "subGroupSize": 2, "matchLabelKeys": ["part"], "networkTopology": HARD}


def partitioned(rig, nodes, topology=None, owner=None, size=None, **policy):
    """Each two nodes make a partition. A node named "-" stands for a pod that waits."""
    spec = {"minMember": size or len(nodes.split()), "subGroupPolicy": [POLICY | policy]}
    meta = {"ownerReferences": [owner] if owner else []}
    create(rig, "podgroups", "gang", meta, spec=spec | {"networkTopology": topology})
    for number, node in enumerate(nodes.split()):
        labels = dict.fromkeys(("part", "volcano.sh/partition-id"), str(number // 2))
        meta = {"annotations": {"scheduling.k8s.io/group-name": "gang"}, "labels": labels}
        create(
            rig, "pods", f"gang-{number}", meta, spec=containers(8) | {"nodeName": node.strip("-")}
        )


def add_superpod(rig, number, nodes):
    rig.domain(number, nodes, str(number))
    for name in nodes.split():
        offer = {"allocatable": {"cpu": "8", "pods": "110"}}
        rig.storage.edit("nodes", name, lambda n, o=offer: n["status"].update(o), status=True)


def put_in(rig, rack, nodes):
    for node in nodes.split():
        rig.storage.patch("nodes", node, {"metadata": {"labels": {LABEL: rack}}})


@pytest.fixture
async def racks(healthy):
    add_superpod(healthy, 2, "c1 c2")
    put_in(healthy, "r1", "a1 a2 a3 b1 b2")
    put_in(healthy, "r2", "c1 c2")
    restart_controller(healthy, tier_labels=RACK)
    await until(lambda: {"hn-t2-r1", "hn-t2-r2"} <= healthy.all("hypernodes").keys())
    await asyncio.sleep(5)
    return healthy


async def told(rig):
    return [f"{f.code}: {f.message}; {f.fix}" for f in await findings(rig)]


async def test_a_gang_is_split_across_groups_of_its_tier_and_not_within_one(racks):
    gang(racks, ("a1", "b1"), name="whole", networkTopology=TIER_2)
    assert await told(racks) == []
    gang(racks, ("a2", "c1"), name="named", networkTopology={"highestTierName": "rack"})
    partitioned(racks, "a3 c2", networkTopology=TIER_2)
    first, second = await told(racks)
    assert "sub-group w-0 is meant for one HyperNode up to tier 2" in first
    assert "restart all pods of its sub-group w-0 at once" in first
    assert "has pods in hn-t2-r1 (a2), hn-t2-r2 (c1)" in second


async def test_the_advised_tier_is_the_nearest_that_exists_and_holds_the_gang(racks):
    too_high, cases = HARD | {"highestTierAllowed": 3}, {}
    for name, (count, topology, advised) in {
        "small": (2, {"mode": "hard"}, "highestTierAllowed: 1}"),
        "larger": (4, {"mode": "hard"}, "highestTierAllowed: 2}"),
        "misspelt": (2, {"highestTierName": "Racks"}, "highestTierAllowed: 2}"),
        "high": (2, too_high, "highestTierAllowed: 2}"),
        "huge": (6, too_high, "{mode: soft} (it is too large"),
    }.items():
        gang(racks, [""] * count, name=name, networkTopology=topology)
        cases[f"PodGroup/default/{name}"] = advised
    fixes = {f.object: f.fix for f in await findings(racks) if f.code.startswith("constraint-")}
    assert {name: cases[name] in fix for name, fix in fixes.items()} == dict.fromkeys(cases, True)


async def test_partitions_are_never_advised_to_share_one_superpod(healthy):
    partitioned(healthy, "a1 a2 b1 b2", TIER_2)
    (found,) = await told(healthy)
    assert "set spec.networkTopology: {mode: soft} (each partition keeps" in found
    assert "--tier-labels" in found


async def test_a_pod_without_the_label_is_named_unless_it_is_of_another_kind(healthy):
    partitioned(healthy, "a1 a2")
    meta = {"annotations": {"scheduling.k8s.io/group-name": "gang"}}
    create(healthy, "pods", "launcher", meta, spec=containers(0) | {"nodeName": "b1"})
    assert await told(healthy) == []
    create(healthy, "pods", "lost", meta, spec=containers(8) | {"nodeName": "b2"})
    (found,) = await told(healthy)
    assert "does not apply to the pods that lack the label part: lost;" in found


async def test_only_a_gang_of_npus_without_any_constraint_is_spread(healthy):
    apart = {"nodes": ("a1", "b1"), "networkTopology": None}
    gang(healthy, name="cpus", **apart)
    gang(healthy, name="replicas", pod=npus(1), minMember=1, **apart)
    gang(healthy, ("a1", "b1"), name="soft", pod=npus(1), networkTopology={"mode": "soft"})
    gang(healthy, ("a1", "a2"), name="together", pod=npus(1), networkTopology=None)
    assert await told(healthy) == []


async def test_a_fault_asks_for_the_restart_of_only_its_partition(healthy):
    partitioned(healthy, "a1 a2 b1 b2")
    report_node(healthy, "b1", "UnHealthy")
    assert "then restart all pods of its sub-group w-1, or" in (await told(healthy))[-1]


async def test_a_relabel_that_splits_a_second_partition_is_an_error(healthy):
    partitioned(healthy, "a1 b1 a2 a3")
    found = preview(await seen(healthy), {"a3": "1"}).findings
    assert [f.message.partition(" is ")[0] for f in found if f.severity == "error"] == [
        "its sub-group w-1"
    ]


async def test_a_partition_that_moves_whole_needs_a_restart_of_the_scheduler(healthy):
    partitioned(healthy, "a1 a2 b1 b2")
    (found,) = preview(await seen(healthy), {"b1": "7", "b2": "7"}).findings
    assert (found.code, found.severity) == ("gang-will-strand", "warning")
    assert found.message.startswith("its pods in hn-t1-1 would move to hn-t1-7 together")


async def test_a_preview_of_a_tier_label_shows_what_then_happens(racks):
    gang(racks, ("a1", "b1"), networkTopology=TIER_2)
    cluster = await seen(racks)
    half = preview(cluster, {f"b1:{LABEL}": "r3"})
    assert (half.changes, [f.code for f in half.findings]) == ([], ["tiers-inconsistent"])
    assert preview(cluster, {"b1": "0"}).findings[0].code != "gang-split"
    assert preview(cluster, {"b1": "2"}).findings[0].code == "gang-split"
    with pytest.raises(UsageError, match="no SuperPod is grouped by the label zone"):
        preview(cluster, {"b1:zone": "z"})

    whole = preview(cluster, {f"{node}:{LABEL}": "r3" for node in ("b1", "b2")})
    assert [(c.object, c.action, c.added, c.removed) for c in whole.changes] == [
        ("HyperNode/hn-t2-r1", "update", [], ["hn-t1-1"]),
        ("HyperNode/hn-t2-r3", "create", ["hn-t1-1"], []),
    ]
    put_in(racks, "r3", "b1 b2")
    await asyncio.sleep(20)
    assert [f.message for f in await findings(racks)] == [
        f.message.replace("would have", "has") for f in whole.findings
    ]


async def test_a_drain_names_the_partition_to_restart(healthy):
    add_superpod(healthy, 2, "c1 c2")
    await asyncio.sleep(20)
    partitioned(healthy, "a1 a2 b1 b2")
    (found,) = preview_drain(await seen(healthy), ["b1"]).findings
    assert "too little where the other pods of w-1 stay" in found.message
    assert found.fix.startswith("after the drain, restart all pods of its sub-group w-1:")


async def test_a_drain_follows_a_policy_that_restarts_the_partition(healthy):
    add_superpod(healthy, 2, "c1 c2")
    await asyncio.sleep(20)
    create(
        healthy, "jobs", "job", spec={"policies": [{"event": "*", "action": "RestartPartition"}]}
    )
    (job,) = healthy.all("jobs").values()
    partitioned(healthy, "a1 a2 b1 b2", owner={"uid": job["metadata"]["uid"]})
    (found,) = preview_drain(await seen(healthy), ["b1"]).findings
    assert (found.code, "restarts their whole partition" in found.message) == (
        "gang-will-stop",
        True,
    )


async def test_a_gang_goes_on_only_with_enough_whole_partitions(healthy):
    partitioned(healthy, "a1 a2 b1 b2", size=2, minSubGroups=1)
    cluster = await seen(healthy)
    outcomes = [preview_drain(cluster, n).gangs[0].outcome for n in (["b1"], ["a1", "b1"])]
    assert outcomes == ["continues", "stops"]


async def test_a_parent_of_somebody_else_is_named_with_its_fix(racks):
    racks.storage.create("hypernodes", parent_hypernode("spine", "hn-t2-r1", tier=3))
    assert await told(racks) == []
    racks.storage.create("hypernodes", parent_hypernode("other", "hn-t1-1"))
    await asyncio.sleep(20)
    (found,) = await told(racks)
    assert "somebody else's other names it; take it out of the members of the other" in found


async def test_the_last_hypernode_of_a_tier_is_vacant_until_a_group_exists(racks):
    put_in(racks, "x", "a1 b1 c1")
    put_in(racks, "y", "a2 a3 b2 c2")
    await asyncio.sleep(20)
    found = await findings(racks)
    assert [(f.code, f.severity) for f in found] == [
        *[("tiers-inconsistent", "error")] * 3,
        ("hypernode-vacant", "warning"),
    ]
    assert "give the nodes that tier's label" in found[-1].fix
    put_in(racks, "y", "a1 b1 c1")
    await asyncio.sleep(20)
    assert await told(racks) == []

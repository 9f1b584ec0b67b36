"""What `status` and `--fits` say about tiers and partitions."""

import asyncio
from collections import Counter

import msgspec
import pytest

from superpod.doctor import text
from superpod.doctor.status import status
from superpod.doctor.tiers import Partitioning
from superpod.runtime.errors import UsageError
from superpod.scheduling.shape import Shape
from testing.rig import parent_hypernode
from tests.doctor.cluster import cordon, restart_controller, seen
from tests.doctor.tiers import TIERS, label, make_tiers, partitioned

WHOLE_NODE = Shape(Counter(cpu=8000))


async def answer(rig, name=None, *parts, shape=WHOLE_NODE):
    return status(await seen(rig), name, shape, Partitioning(*parts) if parts else None)


def tables(result):
    return [part.splitlines() for part in text.listed(result, 0).split("\n\n")]


async def test_without_tiers_there_is_no_further_key_or_table(healthy):
    plain = await answer(healthy)
    document = msgspec.to_builtins(plain)
    assert {"tiers", "groups", "partitions"}.isdisjoint(document)
    assert {"parents", "partitions"}.isdisjoint(document["superPods"][0])
    assert text.listed(plain, 0) == text.overview(plain)
    assert list(text.footnotes(await answer(healthy, None, 2)))[1:] == [
        "Partitions of 2 pods that fit: 2 (1 in superpod-0, 1 in superpod-1)."
    ]
    assert list(text.footnotes(await answer(healthy, None, 4)))[1:] == [
        "Partitions of 4 pods that fit: 0."
    ]


async def test_tiers_that_no_node_has_a_label_for(healthy):
    restart_controller(healthy, tier_labels=TIERS)
    for superpod_id in "01":
        await healthy.shows(superpod_id, "TiersConsistent", "False", "LabelMissing")
    result = await answer(healthy)
    assert (result.tiers, result.groups, result.super_pods[0].parents) == ([], [], ())
    assert [row.split()[0] for row in tables(result)[1]] == ["SUPERPOD", "superpod-0", "superpod-1"]


async def test_the_tree_and_the_superpods_with_wrong_labels(healthy):
    await make_tiers(healthy)
    cordon(healthy, "c1")
    label(healthy, "b2", rack="r2")
    await healthy.shows("1", "TiersConsistent", "False", "LabelsDisagree")
    result = await answer(healthy, shape=None)
    _, tree, wrong = tables(result)
    assert tree == [
        "GROUP       TIER  VALUE  NODES  USABLE  SUPERPODS",
        "hn-t3-east  zone  east   10     9       superpod-3",
        "  hn-t2-r1  rack  r1     5      5       superpod-0,superpod-1",
        "  hn-t2-r2  rack  r2     4      3       superpod-2",
    ]
    assert [row.split()[:2] for row in wrong[1:]] == [
        ["superpod-1", "LabelsDisagree:"],
        ["superpod-3", "LabelMissing:"],
    ]
    assert msgspec.to_builtins(result)["groups"][2] == {
        **{"name": "hn-t2-r2", "tier": 2, "tierName": "rack", "value": "r2"},
        **{"parent": "hn-t3-east", "children": ["superpod-2"]},
        **{"nodeCount": 4, "usableNodes": 3, "fits": None},
    }

    rack, one = await answer(healthy, "hn-t2-r1"), await answer(healthy, "a1")
    assert (rack.is_one_superpod("hn-t2-r1"), one.is_one_superpod("a1")) == (False, True)
    assert [s.name for s in rack.super_pods] == ["superpod-0", "superpod-1"]
    assert [(group.name, group.fits) for group in rack.groups] == [("hn-t2-r1", 5)]
    assert "hn-t2-r1    rack  example.com/rack=r1\nhn-t3-east" in text.details(one, 0)
    with pytest.raises(UsageError, match="no SuperPod, group or node named 'hn-t2-r9'"):
        await answer(healthy, "hn-t2-r9")


async def test_a_group_is_found_by_its_value_and_a_superpod_by_its_hypernode(healthy):
    await make_tiers(healthy)
    assert await answer(healthy, "r1") == await answer(healthy, "hn-t2-r1")
    assert await answer(healthy, "hn-t1-2") == await answer(healthy, "superpod-2")
    label(healthy, "d1", rack="r1", zone="west")
    await healthy.shows("3", "TiersConsistent", "True", "Consistent")
    with pytest.raises(UsageError, match="the value r1; name one of hn-t2-r1, hn-t2-r1--"):
        await answer(healthy, "r1")


async def test_what_fits_in_each_tier_and_in_partitions(healthy):
    await make_tiers(healthy)
    assert list(text.footnotes(await answer(healthy, None, 2))) == [
        "Largest gang: 4, in superpod-2. Room in all SuperPods: 10.",
        "Largest gang in one rack: 5, in hn-t2-r1.",
        "Largest gang in one zone: 10, in hn-t3-east.",
        "Partitions of 2 pods that fit: 4 (1 in superpod-0, 1 in superpod-1, 2 in superpod-2).",
        "Most partitions in one rack: 2, in hn-t2-r1.",
        "Most partitions in one zone: 4, in hn-t3-east.",
    ]
    places = {"superpod": {}, "rack": {"hn-t2-r1": 1}, "3": {"hn-t3-east": 2}}
    for tier, expected in places.items():
        assert (await answer(healthy, None, 5, tier)).partitions.places == expected
    with pytest.raises(UsageError, match=r"'row'; the tiers are 1 \(superpod\), 2 \(rack\), 3"):
        await answer(healthy, None, 2, "row")

    for node in ("a1", "a2", "a3", "b1", "b2", "c1", "c2", "c3", "c4"):
        cordon(healthy, node)
    rack, _ = (await answer(healthy)).tiers
    assert (rack.largest_gang, rack.largest_gang_in) == (1, "superpod-3")


async def test_a_superpod_under_somebody_elses_parent_adds_no_room_to_its_groups(healthy):
    healthy.storage.create("hypernodes", parent_hypernode("theirs", "hn-t1-1"))
    await make_tiers(healthy)
    await healthy.shows("1", "HyperNodeReady", "False", "ForeignParent")
    result = await answer(healthy, None, 2)
    assert [(group.fits, group.partitions) for group in result.groups] == [(8, 3), (3, 1), (4, 2)]
    assert result.partitions.count == 4


async def test_no_group_or_partition_gets_both_ends_of_a_cut_link(healthy):
    await make_tiers(healthy)
    restart_controller(healthy, quarantine="off")
    partitioned(healthy, ["a1", "a2"], ["a3", "b1"], ["c1", "c2"])
    healthy.fabric.set_link("a1", "a3", up=False)
    await asyncio.sleep(120)
    result = await answer(healthy, None, 3)
    assert result.quarantine == []
    assert [group.fits for group in result.groups] == [9, 4, 4]
    assert result.partitions.places == {"superpod-2": 1}
    assert tables(result)[-1][1].endswith("no link between a1 and a3 (partitions w-0, w-1)")

"""`doctor --drain`, on SuperPods of three and two nodes with 8 CPUs each."""

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from superpod.doctor.cluster import UnreadableError
from superpod.doctor.drain import preview_drain
from superpod.runtime.errors import UsageError
from testing.rig import hypernode, parent_hypernode
from tests.doctor.cluster import (
    HARD,
    containers,
    cordon,
    create,
    fixes,
    gang,
    kill_urma,
    npus,
    report_node,
    report_npus,
    restart_controller,
    seen,
)


async def drain(rig, *nodes):
    return preview_drain(await seen(rig), nodes)


async def outcomes(rig, *nodes):
    gangs = (await drain(rig, *nodes)).gangs
    return {gang.object.rpartition("/")[2]: (gang.outcome, gang.room_in) for gang in gangs}


def fill(rig, *nodes):
    for node in nodes:
        create(rig, "pods", f"busy-{node}", spec=containers(8) | {"nodeName": node})


async def test_a_gang_with_a_spare_node_stops_and_runs_again(healthy):
    gang(healthy, ("a1", "a2"))
    gang(healthy, ("b1",), name="elsewhere")
    result = await drain(healthy, "a1")
    assert [(g.pods, g.outcome, g.room_in) for g in result.gangs] == [
        (["gang-0"], "stops", "superpod-0")
    ]
    assert [(f.code, f.severity) for f in result.findings] == [("gang-will-stop", "warning")]
    assert (await drain(healthy, "a3")).gangs == []


async def test_a_gang_that_fits_only_in_somebody_elses_hypernode_is_placeable(healthy):
    gang(healthy, [""] * 4)
    assert len(await fixes(healthy, "gang-unplaceable")) == 1
    healthy.domain(None, "g1 g2 g3 g4", agents=False, clos=True)
    healthy.storage.create("hypernodes", hypernode("gpu-rack", ["g1", "g2", "g3", "g4"]))
    assert await fixes(healthy, "gang-unplaceable") == []


async def test_a_gang_in_somebody_elses_hypernode_is_whole_and_finds_room_there(healthy):
    healthy.domain(None, "g1 g2 g3", agents=False, clos=True)
    healthy.storage.create("hypernodes", hypernode("gpu-rack", ["g1", "g2", "g3"]))
    gang(healthy, ("g1", "g2"))
    assert await outcomes(healthy, "g1") == {"gang": ("stops", "gpu-rack")}
    assert await fixes(healthy, "gang-split") == []


async def test_a_gang_is_tied_to_the_superpod_where_its_other_pods_stay(healthy):
    gang(healthy, ("a1", "a2"))
    fill(healthy, "a3")
    (found,) = (await drain(healthy, "a1")).findings
    assert (found.code, found.severity) == ("gang-will-strand", "error")
    assert "superpod-0, where its other pods stay, has 0" in found.message
    assert "restart all of its pods: superpod-1 has room" in found.fix
    assert await outcomes(healthy, "a1", "a2") == {"gang": ("stops", "superpod-1")}
    fill(healthy, "b1")
    assert await outcomes(healthy, "a1") == {"gang": ("stranded", None)}
    assert await outcomes(healthy, "a1", "a2") == {"gang": ("stranded", None)}


@pytest.mark.parametrize(
    "spoil",
    [
        cordon,
        kill_urma,
        lambda rig, node: rig.fabric.set_link("a2", node, up=False),
        lambda rig, node: report_node(rig, node, "PreSeparate"),
        lambda rig, node: report_npus(rig, node, cut_off=[0]),
    ],
    ids=["cordoned", "dead devices", "no link to a pod that stays", "closed", "NPU network"],
)
async def test_an_unhealthy_node_is_no_room_even_without_quarantine(healthy, spoil):
    restart_controller(healthy, quarantine="off")
    for node in ("a1", "a2", "a3"):
        report_npus(healthy, node)
    gang(healthy, ("a1", "a2"), pod=npus(8))
    assert await outcomes(healthy, "a1") == {"gang": ("stops", "superpod-0")}
    spoil(healthy, "a3")
    await asyncio.sleep(120)
    assert await outcomes(healthy, "a1") == {"gang": ("stranded", None)}


async def test_a_cut_link_to_the_drained_node_does_not_matter(healthy):
    restart_controller(healthy, quarantine="off")
    gang(healthy, ("a1", "a2"))
    healthy.fabric.set_link("a1", "a3", up=False)
    await asyncio.sleep(120)
    assert await outcomes(healthy, "a1") == {"gang": ("stops", "superpod-0")}


async def test_the_older_gang_gets_the_only_spare_room(healthy):
    gang(healthy, ("a1", "a2"), cpu=4, name="older")
    await asyncio.sleep(2)
    gang(healthy, ("a1", "a2"), cpu=4, name="newer")
    create(healthy, "pods", "half", spec=containers(4) | {"nodeName": "a3"})
    assert await outcomes(healthy, "a1") == {
        "older": ("stops", "superpod-0"),
        "newer": ("stranded", "superpod-1"),
    }


async def test_a_gang_that_keeps_its_minimum_continues(healthy):
    gang(healthy, ("a1", "a2", "a3"), minMember=2)
    assert await outcomes(healthy, "a1") == {"gang": ("continues", None)}
    assert (await drain(healthy, "a1")).findings == []
    assert await outcomes(healthy, "a1", "a2") == {"gang": ("stranded", "superpod-1")}


@pytest.mark.parametrize(
    ("topology", "room"),
    [
        (None, "the cluster"),
        ({"mode": "soft"}, "the cluster"),
        (HARD | {"highestTierAllowed": 2}, "spine"),
    ],
)
async def test_a_looser_constraint_allows_another_superpod(healthy, topology, room):
    healthy.storage.create("hypernodes", parent_hypernode("spine", "hn-t1-0", "hn-t1-1"))
    gang(healthy, ("a1", "a2", "a3"), networkTopology=topology)
    assert await outcomes(healthy, "a1") == {"gang": ("stops", room)}


async def test_a_sub_group_is_tied_to_its_superpod(healthy):
    policy = {"name": "p", "subGroupSize": 2, "matchLabelKeys": ["p"], "networkTopology": HARD}
    gang(healthy, ("b1", "b2"), labels={"p": "0"}, networkTopology=None, subGroupPolicy=[policy])
    assert await outcomes(healthy, "b1") == {"gang": ("stranded", "the cluster")}


async def test_pods_that_avoid_each_other_do_not_share_a_node(healthy):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    gang(healthy, ("b1", "b2"), cpu=1, labels={"a": "b"}, pod={"affinity": apart})
    gang(healthy, ("b1", "b2"), cpu=1, name="plain")
    assert await outcomes(healthy, "b1") == {
        "gang": ("stranded", "superpod-0"),
        "plain": ("stops", "superpod-1"),
    }


@pytest.mark.parametrize(
    ("of_job", "of_task", "outcome"),
    [
        ({"event": "PodEvicted", "action": "RestartJob"}, {}, ("stops", "superpod-0")),
        ({}, {"events": ["*"], "action": "RestartJob"}, ("stops", "superpod-0")),
        (
            {"event": "*", "action": "RestartJob"},
            {"event": "*", "action": "AbortJob"},
            ("ends", None),
        ),
        ({"event": "TaskCompleted", "action": "CompleteJob"}, {}, ("stranded", "superpod-0")),
    ],
)
async def test_the_policy_of_a_job_decides_what_an_eviction_does(healthy, of_job, of_task, outcome):
    task = {"name": "w", "replicas": 2, "policies": [of_task]}
    create(healthy, "jobs", "job", spec={"tasks": [task], "policies": [of_job]})
    owner = {
        "kind": "Job",
        "name": "job",
        "uid": healthy.all("jobs")["default/job"]["metadata"]["uid"],
    }
    gang(healthy, ("b1", "b2"), labels={"volcano.sh/task-spec": "w"}, owner=owner)
    assert await outcomes(healthy, "b1") == {"gang": outcome}


async def test_it_says_what_it_cannot_know(healthy):
    gang(healthy, ("a1", "a2"))
    with pytest.raises(UsageError, match=r"there is no Node named a9$"):
        await drain(healthy, "a1", "a9")
    report_npus(healthy, "a3")
    healthy.api.inject(ApiFault("status", "cli", "configmaps", ["list"], status=403))
    assert [f.code for f in (await drain(healthy, "a1")).findings] == [
        "gang-will-stop",
        "check-skipped",
    ]
    healthy.api.inject(ApiFault("status", "cli", "pods", ["list"], status=403))
    with pytest.raises(UnreadableError, match="cannot read pods"):
        await drain(healthy, "a1")

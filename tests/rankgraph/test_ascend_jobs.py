"""These tests cover AscendJobs, and the rank table 2.0 of a gang on A5 NPUs."""

import json

import pytest

from simulator.cluster.apiserver.server import ApiFault
from superpod.cli.rankgraph import write_export
from superpod.kube.api import Api
from superpod.rankgraph import RankGraphError, load
from superpod.rankgraph.live.cluster import job_graph
from superpod.rankgraph.live.running_gang import NotRunningError
from superpod.rankgraph.render.results import overview
from superpod.runtime.errors import UsageError
from testing.ascend import A5_CONFIGURATION, KIND, ascend_job, ascend_pod, level
from testing.backends.base import ROOT

TOPO = str(ROOT / "examples/rankgraph/ub-topo.json")
EVERY_NETWORK = "UBG", "UBOE", "ROCE"


def start(rig, networks=("ROCE",), leader="Master", **options):
    """Run three pods with NPUs: two in SuperPod 0, and one in SuperPod 1."""
    rig.install_crd("ascendjobs")
    rig.labelled("0", "n0 n1")
    rig.labelled("1", "n2")
    workers = 3 if leader == "Scheduler" else 2
    job = rig.storage.create("ascendjobs", ascend_job(leader, workers, **options))
    first = None if leader == "Scheduler" else 0
    rig.storage.create("pods", ascend_pod(job, leader.lower(), 0, "n0", first, networks))
    for index, at in enumerate(range(3 - workers, 3)):
        rig.storage.create("pods", ascend_pod(job, "worker", index, f"n{at}", at, networks))
    return job


async def read(rig, name="train", topo=None):
    return await job_graph(Api(rig.api.connect("cli")), f"default/{name}", [], 900, topo)


def annotate(rig, name, annotations):
    rig.storage.patch("pods", f"default/train-{name}", {"metadata": {"annotations": annotations}})


async def test_the_export_is_a_table_2_0_with_the_annotations_levels(rig, tmp_path):
    start(rig)
    result = await read(rig)
    write_export(result, str(tmp_path / "hccl.json"), None)
    table = json.loads((tmp_path / "hccl.json").read_text())
    assert (table["version"], table["status"], table["rank_count"]) == ("2.0", "completed", 6)
    assert table["rank_list"][5] == {
        **{"rank_id": 5, "local_id": 1, "device_id": 1},
        "level_list": [
            level(0, "unit2", "192.0.2.6", ["0/0"]),
            level(1, "1", "198.51.100.6", ["0/4"]),
            level(3, "all", "203.0.113.6", ["0/5"]),
        ],
    }
    pods = [rank.pod for rank in result.graph.ranks[::2]]
    assert pods == ["train-master-0", "train-worker-0", "train-worker-1"]
    assert [link.protocol for link in result.graph.links(0, 0, 1)] == ["UB_CTP"]

    own = await read(rig, topo=TOPO)
    assert own.graph == load(table, TOPO)
    assert (own.graph.layers(), own.notes, overview(own).ring) == ([0, 1, 3], [], None)


@pytest.mark.parametrize(
    ("offered", "asked", "layer", "protocol", "address"),
    [
        (EVERY_NETWORK, None, 3, "ROCE", "203.0.113.5"),
        (EVERY_NETWORK, "uboe", 2, "UBOE", "203.0.113.105"),
        (("UBG", "UBOE"), None, 2, "UBOE", "203.0.113.105"),
        (("UBG", "ROCE"), "UBoE", 2, "UB_RTP", f"{5:032x}"),
        (("UBOE",), "roce", 3, "ROCE", None),
        ((), None, 1, "ROCE", None),
    ],
)
async def test_one_network_joins_the_superpods(rig, offered, asked, layer, protocol, address):
    start(rig, offered, labels={"scaleout-type": asked} if asked else {})
    result = await read(rig)
    levels = result.table_v2()["rank_list"][4]["level_list"]
    assert [each["net_layer"] for each in levels] == sorted({0, 1, layer})
    outer = [item["addr"] for each in levels[2:] for item in each["rank_addr_list"]]
    assert outer == ([address] if address else [])
    (link,) = result.graph.links(2, 0, 4)
    assert (link.protocol, link.dst.address) == (protocol, address)
    assert overview(result).crossings.count == 8


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: "{", "pod train-worker-0 has no network levels for rank 2"),
        (lambda _: None, "pod train-worker-0 has no network levels for rank 2"),
        (lambda _: '{"devices": [{"device_id": "0", "levelList": null}]}', "no network levels"),
        (lambda text: text.replace('"level": 0', '"level": []'), "no network levels"),
        (lambda text: text.replace("203.0.113.3", "x"), r"rank_list\[2\].level_list\[2\].*addr"),
        (lambda text: text.replace("IPV4", "MAC"), "addr_type"),
        (lambda text: text.replace("unit1", "unit0"), "local_id"),
    ],
)
async def test_a_bad_annotation_gives_a_graph_but_no_table(rig, change, cause):
    start(rig)
    before = rig.all("pods")["default/train-worker-0"]["metadata"]["annotations"][A5_CONFIGURATION]
    annotate(rig, "worker-0", {A5_CONFIGURATION: change(before)})
    api = Api(rig.api.connect("cli"))
    result = await job_graph(api, "default/train", ["huawei.com/npu"], 900)
    assert len(result.graph.instances(0)) == 3
    with pytest.raises(RankGraphError, match=cause):
        write_export(result, "-", "rank-table")


async def test_an_unknown_scaleout_type_gives_no_table(rig):
    start(rig, labels={"scaleout-type": "ib"})
    with pytest.raises(RankGraphError, match="scaleout-type is 'ib', and not roce or uboe"):
        write_export(await read(rig), "-", "rank-table")


async def test_a_leader_without_npus_has_no_rank_and_fills_no_gap(rig):
    job = start(rig, leader="Scheduler", minAvailable=2)
    whole = await read(rig)
    assert (whole.graph.ranks[0].pod, whole.missing) == ("train-worker-0", [])
    backup = ascend_pod(job, "worker", 1, "n2", 1)
    backup["metadata"]["name"] += "-backup"
    rig.storage.create("pods", backup)
    ended = {"status": {"phase": "Failed"}}
    rig.storage.edit("pods", "default/train-worker-0", lambda p: p.update(ended), status=True)
    rig.storage.delete("pods", "default/train-worker-2")
    result = await read(rig)
    assert result.missing[:2] == [
        "pod train-worker-0 has failed, pod train-worker-2 is terminating",
        "pods train-worker-1 and train-worker-1-backup have the same index",
    ]
    with pytest.raises(UsageError, match="no rank table is written"):
        write_export(result, "-", "rank-table")


async def test_it_needs_all_of_its_pods_and_its_leader_comes_first(rig):
    start(rig, leader="Chief")
    for name in ("chief-0", "worker-0", "worker-1"):
        annotate(rig, name, {"hccl/rankIndex": None})
    assert (await read(rig)).graph.ranks[0].pod == "train-chief-0"
    rig.storage.delete("pods", "default/train-chief-0")
    states = {
        "conditions": [{"type": kind, "status": "True"} for kind in ("Created", "Restarting")]
    }
    rig.storage.edit("ascendjobs", "default/train", lambda j: j.update(status=states), status=True)
    with pytest.raises(NotRunningError, match=r"AscendJob .* needs 3 .* 2 \(phase Restarting\)"):
        await read(rig)


async def test_its_podgroup_has_the_same_table_and_the_kind_is_optional(rig):
    with pytest.raises(RankGraphError, match="no Volcano Job, AscendJob or PodGroup default/train"):
        await read(rig)
    uid = start(rig, EVERY_NETWORK, labels={"scaleout-type": "uboe"})["metadata"]["uid"]
    rig.install_crd("podgroups")
    owners = [KIND | {"name": "train", "uid": uid}]
    metadata = {"name": f"train-{uid}", "namespace": "default", "ownerReferences": owners}
    rig.storage.create("podgroups", {"metadata": metadata, "spec": {"minMember": 3}})
    assert (await read(rig, f"train-{uid}")).table_v2() == (await read(rig)).table_v2()

    rig.api.inject(ApiFault("status", "cli", "ascendjobs", status=403))
    assert "You may not get AscendJobs" in (await read(rig, f"train-{uid}")).notes[0]
    with pytest.raises(
        RankGraphError, match=r"PodGroup default/train\. You may not get AscendJobs"
    ):
        await read(rig)

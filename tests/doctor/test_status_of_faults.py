"""What `status` shows of quarantine, NPUs and the gangs on a fault, and what `--fits` offers."""

import asyncio
from collections import Counter

import msgspec
import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.nodes import NPU
from simulator.cluster.training import clusterd, devices
from superpod.doctor import text
from superpod.doctor.reading import read_for_status
from superpod.doctor.status import status
from superpod.kube.api import Api
from superpod.output import tables
from superpod.scheduling.shape import Shape
from testing.rig import STALE_AFTER
from tests.doctor.cluster import (
    GANG,
    exempt,
    gang,
    kill_urma,
    npus,
    report_node,
    report_npus,
    restart_controller,
)


async def shown(rig, name=None, **requests):
    shape = Shape(Counter({key: n * 1000 for key, n in requests.items()})) if requests else None
    api = Api(rig.api.connect("cli"))
    return status(await read_for_status(api, STALE_AFTER, fits=bool(shape)), name, shape)


async def offered(rig, **requests):
    found = await shown(rig, "0", **requests or {"cpu": 8})
    nodes = {node.name: node.fits for node in found.super_pods[0].nodes if node.fits}
    assert found.largest_gang == sum(nodes.values())
    return nodes


async def test_a_healthy_cluster_has_no_further_tables_and_its_pods_are_not_read(healthy):
    healthy.api.inject(ApiFault("status", "cli", "pods", ["list"], status=403))
    before = healthy.api.count("cli", verbs=["list"], plural="pods")
    found = await shown(healthy)
    assert (text.troubles(found, 0), found.not_shown) == ("", {})
    assert healthy.api.count("cli", verbs=["list"], plural="pods") == before


async def test_a_node_is_shown_from_its_fault_to_its_release(healthy):
    async def row():
        lines = text.troubles(await shown(healthy), healthy.env.now()).splitlines()
        return " ".join(" ".join(lines[1:]).split())

    restart_controller(healthy, quarantine_delay=200, release_delay=600)
    kill_urma(healthy, "a3")
    await asyncio.sleep(120)
    assert (await row()).startswith("a3 Pending")
    await asyncio.sleep(300)
    assert await row() == "a3 Tainted 3m ago after repair no URMA device of a3 works"
    found = await shown(healthy, "0")
    assert (found.super_pods[0].usable_nodes, found.super_pods[0].nodes[2].state) == (
        3,
        "Quarantined",
    )
    (record,) = healthy.superpod("0")["status"]["quarantine"]
    unset = {
        "superPod": "superpod-0",
        "tainted": True,
        "releaseAt": None,
        "relapses": 0,
        "dryRun": False,
    }
    assert msgspec.to_builtins(found)["quarantine"] == [record | unset]
    assert (await shown(healthy, "1")).quarantine == []
    kill_urma(healthy, "a3", faulty=False)
    await asyncio.sleep(235)
    assert await row() == "a3 Releasing 3m ago in 6m was: no URMA device of a3 works"
    await asyncio.sleep(600)
    assert await row() == ""


async def test_the_taint_and_not_the_record_says_whether_a_node_is_out(healthy):
    kill_urma(healthy, "a3")
    await asyncio.sleep(120)
    healthy.signal(healthy.leader, kill=True)
    taints = healthy.all("nodes")["a3"]["spec"]["taints"]
    healthy.labelled(None, "stray")
    healthy.storage.patch("nodes", "stray", {"spec": {"taints": taints}})
    healthy.storage.patch("nodes", "a3", {"spec": {"taints": None}})
    assert [
        (q.node, q.super_pod, q.tainted, q.state) for q in (await shown(healthy)).quarantine
    ] == [
        ("a3", "superpod-0", False, "TaintMissing"),
        ("stray", None, True, "LeftBehind"),
    ]


async def test_every_table_fits_80_columns(healthy, monkeypatch):
    restart_controller(healthy, quarantine="dry-run")
    gang(healthy, ("a1", "a3"))
    healthy.fabric.set_link("a1", "a3", up=False)
    exempt(healthy, "b1")
    kill_urma(healthy, "b1")
    report_npus(healthy, "a2", range(6), cut_off=[6], levels={7: "PreSeparateNPU"})
    report_node(healthy, "a2", "UnHealthy")
    await asyncio.sleep(120)
    found = await shown(healthy)
    assert [(q.state, q.dry_run, q.tainted) for q in found.quarantine] == [
        ("Tainted", True, False),
        ("Exempt", True, False),
    ]
    piped = text.troubles(found, healthy.env.now())
    assert "NPU 0, 1, 2, 3, 4, 5 failed; NPU 6 without network; NPU 7 closed to new pods" in piped
    assert f"{GANG}  no link between a1 and a3" in piped
    monkeypatch.setattr(tables, "screen_width", lambda: 80)
    folded = text.troubles(found, healthy.env.now())
    assert max(map(len, folded.splitlines())) <= 80
    assert sorted(folded.split()) == sorted(piped.split())


async def test_clusterd_is_preferred_and_its_pod_is_needed_to_tell(healthy):
    clusterd.publish_pod(healthy.storage, "running")
    switches = {"a2": {"FaultLevel": "PreSeparate"}, "a3": {"NodeStatus": "SubHealthy"}}
    lists = {"DeviceList": devices.device_lists([5], reports=[(6, "SubHealthFault")])}
    devices.put(healthy.storage, clusterd.shard("switch-0", switches))
    devices.put(healthy.storage, clusterd.shard("device-0", {"a1": lists}))
    report_npus(healthy, "a1", [3])
    assert {h.node: h.problems for h in (await shown(healthy)).npu_health} == {
        "a1": ["NPU 5 failed", "NPU 6 sub-healthy"],
        "a2": ["pre-separation closes it to new pods"],
        "a3": ["its UB switch is sub-healthy"],
    }
    healthy.api.inject(ApiFault("status", "cli", "pods", ["list"], status=403))
    assert "cannot read pods in mindx-dl" in (await shown(healthy)).not_shown["npuHealth"]


async def test_sub_health_touches_only_a_gang_that_asks(healthy):
    report_npus(healthy, "a1")
    devices.put(healthy.storage, clusterd.shard("switch-0", {"a1": {"NodeStatus": "SubHealthy"}}))
    for name, strategy in (("stays", "ignore"), ("leaves", "graceExit")):
        gang(healthy, ["a1"], pod=npus(4), name=name)
        labels = {"metadata": {"labels": {"subHealthyStrategy": strategy}}}
        healthy.storage.patch("podgroups", f"default/{name}", labels)
    assert [g.object for g in (await shown(healthy)).touched_gangs] == ["PodGroup/default/leaves"]


async def test_a_user_who_may_not_read_npu_health_or_pods_gets_the_rest(healthy):
    kill_urma(healthy, "a3")
    await asyncio.sleep(120)
    for plural in ("configmaps", "pods"):
        healthy.api.inject(ApiFault("status", "cli", plural, ["list"], status=403))
    assert list((await shown(healthy)).not_shown) == ["touchedGangs"]
    report_npus(healthy, "a1", [3])
    found = await shown(healthy)
    assert [entry.node for entry in found.quarantine] == ["a3"]
    assert [note.partition(": 403")[0] for note in text.omissions(found)] == [
        "NPU health is not shown: cannot read configmaps in kube-system",
        "The gangs that faults touch are not shown: cannot read pods",
    ]


@pytest.mark.parametrize("mode", ["on", "dry-run", "off"])
async def test_fits_offers_only_nodes_that_reach_each_other(healthy, mode):
    restart_controller(healthy, quarantine=mode)
    gang(healthy, ["a1"], cpu=4)
    assert await offered(healthy, cpu=4) == {"a1": 1, "a2": 2, "a3": 2}
    healthy.fabric.set_link("a1", "a3", up=False)
    await asyncio.sleep(120)
    # Quarantine takes out the idle end, which is the one with more room.
    end = {"a1": 1} if mode == "on" else {"a3": 2}
    assert await offered(healthy, cpu=4) == {"a2": 2} | end
    kill_urma(healthy, "a2")
    await asyncio.sleep(120)
    assert await offered(healthy, cpu=4) == end


async def test_fits_remembers_a_fault_whose_reports_have_fallen_silent(healthy):
    restart_controller(healthy, quarantine="off")
    healthy.fabric.set_link("a1", "a3", up=False)
    await asyncio.sleep(120)
    for node in ("a1", "a2", "a3"):
        healthy.signal(f"agent/{node}", kill=True)
    await asyncio.sleep(STALE_AFTER + 60)
    assert len(await offered(healthy)) == 2


async def test_fits_does_not_add_up_two_domains_under_one_id(healthy):
    for node in ("b1", "b2"):
        healthy.label(node, "0")
    await healthy.reaches({"0": "a1 a2 a3 b1 b2"})
    assert list(await offered(healthy)) == ["a1", "a2", "a3"]


async def test_fits_counts_each_unfit_npu_once(healthy):
    report_npus(healthy, "a1", [0], cut_off=[0, 1])
    report_npus(healthy, "a2")
    report_npus(healthy, "a3")
    report_node(healthy, "a3", "UnHealthy")
    assert await offered(healthy, **{NPU: 1}) == {"a1": 6, "a2": 8}

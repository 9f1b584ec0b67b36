"""Elastic training among others: owners, waiting gangs, and a scheduler that knows less."""

import asyncio

import pytest

from simulator.cluster.training import devices, jobs
from tests.elastic.cluster import plain

KEY = "default/train"
CANCEL = "matrix.openfuyao.cn/elastic-cancel"


async def test_a_cancel_annotation_outside_a_resize_does_not_lose_the_job(cluster):
    await cluster.running()
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    await asyncio.sleep(20)
    cluster.storage.edit(
        "jobs", KEY, lambda j: j["metadata"]["annotations"].update({CANCEL: "true"})
    )
    await asyncio.sleep(3600)
    assert jobs.phase_of(cluster.job()) == "Running"
    cluster.npu("a2", None)
    await asyncio.sleep(900)
    assert cluster.sizes() == ["4x8", "2x8"]
    assert CANCEL in await cluster.says("NotResizable")
    cluster.storage.edit("jobs", KEY, lambda j: j["metadata"]["annotations"].pop(CANCEL))
    await cluster.runs(4, within=400)


async def test_an_owners_deletion_while_we_are_down_is_final(cluster):
    await cluster.running()
    cluster.on_write(1, lambda change: cluster.signal(change.actor, kill=True))
    cluster.npu("a2", "chip")
    await asyncio.sleep(120)
    assert cluster.records()
    cluster.storage.edit(
        "jobs", KEY, lambda j: j["metadata"].update(finalizers=["example.org/audit"])
    )
    cluster.storage.delete("jobs", KEY)
    cluster.elastic()
    await asyncio.sleep(60)
    cluster.storage.edit("jobs", KEY, lambda j: j["metadata"].pop("finalizers"))
    await asyncio.sleep(120)
    assert cluster.job() is None, cluster.sizes()


async def test_a_scale_out_does_not_hand_all_its_nodes_to_a_waiting_gang(cluster):
    await cluster.running()
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    cluster.submit(4, "queued", edit=plain)
    await asyncio.sleep(60)
    cluster.npu("a2", None)
    await asyncio.sleep(3600)
    assert cluster.sizes() == ["4x8", "2x8"]
    assert "default/queued waits" in await cluster.says("ScaleOutHeld")
    cluster.storage.delete("jobs", "default/queued")
    await cluster.runs(4)


async def cut_off(cluster, nodes, **job):
    """Without quarantine, so that only the Job's own node affinity keeps it off a1."""
    cluster.signal(cluster.topology)
    cluster.controller(debounce=0.0, quarantine="off")
    cluster.rack("a", nodes, agents=True)
    first = cluster.submit(4, **job)
    cluster.elastic()
    await cluster.runs(4)
    for peer in nodes.split()[1:]:
        cluster.fabric.set_link("a1", peer, up=False)
    return first["spec"]["tasks"][0]["template"]


POOL = {"matchExpressions": [{"key": "nodeDEnable", "operator": "Exists"}]}
NOT_A1 = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["a1"]}]}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.mark.parametrize(("own", "shrunk"), [([], [NOT_A1]), ([POOL, {}], [POOL | NOT_A1, {}])])
async def test_a_replacement_keeps_off_a_node_without_links(cluster, own, shrunk):
    def affinity(terms):
        return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}

    def edit(job):
        if own:
            job["spec"]["tasks"][0]["template"]["spec"]["affinity"] = affinity(own)

    template = await cut_off(cluster, "a1 a2 a3 a4", edit=edit)
    await cluster.says("ScaledIn", within=300)
    assert cluster.job()["spec"]["tasks"][0]["template"]["spec"]["affinity"] == affinity(shrunk)
    await cluster.runs(2)
    assert cluster.nodes_of() == "a2 a3"
    for peer in ("a2", "a3", "a4"):
        cluster.fabric.set_link("a1", peer, up=True)
    await cluster.runs(4, within=600)
    assert cluster.job()["spec"]["tasks"][0]["template"] == template
    assert "matrix.openfuyao.cn/elastic-avoids" not in cluster.job()["metadata"]["annotations"]


async def test_a_job_that_fits_only_on_a_node_it_avoids_is_moved(cluster):
    await cut_off(cluster, "a1 a2 a3 a4")
    await cluster.runs(2, within=400)
    await asyncio.sleep(20)
    (name,) = [name for name in cluster.processes if name.startswith("elastic")]
    await cluster.stop(name)
    for other in ("on-a1", "on-a4"):
        cluster.submit(1, other, edit=plain)
        await cluster.runs(1, name=other)
    cluster.storage.delete("jobs", "default/on-a1")
    cluster.fabric.set_link("a1", "a3", up=True)
    cluster.power("a2", False)
    await asyncio.sleep(400)
    for key in [key for key in cluster.all("pods") if key.startswith(KEY)]:
        cluster.storage.delete("pods", key)
    await asyncio.sleep(100)
    cluster.elastic()
    await cluster.runs(2, within=600)
    assert cluster.nodes_of() == "a1 a3"


@pytest.mark.parametrize(("gates", "sizes"), [([], 2), ([{"name": "example.org/queue"}], 3)])
async def test_waiting_pods_hold_a_scale_out_unless_they_are_gated(cluster, gates, sizes):
    await cluster.running()
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    for index in range(3):
        pod = jobs.pod_object(cluster.job(), index)
        group = {"scheduling.k8s.io/group-name": "gang"}
        meta = {"name": f"gang-{index}", "namespace": "default", "annotations": group}
        spec = pod["spec"] | {"schedulingGates": gates}
        cluster.storage.create("pods", pod | {"metadata": meta, "spec": spec})
    cluster.npu("a2", None)
    await asyncio.sleep(900)
    assert cluster.sizes() == ["4x8", "2x8", "4x8"][:sizes]


@pytest.mark.parametrize(("has_peer", "sizes"), [(False, 2), (True, 3)])
async def test_a_waiting_pod_with_peers_holds_no_node_without_network(cluster, has_peer, sizes):
    await cluster.running("a1 a2", replicas=1)
    assert cluster.nodes_of() == "a1"
    pod, group = jobs.pod_object(cluster.job(), 0), {"scheduling.k8s.io/group-name": "gang"}

    def create(name, node, annotations):
        meta = {"name": name, "namespace": "default", "annotations": annotations}
        spec = pod["spec"] | {"nodeName": node}
        cluster.storage.create("pods", pod | {"metadata": meta, "spec": spec})

    create("running", "a2", group if has_peer else {})
    cluster.npu("a1", "chip")
    await cluster.runs(1, npus=4)
    create("waiting", "", group)
    cluster.npu("a1", "network")
    await asyncio.sleep(900)
    assert cluster.sizes() == ["1x8", "1x4", "1x8"][:sizes]


async def test_unknown_data_causes_no_resize(cluster):
    await cluster.running()
    cluster.npu("a2", "chip")
    name = "mindx-dl-deviceinfo-a2"
    cluster.storage.delete("configmaps", f"kube-system/{name}")
    await asyncio.sleep(600)
    assert cluster.sizes() == ["4x8"]
    devices.put(cluster.storage, devices.configmap("kube-system", name, {"DeviceInfoCfg": "junk"}))
    await asyncio.sleep(600)
    assert cluster.sizes() == ["4x8"], cluster.said("ScaledIn")


async def test_a_running_job_that_no_fault_has_hit_is_not_shrunk(cluster):
    cluster.rack("a", "a1 a2 a3 a4")
    cluster.npu("a4", "chip")
    # The model binds all or none. Volcano binds what fits, from minAvailable up.
    cluster.volcano._schedule = lambda job: None

    def three(job):
        job["spec"]["minAvailable"] = job["spec"]["tasks"][0]["minAvailable"] = 3

    cluster.submit(4, edit=three)
    await asyncio.sleep(5)
    for i in range(3):
        cluster.storage.edit(
            "pods",
            f"{KEY}-worker-{i}",
            lambda p, i=i: p.update(spec=p["spec"] | {"nodeName": f"a{i + 1}"}),
        )
    await cluster.runs(4)
    cluster.elastic()
    await asyncio.sleep(120)
    assert cluster.sizes() == ["4x8"], cluster.said("ScaledIn")


async def test_a_silent_node_is_not_grown_into_after_a_restart(cluster):
    name = await cluster.running()
    cluster.node_info("a1", {"HeartbeatTime": 1, "HeartbeatInterval": 120})
    await cluster.runs(2, within=600)
    await asyncio.sleep(1800)
    await cluster.stop(name)
    cluster.elastic()
    await asyncio.sleep(1800)
    assert cluster.sizes() == ["4x8", "2x8"]


async def test_a_flap_while_the_job_restarts_starts_the_delay_again(cluster):
    await cluster.running()
    cluster.npu("a4", "chip")
    await cluster.runs(2)
    cluster.npu("a4", None)
    await asyncio.sleep(260)
    cluster.volcano.set_phase(cluster.job(), "Restarting")
    await asyncio.sleep(6)
    cluster.npu("a4", "chip")
    await asyncio.sleep(20)
    cluster.npu("a4", None)
    await asyncio.sleep(12)
    cluster.volcano.set_phase(cluster.job(), "Pending")
    assert await cluster.runs(4, within=600) > 250


async def test_a_job_that_volcano_leaves_restarting_without_pods_is_shrunk(cluster):
    await cluster.running()
    cluster.volcano.set_phase(cluster.job(), "Restarting")
    cluster.npu("a4", "chip")
    for key in list(cluster.storage.objects("pods")):
        cluster.storage.delete("pods", key, grace=0)
    await cluster.runs(2, within=300)
    assert cluster.sizes() == ["4x8", "2x8"]


@pytest.mark.parametrize(("change", "sizes"), [("delete", ["4x8", "2x8"]), ("leave", ["4x8"])])
async def test_a_job_is_shrunk_for_a_node_that_went_unseen_unless_it_only_left_the_pool(
    cluster, change, sizes
):
    await cluster.stop(await cluster.running())
    if change == "delete":
        cluster.storage.delete("nodes", "a4")
    else:
        left = {"metadata": {"labels": {"nodeDEnable": None}}, "spec": {"unschedulable": True}}
        cluster.storage.patch("nodes", "a4", left)
    cluster.fabric.servers["a4"].registered = False
    await asyncio.sleep(60)
    cluster.elastic()
    await asyncio.sleep(1800)
    assert cluster.sizes() == sizes


async def test_the_record_goes_after_a_move(cluster):
    await cluster.running()
    cluster.rack("b", "b1 b2 b3 b4")
    cluster.npu("a2", "chip")
    await cluster.says("Moved")
    cluster.npu("a2", None)
    await asyncio.sleep(3600)
    assert not list(cluster.records())


async def test_an_edit_of_min_available_is_kept(cluster):
    await cluster.running()
    cluster.npu("a2", "chip")
    await cluster.runs(2)

    def one(job):
        job["spec"]["minAvailable"] = job["spec"]["tasks"][0]["minAvailable"] = 1

    cluster.storage.edit("jobs", KEY, one)
    cluster.npu("a2", None)
    await cluster.runs(4, within=400)
    assert cluster.job()["spec"]["minAvailable"] == 1


async def test_a_job_whose_pods_have_all_succeeded_is_not_run_again(cluster):
    await cluster.running()
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    cluster.npu("a2", None)
    await asyncio.sleep(280)
    # Volcano's controller is behind, so the Job's status does not say so yet.
    for key in list(cluster.all("pods")):
        cluster.storage.edit(
            "pods", key, lambda p: p["status"].update(phase="Succeeded"), status=True
        )
    await asyncio.sleep(60)
    assert cluster.sizes() == ["4x8", "2x8"]

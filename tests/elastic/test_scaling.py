"""When a Job is resized, and to what."""

import asyncio

import pytest

from simulator.cluster.training import devices, jobs
from testing.rig import until

HOUR = 3600


def names(count, rack="a"):
    return " ".join(f"{rack}{number + 1}" for number in range(count))


async def test_it_halves_on_a_fault_and_returns_as_it_was(cluster):
    name = await cluster.running()
    first = cluster.job()
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    assert "a2" not in cluster.nodes_of()
    assert await cluster.says("ScaledIn") == (
        "Resized from 4 x 8 NPUs to 2 x 8 NPUs: a2: NPU 3 failed. Its original size is 4 x 8 NPUs."
    )
    await asyncio.sleep(20)
    assert await cluster.metric(name, "superpod_elastic_job_npus") == [16, 32]
    assert await cluster.metric(name, "superpod_elastic_nodes") == [3, 1, 0, 0]
    assert await cluster.writes_during(HOUR, "elastic") == 0
    cluster.npu("a2", None)
    assert 300 < await cluster.runs(4, within=400) < 330
    await until(lambda: not cluster.records())
    last = cluster.job()
    del last["metadata"]["annotations"]["matrix.openfuyao.cn/elastic-resize"]
    assert last["spec"] == first["spec"]
    assert last["metadata"].keys() == first["metadata"].keys()
    assert last["metadata"]["annotations"] == first["metadata"]["annotations"]
    assert await cluster.metric(name, "superpod_elastic_decisions_total", reason="ScaledOut") == [1]


@pytest.mark.parametrize(
    ("replicas", "lost", "job", "expected"),
    [
        (8, 1, {}, 4),
        (8, 5, {}, 2),
        (7, 1, {}, 3),
        (8, 1, {"min_replicas": 5}, 5),
        (8, 5, {"min_replicas": 3}, 3),
        (8, 1, {"policy": "fit"}, 7),
        (8, 5, {"policy": "fit"}, 3),
        (2, 1, {}, 1),
    ],
)
async def test_the_size_after_a_fault(cluster, replicas, lost, job, expected):
    await cluster.running(names(replicas), replicas, **job)
    for node in names(lost).split():
        cluster.npu(node, "chip")
    await cluster.runs(expected)
    await asyncio.sleep(HOUR)
    assert cluster.sizes() == [f"{replicas}x8", f"{expected}x8"]


async def test_a_one_node_job_goes_down_its_sizes_and_ignores_the_network(cluster):
    await cluster.running("a1", 1)
    cluster.npu("a1", "network", 0)
    assert await cluster.writes_during(600, "elastic") == 0
    for chips, npus in (([7], 4), ([0, 1, 2, 3], 2), ([4, 5], 1)):
        cluster.npu("a1", "chip", *chips)
        await cluster.runs(1, npus)
    cluster.npu("a1", None, *range(8))
    await cluster.runs(1, 8, within=400)
    assert cluster.sizes() == ["1x8", "1x4", "1x2", "1x1", "1x8"]


async def test_a_network_fault_hits_a_job_on_several_nodes(cluster):
    await cluster.running()
    cluster.npu("a1", "network")
    assert "a1: NPU 3 lost the network" in await cluster.says("ScaledIn")


async def test_a_fault_on_a_chip_that_it_does_not_hold_changes_nothing(cluster):
    await cluster.running("a1 a2", 2, npus=6)
    cluster.npu("a1", "chip", 7)
    assert await cluster.writes_during(600, "elastic") == 0


async def test_a_spare_node_prevents_the_resize(cluster):
    await cluster.running(names(5))
    cluster.npu("a2", "chip")
    assert "a2: NPU 3 failed" in await cluster.says("SpareCapacity")
    await asyncio.sleep(HOUR)
    assert (cluster.sizes(), cluster.nodes_of()) == (["4x8"], "a1 a3 a4 a5")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda node: node["metadata"]["labels"].pop("nodeDEnable"),
        lambda node: node.update(spec={"unschedulable": True}),
        lambda node: node.update(spec={"taints": [{"key": "other", "effect": "NoSchedule"}]}),
        lambda node: node["metadata"]["labels"].update({"unifiedbus.com/superpod": "b"}),
    ],
)
async def test_a_node_that_it_cannot_use_is_no_spare(cluster, spoil):
    await cluster.running(names(5))
    cluster.storage.edit("nodes", "a5", spoil)
    cluster.npu("a2", "chip")
    await cluster.runs(2)


@pytest.mark.parametrize(
    ("hard", "other", "sizes"),
    [(True, 3, ["4x8", "2x8"]), (True, 4, ["4x8", "4x8"]), (False, 1, ["4x8"])],
)
async def test_only_a_hard_job_is_sized_to_one_superpod(cluster, hard, other, sizes):
    await cluster.running(one_super_pod=hard)
    cluster.rack("b", names(other, "b"))
    cluster.npu("a2", "chip")
    await asyncio.sleep(HOUR)
    assert (cluster.sizes(), jobs.phase_of(cluster.job())) == (sizes, "Running")


async def test_two_jobs_do_not_count_the_same_spare_node_or_the_same_repair(cluster):
    cluster.submit(2, "older", npus=8)
    await cluster.running(names(5), 2)
    assert (cluster.nodes_of("older"), cluster.nodes_of()) == ("a1 a2", "a3 a4")
    cluster.npu("a1", "chip")
    cluster.npu("a3", "chip")
    await asyncio.sleep(HOUR)
    assert (cluster.sizes("older"), cluster.sizes()) == (["2x8"], ["2x8", "1x8"])
    cluster.npu("a5", "chip")
    await asyncio.sleep(HOUR)
    cluster.npu("a1", None)
    await asyncio.sleep(HOUR)
    assert (cluster.sizes("older"), cluster.sizes()) == (["2x8", "1x8", "2x8"], ["2x8", "1x8"])


async def test_below_the_minimum_it_is_left_alone_until_something_fits(cluster):
    await cluster.running(min_replicas=3)
    cluster.npu("a1", "chip")
    cluster.npu("a2", "chip")
    assert "Not even 3 x 8 NPUs fit" in await cluster.says("NoCapacity")
    assert await cluster.writes_during(600, "elastic") == 0
    cluster.npu("a1", None)
    await cluster.runs(3)


async def test_a_job_that_never_ran_is_not_shrunk_to_fit(cluster):
    cluster.rack("a", names(4))
    cluster.npu("a1", "chip")
    cluster.submit(4)
    cluster.elastic()
    await asyncio.sleep(HOUR)
    assert (cluster.sizes(), cluster.api.count("elastic", plural="jobs")) == (["4x8"], 0)


async def test_a_fault_from_before_its_start_is_found_although_the_pods_are_gone(cluster):
    await cluster.stop(await cluster.running())
    cluster.npu("a2", "chip")
    await asyncio.sleep(60)
    assert cluster.nodes_of() == " a1 a3 a4"
    cluster.elastic()
    await cluster.runs(2)


async def test_without_the_list_of_its_chips_a_pod_on_a_full_node_is_hit(cluster):
    cluster.volcano.eviction_delay = HOUR
    await cluster.running()
    for key in list(cluster.all("pods")):
        cluster.storage.edit("pods", key, lambda pod: pod["metadata"].pop("annotations"))
    cluster.npu("a2", "chip")
    await cluster.runs(2)


async def test_a_node_is_faulty_only_after_the_delay(cluster):
    await cluster.running()
    cluster.power("a1", False)
    assert await cluster.writes_during(55, "elastic") == 0
    cluster.power("a1", True)
    await cluster.runs(4)
    cluster.power("a1", False)
    assert 60 <= await until(lambda: cluster.records()) < 66
    await cluster.runs(2)


async def test_a_deleted_node_is_a_fault(cluster):
    await cluster.running()
    cluster.storage.delete("nodes", "a1")
    cluster.hardware.remove("a1")
    assert "a1 is gone" in await cluster.says("ScaledIn")


async def test_a_node_is_faulty_when_no_peer_has_a_link_to_it(cluster):
    cluster.rack("a", names(4), agents=True)
    cluster.submit(4)
    cluster.elastic()
    await cluster.runs(4)
    for peer in ("a2", "a3", "a4"):
        cluster.fabric.set_link("a1", peer, up=False)
    assert "a1: its peers have no link to it" in await cluster.says("ScaledIn", within=300)


async def test_a_node_that_its_peers_have_lost_is_faulty_although_its_node_is_ready(cluster):
    cluster.rack("a", names(4), agents=True)
    cluster.submit(4)
    cluster.elastic()
    await cluster.runs(4)
    cluster.lose("a3")
    assert "a3: its peers have no link to it" in await cluster.says("ScaledIn", within=130)


@pytest.mark.parametrize("node", ["a1", "a3"])
async def test_a_dead_daemon_and_one_cut_cable_resize_nothing(cluster, node):
    cluster.rack("a", names(4), agents=True)
    cluster.submit(4)
    cluster.elastic()
    await cluster.runs(4)
    cluster.engines[node].switch(running=False)
    cluster.fabric.set_link("a2", "a4", up=False, cable=1)
    assert await cluster.writes_during(HOUR, "elastic") == 0
    assert cluster.faults("a") == ["LinkDegraded a2 a4", f"NodeOffline {node}"]


async def test_one_label_over_two_domains_is_no_fault(cluster):
    cluster.rack("a", "a1 a2", agents=True)
    cluster.rack("b", "b1 b2 b3", agents=True)
    for node in ("b1", "b2"):
        cluster.storage.delete("nodes", node)
    cluster.label("b3", "a")
    cluster.submit(3)
    cluster.elastic()
    await cluster.runs(3)
    assert await cluster.writes_during(HOUR, "elastic") == 0


@pytest.mark.parametrize("in_annotations", [False, True])
async def test_heartbeats_count_on_our_clock_and_a_dead_watch_is_no_silence(
    cluster, in_annotations
):
    beating = set(names(4).split())

    async def beat():
        for time in range(0, 10 * HOUR, 5):
            for node in sorted(beating):
                if in_annotations:
                    marks = {"noded/heartbeat": str(time), "noded/heartbeat-interval": "5"}
                    cluster.storage.edit(
                        "nodes", node, lambda n, m=marks: n["metadata"].update(annotations=m)
                    )
                else:
                    cluster.node_info(node, {"HeartbeatTime": time, "HeartbeatInterval": 5})
            await asyncio.sleep(5)

    await cluster.running(names(4))
    task = asyncio.create_task(beat())
    await asyncio.sleep(60)
    for watch in cluster.api.watches("elastic"):
        watch.silent = True
    assert await cluster.writes_during(300, "elastic", "jobs") == 0
    beating.remove("a3")
    assert 10 <= await until(lambda: cluster.records()) < 22
    assert "a3: its heartbeat has stopped" in await cluster.says("Resizing")
    task.cancel()


async def test_pre_separation_keeps_the_job_and_offers_no_spare(cluster):
    await cluster.running(names(5))
    for node in ("a1", "a5"):
        cluster.node_info(node, {"FaultDevList": None, "NodeStatus": "PreSeparate"})
    assert await cluster.writes_during(600, "elastic") == 0
    cluster.node_info("a2", {"FaultDevList": [], "NodeStatus": "UnHealthy"})
    await cluster.runs(2)


async def test_unknown_health_causes_no_resize_in_either_direction(cluster):
    name = await cluster.running()
    wrong = devices.sealed("NodeInfo", {"NodeStatus": "Healthy"}).replace("Healthy", "UnHealthy")
    cluster.node_info("a1", wrong)
    assert "check code of NodeInfo is wrong" in await cluster.says("HealthUnknown", "a1")
    assert await cluster.writes_during(600, "elastic") == 0
    assert await cluster.metric(name, "superpod_elastic_nodes", health="unknown") == [1]
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    cluster.npu("a2", None)
    await asyncio.sleep(HOUR)
    assert cluster.sizes() == ["4x8", "2x8"]
    cluster.storage.delete("configmaps", "mindx-dl/mindx-dl-nodeinfo-a1")
    await cluster.runs(4, within=400)


@pytest.mark.parametrize("down", [0.5, 100])
async def test_a_flapping_chip_causes_one_resize(cluster, down):
    await cluster.running()
    cluster.npu("a4", "chip")
    await cluster.runs(2)
    for _ in range(10):
        cluster.npu("a4", None)
        await asyncio.sleep(280)
        cluster.npu("a4", "chip")
        await asyncio.sleep(down)
    assert cluster.sizes() == ["4x8", "2x8"]


async def test_a_job_that_relapses_waits_longer_each_time(cluster):
    await cluster.running()
    waits = []
    for _ in range(5):
        cluster.npu("a4", "chip")
        await cluster.runs(2)
        cluster.npu("a4", None)
        waits.append(await cluster.runs(4, within=HOUR) // 300)
    assert waits == [1, 2, 4, 8, 8]


async def test_it_grows_as_far_as_the_steady_capacity_allows(cluster):
    await cluster.running(names(8), 8)
    for node in names(5).split():
        cluster.npu(node, "chip")
    await cluster.runs(2)
    cluster.npu("a1", None)
    await cluster.runs(4, within=400)
    for node in names(5).split():
        cluster.npu(node, None)
    await cluster.runs(8, within=400)


async def test_a_second_fault_during_the_resize_costs_no_second_restart(cluster):
    await cluster.running()
    cluster.power("a1", False)
    await until(lambda: jobs.phase_of(cluster.job()) == "Aborting")
    cluster.npu("a2", "chip")
    cluster.npu("a3", "chip")
    await cluster.runs(1)
    assert cluster.sizes() == ["4x8", "1x8"]


async def test_if_another_takes_the_capacity_of_a_scale_out_it_shrinks_again(cluster):
    await cluster.running()
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    cluster.npu("a2", None)
    await until(lambda: jobs.phase_of(cluster.job()) == "Aborting", within=400)
    cluster.submit(1, "intruder", edit=lambda job: job["metadata"].pop("labels"))
    await cluster.runs(2)
    assert jobs.phase_of(cluster.job("intruder")) == "Running"


async def test_a_dry_run_writes_only_events(cluster):
    await cluster.running(settings={"dry_run": True})
    cluster.npu("a2", "chip")
    await asyncio.sleep(600)
    assert cluster.said("WouldResize") == [
        "Dry run. Would resize from 4 x 8 NPUs to 2 x 8 NPUs: a2: NPU 3 failed."
    ]
    assert {c.plural for c in cluster.history if c.actor.startswith("elastic")} == {"events"}


async def test_only_the_leader_resizes_and_a_standby_takes_over(cluster):
    first = await cluster.running(settings={"leader_elect": True})
    second = cluster.elastic(leader_elect=True)
    await until(lambda: cluster.ready(second))
    cluster.on_write(3, lambda _: cluster.signal(first, kill=True))
    cluster.npu("a2", "chip")
    await until(lambda: first not in cluster.processes)
    assert cluster.api.count(second, plural="jobs") == 0
    await cluster.runs(2)
    assert list(cluster.all("leases")) == ["kube-system/superpod-elastic"]

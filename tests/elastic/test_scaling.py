"""When a Job is resized, and to what."""

import asyncio

import pytest

from simulator.training import devices, jobs
from tests.rig import until

HOUR = 3600


def names(count, rack="a"):
    return " ".join(f"{rack}{number + 1}" for number in range(count))


async def test_it_halves_on_a_fault_and_returns_as_it_was(yard):
    name = await yard.running()
    first = yard.job()
    yard.npu("a2", "chip")
    await yard.runs(2)
    assert "a2" not in yard.nodes_of()
    assert await yard.says("ScaledIn") == (
        "Resized from 4 x 8 NPUs to 2 x 8 NPUs: a2: NPU 3 failed. Its original size is 4 x 8 NPUs."
    )
    await asyncio.sleep(20)
    assert await yard.metric(name, "superpod_elastic_job_npus") == [16, 32]
    assert await yard.metric(name, "superpod_elastic_nodes") == [3, 1, 0, 0]
    assert await yard.writes_during(HOUR, "elastic") == 0
    yard.npu("a2", None)
    assert 300 < await yard.runs(4, within=400) < 330
    await until(lambda: not yard.records())
    last = yard.job()
    del last["metadata"]["annotations"]["matrix.openfuyao.cn/elastic-resize"]
    assert last["spec"] == first["spec"]
    assert last["metadata"].keys() == first["metadata"].keys()
    assert last["metadata"]["annotations"] == first["metadata"]["annotations"]
    assert await yard.metric(name, "superpod_elastic_decisions_total", reason="ScaledOut") == [1]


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
async def test_the_size_after_a_fault(yard, replicas, lost, job, expected):
    await yard.running(names(replicas), replicas, **job)
    for node in names(lost).split():
        yard.npu(node, "chip")
    await yard.runs(expected)
    await asyncio.sleep(HOUR)
    assert yard.sizes() == [f"{replicas}x8", f"{expected}x8"]


async def test_a_one_node_job_goes_down_its_ladder_and_ignores_the_network(yard):
    await yard.running("a1", 1)
    yard.npu("a1", "network", 0)
    assert await yard.writes_during(600, "elastic") == 0
    for chips, npus in (([7], 4), ([0, 1, 2, 3], 2), ([4, 5], 1)):
        yard.npu("a1", "chip", *chips)
        await yard.runs(1, npus)
    yard.npu("a1", None, *range(8))
    await yard.runs(1, 8, within=400)
    assert yard.sizes() == ["1x8", "1x4", "1x2", "1x1", "1x8"]


async def test_a_network_fault_hits_a_job_on_several_nodes(yard):
    await yard.running()
    yard.npu("a1", "network")
    assert "a1: NPU 3 lost the network" in await yard.says("ScaledIn")


async def test_a_fault_on_a_chip_that_it_does_not_hold_changes_nothing(yard):
    await yard.running("a1 a2", 2, npus=6)
    yard.npu("a1", "chip", 7)
    assert await yard.writes_during(600, "elastic") == 0


async def test_a_spare_node_prevents_the_resize(yard):
    await yard.running(names(5))
    yard.npu("a2", "chip")
    assert "a2: NPU 3 failed" in await yard.says("SpareCapacity")
    await asyncio.sleep(HOUR)
    assert (yard.sizes(), yard.nodes_of()) == (["4x8"], "a1 a3 a4 a5")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda node: node["metadata"]["labels"].pop("nodeDEnable"),
        lambda node: node.update(spec={"unschedulable": True}),
        lambda node: node.update(spec={"taints": [{"key": "other", "effect": "NoSchedule"}]}),
        lambda node: node["metadata"]["labels"].update({"unifiedbus.com/superpod": "b"}),
    ],
)
async def test_a_node_that_it_cannot_use_is_no_spare(yard, spoil):
    await yard.running(names(5))
    yard.storage.edit("nodes", "a5", spoil)
    yard.npu("a2", "chip")
    await yard.runs(2)


@pytest.mark.parametrize(
    ("hard", "other", "sizes"),
    [(True, 3, ["4x8", "2x8"]), (True, 4, ["4x8", "4x8"]), (False, 1, ["4x8"])],
)
async def test_only_a_hard_job_is_sized_to_one_superpod(yard, hard, other, sizes):
    await yard.running(one_super_pod=hard)
    yard.rack("b", names(other, "b"))
    yard.npu("a2", "chip")
    await asyncio.sleep(HOUR)
    assert (yard.sizes(), jobs.phase_of(yard.job())) == (sizes, "Running")


async def test_two_jobs_do_not_count_the_same_spare_node_or_the_same_repair(yard):
    yard.submit(2, "older", npus=8)
    await yard.running(names(5), 2)
    assert (yard.nodes_of("older"), yard.nodes_of()) == ("a1 a2", "a3 a4")
    yard.npu("a1", "chip")
    yard.npu("a3", "chip")
    await asyncio.sleep(HOUR)
    assert (yard.sizes("older"), yard.sizes()) == (["2x8"], ["2x8", "1x8"])
    yard.npu("a5", "chip")
    await asyncio.sleep(HOUR)
    yard.npu("a1", None)
    await asyncio.sleep(HOUR)
    assert (yard.sizes("older"), yard.sizes()) == (["2x8", "1x8", "2x8"], ["2x8", "1x8"])


async def test_below_the_minimum_it_is_left_alone_until_something_fits(yard):
    await yard.running(min_replicas=3)
    yard.npu("a1", "chip")
    yard.npu("a2", "chip")
    assert "Not even 3 x 8 NPUs fit" in await yard.says("NoCapacity")
    assert await yard.writes_during(600, "elastic") == 0
    yard.npu("a1", None)
    await yard.runs(3)


async def test_a_job_that_never_ran_is_not_shrunk_to_fit(yard):
    yard.rack("a", names(4))
    yard.npu("a1", "chip")
    yard.submit(4)
    yard.elastic()
    await asyncio.sleep(HOUR)
    assert (yard.sizes(), yard.api.count("elastic", plural="jobs")) == (["4x8"], 0)


async def test_a_fault_from_before_its_start_is_found_although_the_pods_are_gone(yard):
    await yard.stop(await yard.running())
    yard.npu("a2", "chip")
    await asyncio.sleep(60)
    assert yard.nodes_of() == " a1 a3 a4"
    yard.elastic()
    await yard.runs(2)


async def test_without_the_list_of_its_chips_a_pod_on_a_full_node_is_hit(yard):
    yard.batch.eviction_delay = HOUR
    await yard.running()
    for key in list(yard.all("pods")):
        yard.storage.edit("pods", key, lambda pod: pod["metadata"].pop("annotations"))
    yard.npu("a2", "chip")
    await yard.runs(2)


async def test_a_node_is_faulty_only_after_the_delay(yard):
    await yard.running()
    yard.power("a1", False)
    assert await yard.writes_during(55, "elastic") == 0
    yard.power("a1", True)
    await yard.runs(4)
    yard.power("a1", False)
    assert 60 <= await until(lambda: yard.records()) < 66
    await yard.runs(2)


async def test_a_deleted_node_is_a_fault(yard):
    await yard.running()
    yard.storage.delete("nodes", "a1")
    yard.hardware.remove("a1")
    assert "a1 is gone" in await yard.says("ScaledIn")


async def test_a_node_is_faulty_when_no_peer_has_a_link_to_it(yard):
    yard.rack("a", names(4), agents=True)
    yard.submit(4)
    yard.elastic()
    await yard.runs(4)
    for peer in ("a2", "a3"):
        yard.fabric.set_link("a1", peer, up=False)
    assert await yard.writes_during(HOUR, "elastic") == 0
    yard.fabric.set_link("a1", "a4", up=False)
    assert "a1: its peers have no link to it" in await yard.says("ScaledIn", within=300)


async def test_a_node_that_its_peers_have_lost_is_faulty_although_its_node_is_ready(yard):
    yard.rack("a", names(4), agents=True)
    yard.submit(4)
    yard.elastic()
    await yard.runs(4)
    yard.lose("a3")
    assert "a3: its peers have no link to it" in await yard.says("ScaledIn", within=130)


@pytest.mark.parametrize("node", ["a1", "a3"])
async def test_a_dead_daemon_and_one_cut_cable_resize_nothing(yard, node):
    yard.rack("a", names(4), agents=True)
    yard.submit(4)
    yard.elastic()
    await yard.runs(4)
    yard.engines[node].switch(running=False)
    yard.fabric.set_link("a2", "a4", up=False, cable=1)
    assert await yard.writes_during(HOUR, "elastic") == 0
    assert yard.faults("a") == ["LinkDegraded a2 a4", f"NodeOffline {node}"]


async def test_one_label_over_two_domains_is_no_fault(yard):
    yard.rack("a", "a1 a2", agents=True)
    yard.rack("b", "b1 b2 b3", agents=True)
    for node in ("b1", "b2"):
        yard.storage.delete("nodes", node)
    yard.label("b3", "a")
    yard.submit(3)
    yard.elastic()
    await yard.runs(3)
    assert await yard.writes_during(HOUR, "elastic") == 0


@pytest.mark.parametrize("in_annotations", [False, True])
async def test_heartbeats_count_on_our_clock_and_a_dead_watch_is_no_silence(yard, in_annotations):
    beating = set(names(4).split())

    async def beat():
        for time in range(0, 10 * HOUR, 5):
            for node in sorted(beating):
                if in_annotations:
                    marks = {"noded/heartbeat": str(time), "noded/heartbeat-interval": "5"}
                    yard.storage.edit(
                        "nodes", node, lambda n, m=marks: n["metadata"].update(annotations=m)
                    )
                else:
                    yard.node_info(node, {"HeartbeatTime": time, "HeartbeatInterval": 5})
            await asyncio.sleep(5)

    await yard.running(names(4))
    task = asyncio.create_task(beat())
    await asyncio.sleep(60)
    for watch in yard.api.watches("elastic"):
        watch.silent = True
    assert await yard.writes_during(300, "elastic", "jobs") == 0
    beating.remove("a3")
    assert 10 <= await until(lambda: yard.records()) < 22
    assert "a3: its heartbeat has stopped" in await yard.says("Resizing")
    task.cancel()


async def test_pre_separation_keeps_the_job_and_offers_no_spare(yard):
    await yard.running(names(5))
    for node in ("a1", "a5"):
        yard.node_info(node, {"FaultDevList": None, "NodeStatus": "PreSeparate"})
    assert await yard.writes_during(600, "elastic") == 0
    yard.node_info("a2", {"FaultDevList": [], "NodeStatus": "UnHealthy"})
    await yard.runs(2)


async def test_unknown_health_causes_no_resize_in_either_direction(yard):
    name = await yard.running()
    wrong = devices.sealed("NodeInfo", {"NodeStatus": "Healthy"}).replace("Healthy", "UnHealthy")
    yard.node_info("a1", wrong)
    assert "check code of NodeInfo is wrong" in await yard.says("HealthUnknown", "a1")
    assert await yard.writes_during(600, "elastic") == 0
    assert await yard.metric(name, "superpod_elastic_nodes", health="unknown") == [1]
    yard.npu("a2", "chip")
    await yard.runs(2)
    yard.npu("a2", None)
    await asyncio.sleep(HOUR)
    assert yard.sizes() == ["4x8", "2x8"]
    yard.storage.delete("configmaps", "mindx-dl/mindx-dl-nodeinfo-a1")
    await yard.runs(4, within=400)


@pytest.mark.parametrize("down", [0.5, 100])
async def test_a_flapping_chip_causes_one_resize(yard, down):
    await yard.running()
    yard.npu("a4", "chip")
    await yard.runs(2)
    for _ in range(10):
        yard.npu("a4", None)
        await asyncio.sleep(280)
        yard.npu("a4", "chip")
        await asyncio.sleep(down)
    assert yard.sizes() == ["4x8", "2x8"]


async def test_a_job_that_relapses_waits_longer_each_time(yard):
    await yard.running()
    waits = []
    for _ in range(5):
        yard.npu("a4", "chip")
        await yard.runs(2)
        yard.npu("a4", None)
        waits.append(await yard.runs(4, within=HOUR) // 300)
    assert waits == [1, 2, 4, 8, 8]


async def test_it_grows_as_far_as_the_steady_capacity_allows(yard):
    await yard.running(names(8), 8)
    for node in names(5).split():
        yard.npu(node, "chip")
    await yard.runs(2)
    yard.npu("a1", None)
    await yard.runs(4, within=400)
    for node in names(5).split():
        yard.npu(node, None)
    await yard.runs(8, within=400)


async def test_a_second_fault_during_the_resize_costs_no_second_restart(yard):
    await yard.running()
    yard.power("a1", False)
    await until(lambda: jobs.phase_of(yard.job()) == "Aborting")
    yard.npu("a2", "chip")
    yard.npu("a3", "chip")
    await yard.runs(1)
    assert yard.sizes() == ["4x8", "1x8"]


async def test_if_another_takes_the_capacity_of_a_scale_out_it_shrinks_again(yard):
    await yard.running()
    yard.npu("a2", "chip")
    await yard.runs(2)
    yard.npu("a2", None)
    await until(lambda: jobs.phase_of(yard.job()) == "Aborting", within=400)
    yard.submit(1, "intruder", edit=lambda job: job["metadata"].pop("labels"))
    await yard.runs(2)
    assert jobs.phase_of(yard.job("intruder")) == "Running"


async def test_a_dry_run_writes_only_events(yard):
    await yard.running(settings={"dry_run": True})
    yard.npu("a2", "chip")
    await asyncio.sleep(600)
    assert yard.said("WouldResize") == [
        "Dry run. Would resize from 4 x 8 NPUs to 2 x 8 NPUs: a2: NPU 3 failed."
    ]
    assert {c.plural for c in yard.history if c.actor.startswith("elastic")} == {"events"}


async def test_only_the_leader_resizes_and_a_standby_takes_over(yard):
    first = await yard.running(settings={"leader_elect": True})
    second = yard.elastic(leader_elect=True)
    await until(lambda: yard.ready(second))
    yard.on_write(3, lambda _: yard.signal(first, kill=True))
    yard.npu("a2", "chip")
    await until(lambda: first not in yard.processes)
    assert yard.api.count(second, plural="jobs") == 0
    await yard.runs(2)
    assert list(yard.all("leases")) == ["kube-system/superpod-elastic"]

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.nodes import node_object
from simulator.hardware.fabric import GI
from simulator.hardware.machines import STATE_CALLS
from simulator.hardware.ubse.engine import EngineFault
from superpod.ubse.codec import Call
from testing.rig import until

TOPOLOGY, MEMORY, URMA = (
    "node_network_topology_info",
    "node_numa_memory_info",
    "node_urma_device_info",
)


@pytest.fixture
async def running(rig):
    rig.domain(3, "n1 n2 n3", agents=False)
    rig.fabric.servers["n2"].host_name = "Host-2"
    rig.agent("n2")
    await until(lambda: rig.ready("agent/n2"))
    return rig


def failures(rig):
    return {f["call"]: f["reason"] for f in rig.report("n2").get("failedReads", ())}


async def test_the_report(running):
    metric = running.all("matrixmetrics")["n2"]
    uid = running.all("nodes")["n2"]["metadata"]["uid"]
    assert metric["metadata"]["ownerReferences"] == [
        {"apiVersion": "v1", "kind": "Node", "name": "n2", "uid": uid}
    ]
    at = "2030-01-01T00:00:00Z"
    assert metric["spec"] == {
        TOPOLOGY: {
            "readAt": at,
            "superPodId": "3",
            "slotId": 2,
            "hostName": "Host-2",
            "peers": [
                {"slotId": 1, "hostName": "n1"},
                {"slotId": 2, "hostName": "Host-2"},
                {"slotId": 3, "hostName": "n3"},
            ],
            "peersReadAt": at,
            "links": [
                {
                    "peerSlotId": p,
                    "socketId": s,
                    "portId": p - 1,
                    "peerSocketId": s,
                    "peerPortId": 1,
                }
                for p in (1, 3)
                for s in (36, 216)
            ],
            "linksReadAt": at,
            "offlineSlots": [],
        },
        "mode": "mesh",
        MEMORY: {
            "readAt": at,
            "numaNodes": [
                {"numaId": n, "socketId": s, "totalBytes": 64 * GI, "freeBytes": 32 * GI}
                for n, s in enumerate([36, 36, 216, 216])
            ],
        },
        URMA: {
            "readAt": at,
            "devices": [
                {"name": "bonding_dev_1", "healthy": True},
                {"name": "bonding_dev_2", "healthy": True},
            ],
        },
    }


async def test_an_idle_hour_costs_twelve_heartbeats(running):
    await asyncio.sleep(10)
    before = running.engines["n2"].requests.copy()
    assert await running.writes_during(3600, "agent") == 12
    calls = running.engines["n2"].requests - before
    each_sample = (Call.LOCAL_NODE, Call.URMA_DEVICES, Call.CLUSTER_INFO, Call.CABLE_LIST)
    assert calls == {call.value: 120 for call in each_sample} | {Call.NUMA_STATS.value: 60}
    assert running.engines["n2"].most_in_progress <= 2
    assert running.api.count("agent", ["get", "list"]) == 3


async def test_memory_is_reported_once_it_has_moved_by_one_percent(running):
    for drift in (1, 2):
        running.fabric.set_used("n2", (128 + drift) * GI)
        assert await running.writes_during(61, "agent") == 0
    running.fabric.set_used("n2", 131 * GI)
    assert await running.writes_during(61, "agent") == 1


async def test_health_and_topology_are_reported_at_the_next_sample(running):
    running.fabric.set_urma("n2", "bonding_dev_1", faulty=True)
    await until(lambda: not running.report("n2")[URMA]["devices"][0]["healthy"], within=31)
    running.fabric.set_link("n1", "n2", up=False)
    await until(lambda: len(running.report("n2")[TOPOLOGY]["links"]) == 2, within=46)


async def test_a_recabled_node_reports_its_id_and_its_peers_together(running):
    running.fabric.move_server("n2", running.domain(4, "m1", agents=False))
    await until(lambda: running.report("n2")[TOPOLOGY]["superPodId"] == "4", within=46)
    assert "downLinks" not in running.report("n2")[TOPOLOGY]
    assert [p["hostName"] for p in running.report("n2")[TOPOLOGY]["peers"]] == ["m1", "Host-2"]


async def test_a_failed_read_keeps_its_value_and_time_while_the_others_go_on(running, caplog):
    before = running.report("n2")
    running.engines["n2"].faults.append(EngineFault(Call.NUMA_STATS, garbled=True))
    await asyncio.sleep(400)
    assert running.report("n2")[MEMORY] == before[MEMORY]
    assert running.report("n2")[URMA]["readAt"] > before[URMA]["readAt"]
    assert failures(running) == {"numa_stats": "BrokenReply"}
    assert caplog.text.count("call numa_stats failed and will be retried: short reply") == 2


async def test_a_restart_beside_a_dead_daemon_keeps_every_value(running):
    before = running.report("n2")
    await running.stop("agent/n2")
    running.engines["n2"].switch(running=False)
    running.agent("n2")
    assert await running.writes_during(1000, "agent") == 1
    assert {key: running.report("n2")[key] for key in before} == before
    assert set(failures(running).values()) == {"Unreachable"}
    running.engines["n2"].switch(running=True)
    await until(lambda: not failures(running), within=31)


async def test_empty_lists_and_an_empty_host_name_replace_nothing(running):
    before = running.report("n2")[TOPOLOGY]
    running.answers["n2"].has_master = False
    running.fabric.servers["n2"].host_name = ""
    await until(lambda: "cluster_info" in failures(running))
    assert running.report("n2")[TOPOLOGY] | {"readAt": ""} == before | {"readAt": ""}
    assert failures(running)["cluster_info"] == "EmptyList"


async def test_a_restart_writes_nothing(running):
    await running.stop("agent/n2")
    running.agent("n2")
    assert await running.writes_during(200, "agent") == 0


async def test_a_deleted_or_edited_report_is_restored(running):
    running.storage.delete("matrixmetrics", "n2")
    await until(lambda: running.report("n2"), within=31)
    running.storage.edit("matrixmetrics", "n2", lambda m: m["spec"][TOPOLOGY].pop("superPodId"))
    await until(lambda: running.report("n2")[TOPOLOGY].get("superPodId") == "3", within=31)


async def test_waits_for_its_node_and_follows_a_new_one(running, caplog):
    running.storage.delete("nodes", "n2")
    running.storage.delete("matrixmetrics", "n2")
    assert await running.writes_during(100, "agent") == 0
    assert "there is no Node named n2" in caplog.text
    assert not running.ready("agent/n2")
    node = running.storage.create("nodes", node_object(running.fabric.servers["n2"]))
    await until(lambda: running.report("n2"), within=31)
    owners = running.all("matrixmetrics")["n2"]["metadata"]["ownerReferences"]
    assert owners[0]["uid"] == node["metadata"]["uid"]


@pytest.mark.parametrize("effect", ["status", "lose_reply", "hang"])
async def test_a_failed_write_is_retried_behind_a_silent_watch(running, effect):
    for watch in running.api.watches("agent"):
        watch.silent = True
    running.api.inject(ApiFault(effect, verbs=["update"], times=1))
    running.fabric.set_urma("n2", "bonding_dev_1", faulty=True)
    await until(lambda: not running.ready("agent/n2"), within=60)
    await until(lambda: running.ready("agent/n2"), within=5)
    assert not running.report("n2")[URMA]["devices"][0]["healthy"]


async def test_sizes_beyond_int64_do_not_make_the_report_unwritable(running):
    running.fabric.servers["n2"].numa[0].total = 2**64 - 1
    numa = lambda: running.report("n2")[MEMORY]["numaNodes"]  # noqa: E731
    await until(lambda: numa()[0]["totalBytes"] == 2**63 - 1, within=61)


async def test_bad_news_is_reported_once_it_has_lasted_and_nothing_is_written_meanwhile(running):
    await asyncio.sleep(29)
    running.fabric.set_link("n1", "n2", up=False)
    running.fabric.set_urma("n2", "bonding_dev_1", faulty=True)
    assert await running.writes_during(15.5, "agent") == 0
    assert await running.writes_during(1, "agent") == 1
    assert [link["peerSlotId"] for link in running.report("n2")[TOPOLOGY]["downLinks"]] == [1, 1]


async def test_bad_news_that_passes_is_never_reported(running):
    await asyncio.sleep(29)
    running.fabric.set_link("n1", "n2", up=False)
    await asyncio.sleep(10)
    running.fabric.set_link("n1", "n2", up=True)
    assert await running.writes_during(200, "agent") == 0


async def test_a_cable_that_flaps_at_every_look_cannot_hide_a_dead_peer(running):
    await asyncio.sleep(29)
    running.hardware.set_power("n3", on=False)
    for look in range(6):
        running.fabric.set_link("n1", "n2", up=True)
        running.fabric.set_link("n1", "n2", up=False, cable=look % 2 + 1)
        await asyncio.sleep(15)
    assert running.report("n2")[TOPOLOGY]["offlineSlots"] == [3]


@pytest.mark.parametrize("seconds_before_a_sample", [1, 3, 6, 7.5])
async def test_an_election_is_never_reported(running, seconds_before_a_sample):
    await asyncio.sleep(30 - seconds_before_a_sample)
    running.history.clear()
    running.hardware.set_power("n1", on=False)
    await asyncio.sleep(120)
    reports = [change.new["spec"] for change in running.history if change.name == "n2"]
    assert [(r[TOPOLOGY]["offlineSlots"], r.get("failedReads")) for r in reports] == [([1], None)]
    assert running.engines["n2"].most_in_progress <= 2


async def test_a_lost_cable_is_remembered_across_a_restart(running):
    await running.stop("agent/n2")
    running.fabric.set_link("n2", "n3", up=False, cable=1)
    running.agent("n2")
    await until(lambda: len(running.report("n2")[TOPOLOGY].get("downLinks", ())) == 1, within=16)
    running.fabric.set_link("n2", "n3", up=True)
    await until(lambda: "downLinks" not in running.report("n2")[TOPOLOGY], within=31)


async def test_in_ai_mode_there_is_a_mode_a_heartbeat_and_no_failure(rig, caplog):
    rig.domain(None, "n1", ai=True)
    await until(lambda: rig.ready("agent/n1"))
    assert rig.report("n1") == {"mode": "ai", "modeReadAt": "2030-01-01T00:00:00Z"}
    assert await rig.writes_during(3610, "agent") == 12
    assert set(rig.engines["n1"].requests) == {Call.LOCAL_NODE.value, Call.NPU_PROBE.value}
    assert caplog.text == ""


async def test_without_the_state_calls_a_node_asks_after_two_peers_and_not_all(rig):
    rig.domain(0, " ".join(f"n{slot}" for slot in range(1, 17)), agents=False)
    engine = rig.engines["n2"]
    engine.faults += [EngineFault(call, status=30) for call in STATE_CALLS]
    rig.agent("n2")
    await asyncio.sleep(599)
    assert engine.requests[Call.NUMA_STATS.value] == 10 * 3
    assert failures(rig) == {"cable_list": "PermissionDenied", "cluster_info": "PermissionDenied"}

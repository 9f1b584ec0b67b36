import asyncio
import threading

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.hardware.fabric import GI, UrmaDevice
from simulator.hardware.machines import STATE_CALLS
from simulator.hardware.ubse.engine import EngineFault
from superpod.runtime.environment import monotonic
from superpod.ubse.codec import Call
from testing import example_page

EXPORTER = "exporter/node1"
BORROWED, HEALTHY = "ubs_mem_numa_borrow_bytes", "ubs_urma_device_healthy"
FAMILIES = {
    Call.LOCAL_NODE: ("topology", {"ubs_superpod_info"}),
    Call.NUMA_BORROWS: ("numa_borrow", {BORROWED, "ubs_mem_numa_borrow_count"}),
    Call.SHM_LIST: ("shm", {"ubs_mem_shm_provide_bytes", "ubs_mem_shm_provide_count"}),
    Call.URMA_DEVICES: ("urma", {"ubs_urma_device_info", HEALTHY}),
    Call.NUMA_STATS: ("numa_stats", {f"ubs_mem_numa_{x}_bytes" for x in ("total", "free", "lent")}),
    Call.CLUSTER_INFO: ("links", {"ubs_link_up", "ubs_link_cables", "ubs_peer_online"}),
}
ALL_FAMILIES = set().union(*(families for _, families in FAMILIES.values()))


@pytest.fixture
async def running(rig):
    rig.domain(0, "node1 node2 node3", label="0")
    example_page.arrange(rig.fabric)
    rig.controller()
    await rig.shows("0", "ReportsCurrent", "True", "AllCurrent")
    rig.exporter("node1", numa_interval=0)
    return rig


async def series(rig, name, label=None):
    samples = [sample for sample in await rig.scrape(EXPORTER) if sample.name == name]
    values = {sample.labels.get(label): sample.value for sample in samples}
    assert len(values) == len(samples)
    return values if label else values.get(None)


async def families(rig):
    return {sample.name for sample in await rig.scrape(EXPORTER)} & ALL_FAMILIES


async def test_the_page(running):
    for number in range(4, 9):
        running.add_node(f"node{number}", "domain-0")
    page = await running.processes[EXPORTER].daemon.metrics()
    assert example_page.without_durations(page.decode()) == example_page.EXPECTED


async def test_up_follows_the_daemon_and_no_series_outlives_it(running):
    for up in (1, 0, 1):
        running.engines["node1"].switch(running=bool(up))
        await asyncio.sleep(30)
        assert await series(running, "ubs_exporter_up") == up
        assert await families(running) == (ALL_FAMILIES if up else set())
        assert running.ready(EXPORTER)


async def test_links_follow_a_cut_and_a_clos_network_has_none(running):
    for up in (True, False, True):
        running.fabric.set_link("node1", "node3", up=up)
        assert await series(running, "ubs_link_up", "peer_host") == {"Rack0-Blade2": 1, "node3": up}
        assert await series(running, "ubs_link_cables", "peer_slot_id") == {"2": 2, "3": 2 * up}
    running.domain(1, "c1 c2", clos=True, agents=False)
    names = {sample.name for sample in await running.scrape(running.exporter("c1"))}
    assert names >= {"ubs_mem_numa_total_bytes", "ubs_mem_numa_lent_bytes"}
    assert names.isdisjoint({"ubs_mem_numa_free_bytes", *FAMILIES[Call.CLUSTER_INFO][1]})


async def test_a_dead_peer_has_no_link_and_a_dead_daemon_has(running):
    running.engines["node2"].switch(running=False)
    running.hardware.set_power("node3", on=False)
    await asyncio.sleep(10)
    assert await series(running, "ubs_link_up", "peer_slot_id") == {"2": 1, "3": 0}
    assert await series(running, "ubs_peer_online", "peer_slot_id") == {"2": 0, "3": 0}

    running.storage.delete("nodes", "node3")
    for _ in range(8):
        await running.scrape(EXPORTER)
        await asyncio.sleep(30)
    assert await series(running, "ubs_link_up", "peer_slot_id") == {"2": 1}


async def test_without_the_state_calls_no_link_is_called_up(running):
    running.engines["node1"].faults += [EngineFault(call, status=30) for call in STATE_CALLS]
    running.fabric.set_link("node1", "node3", up=False)
    assert await series(running, "ubs_link_up", "peer_slot_id") == {"3": 0}
    assert await series(running, "ubs_peer_online") is None


async def test_ai_mode_is_up_and_logs_nothing(rig, caplog):
    rig.domain(None, "node1", ai=True, mind_cluster_id=4)
    rig.controller()
    await asyncio.sleep(20)
    rig.exporter("node1")
    assert await families(rig) == {"ubs_superpod_info"}
    assert await series(rig, "ubs_superpod_info", "superpod_name") == {"4": 1}
    assert await series(rig, "ubs_engine_mode", "mode") == {"ai": 1}
    assert await series(rig, "ubs_exporter_up") == 1
    assert caplog.text == ""


async def test_the_costly_numa_statistics_are_read_once_in_two_minutes(rig):
    rig.domain(0, "node1 node2", agents=False)
    rig.exporter("node1")
    for _ in range(40):
        assert len(await series(rig, "ubs_mem_numa_free_bytes", "numa_id")) == 4
        await asyncio.sleep(15)
    assert rig.engines["node1"].requests[Call.NUMA_STATS.value] == 5


async def test_lending_shows_on_the_lender(running):
    running.fabric.borrow("node3", "node1", "file", 3 * GI, "fd")
    lent = await series(running, "ubs_mem_numa_lent_bytes", "numa_id")
    assert lent == {"0": 3 * GI, "1": 0, "2": 0, "3": 0}


async def test_urma_health_reads_1_0_1(running):
    for faulty in (False, True, False):
        running.fabric.set_urma("node1", "urma-0", faulty=faulty)
        assert await series(running, HEALTHY) == (0 if faulty else 1)


@pytest.mark.parametrize("fault", [{"status": 41}, {"garbled": True}, {"delay": 60}])
@pytest.mark.parametrize("call", FAMILIES)
async def test_each_category_fails_alone(running, call, fault):
    await running.scrape(EXPORTER)
    running.engines["node1"].faults.append(EngineFault(call, **fault))
    collector, lost = FAMILIES[call]
    if call is Call.CLUSTER_INFO and "garbled" in fault:  # the lists stand in for it
        running.engines["node1"].faults.append(EngineFault(Call.NODE_LIST, **fault))
    assert await families(running) == ALL_FAMILIES - lost
    success = await series(running, "ubs_exporter_collector_success", "collector")
    assert [name for name, value in success.items() if value == 0] == [collector]
    assert await series(running, "ubs_exporter_up") == 1


async def test_before_the_slot_is_known_only_shared_memory_waits_for_it(running):
    running.engines["node1"].faults.append(EngineFault(Call.LOCAL_NODE, status=50))
    assert await series(running, HEALTHY, "slot_id") == {"unknown": 1}
    assert await series(running, "ubs_mem_shm_provide_count") is None


@pytest.mark.parametrize("stuck", [[Call.URMA_DEVICES], [Call.NUMA_BORROWS, Call.SHM_LIST]])
async def test_calls_that_never_return_delay_nothing_else_and_pile_nothing_up(running, stuck):
    await running.stop("agent/node1")
    await running.scrape(EXPORTER)
    tasks, threads = len(asyncio.all_tasks()), threading.active_count()
    running.engines["node1"].faults += [EngineFault(call, delay=1e6) for call in stuck]
    # Two silent calls mean a silent master, which is then spared the other two.
    lost = [*stuck, Call.NUMA_STATS, Call.CLUSTER_INFO] if stuck[1:] else stuck
    for _ in range(20):
        started = monotonic()
        assert await families(running) == ALL_FAMILIES.difference(*(FAMILIES[c][1] for c in lost))
        assert monotonic() - started < 2.1
    # One request for each stuck call, with a task at either end.
    assert len(asyncio.all_tasks()) <= tasks + 2 * len(stuck)
    assert threading.active_count() == threads


async def test_a_lost_master_does_not_use_up_the_hosts_eight_requests(running):
    local = (Call.LOCAL_NODE, Call.URMA_DEVICES)
    engine = running.engines["node1"]
    engine.faults += [EngineFault(call, delay=60) for call in Call if call not in local]
    for _ in range(180):
        assert await series(running, HEALTHY) == 1
        await asyncio.sleep(5)
    assert engine.most_in_progress < 8


async def test_a_node_that_does_not_exist_is_logged(running, caplog):
    running.storage.delete("nodes", "node1")
    assert await series(running, HEALTHY, "superpod_name") == {"unknown": 1}
    assert "there is no Node named node1; check --node-name" in caplog.text


async def test_the_worst_case_fits_into_prometheuss_timeout(running):
    running.engines["node1"].faults.append(EngineFault(delay=1.49))
    running.api.inject(ApiFault("hang", "exporter"))
    started = monotonic()
    assert await series(running, BORROWED, "superpod_name") == {"unknown": 2 * GI}
    assert monotonic() - started < 6.1


async def test_concurrent_scrapes_share_one_read_even_if_the_first_is_abandoned(running):
    await running.stop("agent/node1")
    engine = running.engines["node1"]
    engine.requests.clear()
    first, *others = [asyncio.create_task(running.scrape(EXPORTER)) for _ in range(10)]
    await asyncio.sleep(0.001)
    first.cancel()
    pages = await asyncio.gather(*others)
    assert all(page == pages[0] for page in pages)
    assert list(engine.requests.values()) == [1] * 7
    assert engine.most_in_progress == 2


@pytest.mark.parametrize("stage", range(7))
async def test_only_stages_3_and_4_count(running, stage):
    running.fabric.servers["node1"].borrows["numa-remote-0"].stage = stage
    running.fabric.servers["node1"].domain.regions["shm-provide-0"].stage = stage
    counted = stage in (3, 4)
    assert await series(running, "ubs_mem_numa_borrow_count") == counted
    assert await series(running, "ubs_mem_shm_provide_count") == counted
    assert await series(running, BORROWED) == (2 * GI if counted else None)


async def test_records_with_equal_labels_add_up_but_health_does_not(running):
    long = "x" * 47  # the daemon cuts names here, which makes two of them equal
    for suffix in "ab":
        running.fabric.borrow("node1", "node3", long + suffix, GI).numa_id = 9
        running.fabric.share("node1", long + suffix, GI, [])
    running.fabric.servers["node1"].urma = {long + s: UrmaDevice(1, s == "a") for s in "abc"}
    assert (await series(running, BORROWED, "name"))[long] == 2 * GI
    assert await series(running, "ubs_mem_numa_borrow_count") == 3
    assert (await series(running, "ubs_mem_shm_provide_bytes", "name"))[long] == 2 * GI
    assert await series(running, "ubs_urma_device_info") == 1
    assert await series(running, HEALTHY) == 0


async def test_names_stay_text(running):
    name = 'a"} 1\nubs_exporter_up{x="\\ 内存'
    running.fabric.share("node1", name, GI, [])
    spelt = name.replace("\n", "\\n")
    assert (await series(running, "ubs_mem_shm_provide_bytes", "name"))[spelt] == GI
    assert await series(running, "ubs_exporter_up") == 1


async def test_a_label_change_shows_at_once_and_lenders_keep_their_names(running):
    await running.scrape(EXPORTER)
    for label in ("Rack_B", None, ""):
        running.label("node1", label)
        await asyncio.sleep(1)
        if label:
            assert await series(running, "ubs_superpod_info", "superpod_name") == {label: 1}
        await asyncio.sleep(700)
        assert await series(running, "ubs_superpod_info", "superpod_name") == {label or "0": 1}
        assert await series(running, BORROWED, "export_node") == {"node2": 2 * GI}


async def test_a_known_lender_costs_no_read_and_an_unknown_one_few(running):
    for _ in range(100):
        await running.scrape(EXPORTER)
        await asyncio.sleep(1)
    assert running.api.count("exporter", ["get", "list"]) == 2

    domain = running.fabric.servers["node1"].domain.name
    running.add_node("node4", domain, "0", host_name="Blade4")
    running.fabric.borrow("node1", "node4", "new", GI)
    for _ in range(100):
        assert await series(running, BORROWED, "export_node") == {"node2": 2 * GI, "Blade4": GI}
        await asyncio.sleep(1)
    assert running.api.count("exporter", ["get"]) <= 8
    running.agent("node4")
    await asyncio.sleep(130)
    assert await series(running, BORROWED, "export_node") == {"node2": 2 * GI, "node4": GI}


async def test_a_lender_without_a_report_is_matched_as_the_kubelet_names_nodes(running):
    domain = running.fabric.servers["node1"].domain.name
    running.add_node("node4", domain, "0", host_name="Node4.example.org")
    running.fabric.borrow("node1", "node4", "new", GI)
    await asyncio.sleep(10)
    assert (await series(running, BORROWED, "export_node"))["node4"] == GI


async def test_watches_its_own_node_only(running):
    await running.scrape(EXPORTER)
    assert [watch.plural for watch in running.api.watches("exporter")] == ["nodes"]
    assert list(running.processes[EXPORTER].daemon._node.items) == ["node1"]


async def test_without_permissions_the_page_is_whole_under_unknown(running, caplog):
    running.api.inject(ApiFault("status", "exporter", status=403))
    assert await families(running) == ALL_FAMILIES
    assert await series(running, BORROWED, "superpod_name") == {"unknown": 2 * GI}
    assert await series(running, BORROWED, "export_node") == {"Rack0-Blade2": 2 * GI}
    assert "403 Forbidden" in caplog.text

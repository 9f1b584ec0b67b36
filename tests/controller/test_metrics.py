import asyncio

from simulator.cluster.apiserver.server import ApiFault
from testing.rig import DEBOUNCE

UNASSIGNED = "superpod_controller_unassigned_nodes"


async def test_only_the_leader_counts_the_nodes_in_no_superpod(rig):
    rig.labelled("0", "n1 n2")
    rig.labelled(None, "master")
    leader = rig.controller(leader_elect=True)
    await rig.reaches({"0": "n1 n2"})
    standby = rig.controller(leader_elect=True)
    for label, count in ((None, 2), ("0", 1)):
        rig.label("n2", label)
        await asyncio.sleep(DEBOUNCE + 1)
        assert await rig.metric(leader, UNASSIGNED) == [count]
    assert await rig.metric(standby, UNASSIGNED) == []
    assert [await rig.metric(c, "superpod_controller_leader") for c in (leader, standby)] == [
        [1],
        [0],
    ]


async def test_a_quiet_cache_stays_young_and_one_that_is_cut_off_ages(rig):
    rig.domain(0, "n1")
    daemons = {rig.controller(): ("controller", 60), "agent/n1": ("agent", 300)}
    await asyncio.sleep(1000)
    for process, (kind, watch_timeout) in daemons.items():
        assert max(await rig.metric(process, f"superpod_{kind}_cache_age_seconds")) <= watch_timeout
        assert set(await rig.metric(process, f"superpod_{kind}_watch_errors_total")) == {0}

    rig.api.inject(ApiFault("unreachable", plural="nodes"))
    await asyncio.sleep(1000)
    for process, (kind, _) in daemons.items():
        age = f"superpod_{kind}_cache_age_seconds"
        assert await rig.metric(process, age, kind="Node") >= [1000]
        assert await rig.metric(process, age, kind="MatrixMetric") <= [300]
        assert await rig.metric(process, f"superpod_{kind}_watch_errors_total", kind="Node") > [10]

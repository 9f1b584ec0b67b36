import asyncio

from simulator.cluster.apiserver.server import ApiFault
from superpod.kube.events import BURST, PERIOD
from testing.rig import DEBOUNCE, until


async def test_the_life_of_a_superpod_is_told_in_events(rig):
    rig.domain(0, "n1 n2")
    await until(lambda: len(rig.all("matrixmetrics")) == 2)
    rig.controller()
    await rig.reaches({"0": "n1 n2"})
    uid = rig.uids()["superpod-0"]
    for faulty, reason in ((True, "UrmaFault"), (False, "Healthy")):
        rig.fabric.set_urma("n1", "bonding_dev_1", faulty=faulty)
        await rig.shows(0, "FabricHealthy", str(not faulty), reason)
    rig.storage.delete("nodes", "n2")
    await rig.reaches({"0": "n1"})
    rig.storage.delete("nodes", "n1")
    await rig.reaches({})
    await asyncio.sleep(1)
    healthy = "FabricHealthy is True: all members are linked, and no URMA device is faulty"
    assert rig.events("superpod-0") == [
        ("Normal", "Created", "created with n1, n2"),
        ("Warning", "UrmaFault", "faulty URMA devices: n1/bonding_dev_1"),
        ("Normal", "FaultEnded", "UrmaFault has ended: faulty URMA devices: n1/bonding_dev_1"),
        ("Normal", "Healthy", healthy),
        ("Normal", "MembersChanged", "removed n2"),
        ("Warning", "ServerMissing", "n2 is online in slot 2, but is no Node of the cluster"),
        ("Normal", "Deleted", "no node belongs to it; it had n1"),
    ]
    assert {e["involvedObject"]["uid"] for e in rig.all("events").values()} == {uid}


async def test_a_lasting_fault_is_told_once_even_across_a_restart_and_memory_changes(rig):
    rig.domain(0, "n1")
    rig.fabric.set_urma("n1", "bonding_dev_1", faulty=True)
    first = rig.controller()
    await rig.shows(0, "FabricHealthy", "False", "UrmaFault")
    await asyncio.sleep(1)
    await rig.stop(first)
    rig.controller()
    rig.fabric.set_used("n1", 0)
    assert await rig.writes_during(1000, plural="events") == 0
    assert [reason for _, reason, _ in rig.events("superpod-0")] == ["Created", "UrmaFault"]


async def test_a_flapping_member_is_rate_limited_and_does_not_hide_other_news(rig):
    rig.labelled("0", "n1 n2")
    controller = rig.controller()
    await rig.reaches({"0": "n1 n2"})
    flaps = BURST + 5
    assert flaps * (DEBOUNCE + 1) < PERIOD
    for flap in range(flaps):
        rig.label("n2", "0" if flap % 2 else None)
        await asyncio.sleep(DEBOUNCE + 1)
    rig.label("n1", None)
    rig.label("n2", None)
    await asyncio.sleep(DEBOUNCE + 1)
    reasons = [reason for _, reason, _ in rig.events("superpod-0")]
    assert (reasons.count("MembersChanged"), reasons[-1]) == (BURST, "Deleted")
    assert await rig.metric(controller, "superpod_controller_events_total", result="dropped")


async def test_events_that_hang_or_are_forbidden_delay_nothing(rig):
    rig.labelled("0", "n1")
    rig.api.inject(ApiFault("hang", plural="events", times=1))
    rig.api.inject(ApiFault("status", plural="events", status=403))
    controller = rig.controller()
    await rig.reaches({"0": "n1"})
    rig.label("n1", "1")
    assert await rig.reaches({"1": "n1"}) < DEBOUNCE + 1
    await asyncio.sleep(60)
    assert rig.ready(controller)
    assert await rig.metric(controller, "superpod_controller_events_total") == [5]
    assert rig.all("events") == {}


async def test_a_refused_write_is_told_once_and_counted_each_time(rig):
    rig.labelled("0", "n1")
    fault = rig.api.inject(ApiFault("status", plural="superpods", verbs=["create"], status=403))
    controller = rig.controller()
    await asyncio.sleep(100)
    assert rig.events("superpod-0") == [
        ("Warning", "WriteFailed", "403 Forbidden: injected by the simulator")
    ]
    errors = await rig.metric(controller, "superpod_controller_reconcile_errors_total")
    assert errors == [fault.fired]
    assert fault.fired > 5

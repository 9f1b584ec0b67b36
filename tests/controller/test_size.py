"""The largest SuperPod, and what shows when the API server refuses a write."""

import asyncio

import msgspec
import pytest
from msgspec.structs import replace

from simulator.cluster.apiserver import storage
from simulator.cluster.apiserver.server import ApiFault
from superpod.api.meta import ObjectMeta
from superpod.topology.membership.annotations import reported_annotations, reported_members
from superpod.topology.status.size_limit import fit_status
from testing.largest_superpod import LONG, worst_superpod
from testing.rig import STALE_AFTER, until


def report(rig, names):
    """Nodes of one Clos network that only their reports place, with no agent to run."""
    for slot, name in enumerate(names):
        addresses = [{"type": "InternalIP", "address": f"10.100.{slot // 100 + 100}.{slot % 100}"}]
        rig.storage.create(
            "nodes", {"metadata": {"name": name}, "status": {"addresses": addresses}}
        )
        at = {"readAt": "2030-01-01T00:00:00Z"}
        topology = at | {"slotId": slot, "hostName": name, "superPodId": "7"}
        spec = {"mode": "clos", "node_network_topology_info": topology}
        rig.storage.create("matrixmetrics", {"metadata": {"name": name}, "spec": spec})


def without_labelling(rig):
    rig.api.inject(ApiFault("hang", plural="nodes", verbs=["patch"]))


async def test_five_thousand_long_names_fit_and_are_held_by_the_next_controller(rig):
    report(rig, LONG)
    without_labelling(rig)
    name = rig.controller()
    await rig.shows("7", "HyperNodeReady", "True", "InSync", within=10)
    assert rig.layout() == rig.hypernodes() == {"7": " ".join(LONG)}
    assert not rig.condition("7", "UpToDate")
    await rig.stop(name)
    rig.storage.delete("superpods", "superpod-7")
    rig.storage.delete("matrixmetrics", LONG[4321])
    rig.controller()
    assert LONG[4321] in await rig.shows("7", "ReportsCurrent", "False", "MemberHeld", within=10)
    assert rig.superpod("7")["status"]["nodeCount"] == 5000


def test_the_worst_superpod_within_the_limit_fits_with_a_fault_on_every_node():
    worst = worst_superpod()
    status = fit_status(worst.status, worst)
    assert len(msgspec.json.encode(replace(worst, status=status))) < 1534 * 1024
    assert [(m.name, m.source, m.held_since) for m in status.members] == [
        (m.name, m.source, m.held_since) for m in worst.status.members
    ]
    assert status.faults == worst.status.faults[: len(status.faults)]
    assert {record.state for record in status.quarantine} == {"Tainted"}
    parts = {name: getattr(worst.status, name)[:2] for name in ("members", "faults", "quarantine")}
    small = replace(worst.status, **parts)
    assert fit_status(small, worst) == small


def test_the_mask_names_the_same_members_and_only_for_its_own_list():
    by_hardware = {name: number % 3 > 0 for number, name in enumerate(reversed(LONG))}
    meta = ObjectMeta("a", annotations=reported_annotations(by_hardware))
    assert len("".join(meta.annotations.values())) < 1300
    assert reported_members(meta, LONG) == set(filter(by_hardware.get, LONG))
    assert reported_members(meta, LONG[1:]) == set()


@pytest.fixture
def small_etcd(monkeypatch):
    """It takes a SuperPod of 40 long names, and not one of 400."""
    return lambda kib=32: monkeypatch.setattr(storage, "_OBJECT_BYTES", kib * 1024)


@pytest.mark.parametrize("first", [0, 40], ids=["created", "grown"])
async def test_a_superpod_that_is_too_large_says_so_and_recovers(rig, small_etcd, first):
    small_etcd()
    report(rig, LONG[:first])
    rig.controller()
    await asyncio.sleep(20)
    report(rig, LONG[first:400])
    message = await rig.shows("7", "UpToDate", "False", "TooLarge")
    assert "request is too large; a SuperPod holds 5,000 nodes" in message
    assert "too large" in await rig.shows("7", "HyperNodeReady", "False", "WriteFailed")
    assert rig.superpod("7")["status"].get("nodeCount", 0) == first
    await asyncio.sleep(60)
    before = rig.superpod("7")
    await asyncio.sleep(STALE_AFTER / 3)
    assert rig.superpod("7") is before
    small_etcd(1536)
    await rig.reaches({"7": " ".join(LONG[:400])})
    await rig.shows("7", "HyperNodeReady", "True", "InSync")
    assert not rig.condition("7", "UpToDate")


async def test_a_status_that_is_too_large_leaves_its_conditions(rig, small_etcd):
    small_etcd()
    report(rig, LONG[:150])
    rig.controller()
    assert "its status" in await rig.shows("7", "UpToDate", "False", "TooLarge")
    small_etcd(1536)
    await until(lambda: not rig.condition("7", "UpToDate"))
    assert rig.superpod("7")["status"]["nodeCount"] == 150


async def test_any_other_refusal_shows_too_and_goes_with_the_need_to_write(rig, monkeypatch):
    rig.labelled("0", "a1 a2")
    rig.controller()
    await rig.reaches({"0": "a1 a2"})
    update = rig.storage.update

    def deny(plural, obj, actor="operator", **options):
        if plural == "superpods" and not options.get("status"):
            raise storage.StatusError(403, "Forbidden", "denied by a policy")
        return update(plural, obj, actor, **options)

    monkeypatch.setattr(rig.storage, "update", deny)
    rig.label("a2", None)
    assert "denied by a policy" in await rig.shows("0", "UpToDate", "False", "WriteFailed")
    rig.label("a2", "0")
    await until(lambda: not rig.condition("0", "UpToDate"))

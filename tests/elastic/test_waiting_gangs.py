"""A rescue while other gangs wait. e2e/test_elastic_quotas.py has it with Volcano itself."""

import asyncio

import pytest

from simulator.cluster.nodes import NPU
from simulator.cluster.training import jobs
from superpod.api.elastic import ELASTIC_LABEL
from superpod.elastic.plan.contention import STARTING_TIME
from superpod.elastic.plan.pending_gangs import PendingGangs
from tests.elastic.cluster import break_urma, plain
from tests.elastic.test_maintenance import close, evict, preview
from tests.elastic.test_quotas import gang, in_team, queue, repair, shrunk

EIGHT = "a1 a2 a3 a4 a5 a6 a7 a8"


async def wait_in_line(cluster, replicas, name="queued"):
    cluster.submit(replicas, name, edit=plain)
    await asyncio.sleep(5)


def is_waiting(cluster, name="queued"):
    return jobs.phase_of(cluster.job(name)) == "Pending"


@pytest.mark.parametrize("least", [1, 2])
async def test_a_job_keeps_its_place_rather_than_lose_most_of_its_nodes(cluster, least):
    await cluster.running(min_replicas=least)
    await wait_in_line(cluster, 2)
    cluster.npu("a2", "chip")
    assert await cluster.says("ScaleInHeld") == (
        "a2: NPU 3 failed. There is room for 2 x 8 NPUs, but default/queued would be served first"
        " during a resize, so the Job is left as it is."
    )
    await asyncio.sleep(120)
    cluster.npu("a2", None)
    assert await cluster.runs(4) < 5
    assert (cluster.sizes(), is_waiting(cluster)) == (["4x8"], True)


async def test_it_is_shrunk_once_the_gang_has_started_elsewhere(cluster):
    await cluster.running()
    await wait_in_line(cluster, 3)
    cluster.npu("a2", "chip")
    await cluster.says("ScaleInHeld")
    cluster.rack("b", "b1 b2 b3")
    await cluster.runs(2)
    assert (cluster.sizes(), cluster.nodes_of("queued")) == (["4x8", "2x8"], "b1 b2 b3")


async def test_it_is_shrunk_even_after_the_repair_if_a_restart_has_cost_it_its_nodes(cluster):
    await cluster.running(min_replicas=2)
    await wait_in_line(cluster, 2)
    cluster.npu("a2", "chip")
    await cluster.says("ScaleInHeld")
    for key in [key for key in cluster.all("pods") if key.startswith("default/train")]:
        cluster.storage.delete("pods", key)
    await cluster.runs(2, name="queued")
    await cluster.says("NoCapacity")
    cluster.npu("a2", None)
    await cluster.runs(2)
    assert "since a fault stopped it" in await cluster.says("ScaledIn")


@pytest.mark.parametrize(("waiting", "size"), [([2, 1], 4), ([2, 6], 5), ([8], 7)])
async def test_it_takes_in_one_resize_what_the_oldest_gangs_leave(cluster, waiting, size):
    await cluster.running(EIGHT, 8, policy="fit")
    for name, replicas in zip(("older", "newer"), waiting, strict=False):
        await wait_in_line(cluster, replicas, name)
    cluster.npu("a2", "chip")
    await cluster.runs(size)
    assert cluster.sizes() == ["8x8", f"{size}x8"]
    assert ("waiting gangs come first" in await cluster.says("ScaledIn")) == (size < 7)


@pytest.mark.parametrize(("waiting", "sizes"), [(2, ["4x8", "1x8"]), (3, ["4x8"])])
async def test_it_leaves_broken_fabric_for_any_size_but_not_for_none(cluster, waiting, sizes):
    cluster.rack("a", "a1 a2 a3 a4", agents=True)
    cluster.submit(4)
    cluster.elastic()
    await cluster.runs(4)
    await wait_in_line(cluster, waiting)
    break_urma(cluster, "a2")
    await cluster.says("ScaledIn" if sizes[1:] else "ScaleInHeld", within=300)
    await asyncio.sleep(30)
    assert (cluster.sizes(), is_waiting(cluster, "train")) == (sizes, False)


async def test_jobs_that_would_take_each_others_nodes_shrink_together(cluster):
    await cluster.running(EIGHT)
    cluster.submit(4, "second")
    await cluster.runs(4, name="second")
    await cluster.stop(next(name for name in cluster.processes if name.startswith("elastic")))
    for node in ("a1", "a2", "a5", "a6"):
        cluster.npu(node, "chip")
    await asyncio.sleep(60)
    cluster.elastic()
    await asyncio.gather(cluster.runs(2), cluster.runs(2, name="second"))
    assert cluster.sizes() == cluster.sizes("second") == ["4x8", "2x8"]


async def test_a_gang_that_has_room_and_does_not_start_holds_it_only_briefly(cluster):
    cluster.install_crd("podgroups")
    await cluster.running("a1 a2 a3 a4")
    gang(cluster, "stuck", [""] * 3)
    cluster.volcano.set_phase(cluster.job(), "Restarting")
    cluster.npu("a4", "chip")
    for key in [key for key in cluster.all("pods") if key.startswith("default/train")]:
        cluster.storage.delete("pods", key, grace=0)
    assert STARTING_TIME < await cluster.runs(2) < STARTING_TIME + 15


async def test_two_jobs_do_not_grow_if_a_gang_would_fit_on_the_nodes_of_both(cluster):
    await cluster.running("a1 a2 a3 a4", 2, settings={"scale_out_delay": 20})
    cluster.submit(2, "second")
    await cluster.runs(2, name="second")
    for name, node in (("train", "a1"), ("second", "a3")):
        cluster.npu(node, "chip")
        await cluster.runs(1, name=name)
    await wait_in_line(cluster, 4)
    repair(cluster, "a1 a3")
    await asyncio.gather(cluster.runs(2), cluster.runs(2, name="second"))
    assert is_waiting(cluster)


async def test_it_keeps_its_place_if_a_gang_would_take_its_quota(cluster):
    cluster.install_crd("queues")
    cluster.install_crd("podgroups")
    queue(cluster, "team", 32)
    await cluster.running(edit=in_team)
    cluster.rack("b", "b1 b2 b3")
    gang(cluster, "next", [""] * 4, "team")
    cluster.npu("a2", "chip")
    assert "default/next would be served first" in await cluster.says("ScaleInHeld")
    queue(cluster, "team", 48)
    await cluster.runs(2)


@pytest.mark.parametrize("phase", ["Pending", "Inqueue"])
async def test_it_does_not_grow_behind_a_gang_that_is_admitted_and_fits_nowhere(cluster, phase):
    await shrunk(cluster)
    hard = {"mode": "hard", "highestTierAllowed": 1}
    cluster.rack("b", "b1")
    gang(cluster, "wide", [""] * 5, "team", minResources={NPU: 40}, networkTopology=hard)
    cluster.storage.edit("podgroups", "default/wide", lambda g: g.update(status={"phase": phase}))
    repair(cluster)
    await asyncio.sleep(60)
    assert "would admit default/wide before 3 x 8" in cluster.said("ScaleOutLimited")[-1]
    assert cluster.sizes() == ["4x8", "2x8"]
    cluster.rack("c", "c1 c2 c3 c4")
    await cluster.runs(4)


async def held_for_quota(cluster, **settings):
    for plural in ("queues", "podgroups"):
        cluster.install_crd(plural)
    queue(cluster, "team", 32)
    await cluster.running(edit=in_team, settings=settings)
    cluster.rack("b", "b1 b2 b3")
    gang(cluster, "next", [""] * 4, "team")


async def test_it_is_shrunk_as_soon_as_its_queue_is_raised(cluster):
    await held_for_quota(cluster)
    cluster.npu("a2", "chip")
    await cluster.says("ScaleInHeld")
    await asyncio.sleep(60)
    queue(cluster, "team", 48)
    assert await cluster.runs(2, within=400) < 30


async def behind_a_podgroup(cluster, pods):
    """Its queue would admit the PodGroup during a resize, and then have no room for the Job."""
    for plural in ("queues", "podgroups"):
        cluster.install_crd(plural)
    queue(cluster, "default")
    await cluster.running()
    gang(cluster, "next", [""] * pods, minResources={NPU: 24})


async def test_it_is_shrunk_as_soon_as_a_gang_without_pods_is_deleted(cluster):
    await behind_a_podgroup(cluster, 0)
    cluster.npu("a2", "chip")
    await cluster.says("ScaleInHeld")
    await asyncio.sleep(60)
    cluster.storage.delete("podgroups", "default/next")
    assert await cluster.runs(2, within=400) < 30


async def test_a_gated_gang_that_its_queue_would_admit_holds_no_job_back(cluster):
    await behind_a_podgroup(cluster, 3)
    gates = {"schedulingGates": [{"name": "example.com/later"}]}
    for number in range(3):
        cluster.storage.patch("pods", f"default/next-{number}", {"spec": gates})
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    assert not cluster.said("ScaleInHeld")


@pytest.mark.parametrize("waits", ["for its queue", "in a closed queue", "as an AscendJob"])
async def test_doctor_knows_whether_a_drain_would_leave_it_held(cluster, waits):
    if waits == "for its queue":
        await held_for_quota(cluster, leader_elect=True)
    else:
        await cluster.running(settings={"leader_elect": True})
    if waits == "in a closed queue":
        for plural in ("queues", "podgroups"):
            cluster.install_crd(plural)
        queue(cluster, "default")
        queue(cluster, "team", state="Closed")
        gang(cluster, "next", [""] * 3, "team")
    if waits == "as an AscendJob":
        cluster.submit(
            3, "next", kind="AscendJob", edit=lambda j: j["metadata"]["labels"].pop(ELASTIC_LABEL)
        )
    await asyncio.sleep(60)
    (shown,) = (await preview(cluster, "a2")).gangs
    close(cluster, "a2")
    evict(cluster, "a2")
    await asyncio.sleep(120)
    shrinks = waits == "in a closed queue"
    assert cluster.sizes() == ["4x8", "2x8"][: 1 + shrinks]
    assert (shown.outcome == "shrinks") == shrinks


async def test_other_tasks_run_between_the_held_jobs_of_a_pass(cluster, monkeypatch):
    """Else a pass with many of them would keep the leader from renewing its Lease."""
    shares, paused = PendingGangs.shares, []

    def note(*arguments, **options):
        assert all(paused)
        paused.append(False)
        asyncio.get_running_loop().call_soon(paused.__setitem__, len(paused) - 1, True)
        return shares(*arguments, **options)

    await cluster.running(EIGHT)
    cluster.submit(4, "second")
    await cluster.runs(4, name="second")
    for name in ("older", "newer"):
        await wait_in_line(cluster, 3, name)
    monkeypatch.setattr(PendingGangs, "shares", note)
    for node in ("a1", "a5"):
        cluster.npu(node, "chip")
    await asyncio.gather(cluster.says("ScaleInHeld"), cluster.says("ScaleInHeld", "second"))
    assert len(paused) >= 4

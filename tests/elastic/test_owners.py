"""What a Job's owner does during a resize stands, and what the Job owns stays."""

import asyncio

import pytest

from simulator.cluster.apiserver.errors import StatusError
from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.training import jobs
from testing.rig import until
from tests.elastic.cluster import GRACE

KEY = "default/train"
OWNED = ("configmaps", "secrets", "services", "persistentvolumeclaims")
# Of a scale-in, for a Job that owns one object of each of those kinds.
WRITES = 22


def own(cluster, plural, suffix="-extra", **more):
    return cluster.storage.create(plural, {"metadata": jobs.owned_by(cluster.job(), suffix) | more})


async def owning(cluster, **job):
    name = await cluster.running(**job)
    return name, [own(cluster, plural)["metadata"]["uid"] for plural in OWNED]


def extras(cluster):
    found = (cluster.all(plural).get(f"{KEY}-extra") for plural in OWNED)
    return [obj["metadata"] for obj in found if obj]


def kill_after(cluster, number, down_for):
    def restart(change):
        cluster.signal(change.actor, kill=True)
        asyncio.get_running_loop().call_later(down_for, cluster.elastic)

    return cluster.on_write(number, restart)


def try_to_delete(cluster, accepted):
    try:
        cluster.storage.delete("jobs", KEY)
        accepted.append(True)
    except StatusError:
        accepted.append(False)


async def test_the_tests_below_reach_every_write(cluster):
    await owning(cluster)
    left = cluster.on_write(WRITES, lambda _: None)
    cluster.npu("a2", "chip")
    await asyncio.sleep(100)
    assert left == [0]


@pytest.mark.parametrize("number", range(1, WRITES + 1))
async def test_what_it_owns_passes_to_the_replacement_whenever_we_are_killed(cluster, number):
    _, uids = await owning(cluster)
    kill_after(cluster, number, 10)
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    await asyncio.sleep(100)
    assert [meta["uid"] for meta in extras(cluster)] == uids
    references = jobs.owned_by(cluster.job())["ownerReferences"]
    assert [meta["ownerReferences"] for meta in extras(cluster)] == [references] * len(OWNED)
    cluster.storage.delete("jobs", KEY)
    await until(lambda: not extras(cluster))


@pytest.mark.parametrize("number", range(1, WRITES + 1))
@pytest.mark.parametrize("setting", ["running", "killed", "no policy"])
async def test_a_deletion_that_was_accepted_stands_at_any_moment(cluster, number, setting):
    await owning(cluster)
    accepted = []
    if setting == "killed":
        kill_after(cluster, number, 10)
    elif setting == "no policy":
        cluster.storage.delete_admission = lambda *_: None
    soon = asyncio.get_running_loop().call_soon
    cluster.on_write(number, lambda _: soon(try_to_delete, cluster, accepted))
    cluster.npu("a2", "chip")
    await asyncio.sleep(200)
    if accepted == [True]:
        assert (cluster.job(), cluster.records(), cluster.all("pods")) == (None, {}, {})
        assert setting == "no policy" or extras(cluster) == []
    else:
        assert (cluster.sizes(), len(extras(cluster))) == (["4x8", "2x8"], len(OWNED))


async def test_a_deletion_while_the_pods_have_their_time_stands(cluster):
    cluster.volcano.eviction_delay = 3600
    await owning(cluster)
    cluster.power("a1", False)
    await until(lambda: jobs.phase_of(cluster.job()) == "Aborting")
    await asyncio.sleep(GRACE / 2)
    cluster.storage.delete("jobs", KEY)
    assert "its owner has deleted it" in await cluster.says("ResizeCancelled", within=5)
    await asyncio.sleep(1000)
    assert (cluster.job(), cluster.sizes(), extras(cluster)) == (None, ["4x8"], [])


async def test_another_owner_is_kept(cluster):
    await cluster.running()
    other = jobs.owned_by(cluster.submit(1, "other"))["ownerReferences"][0] | {"controller": False}
    own(
        cluster,
        "secrets",
        ownerReferences=[other, *jobs.owned_by(cluster.job())["ownerReferences"]],
    )
    cluster.npu("a2", "chip")
    await cluster.says("ScaledIn")
    assert jobs.owners_of(cluster.all("secrets")[f"{KEY}-extra"]) == {
        other["uid"],
        cluster.job()["metadata"]["uid"],
    }


async def test_a_claim_that_volcano_made_is_named_and_not_made_again(cluster):
    volume = {"mountPath": "/data", "volumeClaimName": "train-extra"}
    await owning(
        cluster, edit=lambda job: job["spec"].update(volumes=[volume | {"volumeClaim": {}}])
    )
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    assert cluster.job()["spec"]["volumes"] == [volume]


@pytest.mark.parametrize(("verb", "what"), [("patch", "its Secret train-"), ("list", "what it")])
async def test_a_job_is_left_alone_if_something_could_not_be_passed_on(cluster, verb, what):
    await owning(cluster)
    fault = cluster.api.inject(ApiFault("status", "elastic", "secrets", [verb], status=403))
    cluster.npu("a2", "chip")
    assert what in await cluster.says("NotResizable")
    await asyncio.sleep(600)
    assert (cluster.sizes(), cluster.records()) == (["4x8"], {})
    cluster.api.clear(fault)
    await cluster.runs(2)


@pytest.mark.parametrize("volcano_is_down", [False, True])
async def test_a_slow_collector_takes_nothing_from_the_replacement(cluster, volcano_is_down):
    await cluster.running(fault_scheduling="force")
    cluster.volcano.collector.delay = 20
    if volcano_is_down:
        cluster.volcano._sync_job = lambda job: None
    cluster.npu("a2", "chip")
    await cluster.says("ScaledIn")
    vars(cluster.volcano).pop("_sync_job", None)
    cluster.npu("a2", "chip", 4)
    await asyncio.sleep(100)
    for plural, suffix in jobs.PLUGIN_OBJECTS:
        assert jobs.owners_of(cluster.all(plural)[KEY + suffix]) == {
            cluster.job()["metadata"]["uid"]
        }


async def test_an_edit_while_the_pods_end_reaches_the_replacement(cluster):
    await cluster.running()
    cluster.power("a1", False)
    await until(lambda: jobs.phase_of(cluster.job()) == "Aborting")
    cluster.storage.edit("jobs", KEY, lambda job: job["metadata"]["labels"].update(team="vision"))
    await cluster.runs(2)
    assert cluster.job()["metadata"]["labels"]["team"] == "vision"


@pytest.mark.parametrize(
    "edit",
    [
        lambda job: job["metadata"]["labels"].pop("elastic-scheduling"),
        lambda job: job["metadata"]["annotations"].update(minReplicas="4"),
        lambda job: job["metadata"]["annotations"].update(
            {"matrix.openfuyao.cn/elastic-cancel": "true"}
        ),
    ],
)
async def test_a_job_that_no_longer_allows_the_resize_starts_again(cluster, edit):
    await cluster.running()
    cluster.power("a1", False)
    await until(lambda: jobs.phase_of(cluster.job()) == "Aborting")
    cluster.storage.edit("jobs", KEY, edit)
    assert "its owner has changed it" in await cluster.says("ResizeCancelled")
    cluster.power("a1", True)
    await cluster.runs(4)
    await until(lambda: not cluster.records(), 10)
    assert cluster.sizes() == ["4x8"]
    assert cluster.job()["status"]["state"] == {"phase": "Running"}


async def test_a_job_that_is_restarted_for_an_edit_is_shrunk_if_others_take_its_room(cluster):
    def min_replicas(count):
        return lambda job: job["metadata"]["annotations"].update(minReplicas=str(count))

    await cluster.running()
    cluster.npu("a1", "chip")
    await until(lambda: jobs.phase_of(cluster.job()) == "Aborting")
    cluster.storage.edit("jobs", KEY, min_replicas(4))
    assert "its owner has changed it" in await cluster.says("ResizeCancelled")
    cluster.submit(1, name="other")
    await cluster.runs(1, name="other")
    cluster.npu("a1", None)
    await asyncio.sleep(600)
    cluster.storage.edit("jobs", KEY, min_replicas(2))
    await cluster.runs(2)


async def test_a_job_that_its_owner_has_suspended_stays_so(cluster):
    await cluster.running()
    cluster.volcano.set_phase(cluster.job(), "Aborting")
    cluster.npu("a2", "chip")
    assert await cluster.writes_during(600, "elastic") == 0


@pytest.mark.parametrize("number", range(1, WRITES, 2))
@pytest.mark.parametrize("leader_elect", [True, False])
async def test_a_second_controller_in_another_namespace_loses_nothing(
    cluster, number, leader_elect
):
    def stray():
        name = cluster.elastic(namespace="default", leader_elect=leader_elect)
        loop.call_later(20, cluster.signal, name)

    loop = asyncio.get_running_loop()
    await owning(cluster)
    cluster.on_write(number, lambda _: loop.call_soon(stray))
    cluster.npu("a2", "chip")
    await asyncio.sleep(100)
    assert (cluster.sizes(), jobs.phase_of(cluster.job())) == (["4x8", "2x8"], "Running")
    assert [record["originalSize"]["replicas"] for record in cluster.records().values()] == [4]
    assert len(extras(cluster)) == len(OWNED)

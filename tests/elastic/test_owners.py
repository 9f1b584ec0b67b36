"""What a Job's owner does during a resize stands, and what the Job owns stays."""

import asyncio

import pytest

from simulator.apiserver.errors import StatusError
from simulator.apiserver.server import ApiFault
from simulator.training import jobs
from tests.rig import until
from tests.yard import GRACE

KEY = "default/train"
OWNED = ("configmaps", "secrets", "services", "persistentvolumeclaims")
# Of a scale-in, for a Job that owns one object of each of those kinds.
WRITES = 22


def own(yard, plural, suffix="-extra", **more):
    return yard.storage.create(plural, {"metadata": jobs.owned_by(yard.job(), suffix) | more})


async def owning(yard, **job):
    name = await yard.running(**job)
    return name, [own(yard, plural)["metadata"]["uid"] for plural in OWNED]


def extras(yard):
    found = (yard.all(plural).get(f"{KEY}-extra") for plural in OWNED)
    return [obj["metadata"] for obj in found if obj]


def kill_after(yard, number, down_for):
    def restart(change):
        yard.signal(change.actor, kill=True)
        asyncio.get_running_loop().call_later(down_for, yard.elastic)

    return yard.on_write(number, restart)


def try_to_delete(yard, accepted):
    try:
        yard.storage.delete("jobs", KEY)
        accepted.append(True)
    except StatusError:
        accepted.append(False)


async def test_the_tests_below_reach_every_write(yard):
    await owning(yard)
    left = yard.on_write(WRITES, lambda _: None)
    yard.npu("a2", "chip")
    await asyncio.sleep(100)
    assert left == [0]


@pytest.mark.parametrize("number", range(1, WRITES + 1))
async def test_what_it_owns_passes_to_the_replacement_whenever_we_are_killed(yard, number):
    _, uids = await owning(yard)
    kill_after(yard, number, 10)
    yard.npu("a2", "chip")
    await yard.runs(2)
    await asyncio.sleep(100)
    assert [meta["uid"] for meta in extras(yard)] == uids
    references = jobs.owned_by(yard.job())["ownerReferences"]
    assert [meta["ownerReferences"] for meta in extras(yard)] == [references] * len(OWNED)
    yard.storage.delete("jobs", KEY)
    await until(lambda: not extras(yard))


@pytest.mark.parametrize("number", range(1, WRITES + 1))
@pytest.mark.parametrize("setting", ["running", "killed", "no policy"])
async def test_a_deletion_that_was_accepted_stands_at_any_moment(yard, number, setting):
    await owning(yard)
    accepted = []
    if setting == "killed":
        kill_after(yard, number, 10)
    elif setting == "no policy":
        yard.storage.delete_admission = lambda *_: None
    soon = asyncio.get_running_loop().call_soon
    yard.on_write(number, lambda _: soon(try_to_delete, yard, accepted))
    yard.npu("a2", "chip")
    await asyncio.sleep(200)
    if accepted == [True]:
        assert (yard.job(), yard.records(), yard.all("pods")) == (None, {}, {})
        assert setting == "no policy" or extras(yard) == []
    else:
        assert (yard.sizes(), len(extras(yard))) == (["4x8", "2x8"], len(OWNED))


async def test_a_deletion_while_the_pods_have_their_time_stands(yard):
    yard.batch.eviction_delay = 3600
    await owning(yard)
    yard.power("a1", False)
    await until(lambda: jobs.phase_of(yard.job()) == "Aborting")
    await asyncio.sleep(GRACE / 2)
    yard.storage.delete("jobs", KEY)
    assert "its owner has deleted it" in await yard.says("ResizeCancelled", within=5)
    await asyncio.sleep(1000)
    assert (yard.job(), yard.sizes(), extras(yard)) == (None, ["4x8"], [])


async def test_another_owner_is_kept(yard):
    await yard.running()
    other = jobs.owned_by(yard.submit(1, "other"))["ownerReferences"][0] | {"controller": False}
    own(yard, "secrets", ownerReferences=[other, *jobs.owned_by(yard.job())["ownerReferences"]])
    yard.npu("a2", "chip")
    await yard.says("ScaledIn")
    assert jobs.owners_of(yard.all("secrets")[f"{KEY}-extra"]) == {
        other["uid"],
        yard.job()["metadata"]["uid"],
    }


async def test_a_claim_that_volcano_made_is_named_and_not_made_again(yard):
    volume = {"mountPath": "/data", "volumeClaimName": "train-extra"}
    await owning(yard, edit=lambda job: job["spec"].update(volumes=[volume | {"volumeClaim": {}}]))
    yard.npu("a2", "chip")
    await yard.runs(2)
    assert yard.job()["spec"]["volumes"] == [volume]


@pytest.mark.parametrize(("verb", "what"), [("patch", "its Secret train-"), ("list", "what it")])
async def test_a_job_is_left_alone_if_something_could_not_be_passed_on(yard, verb, what):
    await owning(yard)
    fault = yard.api.inject(ApiFault("status", "elastic", "secrets", [verb], status=403))
    yard.npu("a2", "chip")
    assert what in await yard.says("NotResizable")
    await asyncio.sleep(600)
    assert (yard.sizes(), yard.records()) == (["4x8"], {})
    yard.api.clear(fault)
    await yard.runs(2)


@pytest.mark.parametrize("volcano_is_down", [False, True])
async def test_a_slow_collector_takes_nothing_from_the_replacement(yard, volcano_is_down):
    await yard.running(fault_scheduling="force")
    yard.batch.collector.delay = 20
    if volcano_is_down:
        yard.batch._tend_job = lambda job: None
    yard.npu("a2", "chip")
    await yard.says("ScaledIn")
    vars(yard.batch).pop("_tend_job", None)
    yard.npu("a2", "chip", 4)
    await asyncio.sleep(100)
    for plural, suffix in jobs.PLUGIN_OBJECTS:
        assert jobs.owners_of(yard.all(plural)[KEY + suffix]) == {yard.job()["metadata"]["uid"]}


async def test_an_edit_while_the_pods_end_reaches_the_replacement(yard):
    await yard.running()
    yard.power("a1", False)
    await until(lambda: jobs.phase_of(yard.job()) == "Aborting")
    yard.storage.edit("jobs", KEY, lambda job: job["metadata"]["labels"].update(team="vision"))
    await yard.runs(2)
    assert yard.job()["metadata"]["labels"]["team"] == "vision"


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
async def test_a_job_that_no_longer_allows_the_resize_starts_again(yard, edit):
    await yard.running()
    yard.power("a1", False)
    await until(lambda: jobs.phase_of(yard.job()) == "Aborting")
    yard.storage.edit("jobs", KEY, edit)
    assert "its owner has changed it" in await yard.says("ResizeCancelled")
    yard.power("a1", True)
    await yard.runs(4)
    assert (yard.sizes(), yard.records()) == (["4x8"], {})
    assert yard.job()["status"]["state"] == {"phase": "Running"}


async def test_a_job_that_its_owner_has_suspended_stays_so(yard):
    await yard.running()
    yard.batch.set_phase(yard.job(), "Aborting")
    yard.npu("a2", "chip")
    assert await yard.writes_during(600, "elastic") == 0


@pytest.mark.parametrize("number", range(1, WRITES, 2))
@pytest.mark.parametrize("leader_elect", [True, False])
async def test_a_second_controller_in_another_namespace_loses_nothing(yard, number, leader_elect):
    def stray():
        name = yard.elastic(namespace="default", leader_elect=leader_elect)
        loop.call_later(20, yard.signal, name)

    loop = asyncio.get_running_loop()
    await owning(yard)
    yard.on_write(number, lambda _: loop.call_soon(stray))
    yard.npu("a2", "chip")
    await asyncio.sleep(100)
    assert (yard.sizes(), jobs.phase_of(yard.job())) == (["4x8", "2x8"], "Running")
    assert [record["originalSize"]["replicas"] for record in yard.records().values()] == [4]
    assert len(extras(yard)) == len(OWNED)

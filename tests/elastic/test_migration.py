"""Records of version 1, in each state in which the released controller can leave them."""

import asyncio
import json
from pathlib import Path

import pytest

from simulator.training import jobs
from superpod.elastic.migration import accept
from superpod.kube.api import Api
from tests.rig import until

KEY = "default/train"
STORED = Path(__file__).parents[2] / "fixtures/elastic/record-version-1.json"
OLD = "matrix.openfuyao.cn/elastic-resize"


def store(yard, change=lambda record: None):
    """As released: Committed to 2 x 8, for a Job of 4 x 8."""
    configmap = json.loads(STORED.read_text())
    record = json.loads(configmap["data"]["record.json"])
    if yard.job():
        record["uid"] = yard.job()["metadata"]["uid"]
    change(record)
    configmap["data"]["record.json"] = json.dumps(record)
    return yard.storage.create("configmaps", configmap)


def waiting(yard):
    return [c for c in yard.all("configmaps").values() if "record.json" in c["data"]]


async def submitted(yard, replicas=4, **metadata):
    yard.rack("a", "a1 a2 a3 a4")
    yard.submit(replicas, edit=lambda job: job["metadata"].update(metadata))
    await yard.runs(replicas)


async def returns_to_4(yard, sizes):
    await yard.runs(4, within=400)
    await until(lambda: not yard.records())
    assert (yard.sizes(), waiting(yard)) == (sizes, [])
    assert "finalizers" not in yard.job()["metadata"]


def shrunk(record):
    record["size"] = record.pop("resize")["size"]


async def test_a_shrunk_job_gets_its_size_back(yard):
    await submitted(yard, 2, annotations={OLD: "5d1c0e7a9b42"})
    old = json.loads(store(yard, shrunk)["data"]["record.json"])
    yard.elastic()
    await until(yard.records)
    assert [{"version": 1} | record for record in yard.records().values()] == [old]
    await returns_to_4(yard, ["2x8", "4x8"])


async def test_a_resize_that_had_deleted_nothing_is_undone(yard):
    await submitted(yard, finalizers=[OLD])
    store(yard, lambda record: record["resize"].update(phase="Prepared"))
    yard.elastic()
    await asyncio.sleep(30)
    await returns_to_4(yard, ["4x8"])


@pytest.mark.parametrize("phase", ["Prepared", "Committed"])
async def test_a_job_that_was_being_deleted_is_replaced_from_its_own_manifest(yard, phase):
    def forge(record):
        record["resize"]["phase"] = phase
        task = record["resize"]["replacement"]["spec"]["tasks"][0]
        task["template"]["spec"]["containers"][0]["image"] = "forged"

    await submitted(yard, finalizers=[OLD])
    yard.batch.collector.delay = 60
    store(yard, forge)
    yard.storage.delete("jobs", KEY, foreground=True)
    yard.elastic()
    await yard.runs(2)
    assert "forged" not in json.dumps(yard.job())
    await asyncio.sleep(100)
    assert jobs.owners_of(yard.all("services")[KEY]) == {yard.job()["metadata"]["uid"]}
    await returns_to_4(yard, ["4x8", "2x8", "4x8"])


async def test_a_replacement_that_its_record_did_not_know_yet_is_followed(yard):
    configmap = store(yard)
    yard.rack("a", "a1 a2 a3 a4")
    yard.storage.create(
        "jobs", json.loads(configmap["data"]["record.json"])["resize"]["replacement"]
    )
    yard.elastic()
    await returns_to_4(yard, ["2x8", "4x8"])


async def test_a_record_without_a_live_job_waits_for_an_administrator(yard):
    yard.rack("a", "a1 a2 a3 a4")
    before = store(yard)
    name, process = before["metadata"]["name"], yard.elastic()
    assert f"accept-record --dry-run -n kube-system {name}" in await yard.says(
        "RecordNotImported", name
    )
    await asyncio.sleep(600)
    assert await yard.metric(process, "superpod_elastic_records_not_imported") == [1]
    api = Api(yard.api.connect("administrator"))
    assert (await accept(api, "kube-system", name, dry_run=True)).key == KEY
    assert (yard.job(), yard.records(), waiting(yard)) == (None, {}, [before])
    await accept(api, "kube-system", name, dry_run=False)
    await yard.runs(2)
    await returns_to_4(yard, ["2x8", "4x8"])
    assert await yard.metric(process, "superpod_elastic_records_not_imported") == [0]


@pytest.mark.parametrize("namespace", ["kube-system", "default"])
async def test_nothing_is_imported_after_the_first_start(yard, namespace):
    await submitted(yard, 2, annotations={OLD: "5d1c0e7a9b42"})
    first = yard.elastic()
    await asyncio.sleep(10)
    await yard.stop(first)
    before = store(yard, shrunk)
    yard.elastic(namespace=namespace)
    await asyncio.sleep(1000)
    assert (yard.sizes(), yard.records(), waiting(yard)) == (["2x8"], {}, [before])


async def test_a_deleted_job_whose_record_is_elsewhere_keeps_its_finalizer(yard):
    await submitted(yard, finalizers=[OLD])
    store(yard)
    yard.storage.delete("jobs", KEY, foreground=True)
    yard.elastic(namespace="default")
    await asyncio.sleep(600)
    assert OLD in yard.job()["metadata"]["finalizers"]


async def test_no_record_enlarges_a_job_that_was_never_resized(yard):
    await submitted(yard, 2)
    before = store(yard, shrunk)
    yard.elastic()
    await asyncio.sleep(1000)
    assert (yard.sizes(), yard.records(), waiting(yard)) == (["2x8"], {}, [before])


async def test_a_job_whose_owner_had_cancelled_its_resize_goes(yard):
    cancelled = {"matrix.openfuyao.cn/elastic-cancel": "true"}
    await submitted(yard, finalizers=[OLD], annotations=cancelled)
    store(yard)
    yard.storage.delete("jobs", KEY, foreground=True)
    yard.elastic()
    await asyncio.sleep(600)
    assert (yard.job(), yard.sizes(), yard.records(), waiting(yard)) == (None, ["4x8"], {}, [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda record: record.update(version=2), "version 2"),
        (lambda record: record.update(size=4), "size"),
        (lambda record: record.update(name="other"), "another name"),
        (lambda record: record["original"]["spec"].update(tasks=[]), "its original"),
        (lambda record: record["original"]["spec"].update(minSuccess="2"), "minSuccess"),
        (lambda record: record["resize"]["replacement"].update(metadata=None), "its replacement"),
    ],
)
async def test_one_that_cannot_be_read_is_kept(yard, change, cause):
    await submitted(yard, 2)
    before = store(yard, change)
    yard.elastic()
    await yard.says("RecordNotImported", name := before["metadata"]["name"])
    with pytest.raises(ValueError, match=cause):
        await accept(Api(yard.api.connect("administrator")), "kube-system", name, dry_run=False)
    assert (yard.records(), waiting(yard)) == ({}, [before])


async def test_without_its_crd_it_is_not_ready_and_writes_nothing(yard):
    await submitted(yard)
    yard.remove_crd("elasticrecords")
    daemon = yard.processes[yard.elastic()].daemon
    yard.npu("a2", "chip")
    await asyncio.sleep(600)
    assert yard.api.count("elastic") == 0
    assert "elasticrecords" in daemon.why_not_ready()
    yard.install_crd("elasticrecords")
    await yard.runs(2)

"""Records of version 1, in each state in which the released controller can leave them."""

import asyncio
import json
from pathlib import Path

import pytest

from simulator.cluster.training import jobs
from superpod.elastic.resize.migration import accept
from superpod.kube.api import Api
from testing.rig import until

KEY = "default/train"
STORED = Path(__file__).parents[2] / "fixtures/elastic/record-version-1.json"
OLD = "matrix.openfuyao.cn/elastic-resize"


def store(cluster, change=lambda record: None):
    """As released: Committed to 2 x 8, for a Job of 4 x 8."""
    configmap = json.loads(STORED.read_text())
    record = json.loads(configmap["data"]["record.json"])
    if cluster.job():
        record["uid"] = cluster.job()["metadata"]["uid"]
    change(record)
    configmap["data"]["record.json"] = json.dumps(record)
    return cluster.storage.create("configmaps", configmap)


def waiting(cluster):
    return [c for c in cluster.all("configmaps").values() if "record.json" in c["data"]]


async def submitted(cluster, replicas=4, **metadata):
    cluster.rack("a", "a1 a2 a3 a4")
    cluster.submit(replicas, edit=lambda job: job["metadata"].update(metadata))
    await cluster.runs(replicas)


async def returns_to_4(cluster, sizes):
    await cluster.runs(4, within=400)
    await until(lambda: not cluster.records())
    assert (cluster.sizes(), waiting(cluster)) == (sizes, [])
    assert "finalizers" not in cluster.job()["metadata"]


def shrunk(record):
    record["size"] = record.pop("resize")["size"]


async def test_a_shrunk_job_gets_its_size_back(cluster):
    await submitted(cluster, 2, annotations={OLD: "5d1c0e7a9b42"})
    old = json.loads(store(cluster, shrunk)["data"]["record.json"])
    cluster.elastic()
    await until(cluster.records)
    assert [{"version": 1} | record for record in cluster.records().values()] == [old]
    await returns_to_4(cluster, ["2x8", "4x8"])


async def test_a_resize_that_had_deleted_nothing_is_undone(cluster):
    await submitted(cluster, finalizers=[OLD])
    store(cluster, lambda record: record["resize"].update(phase="Prepared"))
    cluster.elastic()
    await asyncio.sleep(30)
    await returns_to_4(cluster, ["4x8"])


@pytest.mark.parametrize("phase", ["Prepared", "Committed"])
async def test_a_job_that_was_being_deleted_is_replaced_from_its_own_manifest(cluster, phase):
    def forge(record):
        record["resize"]["phase"] = phase
        task = record["resize"]["replacement"]["spec"]["tasks"][0]
        task["template"]["spec"]["containers"][0]["image"] = "forged"

    await submitted(cluster, finalizers=[OLD])
    cluster.volcano.collector.delay = 60
    store(cluster, forge)
    cluster.storage.delete("jobs", KEY, foreground=True)
    cluster.elastic()
    await cluster.runs(2)
    assert "forged" not in json.dumps(cluster.job())
    await asyncio.sleep(100)
    assert jobs.owners_of(cluster.all("services")[KEY]) == {cluster.job()["metadata"]["uid"]}
    await returns_to_4(cluster, ["4x8", "2x8", "4x8"])


async def test_a_replacement_that_its_record_did_not_know_yet_is_followed(cluster):
    configmap = store(cluster)
    cluster.rack("a", "a1 a2 a3 a4")
    cluster.storage.create(
        "jobs", json.loads(configmap["data"]["record.json"])["resize"]["replacement"]
    )
    cluster.elastic()
    await returns_to_4(cluster, ["2x8", "4x8"])


async def test_a_record_without_a_live_job_waits_for_an_administrator(cluster):
    cluster.rack("a", "a1 a2 a3 a4")
    before = store(cluster)
    name, process = before["metadata"]["name"], cluster.elastic()
    assert f"accept-record --dry-run -n kube-system {name}" in await cluster.says(
        "RecordNotImported", name
    )
    await asyncio.sleep(600)
    assert await cluster.metric(process, "superpod_elastic_records_not_imported") == [1]
    api = Api(cluster.api.connect("administrator"))
    assert (await accept(api, "kube-system", name, dry_run=True)).key == KEY
    assert (cluster.job(), cluster.records(), waiting(cluster)) == (None, {}, [before])
    await accept(api, "kube-system", name, dry_run=False)
    await cluster.runs(2)
    await returns_to_4(cluster, ["2x8", "4x8"])
    assert await cluster.metric(process, "superpod_elastic_records_not_imported") == [0]


@pytest.mark.parametrize("namespace", ["kube-system", "default"])
async def test_nothing_is_imported_after_the_first_start(cluster, namespace):
    await submitted(cluster, 2, annotations={OLD: "5d1c0e7a9b42"})
    first = cluster.elastic()
    await asyncio.sleep(10)
    await cluster.stop(first)
    before = store(cluster, shrunk)
    cluster.elastic(namespace=namespace)
    await asyncio.sleep(1000)
    assert (cluster.sizes(), cluster.records(), waiting(cluster)) == (["2x8"], {}, [before])


async def test_a_deleted_job_whose_record_is_elsewhere_keeps_its_finalizer(cluster):
    await submitted(cluster, finalizers=[OLD])
    store(cluster)
    cluster.storage.delete("jobs", KEY, foreground=True)
    cluster.elastic(namespace="default")
    await asyncio.sleep(600)
    assert OLD in cluster.job()["metadata"]["finalizers"]


async def test_no_record_enlarges_a_job_that_was_never_resized(cluster):
    await submitted(cluster, 2)
    before = store(cluster, shrunk)
    cluster.elastic()
    await asyncio.sleep(1000)
    assert (cluster.sizes(), cluster.records(), waiting(cluster)) == (["2x8"], {}, [before])


async def test_a_job_whose_owner_had_cancelled_its_resize_goes(cluster):
    cancelled = {"matrix.openfuyao.cn/elastic-cancel": "true"}
    await submitted(cluster, finalizers=[OLD], annotations=cancelled)
    store(cluster)
    cluster.storage.delete("jobs", KEY, foreground=True)
    cluster.elastic()
    await asyncio.sleep(600)
    assert (cluster.job(), cluster.sizes(), cluster.records(), waiting(cluster)) == (
        None,
        ["4x8"],
        {},
        [],
    )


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
async def test_one_that_cannot_be_read_is_kept(cluster, change, cause):
    await submitted(cluster, 2)
    before = store(cluster, change)
    cluster.elastic()
    await cluster.says("RecordNotImported", name := before["metadata"]["name"])
    with pytest.raises(ValueError, match=cause):
        await accept(Api(cluster.api.connect("administrator")), "kube-system", name, dry_run=False)
    assert (cluster.records(), waiting(cluster)) == ({}, [before])


async def test_without_its_crd_it_is_not_ready_and_writes_nothing(cluster):
    await submitted(cluster)
    cluster.remove_crd("elasticrecords")
    daemon = cluster.processes[cluster.elastic()].daemon
    cluster.npu("a2", "chip")
    await asyncio.sleep(600)
    assert cluster.api.count("elastic") == 0
    assert "elasticrecords" in daemon.why_not_ready()
    cluster.install_crd("elasticrecords")
    await cluster.runs(2)

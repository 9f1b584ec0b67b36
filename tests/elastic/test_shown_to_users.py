"""What `status`, `doctor` and the page show of the Jobs that the controller has shrunk."""

import asyncio
import json

import msgspec
import pytest

from simulator.cluster.apiserver.server import ApiFault
from superpod.api.elastic import SHRUNK_ANNOTATION
from superpod.api.selector import parse_selector
from superpod.doctor import text
from superpod.doctor.checks import elastic, examine
from superpod.doctor.cluster import Cluster, Read
from superpod.doctor.installation import read_installation
from superpod.doctor.one_gang import Inquiry, parse_name
from superpod.doctor.reading import EVERYTHING, read_cluster, read_for_status
from superpod.doctor.status import status
from superpod.kube.api import Api
from testing.rig import STALE_AFTER
from tests.elastic.cluster import break_urma, plain

KEY = "default/train"


async def seen(cluster):
    await asyncio.sleep(15)
    return await read_for_status(Api(cluster.api.connect("cli")), STALE_AFTER, fits=False)


async def shrunk_jobs(cluster):
    return msgspec.to_builtins(status(await seen(cluster), None, None))["shrunkJobs"]


def annotate(cluster, key, value):
    cluster.storage.patch("jobs", KEY, {"metadata": {"annotations": {key: value}}})


async def shrink(cluster, nodes="a4"):
    await cluster.running(policy="fit")
    assert await shrunk_jobs(cluster) == []
    for node in nodes.split():
        cluster.npu(node, "chip")
    await cluster.runs(4 - len(nodes.split()))


async def test_status_follows_a_job_down_and_up_again(cluster):
    await shrink(cluster, "a3 a4")
    (first,) = await shrunk_jobs(cluster)
    assert first == {
        "object": "Job/default/train",
        "size": {"replicas": 2, "npus": 8},
        "originalSize": {"replicas": 4, "npus": 8},
        "since": first["since"],
        "cause": "a3: NPU 3 failed, a4: NPU 3 failed",
        "growth": {
            "reason": "ScaleOutNoRoom",
            "message": "There is no healthy room for 3 x 8 NPUs yet.",
        },
    }
    found = await seen(cluster)
    row = text.listed(status(found, None, None), found.now).splitlines()[-1]
    assert row.startswith("Job/default/train  2 x 8 NPUs  4 x 8 NPUs  ")
    assert row.endswith("a4: NPU 3 failed. There is no healthy room for 3 x 8 NPUs yet.")
    cluster.npu("a3", None)
    assert (await shrunk_jobs(cluster))[0]["growth"]["reason"] == "ScaleOutPending"
    await cluster.runs(3, within=400)
    (second,) = await shrunk_jobs(cluster)
    assert (second["size"]["replicas"], second["since"]) == (3, first["since"])
    assert second["cause"] == first["cause"]
    cluster.npu("a4", None)
    await cluster.runs(4, within=400)
    assert await shrunk_jobs(cluster) == []
    assert cluster.api.count("cli", ("get", "list"), "elasticrecords") == 0


async def test_a_job_that_its_owner_has_resized_is_no_longer_shrunk(cluster):
    def two(job):
        job["spec"]["minAvailable"] = 2
        job["spec"]["tasks"][0] |= {"replicas": 2, "minAvailable": 2}

    await shrink(cluster)
    cluster.storage.edit("jobs", KEY, two)
    assert await shrunk_jobs(cluster) == []
    assert SHRUNK_ANNOTATION not in cluster.job()["metadata"]["annotations"]


@pytest.mark.parametrize("value", [None, "[" * 10_000, json.dumps({"size": 1})], ids=range(3))
async def test_a_job_without_a_valid_annotation_gets_one_from_its_record(cluster, value):
    await shrink(cluster)
    annotate(cluster, SHRUNK_ANNOTATION, value)
    (job,) = await shrunk_jobs(cluster)
    assert (job["originalSize"]["replicas"], job["cause"]) == (4, None)
    assert await cluster.writes_during(600, "elastic", "jobs") == 0


async def test_doctor_judges_a_shrunk_job_by_its_original_size(cluster):
    await shrink(cluster)
    annotate(cluster, "minReplicas", "4")
    assert list(elastic.resizable(await seen(cluster), Read("leases"))) == []
    annotate(cluster, "minReplicas", "5")
    (found,) = elastic.resizable(await seen(cluster), Read("leases"))
    assert found.fix == "set that annotation to a whole number from 1 to 4"


async def test_status_says_so_if_it_may_not_list_jobs(cluster):
    await shrink(cluster)
    cluster.api.inject(ApiFault("status", "cli", "jobs", ["list"], status=403))
    found = status(await seen(cluster), None, None)
    assert (bool(found.super_pods), found.shrunk_jobs) == (True, [])
    assert text.omissions(found)[-1].startswith("Shrunk Jobs are not shown: cannot read jobs")


async def test_doctor_takes_the_pool_from_the_controller_that_runs(cluster):
    async def found():
        api = Api(cluster.api.connect("cli"), cluster.env.now)
        whole = await read_cluster(api, STALE_AFTER, *EVERYTHING)
        findings = examine(whole, await read_installation(api, None))
        return {f.code: f.fix for f in findings if f.code.startswith("elastic-")}

    settings = {"leader_elect": True, "pool_selector": parse_selector("pool=a")}
    name = await cluster.running(settings=settings)
    assert list(await found()) == ["elastic-outside-pool"]
    assert (await found())["elastic-outside-pool"].endswith("match pool=a")
    for node in cluster.nodes_of().split():
        cluster.storage.patch("nodes", node, {"metadata": {"labels": {"pool": "a"}}})
    assert await found() == {}
    cluster.signal(name, kill=True)
    await asyncio.sleep(70)
    assert list(await found()) == ["elastic-controller-missing"]


async def why(cluster, name="train"):
    inquiry = Inquiry(Api(cluster.api.connect("cli")), "default", Cluster(0, STALE_AFTER), None)
    return await inquiry.answer(parse_name(name)[0], parse_name(name)[2])


@pytest.mark.parametrize("kind", ["Job", "AscendJob"])
async def test_a_job_that_is_stopped_for_a_resize_has_neither_ended_nor_a_problem(cluster, kind):
    await cluster.running(kind=kind, fault_scheduling="grace")
    stopped = asyncio.Event()

    def freeze(change):
        if change.plural == "pods" and change.actor.startswith("elastic"):
            cluster.api.inject(ApiFault("status", "elastic", "pods", ["list"], status=500))
            stopped.set()

    cluster.storage.observers.append(freeze)
    cluster.npu("a2", "chip")
    await stopped.wait()
    await asyncio.sleep(60)
    answer = await why(cluster)
    assert (answer.state, answer.ok, answer.causes) == ("waiting", True, [])
    assert answer.summary.startswith("Elastic training has stopped it")
    api = Api(cluster.api.connect("cli"), cluster.env.now)
    found = examine(await read_cluster(api, 900, *EVERYTHING), await read_installation(api, None))
    assert not {"gang-waiting", "gang-unplaceable"} & {finding.code for finding in found}


@pytest.mark.parametrize("kind", ["Job", "AscendJob"])
async def test_why_says_that_a_job_is_shrunk(cluster, kind):
    await cluster.running(kind=kind)
    assert "shrunk" not in (await why(cluster)).summary
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    assert (await why(cluster)).summary.endswith(
        "Elastic training has shrunk it from 4 x 8 NPUs to 2 x 8 NPUs: a2: NPU 3 failed."
    )


async def test_why_names_the_gang_that_keeps_a_job_on_broken_fabric_until_the_repair(cluster):
    """e2e/test_elastic_quotas.py has this for a Volcano Job that has lost a pod."""
    cluster.rack("a", "a1 a2 a3 a4", agents=True)
    cluster.submit(4, kind="AscendJob")
    cluster.elastic()
    await cluster.runs(4)
    cluster.submit(3, "queued", edit=plain)
    await asyncio.sleep(5)
    break_urma(cluster, "a2")
    said = await cluster.says("ScaleInHeld", within=300)
    assert "default/queued would be served first" in said
    answer = await why(cluster)
    assert answer.state == "running"
    assert answer.summary.endswith(f"Elastic training last said: {said}")
    break_urma(cluster, "a2", faulty=False)
    await asyncio.sleep(120)
    assert "Elastic training" not in (await why(cluster)).summary


async def test_why_says_that_no_size_fits(cluster):
    await cluster.running(min_replicas=4, kind="AscendJob")
    cluster.npu("a2", "chip")
    said = await cluster.says("NoCapacity")
    assert (await why(cluster)).summary.endswith(f"Elastic training last said: {said}")


async def test_why_takes_the_name_of_an_ascend_job(cluster):
    await cluster.running(kind="AscendJob")
    for name in ("train", "acjob/train", "AscendJob/default/train"):
        answer = await why(cluster, name)
        assert answer.state == "running"
        assert answer.object == f"PodGroup/{KEY}-{cluster.job()['metadata']['uid']}"

"""Growth within queues and ResourceQuotas. e2e/test_elastic_quotas.py has the real ones."""

import asyncio

import pytest

from simulator.cluster.nodes import NPU
from simulator.cluster.training import devices, jobs
from superpod.doctor.elastic_jobs import shrunk_jobs
from superpod.doctor.reading import read_for_status
from superpod.kube.api import Api
from testing.rig import STALE_AFTER
from testing.volcano import CONFIGURATION, pod, podgroup, scheduler_config
from tests.elastic.cluster import plain

NPUS = f"requests.{NPU}"
LONG = 200
WAITING = {"status": {"phase": "Pending"}}


def queue(cluster, name, npus=None, state="Open", **spec):
    spec |= {"capability": {NPU: npus}} if npus is not None else {}
    if name not in cluster.all("queues"):
        cluster.storage.create("queues", {"metadata": {"name": name}})
    cluster.storage.edit("queues", name, lambda q: q.update(spec=spec))
    cluster.storage.edit("queues", name, lambda q: q.update(status={"state": state}), status=True)


def quota(cluster, hard, namespace="default", **spec):
    meta = {"name": "team", "namespace": namespace}
    cluster.storage.create("resourcequotas", {"metadata": meta, "spec": {"hard": hard, **spec}})


def gang(cluster, name, nodes, queue="default", namespace="default", npus=8, **spec):
    """The simulated Volcano leaves it alone."""
    objects = [("podgroups", podgroup(name, len(nodes), queue=queue, **spec))]
    for n, node in enumerate(nodes):
        objects.append(("pods", pod(f"{name}-{n}", {NPU: npus}, name, nodeName=node)))
    for plural, obj in objects:
        obj["metadata"]["namespace"] = namespace
        cluster.storage.create(plural, obj | WAITING)


def in_team(job):
    job["spec"]["queue"] = "team"


async def shrunk(cluster, edit=in_team, **job):
    """A Job of 4 x 8 that runs as 2 x 8, while a3 and a4 have faults."""
    for plural in ("queues", "podgroups"):
        cluster.install_crd(plural)
    for name in ("default", "team"):
        queue(cluster, name)
    await cluster.running(settings={"scale_out_delay": 20}, policy="fit", edit=edit, **job)
    for node in ("a3", "a4"):
        cluster.npu(node, "chip")
    await cluster.runs(2)


def repair(cluster, nodes="a3 a4"):
    for node in nodes.split():
        cluster.npu(node, None)


async def test_it_grows_as_far_as_its_queue_allows_and_further_once_that_is_raised(cluster):
    await shrunk(cluster)
    queue(cluster, "team", 31)
    repair(cluster)
    await cluster.runs(3)
    limit = f"4 x 8 NPUs would need {NPU}=32, and the queue team allows {NPU}=31"
    assert limit in await cluster.says("ScaledOut")
    await asyncio.sleep(LONG)
    assert cluster.said("ScaleOutLimited") == [f"There is room to grow, but {limit}."]
    queue(cluster, "team", 32)
    await cluster.runs(4)
    assert cluster.sizes() == ["4x8", "2x8", "3x8", "4x8"]


@pytest.mark.parametrize(("plugin", "size"), [("capacity", 3), ("proportion", 4), (None, 3)])
async def test_a_parent_counts_unless_the_scheduler_is_known_to_ignore_it(cluster, plugin, size):
    await shrunk(cluster)
    if plugin:
        devices.put(cluster.storage, scheduler_config(CONFIGURATION.replace("proportion", plugin)))
    queue(cluster, "department", 32)
    queue(cluster, "team", parent="department")
    queue(cluster, "sibling", parent="department")
    cluster.rack("b", "b1")
    gang(cluster, "other", ["b1"], "sibling")
    repair(cluster)
    await asyncio.sleep(LONG)
    assert cluster.sizes()[2:] == [f"{size}x8"]


async def test_an_ascend_job_with_its_master_grows_as_far_as_its_queue_allows(cluster):
    def edit(job):
        job["spec"]["runPolicy"]["schedulingPolicy"]["queue"] = "team"

    await shrunk(cluster, edit, kind="AscendJob")
    queue(cluster, "team", 24)
    repair(cluster)
    await cluster.runs(3)
    assert f"would need {NPU}=32" in await cluster.says("ScaleOutLimited")
    seen = await read_for_status(Api(cluster.api.connect("cli")), STALE_AFTER, fits=False)
    (shown,) = shrunk_jobs(seen)
    assert (shown.object, shown.growth.reason) == ("AscendJob/default/train", "ScaleOutLimited")


@pytest.mark.parametrize("job", [{}, {"kind": "AscendJob", "framework": "mindspore"}], ids=str)
async def test_a_launcher_takes_quota_too(cluster, job):
    await shrunk(cluster, lambda _: None, master="without-npus", **job)
    quota(cluster, {"pods": "4"})
    repair(cluster)
    assert "4 x 8 NPUs would need pods=5" in await cluster.says("ScaleOutLimited")
    assert cluster.sizes() == ["4x8", "2x8", "3x8"]


async def test_a_closed_queue_keeps_it_as_it_is(cluster):
    await shrunk(cluster)
    queue(cluster, "team", state="Closing")
    repair(cluster)
    assert "its queue team is not open" in await cluster.says("ScaleOutLimited")
    assert cluster.said("Resizing")[1:] == []


async def test_what_the_queue_has_promised_to_an_admitted_gang_is_taken(cluster):
    await shrunk(cluster)
    queue(cluster, "team", 32)
    gang(cluster, "admitted", [], "team", minResources={NPU: 16})
    phase = {"status": {"phase": "Inqueue"}}
    cluster.storage.edit("podgroups", "default/admitted", lambda g: g.update(phase))
    repair(cluster)
    assert "of which others have too much" in await cluster.says("ScaleOutLimited")
    cluster.storage.delete("podgroups", "default/admitted")
    await cluster.runs(4)


async def test_it_stays_within_the_share_that_proportion_gives_its_queue(cluster):
    await shrunk(cluster)
    gang(cluster, "huge", [""] * 5)
    repair(cluster)
    assert "exceed the share" in await cluster.says("ScaleOutLimited")
    queue(cluster, "team", weight=3)
    await cluster.runs(3)


def high(**scope):
    return {"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", **scope}]}}


@pytest.mark.parametrize(
    ("hard", "spec", "size"),
    [
        ({NPUS: "24"}, {}, 3),
        ({"pods": "3"}, {}, 3),
        ({"limits.cpu": "7", "cpu": "4"}, {}, 3),
        ({NPUS: "0"}, {}, 2),
        ({NPUS: "0"}, {"namespace": "other"}, 4),
        ({"pods": "3"}, {"scopes": ["Terminating"]}, 4),
        ({"pods": "3"}, {"scopes": ["NotTerminating", "NotBestEffort"]}, 3),
        ({NPUS: "24"}, high(operator="In", values=["high"]), 3),
        ({NPUS: "24"}, high(operator="NotIn", values=["high"]), 4),
    ],
)
async def test_a_resource_quota_counts_within_its_scopes(cluster, hard, spec, size):
    def edit(job):
        pod = job["spec"]["tasks"][0]["template"]["spec"]
        pod["priorityClassName"] = "high"
        pod["containers"][0]["resources"]["limits"]["cpu"] = "2"
        pod["containers"][0]["resources"].setdefault("requests", {})["cpu"] = "1"

    await shrunk(cluster, edit)
    quota(cluster, hard, **spec)
    repair(cluster)
    await asyncio.sleep(LONG)
    assert cluster.sizes()[-1] == f"{size}x8"
    assert bool(cluster.said("ScaleOutLimited")) == (size < 4)


async def test_a_pod_with_the_name_of_the_job_takes_quota_too(cluster):
    await shrunk(cluster)
    quota(cluster, {"pods": "4"})
    namesake = pod("train", {}, nodeName="elsewhere") | WAITING
    cluster.storage.create(
        "pods", namesake | {"metadata": {"name": "train", "namespace": "default"}}
    )
    repair(cluster)
    await asyncio.sleep(LONG)
    assert cluster.sizes()[2:] == ["3x8"]


async def test_a_job_on_one_node_gets_the_npus_that_the_quota_allows(cluster):
    await cluster.running("a1", 1, settings={"scale_out_delay": 20})
    cluster.npu("a1", "chip", *range(6))
    await cluster.runs(1, 2)
    quota(cluster, {NPUS: "7"})
    cluster.npu("a1", None, *range(6))
    await asyncio.sleep(LONG)
    assert cluster.sizes() == ["1x8", "1x2", "1x4"]


@pytest.mark.parametrize("limit", ["queue", "quota"])
async def test_two_jobs_do_not_count_on_the_same_quota(cluster, limit):
    cluster.install_crd("queues")
    await cluster.running("a1 a2", 2, settings={"scale_out_delay": 20}, edit=in_team)
    cluster.rack("b", "b1 b2")
    await asyncio.sleep(5)
    cluster.submit(2, "second", in_team)
    await cluster.runs(2, name="second")
    for node in ("a2", "b2"):
        cluster.npu(node, "chip")
    await asyncio.gather(cluster.runs(1), cluster.runs(1, name="second"))
    queue(cluster, "team", 24 if limit == "queue" else None)
    quota(cluster, {NPUS: 24 if limit == "quota" else 32})
    repair(cluster, "a2 b2")
    await asyncio.sleep(LONG)
    assert cluster.sizes() == ["2x8", "1x8", "2x8"]
    assert cluster.sizes("second") == ["2x8", "1x8"]


@pytest.mark.parametrize("limit", ["none", "capability", "closed", "missing", "namespace"])
async def test_a_gang_that_waits_for_its_own_quota_does_not_hold_growth_back(cluster, limit):
    await shrunk(cluster)
    devices.put(cluster.storage, scheduler_config(CONFIGURATION.replace("proportion", "capacity")))
    if limit != "missing":
        npus, state = 8 if limit == "capability" else None, "Closed" * (limit == "closed")
        queue(cluster, "theirs", npus, state or "Open")
    quota(cluster, {NPUS: 8 if limit == "namespace" else 24}, "theirs")
    gang(cluster, "waiting", [""] * 3, "theirs", "theirs")
    repair(cluster)
    await asyncio.sleep(LONG)
    assert cluster.sizes()[-1] == ("2x8" if limit == "none" else "4x8")
    assert bool(cluster.said("ScaleOutHeld")) == (limit == "none")


async def test_a_gang_that_waits_for_the_quota_of_the_job_would_take_it(cluster):
    def without_a_node(job):
        plain(job)
        in_team(job)
        job["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"]["limits"][NPU] = (
            24
        )

    await shrunk(cluster)
    queue(cluster, "team", 32)
    cluster.submit(1, "next", without_a_node)
    repair(cluster)
    assert "default/next would take during a resize" in await cluster.says("ScaleOutLimited")
    cluster.storage.delete("jobs", jobs.job_key("next"))
    await cluster.runs(4)


async def test_a_gang_that_no_superpod_could_hold_does_not_hold_growth_back(cluster):
    await shrunk(cluster)
    cluster.rack("b", "b1")
    gang(
        cluster, "wide", [""] * 5, "team", networkTopology={"mode": "hard", "highestTierAllowed": 1}
    )
    devices.put(cluster.storage, scheduler_config(CONFIGURATION.replace("proportion", "capacity")))
    repair(cluster)
    await cluster.runs(4)

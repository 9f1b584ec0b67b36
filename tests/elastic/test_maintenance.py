"""Drains, cordons and taints, and other losses of a pod that no fault explains."""

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.training import jobs
from superpod.api.selector import parse_selector
from superpod.cli.drain import ElasticTraining
from superpod.doctor.drain import preview_drain
from superpod.doctor.reading import EVERYTHING, read_cluster
from superpod.kube.api import Api
from tests.elastic.cluster import plain

LONG = 400
CORDON = {"unschedulable": True}
TAINT = {"taints": [{"key": "example.com/repair", "effect": "NoSchedule"}]}
closings = pytest.mark.parametrize("closed", [CORDON, TAINT], ids=["cordon", "taint"])


def close(cluster, node, spec=CORDON):
    cluster.storage.edit("nodes", node, lambda obj: obj.update(spec=spec))


def evict(cluster, *nodes):
    for key, pod in list(cluster.all("pods").items()):
        if jobs.node_of(pod) in nodes:
            cluster.storage.delete("pods", key)


@pytest.mark.parametrize(
    ("closed", "cause"),
    [(CORDON, "a2 is cordoned"), (TAINT, "a2 has the taint example.com/repair")],
)
async def test_a_closed_node_counts_once_the_pod_has_left_it(cluster, closed, cause):
    await cluster.running()
    first = cluster.job()
    close(cluster, "a2", closed)
    assert await cluster.writes_during(LONG, "elastic") == 0
    evict(cluster, "a2")
    await cluster.runs(2, within=30)
    assert f"2 x 8 NPUs: {cause}." in await cluster.says("ScaledIn")
    close(cluster, "a2", {})
    assert await cluster.runs(4, within=400) > 300
    assert cluster.job()["spec"] == first["spec"]


@closings
@pytest.mark.parametrize("leaving", ["a2", "a1 a2 a3 a4"])
async def test_a_drain_from_before_its_start_is_found(cluster, closed, leaving):
    await cluster.stop(await cluster.running())
    close(cluster, "a2", closed)
    evict(cluster, *leaving.split())
    await asyncio.sleep(60)
    cluster.elastic()
    assert "cordons or taints have taken" in await cluster.says("ScaledIn")


async def test_with_a_spare_node_a_drain_causes_no_resize(cluster):
    await cluster.running("a1 a2 a3 a4 a5")
    close(cluster, "a2")
    evict(cluster, "a2")
    await asyncio.sleep(LONG)
    assert (cluster.sizes(), cluster.nodes_of()) == (["4x8"], "a1 a3 a4 a5")


async def test_a_drain_moves_a_hard_job_that_fits_in_another_superpod(cluster):
    await cluster.running()
    cluster.rack("b", "b1 b2 b3 b4")
    close(cluster, "a2")
    evict(cluster, "a2")
    await cluster.says("Moved")
    await cluster.runs(4)
    assert cluster.nodes_of() == "b1 b2 b3 b4"


async def test_nodes_that_are_drained_in_turn_cost_one_resize(cluster):
    await cluster.running(policy="fit")
    for node in ("a1", "a2", "a3", "a4"):
        close(cluster, node)
        evict(cluster, node)
        await asyncio.sleep(200)
        close(cluster, node, {})
    await cluster.runs(4, within=400)
    assert cluster.sizes() == ["4x8", "3x8", "4x8"]


async def test_a_job_that_keeps_its_minimum_goes_on(cluster):
    await cluster.running(edit=lambda job: job["spec"].update(minAvailable=3))
    close(cluster, "a2")
    evict(cluster, "a2")
    assert await cluster.writes_during(LONG, "elastic") == 0


async def test_a_pod_that_succeeds_on_a_cordoned_node_is_not_stranded(cluster):
    await cluster.running()
    close(cluster, "a1")
    done = {"status": {"phase": "Succeeded"}}
    cluster.storage.edit("pods", "default/train-worker-0", lambda p: p.update(done), status=True)
    assert await cluster.writes_during(60, "elastic", "jobs") == 0


async def test_an_idle_cordoned_node_does_not_cut_the_delay_of_a_fault_short(cluster):
    await cluster.running("a1 a2 a3 a4 a5")
    close(cluster, "a5")
    cluster.power("a1", False)
    assert await cluster.writes_during(55, "elastic") == 0


@pytest.mark.parametrize(("leaving", "sizes"), [("", ["4x8", "2x8"]), ("a1 a2 a3", ["4x8"])])
async def test_a_node_goes_unseen_and_the_others_are_busy(cluster, leaving, sizes):
    """A Job that holds no node at all cannot be told from one that waits for its turn."""
    await cluster.stop(await cluster.running("a1 a2 a3 a4 a5"))
    cluster.submit(1, "other", edit=plain)
    await cluster.runs(1, name="other")
    cluster.storage.delete("nodes", "a4")
    cluster.fabric.servers["a4"].registered = False
    evict(cluster, *leaving.split())
    await asyncio.sleep(60)
    cluster.elastic()
    await asyncio.sleep(LONG)
    assert cluster.sizes() == sizes


async def preview(cluster, node):
    if cluster.job()["kind"] == "Job":
        add_podgroup(cluster)
    api = Api(cluster.api.connect("cli"), cluster.env.now)
    seen, elastic = await read_cluster(api, 900, *EVERYTHING), await ElasticTraining.read(api)
    return preview_drain(seen, [node], elastic.resizes)


def add_podgroup(cluster):
    """The model of Volcano makes no PodGroups, by which `doctor` finds a Job's pods."""
    cluster.install_crd("podgroups")
    spec = {"minMember": 4} | {
        k: v for k, v in cluster.job()["spec"].items() if k == "networkTopology"
    }
    cluster.storage.create("podgroups", {"metadata": jobs.owned_by(cluster.job()), "spec": spec})
    group = {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "train"}}}
    for pod in jobs.pods_of(cluster.storage, cluster.job()):
        cluster.storage.patch("pods", jobs.key_of(pod), group)


@pytest.mark.parametrize(
    ("spare", "job", "outcome", "sizes"),
    [
        ({}, {}, ("shrinks", "2 x 8 NPUs"), ["4x8", "2x8"]),
        ({}, {"kind": "AscendJob"}, ("shrinks", "2 x 8 NPUs"), ["4x8", "2x8"]),
        ({}, {"master": "without-npus"}, ("shrinks", "2 x 8 NPUs"), ["4x8", "2x8"]),
        ({}, {"policy": "fit"}, ("shrinks", "3 x 8 NPUs"), ["4x8", "3x8"]),
        ({"b": "b1 b2 b3 b4"}, {}, ("moves", "4 x 8 NPUs"), ["4x8", "4x8"]),
        ({"b": "b1"}, {"one_super_pod": False}, ("stops", None), ["4x8"]),
        ({}, {"min_replicas": 4}, ("stranded", None), ["4x8"]),
    ],
)
async def test_doctor_says_what_a_drain_then_does(cluster, spare, job, outcome, sizes):
    await cluster.running(settings={"leader_elect": True}, **job)
    for label, nodes in spare.items():
        cluster.rack(label, nodes)
    drain = await preview(cluster, "a2")
    assert [(gang.outcome, gang.size) for gang in drain.gangs] == [outcome]
    assert [f.severity for f in drain.findings] == ["error" if "stranded" in outcome else "warning"]
    close(cluster, "a2")
    evict(cluster, "a2")
    await asyncio.sleep(120)
    assert cluster.sizes() == sizes


@pytest.mark.parametrize("hidden", [False, True])
async def test_doctor_promises_no_resize_unless_it_sees_a_controller(cluster, hidden):
    name = await cluster.running(settings={"leader_elect": True})
    if hidden:
        cluster.api.inject(ApiFault("status", "cli", "leases", ["list"], status=403))
    else:
        await cluster.stop(name)
    drain = await preview(cluster, "a2")
    assert [gang.outcome for gang in drain.gangs] == ["stranded"]
    assert ("check-skipped" in [finding.code for finding in drain.findings]) == hidden


async def test_the_controller_and_doctor_go_by_the_pool_selector(cluster):
    selector = parse_selector("!reserved")
    await cluster.running(settings={"leader_elect": True, "pool_selector": selector})
    cluster.rack("b", "b1 b2 b3 b4")
    for node in cluster.fabric.servers:
        labels = {"nodeDEnable": None, "reserved": "yes" if node in ("b1", "a4") else None}
        cluster.storage.patch("nodes", node, {"metadata": {"labels": labels}})
    assert (await cluster.says("OutsidePool")).endswith("Label them to match !reserved.")
    assert [(g.outcome, g.size) for g in (await preview(cluster, "a2")).gangs] == [
        ("shrinks", "2 x 8 NPUs")
    ]
    close(cluster, "a2")
    evict(cluster, "a2")
    await cluster.runs(2)

"""No Job of any kind or shape is lost in a resize, wherever that is interrupted."""

import asyncio
import functools
import itertools

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.training import ascend, devices, jobs
from simulator.invariants.job_manifests import mistakes_of
from simulator.scenario.job_spec import JobSpec
from testing.rig import until

KEY = "default/train"
ASCEND_JOB = {"kind": "AscendJob"}
SHAPES = {
    "ascend-job": ASCEND_JOB | {"sp_block": 32, "ra_block": 32},
    "master": {"master": "with-npus", "world_size": "npus"},
}
# Of a scale-in, and of the scale-out after it.
WRITES = {"ascend-job": 32, "master": 24}
QUICK = {"scale_out_delay": 10.0}


def variables(cluster, name):
    """Its values in the Job's pods, where a later one overrides an earlier one."""
    pods = jobs.pods_of(cluster.storage, cluster.job())
    envs = (pod["spec"]["containers"][0]["env"] for pod in pods)
    return {{v["name"]: v.get("value") for v in env}[name] for env in envs}


async def there_and_back(cluster, shape):
    spec = JobSpec(name="train", replicas=4, **shape)
    for fault, replicas in (("chip", 2), (None, 4)):
        cluster.npu("a2", fault)
        await cluster.runs(replicas)
        await until(lambda: "finalizers" not in cluster.job()["metadata"])
        assert list(mistakes_of(cluster.job(), spec)) == []
        assert variables(cluster, "WORLD_SIZE") == {str(8 * replicas)}
    await until(lambda: not cluster.records())
    await asyncio.sleep(5)
    assert (cluster.sizes(), cluster.job()["spec"]) == (
        ["4x8", "2x8", "4x8"],
        spec.manifest()["spec"],
    )
    uid = cluster.job()["metadata"]["uid"]
    owned = (*cluster.all("services").values(), *cluster.all("podgroups").values())
    assert set(map(jobs.owner_of, owned)) == {uid}


@pytest.mark.parametrize("shape", SHAPES)
async def test_the_test_below_reaches_every_write(cluster, shape):
    await cluster.running(settings=QUICK, **SHAPES[shape])
    left = cluster.on_write(WRITES[shape], lambda _: None)
    await there_and_back(cluster, SHAPES[shape])
    assert left == [0]


@pytest.mark.parametrize(
    ("shape", "number"), [(shape, n + 1) for shape in SHAPES for n in range(WRITES[shape])]
)
async def test_a_kill_after_any_write_loses_nothing(cluster, shape, number):
    def restart(change):
        cluster.signal(change.actor, kill=True)
        asyncio.get_running_loop().call_later(8, lambda: cluster.elastic(**QUICK))

    name = await cluster.running(settings=QUICK, **SHAPES[shape])
    cluster.on_write(number, restart)
    await there_and_back(cluster, SHAPES[shape])
    assert name not in cluster.processes


@pytest.mark.parametrize("framework", ascend.FRAMEWORKS)
async def test_an_ascend_job_can_shrink_to_one_pod_with_npus(cluster, framework):
    await cluster.running("a1 a2", 2, framework=framework, **ASCEND_JOB)
    cluster.npu("a2", "chip")
    await cluster.runs(1)
    assert variables(cluster, ascend.FRAMEWORKS[framework].all_npus) == {"8"}


async def test_an_operator_that_answers_each_write_with_a_status_delays_no_resize(cluster):
    def answer(change):
        if change.plural == "ascendjobs" and change.new and change.actor.startswith("elastic"):
            status = {"status": {"lastReconcileTime": str(cluster.storage.version)}}
            cluster.storage.patch("ascendjobs", KEY, status, status=True)

    await cluster.running(**ASCEND_JOB)
    cluster.npu("a2", "chip")
    await until(lambda: jobs.phase_of(cluster.job()) == "Aborted")
    cluster.storage.observers.append(lambda change: cluster.sizes()[1:] or answer(change))
    await cluster.runs(2, within=30)


async def test_the_end_of_its_pods_may_use_up_its_last_retry(cluster):
    def edit(job):
        job["spec"]["runPolicy"]["backoffLimit"] = 1

    cluster.volcano.eviction_delay = 3600
    await cluster.running(edit=edit, **ASCEND_JOB)
    cluster.storage.delete("pods", "default/train-worker-0", grace=0)
    await asyncio.sleep(10)
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    states = [c.new for c in cluster.history if c.plural == "ascendjobs" and c.new]
    assert "Failed" in set(itertools.chain(*map(jobs.conditions_of, states)))


@pytest.mark.parametrize(
    "annotation", [{"elastic-cancel": "true"}, {"elastic-stopped": None}], ids=str
)
async def test_an_ascend_job_whose_owner_ends_the_resize_runs_again(cluster, annotation):
    """The pods that have been told to stop exit with 0, which must not finish the job."""
    name = await cluster.running(**ASCEND_JOB)
    uid = cluster.job()["metadata"]["uid"]
    cluster.npu("a2", "chip")
    await until(lambda: all(map(jobs.is_deleted, cluster.all("pods").values())))
    cluster.signal(name, kill=True)
    cancel = {"annotations": {f"matrix.openfuyao.cn/{k}": v for k, v in annotation.items()}}
    cluster.storage.patch("ascendjobs", KEY, {"metadata": cancel})
    cluster.npu("a2", None)
    cluster.elastic(debounce=0.0)
    await asyncio.sleep(60)
    assert (jobs.phase_of(cluster.job()), cluster.job()["metadata"]["uid"]) == ("Running", uid)


async def test_an_ascend_job_whose_record_is_deleted_runs_again(cluster):
    await cluster.running(**ASCEND_JOB)
    uid = cluster.job()["metadata"]["uid"]
    cluster.npu("a2", "chip")
    await until(lambda: all(map(jobs.is_deleted, cluster.all("pods").values())))
    cluster.storage.delete("elasticrecords", *cluster.records())
    cluster.npu("a2", None)
    await asyncio.sleep(60)
    assert (jobs.phase_of(cluster.job()), cluster.job()["metadata"]["uid"]) == ("Running", uid)


@pytest.mark.parametrize(
    ("verb", "status", "cause"),
    [("get", 404, "it has no PodGroup"), ("patch", 403, "its PodGroup may not be changed")],
)
async def test_an_ascend_job_that_could_not_be_held_is_not_stopped(cluster, verb, status, cause):
    await cluster.running(**ASCEND_JOB)
    cluster.api.inject(ApiFault("status", "elastic", "podgroups", [verb], status=status, times=1))
    cluster.npu("a2", "chip")
    assert cause in await cluster.says("NotResizable")
    assert not any(change.plural == "elasticrecords" for change in cluster.history)
    await cluster.runs(2)


async def test_a_job_that_is_too_deep_to_copy_is_resized(cluster):
    def nest(job):
        deep = functools.reduce(lambda inner, _: [inner], range(600), [])
        job["spec"]["replicaSpecs"]["Worker"]["template"]["metadata"] = {"unknown": deep}

    await cluster.running(edit=nest, **ASCEND_JOB)
    cluster.npu("a2", "chip")
    await cluster.runs(2)


def ask_for_a_rank_table(job):
    job["metadata"]["labels"]["ring-controller.atlas"] = "ascend-910"


def mount_a_rank_table(job):
    job["spec"]["tasks"][0]["template"]["spec"]["volumes"] = [{"name": "ranktable"}]


@pytest.mark.parametrize(
    ("job", "reset"),
    [
        (ASCEND_JOB, True),
        ({"edit": ask_for_a_rank_table}, True),
        ({"edit": mount_a_rank_table}, True),
        ({}, False),
    ],
)
async def test_a_rank_table_that_mindcluster_keeps_is_reset_before_the_replacement_exists(
    cluster, job, reset
):
    table = {"hccl.json": '{"status": "completed", "server_count": "4"}', "version": "7"}
    devices.put(cluster.storage, devices.configmap("default", "rings-config-train", table))
    await cluster.running(**job)
    cluster.npu("a2", "chip")
    await until(lambda: cluster.sizes()[1:])
    stored = cluster.storage.get("configmaps", "default/rings-config-train")
    assert stored["data"] == table | ({"hccl.json": '{"status":"initializing"}'} if reset else {})


async def test_a_launcher_on_a_dead_node_does_not_keep_the_job_waiting(cluster):
    cluster.volcano.has_plugin = False
    await cluster.running("a1 a2 a3", 2, master="without-npus")
    launcher = "default/train-master-0"
    cluster.storage.edit("pods", launcher, lambda pod: pod["spec"].update(nodeName="a3"))
    cluster.power("a3", False)
    await until(lambda: cluster.sizes()[1:], 600)
    await cluster.runs(2)
    assert (cluster.sizes(), "a3" in cluster.nodes_of()) == (["2x8", "2x8"], False)

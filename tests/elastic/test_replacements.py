"""The replacements of Jobs with several tasks, AscendJobs, and Jobs that state their size."""

import copy

import pytest

from superpod.api.event import Notice
from superpod.api.meta import to_time
from superpod.api.mindcluster import NPU_RESOURCES
from superpod.elastic.jobs.policy import policy_of
from superpod.elastic.jobs.record import Record, Resize, checked, record_name
from superpod.elastic.jobs.replacement import with_replacement
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.kinds import KINDS
from superpod.scheduling.constraint import Constraint

NPU = "huawei.com/Ascend910"
METADATA = {
    "name": "train",
    "namespace": "default",
    "labels": {"elastic-scheduling": "on", "fault-scheduling": "force"},
}


def task(replicas, npus=8, **container):
    limits = {"cpu": "2"} | ({NPU: npus} if npus else {})
    containers = [{"name": "ascend", "resources": {"limits": limits}, **container}]
    return {"replicas": replicas, "template": {"spec": {"containers": containers}}}


def volcano_job(spec=None, **tasks):
    named = [{"name": name, "minAvailable": t["replicas"], **t} for name, t in tasks.items()]
    least = {"minAvailable": sum(t["replicas"] for t in named)}
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": copy.deepcopy(METADATA),
        "spec": least | (spec or {}) | {"tasks": named},
    }


def ascend_job(scheduling=None, **types):
    return {
        "apiVersion": "mindxdl.gitee.com/v1",
        "kind": "AscendJob",
        "metadata": copy.deepcopy(METADATA),
        "spec": {"replicaSpecs": types, "runPolicy": {"schedulingPolicy": scheduling or {}}},
    }


def policy(live, record=None):
    return policy_of(KINDS[live["kind"]].read(live), record, NPU_RESOURCES)


def resized(job, *sizes, edit=lambda live: None):
    """The manifest after those resizes, between which its owner edits it."""
    first = policy(job).size
    record = Record("default", "train", "uid", first, first, job, kind=job["kind"])
    for number, size in enumerate(Size(*s) if isinstance(s, tuple) else Size(s, 8) for s in sizes):
        if number:
            edit(job)
        present = policy(job, record)
        assert size in present.sizes
        resize = Resize("id", "Prepared", to_time(0), "a fault", size, 0, {})
        record, job = with_replacement(record, resize, job, present, ())
        checked(record, record_name(record.key))
        assert policy(job, record).size == size
    return job


def replicas(job):
    return {name: t["replicas"] for name, t in KINDS[job["kind"]].tasks(job).items()}


def container(job, name):
    return KINDS[job["kind"]].tasks(job)[name]["template"]["spec"]["containers"][0]


def env(**values):
    return [{"name": name, "value": str(value)} for name, value in values.items()]


def test_a_master_with_npus_counts_and_stays():
    job = volcano_job(master=task(1), worker=task(3))
    assert [size.replicas for size in policy(job).sizes] == [4, 2, 1]
    half = resized(job, 2)
    assert replicas(half) == {"master": 1, "worker": 1}
    assert [t["minAvailable"] for t in half["spec"]["tasks"]] == [1, 1]
    assert half["spec"]["minAvailable"] == 2
    assert replicas(resized(job, 2, 1)) == {"master": 1, "worker": 0}
    assert resized(job, 2, 1, 4)["spec"] == job["spec"]


def test_the_workers_are_found_wherever_they_stand():
    assert replicas(resized(volcano_job(worker=task(1), chief=task(1)), 1)) == {
        "worker": 0,
        "chief": 1,
    }
    assert replicas(resized(volcano_job(a=task(3), b=task(1)), 2, 1, 2)) == {"a": 1, "b": 1}


@pytest.mark.parametrize(("before", "after"), [(5, 3), (4, 2), (1, 1)])
def test_a_launcher_is_in_the_gang_only_if_it_was_before(before, after):
    job = volcano_job({"minAvailable": before}, launcher=task(1, npus=0), worker=task(4))
    half = resized(job, 2)
    assert replicas(half) == {"launcher": 1, "worker": 2}
    assert half["spec"]["minAvailable"] == after


def test_beside_a_launcher_a_single_worker_loses_npus():
    job = resized(volcano_job(launcher=task(1, npus=0), worker=task(1)), (1, 4))
    assert container(job, "worker")["resources"]["limits"][NPU] == 4
    assert NPU not in container(job, "launcher")["resources"]["limits"]


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ({"a": task(2), "b": task(3)}, "its tasks a and b both have several replicas"),
        ({"master": task(1, 4), "worker": task(3)}, f"master and worker differ in {NPU}"),
        (
            {"master": task(1), "worker": task(2) | {"partitionPolicy": {"totalPartitions": 2}}},
            "cannot share partitions",
        ),
        ({}, "it has 0 replicas"),
    ],
)
def test_tasks_that_cannot_be_resized(tasks, cause):
    assert cause in policy(volcano_job(**tasks)).message


def test_an_ascend_job_keeps_its_leader_and_asks_only_for_what_it_has():
    resources = {NPU: 32, "cpu": "8", "memory": "1Gi"}
    job = ascend_job({"minAvailable": 4, "minResources": resources}, Worker=task(3), Master=task(1))
    half = resized(job, 2)
    assert replicas(half) == {"master": 1, "worker": 1}
    assert half["spec"]["runPolicy"]["schedulingPolicy"] == {
        "minAvailable": 2,
        "minResources": {NPU: "16", "cpu": "4", "memory": "1Gi"},
    }
    assert resized(job, 2, 4)["spec"] == job["spec"]


def test_an_edit_of_a_shrunk_ascend_job_is_kept():
    def edit(live):
        live["spec"]["runPolicy"]["schedulingPolicy"]["minResources"] = {NPU: 8}

    job = ascend_job({"minResources": {NPU: 32}}, Scheduler=task(1, npus=0), Worker=task(4))
    grown = resized(job, 2, 4, edit=edit)
    assert grown["spec"]["runPolicy"]["schedulingPolicy"] == {"minResources": {NPU: 8}}


def test_an_ascend_job_has_the_constraint_of_its_annotations_and_a_key_of_its_own():
    job = ascend_job(Master=task(1), Worker=task(3))
    job["metadata"]["annotations"] = {"volcano.sh/network-topology-highest-tier": "1"}
    assert policy(job).constraint == Constraint("hard", 1)
    keys = {kind.key("default", "train") for kind in KINDS.values()}
    assert len({record_name(key) for key in keys}) == 2
    assert KINDS["AscendJob"].read(job).metadata.key in keys - {"default/train"}


def test_variables_that_state_the_size_follow_it():
    variables = env(WORLD_SIZE=32, RANK_SIZE=4, NNODES=4, LOCAL_WORLD_SIZE=8, EPOCHS=4)
    job = volcano_job(master=task(1, env=variables), worker=task(3, env=copy.deepcopy(variables)))
    half = resized(job, 2)
    for name in ("master", "worker"):
        assert container(half, name)["env"] == env(
            WORLD_SIZE=16, RANK_SIZE=2, NNODES=2, LOCAL_WORLD_SIZE=8, EPOCHS=4
        )
    assert resized(job, 2, 1, 4)["spec"] == job["spec"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torchrun --nnodes=4 --nproc_per_node=8", "torchrun --nnodes=2 --nproc_per_node=8"),
        ("torchrun --nnodes 4 a.py --epochs 4", "torchrun --nnodes 2 a.py --epochs 4"),
        ("export WORLD_SIZE='32'; run", "export WORLD_SIZE='16'; run"),
        ("mpirun -np 32 a.py --world-size \\\n 32", "mpirun -np 16 a.py --world-size \\\n 16"),
        ("torchrun --nnodes=1:4", None),
        ("WORLD_SIZE=$((8*NNODES)) OLD_WORLD_SIZE=32 run --nnodes $N 4", None),
    ],
)
def test_options_that_state_the_size_follow_it(before, after):
    words = before.split(" ") if "\\" not in before else [before]
    job = volcano_job(
        launcher=task(1, npus=0, command=["sh", "-c", before]),
        worker=task(4, command=words[:2], args=words[2:]),
    )
    half = resized(job, 2)
    worker = container(half, "worker")
    assert container(half, "launcher")["command"][2] == (after or before)
    assert " ".join(worker["command"] + worker["args"]) == (after or before)


def test_a_meaning_outlives_a_size_at_which_two_coincide():
    job = volcano_job(worker=task(1, env=env(WORLD_SIZE=8, RANK_SIZE=1, NPROC_PER_NODE=8)))
    assert container(resized(job, (1, 1), (1, 4)), "worker")["env"] == env(
        WORLD_SIZE=4, RANK_SIZE=1, NPROC_PER_NODE=4
    )


def test_a_job_that_was_shrunk_with_its_variable_unchanged_gets_the_right_one():
    def unchanged(live):
        container(live, "worker")["env"] = env(WORLD_SIZE=8)

    job = volcano_job(worker=task(8, env=env(WORLD_SIZE=8)))
    assert container(resized(job, 1, 4, edit=unchanged), "worker")["env"] == env(WORLD_SIZE=4)


@pytest.mark.parametrize("stated", [{"env": env(WORLD_SIZE=12)}, {"args": ["--nnodes", "32"]}])
def test_a_number_whose_meaning_is_in_doubt_keeps_the_job_as_it_is(stated):
    notice = policy(volcano_job(worker=task(4, **stated)))
    assert isinstance(notice, Notice)
    assert notice.reason == "NotResizable"
    assert "which does not follow from 4 x 8 NPUs" in notice.message

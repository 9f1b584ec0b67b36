"""The replacements of Jobs with several tasks, AscendJobs, and Jobs that state their size."""

import copy
import time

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
        ("torchrun --nnodes=4:4", "torchrun --nnodes=2:4"),
        ("mpiexec --host $H -n 32 a.out -n 4", "mpiexec --host $H -n 16 a.out -n 4"),
        ("mpiexec python a.py -n 4; head -n 4", None),
        ("msrun --worker_num=32 a.py", "msrun --worker_num=16 a.py"),
        ("python a.py --worker_num 6 --num_processes 10", None),
        ("python a.py ++trainer.nnodes=4", "python a.py ++trainer.nnodes=2"),
        ("python a.py eval.num_nodes=4", None),
        ("init(world_size=32, rank=4)", "init(world_size=16, rank=4)"),
        ("cat <<\\E\nnum_machines: 4\nE", "cat <<\\E\nnum_machines: 2\nE"),
        ('N=4; E=4; M=$N; torchrun --nnodes "${M}"', 'N=2; E=4; M=$N; torchrun --nnodes "${M}"'),
        ("NNODES=${NNODES:-4} run", "NNODES=${NNODES:-2} run"),
        ("torchrun --nnodes=${N:-4}", "torchrun --nnodes=${N:-2}"),
        ("WORLD_SIZE=${WORLD_SIZE:-8} run", None),
        (
            "torchrun --nnodes=1 a.py; torchrun --nnodes=4",
            "torchrun --nnodes=1 a.py; torchrun --nnodes=2",
        ),
        (
            "\\\n  # WORLD_SIZE=16\nNNODES=4 # NNODES=9\n",
            "\\\n  # WORLD_SIZE=16\nNNODES=2 # NNODES=9\n",
        ),
        ('\\\necho "try #1"; run --nnodes \\"4\\"', '\\\necho "try #1"; run --nnodes \\"2\\"'),
        ("a\0b --nnodes=4 c", "a\0b --nnodes=2 c"),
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
    assert resized(job, 2, 1, 4)["spec"] == job["spec"]


def test_a_variable_means_what_the_option_does_that_it_is_given_to():
    args = ["torchrun", "--nproc_per_node=$(CARDS)", "--nnodes=$(HOSTS)"]
    job = volcano_job(worker=task(1, env=env(CARDS=8, HOSTS=1, BATCH=8), args=args))
    assert container(resized(job, (1, 4)), "worker")["env"] == env(CARDS=4, HOSTS=1, BATCH=8)


def test_numbers_of_one_name_keep_their_own_meanings():
    script = "WORLD_SIZE=1 prepare; WORLD_SIZE={} train --nproc_per_node=1"
    job = volcano_job(worker=task(1, args=[script.format(8)]))
    assert container(resized(job, (1, 1), (1, 4)), "worker")["args"] == [script.format(4)]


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


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("WORLD_SIZE=12", "WORLD_SIZE is 12, which does not follow from 8 x 8 NPUs"),
        ("run --nnodes 64", "--nnodes is 64, which does not follow"),
        ("WORLD_SIZE=$((8 * $GPUS_PER_NODE))", "8 * $GPUS_PER_NODE, which does not follow"),
        ("N=8; torchrun --nnodes $N --nproc_per_node $N", "N is 8, which does not follow"),
        ("mpirun -np 8 a.out", "-np is 8, which may or may not follow"),
        ("python a.py --worker_num 64", "--worker_num is 64, which may or may not follow"),
        ("mpirun --host train-worker-0:8,train-worker-1:8", "it names its pod train-worker-1,"),
    ],
)
def test_a_number_whose_meaning_is_in_doubt_keeps_the_job_as_it_is(script, cause):
    job = volcano_job(worker=task(8, args=[script]))
    notice = policy(job)
    assert isinstance(notice, Notice)
    assert notice.reason == "NotResizable"
    assert cause in notice.message
    job["metadata"]["annotations"] = {"minReplicas": "8"}
    assert resized(job, 8)["spec"] == job["spec"]


def test_a_job_in_doubt_that_an_earlier_release_has_shrunk_can_only_grow_back():
    job, shrunk = (volcano_job(worker=task(n, env=env(WORLD_SIZE=12))) for n in (8, 2))
    record = Record("default", "train", "uid", Size(2, 8), Size(8, 8), job)
    assert policy(shrunk, record).sizes == [Size(8, 8), Size(2, 8)]


def test_a_launcher_without_npus_counts_no_processes_of_its_own():
    job = volcano_job(launcher=task(1, npus=0, args=["mpirun -np 8 a.out"]), worker=task(8))
    assert container(resized(job, 4), "launcher")["args"] == ["mpirun -np 4 a.out"]


@pytest.mark.parametrize(
    "job",
    [
        volcano_job(ps=task(1), worker=task(3)),
        volcano_job(head=task(1, npus=0), worker=task(3, npus=0)),
        volcano_job({"plugins": {"mpi": []}}, master=task(1), worker=task(3)),
        volcano_job(master=task(1, args=["mpiexec --host $WORKERS a.out"]), worker=task(3)),
    ],
)
def test_a_master_that_only_starts_or_serves_workers_keeps_one(job):
    assert [size.replicas for size in policy(job).sizes] == [4, 2]


def test_empty_keys_in_the_template_of_an_ascend_job_are_no_obstacle():
    job = ascend_job(Master=task(1), Worker=task(3))
    empty = {"labels": {"app": None}, "annotations": None}
    job["spec"]["replicaSpecs"]["Worker"]["template"]["metadata"] = empty
    assert replicas(resized(job, 2)) == {"master": 1, "worker": 1}


def with_node_terms(terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    job = volcano_job(worker=task(4))
    job["spec"]["tasks"][0]["template"]["spec"]["affinity"] = {"nodeAffinity": required}
    return job


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (volcano_job(**{f"t{n}": task(1) for n in range(101)}), "it has 101 tasks"),
        (ascend_job(Worker=task(2), worker=task(1)), "two of its tasks have the same name"),
        (with_node_terms([{}] * 1001), "its node affinity has 1001 terms"),
        (volcano_job(worker=task(4, args=["x" * 500_001])), "larger than 500 kB"),
        (volcano_job(worker=task(4, args=["NNODES=4 " * 1001])), "more than 1000 times"),
    ],
)
def test_a_job_beyond_a_limit_is_refused(job, cause):
    assert cause in policy(job).message


@pytest.mark.parametrize("piece", ["mpirun ", " #", " ", "a", "--a ", "a=$((", "${a"])
def test_a_long_script_is_read_in_linear_time(piece):
    job = volcano_job(worker=task(4, args=["x" + piece * (200_000 // len(piece)) + '"']))
    started = time.process_time()
    assert policy(job).size == Size(4, 8)
    assert time.process_time() - started < 2


def test_many_avoided_nodes_are_read_in_linear_time():
    names = [f"n{number}" for number in range(20_000)]
    rules = [{"key": "metadata.name", "operator": "NotIn", "values": [name]} for name in names]
    job = with_node_terms([{"matchFields": rules[::-1]}])
    job["metadata"]["annotations"] = {"matrix.openfuyao.cn/elastic-avoids": ",".join(names)}
    started = time.process_time()
    assert policy(job).template.node_terms is None
    assert time.process_time() - started < 2

"""Each kind and shape of Job shrinks and grows under real Volcano and the real Ascend Operator.

The elastic controller has its chart's account, and the chart's admission policy is in force.
"""

import signal

import pytest

from e2e.admission import Registration
from e2e.ascend_operator import AnyTraining, real_operator
from simulator.cluster.training import devices, jobs
from simulator.cluster.training.ascend import FRAMEWORKS
from simulator.invariants.job_manifests import mistakes_of
from simulator.scenario.job_spec import JobSpec
from simulator.workloads import pod_status
from testing.processes import wait_for

pytestmark = [pytest.mark.volcano, pytest.mark.ascend_operator]
ALL = ["a1", "a2", "a3", "a4"]
ASCEND_JOB = ("-ndefault", "acjob/train")


@pytest.fixture(scope="module")
def elastic(running_volcano):
    running_volcano.admit_jobs()
    with real_operator(running_volcano.site):
        yield running_volcano.site.start("elastic", "--leader-elect").wait_until_ready()


@pytest.fixture
def training(elastic, volcano, monkeypatch):
    # A program that saves a checkpoint when it is told to stop exits with 0.
    monkeypatch.setattr(pod_status, "SIGTERM", 0)
    with AnyTraining(volcano, {"0": " ".join(ALL)}) as training:
        training.put(devices.grace_configmap(3600))
        training.callback(training.break_npus, "a2")
        volcano.catch_up()
        yield training


def there_and_back(training, spec, variable, values, edit=lambda job: None, shrunk=2):
    """`values` are those of the variable at the smaller size, and at the whole."""
    training.start(edit, **spec)
    first = training.has_size(4, "Running")
    for chips, replicas, value in zip(([3], []), (shrunk, 4), values, strict=True):
        training.break_npus("a2", *chips)
        job = training.has_size(replicas, "Running")
        assert list(mistakes_of(job, JobSpec(name="train", replicas=4, **spec))) == []
        assert training.variable(variable) == {value}
        assert (len(training.nodes()), "a2" in training.nodes()) == (replicas, not chips)
    assert job["spec"] == first["spec"]
    wait_for(lambda: not training.records())
    return job


def test_a_master_and_workers_with_the_pytorch_plugin(training):
    def edit(job):
        job["spec"]["plugins"] = {"pytorch": ["--master=master", "--worker=worker"]}

    there_and_back(training, {"master": "with-npus"}, "WORLD_SIZE", ("2", "4"), edit)


def test_a_launcher_without_npus(training):
    def edit(job):
        job["spec"]["plugins"] = {"mpi": ["--master=master", "--worker=worker"]}

    spec = {"master": "without-npus", "world_size": "npus", "policy": "fit"}
    there_and_back(training, spec, "WORLD_SIZE", ("24", "32"), edit, shrunk=3)


@pytest.mark.parametrize("blocks", [{"sp_block": 16}, {"sp_block": 32, "ra_block": 16}], ids=str)
def test_a_job_in_blocks_loses_a_whole_one(training, blocks):
    spec = {"policy": "fit", "world_size": "pods"} | blocks
    there_and_back(training, spec, "WORLD_SIZE", ("2", "4"))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_ascend_job(training, framework):
    names, spec = FRAMEWORKS[framework], {"kind": "AscendJob", "framework": framework}
    training.run_collector()
    uid = there_and_back(training, spec, names.all_npus, ("16", "32"))["metadata"]["uid"]
    service = training.cluster.get("-ndefault", f"service/train-{names.leader.lower()}-0")
    assert jobs.owners_of(service) == {uid}
    assert training.variable(names.address) - {"status.podIP"} == {service["spec"]["clusterIP"]}
    wait_for(lambda: [jobs.owner_of(g) for g in training.cluster.get("pg", "-A")] == [uid])


def test_a_drain_shrinks_an_ascend_job_although_that_takes_its_last_retry(training):
    training.start(lambda job: job["spec"]["runPolicy"].update(backoffLimit=1), kind="AscendJob")
    first = training.has_size(4, "Running")
    training.cluster.kubectl("drain", "a2")
    training.has_size(2, "Running")
    # The node is not named if the operator has briefly counted the evicted pod as a success.
    assert "cordon" in training.says("ScaledIn")
    assert training.variable("WORLD_SIZE") == {"16"}
    training.cluster.kubectl("uncordon", "a2")
    assert training.has_size(4, "Running")["spec"] == first["spec"]


def test_a_node_in_another_superpod_is_no_spare_for_an_ascend_job(training, volcano):
    training.rack("1", "b1")
    volcano.site.reaches({"0": " ".join(ALL), "1": "b1"})
    with Registration(volcano.site) as registration:
        registration.apply()
        registration.start("--hypernode-enabled", "--leader-elect")
        registration.wait_until_it_repairs()
        there_and_back(training, {"kind": "AscendJob"}, "WORLD_SIZE", ("16", "32"))
    assert training.nodes() == ALL
    uid = training.job()["metadata"]["uid"]
    topology = training.cluster.get("-ndefault", f"pg/train-{uid}")["spec"]["networkTopology"]
    assert topology == {"mode": "hard", "highestTierAllowed": 1}


def stop_with_a_dead_node(training):
    """The resize then waits, since one pod does not end."""
    training.start(kind="AscendJob")
    first = training.has_size(4, "Running")
    training.set_power("a2", on=False)
    training.break_npus("a2", 3)
    training.stopped()
    wait_for(lambda: training.nodes() == ["a2"], what=training.nodes)
    return first


def test_an_ascend_job_that_its_owner_deletes_during_a_resize_stays_deleted(training):
    stop_with_a_dead_node(training)
    training.cluster.kubectl("delete", *ASCEND_JOB)
    training.set_power("a2", on=True)
    assert "its owner has deleted it" in training.says("ResizeCancelled")
    assert (training.job(), training.records()) == (None, [])


def test_an_ascend_job_runs_again_when_its_resize_is_given_up(training):
    first = stop_with_a_dead_node(training)
    training.cluster.kubectl("label", "--overwrite", *ASCEND_JOB, "elastic-scheduling=off")
    training.set_power("a2", on=True)
    training.break_npus("a2")
    wait_for(lambda: not training.records() and training.nodes() == ALL, what=training.nodes)
    assert training.has_size(4, "Running")["metadata"]["uid"] == first["metadata"]["uid"]


def test_the_policy_guards_an_ascend_job_in_the_moment_of_its_replacement(training, elastic):
    training.start(kind="AscendJob")
    training.has_size(4, "Running")
    trial = ("kubectl", "delete", "--dry-run=server", *ASCEND_JOB)
    # A running controller would remove the mark at once.
    elastic.popen.send_signal(signal.SIGSTOP)
    try:
        training.cluster.kubectl("annotate", *ASCEND_JOB, "matrix.openfuyao.cn/elastic-replacing=1")
        refusal = training.cluster.run(*trial, check=False).stderr
    finally:
        elastic.popen.send_signal(signal.SIGCONT)
    assert "again in a moment" in refusal
    wait_for(lambda: training.cluster.run(*trial, check=False).returncode == 0)


def test_a_replacement_never_sees_the_rank_table_of_the_old_size(training):
    training.put(devices.configmap("default", "rings-config-train", {"hccl.json": "{}"}))
    training.start(kind="AscendJob")
    for replicas in (4, 2):
        training.has_size(replicas, "Running")
        assert training.rank_table().get("status") != "completed"
        training.describe_npus()
        wait_for(lambda: training.rank_table().get("status") == "completed")
        assert len(training.rank_table()["server_list"]) == replicas
        training.break_npus("a2", 3)

"""The life of an AscendJob, with the real Ascend Operator and with its stand-in."""

import json

import pytest

from e2e.ascend_operator import AnyTraining, environment, real_operator, stand_in_operator
from simulator.cluster.nodes import NPU
from simulator.cluster.training import jobs
from simulator.cluster.training.devices import configmap
from simulator.workloads.kubelets import EXIT_CODE, RUN_TIME
from testing.processes import wait_for
from testing.volcano import PODGROUPS, Volcano
from testing.workloads import STAND_IN, StandIn, against

REAL = pytest.param(Volcano, id="real", marks=[pytest.mark.volcano, pytest.mark.ascend_operator])
contract = against(STAND_IN, REAL)
SMALL = {"kind": "AscendJob", "replicas": 2, "npus": 2}


@pytest.fixture(scope="module")
def operator(running_volcano):
    run = stand_in_operator if isinstance(running_volcano, StandIn) else real_operator
    with run(running_volcano.site):
        yield


@pytest.fixture
def training(operator, volcano):
    with AnyTraining(volcano, {"0": "a1 a2 a3 a4"}) as training:
        yield training


def running(training, name):
    wait_for(
        lambda: jobs.phase_of(training.job(name)) == "Running", what=lambda: training.job(name)
    )
    return training.pods(name)


def group_of(training, name):
    wanted = f"{name}-{training.job(name)['metadata']['uid']}"
    listed = training.site.custom.list_namespaced_custom_object(*PODGROUPS)["items"]
    return next((group for group in listed if group["metadata"]["name"] == wanted), None)


def end(training, name, pod, code):
    annotations = {"annotations": {RUN_TIME: "0s", EXIT_CODE: str(code)}}
    training.site.core.patch_namespaced_pod(f"{name}-{pod}", "default", {"metadata": annotations})


def replace(training, name, pod):
    """Delete the pod, and return its successor once that runs."""
    training.site.core.delete_namespaced_pod(f"{name}-{pod}", "default", grace_period_seconds=0)
    return runs_again(training, name, pod)


def runs_again(training, name, pod):
    def successor():
        new = training.pods(name).get(pod)
        return new and (new["metadata"]["labels"]["version"], new["status"]["phase"]) == (
            "1",
            "Running",
        )

    wait_for(successor, what=lambda: training.pods(name))


@contract
def test_each_framework_gets_its_podgroup_service_and_variables(training):
    def without_policy(job):
        del job["spec"]["runPolicy"]

    training.start(name="pytorch", **SMALL | {"replicas": 4, "sp_block": 4, "world_size": "pods"})
    training.start(without_policy, name="mindspore", framework="mindspore", **SMALL)
    training.start(name="tensorflow", framework="tensorflow", **SMALL)
    leaders = {"pytorch": "master-0", "mindspore": "scheduler-0", "tensorflow": "chief-0"}
    pods = {name: running(training, name) for name in leaders}
    services = {
        name: training.site.core.read_namespaced_service(f"{name}-{leader}", "default")
        for name, leader in leaders.items()
    }
    address = {name: service.spec.cluster_ip for name, service in services.items()}
    expected = {
        (
            "pytorch",
            "master-0",
        ): f"RANK=0 MASTER_ADDR={address['pytorch']} HCCL_LOGIC_SUPERPOD_ID=0",
        ("pytorch", "worker-1"): "WORLD_SIZE=8 LOCAL_WORLD_SIZE=2 RANK=2 MASTER_PORT=2222"
        " HCCL_LOGIC_SUPERPOD_ID=1 REPLICA_TYPE=Worker",
        ("mindspore", "scheduler-0"): "MS_WORKER_NUM=4 MS_NODE_RANK=0 MS_SCHED_HOST=status.podIP",
        ("mindspore", "worker-1"): "MS_WORKER_NUM=4 MS_LOCAL_WORKER=2 MS_NODE_RANK=1"
        f" MS_SCHED_HOST={address['mindspore']} MS_SCHED_PORT=2222",
        ("tensorflow", "chief-0"): "CM_WORKER_SIZE=4 CM_RANK=0 CM_CHIEF_IP=status.podIP",
        ("tensorflow", "worker-0"): "CM_WORKER_SIZE=4 CM_LOCAL_WORKER=2 CM_RANK=1"
        f" CM_CHIEF_IP={address['tensorflow']} CM_CHIEF_PORT=2222",
    }
    for (name, pod), text in expected.items():
        wanted = dict(pair.split("=") for pair in text.split())
        assert {key: environment(pods[name][pod]).get(key) for key in wanted} == wanted

    ranks = {
        n: p["metadata"]["annotations"]["hccl/rankIndex"] for n, p in pods["mindspore"].items()
    }
    assert ranks == {"scheduler-0": "0", "worker-0": "0", "worker-1": "1"}
    uid, worker = training.job("pytorch")["metadata"]["uid"], pods["pytorch"]["worker-1"]
    labels = {"job-name": "pytorch", "replica-type": "worker", "replica-index": "1"}
    labels = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
    assert labels.items() <= worker["metadata"]["labels"].items()
    assert (worker["spec"]["schedulerName"], worker["spec"]["restartPolicy"]) == (
        "volcano",
        "Never",
    )
    group = group_of(training, "pytorch")
    assert group["metadata"]["annotations"]["sp-block"] == "4"
    assert {jobs.owner_of(group), jobs.owner_of(worker)} == {uid}
    assert [owner.uid for owner in services["pytorch"].metadata.owner_references] == [uid]
    assert group_of(training, "mindspore")["spec"] == {
        "minMember": 3,
        "minTaskMember": {"scheduler": 1, "worker": 2},
        "minResources": {"cpu": "100m", NPU: "4"},
        "queue": "default",
    }


@contract
def test_jobs_restart_succeed_and_fail(training):
    def edit(job):
        job["spec"]["runPolicy"]["backoffLimit"] = 1
        job["spec"]["replicaSpecs"]["Worker"]["restartPolicy"] = "ExitCode"

    for name in ("good", "bad", "evicted"):
        training.start(edit, name=name, **SMALL)
    training.start(lambda job: job["metadata"]["labels"].pop("framework"), name="odd", **SMALL)
    for name in ("good", "bad", "evicted"):
        running(training, name)
    end(training, "good", "worker-0", 137)
    end(training, "bad", "worker-0", 1)
    replace(training, "evicted", "worker-0")
    runs_again(training, "good", "worker-0")
    training.site.core.delete_namespaced_pod("evicted-worker-0", "default", grace_period_seconds=0)
    for pod in running(training, "good"):
        end(training, "good", pod, 0)
    ends = {"good": "Succeeded", "bad": "Failed", "evicted": "Failed", "odd": "Failed"}
    for name, condition in ends.items():
        training.reaches(condition, name)
        assert "Running" not in jobs.conditions_of(training.job(name))
        wait_for(lambda name=name: group_of(training, name) is None)


@contract
def test_a_job_is_left_alone_while_its_podgroup_is_pending_in_no_queue(training, volcano):
    def patch(**fields):
        name = group_of(training, "train")["metadata"]["name"]
        training.site.custom.patch_namespaced_custom_object(*PODGROUPS, name, fields)

    training.start(**SMALL)
    pods = running(training, "train")
    patch(spec={"queue": "none"}, status={"phase": "Pending"})
    for pod in pods:
        end(training, "train", pod, 0)
    wait_for(lambda: {p["status"]["phase"] for p in training.pods().values()} == {"Succeeded"})
    training.site.core.delete_collection_namespaced_pod("default")
    # By the time that a later job runs, the operator and the scheduler have seen all of that.
    training.start(name="later", **SMALL)
    running(training, "later")
    assert (training.pods(), jobs.conditions_of(training.job())) == ({}, {"Created", "Running"})
    patch(spec={"queue": "default"})
    for pod in pods:
        runs_again(training, "train", pod)


@against(REAL)
@pytest.mark.parametrize("framework", ["pytorch", "mindspore"])
def test_the_rank_graph_has_the_ranks_of_the_operators_own_table(training, framework, tmp_path):
    def ranks(table):
        devices = (device for server in table["server_list"] for device in server["device"])
        return {int(d["rank_id"]): (d["device_id"], d["device_ip"]) for d in devices}

    training.put(configmap("default", "rings-config-train", {"hccl.json": "{}"}))
    training.start(kind="AscendJob", framework=framework)
    training.has_size(4, "Running")
    training.describe_npus()
    theirs = wait_for(lambda: (table := training.rank_table()).get("server_list") and table)
    path = tmp_path / "hccl.json"
    result = training.site.command("rankgraph", "export", "--job=default/train", str(path))
    assert result.returncode == 0, result.stderr
    assert ranks(json.loads(path.read_text())) == ranks(theirs)
    assert len(ranks(theirs)) == 32

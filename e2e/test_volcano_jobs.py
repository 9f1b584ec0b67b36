"""The life of a Volcano Job on the simulated kubelets, with real Volcano and with its stand-in."""

import pytest

from e2e.training import Training
from simulator.cluster.nodes import NPU
from simulator.cluster.training import jobs
from simulator.workloads import rescheduling
from simulator.workloads.kubelets import EXIT_CODE, RUN_TIME
from testing.processes import wait_for
from testing.volcano import pod, podgroup
from testing.workloads import REAL_ON_OUR_CRDS, STAND_IN, StandIn, against

contract = against(STAND_IN, REAL_ON_OUR_CRDS)
# To save time, this order is tried only in a run that also has real Volcano.
EVICTION = pytest.param("eviction", marks=pytest.mark.volcano)
JOB = ("-ndefault", "vcjob/train")
NO_FINALIZERS = '-p{"metadata": {"finalizers": null}}'


@pytest.fixture
def training(volcano):
    with Training(volcano.site) as training:
        training.rack("0", "a1 a2 a3 a4")
        volcano.site.reaches({"0": "a1 a2 a3 a4"})
        training.run_kubelets()
        yield training
        volcano.site.core.delete_collection_namespaced_event("default")


def submit(training, annotations=None, task=None, **spec):
    def edit(job):
        job["spec"] |= spec
        job["spec"]["tasks"][0] |= task or {}
        job["spec"]["tasks"][0]["template"]["metadata"] = {"annotations": annotations or {}}

    return training.submit(edit)


def pods(training):
    listed = training.site.core.list_namespaced_pod("default").items
    return {pod.metadata.name: pod for pod in listed}


def phases(job):
    return [condition["status"] for condition in job["status"]["conditions"]]


def command(training, action):
    target = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "train"}
    body = {"apiVersion": "bus.volcano.sh/v1alpha1", "kind": "Command", "action": action}
    target["uid"] = training.job()["metadata"]["uid"]
    training.cluster.apply(body | {"metadata": {"name": action.lower()}, "target": target})


@contract
def test_a_job_runs_and_completes_once_its_pods_have_succeeded(training):
    uid = submit(training, plugins={"svc": [], "ssh": [], "env": []})["metadata"]["uid"]
    training.has_size(4, "Running")
    worker = pods(training)["train-worker-2"]
    assert worker.metadata.labels == {
        "volcano.sh/job-name": "train",
        "volcano.sh/job-namespace": "default",
        "volcano.sh/queue-name": "default",
        "volcano.sh/task-index": "2",
        "volcano.sh/task-spec": "worker",
    }
    assert (worker.spec.hostname, worker.spec.subdomain) == ("train-worker-2", "train")
    assert {e.name: e.value for e in worker.spec.containers[0].env}["VC_TASK_INDEX"] == "2"
    made = ("ConfigMap/train-svc", "NetworkPolicy/train", "Secret/train-ssh", "Service/train")
    assert training.owned() == {name: {uid} for name in made}
    hosts = training.site.core.read_namespaced_config_map("train-svc", "default").data
    assert hosts["worker.host"].split() == [f"train-worker-{n}.train" for n in range(4)]

    def table():
        text = training.cluster.kubectl("get", "-ndefault", "vcjob,pg,hn", "--no-headers")
        return [line.split()[1:-1] for line in text.splitlines() if line]

    rows = [["Running", "4", "4", "hard", "1"]] * 2 + [["1", "superpod", "4"]]
    wait_for(lambda: table() == rows, what=table)
    training.cluster.kubectl("annotate", "-ndefault", "pods", "--all", f"{RUN_TIME}=0s")
    assert phases(training.has_size(4, "Completed")) == ["Pending", "Running", "Completed"]
    wait_for(lambda: not training.owned() and not training.cluster.get("pg", "-A"))
    assert [pod.status.phase for pod in pods(training).values()] == ["Succeeded"] * 4
    # If Pods outlive their Job, Volcano repeats its clean-up later and by name. That would make it
    # forget the next test's Job.
    training.site.core.delete_collection_namespaced_pod("default", grace_period_seconds=0)
    ttl = '-p{"spec": {"ttlSecondsAfterFinished": 0}}'
    training.cluster.kubectl("patch", *JOB, "--type=merge", ttl)
    # Volcano deletes it in the foreground, which only a garbage collector would finish.
    wait_for(lambda: not (job := training.job()) or jobs.is_deleted(job))
    training.cluster.kubectl("patch", *JOB, "--type=merge", NO_FINALIZERS, check=False)


@contract
def test_a_job_whose_pods_keep_failing_restarts_until_its_retries_are_used(training):
    submit(training, {RUN_TIME: "0s", EXIT_CODE: "3"}, maxRetry=2)
    failed = training.has_size(4, "Failed")
    assert (failed["status"]["retryCount"], phases(failed)[-2:]) == (2, ["Restarting", "Failed"])


@contract
def test_a_job_replaces_a_deleted_pod_scales_and_obeys_commands(training):
    submit(training, policies=[], minAvailable=2, plugins={"svc": []})
    wait_for(lambda: training.nodes() == ["a1", "a2", "a3", "a4"])
    before = {name: pod.metadata.uid for name, pod in pods(training).items()}
    training.site.core.delete_namespaced_pod("train-worker-0", "default", grace_period_seconds=0)
    smaller = '-p[{"op": "add", "path": "/spec/tasks/0/replicas", "value": 2}]'
    training.cluster.kubectl("patch", *JOB, "--type=json", smaller)
    wait_for(lambda: pods(training).keys() == {"train-worker-0", "train-worker-1"})
    training.has_size(2, "Running")
    kept = [name for name, pod in pods(training).items() if pod.metadata.uid == before[name]]
    assert kept == ["train-worker-1"]
    hosts = training.site.core.read_namespaced_config_map("train-svc", "default").data
    assert hosts["VC_WORKER_NUM"] == "2"
    command(training, "AbortJob")
    training.has_size(2, "Aborted")
    wait_for(lambda: not pods(training) and not training.cluster.get("commands", "-A"))
    command(training, "ResumeJob")
    assert training.has_size(2, "Running")["status"]["retryCount"] == 1
    command(training, "TerminateJob")
    training.has_size(2, "Terminated")
    wait_for(lambda: not training.owned())


@contract
def test_a_tasks_policies_restart_one_pod_and_complete_the_job(training):
    def edit(job):
        (worker,) = job["spec"]["tasks"]
        done = {"event": "TaskCompleted", "action": "CompleteJob"}
        job["spec"]["tasks"] = [
            worker | {"replicas": 3, "policies": [{"exitCode": 9, "action": "RestartPod"}]},
            worker | {"name": "master", "replicas": 1, "policies": [done]},
        ]

    def annotate(name, *pairs):
        training.cluster.kubectl("annotate", "-ndefault", f"pod/train-{name}", *pairs)

    def running():
        return {
            pod.metadata.uid for pod in pods(training).values() if pod.status.phase == "Running"
        }

    training.submit(edit)
    training.has_size(4, "Running")
    before = running()
    annotate("worker-1", f"{RUN_TIME}=0s", f"{EXIT_CODE}=9")
    after = wait_for(lambda: len(now := running()) == 4 and now != before and now)
    assert len(before & after) == 3
    assert training.has_size(4, "Running")["status"]["retryCount"] == 1
    annotate("master-0", f"{RUN_TIME}=0s")
    training.has_size(4, "Completed")
    wait_for(lambda: list(pods(training)) == ["train-master-0"])


@contract
def test_a_job_that_is_larger_than_the_cluster_gets_no_pods(training, volcano):
    submit(training, task={"replicas": 6}, minAvailable=6)
    volcano.catch_up()
    (group,) = wait_for(lambda: training.cluster.get("pg", "-A"))
    assert (group["status"]["phase"], group["spec"]["minResources"][NPU]) == ("Pending", "48")
    assert training.nodes() == []


@contract
@pytest.mark.parametrize("first_to_act", ["elastic", EVICTION])
def test_the_example_shrinks_when_an_npu_fails_and_returns(training, monkeypatch, first_to_act):
    training.submit()
    first = training.has_size(4, "Running")
    monkeypatch.setattr(rescheduling, "EVICTION_DELAY", 0 if first_to_act == "eviction" else 600)
    training.break_npus("a2", 3)
    if first_to_act == "eviction":
        # Real Volcano leaves the Job in the phase Restarting, since its queue has no room for it.
        wait_for(lambda: not any(training.nodes()), what=training.nodes)
    training.callback(training.site.start("elastic", "--scale-out-delay=500ms").stop)
    training.has_size(2, "Running")
    assert "a2" not in training.nodes()
    cause = "a2: NPU 3 failed" if first_to_act == "elastic" else "faults have taken the capacity"
    assert cause in training.says("ScaledIn")
    training.break_npus("a2")
    assert training.has_size(4, "Running")["spec"] == first["spec"]
    assert training.nodes() == ["a1", "a2", "a3", "a4"]
    wait_for(lambda: not training.records())


@contract
def test_a_job_with_a_spare_node_leaves_the_failed_npu(training, monkeypatch):
    monkeypatch.setattr(rescheduling, "EVICTION_DELAY", 0)
    submit(training, task={"replicas": 3}, minAvailable=3)
    training.has_size(3, "Running")
    victim = training.nodes()[0]
    training.break_npus(victim, 3)
    others = sorted({"a1", "a2", "a3", "a4"} - {victim})
    wait_for(lambda: training.nodes() == others, what=training.nodes)
    assert training.has_size(3, "Running")["status"]["retryCount"] == 1


@against(STAND_IN)
def test_the_stand_in_says_what_it_ignores_and_why_a_gang_waits(training):
    def said(name):
        return " ".join(message for _, message in training.site.events(name))

    def edit(job):
        job["spec"] |= {"plugins": {"pytorch": []}, "queue": "none", "priorityClassName": "high"}

    group = f"train-{training.submit(edit)['metadata']['uid']}"
    training.cluster.apply(
        podgroup("big", 1, networkTopology={"highestTierAllowed": 1}),
        pod("big-0", {NPU: "9"}, "big"),
        pod("lost", {"cpu": "1"}, "absent"),
    )
    expected = [
        ("train", "ignores the plugin pytorch"),
        (group, "ignores priorities"),
        (group, "the queue none does not exist"),
        ("big-0", "no HyperNode up to tier 1 has room for 1 of the gang's pods"),
        ("lost", "waits for its PodGroup default/absent"),
    ]
    for name, words in expected:
        wait_for(lambda name=name, words=words: words in said(name), what=lambda n=name: said(n))
    assert jobs.phase_of(training.job()) == "Pending"


@against(STAND_IN)
def test_a_misspelt_field_is_refused_and_a_malformed_template_gets_an_event(training):
    with pytest.raises(AssertionError, match=r'unknown field ".*networkTopolgy"'):
        submit(training, networkTopolgy={})

    def edit(job):
        job["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"] = "many"

    training.submit(edit)
    assert "containers[0].resources" in training.says("FailedCreate")


@contract
def test_a_job_without_min_available_is_a_gang_or_is_refused(training, volcano):
    def edit(job):
        del job["spec"]["minAvailable"], job["spec"]["tasks"][0]["name"]

    if isinstance(volcano, StandIn):
        training.submit(edit)
        assert training.has_size(4, "Running")["status"]["minAvailable"] == 4
        assert "train-default0-3" in pods(training)
    else:
        with pytest.raises(AssertionError, match=r"(?s)set minAvailable to .* set name to "):
            training.submit(edit)

"""Quotas, waiting gangs, and what users are told about elastic Jobs, with Volcano itself."""

import json

import pytest
from playwright.sync_api import expect

from e2e.admission import Registration
from e2e.diagnosis import ask_in_process, doctor, why
from e2e.training import Training
from simulator.cluster.apiserver.crds import crd
from simulator.cluster.nodes import NPU
from superpod.api.names import SCHEDULER_CONFIG
from testing.ascend import ascend_job
from testing.browser import chromium, start_ui
from testing.processes import Process, wait_for
from testing.volcano import CONFIGURATION, example, pod, podgroup, scheduler_config

pytestmark = [pytest.mark.volcano, pytest.mark.no_kubelet]

NODES = "a1 a2 a3 a4"
WITH_PARENTS = CONFIGURATION.replace(
    "{name: proportion}", "{name: capacity, enableHierarchy: true}"
)


@pytest.fixture(scope="module")
def elastic(running_volcano):
    site = running_volcano.site
    ask_in_process(site)
    running_volcano.admit_jobs()
    site.install_crds(json.dumps(crd("ascendjobs")))
    return site.start("elastic", "--leader-elect").wait_until_ready()


@pytest.fixture
def training(elastic, volcano):
    with Training(volcano.site) as training:
        training.run_kubelets()
        training.rack("0", NODES)
        volcano.site.reaches({"0": NODES})
        volcano.catch_up()
        yield training


def put_queue(training, name, npus=None, **spec):
    spec |= {"capability": {NPU: npus}} if npus else {}
    kind = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    training.cluster.apply(kind | {"metadata": {"name": name}, "spec": {"weight": 1, **spec}})
    wait_for(lambda: training.cluster.get(f"queue/{name}").get("status", {}).get("state"))


def start(training, queue="default"):
    def edit(job):
        job["metadata"]["annotations"]["matrix.openfuyao.cn/elastic-policy"] = "fit"
        job["spec"]["queue"] = queue

    training.submit(edit)
    training.has_size(4, "Running")


def shrink(training, queue="default"):
    """Leave the Job at 2 x 8, with faults on a3 and a4."""
    start(training, queue)
    for node in ("a3", "a4"):
        training.break_npus(node, 3)
    training.has_size(2, "Running")


def repair(training):
    for node in ("a3", "a4"):
        training.break_npus(node)


def shrunk_jobs(training):
    return json.loads(training.site.command("status", "-ojson").stdout)["shrunkJobs"]


def stays_at(training, replicas, words):
    """Wait until the Job runs at that size, and `status` gives these words as the reason."""

    def told():
        found = [job for job in shrunk_jobs(training) if job["size"]["replicas"] == replicas]
        return any(words in (job["growth"] or {}).get("message", "") for job in found)

    wait_for(told, what=lambda: shrunk_jobs(training))
    training.has_size(replicas, "Running")


def test_a_job_grows_as_far_as_its_queue_allows_while_that_is_open(training):
    def set_state(state):
        change = json.dumps({"status": {"state": state}})
        training.site.kubectl(
            "patch", "queue/team", "--subresource=status", "--type=merge", "-p", change
        )

    put_queue(training, "team", 32)
    shrink(training, "team")
    put_queue(training, "team", 24)
    repair(training)
    stays_at(training, 3, f"the queue team allows {NPU}=24")
    set_state("Closing")
    stays_at(training, 3, "its queue team is not open")
    put_queue(training, "team", 32)
    set_state("Open")
    training.has_size(4, "Running")
    assert shrunk_jobs(training) == []


def test_a_job_grows_as_far_as_the_parent_of_its_queue_allows(training, volcano):
    namespace, _, name = SCHEDULER_CONFIG.partition("/")
    training.put(scheduler_config(WITH_PARENTS))
    training.callback(training.site.kubectl, "delete", "-n", namespace, "configmap", name)
    volcano.configure(WITH_PARENTS)
    training.callback(volcano.configure, CONFIGURATION)
    put_queue(training, "department", 32, parent="root")
    put_queue(training, "group", parent="department")
    shrink(training, "group")
    put_queue(training, "department", 24, parent="root")
    repair(training)
    stays_at(training, 3, f"the queue department allows {NPU}=24")


def test_a_job_grows_as_far_as_its_resource_quota_allows(training):
    def put_quota(npus):
        hard = {f"requests.{NPU}": str(npus)}
        kind = {"apiVersion": "v1", "kind": "ResourceQuota"}
        cluster.apply(kind | {"metadata": {"name": "npus"}, "spec": {"hard": hard}})
        wait_for(lambda: cluster.get("quota/npus", "-ndefault")["status"].get("hard") == hard)

    cluster = training.cluster
    command = [
        cluster.assets / "kube-controller-manager",
        "--secure-port=0",
        "--leader-elect=false",
    ]
    command += ["--controllers=resourcequota-controller", f"--kubeconfig={cluster.kubeconfig}"]
    training.callback(Process(command, training.site.folder / "quota.log").stop)
    training.callback(cluster.kubectl, "delete", "-ndefault", "quota/npus")
    shrink(training)
    put_quota(36)
    cluster.apply(pod("other", {NPU: "8"}, schedulerName="nobody"))
    repair(training)
    stays_at(training, 3, f"the ResourceQuota default/npus allows requests.{NPU}=36")
    trial = "create", "-ndefault", "--dry-run=server", "-f-"
    one_more = json.dumps(pod("one-more", {NPU: "8"}))
    wait_for(lambda: not cluster.kubectl(*trial, stdin=one_more, check=False))
    cluster.kubectl("delete", "-ndefault", "--force", "pod/other")
    training.has_size(4, "Running")


def test_a_gang_that_waits_for_its_own_queue_does_not_hold_growth_back(training, volcano):
    put_queue(training, "small", 8)
    shrink(training)
    pods = [pod(f"waiting-{number}", {NPU: "8"}, "waiting") for number in range(3)]
    training.cluster.apply(podgroup("waiting", 3, queue="small", minResources={NPU: 24}), *pods)
    repair(training)
    # The plugin proportion keeps 8 NPUs for the other queue, and so leaves a node idle.
    stays_at(training, 3, "exceed the share")
    training.cluster.apply(podgroup("fourth", 1), pod("fourth", {NPU: "8"}, "fourth"))
    volcano.catch_up()
    assert volcano.placement("fourth") == {"fourth": None}
    training.site.kubectl("delete", "-ndefault", "--force", "pod/fourth", "podgroup/fourth")
    training.rack("1", "b1")
    training.has_size(4, "Running")
    assert not any(volcano.placement("waiting").values())


def wait_in_line(training, size, **spec):
    """Add a gang of whole nodes, and return the arguments that delete it."""
    pods = [pod(f"waiting-{number}", {NPU: "8"}, "waiting") for number in range(size)]
    training.cluster.apply(podgroup("waiting", size, minResources={NPU: 8 * size}, **spec), *pods)
    return "-ndefault", "--force", "podgroup/waiting", *(f"pod/waiting-{n}" for n in range(size))


def test_a_job_keeps_its_place_rather_than_lose_its_nodes_to_a_waiting_gang(training, volcano):
    # With RestartJob, Volcano itself would free its nodes and give it a new PodGroup.
    training.submit(lambda job: job["spec"].pop("policies"))
    first = training.has_size(4, "Running")
    wait_in_line(training, 3)
    volcano.catch_up()
    training.break_npus("a2", 3)
    assert "default/waiting would be served first" in training.says("ScaleInHeld")
    # Ascend's scheduler plugin would do this.
    training.cluster.kubectl("delete", "pods", "-ndefault", "--field-selector=spec.nodeName=a2")
    wait_for(lambda: training.nodes() == ["", "a1", "a3", "a4"], what=training.nodes)
    assert "default/waiting would be served first" in why(training.site, "train")["summary"]
    training.break_npus("a2")
    wait_for(lambda: training.nodes() == NODES.split(), what=training.nodes)
    assert "Elastic training" not in why(training.site, "train")["summary"]
    assert training.has_size(4, "Running")["metadata"]["uid"] == first["metadata"]["uid"]
    assert not any(volcano.placement("waiting").values())


def test_a_job_shrinks_at_once_to_what_a_waiting_gang_leaves(training, volcano):
    start(training)
    wait_in_line(training, 1)
    volcano.catch_up()
    training.break_npus("a2", 3)
    training.has_size(2, "Running")
    assert training.says("ScaledIn").startswith("Resized from 4 x 8 NPUs to 2 x 8 NPUs")
    assert all(volcano.placement("waiting").values())


def test_a_job_is_not_stopped_if_its_queue_would_admit_another_gang_instead(training, volcano):
    """That gang fits in no SuperPod, but its 40 NPUs would leave the queue only 7."""
    training.rack("1", "b1 b2")
    volcano.site.reaches({"0": NODES, "1": "b1 b2"})
    start(training)
    gang = wait_in_line(training, 5, networkTopology={"mode": "hard", "highestTierAllowed": 1})
    volcano.catch_up()
    training.break_npus("a2", 3)
    assert "default/waiting would be served first" in training.says("ScaleInHeld")
    training.site.kubectl("delete", *gang)
    training.has_size(3, "Running")


def test_status_and_the_page_show_a_shrunk_job(training, tmp_path):
    shrink(training)
    stays_at(training, 2, "no healthy room for 3 x 8 NPUs")
    row = training.site.command("status").stdout.splitlines()[-1]
    assert row.startswith("Job/default/train  2 x 8 NPUs  4 x 8 NPUs")
    ui = start_ui(training.cluster.kubeconfig, tmp_path / "ui.log")
    training.callback(ui.stop)
    with chromium() as browser:
        page = browser.new_page()
        page.goto(ui.url)
        for words in ("2 x 8 NPUs, originally 4 x 8 NPUs", "NPU 3 failed", "no healthy room"):
            expect(page.locator("#shrunk")).to_contain_text(words, timeout=60_000)
        repair(training)
        expect(page.locator("#shrunk")).to_have_count(0, timeout=60_000)
    # During a resize, admission would refuse to let the next test delete the Job.
    training.has_size(4, "Running")


def test_admission_and_doctor_say_that_a_job_cannot_be_resized(training):
    (job,) = example("elastic-job.yaml")
    del job["spec"]["networkTopology"]
    labels = job["metadata"]["labels"]
    with Registration(training.site) as admission:
        admission.apply()
        admission.start().wait_until_ready()
        admission.wait_until_it_repairs()
        for good in (job, ascend_job(labels=dict(labels))):
            assert admission.create(good)[1:] == ([], "")
        labels["fault-scheduling"] = "off"
        for bad in (job, ascend_job(labels=labels)):
            (warning,) = admission.create(bad, dry_run=False)[1]
            assert warning.endswith("fault-scheduling is 'off'. Set it to grace or force.")
    training.callback(training.site.kubectl, "delete", "-ndefault", "ascendjobs", "--all")
    found = [f for f in doctor(training.site, "-ndefault") if f["code"].startswith("elastic-")]
    assert [(f["object"], f["fix"]) for f in found] == [
        (f"{kind}/default/train", "set it to grace or force") for kind in ("AscendJob", "Job")
    ]

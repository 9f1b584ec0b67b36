"""Elastic training with Volcano's own job controller, scheduler and admission."""

import json

import pytest

from e2e.training import Training
from simulator.cluster.objects import parent_object
from simulator.cluster.training import devices
from testing.deployment import values
from testing.processes import wait_for

pytestmark = pytest.mark.volcano


@pytest.fixture(scope="module")
def elastic(running_volcano):
    running_volcano.admit_jobs()
    return running_volcano.site.start("elastic", "--leader-elect").wait_until_ready()


@pytest.fixture
def training(elastic, volcano):
    with Training(volcano.site) as training:
        training.run_kubelets()
        yield training


def start(training, volcano, layout, edit=lambda job: None, replicas=4):
    for label, nodes in layout.items():
        training.rack(label, nodes)
    volcano.site.reaches(layout)
    volcano.catch_up()
    training.submit(edit)
    return training.has_size(replicas, "Running")


def test_4_by_8_runs_as_2_by_8_in_one_superpod_and_returns(training, volcano):
    # The node in the other SuperPod is no spare for a hard job.
    first = start(training, volcano, {"0": "a1 a2 a3 a4", "1": "b1"})
    training.break_npus("a2", 3)
    shrunk = training.has_size(2, "Running")
    assert shrunk["spec"]["minAvailable"] == 2
    assert len(training.nodes()) == 2
    assert set(training.nodes()) <= {"a1", "a3", "a4"}
    assert "a2: NPU 3 failed" in training.says("ScaledIn")
    training.break_npus("a2")
    assert training.has_size(4, "Running")["spec"] == first["spec"]
    assert training.nodes() == ["a1", "a2", "a3", "a4"]
    wait_for(lambda: not training.records())


def test_with_a_spare_node_the_same_fault_causes_no_resize(training, volcano):
    first = start(training, volcano, {"0": "a1 a2 a3 a4 a5"})
    victim = training.nodes()[0]
    training.break_npus(victim, 3)
    assert victim in training.says("SpareCapacity")
    # Ascend's scheduler plugin would do this.
    volcano.cluster.kubectl(
        "delete", "pods", "-ndefault", f"--field-selector=spec.nodeName={victim}"
    )
    others = sorted({"a1", "a2", "a3", "a4", "a5"} - {victim})
    wait_for(lambda: training.nodes() == others, what=training.nodes)
    assert training.has_size(4, "Running")["metadata"]["uid"] == first["metadata"]["uid"]
    assert training.records() == []


def with_plugins(job):
    """Also with policies that would end and remove it, if its pods' end counted as a failure."""
    job["spec"] |= {
        "plugins": {"svc": [], "ssh": []},
        "policies": [{"event": "PodEvicted", "action": "TerminateJob"}],
        "ttlSecondsAfterFinished": 0,
    }


@pytest.mark.parametrize("collector", ["prompt", "late"])
def test_the_replacement_owns_all_that_the_job_did(training, volcano, collector):
    if collector == "prompt":
        training.run_collector()
    start(training, volcano, {"0": "a1 a2 a3 a4"}, with_plugins)
    training.own("ConfigMap")
    training.own("Secret")
    names = training.owned().keys()
    assert {"Service/train", "Secret/train-ssh", "ConfigMap/train-svc"} < names
    training.break_npus("a2", 3)
    uid = training.has_size(2, "Running")["metadata"]["uid"]
    if collector == "late":
        training.run_collector()
    wait_for(lambda: training.owned() == {name: {uid} for name in names}, what=training.owned)
    volcano.cluster.kubectl("delete", "-ndefault", "jobs.batch.volcano.sh/train")
    wait_for(lambda: not training.owned(), what=training.owned)


def test_the_claim_that_volcano_made_is_the_replacements_too(training, volcano):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volume = {"mountPath": "/checkpoints", "volumeClaim": claim | {"volumeName": "checkpoints"}}
    disk = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": "/checkpoints"},
    }
    meta = {"name": "checkpoints"}
    volcano.cluster.apply(
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": meta, "spec": disk}
    )
    training.callback(volcano.cluster.kubectl, "delete", "pv/checkpoints", "--wait=false")
    training.run_collector()
    start(training, volcano, {"0": "a1 a2 a3 a4"}, lambda job: job["spec"].update(volumes=[volume]))
    (name,) = training.owned()
    training.break_npus("a2", 3)
    uid = training.has_size(2, "Running")["metadata"]["uid"]
    assert training.owned() == {name: {uid}}
    volcano.cluster.kubectl("delete", "-ndefault", "jobs.batch.volcano.sh/train")
    wait_for(lambda: not training.owned(), what=training.owned)


def stop_with_a_dead_node(training, volcano):
    """The resize then waits, since one pod does not end."""
    training.put(devices.grace_configmap(3600))
    first = start(training, volcano, {"0": "a1 a2 a3 a4"}, with_plugins)
    training.set_power("a2", on=False)
    training.break_npus("a2", 3)
    training.stopped()
    wait_for(lambda: training.nodes() == ["a2"])
    return first


def test_a_plain_deletion_during_a_resize_stands(training, volcano):
    stop_with_a_dead_node(training, volcano)
    volcano.cluster.kubectl("delete", "-ndefault", "jobs.batch.volcano.sh/train")
    training.set_power("a2", on=True)
    assert "its owner has deleted it" in training.says("ResizeCancelled")
    assert (training.job(), training.records()) == (None, [])


def test_a_resize_that_is_given_up_lets_the_job_run_again(training, volcano):
    first = stop_with_a_dead_node(training, volcano)
    job = ("-ndefault", "jobs.batch.volcano.sh/train")
    volcano.cluster.kubectl("label", "--overwrite", *job, "elastic-scheduling=off")
    wait_for(lambda: not training.records())
    training.set_power("a2", on=True)
    training.break_npus("a2")
    again = training.has_size(4, "Running")
    assert again["metadata"]["uid"] == first["metadata"]["uid"]
    assert "retryCount" not in again["status"]
    assert {"Service/train", "Secret/train-ssh"} <= training.owned().keys()


def test_a_second_controller_during_a_resize_loses_nothing(training, volcano):
    stop_with_a_dead_node(training, volcano)
    stray = volcano.site.start("elastic", "--namespace=default", admin=True).wait_until_ready()
    wait_for(lambda: "kube-system" in stray.log, what=lambda: stray.log)
    stray.stop()
    training.set_power("a2", on=True)
    training.has_size(2, "Running")
    assert [r["spec"]["originalSize"]["replicas"] for r in training.records()] == [4]


def test_a_short_fault_changes_nothing_and_a_block_follows_the_size(training, volcano, elastic):
    def one_block(job):
        job["metadata"]["annotations"]["sp-block"] = "32"

    first = start(training, volcano, {"0": "a1 a2 a3 a4"}, one_block)
    training.put(devices.device_info("a2", [3], levels={3: "RestartRequest"}))
    wait_for(lambda: values(elastic, "superpod_elastic_nodes") == [3, 1, 0, 0])
    assert (training.job()["status"], training.records()) == (first["status"], [])
    training.put(devices.device_info("a2", [3], levels={3: "SeparateNPU"}))
    assert training.has_size(2, "Running")["metadata"]["annotations"]["sp-block"] == "16"


def in_racks(training, volcano, **racks):
    """Give the SuperPods parents. Each rack has its SuperPods' ids, and each of them two nodes."""
    layout = {label: f"{label}1 {label}2" for labels in racks.values() for label in labels}
    for label, nodes in layout.items():
        training.rack(label, nodes)
    volcano.site.reaches(layout)
    for name, labels in racks.items():
        parent = parent_object(name, [f"hn-t1-{label}" for label in labels])
        parent["spec"]["tierName"] = "rack"
        kind = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
        volcano.cluster.apply(kind | parent)
        training.callback(volcano.cluster.kubectl, "delete", "hypernode", name)
    volcano.catch_up()


@pytest.mark.parametrize("tier", [{"highestTierAllowed": 2}, {"highestTierName": "rack"}], ids=str)
def test_a_job_is_sized_by_one_hypernode_of_its_tier(training, volcano, tier):
    def edit(job):
        job["metadata"]["annotations"]["matrix.openfuyao.cn/elastic-policy"] = "fit"
        job["spec"]["networkTopology"] = {"mode": "hard", **tier}

    in_racks(training, volcano, left="ab", right="c")
    training.submit(edit)
    first = training.has_size(4, "Running")
    training.break_npus("a1", 3)
    training.has_size(3, "Running")
    assert training.nodes() == ["a2", "b1", "b2"]
    training.break_npus("a1")
    assert training.has_size(4, "Running")["spec"] == first["spec"]
    assert training.nodes() == ["a1", "a2", "b1", "b2"]


@pytest.mark.parametrize(("least", "shrunk"), [(3, 2), (0, 0)])
def test_a_job_loses_a_whole_partition_and_regains_it(training, volcano, least, shrunk):
    def edit(job):
        job["metadata"]["annotations"]["matrix.openfuyao.cn/elastic-policy"] = "fit"
        policy = {"totalPartitions": 3, "minPartitions": least, "partitionSize": 2}
        policy["networkTopology"] = job["spec"]["networkTopology"]
        job["spec"]["tasks"][0] |= {"replicas": 6, "partitionPolicy": policy}
        job["spec"] |= {"minAvailable": 6, "networkTopology": {"highestTierAllowed": 2}}

    in_racks(training, volcano, left="abc", right="d")
    training.submit(edit)
    first = training.has_size(6, "Running")
    training.break_npus("a1", 3)
    policy = training.has_size(4, "Running")["spec"]["tasks"][0]["partitionPolicy"]
    assert (policy["totalPartitions"], policy["minPartitions"]) == (2, shrunk)
    assert training.partitions() == [["b1", "b2"], ["c1", "c2"]]
    training.break_npus("a1")
    assert training.has_size(6, "Running")["spec"] == first["spec"]
    assert training.partitions() == [["a1", "a2"], ["b1", "b2"], ["c1", "c2"]]


def test_a_drain_shrinks_the_job_until_the_node_is_back(training, volcano):
    first = start(training, volcano, {"0": "a1 a2 a3 a4"})
    preview = volcano.site.command("doctor", "--drain=a2", "-ojson")
    assert [(g["outcome"], g["size"]) for g in json.loads(preview.stdout)["gangs"]] == [
        ("shrinks", "2 x 8 NPUs")
    ]
    volcano.cluster.kubectl("drain", "a2")
    training.has_size(2, "Running")
    assert "a2 is cordoned" in training.says("ScaledIn")
    volcano.cluster.kubectl("uncordon", "a2")
    assert training.has_size(4, "Running")["spec"] == first["spec"]


def test_a_taint_counts_once_it_strands_a_pod(training, volcano):
    first = start(training, volcano, {"0": "a1 a2 a3 a4"})
    volcano.cluster.kubectl("taint", "node", "a2", "example.com/repair:NoSchedule")
    volcano.catch_up()
    assert (training.job()["status"], training.records()) == (first["status"], [])
    volcano.cluster.kubectl("delete", "pods", "-ndefault", "--field-selector=spec.nodeName=a2")
    training.has_size(2, "Running")
    assert "a2 has the taint example.com/repair" in training.says("ScaledIn")
    volcano.cluster.kubectl("taint", "node", "a2", "example.com/repair-")
    assert training.has_size(4, "Running")["spec"] == first["spec"]


def test_a_launcher_does_not_hold_a_job_in_a_superpod_without_room(training, volcano):
    def with_a_launcher(job):
        pod = {"restartPolicy": "Never", "containers": [{"name": "launcher", "image": "launcher"}]}
        pod["containers"][0]["resources"] = {"requests": {"cpu": "100m"}}
        job["spec"]["tasks"].append({"name": "launcher", "replicas": 1, "template": {"spec": pod}})
        job["spec"]["tasks"][0]["replicas"], job["spec"]["minAvailable"] = 1, 2
        job["metadata"]["annotations"]["minReplicas"] = "1"
        # A restart of the whole Job would take the launcher along without us.
        del job["spec"]["policies"]

    first = start(training, volcano, {"0": "a1", "1": "b1"}, with_a_launcher, replicas=1)
    (home,) = set(training.nodes())
    volcano.cluster.kubectl("cordon", home)
    volcano.cluster.kubectl("delete", "pods", "-ndefault", "-lvolcano.sh/task-spec=worker")
    assert f"{home} is cordoned" in training.says("Moved")
    assert training.has_size(1, "Running")["metadata"]["uid"] != first["metadata"]["uid"]
    assert set(training.nodes()) == {"a1", "b1"} - {home}


def test_a_pod_that_nobody_evicts_reaches_the_spare_node(training, volcano):
    """This fault leaves `allocatable` as it is, so only the node affinity keeps the pod away."""
    first = start(training, volcano, {"0": "a1 a2 a3 a4 a5"})
    victim = training.nodes()[0]
    training.put(devices.device_info(victim, cut_off=[3]))
    training.says("SpareCapacity")
    assert f"{victim}: NPU 3 lost the network" in training.says("Moved")
    assert training.has_size(4, "Running")["metadata"]["uid"] != first["metadata"]["uid"]
    assert training.nodes() == sorted({"a1", "a2", "a3", "a4", "a5"} - {victim})


def test_a_cut_link_and_dead_devices_each_cost_one_node(training, volcano):
    def edit(job):
        job["metadata"]["annotations"]["matrix.openfuyao.cn/elastic-policy"] = "fit"
        job["spec"]["minAvailable"] = job["spec"]["tasks"][0]["replicas"] = 3

    def set_devices(*, faulty):
        for device in fabric.servers["m3"].urma:
            fabric.set_urma("m3", device, faulty=faulty)

    fabric = volcano.site.hardware.fabric
    training.mesh("7", "m1 m2 m3")
    volcano.catch_up()
    training.submit(edit)
    first = training.has_size(3, "Running")
    fabric.set_link("m1", "m2", up=False)
    training.has_size(2, "Running")
    assert training.nodes() in (["m1", "m3"], ["m2", "m3"])
    fabric.set_link("m1", "m2", up=True)
    assert training.has_size(3, "Running")["spec"] == first["spec"]
    set_devices(faulty=True)
    training.has_size(2, "Running")
    assert training.nodes() == ["m1", "m2"]
    set_devices(faulty=False)
    assert training.has_size(3, "Running")["spec"] == first["spec"]

"""Each of MindCluster's reports with real Volcano, in a pool that another label selects."""

import contextlib

import pytest

from e2e.training import Training
from simulator.cluster.nodes import NPU
from simulator.cluster.training import clusterd, devices, jobs
from testing.processes import wait_for

pytestmark = pytest.mark.volcano
NODES = ["a1", "a2", "a3", "a4"]
SOUND = {"DeviceList": devices.device_lists()}


@pytest.fixture(scope="module")
def elastic(running_volcano):
    running_volcano.admit_jobs()
    flags = "--leader-elect", "--pool-selector=pool in (train)", "--recovery-delay=1s"
    return running_volcano.site.start("elastic", *flags).wait_until_ready()


@pytest.fixture
def training(elastic, volcano):
    with Training(volcano.site) as training:
        training.run_kubelets()
        training.rack("0", " ".join(NODES))
        volcano.cluster.kubectl("label", "nodes", *NODES, "pool=train", "nodeDEnable-")
        volcano.site.reaches({"0": " ".join(NODES)})
        volcano.catch_up()
        yield training


def start(training, replicas=4, npus=8):
    def edit(job):
        job["metadata"]["labels"]["subHealthyStrategy"] = "graceExit"
        job["metadata"]["annotations"] |= {"matrix.openfuyao.cn/elastic-policy": "fit"}
        task = job["spec"]["tasks"][0]
        job["spec"]["minAvailable"] = task["replicas"] = task["minAvailable"] = replicas
        for amounts in task["template"]["spec"]["containers"][0]["resources"].values():
            amounts[NPU] = npus

    first = training.submit(edit)
    runs_on(training, sorted(NODES * (replicas // 4)))
    return first


def runs_on(training, nodes):
    def so():
        job = training.job()
        runs = job and (jobs.phase_of(job), jobs.size_of(job)[0]) == ("Running", len(nodes))
        return runs and training.nodes() == nodes and job

    return wait_for(so, 120, what=training.nodes)


@contextlib.contextmanager
def entry(training, shard, fault, repair):
    training.put(clusterd.shard(shard, {"a2": fault}))
    yield
    training.put(clusterd.shard(shard, {"a2": repair}))


@contextlib.contextmanager
def annotation(training):
    training.cluster.kubectl("annotate", "node", "a2", "NodeHealthyStatus=UnHealthy")
    yield
    training.cluster.kubectl("annotate", "node", "a2", "NodeHealthyStatus-")


def chips(**lists):
    return "device-0", {"DeviceList": devices.device_lists(**lists)}, SOUND


HITS = {
    "NPU 3 failed": lambda t: entry(t, *chips(broken=[3])),
    "NPU 3 is sub-healthy": lambda t: entry(t, *chips(reports=[(3, "SubHealthFault")])),
    "its UB switch is sub-healthy": lambda t: entry(
        t, "switch-0", {"NodeStatus": "SubHealthy"}, {}
    ),
    "its annotation NodeHealthyStatus": annotation,
}
PRE_SEPARATIONS = {
    "switch": ("switch-0", {"FaultLevel": "PreSeparate", "NodeStatus": "Healthy"}, {}),
    "node": (
        "node-cm",
        {"FaultDevList": [{"FaultLevel": "PreSeparateFault"}], "NodeStatus": "Healthy"},
        {},
    ),
    "chip": chips(reports=[(3, "PreSeparateNPU")]),
}


@pytest.mark.parametrize("cause", HITS)
def test_a_report_costs_the_node_until_it_is_withdrawn(training, cause):
    first = start(training)
    with HITS[cause](training):
        runs_on(training, ["a1", "a3", "a4"])
        assert f"a2: {cause}" in training.says("ScaledIn")
    assert runs_on(training, NODES)["spec"] == first["spec"]


@pytest.mark.parametrize("part", PRE_SEPARATIONS)
def test_a_resize_loses_a_pre_separated_node(training, part):
    first = start(training)
    with entry(training, *PRE_SEPARATIONS[part]):
        training.break_npus("a4", 0)
        runs_on(training, ["a1", "a3"])
        assert "a2" not in training.says("ScaledIn")
        training.break_npus("a4")
    assert runs_on(training, NODES)["spec"] == first["spec"]


def test_a_ready_clusterd_outranks_the_node_and_its_leftovers_do_not(training):
    start(training)
    kubectl, pod = training.cluster.kubectl, clusterd.pod(ready=True)
    training.put(clusterd.shard("device-0", {"a2": SOUND}))
    kubectl("create", "serviceaccount", "default", "-nmindx-dl", check=False)
    training.cluster.apply(pod, namespace="mindx-dl")
    training.callback(kubectl, "delete", "pod/clusterd", "-nmindx-dl", check=False)
    training.site.core.patch_namespaced_pod_status("clusterd", "mindx-dl", pod)
    training.put(clusterd.shard("device-0", {"a2": chips(broken=[3])[1]}))
    training.put(devices.device_info("a2"))
    runs_on(training, ["a1", "a3", "a4"])
    kubectl("delete", "pod/clusterd", "-nmindx-dl")
    runs_on(training, NODES)


def test_pods_that_share_nodes_keep_off_the_one_with_a_chip_without_network(training):
    first = start(training, 8, 4)
    training.put(devices.device_info("a2", cut_off=[3]))
    runs_on(training, ["a1", "a1", "a3", "a3", "a4", "a4"])
    training.put(devices.device_info("a2"))
    assert runs_on(training, sorted(NODES * 2))["spec"] == first["spec"]

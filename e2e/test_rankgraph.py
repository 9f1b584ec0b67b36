"""The rank graph of a gang on a real API server, with links that real agents report."""

import json

import pytest

from simulator.cluster.apiserver.crds import crd
from superpod.rankgraph import load
from testing.ascend import ascend_job, ascend_pod
from testing.processes import wait_for
from testing.volcano import EXAMPLES, add_node, pod, podgroup, remove_workloads, workload_crds

pytestmark = pytest.mark.no_kubelet
NPUS = {"huawei.com/Ascend910": "2"}
LAYOUT = {0: "a1 a2 a3", 1: "b1"}


def worker(number, node):
    devices = [
        {"device_id": str(n), "device_ip": f"192.0.2.{rank + 1}", "super_device_id": str(rank)}
        for n, rank in enumerate((2 * number, 2 * number + 1))
    ]
    manifest = pod(f"gang-{number}", NPUS, "gang", nodeName=node)
    key = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
    manifest["metadata"]["annotations"][key] = json.dumps({"devices": devices})
    return manifest


@pytest.fixture(scope="module")
def site(module_site):
    site = module_site
    site.install_our_crds()
    site.install_crds(workload_crds())
    for superpod_id, nodes in LAYOUT.items():
        site.add_domain(superpod_id, nodes)
        for node in nodes.split():
            site.start("agent", node=node)
    workers = (worker(*place) for place in enumerate(["a1", "a2", "a3", "b1"]))
    site.cluster.apply(podgroup("gang", 4), *workers, pod("other", NPUS, nodeName="a1"))
    wait_for(lambda: len(site.all("matrixmetrics")) == 4)
    yield site
    remove_workloads(site)


def ask(site, *args, job="gang"):
    result = site.command("rankgraph", *args, f"--job=default/{job}", "-ojson")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_cut_link_disappears_from_the_graph_and_comes_back(site):
    def with_cuts(*cuts):
        return wait_for(lambda: (seen := ask(site, "show"))["cutLinks"] == list(cuts) and seen)

    def links(src, dst):
        found = ask(site, "links", "--layer=1", str(src), str(dst))["links"]
        return [(link["protocol"], link["hop"]) for link in found]

    whole = with_cuts()
    superpods = [(i["name"], i["type"], i["ranks"]) for i in whole["layers"][1]["instances"]]
    assert superpods == [("0", "1DMESH", [0, 1, 2, 3, 4, 5]), ("1", "1DMESH", [6, 7])]
    assert whole["crossings"]["pairs"] == [[a, b] for a in range(6) for b in (6, 7)]
    assert (whole["ring"]["order"], whole["notes"]) == (list(range(8)), [])
    assert links(0, 2) == [("UB_CTP", 1)]

    site.hardware.fabric.set_link("a1", "a2", up=False)
    ring = with_cuts(["a1", "a2"])["ring"]
    assert (links(0, 2), links(0, 4)) == ([], [("UB_CTP", 1)])
    nodes = [rank // 2 for rank in ring["order"]]
    assert {0, 1} not in map(set, zip(nodes, nodes[1:] + nodes[:1], strict=True))
    assert (sorted(ring["order"]), ring["crossings"]) == (list(range(8)), 2)

    site.hardware.fabric.set_link("a1", "a2", up=True)
    assert with_cuts() == whole


def test_the_gang_is_exported_as_a_rank_table(site, tmp_path):
    result = site.command("rankgraph", "export", "--job=default/gang", str(tmp_path / "hccl.json"))
    assert (result.returncode, result.stderr) == (0, "")
    graph = load(tmp_path / "hccl.json")
    assert graph.as_rank(0).instance_sizes(1) == [6, 2]
    assert [link.dst.address for link in graph.links(2, 0, 7)] == ["192.0.2.8"]


def test_a_job_has_the_pods_of_its_uid_and_must_be_running(site):
    def refusal(name):
        result = site.command("rankgraph", "show", f"--job=default/{name}")
        return result.returncode, result.stderr.removeprefix("superpod: ").strip()

    def owned(manifest, uid, task=""):
        manifest["metadata"]["ownerReferences"] = [kind | {"name": "train", "uid": uid}]
        manifest["metadata"]["labels"] = {"volcano.sh/task-spec": task}
        return manifest

    def member(task, uid, node):
        return owned(pod(f"train-{task}", NPUS, f"train-{uid}", nodeName=node), uid, task)

    assert refusal("train") == (2, "there is no Volcano Job, AscendJob or PodGroup default/train")
    kind = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
    spec = {"minAvailable": 2, "tasks": [{"name": "z"}, {"name": "a"}]}
    job = kind | {"metadata": {"name": "train"}, "spec": spec}
    created = site.custom.create_namespaced_custom_object(
        "batch.volcano.sh", "v1alpha1", "default", "jobs", job
    )
    uid = created["metadata"]["uid"]
    site.cluster.apply(member("old", "earlier", "b1"), member("a", uid, "a1"))
    cause = "Job default/train is not running: it needs 2 pods on nodes, and has 1"
    assert refusal("train") == (1, cause)
    site.cluster.apply(member("z", uid, "a3"), owned(podgroup(f"train-{uid}", 2), uid))
    for name in ("train", f"train-{uid}"):
        ranks = ask(site, "show", job=name)["ranks"]
        assert [rank["serverId"] for rank in ranks] == ["a3", "a3", "a1", "a1"]


def test_an_ascendjob_on_a5_npus_is_exported_as_a_table_2_0(site, tmp_path):
    site.install_crds(json.dumps(crd("ascendjobs")))
    place = "mindxdl.gitee.com", "v1", "default", "ascendjobs"
    manifest = ascend_job()
    manifest["metadata"]["name"] = "a5"
    job = site.custom.create_namespaced_custom_object(*place, manifest)
    site.cluster.apply(ascend_pod(job, "master", 0, "a1", 0), ascend_pod(job, "worker", 0, "a2", 1))
    result = site.command("rankgraph", "export", "--job=default/a5", str(tmp_path / "hccl.json"))
    assert result.returncode == 0, result.stderr
    topo = EXAMPLES / "rankgraph/ub-topo.json"
    assert load(tmp_path / "hccl.json", topo).as_rank(0).instance_sizes(0) == [2, 2]
    links = ask(site, "links", "--layer=1", "0", "3", f"--topo={topo}", job="a5")["links"]
    assert {link["dst"]["address"] for link in links} == {"198.51.100.4"}
    site.kubectl("delete", "crd", "ascendjobs.mindxdl.gitee.com")


def test_a_wide_gang_on_labelled_nodes_without_reports(site):
    nodes = [f"w{number}" for number in range(33)]
    for node in nodes:
        add_node(site, node, "wide")
    pods = [pod(node, NPUS, "wide", nodeName=node) for node in nodes]
    site.cluster.apply(podgroup("wide", 33), *pods, pod("late", NPUS, "wide"))
    seen = ask(site, "show", job="wide")
    assert seen["layers"][1]["instances"] == [
        {"name": "wide", "type": "CLOS", "ranks": [*range(66)]}
    ]
    assert seen["notes"] == [
        "Ranks are renumbered and may differ from the job's own: pod late has no node.",
        "SuperPod wide has no current report, so it counts as a whole Clos network.",
    ]

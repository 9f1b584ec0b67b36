"""Admission, quarantine and the uninstall hook in the chart's own pods, with default settings."""

import contextlib
import json
import time

import pytest

from e2e.shell import Operator
from simulator.cluster.nodes import node_object
from superpod.api.names import FAULT_CONDITION, FAULT_TAINT
from testing.backends.base import ROOT
from testing.backends.isolate import HOST_NAME
from testing.processes import wait_for
from testing.volcano import Volcano, add_node, pod, remove_workloads

pytestmark = [pytest.mark.own_kubelet, pytest.mark.volcano]
CONTROLLER = "deployment/kube-matrix-controller"
# The other Nodes have no kubelet, so the chart's pods must stay off them.
RUNS_PODS = {"example.org/runs-pods": "true"}
REAL_NODE = {"nodeSelector": {"kubernetes.io/hostname": HOST_NAME}, "tolerations": []}
VALUES = {
    "matrixagent": REAL_NODE,
    "superpod-exporter": REAL_NODE,
    "matrixcontroller": {"nodeSelector": RUNS_PODS, "tolerations": []},
}
INSTALL = f"""
gunzip -c ubs-k8s.matrixagent.image.${{VERSION}}.aarch64.tgz | ctr -n k8s.io images import -
echo '{json.dumps(VALUES)}' |
  helm install superpod ubs-k8s.superpod.chart.${{VERSION}}.aarch64.tgz --skip-crds -f -
kubectl set env {CONTROLLER} HYPERNODE_ENABLED=true
"""


@pytest.fixture(scope="module")
def site(module_site):
    module_site.cluster.set_accounts(present=False)
    module_site.install_our_crds()
    return module_site


@pytest.fixture(scope="module")
def node(site):
    (node,) = site.cluster.real_nodes
    site.core.patch_node(node, {"metadata": {"labels": RUNS_PODS}})
    yield node
    site.core.patch_node(node, {"metadata": {"labels": dict.fromkeys(RUNS_PODS)}})


@pytest.fixture(scope="module")
def volcano(site, node):
    with Volcano(site) as volcano:
        volcano.start().clear()
        site.kubectl("uncordon", node)
        yield volcano


@pytest.fixture(scope="module")
def sh(site, volcano):
    sh = Operator(site.cluster)
    try:
        sh(INSTALL)
        sh.rolled_out(CONTROLLER, "ds/kube-matrix-agent")
        yield sh
    finally:
        sh.uninstall_all()


def taints(site, name):
    return {(taint.key, taint.effect) for taint in site.core.read_node(name).spec.taints or ()}


def test_example_3_waits_on_two_and_two_and_lands_in_one_superpod(site, volcano, sh):
    def add(name):
        """Each of these nodes has room for one worker."""
        add_node(site, name, name[0], cpu="12", memory="24Gi")

    for name in ("a1", "a2", "b1", "b2"):
        add(name)
    wait_for(lambda: site.hypernodes() == {"a": "a1 a2", "b": "b1 b2"}, what=site.hypernodes)
    sh(f"kubectl apply -n default -f {ROOT / 'fixtures/example-3.yaml'}")
    group = site.cluster.get("podgroup", "gang-in-superpod", "-ndefault")
    assert group["spec"]["networkTopology"] == {"mode": "hard", "highestTierAllowed": 1}
    volcano.catch_up()
    assert list(volcano.placement().values()) == [None] * 3

    add("b3")
    assert sorted(volcano.placed().values()) == ["b1", "b2", "b3"]
    remove_workloads(site)


def test_an_upgrade_refuses_no_gang(site, sh):
    trial = (
        f"kubectl create --dry-run=server -n default -f {ROOT / 'fixtures/example-3.yaml'} -oyaml"
    )

    def pods():
        return set(sh("kubectl get pods -l app=kube-matrix-controller -oname").split())

    def replaced():
        assert "highestTierAllowed: 1" in sh(trial)
        return old.isdisjoint(pods())

    old = pods()
    sh(
        "helm upgrade superpod ubs-k8s.superpod.chart.${VERSION}.aarch64.tgz --reuse-values "
        "--set matrixcontroller.quarantineMax=3"
    )
    wait_for(replaced, within=180)
    sh.rolled_out(CONTROLLER)


@pytest.mark.timeout(600)
def test_cut_links_give_a_taint_that_the_uninstall_removes(site, node, volcano, sh):
    theirs, ours = ("example.org/spare", "PreferNoSchedule"), (FAULT_TAINT, "NoSchedule")
    with contextlib.ExitStack() as stack:
        sh(f"kubectl taint node {node} {':'.join(theirs)}")
        stack.callback(sh, f"kubectl taint node {node} {theirs[0]}-")
        socket = site.cluster.ubse_folder / "ubse.sock"
        _, *peers = site.hardware.add_domain(5, [node, "p1", "p2"], {node: socket})
        for peer in peers:
            site.core.create_node(node_object(peer))
            site.start("agent", node=peer.name, admin=True)
        site.shows("superpod-5", FabricHealthy="Healthy")

        cut = time.monotonic()
        for peer in peers:
            site.hardware.fabric.set_link(node, peer.name, up=False)
        wait_for(lambda: taints(site, node) == {theirs, ours}, within=120)
        print(f"the taint came {time.monotonic() - cut:.0f}s after the cut")
        wait_for(lambda: FAULT_CONDITION in sh(f"kubectl get node {node} -oyaml"))
        assert "LinkMissing" in sh(
            "kubectl get superpod superpod-5 -ojsonpath={.status.quarantine}"
        )

        # kube-scheduler keeps other pods off the node, and still places ours there.
        plain = pod("plain", {}, schedulerName="default-scheduler", nodeSelector=RUNS_PODS)
        site.cluster.apply(plain)
        wait_for(lambda: "untolerated taint" in sh("kubectl get pod plain -n default -oyaml"))
        remove_workloads(site)
        workloads = (CONTROLLER, "ds/kube-matrix-agent", "ds/superpod-exporter")
        sh(f"kubectl rollout restart {' '.join(workloads)}")
        sh.rolled_out(*workloads)
        assert taints(site, node) == {theirs, ours}

        # A hook that tolerated every taint would go to this empty node, and never run.
        add_node(site, "dead", None, ready="Unknown")
        site.core.patch_node("dead", {"metadata": {"labels": RUNS_PODS}})
        wait_for(lambda: ("node.kubernetes.io/unreachable", "NoExecute") in taints(site, "dead"))
        plain["spec"]["tolerations"] = [{"operator": "Exists"}]
        site.cluster.apply(plain)
        assert volcano.placed("plain") == {"plain": "dead"}
        remove_workloads(site)
        result = site.cluster.run("helm", "uninstall", "superpod")
        assert f"Removed the taint {FAULT_TAINT} from 1 Node: {node}" in result.stderr
        assert taints(site, node) == {theirs}
    nodes = sh("kubectl get nodes -oyaml")
    assert (FAULT_TAINT in nodes, FAULT_CONDITION in nodes) == (False, False)
    wait_for(lambda: site.cluster.objects_of_charts() == [], what=site.cluster.objects_of_charts)

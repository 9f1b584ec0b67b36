"""`superpod-sim serve --kubeconfig`, with a real controller pointed at it."""

import json
import sys
import tempfile
from pathlib import Path

import pytest

from testing.processes import Process, http_get, wait_for

pytestmark = pytest.mark.no_kubelet
MARK = "matrix.openfuyao.cn/simulated"
SCENARIO = """\
version: 1
agent: {interval: 500ms, topologyInterval: 1s}
superPods:
  - {superPodId: 0, nodes: [a1, a2, a3], labels: {rack: r1}}
  - {superPodId: 1, nodes: [b1, b2], labelled: false}
timeline:
  - {at: 0s, do: borrow, node: a1, from: a2, size: 2Gi}
  - {at: 1s, do: label, node: a3, value: 7}
  - {do: label-tier, nodes: a2, key: rack, value: r2}
  - {do: lose-node, node: a3}
  - {do: remove-node, node: b2}
  - {do: add-node, node: b3, superPod: 1}
  - {do: fail-urma, node: b1}
  - {do: remove-crd, kind: SuperPod}
  - {do: delete, kind: SuperPod, name: superpod-0}
"""
REBOOT = """\
version: 1
agent: {interval: 500ms, topologyInterval: 1s}
superPods: [{superPodId: 0, nodes: [a1, a2], urmaDevices: 1, clos: true}]
timeline:
  - {do: taint, node: a1}
  - {do: cordon, node: a1}
  - {do: set-condition, node: a1, type: KernelDeadlock}
  - {do: fail-urma, node: a1}
  - {at: 25s, do: reboot, node: a1, offFor: 5s, notReadyAfter: 0s, readyAfter: 1s, linksAfter: 1s}
"""


@pytest.fixture
def sockets():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def serve(site, sockets):
    def start(*args, scenario=SCENARIO):
        path = site.folder / f"scenario-{len(site.daemons)}.yaml"
        path.write_text(scenario)
        command = [sys.executable, "-m", "simulator", "serve", path, f"--sockets={sockets}"]
        command += [f"--kubeconfig={site.cluster.kubeconfig}", *args]
        site.daemons.append(Process(command, path.with_suffix(".log")))
        return site.daemons[-1]

    return start


def nodes(site):
    return {node.metadata.name: node for node in site.core.list_node().items}


def conditions(node):
    return {condition.type: condition.status for condition in node.status.conditions}


def taints(node):
    return [taint.key for taint in node.spec.taints or ()]


def test_a_real_controller_sees_the_scenario_and_nothing_is_left(site, serve, sockets):
    site.start("controller", "--hypernode-enabled")
    simulator = serve()
    site.reaches({"0": "a1 a2", "1": "b1 b3", "7": "a3"})
    site.shows("superpod-1", FabricHealthy="UrmaFault")
    simulator.logs("skipping remove-crd")
    made = nodes(site)
    assert {n.metadata.labels[MARK] for n in made.values()} == {"true"}
    assert [made[n].metadata.labels.get("rack") for n in ("a1", "a2", "b1")] == ["r1", "r2", None]
    assert (taints(made["a1"]), taints(made["a3"])) == ([], ["node.kubernetes.io/not-ready"])
    assert [conditions(made[name])["Ready"] for name in ("a1", "a3")] == ["True", "False"]

    groups = json.loads((sockets / "targets.json").read_text())
    targets = {group["labels"]["instance"]: group["targets"][0] for group in groups}
    assert sorted(targets) == sorted(made)
    assert 'export_node="a2"' in http_get(f"http://{targets['a1']}/metrics")[1]
    with pytest.raises(OSError, match="refused"):
        http_get(f"http://{targets['a3']}/metrics")

    def leases():
        return site.kubectl("get", "leases", "-nkube-node-lease", "-oname").split()

    wait_for(lambda: len(leases()) == 4)
    assert simulator.stop() == 0
    assert (nodes(site), site.all("matrixmetrics"), leases()) == ({}, {}, [])
    assert list(sockets.iterdir()) == []
    site.reaches({})


def test_a_served_reboot_keeps_what_the_controller_and_others_put_on_the_node(site, serve):
    site.start("controller", "--hypernode-enabled", "--quarantine-delay=1s")
    simulator = serve(scenario=REBOOT)

    def shows(ready, *wanted):
        node = nodes(site).get("a1")
        kept = {"Ready": ready, "KernelDeadlock": "True", "UBFabricFault": "True"}
        return node and (conditions(node), sorted(taints(node))) == (kept, list(wanted))

    both = "example.com/maintenance", "matrix.openfuyao.cn/fabric-fault"
    wait_for(lambda: shows("True", *both), within=60)
    wait_for(lambda: shows("False", *both, "node.kubernetes.io/not-ready"), within=60)
    wait_for(lambda: shows("True", *both), within=60)
    assert nodes(site)["a1"].spec.unschedulable
    assert simulator.stop() == 0


def test_it_touches_no_node_that_it_did_not_make(site, serve):
    site.add_domain(None, "a1 b3", label="real")
    before = nodes(site)
    refused = serve()
    assert refused.popen.wait(60) == 2
    assert refused.log == "superpod-sim: the cluster has Nodes named a1, b3; use --node-prefix\n"
    assert nodes(site) == before

    simulator = serve("--node-prefix=sim-")
    simulator.logs("step: fail-urma")
    wait_for(lambda: "sim-b3" in site.all("matrixmetrics"))
    assert taints(nodes(site)["sim-a1"]) == [MARK]
    site.core.delete_node("sim-a2")
    site.add_domain(None, "sim-a2")
    before["sim-a2"] = nodes(site)["sim-a2"]
    assert simulator.stop() == 0
    assert nodes(site) == before
    assert [name for name in site.all("matrixmetrics") if name != "sim-a2"] == []


def test_a_signal_while_nodes_are_being_made_leaves_none(site, serve):
    simulator = serve(scenario="version: 1\nsuperPods: [{superPodId: 0, nodes: 60}]")
    wait_for(lambda: nodes(site))
    assert simulator.stop() == 0
    assert (nodes(site), site.all("matrixmetrics")) == ({}, {})


def test_once_ends_by_itself(site, serve, sockets):
    sockets.rmdir()
    simulator = serve(
        "--once", scenario=f"{SCENARIO}  - {{at: 0s, do: ubse, fault: down}}\nduration: 2s\n"
    )
    assert simulator.popen.wait(60) == 0
    assert "the timeline has ended" in simulator.log
    assert nodes(site) == {}


def test_a_real_node_controller_keeps_served_nodes_ready_and_notices_a_lost_one(site, serve):
    program = site.cluster.assets / "kube-controller-manager"
    if not program.exists():
        pytest.skip("KUBEBUILDER_ASSETS has no kube-controller-manager")
    command = [
        program,
        f"--kubeconfig={site.cluster.kubeconfig}",
        "--controllers=node-lifecycle-controller",
        "--node-monitor-grace-period=25s",
        "--node-monitor-period=1s",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    manager = Process(command, site.folder / "manager.log")
    try:
        simulator = serve()
        wait_for(lambda: "a3" in nodes(site))
        ready = lambda name: conditions(nodes(site)[name])["Ready"]  # noqa: E731
        wait_for(lambda: ready("a3") == "Unknown", within=120, what=lambda: manager.log[-2000:])
        # The others are no younger, so by now they would have turned too.
        assert [(ready(name), taints(nodes(site)[name])) for name in ("a1", "a2")] == [
            ("True", [])
        ] * 2
        assert simulator.stop() == 0
    finally:
        manager.stop()

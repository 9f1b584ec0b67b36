"""The simulated kubelets, on a real API server."""

import pytest

from e2e.training import Training
from simulator.cluster.nodes import NPU
from simulator.cluster.training import devices
from simulator.cluster.training.jobs import CHIPS
from simulator.workloads import kubelets, rescheduling
from simulator.workloads.kubelets import EXIT_CODE, RUN_TIME
from testing.processes import wait_for
from testing.volcano import pod

pytestmark = pytest.mark.no_kubelet


class Nodes(Training):
    def run(self, name, node="a1", npus=0, annotations=None, labels=None, **spec):
        body = pod(name, {NPU: str(npus)}, nodeName=node, **{"restartPolicy": "Never"} | spec)
        body["metadata"] |= {"annotations": annotations, "labels": labels}
        self.site.core.create_namespaced_pod("default", body)

    def pod(self, name):
        listed = self.site.core.list_namespaced_pod("default").items
        return next((pod for pod in listed if pod.metadata.name == name), None)

    def reaches(self, name, phase="Running"):
        return wait_for(lambda: (pod := self.pod(name)).status.phase == phase and pod)

    def told(self, name, reason):
        return wait_for(lambda: dict(self.site.events(name)).get(reason))

    def table(self):
        """The columns READY, STATUS and RESTARTS of `kubectl get pods`."""
        lines = self.cluster.kubectl("get", "pods", "-ndefault", "--no-headers").splitlines()
        return {line.split()[0]: " ".join(line.split()[1:4]) for line in lines}

    def shows(self, **rows):
        wait_for(lambda: self.table() == rows, what=self.table)


@pytest.fixture
def nodes(module_site, monkeypatch):
    """Without Volcano's CRDs, which the kubelets must do without."""
    monkeypatch.setattr(rescheduling, "EVICTION_DELAY", 0.0)
    monkeypatch.setattr(kubelets, "_SHORTEST_CYCLE", 0.0)
    with Nodes(module_site) as nodes:
        nodes.rack("0", "a1 a2")
        nodes.run_kubelets()
        yield nodes
    module_site.core.delete_collection_namespaced_pod("default", grace_period_seconds=0)
    module_site.delete_nodes()


def test_pods_run_finish_after_their_time_and_end_when_deleted(nodes):
    helpers = [{"name": "first", "image": "x"}]
    helpers += [{"name": "sidecar", "image": "x", "restartPolicy": "Always"}]
    nodes.run("lasting", initContainers=helpers)
    nodes.run("long", annotations={RUN_TIME: "1h"})
    nodes.run("short", annotations={RUN_TIME: "200ms"}, restartPolicy="OnFailure")
    nodes.run("failing", annotations={RUN_TIME: "0s", EXIT_CODE: "7"})
    nodes.run("foreign", node="not-simulated")
    rest = {"long": "1/1 Running 0", "short": "0/1 Completed 0", "failing": "0/1 Error 0"}
    nodes.shows(lasting="2/2 Running 0", foreign="0/1 Pending 0", **rest)
    assert nodes.pod("failing").status.container_statuses[0].state.terminated.exit_code == 7
    assert nodes.pod("lasting").status.pod_ip != nodes.pod("long").status.pod_ip
    nodes.cluster.kubectl("delete", "-ndefault", "pod/lasting", "--timeout=20s")
    assert nodes.table() == rest | {"foreign": "0/1 Pending 0"}


def test_a_bad_annotation_or_a_policy_that_restarts_gets_an_event(nodes):
    nodes.run("time", annotations={RUN_TIME: "soon"})
    nodes.run("code", annotations={RUN_TIME: "0s", EXIT_CODE: "256"})
    nodes.run("always", annotations={RUN_TIME: "0s"}, restartPolicy="Always")
    assert f"{RUN_TIME}: 'soon' is not a duration" in nodes.told("time", "InvalidAnnotation")
    assert "'256' is not a number from 0 to 255" in nodes.told("code", "InvalidAnnotation")
    assert "Set it to Never" in nodes.told("always", "WillRestart")
    wait_for(lambda: nodes.pod("always").status.container_statuses[0].restart_count)
    assert {nodes.pod(name).status.phase for name in ("time", "code", "always")} == {"Running"}


def test_pods_get_healthy_chips_that_no_other_pod_holds(nodes):
    nodes.break_npus("a1", 1)
    nodes.site.hardware.fabric.servers["a1"].npus[0].fault = "network"
    nodes.run("one", npus=3)
    nodes.run("two", npus=3)
    held = {nodes.reaches(name).metadata.annotations[CHIPS] for name in ("one", "two")}
    assert held == {devices.chip_names([2, 3, 4]), devices.chip_names([5, 6, 7])}
    nodes.run("too-late", npus=2)
    assert (
        "a1 has 1 that are healthy and free" in nodes.reaches("too-late", "Failed").status.message
    )
    nodes.cluster.kubectl("annotate", "-ndefault", "pods", "one", "two", f"{RUN_TIME}=0s")
    for name in ("one", "two"):
        nodes.reaches(name, "Succeeded")
    nodes.run("next", npus=7)
    assert nodes.reaches("next").metadata.annotations[CHIPS] == devices.chip_names(
        [0, *range(2, 8)]
    )


def test_pods_hang_on_a_lost_node_and_are_dealt_with_when_it_returns(nodes):
    nodes.run("deleted")
    nodes.run("never")
    nodes.run("always", restartPolicy="Always")
    running = dict.fromkeys(("deleted", "never", "always"), "1/1 Running 0")
    nodes.shows(**running)
    nodes.set_power("a1", on=False)
    nodes.run("new")
    nodes.site.core.delete_namespaced_pod("deleted", "default")
    # This takes as long as a1 would need for both.
    nodes.run("clock", node="a2")
    nodes.reaches("clock")
    nodes.cluster.kubectl("delete", "-ndefault", "pod/clock")
    assert nodes.table() == running | {"deleted": "1/1 Terminating 0", "new": "0/1 Pending 0"}
    nodes.set_power("a1", on=True)
    nodes.shows(never="0/1 Unknown 0", always="1/1 Running 1", new="1/1 Running 0")
    assert nodes.pod("never").status.phase == "Failed"
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    nodes.site.core.patch_namespaced_pod_status("new", "default", unready)
    nodes.cluster.kubectl("wait", "-ndefault", "pod/new", "--for=condition=Ready")


def test_only_a_labelled_pod_on_the_failed_npu_is_evicted(nodes):
    labels = {"fault-scheduling": "grace"}
    for name, own in (("hit", labels), ("beside", labels), ("unlabelled", None)):
        nodes.run(name, npus=2, labels=own)
        nodes.reaches(name)
    nodes.break_npus("a1", 1, 4)
    assert "NPU 1 of a1 is faulty" in nodes.told("hit", "Evict")
    assert "fault-scheduling=grace" in nodes.told("unlabelled", "HardwareFault")
    nodes.shows(beside="1/1 Running 0", unlabelled="1/1 Running 0")


def test_a_labelled_pod_on_a_lost_node_is_forced_out_after_the_grace_time(nodes):
    nodes.run("graceful", npus=2, labels={"fault-scheduling": "grace"})
    nodes.run("forced", npus=2, labels={"fault-scheduling": "force"})
    nodes.shows(graceful="1/1 Running 0", forced="1/1 Running 0")
    nodes.set_power("a1", on=False)
    nodes.shows(graceful="1/1 Terminating 0")
    nodes.put(devices.grace_configmap(2))
    nodes.shows()

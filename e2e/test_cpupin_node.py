"""The chart's archive on a real kubelet, with a made-up machine. The tests run in order."""

import json
import re
from pathlib import Path

import pytest
import yaml
from lxml import etree

from e2e.pinning import GUEST_CRD, create, wait_for_webhook
from e2e.shell import VERSION, Operator
from superpod.cpupin.cpulist import parse_list
from testing.cpupin import wire
from testing.cpupin.machines import EXAMPLES, FIXTURES, Machine, kunpeng, samples, unpack
from testing.cpupin.objects import CORES, guest, launcher, policy_wheel
from testing.processes import SUPERPOD, wait_for

pytestmark = pytest.mark.own_kubelet
IMAGE = f"localhost/superpod:{VERSION}"
ARCHIVE = "ubs-k8s.cpupin.chart.${VERSION}.aarch64.tgz"
PLUGIN = "ds/superpod-cpupin-plugin"
KUBELET = Path("/var/lib/kubelet")


class Node:
    def __init__(self, cluster, folder):
        self.cluster, self.sh, self.machine = cluster, Operator(cluster), Machine(folder / "sys")
        self.sysfs = self.machine.root

    def upgrade(self, sysfs=None, values="policy=pack"):
        self.sysfs = sysfs or self.machine.root
        values += f",plugin.sysfs={self.sysfs},webhook.replicas=1"
        self.sh(f"helm upgrade --install cpupin {ARCHIVE} -n kube-system --set {values}")
        self.sh.rolled_out(PLUGIN, "deploy/superpod-cpupin-webhook")

    def offers(self, count, resource=CORES):
        def allocatable():
            return self.cluster.get("node", *self.cluster.real_nodes)["status"]["allocatable"]

        wait_for(lambda: allocatable().get(resource) == str(count), what=allocatable)

    def plan(self, cores, taken, policy="pack"):
        flags = [f"--cores={cores}", f"--taken={','.join(taken)}", f"--policy={policy}"]
        return self.cluster.run(
            *SUPERPOD, "cpupin", "plan", f"--sysfs={self.sysfs}", *flags
        ).stdout.strip()

    def start(self, name, cores=None, **amounts):
        """Its status, once it runs or has failed."""
        container = {"name": "main", "image": IMAGE, "command": ["sleep", "1h"]}
        container["resources"] = {"limits": amounts | ({CORES: cores} if cores else {})}
        spec = {"containers": [container], "terminationGracePeriodSeconds": 1}
        self.cluster.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        )
        return self.leaves(name, "Pending")

    def pod(self, name):
        return self.cluster.get("pod", name, "-ndefault")

    def leaves(self, name, phase):
        wait_for(lambda: self.pod(name)["status"]["phase"] != phase, 120, lambda: self.pod(name))
        return self.pod(name)["status"]

    def cpus(self, name):
        return self.sh(f"kubectl exec -ndefault {name} -- printenv PINNED_CPUS").strip()


@pytest.fixture(scope="module")
def installed(module_site):
    node = Node(module_site.cluster, module_site.folder)
    module_site.install_crds(json.dumps(GUEST_CRD))
    node.sh(
        "gunzip -c ubs-k8s.matrixagent.image.${VERSION}.aarch64.tgz | ctr -n k8s.io images import -"
    )
    try:
        node.upgrade()
        yield node
    finally:
        node.sh.uninstall_all()


@pytest.fixture
def node(installed):
    yield installed
    installed.sh("kubectl delete pods --all -ndefault --grace-period=1")


def test_the_pods_are_confined_and_the_example_pod_runs(node):
    for workload in (PLUGIN, "deploy/superpod-cpupin-webhook"):
        status = node.sh(f"kubectl exec {workload} -- cat /proc/1/status /proc/1/mounts")
        print(workload, re.search(r"VmHWM.*", status)[0])
        assert re.search(r"CapEff:\s+0{16}\n(.*\n)*NoNewPrivs:\s+1\nSeccomp:\s+2", status)
        assert re.search(r"^overlay / overlay ro,", status, re.MULTILINE)
        assert ("serviceaccount" in status) == (workload != PLUGIN)
    node.offers(8)
    example = yaml.safe_load((EXAMPLES / "pod.yaml").read_text())
    example["spec"]["containers"][0]["image"] = IMAGE
    node.cluster.apply(example)
    wait_for(lambda: node.pod("pinned-cpus")["status"]["phase"] == "Succeeded")
    assert node.sh("kubectl logs -ndefault pinned-cpus") == "0,8,1,9\n"


def test_a_launcher_pod_gets_its_allocation_in_the_sidecar(node):
    wait_for_webhook(node.cluster)
    pod = launcher(create(node.cluster, guest(cores=2, threads=2)), IMAGE)
    compute, hook = pod["spec"]["containers"]
    compute["command"] = [
        "sh",
        "-c",
        "until [ -e /var/run/kubevirt-hooks/end ]; do sleep 0.2; done",
    ]
    # The sidecar has to see the same machine as the plugin.
    hook["env"] = [{"name": "SYSFS", "value": "/machine"}]
    hook["volumeMounts"].append({"name": "machine", "mountPath": "/machine"})
    pod["spec"]["volumes"].append({"name": "machine", "hostPath": {"path": str(node.sysfs)}})
    metadata = create(node.cluster, pod)["metadata"]
    volume = (
        KUBELET / "pods" / metadata["uid"] / "volumes/kubernetes.io~empty-dir/hook-sidecar-sockets"
    )
    (socket,) = wait_for(
        lambda: list(volume.glob("*/*.sock")), what=lambda: node.pod(metadata["name"])
    )
    (short := Path("/run/hook.sock")).symlink_to(socket)

    callbacks = "/kubevirt.hooks.v1alpha3.Callbacks"
    (xml,) = wire.call(
        short, f"{callbacks}/OnDefineDomain", (1, (FIXTURES / "domain.xml").read_bytes())
    )[1]
    assert etree.fromstring(xml).xpath("cputune/vcpupin/@cpuset") == ["0", "8", "1", "9"]
    wire.call(short, f"{callbacks}/Shutdown")
    (volume / "end").touch()
    wait_for(lambda: node.pod(metadata["name"])["status"]["phase"] == "Succeeded")


def test_a_crashed_launcher_gives_its_cores_back_and_keeps_its_logs(node):
    wait_for_webhook(node.cluster)
    pod = launcher(create(node.cluster, guest("crashing", cores=8)), IMAGE)
    pod["spec"]["containers"][0]["command"] = ["sh", "-c", "echo last words; exit 1"]
    pod["spec"]["terminationGracePeriodSeconds"] = 1
    name = create(node.cluster, pod)["metadata"]["name"]
    wait_for(lambda: node.pod(name)["status"]["phase"] == "Failed", 120, lambda: node.pod(name))
    assert node.pod(name)["status"]["reason"] == "DeadlineExceeded"
    assert node.sh(f"kubectl logs -ndefault {name} -c compute") == "last words\n"
    assert node.start("next", 8)["phase"] == "Running"


@pytest.mark.parametrize(
    "dump", [None, *samples("cpu-sysfs/kunpeng*.json")], ids=lambda p: p and p.stem
)
def test_best_effort_pods_take_every_core_also_across_restarts(node, tmp_path, dump):
    unit = 4 if dump else 1
    node.upgrade(unpack(dump, tmp_path) if dump else kunpeng(tmp_path).root)
    node.offers(32 * unit)
    held = {}

    def start(name, cores):
        expected = node.plan(cores, held.values())
        status = node.start(name, cores)
        assert (status["phase"], status["qosClass"]) == ("Running", "BestEffort"), status
        held[name] = node.cpus(name)
        assert held[name] == expected

    def registrations():
        return node.sh(f"kubectl logs {PLUGIN} || true").count("INFO registered")

    for name, cores in (("a", 3), ("b", 8), ("c", 4)):
        start(name, cores * unit)
    before = registrations()
    node.cluster.restart_kubelet()
    wait_for(lambda: registrations() > before)
    node.offers(32 * unit)
    start("d", 11 * unit)
    node.sh("kubectl delete pod -ndefault a")
    del held["a"]
    node.sh(f"kubectl rollout restart {PLUGIN}")
    node.sh.rolled_out(PLUGIN)
    node.offers(32 * unit)
    start("e", 2 * unit)
    start("f", 7 * unit)
    assert sorted(parse_list(",".join(held.values()))) == list(range(32 * unit))
    assert {name: node.cpus(name) for name in held} == held
    page = f"kubectl exec {PLUGIN} -- curl -s localhost:9106/metrics"
    counts = re.compile(r"allocated_cores\{.*\} (\d+)")
    wait_for(lambda: counts.findall(node.sh(page)) == [str(8 * unit)] * 4)


def test_single_numa_fails_a_pod_that_would_straddle_and_any_qos_class_works(node):
    node.upgrade(values="policy=single-numa")
    node.offers(8)
    status = node.start("wide", 5)
    assert (status["phase"], status["reason"]) == ("Failed", "UnexpectedAdmissionError")
    assert "5 cores would straddle NUMA nodes" in status["message"]
    assert node.start("sure", 3, cpu="100m", memory="32Mi")["qosClass"] == "Guaranteed"
    assert node.start("bursting", 2, memory="32Mi")["qosClass"] == "Burstable"
    assert (node.cpus("sure"), node.cpus("bursting")) == ("0,8,1,9,2,10", "4,12,5,13")
    node.machine.set_offline(15)
    node.offers(7)
    node.machine.set_offline()
    node.offers(8)


def test_a_custom_policy_and_then_one_resource_for_each_socket(node, tmp_path):
    wheel = policy_wheel(tmp_path / "own.whl")
    node.sh(f"kubectl create configmap cpu-policy -n kube-system --from-file=policy.whl={wheel}")
    node.upgrade(values="policy=spare-cpu0,policyConfigMap=cpu-policy")
    node.offers(8)
    node.start("old", 2)
    assert node.cpus("old") == "1,9,2,10"
    node.upgrade(values="perSocket=true")
    node.offers(2, f"{CORES}-socket-0")
    node.offers(4, f"{CORES}-socket-1")
    status = node.start("new", **{f"{CORES}-socket-0": 2, f"{CORES}-socket-1": 1})
    assert status["phase"] == "Running", status
    variables = node.sh("kubectl exec -ndefault new -- printenv PINNED_CPUS_SOCKET_{0,1}")
    assert variables.split() == ["0,8,3,11", "4,12"]
    node.sh("kubectl delete pod -ndefault old")
    node.offers(4, f"{CORES}-socket-0")
    node.sh("kubectl delete configmap cpu-policy -n kube-system")


def test_the_plugin_leaves_when_the_cpu_manager_is_turned_on(node):
    def restart(**settings):
        node.cluster.processes["kubelet"].stop()
        (KUBELET / "cpu_manager_state").unlink()
        node.cluster.start_kubelet(**settings)

    def log():
        return node.sh(f"kubectl logs {PLUGIN} || true")

    restart(cpuManagerPolicy="static", kubeReserved={"cpu": "100m"})
    try:
        wait_for(lambda: "CPU Manager has the policy 'static'" in log(), 120, log)
    finally:
        restart()
    wait_for(lambda: "INFO registered" in log(), 120, log)

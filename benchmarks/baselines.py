"""What the controller is measured beside: kubectl, kopf and Volcano's label discovery."""

import json
import os
import sys
from pathlib import Path

from benchmarks.usage import Usage, median_of, so_far, until_idle, usage_of
from superpod.api.names import SUPERPOD_LABEL
from superpod.api.resources import HYPERNODES, MATRIXMETRICS, NODES, SUPERPODS
from testing.processes import Process, wait_for
from testing.volcano import volcano_program

_DISCOVERED = "-lvolcano.sh/network-topology-source=label"


def admin_kubeconfig(site, port):
    user = json.loads(site.cluster.kubeconfig.read_text())["users"][0]["user"]
    return site.cluster.write_kubeconfig(site.folder / "baseline.kubeconfig", user, port)


def _raw(site, port, path):
    kubeconfig = admin_kubeconfig(site, port)
    return [site.cluster.assets / "kubectl", f"--kubeconfig={kubeconfig}", "get", "--raw", path]


def floor_of_lists(site, port):
    """The CPU seconds and the peak megabytes of fetching the four lists without decoding them."""
    paths = (resource.path() for resource in (NODES, MATRIXMETRICS, SUPERPODS, HYPERNODES))
    usages = [usage_of(_raw(site, port, path), {"HOME": str(site.folder)}) for path in paths]
    assert not any(used.status for used in usages)
    return Usage(sum(used.cpu for used in usages), max(used.megabytes for used in usages))


def start_floor_of_events(site, port):
    return Process(
        _raw(site, port, f"{MATRIXMETRICS.path()}?watch=true"), site.folder / "floor.log"
    )


def start_kopf(site, port, nodes, superpods):
    """Returns once its caches are full."""
    hypernodes = len(site.all("hypernodes"))
    operator = Path(__file__).with_name("kopf_operator.py")
    kopf = Process(
        [sys.executable, "-m", "kopf", "run", "--standalone", "-A", "--quiet", operator],
        site.folder / "kopf.log",
        KUBECONFIG=str(admin_kubeconfig(site, port)),
        EXPECTED=f"{nodes} {nodes} {superpods} {hypernodes}",
    )
    site.daemons.append(kopf)
    wait_for(lambda: "caches are full" in kopf.log or kopf.popen.poll() is not None, within=900)
    assert kopf.popen.returncode is None, kopf.log[-2000:]
    return kopf


def volcano_restart(site, superpods):
    """Let it make its HyperNodes. Returns the CPU and peak memory of the starts after that."""
    if not os.environ.get("VOLCANO_BIN"):
        return None
    tiers = [{"nodeLabel": SUPERPOD_LABEL}, {"nodeLabel": "kubernetes.io/hostname"}]
    source = {"source": "label", "enabled": True, "config": {"networkTopologyTypes": {"ub": tiers}}}
    configuration = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "volcano-controller-configmap"},
        "data": {"volcano-controller.conf": json.dumps({"networkTopologyDiscovery": [source]})},
    }
    site.cluster.apply(configuration)
    command = [volcano_program("vc-controller-manager"), f"--kubeconfig={site.cluster.kubeconfig}"]
    command += ["--leader-elect=false", "--controllers=hyperNode-controller"]

    def converged(manager):
        until_idle(manager, period=3)
        # On a busy machine it can make two HyperNodes for one SuperPod.
        return len(site.kubectl("get", "hypernodes", _DISCOVERED, "-oname").split()) >= superpods

    def start():
        manager = Process(command, site.folder / "volcano.log", KUBE_POD_NAMESPACE="default")
        try:
            wait_for(lambda: converged(manager), within=600, what=lambda: manager.log[-2000:])
            return so_far(manager)
        finally:
            manager.stop()

    start()
    used = median_of(start)
    site.kubectl("delete", "--raw", f"{HYPERNODES.path()}?labelSelector={_DISCOVERED[2:]}")
    return used

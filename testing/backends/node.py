"""The `node` backend: the `local` control plane, and a real kubelet with containerd."""

import json
import os
from pathlib import Path

import trustme

from testing.backends.base import UnavailableError, require_programs
from testing.backends.images import PAUSE
from testing.backends.isolate import ADDRESS, HOST_NAME, MARK
from testing.backends.local import LocalCluster
from testing.processes import Process

_PODS = "10.200.0.0/24"
_CONTAINERD = f"""\
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "/run/cni.d"}}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "cni0",
            "isGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": _PODS, "routes": [{"dst": "10.96.0.0/24"}]},
        },
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ],
}
_SIGNALS = ("memory.available", "nodefs.available", "imagefs.available")
# The limits and scores keep it from asking for CAP_SYS_RESOURCE.
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": ADDRESS,
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupDriver": "cgroupfs",
    "failCgroupV1": False,
    "failSwapOn": False,
    "protectKernelDefaults": True,
    "makeIPTablesUtilChains": False,
    "enforceNodeAllocatable": [],
    "evictionHard": dict.fromkeys([*_SIGNALS, "nodefs.inodesFree", "imagefs.inodesFree"], "0%"),
    "imageGCHighThresholdPercent": 100,
    "oomScoreAdj": 0,
    "maxOpenFiles": 20000,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
}


class NodeCluster(LocalCluster):
    host = ADDRESS
    real_nodes = (HOST_NAME,)
    ubse_folder = Path("/run/ubse")
    needed = (*LocalCluster.needed, "kube-controller-manager", "kube-scheduler", "kubelet")

    def __init__(self, folder):
        if not MARK.exists():
            raise UnavailableError("the node backend runs under `nox -s e2e -- --backend node`")
        require_programs("containerd", "ctr", "runc", "iptables")
        super().__init__(folder)
        self.processes = {}
        token = self.servers.add_user(f"system:node:{HOST_NAME}", "system:nodes")
        self.write_kubeconfig(folder / "kubelet.kubeconfig", {"token": token})
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "clients.crt")
        client = authority.issue_cert(
            ADDRESS, common_name="api", organization_name="system:masters"
        )
        client.private_key_and_cert_chain_pem.write_to_path(folder / "client.pem")
        self.servers.apiserver_flags |= {
            "authorization-mode": "Node,RBAC",
            "endpoint-reconciler-type": "lease",
            "enable-admission-plugins": "NodeRestriction",
            "kubelet-client-certificate": folder / "client.pem",
            "kubelet-client-key": folder / "client.pem",
            "kubelet-preferred-address-types": "InternalIP",
        }

    def start(self):
        Path("/run/cni.d").mkdir()
        Path("/run/cni.d/pods.conflist").write_text(json.dumps(_NETWORK))
        Path("/run/containerd.toml").write_text(_CONTAINERD)
        self._start("containerd", "--config=/run/containerd.toml")
        super().start()
        self.run("ctr", "-n", "k8s.io", "images", "import", os.environ["PAUSE_IMAGE"])
        self.servers.start_scheduler_and_controllers()
        self.start_kubelet()
        self._start(
            self.assets / "kube-proxy",
            *(
                f"--kubeconfig={self.kubeconfig}",
                "--proxy-mode=iptables",
                f"--cluster-cidr={_PODS}",
                "--oom-score-adj=0",
            ),
            # Zeros leave the machine's conntrack settings alone.
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
            "--iptables-localhost-nodeports=false",
        )
        self.wait_for_real_node(lambda: self.processes["kubelet"].log[-3000:])

    def start_kubelet(self, **settings):
        trust = {"authentication": {"x509": {"clientCAFile": str(self.folder / "clients.crt")}}}
        Path("/run/kubelet.json").write_text(json.dumps(_KUBELET | trust | settings))
        self._start(
            self.assets / "kubelet",
            "--config=/run/kubelet.json",
            f"--kubeconfig={self.folder / 'kubelet.kubeconfig'}",
            f"--node-ip={ADDRESS}",
        )

    def restart_kubelet(self):
        self.processes["kubelet"].stop()
        self.start_kubelet()

    def stop(self):
        """Containers end with the namespaces."""
        for process in reversed(self.processes.values()):
            process.stop()
        super().stop()

    def _start(self, program, *args):
        name = Path(program).name
        self.processes[name] = Process([program, *args], self.folder / f"{name}.log")

"""The `kind` backend: one node in Docker, through pytest-kind."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

import yaml

from testing.backends.base import Cluster, UnavailableError, require_programs

# The tests' own Nodes have no kubelet to keep them ready. They must get no pod range either, or
# the network plugin would try to add routes to them.
_PATIENCE = """\
kind: ClusterConfiguration
controllerManager:
  extraArgs:
    node-monitor-grace-period: 1h
    node-startup-grace-period: 1h
    allocate-node-cidrs: "false"
"""


class KindCluster(Cluster):
    def __init__(self, folder):
        require_programs("docker", "kind", "kubectl", "helm")
        if subprocess.run(["docker", "info"], capture_output=True).returncode:
            raise UnavailableError("no Docker engine answers")
        from pytest_kind.cluster import KindCluster

        super().__init__(folder)
        name = f"superpod-e2e-{os.getpid()}"
        self.real_nodes = (f"{name}-control-plane",)
        self.ca_file = folder / "ca.crt"
        # pytest's own folders can be too long for a socket.
        self.ubse_folder = Path(tempfile.mkdtemp())
        self.ubse_folder.chmod(0o755)
        self._kind = KindCluster(
            name,
            self.kubeconfig,
            image=os.environ.get("KIND_IMAGE"),
            kind_path=Path(shutil.which("kind")),
            kubectl_path=Path(shutil.which("kubectl")),
        )
        ctr = self.programs / "ctr"
        ctr.write_text(f'#!/bin/sh\nexec docker exec -i {self.real_nodes[0]} ctr "$@"\n')
        ctr.chmod(0o755)

    def start(self):
        node = {
            "role": "control-plane",
            "extraMounts": [{"hostPath": str(self.ubse_folder), "containerPath": "/run/ubse"}],
            "kubeadmConfigPatches": [_PATIENCE],
        }
        config = {"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4", "nodes": [node]}
        (self.folder / "kind.json").write_text(json.dumps(config))
        self._kind.create(self.folder / "kind.json")
        cluster = yaml.safe_load(self.kubeconfig.read_text())["clusters"][0]["cluster"]
        self.ca_file.write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
        server = urllib.parse.urlsplit(cluster["server"])
        self.host, self.port = server.hostname, server.port
        self.kubectl("config", "set-context", "--current", "--namespace=kube-system")
        pod_range = json.dumps({"spec": {"podCIDR": "10.244.0.0/24"}})
        self.kubectl("patch", "node", self.real_nodes[0], "-p", pod_range)
        self.kubectl("wait", "node", "--all", "--for=condition=Ready", "--timeout=4m")
        # Otherwise each of the tests' Nodes gets pods that never start.
        for name in ("kindnet", "kube-proxy"):
            selector = {"nodeSelector": {"kubernetes.io/hostname": self.real_nodes[0]}}
            patch = json.dumps({"spec": {"template": {"spec": selector}}})
            self.kubectl("patch", "daemonset", name, "-p", patch)
            self.kubectl("rollout", "status", "daemonset", name)
        addresses = self.get("node", self.real_nodes[0])["status"]["addresses"]
        self.node_address = next(a["address"] for a in addresses if a["type"] == "InternalIP")

    def restart_kubelet(self):
        self.run("docker", "exec", self.real_nodes[0], "systemctl", "restart", "kubelet")

    def stop(self):
        self._kind.delete()
        shutil.rmtree(self.ubse_folder, ignore_errors=True)

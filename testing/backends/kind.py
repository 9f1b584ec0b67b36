"""The `kind` backend: one node in Docker, through pytest-kind."""

import base64
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

import yaml

from simulator.sandbox.servers import NODE_GRACE_PERIODS
from testing.backends.base import Cluster, UnavailableError, require_programs

# The tests' own Nodes must get no pod range, or the network plugin would add routes to them. For
# kubeadm's v1beta4, kind turns this map into a list, but only in a patch that names no apiVersion.
_KUBEADM_PATCH = {
    "kind": "ClusterConfiguration",
    "controllerManager": {"extraArgs": NODE_GRACE_PERIODS | {"allocate-node-cidrs": "false"}},
}


class KindCluster(Cluster):
    shares_loopback = False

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
        # Commands run without the variables by which Docker finds its engine.
        kept = [f"{k}={v}" for k, v in os.environ.items() if k.startswith(("DOCKER_", "HOME"))]
        in_node = shlex.join(["env", *kept, "docker", "exec", "-i", *self.real_nodes])
        ctr = self.programs / "ctr"
        ctr.write_text(f'#!/bin/sh\nexec {in_node} ctr "$@"\n')
        ctr.chmod(0o755)

    def start(self):
        node = {
            "role": "control-plane",
            "extraMounts": [{"hostPath": str(self.ubse_folder), "containerPath": "/run/ubse"}],
            "kubeadmConfigPatches": [json.dumps(_KUBEADM_PATCH)],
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
        self._confine_addons()
        self.wait_for_real_node()

    def _confine_addons(self):
        """Leave only what the backend `node` has too: a pod network and kube-proxy."""
        # A default class would keep a claim from the volume that a test has made for it.
        self.kubectl("delete", "storageclasses", "--all")
        self.kubectl("delete", "deployments", "--all", "--all-namespaces", "--cascade=foreground")
        # Otherwise each of the tests' Nodes gets pods that never start.
        selector = {"nodeSelector": {"kubernetes.io/hostname": self.real_nodes[0]}}
        patch = json.dumps({"spec": {"template": {"spec": selector}}})
        for name in ("kindnet", "kube-proxy"):
            self.kubectl("patch", "daemonset", name, "-p", patch)
            self.kubectl("rollout", "status", "daemonset", name)

    def stop(self):
        try:
            self._kind.delete()
        finally:
            shutil.rmtree(self.ubse_folder, ignore_errors=True)

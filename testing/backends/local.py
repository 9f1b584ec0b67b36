"""The `local` backend: the sandbox's etcd and kube-apiserver, with an audit log."""

import json
import os
from pathlib import Path

from simulator.sandbox.servers import Servers
from testing.backends.base import Cluster, UnavailableError, require_programs
from testing.processes import clean_environment, wait_for

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class LocalCluster(Cluster):
    host = "127.0.0.1"
    needed = ("etcd", "kube-apiserver", "kubectl")

    def __init__(self, folder):
        super().__init__(folder)
        self.assets = Path(os.environ.get("KUBEBUILDER_ASSETS", "")).absolute()
        if not all((self.assets / program).exists() for program in self.needed):
            programs = ", ".join(self.needed)
            raise UnavailableError(f"KUBEBUILDER_ASSETS must name a folder with {programs}")
        require_programs("helm")
        (self.programs / "kubectl").symlink_to(self.assets / "kubectl")
        self.servers = Servers(
            self.assets, folder, folder, clean_environment(folder), host=self.host
        )
        self.kubeconfig = self.servers.kubeconfig
        self.port, self.ca_file = self.servers.port, self.servers.ca_file
        self.audit_log = folder / "audit.log"
        (folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        self.servers.apiserver_flags |= {
            "audit-policy-file": "audit.json",
            "audit-log-path": self.audit_log,
        }

    @property
    def apiserver(self):
        return self.servers.children["kube-apiserver"]

    def start(self):
        self.servers.start_etcd()
        self.start_apiserver()
        # A controller manager would make it.
        self.kubectl("create", "serviceaccount", "default", "-ndefault")

    def save_etcd(self, snapshot):
        if not (self.assets / "etcdctl").exists():
            raise UnavailableError("KUBEBUILDER_ASSETS must name a folder with etcdctl")
        self.servers.save_etcd(snapshot)

    def restore_etcd(self, snapshot, *, stop_apiserver=True):
        """Kubernetes' manual says to stop the API server, which not everybody does."""
        if stop_apiserver:
            self.apiserver.stop()
        self.servers.restore_etcd(snapshot)
        if stop_apiserver:
            self.start_apiserver()
        wait_for(lambda: self.kubectl("get", "--raw", "/api/v1/nodes", check=False))

    def start_apiserver(self):
        self.servers.start_apiserver()
        wait_for(self.servers.is_ready, within=120, what=lambda: self.apiserver.log[-3000:])

    def stop(self):
        self.servers.close()

    def requests(self):
        """What service accounts have asked so far, by the server's own record."""
        lines = self.audit_log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

"""The `local` backend: etcd and kube-apiserver on loopback."""

import json
import os
import secrets
import shutil
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from testing.backends.base import Cluster, UnavailableError, require_programs
from testing.processes import Process, free_port, wait_for

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class LocalCluster(Cluster):
    host = "127.0.0.1"
    needed = ("etcd", "kube-apiserver", "kubectl")
    apiserver_flags = ("--authorization-mode=RBAC", "--endpoint-reconciler-type=none")

    def __init__(self, folder):
        super().__init__(folder)
        self.assets = Path(os.environ.get("KUBEBUILDER_ASSETS", "")).absolute()
        if not all((self.assets / program).exists() for program in self.needed):
            programs = ", ".join(self.needed)
            raise UnavailableError(f"KUBEBUILDER_ASSETS must name a folder with {programs}")
        require_programs("helm")
        (self.programs / "kubectl").symlink_to(self.assets / "kubectl")
        self.port = free_port()
        self.ca_file = folder / "apiserver.crt"
        self.audit_log = folder / "audit.log"
        self.etcd = self.apiserver = None
        (folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (folder / "accounts.key").write_bytes(key)
        self.add_user("admin", "system:masters", self.kubeconfig)

    def add_user(self, name, group, kubeconfig):
        """Before the start."""
        token = secrets.token_hex()
        with (self.folder / "tokens.csv").open("a") as tokens:
            tokens.write(f'{token},{name},{name},"{group}"\n')
        return self.write_kubeconfig(kubeconfig, {"token": token})

    def start(self):
        self.etcd_url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._member = [
            f"--data-dir={self.folder / 'etcd'}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        self._etcd_command = [
            self.assets / "etcd",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            *self._member,
        ]
        self._start_etcd()
        self.start_apiserver()
        # A controller manager would make it.
        self.kubectl("create", "serviceaccount", "default", "-ndefault")

    def _start_etcd(self):
        log = self.folder / "etcd.log"
        self.etcd = Process(self._etcd_command, log, ETCD_UNSUPPORTED_ARCH="arm64")

    def save_etcd(self, snapshot):
        if not (self.assets / "etcdctl").exists():
            raise UnavailableError("KUBEBUILDER_ASSETS must name a folder with etcdctl")
        self.run(
            self.assets / "etcdctl", f"--endpoints={self.etcd_url}", "snapshot", "save", snapshot
        )

    def restore_etcd(self, snapshot, *, stop_apiserver=True):
        """Kubernetes' manual says to stop the API server, which not everybody does."""
        if stop_apiserver:
            self.apiserver.stop()
        self.etcd.stop()
        shutil.rmtree(self.folder / "etcd")
        # The command moved to etcdutl in etcd 3.5.
        tool = next(p for name in ("etcdutl", "etcdctl") if (p := self.assets / name).exists())
        self.run(tool, "snapshot", "restore", snapshot, *self._member)
        self._start_etcd()
        if stop_apiserver:
            self.start_apiserver()
        wait_for(lambda: self.kubectl("get", "--raw", "/api/v1/nodes", check=False))

    def start_apiserver(self):
        command = [
            self.assets / "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={self.host}",
            f"--advertise-address={self.host}",
            f"--secure-port={self.port}",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--shutdown-watch-termination-grace-period=2s",
            f"--audit-policy-file={self.folder / 'audit.json'}",
            f"--audit-log-path={self.audit_log}",
            *self.apiserver_flags,
        ]
        self.apiserver = Process(command, self.folder / "apiserver.log")
        wait_for(
            lambda: self.kubectl("get", "--raw", "/readyz", check=False) == "ok",
            within=120,
            what=lambda: self.etcd.log[-1000:] + self.apiserver.log[-3000:],
        )

    def stop(self):
        for process in filter(None, (self.apiserver, self.etcd)):
            process.stop()

    def requests(self):
        """What service accounts have asked so far, by the server's own record."""
        lines = self.audit_log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

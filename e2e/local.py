"""The `local` backend: etcd and kube-apiserver on loopback."""

import json
import secrets
import subprocess

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.processes import Process, clean_environment, free_port, wait_for

PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class LocalCluster:
    def __init__(self, assets, folder):
        self.assets, self.folder = assets, folder
        self.port = free_port()
        self.audit_log = folder / "audit.log"
        self.etcd = self.apiserver = None
        token = secrets.token_hex()
        (folder / "tokens.csv").write_text(f'{token},admin,admin,"system:masters"\n')
        (folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (folder / "accounts.key").write_bytes(key)
        self.kubeconfig = self.write_kubeconfig(folder / "admin.kubeconfig", {"token": token})

    def write_kubeconfig(self, path, user, port=None):
        cluster = {
            "server": f"https://127.0.0.1:{port or self.port}",
            "certificate-authority": str(self.folder / "apiserver.crt"),
        }
        context = {"cluster": "local", "user": "user", "namespace": "kube-system"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": context}],
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "user", "user": user}],
        }
        path.write_text(json.dumps(config))
        return path

    def start(self):
        self.etcd_url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        command = [
            self.assets / "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        self.etcd = Process(command, self.folder / "etcd.log")
        self.start_apiserver()

    def start_apiserver(self):
        command = [
            self.assets / "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.folder}",
            "--authorization-mode=RBAC",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--shutdown-watch-termination-grace-period=2s",
            f"--audit-policy-file={self.folder / 'audit.json'}",
            f"--audit-log-path={self.audit_log}",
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

    def kubectl(self, *args, stdin=None, check=True):
        result = subprocess.run(
            [self.assets / "kubectl", "--kubeconfig", self.kubeconfig, *args],
            input=stdin,
            env=clean_environment(self.folder),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout

    def requests(self):
        """What service accounts have asked so far, by the server's own record."""
        lines = self.audit_log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

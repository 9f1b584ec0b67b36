"""Runs etcd and the servers of Kubernetes and Volcano, as children of this process.

The backends `local` and `node` of the end-to-end tests are built on this too.
"""

import json
import secrets
import shutil
import socket
import ssl
import subprocess
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from simulator.sandbox.child import Child
from simulator.sandbox.errors import SandboxError

# etcd checks no credentials, so it listens only on sockets in the private folder. It wants their
# names to look like addresses.
_ETCD, _ETCD_PEER = "unix://localhost:1", "unix://localhost:2"
_ETCD_MEMBER = (
    "--data-dir=etcd",
    f"--initial-advertise-peer-urls={_ETCD_PEER}",
    f"--initial-cluster=default={_ETCD_PEER}",
)
# Simulated Nodes say for themselves when they are lost. A machine that has been asleep must not
# lose them all.
NODE_GRACE_PERIODS = {"node-monitor-grace-period": "8760h", "node-startup-grace-period": "8760h"}
_VOLCANO_CONTROLLERS = (
    "job-controller,queue-controller,pg-controller,hyperNode-controller,gc-controller"
)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def write_kubeconfig(
    path: Path, server: str, ca_file: Path, user: Mapping[str, object], namespace: str
) -> Path:
    """Write a kubeconfig that only this user can read. It appears whole or not at all."""
    context = {"cluster": "local", "user": "user", "namespace": namespace}
    cluster = {"server": server, "certificate-authority": str(ca_file)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "contexts": [{"name": "local", "context": context}],
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "user", "user": user}],
    }
    partial = path.with_name(f".{path.name}.partial")
    partial.touch(0o600)
    partial.write_text(json.dumps(config))
    return partial.replace(path)


class Servers:
    """Each `start_` method returns at once. `is_ready` tells when the API server can be used."""

    def __init__(
        self,
        programs: Path,
        folder: Path,
        logs: Path,
        environment: Mapping[str, str],
        *,
        host: str = "127.0.0.1",
        detached: bool = False,
    ) -> None:
        """`folder` gets etcd's data and the credentials, and is made private."""
        folder.chmod(0o700)
        self.programs, self.folder, self.host, self.port = programs, folder, host, free_port()
        self.url = f"https://{host}:{self.port}"
        self.ca_file = folder / "apiserver.crt"
        self.children: dict[str, Child] = {}
        self.apiserver_flags: dict[str, object] = {
            "authorization-mode": "RBAC",
            "endpoint-reconciler-type": "none",
        }
        self._logs = logs
        self._environment = {**environment, "ETCD_UNSUPPORTED_ARCH": "arm64"}
        self._detached = detached
        self._commands: dict[str, Sequence[object]] = {}
        self._account_key = folder / "accounts.key"
        self._account_key.touch(0o600)
        self._account_key.write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        self._admin = self.add_user("admin", "system:masters")
        self.kubeconfig = self.write_admin_kubeconfig(folder / "admin.kubeconfig", "kube-system")

    def add_user(self, name: str, group: str) -> str:
        """Return the token of a new user. The API server must not have started yet."""
        token, path = secrets.token_hex(), self.folder / "tokens.csv"
        path.touch(0o600)
        with path.open("a") as tokens:
            tokens.write(f'{token},{name},{name},"{group}"\n')
        return token

    def write_admin_kubeconfig(self, path: Path, namespace: str) -> Path:
        return write_kubeconfig(path, self.url, self.ca_file, {"token": self._admin}, namespace)

    def start_etcd(self) -> None:
        urls = [f"--{what}-client-urls={_ETCD}" for what in ("listen", "advertise")]
        self._start_program("etcd", *urls, f"--listen-peer-urls={_ETCD_PEER}", *_ETCD_MEMBER)

    def start_apiserver(self) -> None:
        self._start_program(
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            f"--bind-address={self.host}",
            f"--advertise-address={self.host}",
            f"--secure-port={self.port}",
            f"--cert-dir={self.folder}",
            "--token-auth-file=tokens.csv",
            f"--service-account-key-file={self._account_key.name}",
            f"--service-account-signing-key-file={self._account_key.name}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--shutdown-watch-termination-grace-period=2s",
            *(f"--{flag}={value}" for flag, value in self.apiserver_flags.items()),
        )

    def start_scheduler_and_controllers(self) -> None:
        alone = (f"--kubeconfig={self.kubeconfig.name}", "--leader-elect=false", "--secure-port=0")
        self._start_program("kube-scheduler", *alone)
        self._start_program(
            "kube-controller-manager",
            *alone,
            f"--root-ca-file={self.ca_file}",
            f"--service-account-private-key-file={self._account_key}",
            "--flex-volume-plugin-dir=volume-plugins",
            *(f"--{flag}={value}" for flag, value in NODE_GRACE_PERIODS.items()),
        )

    def start_volcano(self, programs: Path, configuration: Path) -> None:
        for name, flags in volcano_flags(self.kubeconfig, configuration).items():
            self.start(name, [programs / name, *flags])

    def start(self, name: str, command: Sequence[object] | None = None) -> Child:
        """Start a child that is ended with the others. Without a command, it has its last one."""
        command = self._commands[name] = command or self._commands[name]
        # Volcano's programs each open a socket in that folder, which is under /tmp by default.
        environment = self._environment | {"DEBUG_SOCKET_DIR": "."}
        try:
            self.children[name] = Child(
                command,
                self._logs / f"{name}.log",
                environment,
                folder=self.folder,
                detached=self._detached,
            )
        except OSError as error:
            raise SandboxError(f"cannot run {command[0]}: {error.strerror}") from None
        return self.children[name]

    def is_ready(self) -> bool:
        self.check()
        request = urllib.request.Request(
            f"{self.url}/readyz", headers={"Authorization": f"Bearer {self._admin}"}
        )
        try:
            tls = urllib.request.HTTPSHandler(
                context=ssl.create_default_context(cafile=self.ca_file)
            )
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
            opener.open(request, timeout=2).close()
        except OSError:
            return False
        return True

    def check(self) -> None:
        """Raise `SandboxError` if a child has ended by itself."""
        for name, child in list(self.children.items()):
            if child.failed:
                last = "".join(child.log.strip().splitlines()[-1:])[-300:]
                status = child.popen.returncode
                raise SandboxError(
                    f"{name} ended with status {status}; see {child.log_path}: {last}"
                )

    def save_etcd(self, snapshot: Path) -> None:
        self._run_tool("etcdctl", f"--endpoints={_ETCD}", "snapshot", "save", snapshot)

    def restore_etcd(self, snapshot: Path) -> None:
        """Start etcd afresh from the snapshot."""
        self.children["etcd"].stop()
        shutil.rmtree(self.folder / "etcd")
        # The command moved to etcdutl in etcd 3.5.
        tool = "etcdutl" if (self.programs / "etcdutl").exists() else "etcdctl"
        self._run_tool(tool, "snapshot", "restore", snapshot, *_ETCD_MEMBER)
        self.start_etcd()

    def close(self) -> None:
        for child in reversed(self.children.values()):
            child.kill()

    def _start_program(self, name: str, *flags: str) -> None:
        self.start(name, [self.programs / name, *flags])

    def _run_tool(self, name: str, *arguments: object) -> None:
        command = [str(part) for part in (self.programs / name, *arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=self._environment, capture_output=True, text=True
        )
        if done.returncode:
            raise SandboxError(f"{name} failed: {done.stderr.strip()[-300:]}")


def volcano_flags(kubeconfig: Path, configuration: Path) -> dict[str, list[str]]:
    """Give the flags of each of Volcano's programs, with which it listens on no port."""
    alone = [f"--kubeconfig={kubeconfig}", "--leader-elect=false"]
    return {
        "vc-controller-manager": [*alone, f"--controllers={_VOLCANO_CONTROLLERS}"],
        "vc-scheduler": [*alone, f"--scheduler-conf={configuration}"],
    }

"""Giving kubectl and our client the same files and environment, and comparing what each does."""

import base64
import contextlib
import json
import os
import ssl
import subprocess
from pathlib import Path
from unittest import mock

import click
import trustme

from e2e.kubectl.peers import ApiServer, Peer
from superpod.cli.oneshot import with_cluster
from superpod.runtime.errors import UsageError
from testing.backends.base import UnavailableError
from testing.processes import clean_environment

# Go never sends a loopback address through a proxy of the environment. It does send 0.0.0.0 and
# ::, which Linux connects to loopback, and a name with this label, which is too long to look up.
UNRESOLVED = "x" * 64
NAMES = ("127.0.0.1", "::1", "localhost", "0.0.0.0", "::")
CA, OTHER_CA = trustme.CA(), trustme.CA()


def kubectl_path():
    path = Path(os.environ.get("KUBEBUILDER_ASSETS", ""), "kubectl").absolute()
    if not os.access(path, os.X_OK):
        raise UnavailableError("KUBEBUILDER_ASSETS must name a folder with kubectl")
    return path


def encoded(pem):
    return base64.b64encode(pem if isinstance(pem, bytes) else pem.bytes()).decode()


def serving(certificate=None):
    """A server's side of TLS. It asks for a client certificate, as an API server does."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("DEFAULT:@SECLEVEL=1")
    (certificate or CA.issue_cert(*NAMES)).configure_cert(context)
    CA.configure_trust(context)
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


class Pair(contextlib.ExitStack):
    """Tests change `cluster`, `user`, `files` and `variables`, and then ask for a verdict."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.peers, self.answers = folder, [], []
        self.path = folder / "kube/config"
        self.files = {"kube/ca.crt": CA.cert_pem.bytes(), "no-roots/none": b""}
        self.variables = {"KUBECONFIG": str(self.path)}
        self.variables |= dict.fromkeys(("SSL_CERT_FILE", "SSL_CERT_DIR"), str(folder / "no-roots"))
        self.cluster = {"certificate-authority": "ca.crt"}
        self.user = {"token": "secret"}
        self.context = None
        self.serve(serving())

    def start(self, handler, tls=None, host="127.0.0.1", **settings):
        self.peers.append(Peer(handler, tls, host, **settings))
        self.callback(self.peers[-1].close)
        return self.peers[-1]

    def serve(self, tls, host="127.0.0.1", name=None):
        """Starts the API server. The kubeconfig calls it `name`."""
        self.api = self.start(ApiServer, tls, host)
        name = name or host
        self.address = f"[{name}]:{self.api.port}" if ":" in name else f"{name}:{self.api.port}"
        self.cluster["server"] = f"{'https' if tls else 'http'}://{self.address}"

    def config(self):
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": self.cluster}],
            "users": [{"name": "u", "user": self.user}],
        }

    def prepare(self):
        """Undoes what a client has done. Returns the environment."""
        for name, content in ({"kube/config": json.dumps(self.config())} | self.files).items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            path.chmod(0o700)
        for peer in self.peers:
            peer.seen.clear()
        self.api.answers = list(self.answers)
        return clean_environment(self.folder, **self.variables)

    def kubectl(self):
        """Its complaint or None, and what each peer saw."""
        command = [kubectl_path(), "version", *["--context", self.context] * bool(self.context)]
        done = subprocess.run(
            command, env=self.prepare(), input="", capture_output=True, text=True, timeout=60
        )
        return done.stderr if done.returncode else None, self._seen()

    def ours(self):
        """The same, by the way that every one-shot command takes."""
        with mock.patch.dict(os.environ, self.prepare(), clear=True):
            try:
                kubeconfig = os.environ.get("KUBECONFIG")
                with_cluster(kubeconfig, self.context, lambda api: api.read("/version"))
            except (UsageError, click.ClickException) as error:
                return str(error), self._seen()
        return None, self._seen()

    def both_work(self):
        """Every peer sees the same from both. Returns the API server's last request."""
        reference = self.kubectl()
        assert reference[0] is None, reference
        assert (ours := self.ours()) == reference, f"{ours}, but kubectl: {reference}"
        return self.api.seen[-1]

    def both_fail(self, cause):
        (complaint, reference), (ours, seen) = self.kubectl(), self.ours()
        assert complaint is not None, "kubectl worked"
        assert cause in (ours or ""), ours
        assert "secret" not in ours.replace(str(self.folder), ""), ours
        assert seen == reference, f"{seen}, but kubectl: {reference}"

    def _seen(self):
        return [list(peer.seen) for peer in self.peers]

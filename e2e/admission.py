"""examples/admission.yaml on a cluster, with controllers that run as processes."""

import base64
import contextlib
import json
import socket
import ssl

import yaml

from simulator.sandbox.servers import free_port
from testing.admission import BOTH, TIER_1, constraints, group
from testing.processes import wait_for
from testing.volcano import EXAMPLES

CONFIGURATION = "mutatingwebhookconfiguration/kube-matrix-controller"
SECRET = "secret/kube-matrix-controller-certificate"
_ADDRESS = "127.0.0.1:8443"


class Registration(contextlib.ExitStack):
    def __init__(self, site):
        super().__init__()
        self.site, self.cluster = site, site.cluster
        self.port = free_port()
        """The API server calls this one."""
        self._manifest = (EXAMPLES / "admission.yaml").read_text()
        # The example's account of the exporter has the name of the chart's, which other tests use.
        objects = yaml.safe_load_all((EXAMPLES / "rbac.yaml").read_text())
        accounts = yaml.safe_dump_all(o for o in objects if "controller" in o["metadata"]["name"])
        self.cluster.kubectl("apply", "-f-", stdin=accounts)
        self.callback(self.cluster.kubectl, "delete", "-f-", stdin=accounts)
        self.callback(
            self.cluster.kubectl, "delete", "--ignore-not-found", "-f-", stdin=self._manifest
        )
        token = self.cluster.kubectl("create", "token", "superpod-controller")
        self.kubeconfig = self.cluster.write_kubeconfig(site.folder / "example", {"token": token})

    def apply(self):
        manifest = self._manifest.replace(_ADDRESS, f"127.0.0.1:{self.port}")
        self.cluster.kubectl("apply", "-f-", stdin=manifest)

    def start(self, *flags, port=None):
        """Start a controller under the example's account."""
        port = port or self.port
        flags = f"--kubeconfig={self.kubeconfig}", f"--webhook-listen=127.0.0.1:{port}", *flags
        replica = self.site.start("controller", *flags, admin=True)
        replica.port = port
        self.callback(replica.stop)
        return replica

    def route_to(self, port):
        patch = [
            {"op": "add", "path": f"/webhooks/{number}/clientConfig/url", "value": url}
            for number, url in enumerate(
                f"https://127.0.0.1:{port}/{p}" for p in ("mutate", "warn")
            )
        ]
        self.cluster.kubectl("patch", CONFIGURATION, "--type=json", "-p", json.dumps(patch))

    def create(self, obj, *, dry_run=True):
        """Return the admitted object, the warnings that kubectl prints, and its error."""
        command = "kubectl", f"--kubeconfig={self.cluster.kubeconfig}", "create", "-ndefault"
        flags = "-ojson", "-f-", f"--dry-run={'server' if dry_run else 'none'}"
        result = self.cluster.run(*command, *flags, stdin=json.dumps(obj), check=False)
        lines = result.stderr.splitlines()
        warnings = [
            line.removeprefix("Warning: ") for line in lines if line.startswith("Warning: ")
        ]
        error = "\n".join(line for line in lines if not line.startswith("Warning: "))
        return json.loads(result.stdout or "{}"), warnings, error

    def repairs(self):
        return constraints(self.create(group(BOTH))[0]) == [TIER_1]

    def wait_until_it_repairs(self):
        wait_for(self.repairs, what=lambda: self.create(group(BOTH)))

    def stored(self):
        return base64.b64decode(self.cluster.get(SECRET)["data"]["tls.crt"]).decode()

    def served(self, replica):
        """Return its certificate, which the caBundle of both entries must trust."""
        entries = self.cluster.get(CONFIGURATION)["webhooks"]
        (bundle,) = {entry["clientConfig"]["caBundle"] for entry in entries}
        context = ssl.create_default_context(cadata=base64.b64decode(bundle).decode())
        with (
            socket.create_connection(("127.0.0.1", replica.port), timeout=20) as plain,
            context.wrap_socket(plain, server_hostname="127.0.0.1") as secure,
        ):
            return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True))

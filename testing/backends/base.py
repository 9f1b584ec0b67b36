"""What the three backends share."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from simulator.sandbox.servers import write_kubeconfig
from testing.processes import clean_environment, wait_for

ROOT = Path(__file__).parents[2]
CHARTS = {
    "matrixagent": ROOT / "charts/matrixagent",
    "matrixcontroller": ROOT / "charts/matrixcontroller",
    "superpod-exporter": ROOT / "charts/superpodexporter",
}
ALL_CHARTS = CHARTS | {"superpod-elastic": ROOT / "charts/elastic"}
_ACCESS_KINDS = ("ServiceAccount", "Role", "RoleBinding", "AdmissionPolicy", "PolicyBinding")


class UnavailableError(Exception):
    """This machine lacks something that the backend or a test needs."""


def require_programs(*names):
    if missing := [name for name in names if not shutil.which(name)]:
        raise UnavailableError(f"not on PATH: {', '.join(missing)}")


class Cluster:
    """A backend sets `kubeconfig`, `host`, `port` and `ca_file`, and has `start` and `stop`."""

    real_nodes = ()
    shares_loopback = True
    """The API server can call a webhook that a test runs on 127.0.0.1."""

    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "admin.kubeconfig"
        self.programs = folder / "bin"
        """Comes first on the PATH of commands."""
        self.programs.mkdir()
        self._has_accounts = False

    def write_kubeconfig(self, path, user, port=None):
        server = f"https://{self.host}:{port or self.port}"
        return write_kubeconfig(path, server, self.ca_file, user, "kube-system")

    def run(self, *command, stdin=None, check=True, cwd=None, **variables):
        environment = clean_environment(self.folder, KUBECONFIG=str(self.kubeconfig), **variables)
        environment["PATH"] = f"{self.programs}:{environment['PATH']}:{Path(sys.executable).parent}"
        result = subprocess.run(
            list(map(str, command)),
            input=stdin,
            env=environment,
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=280,
        )
        assert result.returncode == 0 or not check, f"{command}: {result.stdout}{result.stderr}"
        return result

    def kubectl(self, *args, **options):
        return self.run("kubectl", "--kubeconfig", self.kubeconfig, *args, **options).stdout

    def helm(self, *args, **options):
        return self.run("helm", "--kubeconfig", self.kubeconfig, *args, **options).stdout

    def get(self, *args):
        """An object, or the items of a list."""
        found = json.loads(self.kubectl("get", *args, "-ojson"))
        return found.get("items", found)

    def apply(self, *objects, namespace="default"):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "-n", namespace, "-f-", stdin=listed)

    def wait_for_real_node(self, what=None):
        """Until pods can run on it. Sets `node_address`."""

        def ready():
            nodes, accounts = self.get("nodes"), self.get("serviceaccounts", "-ndefault")
            return accounts and nodes and not nodes[0]["spec"].get("taints") and nodes[0]

        node = wait_for(ready, 240, what or (lambda: self.kubectl("describe", "nodes")))
        addresses = node["status"]["addresses"]
        self.node_address = next(a["address"] for a in addresses if a["type"] == "InternalIP")

    def objects_of_charts(self):
        """The kind and name of each object that a chart of ours has made."""
        kinds = "all,sa,pdb,secrets,roles,rolebindings,clusterroles,clusterrolebindings"
        kinds += ",mutatingwebhookconfigurations,validatingadmissionpolicies"
        kinds += ",validatingadmissionpolicybindings"
        return self.kubectl(
            "get", kinds, "-A", "-lapp.kubernetes.io/part-of=superpod", "-oname"
        ).split()

    def set_accounts(self, *, present):
        """The charts' service accounts, roles and policy, for daemons that run as processes."""
        if present != self._has_accounts:
            self.kubectl("create" if present else "delete", "-f-", stdin=self._accounts)
            self._has_accounts = present

    @functools.cached_property
    def _accounts(self):
        pages = [
            self.helm("template", name, chart, "-nkube-system", "--no-hooks")
            for name, chart in ALL_CHARTS.items()
        ]
        objects = [obj for page in pages for obj in yaml.safe_load_all(page) if obj]
        kept = [obj for obj in objects if obj["kind"].endswith(_ACCESS_KINDS)]
        return json.dumps({"apiVersion": "v1", "kind": "List", "items": kept})

"""One test's cluster: its objects as the official client sees them, and our daemons on it."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import kubernetes
import yaml
from prometheus_client.parser import text_string_to_metric_families

from simulator.cluster.apiserver.crds import crd
from simulator.cluster.nodes import node_object
from testing.processes import SUPERPOD, Process, wait_for
from testing.rig import members_of

HYPERNODE_CRD = "hypernodes.topology.volcano.sh"
_GROUPS = {
    "superpods": ("matrix.openfuyao.cn", "v1"),
    "matrixmetrics": ("matrix.openfuyao.cn", "v1"),
    "hypernodes": ("topology.volcano.sh", "v1alpha1"),
}
ACCOUNTS = {
    "agent": "kube-matrix-agent",
    "controller": "kube-matrix-controller",
    "exporter": "superpod-exporter",
    "elastic": "superpod-elastic",
}
_QUICK = {
    "agent": ["--interval=300ms", "--topology-interval=600ms", "--recheck-delay=1s"],
    "controller": ["--debounce=200ms", "--memory-interval=500ms"],
    "exporter": ["--numa-interval=500ms"],
    "elastic": ["--debounce=200ms", "--not-ready-delay=1s", "--scale-out-delay=2s"],
}


def hypernode_crds():
    """Those in the folders that VOLCANO_CRDS names, else our minimal ones. By name."""
    if not (folders := os.environ.get("VOLCANO_CRDS")):
        return {"minimal-old": crd("hypernodes", tier_name=False), "minimal": crd("hypernodes")}
    paths = [
        p for f in folders.split(os.pathsep) for p in sorted(Path(f).rglob("*hypernodes*.yaml"))
    ]
    assert paths, f"VOLCANO_CRDS={folders} holds no *hypernodes*.yaml"
    return {path.parent.name: yaml.safe_load(path.read_text()) for path in paths}


def stores_tier_name(hypernode_crd):
    schema = hypernode_crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return "tierName" in schema["properties"]["spec"]["properties"]


class Site:
    """Starts our daemons on one test's cluster, reads its objects, and cleans up afterwards."""

    def __init__(self, cluster, hardware, folder, quick=True):
        self.cluster, self.hardware, self.folder = cluster, hardware, folder
        self.program = SUPERPOD
        self._flags = _QUICK if quick else {}
        self.kubectl = cluster.kubectl
        client = kubernetes.config.new_client_from_config(str(cluster.kubeconfig))
        self.core = kubernetes.client.CoreV1Api(client)
        self.custom = kubernetes.client.CustomObjectsApi(client)
        self.daemons = []
        self._numbers = itertools.count()

    def close(self):
        """Every daemon that a test has not ended itself must still run, and end cleanly."""
        running = [daemon for daemon in self.daemons if daemon.popen.returncode is None]
        for daemon in running:
            daemon.popen.terminate()
        statuses = [daemon.stop() for daemon in running]
        self.delete_nodes()
        self.kubectl("delete", "crd", "--all")
        self.core.delete_collection_namespaced_event("default")
        for name in ("superpod-controller", "superpod-elastic"):
            self.kubectl("delete", "leases", "-A", f"--field-selector=metadata.name={name}")
        for daemon in self.daemons:
            print(f"--- {daemon.log_path.name}\n{daemon.log}")
        assert statuses == [0] * len(running)
        assert [d.log_path.name for d in self.daemons if "Traceback" in d.log] == []

    def delete_nodes(self):
        """All but the real ones."""
        others = ",".join(f"metadata.name!={name}" for name in self.cluster.real_nodes)
        self.core.delete_collection_node(field_selector=others)

    def install_our_crds(self):
        self.install_crds(subprocess.check_output([*SUPERPOD, "crds"], text=True))

    def install_hypernode_crd(self, definition=None):
        self.install_crds(json.dumps(definition or list(hypernode_crds().values())[-1]))

    def install_crds(self, text):
        self.kubectl("apply", "--server-side", "--force-conflicts", "-f-", stdin=text)

        def established():
            states = [item["status"].get("conditions") or () for item in self.cluster.get("crd")]
            return all(
                {(c["type"], c["status"]) for c in s} >= {("Established", "True")} for s in states
            )

        wait_for(established)

    def add_domain(self, super_pod_id, nodes, label=None):
        for server in self.hardware.add_domain(super_pod_id, nodes.split()):
            self.core.create_node(node_object(server, label))

    def label(self, node, value):
        self.core.patch_node(node, {"metadata": {"labels": {"unifiedbus.com/superpod": value}}})

    def node_labels(self, node):
        return self.core.read_node(node).metadata.labels or {}

    def issue_token(self, command, node=None, secret=None):
        """Write it to its file. An agent's token names its node, as that of a pod does."""
        self.cluster.set_accounts(present=True)
        bound = {"kind": "Secret", "name": secret} if secret else {"kind": "Node", "name": node}
        spec = {"audiences": [], "boundObjectRef": bound | {"apiVersion": "v1"}}
        answer = self.core.create_namespaced_service_account_token(
            ACCOUNTS[command], "kube-system", {"spec": spec if bound["name"] else {}}
        )
        self.token_file(command, node).write_text(answer.status.token)
        return answer.status.token

    def token_file(self, command, node=None):
        return self.folder / f"{command}-{node or ''}.token"

    def start(self, command, *args, node=None, port=None, admin=False, **variables):
        """A daemon under its chart's service account, or as the administrator."""
        # An earlier token of a node is void if its Node has been created again.
        if not admin and (node or not self.token_file(command, node).exists()):
            self.issue_token(command, node)
        name = f"{command}-{node or ''}-{next(self._numbers)}"
        user = {"tokenFile": self.token_file(command, node).name}
        kubeconfig = self.cluster.write_kubeconfig(self.folder / f"{name}.kubeconfig", user, port)
        flags = [
            f"--kubeconfig={self.cluster.kubeconfig if admin else kubeconfig}",
            "--listen=127.0.0.1:0",
            *self._flags.get(command, ()),
            *args,
        ]
        if node:
            flags += [f"--node-name={node}", f"--ubse-socket={self.hardware.socket(node)}"]
        daemon = Process([*self.program, command, *flags], self.folder / f"{name}.log", **variables)
        self.daemons.append(daemon)
        return daemon

    def command(self, *args, kubeconfig=None):
        """`superpod`, run to its end as the administrator."""
        flag = f"--kubeconfig={kubeconfig or self.cluster.kubeconfig}"
        result = self.cluster.run(*SUPERPOD, *args, flag, check=False)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def all(self, plural):
        listed = self.custom.list_cluster_custom_object(*_GROUPS[plural], plural)
        return {item["metadata"]["name"]: item for item in listed["items"]}

    def layout(self):
        return {
            s["spec"]["superPodId"]: " ".join(n["name"] for n in s["spec"]["groups"][0]["nodes"])
            for s in self.all("superpods").values()
            if s.get("status", {}).get("nodeCount") == len(s["spec"]["groups"][0]["nodes"])
        }

    def hypernodes(self):
        listed = self.all("hypernodes")
        return {name.removeprefix("hn-t1-"): " ".join(members_of(h)) for name, h in listed.items()}

    def reaches(self, layout):
        wait_for(
            lambda: self.layout() == layout == self.hypernodes(),
            what=lambda: (self.layout(), self.hypernodes()),
        )

    def conditions(self, name):
        status = self.all("superpods").get(name, {}).get("status", {})
        return {c["type"]: c["reason"] for c in status.get("conditions", ())}

    def shows(self, name, **reasons):
        wait_for(
            lambda: self.conditions(name).items() >= reasons.items(),
            what=lambda: self.conditions(name),
        )

    def uids(self):
        objects = self.all("superpods") | self.all("hypernodes")
        return {name: obj["metadata"]["uid"] for name, obj in objects.items()}

    def events(self, name):
        """The reasons and messages about one object, oldest first."""
        about = f"involvedObject.name={name}"
        listed = self.core.list_event_for_all_namespaces(field_selector=about).items
        return [(event.reason, event.message) for event in listed]

    def requests(self, command, *verbs):
        """All but those for its Lease, which never end."""
        account = f"system:serviceaccount:kube-system:{ACCOUNTS[command]}"
        events = [e for e in self.cluster.requests() if "/leases" not in e["requestURI"]]
        return [e for e in events if e["user"]["username"] == account and e["verb"] in verbs]


def scrape(daemon, name):
    """The samples of one metric, as (labels, value)."""
    families = text_string_to_metric_families(daemon.get("/metrics")[1])
    return [(s.labels, s.value) for family in families for s in family.samples if s.name == name]


def values(daemon, name):
    return [value for _, value in scrape(daemon, name)]

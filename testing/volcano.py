"""An unmodified Volcano, and gangs for it to place on Nodes that have no kubelet."""

import base64
import contextlib
import itertools
import json
import os
from pathlib import Path

import trustme
import yaml

from simulator.cluster.apiserver.crds import crd
from simulator.cluster.nodes import node_object
from simulator.cluster.training.devices import configmap
from simulator.sandbox.servers import free_port, volcano_flags
from superpod.api.names import SCHEDULER_CONFIG
from testing.backends.base import ROOT, UnavailableError
from testing.processes import Process, wait_for

EXAMPLES = ROOT / "examples"
CONFIGURATION = (EXAMPLES / "volcano-scheduler.conf").read_text()
WITHOUT_PLUGIN = CONFIGURATION.replace("- {name: network-topology-aware}", "")
PODGROUPS = ("scheduling.volcano.sh", "v1beta1", "default", "podgroups")
_CRDS = ("jobs", "commands", "numatopologies", "podgroups", "queues", "hypernodes")
_ADMISSION = (
    ("MutatingWebhookConfiguration", "mutate", ["CREATE"]),
    ("ValidatingWebhookConfiguration", "validate", ["CREATE", "UPDATE"]),
)


def volcano_crds():
    """Of the last folder under VOLCANO_CRDS that has them all."""
    folders = [Path(f) for f in os.environ.get("VOLCANO_CRDS", "").split(os.pathsep) if f]
    jobs = sorted(path for folder in folders for path in folder.rglob("batch.volcano.sh_jobs.yaml"))
    if not jobs:
        raise UnavailableError("VOLCANO_CRDS must name a folder with Volcano's CRDs")
    return "\n---\n".join(next(jobs[-1].parent.glob(f"*_{n}.yaml")).read_text() for n in _CRDS)


def workload_crds():
    """Enough for PodGroups and Jobs to be stored: Volcano's own CRDs, or ones without a schema."""
    with contextlib.suppress(UnavailableError):
        return volcano_crds()
    return "\n---\n".join(json.dumps(crd(plural)) for plural in ("podgroups", "jobs"))


def volcano_program(name):
    program = Path(os.environ.get("VOLCANO_BIN", ""), name).absolute()
    if not program.exists():
        raise UnavailableError(f"VOLCANO_BIN must name a folder with {name}")
    return program


def scheduler_config(text):
    return configmap(*SCHEDULER_CONFIG.split("/"), {"volcano-scheduler.conf": text})


def example(name):
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))


def pod(name, requests, group=None, **spec):
    container = {"name": "worker", "image": "worker", "resources": {"limits": requests}}
    annotations = {"scheduling.k8s.io/group-name": group} if group else {}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"schedulerName": "volcano", "containers": [container], **spec},
    }


def podgroup(name, size, **spec):
    return {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "PodGroup",
        "metadata": {"name": name},
        "spec": {"minMember": size, "queue": "default", **spec},
    }


def add_node(site, name, label, taints=(), *, ready=True, **allocatable):
    """A Node with only these taints."""
    (server,) = site.hardware.add_domain(None, [name])
    node = node_object(server, label)
    node["metadata"]["labels"]["kubernetes.io/hostname"] = name
    node["status"]["allocatable"].update(allocatable)
    node["status"]["conditions"] = [{"type": "Ready", "status": str(ready)}]
    site.core.create_node(node)
    # The API server adds a not-ready taint.
    site.core.patch_node(name, [{"op": "add", "path": "/spec/taints", "value": list(taints)}])


def remove_workloads(site):
    site.kubectl("delete", "jobs.batch.volcano.sh,podgroups", "--all", "-ndefault", check=False)
    site.core.delete_collection_namespaced_pod("default", grace_period_seconds=0)


class Volcano(contextlib.ExitStack):
    """As processes beside the cluster."""

    def __init__(self, site):
        super().__init__()
        self.site, self.cluster = site, site.cluster
        self._scheduler = None
        self._serial = itertools.count()
        self._configuration = site.folder / "volcano/volcano-scheduler.conf"
        self._configuration.parent.mkdir()

    def start(self):
        volcano_program("vc-scheduler")
        self.site.install_crds(self.crds())
        self.callback(self._run("vc-controller-manager").stop)
        self.callback(lambda: self._scheduler and self._scheduler.stop())
        self.configure(CONFIGURATION)
        self.callback(self._cordon_real_nodes, False)
        self.callback(remove_workloads, self.site)
        wait_for(lambda: "Open" in self.cluster.kubectl("get", "queue/default", "-ojson", check=0))
        return self

    def crds(self):
        return volcano_crds()

    def configure(self, text):
        """Start the scheduler afresh with this configuration."""
        self._configuration.write_text(text)
        if self._scheduler:
            self._scheduler.stop()
        self._scheduler = self._run("vc-scheduler", "--schedule-period=200ms")
        self._cordon_real_nodes(True)

    def has_exited(self):
        """Whether the scheduler's process has ended by itself."""
        return self._scheduler.popen.poll() is not None

    def admit_jobs(self):
        """Also run Volcano's admission of Jobs, if its program is there and can be reached."""
        program = Path(os.environ.get("VOLCANO_BIN", ""), "vc-webhook-manager").absolute()
        if not (self.cluster.shares_loopback and program.exists()):
            return
        folder, authority, port = self.site.folder, trustme.CA(), free_port()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
            folder / "tls.pem"
        )
        url, bundle = f"https://127.0.0.1:{port}", base64.b64encode(authority.cert_pem.bytes())
        for kind, path, operations in _ADMISSION:
            rule = {"apiGroups": ["batch.volcano.sh"], "apiVersions": ["*"], "resources": ["jobs"]}
            webhook = {
                "name": f"{path}.jobs.example.org",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "NoneOnDryRun",
                "clientConfig": {"url": f"{url}/jobs/{path}", "caBundle": bundle.decode()},
                "rules": [rule | {"operations": operations}],
            }
            name, version = (
                f"volcano-admission-service-jobs-{path}",
                "admissionregistration.k8s.io/v1",
            )
            meta = {"apiVersion": version, "kind": kind, "metadata": {"name": name}}
            self.cluster.apply(meta | {"webhooks": [webhook]})
            self.callback(self.cluster.kubectl, "delete", kind, name)
        command = [program, f"--kubeconfig={self.cluster.kubeconfig}", f"--webhook-url={url}"]
        command += ["--listen-address=127.0.0.1", f"--port={port}", "--graceful-shutdown-time=0s"]
        command += [
            "--enabled-admission=/jobs/mutate,/jobs/validate",
            f"--ca-cert-file={folder}/ca.pem",
        ]
        command += [f"--tls-{what}-file={folder}/tls.pem" for what in ("cert", "private-key")]
        self.callback(Process(command, folder / "vc-webhook-manager.log").stop)
        trial = (
            "create",
            "--dry-run=server",
            "-ndefault",
            "-oyaml",
            "-f",
            EXAMPLES / "elastic-job.yaml",
        )
        wait_for(lambda: self.cluster.kubectl(*trial, check=False).count("minAvailable") == 2)

    def stop_scheduler(self):
        """Until the next `configure`."""
        self._scheduler.stop()

    def placement(self, prefix="worker"):
        """The node of each pod, or None."""
        pods = self.site.core.list_namespaced_pod("default").items
        return {
            p.metadata.name: p.spec.node_name for p in pods if p.metadata.name.startswith(prefix)
        }

    def placed(self, prefix="worker"):
        wait_for(lambda: all(self.placement(prefix).values()), what=self.describe)
        return self.placement(prefix)

    def describe(self):
        """What a test that waited in vain needs to show."""
        kinds = self.cluster.kubectl("get", "podgroups,hypernodes,nodes,pods", "-A", "-owide")
        reasons = self.cluster.kubectl("get", "podgroups", "-A", "-ojsonpath={..message}")
        return f"{kinds}\n{reasons}"

    def catch_up(self):
        """Until the scheduler has been through a whole cycle with all that exists now."""
        for _ in range(2):
            name = f"canary-{next(self._serial)}"
            canary = pod(name, {"cpu": "1m"}, name, tolerations=[{"operator": "Exists"}])
            canary["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "canary"}
            self.site.custom.create_namespaced_custom_object(*PODGROUPS, podgroup(name, 1))
            self.site.core.create_namespaced_pod("default", canary)
            self.placed(name)
            self.site.core.delete_namespaced_pod(name, "default", grace_period_seconds=0)
            self.site.custom.delete_namespaced_custom_object(*PODGROUPS, name)

    def clear(self):
        """Leave no workload, no Event of an earlier test, and only the Node for `catch_up`."""
        remove_workloads(self.site)
        self.site.delete_nodes()
        self.site.core.delete_collection_namespaced_event("default")
        add_node(self.site, "canary", None, [{"key": "canary", "effect": "NoSchedule"}], cpu="1")

    def _cordon_real_nodes(self, cordoned):
        for node in self.cluster.real_nodes:
            self.cluster.kubectl("cordon" if cordoned else "uncordon", node)

    def _run(self, name, *flags):
        usual, folder = (
            volcano_flags(self.cluster.kubeconfig, self._configuration),
            self.site.folder,
        )
        command = [volcano_program(name), *usual[name], *flags]
        return Process(command, folder / f"{name}.log", DEBUG_SOCKET_DIR=str(folder))

"""An unmodified Kueue on loopback, with its admission of Jobs."""

import base64
import contextlib
import json
import os
from pathlib import Path

import trustme

from simulator.sandbox.servers import free_port
from testing.backends.base import UnavailableError
from testing.processes import Process, wait_for

_KINDS = "workloads,localqueues,clusterqueues,resourceflavors,topologies"
# Kueue reads a certificate from a fixed folder under /etc, so it gets an /etc of its own.
_PRIVATE = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
_SCRIPT = 'mount -t overlay overlay -o "lowerdir=$1:/etc" /etc; shift; exec "$@"'


@contextlib.contextmanager
def running_kueue(site):
    program = Path(os.environ.get("KUEUE_BIN", ""), "kueue").absolute()
    crds = sorted(Path(os.environ.get("KUEUE_CRDS", "/nowhere")).glob("kueue.x-k8s.io_*.yaml"))
    if not (program.is_file() and crds):
        raise UnavailableError("KUEUE_BIN must name a folder with kueue, and KUEUE_CRDS its CRDs")
    site.install_crds("\n---\n".join(path.read_text() for path in crds))
    etc, authority, port = site.folder / "etc", trustme.CA(), free_port()
    (certificates := etc / "kueue/metrics/certs").mkdir(parents=True)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(certificates / "tls.crt")
    issued.private_key_pem.write_to_path(certificates / "tls.key")
    (settings := site.folder / "kueue.json").write_text(json.dumps(_settings(port, certificates)))
    command = [program, f"--kubeconfig={site.cluster.kubeconfig}", f"--config={settings}"]
    with contextlib.ExitStack() as stack:
        stack.callback(_remove_finalizers, site)
        kueue = Process([*_PRIVATE, _SCRIPT, "sh", etc, *command], site.folder / "kueue.log")
        stack.callback(kueue.kill)
        stack.callback(lambda: print(kueue.log[-5000:]))
        for kind, path in ("Mutating", "mutate"), ("Validating", "validate"):
            site.cluster.apply(_webhook(kind, f"https://127.0.0.1:{port}/{path}", authority))
            stack.callback(site.kubectl, "delete", f"{kind}WebhookConfiguration", "kueue")
        wait_for(lambda: _suspends_jobs(site), 120, lambda: kueue.log[-3000:])
        yield


def _settings(port, certificates):
    """With these it listens only for its webhook, on loopback."""
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": "kube-system",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(certificates)},
        "featureGates": {"VisibilityOnDemand": False},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["batch/job"]},
    }


def _webhook(kind, url, authority):
    bundle = base64.b64encode(authority.cert_pem.bytes()).decode()
    rule = {"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"]}
    webhook = {
        "name": "jobs.example.org",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"{url}-batch-v1-job", "caBundle": bundle},
        "rules": [rule | {"operations": ["CREATE"]}],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{kind}WebhookConfiguration",
        "metadata": {"name": "kueue"},
        "webhooks": [webhook],
    }


def _suspends_jobs(site):
    pod = {"restartPolicy": "Never", "containers": [{"name": "trial", "image": "trial"}]}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "trial", "labels": {"kueue.x-k8s.io/queue-name": "trial"}},
        "spec": {"template": {"spec": pod}},
    }
    trial = "create", "--dry-run=server", "-ndefault", "-oyaml", "-f-"
    return "suspend: true" in site.kubectl(*trial, stdin=json.dumps(job), check=False)


def _remove_finalizers(site):
    for name in site.kubectl("get", _KINDS, "-ndefault", "-oname").split():
        patch = '--patch={"metadata": {"finalizers": null}}'
        site.kubectl("patch", name, "-ndefault", "--type=merge", patch)

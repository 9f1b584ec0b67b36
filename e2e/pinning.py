"""What the CPU pinning tests share: stand-ins for KubeVirt's CRDs, and the chart's release."""

import base64
import contextlib
import json

import kubernetes

from simulator.sandbox.servers import free_port
from testing.backends.base import ROOT
from testing.cpupin.objects import guest
from testing.processes import SUPERPOD, Process, wait_for

CHART = ROOT / "charts/cpupin"
CONFIGURATION = "mutatingwebhookconfiguration/superpod-cpupin"
SECRET = "secret/superpod-cpupin-certificate"
HOST = "superpod-cpupin.kube-system.svc"
_SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


def _crd(kind):
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.kubevirt.io"},
        "spec": {
            "group": "kubevirt.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": _SCHEMA}],
        },
    }


GUEST_CRD, MIGRATION_CRD = _crd("VirtualMachineInstance"), _crd("VirtualMachineInstanceMigration")


def create(cluster, obj, *flags):
    """The stored object, or the server's complaint."""
    command = ["kubectl", "--kubeconfig", cluster.kubeconfig, "create", "-ndefault", "-ojson"]
    result = cluster.run(
        *command, "--validate=false", "-f-", *flags, stdin=json.dumps(obj), check=False
    )
    return result.stderr if result.returncode else json.loads(result.stdout)


def wait_for_webhook(cluster):
    def attempt():
        return str(create(cluster, guest("probe", label="maybe"), "--dry-run=server"))

    wait_for(lambda: "denied the request" in attempt(), what=attempt)


class Release(contextlib.ExitStack):
    """The chart on a cluster that runs no pods. Its webhook's replicas are processes."""

    def __init__(self, site):
        super().__init__()
        self.site, self.cluster = site, site.cluster
        self.kubeconfig = site.folder / "webhook.kubeconfig"
        """Of the webhook's service account."""
        self._admission = kubernetes.client.AdmissionregistrationV1Api(site.core.api_client)
        self.callback(self._uninstall)

    def upgrade(self, *flags, chart=CHART):
        self.cluster.helm("upgrade", "--install", "cpupin", chart, *flags)

    def start(self, replicas):
        """With the variables, Secrets and account that the Deployment gives them now."""
        pod = self.cluster.get("deploy/superpod-cpupin-webhook")["spec"]["template"]["spec"]
        for volume in pod.get("volumes", ()):
            secret = self.cluster.get("secret", volume["secret"]["secretName"])
            for name, content in secret["data"].items():
                (self.site.folder / name).write_bytes(base64.b64decode(content))
        listed = pod["containers"][0]["env"]
        variables = {e["name"]: e["value"].replace("/tls/", f"{self.site.folder}/") for e in listed}
        assert self.cluster.get("sa", pod["serviceAccountName"])["automountServiceAccountToken"]
        token = self.cluster.kubectl("create", "token", pod["serviceAccountName"])
        self.cluster.write_kubeconfig(self.kubeconfig, {"token": token})
        started = []
        for port in (free_port() for _ in range(replicas)):
            flags = [f"--kubeconfig={self.kubeconfig}", f"--webhook-listen=127.0.0.1:{port}"]
            command = [*SUPERPOD, "cpupin", "webhook", *flags, "--listen=127.0.0.1:0"]
            started.append(Process(command, self.site.folder / f"{port}.log", **variables))
            started[-1].port = port
            self.site.daemons.append(started[-1])
        return [replica.wait_until_ready() for replica in started]

    def route_to(self, replica):
        """The Service leads to loopback. Its name is still what TLS checks."""
        loopback = {"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}
        self.cluster.kubectl("patch", "service/superpod-cpupin", "-p", json.dumps(loopback))
        paths = [f"/webhooks/{n}/clientConfig/service/port" for n in range(len(self.bundles()))]
        patch = [{"op": "add", "path": path, "value": replica.port} for path in paths]
        self.cluster.kubectl("patch", CONFIGURATION, "--type=json", "-p", json.dumps(patch))

    def bundles(self):
        entries = self._admission.read_mutating_webhook_configuration("superpod-cpupin").webhooks
        return [base64.b64decode(entry.client_config.ca_bundle or "").decode() for entry in entries]

    def refusal(self, subject, operation):
        """Why the webhook's account may not make this change to a pod or its configuration."""
        client = kubernetes.config.new_client_from_config(str(self.kubeconfig))
        name, options = subject.partition("/")[2], {"body": [operation], "dry_run": "All"}
        try:
            if subject == CONFIGURATION:
                admission = kubernetes.client.AdmissionregistrationV1Api(client)
                admission.patch_mutating_webhook_configuration(name, **options)
            else:
                kubernetes.client.CoreV1Api(client).patch_namespaced_pod(name, "default", **options)
        except kubernetes.client.ApiException as error:
            return error.body
        return ""

    def _uninstall(self):
        self.cluster.helm("uninstall", "cpupin")
        kinds = "all,sa,pdb,secrets,roles,rolebindings,clusterroles,clusterrolebindings"
        kinds += ",mutatingwebhookconfigurations,validatingadmissionpolicies"
        kinds += ",validatingadmissionpolicybindings"
        assert self.cluster.get(kinds, "-A", "-lapp.kubernetes.io/name=cpupin") == []

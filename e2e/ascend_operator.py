"""An unmodified Ascend Operator or its stand-in, and Jobs of every kind on simulated nodes."""

import contextlib
import json
import os
from pathlib import Path

import psutil
import yaml
from kubernetes.client import ApiException

from e2e.training import Training
from simulator.cluster.training import jobs
from simulator.scenario.job_spec import JobSpec
from simulator.workloads.ascend_operator import run_ascend_operator
from simulator.workloads.crds import ascend_job_crd
from testing.backends.base import UnavailableError
from testing.processes import Process, wait_for
from testing.workloads import running

ASCEND_JOBS = ("mindxdl.gitee.com", "v1", "default", "ascendjobs")
_CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"


@contextlib.contextmanager
def real_operator(site):
    """It has no metrics, and its health check is off, so it listens on no port.

    No Job of a test may have a volume named ranktable, for which it would write under /user.
    """
    program = Path(os.environ.get("ASCEND_OPERATOR_BIN", ""), "ascend-operator").absolute()
    manifest = Path(os.environ.get("ASCEND_OPERATOR_CRD", ""))
    if not (program.is_file() and manifest.is_file()):
        raise UnavailableError(
            "ASCEND_OPERATOR_BIN must name a folder with ascend-operator,"
            " and ASCEND_OPERATOR_CRD a file with its CRD"
        )
    documents = filter(None, yaml.load_all(manifest.read_text(), yaml.CSafeLoader))
    (crd,) = (d for d in documents if d["kind"] == "CustomResourceDefinition")
    site.install_crds(json.dumps(crd))
    command = [program, f"--kubeconfig={site.cluster.kubeconfig}", "--enable-healthz=false"]
    command.append(f"--logFile={site.folder}/ascend-operator/run.log")
    operator = Process(command, site.folder / "ascend-operator.log")
    try:
        operator.logs("starting manager")
        sockets = psutil.Process(operator.popen.pid).net_connections()
        assert [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN] == []
        yield
    finally:
        operator.kill()
        print(operator.log[-5000:])


@contextlib.contextmanager
def stand_in_operator(site):
    site.install_crds(json.dumps(ascend_job_crd()))
    with running(site.cluster, run_ascend_operator):
        yield


class AnyTraining(Training):
    """Its Job is that of a scenario's entry."""

    def __init__(self, volcano, layout):
        super().__init__(volcano.site)
        self.callback(self.site.core.delete_collection_namespaced_event, "default")
        for label, nodes in layout.items():
            self.rack(label, nodes)
        self.site.reaches(layout)
        self.run_kubelets()

    def start(self, edit=lambda job: None, **spec):
        manifest = JobSpec(**{"name": "train", "replicas": 4} | spec).manifest()
        edit(manifest)
        self.cluster.apply(manifest)
        if jobs.is_ascend_job(manifest):
            self.callback(self._remove, manifest["metadata"]["name"])
        return manifest

    def _remove(self, name):
        """No garbage collector runs."""
        self.site.kubectl("delete", "-ndefault", "acjob", name, "--ignore-not-found")
        named = f"{jobs.ASCEND_NAME_LABEL}={name}"
        self.site.core.delete_collection_namespaced_service("default", label_selector=named)

    def job(self, name="train"):
        if job := super().job():
            return job
        with contextlib.suppress(ApiException):
            return self.site.custom.get_namespaced_custom_object(*ASCEND_JOBS, name)
        return None

    def pods(self, name="train"):
        """By their names without the Job's."""
        listed = self.site.core.list_namespaced_pod("default", _preload_content=False)
        return {
            pod["metadata"]["name"].removeprefix(f"{name}-"): pod
            for pod in json.loads(listed.data)["items"]
            if jobs.job_name_of(pod) == name
        }

    def nodes(self):
        return sorted(jobs.node_of(pod) for pod in self.pods().values() if jobs.npus_of(pod))

    def variable(self, variable):
        """Its values in the Job's pods."""
        return {environment(pod)[variable] for pod in self.pods().values()}

    def describe_npus(self):
        """Annotate the pods as the device plugin does, which the operator's rank table awaits."""
        for pod in filter(jobs.npus_of, self.pods().values()):
            node = int(jobs.node_of(pod)[1:])
            chips = sorted(jobs.chips_of(pod))
            devices = [{"device_id": str(n), "device_ip": f"192.0.2.{8 * node + n}"} for n in chips]
            text = json.dumps({"server_id": pod["status"]["hostIP"], "devices": devices})
            patch = {"metadata": {"annotations": {_CONFIGURATION: text}}}
            self.site.core.patch_namespaced_pod(pod["metadata"]["name"], "default", patch)

    def rank_table(self):
        stored = self.site.core.read_namespaced_config_map("rings-config-train", "default")
        return json.loads(stored.data["hccl.json"])

    def reaches(self, condition, name="train"):
        """Wait until that condition of the AscendJob holds."""
        wait_for(
            lambda: condition in jobs.conditions_of(self.job(name)),
            what=lambda: self.job(name).get("status"),
        )


def environment(pod):
    """A later variable overrides an earlier one. A reference stands for the field that it names."""
    return {
        v["name"]: v.get("value") or v.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
        for v in pod["spec"]["containers"][0].get("env", ())
    }

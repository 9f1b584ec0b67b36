"""Simulated NPU nodes, and the Job of examples/elastic-job.yaml on them."""

import contextlib

from simulator.cluster.nodes import NPU
from simulator.cluster.training import devices, jobs
from simulator.hardware.fabric import Npu
from testing.processes import Process, wait_for
from testing.volcano import add_node, example
from testing.workloads import kubelets

JOBS = ("batch.volcano.sh", "v1alpha1", "default", "jobs")
OWNED = "configmaps,secrets,services,networkpolicies,persistentvolumeclaims,serviceaccounts"
_CONTROLLERS = (
    "garbage-collector-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
)


class Training(contextlib.ExitStack):
    def __init__(self, site):
        super().__init__()
        self.site, self.cluster = site, site.cluster
        self.callback(site.kubectl, "delete", OWNED, "-A", "-le2e", "--wait=false")
        self.callback(site.kubectl, "delete", "elasticrecords", "--all", check=False)

    def rack(self, label, nodes):
        for node in nodes.split():
            add_node(self.site, node, label, **{NPU: "8"})
            self._fit_npus(node)

    def mesh(self, label, nodes):
        """Cabled to each other, and with agents."""
        self.site.add_domain(int(label), nodes, label)
        for node in nodes.split():
            self.site.core.patch_node(node, [{"op": "add", "path": "/spec/taints", "value": []}])
            self._fit_npus(node)
            self.callback(self.site.start("agent", node=node).stop)
        wait_for(
            lambda: self.site.conditions(f"superpod-{label}").get("FabricHealthy") == "Healthy", 180
        )

    def _fit_npus(self, node):
        self.site.hardware.fabric.servers[node].npus = [Npu() for _ in range(8)]
        self.site.core.patch_node(node, {"metadata": {"labels": {"nodeDEnable": "on"}}})
        npus = {"capacity": {NPU: "8"}, "allocatable": {NPU: "8"}}
        self.site.core.patch_node_status(node, {"status": npus})

    def put(self, configmap):
        namespace = configmap["metadata"]["namespace"]
        configmap["metadata"].setdefault("labels", {})["e2e"] = "true"
        self.cluster.kubectl("create", "namespace", namespace, check=False)
        self.cluster.apply(configmap, namespace=namespace)

    def break_npus(self, node, *chips):
        """As the device plugin and the kubelet show it."""
        for chip, npu in enumerate(self.site.hardware.fabric.servers[node].npus):
            npu.fault = "chip" if chip in chips else None
        self.site.core.patch_node_status(
            node, {"status": {"allocatable": {NPU: str(8 - len(chips))}}}
        )
        self.put(devices.device_info(node, chips))

    def submit(self, edit=lambda job: None):
        (job,) = example("elastic-job.yaml")
        edit(job)
        self.cluster.apply(job)
        return self.job()

    def own(self, kind):
        """An object of the core group, with the Job as its owner."""
        meta = jobs.owned_by(self.job(), "-extra") | {"labels": {"e2e": "true"}}
        self.cluster.apply({"apiVersion": "v1", "kind": kind, "metadata": meta})

    def owned(self):
        """The uids of each object's owners, for those named after the Job."""
        return {
            f"{obj['kind']}/{obj['metadata']['name']}": jobs.owners_of(obj)
            for obj in self.cluster.get(OWNED, "-ndefault")
            if obj["metadata"]["name"].startswith("train") and not jobs.is_deleted(obj)
        }

    def run_collector(self):
        """Kubernetes' own, with the controllers of volumes, where the cluster has none."""
        if not self.cluster.real_nodes:
            command = [self.cluster.assets / "kube-controller-manager", "--secure-port=0"]
            command += [f"--controllers={','.join(_CONTROLLERS)}", "--leader-elect=false"]
            command += [f"--kubeconfig={self.cluster.kubeconfig}"]
            self.callback(Process(command, self.site.folder / "collector.log").stop)
        gone = {"apiVersion": "v1", "kind": "Secret", "name": "gone", "uid": "gone"}
        meta = {"name": "train-garbage", "ownerReferences": [gone]}
        self.cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": meta})
        wait_for(lambda: "Secret/train-garbage" not in self.owned())

    def stopped(self):
        return wait_for(lambda: (job := self.job()) and jobs.phase_of(job).startswith("Abort"))

    def submit_with_pods(self):
        """On a1 to a4, where no Volcano would make them."""
        job = self.submit()
        pods = [
            jobs.pod_object(job, index) | {"apiVersion": "v1", "kind": "Pod"} for index in range(4)
        ]
        for index, pod in enumerate(pods):
            pod["spec"] = pod["spec"] | {"nodeName": f"a{index + 1}"}
        self.cluster.apply(*pods)

    def job(self):
        listed = self.site.custom.list_namespaced_custom_object(*JOBS)["items"]
        return listed[0] if listed else None

    def has_size(self, replicas, phase=None):
        def so():
            job = self.job()
            fits = job and not jobs.is_deleted(job) and jobs.size_of(job) == (replicas, 8)
            return fits and phase in (None, jobs.phase_of(job)) and job

        return wait_for(so, what=lambda: self.cluster.kubectl("get", "vcjob,pg,pods", "-ndefault"))

    def nodes(self):
        pods = self.site.core.list_namespaced_pod(
            "default", label_selector="volcano.sh/job-name"
        ).items
        return sorted(pod.spec.node_name or "" for pod in pods)

    def partitions(self):
        """The nodes of each."""
        found = {}
        for pod in self.cluster.get("pods", "-ndefault", f"-l{jobs.PARTITION}"):
            found.setdefault(jobs.partition_of(pod), []).append(jobs.node_of(pod))
        return sorted(map(sorted, found.values()))

    def says(self, reason):
        return wait_for(lambda: dict(self.site.events("train")).get(reason))

    def records(self):
        return self.cluster.get("elasticrecords")

    def run_kubelets(self):
        self.enter_context(kubelets(self.site))

    def set_power(self, node, *, on):
        self.site.hardware.set_power(node, on=on)

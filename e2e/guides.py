"""Running what the guides for other schedulers print, on Nodes that have no kubelet."""

import contextlib
import re
import shlex

import yaml

from simulator.cluster.nodes import NPU
from superpod.api.names import FAULT_TAINT, OUTPUT_LABEL
from testing.backends.base import ROOT
from testing.processes import Process, wait_for
from testing.volcano import add_node

_CHOICES = ("QUARANTINE", "HYPERNODE_ENABLED")


class Guide:
    def __init__(self, name):
        self._text = (ROOT / f"docs/guides/{name}.md").read_text()

    def block(self, language, phrase):
        """The one block of code that has this phrase."""
        blocks = re.findall(rf"```{language}\n(.*?)```", self._text, re.DOTALL)
        (found,) = [block for block in blocks if phrase in block]
        return found

    def run(self, site, phrase, **variables):
        script = self.block("sh", phrase)
        return site.cluster.run("bash", "-euo", "pipefail", "-c", script, **variables)

    def job(self, name, size):
        """The guide's Job, under another name and with another number of pods."""
        text = "".join(self.block("sh", "kind: Job").splitlines(keepends=True)[1:-1])
        job = yaml.safe_load(re.sub(r"\btrain\b", name, text))
        job["spec"] |= {"parallelism": size, "completions": size}
        return job

    def start_controller(self, site, *flags):
        """With the choices that the chart gives it after the guide's `helm upgrade`."""
        words = shlex.split(self.block("sh", "helm upgrade"))[2:]
        words.remove("--reuse-values")
        objects = yaml.safe_load_all(site.cluster.helm("template", *words, cwd=ROOT))
        (deployment,) = [obj for obj in objects if obj and obj["kind"] == "Deployment"]
        variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
        choices = {v["name"]: v["value"] for v in variables if v["name"] in _CHOICES}
        quick = "--quarantine-delay=1s", "--release-delay=1s"
        return site.start("controller", *quick, *flags, **choices)


def add_members(site, label, nodes, **labels):
    """Nodes with 8 NPUs each, in one mesh. They have no agents."""
    site.add_domain(int(label), nodes, label)
    for node in nodes.split():
        site.core.patch_node_status(node, {"status": {"allocatable": {NPU: "8"}}})
        own = {"kubernetes.io/hostname": node} | labels
        # The API server adds a not-ready taint, which a node controller would remove.
        site.core.patch_node(node, {"metadata": {"labels": own}, "spec": {"taints": None}})


def add_outsider(site):
    """A node with room, which is in no SuperPod."""
    add_node(site, "outsider", None, **{NPU: "64"})


def wait_until_labelled(site):
    def ids():
        return [node.metadata.labels for node in site.core.list_node().items]

    wait_for(lambda: all(n.get("unifiedbus.com/superpod") == n.get(OUTPUT_LABEL) for n in ids()))


def wait_until_quarantined(site, *names):
    def tainted():
        nodes = site.core.list_node().items
        return {n.metadata.name for n in nodes for t in n.spec.taints or () if t.key == FAULT_TAINT}

    wait_for(lambda: tainted() == set(names), within=120, what=tainted)


@contextlib.contextmanager
def running_jobs(site):
    """kube-scheduler and the Job controller. With these flags they listen on no port."""
    flags = [f"--kubeconfig={site.cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    programs = {"kube-scheduler": [], "kube-controller-manager": ["--controllers=job"]}
    with contextlib.ExitStack() as stack:
        for name, own in programs.items():
            command = [site.cluster.assets / name, *flags, *own]
            stack.callback(Process(command, site.folder / f"{name}.log").kill)
        stack.callback(remove_jobs, site)
        yield


def remove_jobs(site):
    def removed():
        site.core.delete_collection_namespaced_pod("default", grace_period_seconds=0)
        return not site.core.list_namespaced_pod("default").items

    site.kubectl("delete", "jobs.batch", "--all", "-ndefault")
    wait_for(removed)


def pods_of(site, job):
    selector = f"batch.kubernetes.io/job-name={job}"
    return site.core.list_namespaced_pod("default", label_selector=selector).items


def placed(site, job, count, pending=0):
    """Wait until so many of the Job's pods have a node, and so many were found unschedulable."""

    def nodes():
        pods = pods_of(site, job)
        refused = [
            c for p in pods for c in p.status.conditions or () if c.reason == "Unschedulable"
        ]
        found = [pod.spec.node_name for pod in pods if pod.spec.node_name]
        return (len(found), len(refused)) == (count, pending) and set(found)

    return wait_for(nodes, 120, lambda: site.kubectl("get", "pods,events", "-ndefault", "-owide"))

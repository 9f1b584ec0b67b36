"""Jobs that others have written, with only our label added, under real Volcano.

JOB_SAMPLES names a folder of them. Each has pods of eight NPUs.
"""

import json
import os
from pathlib import Path

import pytest
import yaml

from e2e.training import Training
from simulator.cluster.nodes import NPU
from simulator.cluster.training import jobs
from testing.processes import wait_for
from testing.volcano import EXAMPLES

pytestmark = pytest.mark.volcano
HALVED = {(1, 8): (1, 4), (2, 8): (1, 8), (4, 8): (2, 8), (8, 8): (4, 8)}


def manifests():
    folder = os.environ.get("JOB_SAMPLES")
    paths = sorted(Path(folder).glob("*.yaml")) if folder else []
    assert paths or not folder, f"JOB_SAMPLES={folder} holds no *.yaml"
    return [EXAMPLES / "elastic-job.yaml", *paths]


@pytest.fixture(scope="module")
def elastic(running_volcano):
    running_volcano.admit_jobs()
    return running_volcano.site.start("elastic").wait_until_ready()


@pytest.fixture
def training(elastic, volcano):
    with Training(volcano.site) as training:
        training.run_kubelets()
        yield training


@pytest.mark.parametrize("path", manifests(), ids=lambda path: path.stem)
def test_a_job_shrinks_and_grows_back(training, volcano, path):
    def get(*what):
        return cluster.get(*what, "-n", namespace)

    def runs_at(replicas, npus):
        """The Job, and the nodes of its pods."""

        def so():
            found, pods = get("vcjob"), get("pods")
            running = [pod for pod in pods if pod["status"]["phase"] == "Running"]
            sizes = [pod["spec"]["containers"][0]["resources"]["limits"][NPU] for pod in running]
            return (
                [(jobs.size_of(j), jobs.phase_of(j)) for j in found]
                == [((replicas, npus), "Running")]
                and sizes == [str(npus)] * replicas
                and (found[0], sorted(map(jobs.node_of, pods)))
            )

        return wait_for(so, what=lambda: cluster.kubectl("get", "vcjob,pg,pods,events", "-A"))

    cluster, (*others, job) = volcano.cluster, yaml.safe_load_all(path.read_text())
    job["metadata"]["labels"]["elastic-scheduling"] = "on"
    namespace, size = job["metadata"].get("namespace", "default"), jobs.size_of(job)
    nodes = [f"a{number}" for number in range(size[0])]
    training.rack("0", " ".join(nodes))
    selector = job["spec"]["tasks"][0]["template"]["spec"].get("nodeSelector", {})
    for node in nodes:
        volcano.site.core.patch_node(node, {"metadata": {"labels": selector}})
    volcano.site.reaches({"0": " ".join(nodes)})
    volcano.catch_up()
    cluster.kubectl("create", "namespace", namespace, check=False)
    cluster.kubectl("create", "serviceaccount", "default", "-n", namespace, check=False)
    everything = "vcjob,podgroups,pods,configmaps,secrets,services,networkpolicies"
    ours = "--field-selector=metadata.name!=kubernetes"
    training.callback(cluster.kubectl, "delete", everything, ours, "--force", "-n", namespace)
    cluster.apply(*others, job, namespace=namespace)
    first, _ = runs_at(*size)
    # As an operator leaves them that does not see the old pods end in time.
    tables = [other["metadata"]["name"] for other in others if "hccl.json" in other.get("data", {})]
    for name in tables:
        completed = {"data": {"hccl.json": '{"status": "completed"}'}}
        volcano.site.core.patch_namespaced_config_map(name, namespace, completed)

    training.break_npus("a0", 3)
    shrunk, used = runs_at(*HALVED[size])
    assert shrunk["spec"]["minAvailable"] == len(used)
    assert ("a0" in used) == (size[0] == 1)
    for name in tables:
        assert json.loads(get("configmap", name)["data"]["hccl.json"]) == {"status": "initializing"}
    before, after = (j["spec"]["tasks"][0]["template"]["spec"] for j in (first, shrunk))
    assert after.get("volumes") == before.get("volumes")
    assert after.get("affinity", {}).get("podAntiAffinity") == before.get("affinity", {}).get(
        "podAntiAffinity"
    )

    training.break_npus("a0")
    grown, used = runs_at(*size)
    assert (grown["spec"], used) == (first["spec"], nodes)
    wait_for(lambda: not training.records())

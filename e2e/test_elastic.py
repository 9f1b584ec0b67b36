"""Replacing a Job on a real API server, with no Volcano, kubelet or garbage collector to help."""

import json
import time

import pytest

from e2e.training import Training
from simulator.cluster.apiserver.crds import crd
from simulator.cluster.training import devices
from testing.backends.base import ROOT
from testing.deployment import values
from testing.processes import wait_for
from testing.volcano import remove_workloads, workload_crds

pytestmark = pytest.mark.no_kubelet
GRACE = 3
POLICY = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: large-jobs}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch.volcano.sh], apiVersions: ["*"], operations: [CREATE], resources: [jobs]}
  validations: [{expression: "false", message: too small}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: large-jobs}
spec: {policyName: large-jobs, validationActions: [Deny]}
"""


@pytest.fixture
def training(bare_site):
    """Without SuperPods and reports, so that it has only the labels to go by."""
    bare_site.install_crds(f"{workload_crds()}\n---\n{json.dumps(crd('elasticrecords'))}")
    with Training(bare_site) as training:
        training.callback(remove_workloads, bare_site)
        training.rack("0", "a1 a2 a3 a4")
        training.put(devices.grace_configmap(GRACE))
        training.submit_with_pods()
        yield training


def test_a_kill_in_the_middle_loses_nothing_and_the_pods_have_their_time(training):
    site = training.site
    first = site.start("elastic", "--no-leader-elect").wait_until_ready()
    training.put(
        devices.configmap(
            "mindx-dl",
            "mindx-dl-nodeinfo-a2",
            {"NodeInfo": devices.sealed("NodeInfo", {"NodeStatus": "UnHealthy"})},
        )
    )
    training.stopped()
    deleted = time.monotonic()
    first.popen.kill()
    first.popen.wait()
    assert len(training.nodes()) == 4
    second = site.start("elastic", "--leader-elect")
    assert training.has_size(2)["spec"]["minAvailable"] == 2
    assert time.monotonic() - deleted >= GRACE
    assert training.nodes() == []
    assert "NodeD reports it unhealthy" in training.says("ScaledIn")
    site.kubectl("delete", "configmap", "-nmindx-dl", "mindx-dl-nodeinfo-a2")
    training.has_size(4)
    wait_for(lambda: values(second, "superpod_elastic_job_replicas") == [4, 4])
    assert values(second, "superpod_elastic_errors_total") == [0]
    site.kubectl("delete", "-ndefault", "jobs.batch.volcano.sh/train")
    wait_for(lambda: not training.records())
    assert training.job() is None


def test_the_dry_run_meets_admission_before_anything_is_deleted(training):
    site, before = training.site, training.job()
    site.kubectl("apply", "-f-", stdin=POLICY)
    training.callback(site.kubectl, "delete", "-f-", stdin=POLICY)
    trial = (
        "kubectl",
        "create",
        "--dry-run=server",
        "-ndefault",
        "-f",
        "examples/elastic-job.yaml",
    )
    wait_for(lambda: "too small" in site.cluster.run(*trial, check=False, cwd=ROOT).stderr)
    training.break_npus("a2", 3)
    site.start("elastic")
    assert "too small" in training.says("ReplacementRefused")
    assert (training.job(), training.records()) == (before, [])


def test_what_the_chart_may_not_pass_on_keeps_a_job_as_it_is(training):
    site, before = training.site, training.job()
    training.own("ServiceAccount")
    training.break_npus("a2", 3)
    site.start("elastic")
    assert "its ServiceAccount train-extra cannot pass" in training.says("NotResizable")
    assert (training.job(), training.records()) == (before, [])
    kinds = "--set=ownedResources={serviceaccounts,widgets.example.org}"
    page = site.cluster.helm("template", ROOT / "charts/elastic", kinds, "-stemplates/rbac.yaml")
    assert '{apiGroups: [""], resources: ["serviceaccounts"], verbs: [patch]}' in page
    assert '{apiGroups: ["example.org"], resources: ["widgets"], verbs: [patch]}' in page


def test_in_the_moment_of_its_replacement_a_deletion_is_refused(training):
    site, job = training.site, ("-ndefault", "jobs.batch.volcano.sh/train")
    site.cluster.set_accounts(present=True)
    site.kubectl("annotate", *job, "matrix.openfuyao.cn/elastic-replacing=1")
    trial = ("kubectl", "delete", "--dry-run=server", *job)
    wait_for(lambda: "again in a moment" in site.cluster.run(*trial, check=False).stderr)
    site.start("elastic")
    wait_for(lambda: site.cluster.run(*trial, check=False).returncode == 0)


def test_a_job_that_a_policy_protects_from_deletion_is_not_stopped(training):
    site, before = training.site, training.job()
    rule = {"apiGroups": ["batch.volcano.sh"], "apiVersions": ["*"], "resources": ["jobs"]}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule | {"operations": ["DELETE"]}]},
            "validations": [{"expression": "false", "message": "protected from deletion"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": "keep", "validationActions": ["Deny"]},
    }
    trial = ("kubectl", "delete", "--dry-run=server", "-ndefault", "jobs.batch.volcano.sh/train")
    training.callback(wait_for, lambda: site.cluster.run(*trial, check=False).returncode == 0)
    for kind, spec in specs.items():
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind}
        site.cluster.apply(head | {"metadata": {"name": "keep"}, "spec": spec})
        training.callback(site.kubectl, "delete", kind, "keep")
    wait_for(lambda: "protected" in site.cluster.run(*trial, check=False).stderr)
    training.break_npus("a2", 3)
    site.start("elastic")
    assert "protected from deletion" in training.says("ReplacementRefused")
    assert (training.job(), training.records()) == (before, [])


def test_records_of_version_1_are_imported_once_or_by_an_administrator(training):
    def store(uid):
        configmap = json.loads((ROOT / "fixtures/elastic/record-version-1.json").read_text())
        record = json.loads(configmap["data"]["record.json"]) | {"uid": uid}
        training.put(configmap | {"data": {"record.json": json.dumps(record)}})
        return configmap["metadata"]["name"]

    site, job = training.site, ("-ndefault", "jobs.batch.volcano.sh/train")
    training.break_npus("a2", 3)
    name = store(training.job()["metadata"]["uid"])
    finalizer = '{"metadata":{"finalizers":["matrix.openfuyao.cn/elastic-resize"]}}'
    site.kubectl("patch", *job, "--type=merge", "-p", finalizer)
    site.kubectl("delete", *job, "--cascade=foreground", "--wait=false")
    site.kubectl("delete", "pods", "--all", "-ndefault", "--force")
    daemon = site.start("elastic").wait_until_ready()
    training.has_size(2)
    assert name not in site.kubectl("get", "configmaps", "-nkube-system")

    site.kubectl("delete", *job)
    wait_for(lambda: not training.records())
    store("gone")
    wait_for(lambda: values(daemon, "superpod_elastic_records_not_imported") == [1])
    shown = site.command("accept-record", "--dry-run", "-nkube-system", name)
    assert json.loads(shown.stdout)["resize"]["size"] == {"replicas": 2, "npus": 8}
    assert (training.job(), training.records()) == (None, [])
    assert site.command("accept-record", "-nkube-system", name).returncode == 0
    training.has_size(2)
    again = site.command("accept-record", "-nkube-system", name)
    assert (again.returncode, "no such ConfigMap" in again.stderr) == (2, True)

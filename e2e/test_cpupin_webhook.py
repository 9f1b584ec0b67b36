"""A real API server calls the webhook, by the chart's own configuration and account."""

import base64
import json

import pytest
import yaml

from e2e.pinning import (
    CHART,
    CONFIGURATION,
    GUEST_CRD,
    MIGRATION_CRD,
    Release,
    create,
    wait_for_webhook,
)
from superpod import __version__
from testing.cpupin.objects import CORES, LABEL, exited, guest, launcher, migration
from testing.processes import wait_for

pytestmark = pytest.mark.no_kubelet
GUESTS = "virtualmachineinstances.kubevirt.io"


@pytest.fixture(scope="module")
def release(module_site):
    module_site.install_crds(json.dumps(GUEST_CRD) + json.dumps(MIGRATION_CRD))
    with Release(module_site) as release:
        release.upgrade("--set=threadsPerCore=2")
        yield release
    module_site.kubectl("delete", "pods", "-ndefault", "-lkubevirt.io=virt-launcher")


@pytest.fixture(scope="module")
def webhook(release):
    (webhook,) = release.start(1)
    release.route_to(webhook)
    wait_for_webhook(release.cluster)
    return webhook


def test_admission(cluster, webhook):
    vmi = create(cluster, guest(cores=8, spec={"architecture": "arm64"}))
    assert vmi["spec"]["domain"]["resources"]["limits"] == {CORES: "4"}
    compute, hook = create(cluster, launcher(vmi))["spec"]["containers"]
    assert compute["resources"] == {}
    assert hook["resources"] == {"requests": {CORES: "4"}, "limits": {CORES: "4"}}
    assert hook["image"] == f"localhost/superpod:{__version__}"
    for refused, reason in [
        (guest("a", cores=3), "a part of a core"),
        (guest("b", cores=2, dedicatedCpuPlacement=True), "dedicatedCpuPlacement"),
        (guest("c", cores=2, resources={"requests": {"cpu": 2}}), "remove cpu"),
        (launcher(vmi, **{"kubevirt.io/migrationJobUID": "1"}), "cannot migrate"),
    ]:
        assert reason in create(cluster, refused)
    assert "cannot change" in relabel(cluster, "vm", f"{LABEL}-").stderr
    wait_for(lambda: "cannot migrate" in create(cluster, migration("vm"), "--dry-run=server"))
    assert create(cluster, migration("another"))["spec"] == {"vmiName": "another"}


def relabel(cluster, name, change):
    kubectl = ["kubectl", f"--kubeconfig={cluster.kubeconfig}"]
    return cluster.run(*kubectl, "label", "-ndefault", GUESTS, name, change, check=False)


def new_pod(cluster, name, label="true", exit_code=None):
    pod = create(cluster, launcher(create(cluster, guest(name, label=label, cores=2))))
    if exit_code is not None:
        status = json.dumps({"status": exited(exit_code)})
        where = ["-ndefault", "--subresource=status", "--type=merge"]
        cluster.kubectl("patch", "pod", pod["metadata"]["name"], *where, "-p", status)
    return f"pod/{pod['metadata']['name']}"


def test_the_pod_of_a_crashed_launcher_is_ended(cluster, webhook):
    pods = [new_pod(cluster, "alive"), new_pod(cluster, "unpinned", None, 137)]
    pods.append(new_pod(cluster, "crashed", exit_code=137))
    webhook.logs("ended the pod default/virt-launcher-crashed")
    deadlines = [
        pod["spec"].get("activeDeadlineSeconds") for pod in cluster.get("-ndefault", *pods)
    ]
    assert deadlines == [None, None, 1]


def test_the_account_may_do_no_more_than_its_work(cluster, release, webhook):
    alive, done = new_pod(cluster, "busy"), new_pod(cluster, "done", exit_code=0)
    unpinned = new_pod(cluster, "other", None, 0)
    for subject, path, value, message in [
        (alive, "/spec/activeDeadlineSeconds", 1, "whose launcher has exited"),
        (unpinned, "/spec/activeDeadlineSeconds", 1, "of a pinned guest"),
        (done, "/spec/containers/0/image", "other", "only activeDeadlineSeconds"),
        (done, "/metadata/labels/a", "b", "may not change metadata"),
        (CONFIGURATION, "/webhooks/1/objectSelector", {}, "only caBundle"),
        (CONFIGURATION, "/webhooks/0/name", "other.example.com", "only caBundle"),
        (CONFIGURATION, "/webhooks/0/clientConfig/service/name", "other", "only caBundle"),
        (CONFIGURATION, "/metadata/annotations", {}, "may not change metadata"),
    ]:
        assert message in release.refusal(subject, {"op": "add", "path": path, "value": value})
    for request in (
        "list secrets",
        "create secrets",
        "delete pods",
        "patch mutatingwebhookconfigurations",
    ):
        kubectl = ["kubectl", f"--kubeconfig={release.kubeconfig}", "auth", "can-i"]
        assert cluster.run(*kubectl, *request.split(), check=False).stdout == "no\n"


def test_while_the_webhook_is_down_only_new_pinned_guests_are_held_up(cluster, webhook):
    create(cluster, guest("running", cores=2))
    assert webhook.stop() == 0, webhook.log
    assert "failed calling webhook" in create(cluster, guest("late"))
    assert relabel(cluster, "running", "other=label").returncode == 0
    for name, label in (("plain", None), ("off", "false")):
        plain = create(cluster, guest(name, label=label))
        assert plain["spec"] == {"domain": {"devices": {}}}
        assert len(create(cluster, launcher(plain))["spec"]["containers"]) == 1
        assert create(cluster, migration(name))["spec"] == {"vmiName": name}


def test_the_chart_lints_checks_its_values_and_takes_a_certificate(cluster):
    def render(*values):
        return cluster.run("helm", "template", CHART, *(f"--set={v}" for v in values), check=False)

    cluster.helm("lint", "--strict", CHART, "--set=serviceMonitor.enabled=true")
    assert "kind: Secret" in render().stdout == render().stdout
    assert "replica" in render("webhook.replica=1").stderr
    own = "webhook.certificate.existingSecret=mine"
    assert "needs caBundle" in render(own).stderr
    assert "must differ" in render("webhook.port=8443").stderr
    assert "replicas" in render("webhook.replicas=null").stderr
    bundle, pem = "webhook.certificate.caBundle", "-----BEGIN CERTIFICATE-----"
    assert "not base64" in render(own, f"{bundle}=LS0tLS1CRUdJTiBD").stderr
    page = render(own, f"{bundle}={pem}", "serviceMonitor.enabled=true").stdout
    objects = [obj for obj in yaml.safe_load_all(page) if obj]
    kinds = [obj["kind"] for obj in objects]
    assert (kinds.count("Secret"), kinds.count("ServiceMonitor")) == (0, 2)
    hooks = objects[kinds.index("MutatingWebhookConfiguration")]["webhooks"]
    assert {base64.b64decode(hook["clientConfig"]["caBundle"]) for hook in hooks} == {pem.encode()}
    (volume,) = objects[kinds.index("Deployment")]["spec"]["template"]["spec"]["volumes"]
    assert volume["secret"]["secretName"] == "mine"

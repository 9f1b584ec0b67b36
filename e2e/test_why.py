"""`why` and `doctor -n` on a real API server, for users with more and more permissions."""

import json
import re

import pytest

from e2e.diagnosis import doctor, why
from e2e.doctor_cases import HARD, configure
from simulator.cluster.apiserver.crds import build_crd
from superpod.api.waiting import QUEUES
from testing.processes import wait_for
from testing.volcano import CONFIGURATION, add_node, pod, podgroup, remove_workloads, workload_crds

pytestmark = pytest.mark.no_kubelet
SAID = "2/2 tasks in gang unschedulable: 1 Insufficient cpu"
LABEL = "of=test-why"


@pytest.fixture
def tenant(site):
    """A kubeconfig without permissions. Its user's gang waits for another namespace's pod."""
    site.install_crds(workload_crds())
    if not site.kubectl("get", "crd", QUEUES.full_name, "--ignore-not-found"):
        site.install_crds(json.dumps(build_crd(QUEUES, "Cluster", {"type": "object"})))
    site.kubectl("create", "namespace", "volcano-system", check=False)
    configure(site, CONFIGURATION)
    for name in ("a1", "a2"):
        add_node(site, name, "0", cpu="8")
    site.start("controller", "--hypernode-enabled")
    site.cluster.apply(
        podgroup("gang", 2, networkTopology=HARD),
        podgroup("short", 2),
        pod("short-0", {"cpu": "1"}, "short"),
        *(pod(f"gang-{n}", {"cpu": "8"}, "gang") for n in range(2)),
    )
    site.kubectl("create", "serviceaccount", "default", "-nkube-public", check=False)
    site.core.create_namespaced_pod("kube-public", pod("theirs", {"cpu": "1"}, nodeName="a1"))
    for name in ("short-0", "gang-0", "gang-1"):
        seen = {"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}}
        site.core.patch_namespaced_pod_status(name, "default", seen)
    said = [{"type": "Unschedulable", "status": "True", "message": SAID}]
    change = json.dumps({"status": {"conditions": said}})
    # Volcano's own CRD has no subresource for the status, and the stand-in has one.
    for flags in ((), ("--subresource=status",)):
        site.kubectl(
            "patch", "podgroup/gang", "-ndefault", "--type=merge", "-p", change, *flags, check=False
        )
    site.reaches({"0": "a1 a2"})
    admin = json.loads(site.cluster.kubeconfig.read_text())["users"][0]["user"]
    yield site.cluster.write_kubeconfig(site.folder / "tenant", admin | {"as": "tenant"})
    site.kubectl("delete", "rolebindings,clusterrolebindings", "-ndefault", f"-l{LABEL}")
    site.core.delete_namespaced_pod("theirs", "kube-public", grace_period_seconds=0)
    site.kubectl("delete", "configmaps", "--all", "-nvolcano-system")
    remove_workloads(site)


def grant(site, kind, role, *shown_by):
    rbac = "rbac.authorization.k8s.io"
    meta = {"name": f"tenant-{role}", "labels": dict([LABEL.split("=")])}
    binding = {"apiVersion": f"{rbac}/v1", "kind": kind, "metadata": meta}
    binding["roleRef"] = {"apiGroup": rbac, "kind": "ClusterRole", "name": role}
    site.cluster.apply(binding | {"subjects": [{"kind": "User", "name": "tenant"}]})
    ask = "auth", "can-i", "list", *shown_by, "--as=tenant"
    wait_for(lambda: site.kubectl(*ask, check=False).strip() == "yes")


def test_each_role_lets_a_user_learn_more(site, tenant):
    def ask():
        answer = why(site, "gang", kubeconfig=tenant)
        (cause,) = answer["causes"]
        return cause, " ".join(skipped["message"] for skipped in answer["notChecked"])

    refused = site.command("why", "gang", "-ndefault", kubeconfig=tenant)
    assert (refused.returncode, refused.stdout, "403" in refused.stderr) == (1, "", True)
    assert doctor(site, "-ndefault", kubeconfig=tenant)[0]["code"] == "nothing-checked"

    grant(site, "RoleBinding", "superpod-workload-reader", "pods", "-ndefault")
    cause, skipped = ask()
    assert (cause["code"], SAID in cause["message"]) == ("unexplained", True)
    assert re.search("cannot read .*nodes", skipped)
    found = doctor(site, "-ndefault", "--pending-after=0s", kubeconfig=tenant)
    assert {f["code"] for f in found} == {"gang-waiting", "check-skipped"}
    assert any("its minMember is 2, and it has 1 pod" in f["message"] for f in found)

    grant(site, "ClusterRoleBinding", "superpod-reader", "nodes")
    site.kubectl("cordon", "a2")
    cause, skipped = ask()
    assert (cause["code"], skipped.count("cannot read")) == ("node-cordoned", 1)
    assert "the room that other namespaces take" in skipped
    site.kubectl("uncordon", "a2")

    grant(site, "ClusterRoleBinding", "superpod-workload-reader", "pods", "-A")
    cause, skipped = ask()
    assert (cause["fix"], skipped) == ("wait for these pods to end: kube-public/theirs", "")
    assert "check-skipped" not in {f["code"] for f in doctor(site, kubeconfig=tenant)}

    absent = site.command("doctor", "-nnowhere", kubeconfig=tenant)
    assert (absent.returncode, absent.stderr) == (2, "superpod: there is no namespace nowhere\n")
    unknown = site.command("why", "pg/nothing", kubeconfig=tenant)
    assert unknown.returncode == 2
    assert "the namespace kube-system has no PodGroup named nothing" in unknown.stderr

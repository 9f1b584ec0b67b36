"""`superpod release`, by hand and as the hook of `helm uninstall`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from superpod.api.names import FAULT_CONDITION, FAULT_TAINT
from testing.backends.base import CHARTS, ROOT
from testing.processes import wait_for

pytestmark = pytest.mark.no_kubelet
OURS = {"key": FAULT_TAINT, "value": "LinkMissing", "effect": "NoSchedule"}
HOOK = "kube-matrix-controller-release"


def marked(site):
    """The Nodes that have our taint, and those that have our condition."""
    nodes = site.core.list_node().items
    tainted = [n for n in nodes if FAULT_TAINT in [t.key for t in n.spec.taints or ()]]
    noted = [n for n in nodes if FAULT_CONDITION in [c.type for c in n.status.conditions or ()]]
    return [n.metadata.name for n in tainted], [n.metadata.name for n in noted]


def start_controller(site, *flags):
    return site.start("controller", "--quarantine-delay=1s", *flags, admin=True)


@pytest.fixture
def leader(site):
    """A controller outside the chart, which has tainted n1 because it is cut off."""
    site.add_domain(0, "n1 n2 n3")
    for node in ("n1", "n2", "n3"):
        site.start("agent", node=node, admin=True)
    leader = start_controller(site, "--hypernode-enabled")
    site.shows("superpod-0", FabricHealthy="Healthy")
    site.hardware.fabric.isolate(["n1"])
    wait_for(lambda: marked(site)[0] == ["n1"] and "n1" in marked(site)[1])
    return leader


def test_it_removes_ours_and_leaves_every_other_field(bare_site):
    site, node = bare_site, yaml.safe_load((ROOT / "fixtures/busy-node.yaml").read_text())
    # Our key with another effect is an administrator's.
    node["spec"]["taints"].append(OURS | {"effect": "PreferNoSchedule"})
    site.core.create_node(node)
    site.core.create_node({"metadata": {"name": "untouched"}})
    before = site.cluster.get("nodes")
    taints = before[0]["spec"]["taints"]
    site.core.patch_node("busy", {"spec": {"taints": [taints[0], OURS, *taints[1:]]}})
    condition = {"type": FAULT_CONDITION, "status": "True"}
    site.core.patch_node_status("busy", {"status": {"conditions": [condition]}})
    quarantined = site.cluster.get("nodes")
    summary = (
        f"Removed the taint {FAULT_TAINT} from 1 Node: busy\n"
        f"Removed the condition {FAULT_CONDITION} from 1 Node: busy\n"
    )

    dry = site.command("release", "--dry-run")
    assert (dry.returncode, dry.stdout) == (0, summary.replace("Removed", "Would remove"))
    assert site.cluster.get("nodes") == quarantined

    done = site.command("release")
    assert (done.returncode, done.stdout, done.stderr) == (0, summary, "")
    after = site.cluster.get("nodes")
    before[0]["metadata"]["resourceVersion"] = after[0]["metadata"]["resourceVersion"]
    assert after == before
    again = site.command("release")
    assert (again.returncode, again.stdout[:21]) == (0, "No Node has the taint")


def test_it_waits_for_the_leader_and_a_later_controller_quarantines_afresh(site, leader):
    refused = site.command("release", "--lease-timeout=2s")
    assert (refused.returncode, refused.stdout, marked(site)[0]) == (1, "", ["n1"])
    assert "holds Lease kube-system/superpod-controller" in refused.stderr
    assert "--quarantine=off" in refused.stderr
    dry = site.command("release", "--dry-run")
    assert (dry.returncode, "1 Node: n1" in dry.stdout, "holds Lease" in dry.stderr) == (
        0,
        True,
        True,
    )

    choices = site.cluster.get("superpodconfigs")
    assert leader.stop() == 0
    done = site.command("release")
    assert (done.returncode, marked(site)) == (0, ([], []))
    assert "Removed status.quarantine from 1 SuperPod: superpod-0" in done.stdout
    status = site.all("superpods")["superpod-0"]["status"]
    assert ("quarantine" in status, "faults" in status) == (False, True)
    assert site.cluster.get("superpodconfigs") == choices

    start_controller(site)
    wait_for(lambda: marked(site)[0] == ["n1"])


def test_a_user_without_permission_is_told_which_nodes_keep_the_taint(site):
    site.core.create_node({"metadata": {"name": "n1"}, "spec": {"taints": [OURS]}})
    cluster = site.cluster
    cluster.kubectl("create", "clusterrole", "looker", "--verb=get,list", "--resource=*.*")
    account = "--serviceaccount=default:default"
    cluster.kubectl("create", "clusterrolebinding", "looker", "--clusterrole=looker", account)
    try:
        user = {"token": cluster.kubectl("create", "token", "default", "-ndefault")}
        kubeconfig = cluster.write_kubeconfig(site.folder / "looker.kubeconfig", user)
        result = site.command("release", kubeconfig=kubeconfig)
    finally:
        cluster.kubectl("delete", "clusterrole/looker", "clusterrolebinding/looker")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("Could not change Node n1: 403 Forbidden")


def uninstall(site, *flags):
    """Install the chart and uninstall it. Run the hook's Job as a kubelet would, with more flags.

    Return the results of the Job's command and of Helm.
    """
    cluster = site.cluster
    cluster.set_accounts(present=False)
    cluster.helm("install", "ub", CHARTS["matrixcontroller"], "--skip-crds")
    assert [name for name in cluster.objects_of_charts() if HOOK in name] == []
    with ThreadPoolExecutor() as pool:
        helm = pool.submit(cluster.run, "helm", "uninstall", "ub", "--timeout=90s", check=False)
        (job,) = wait_for(lambda: cluster.get("jobs.batch"))
        assert {name.partition("/")[2] for name in cluster.objects_of_charts()} == {HOOK}
        pod = job["spec"]["template"]["spec"]
        user = {"token": cluster.kubectl("create", "token", pod["serviceAccountName"])}
        kubeconfig = cluster.write_kubeconfig(site.folder / "hook.kubeconfig", user)
        cordon = ("kubectl", "--kubeconfig", kubeconfig, "cordon", "n2", "--dry-run=server")
        wait_for(lambda: "but its own taint" in str(cluster.run(*cordon, check=False)))
        result = site.command(*pod["containers"][0]["args"], *flags, kubeconfig=kubeconfig)
        end_job(cluster, job, succeeded=result.returncode == 0)
    assert cluster.objects_of_charts() == []
    return result, helm.result()


def end_job(cluster, job, *, succeeded):
    now = job["metadata"]["creationTimestamp"]
    types = ("SuccessCriteriaMet", "Complete") if succeeded else ("FailureTarget", "Failed")
    status = {"startTime": now, "conditions": [{"type": t, "status": "True"} for t in types]}
    status |= {"succeeded": 1, "completionTime": now} if succeeded else {"failed": 1}
    patch = json.dumps({"status": status})
    cluster.kubectl("patch", "job.batch", HOOK, "--subresource=status", "--type=merge", "-p", patch)


def test_the_hook_waits_out_a_lease_that_the_controller_could_not_hand_back(site, leader):
    leader.popen.kill()
    leader.popen.wait()
    hook, helm = uninstall(site)
    assert (hook.returncode, helm.returncode, marked(site)) == (0, 0, ([], [])), (hook, helm)
    assert "quarantine" not in site.all("superpods")["superpod-0"]["status"]


def test_the_hook_succeeds_and_leaves_the_taints_of_another_installation(site, leader):
    hook, helm = uninstall(site, "--lease-timeout=3s")
    assert (hook.returncode, helm.returncode, marked(site)[0]) == (0, 0, ["n1"]), (hook, helm)
    assert hook.stdout.startswith("Removed nothing: ")


def test_a_hook_that_fails_is_reported_and_leaves_no_account(site):
    site.add_domain(None, "n2")
    _, helm = uninstall(site, "--lease-timeout=soon")
    assert (helm.returncode, HOOK in helm.stderr) == (1, True), helm
    assert site.cluster.helm("list", "-q") == ""

"""The guide for Kueue, run as printed against the real one, with Jobs and kube-scheduler."""

import json
import re

import pytest
import yaml

from e2e.diagnosis import doctor
from e2e.guides import (
    Guide,
    add_members,
    add_outsider,
    placed,
    pods_of,
    remove_jobs,
    running_jobs,
    wait_until_labelled,
    wait_until_quarantined,
)
from e2e.kueue import running_kueue
from superpod.api.kueue import Kueue
from superpod.api.names import OUTPUT_LABEL
from superpod.export.kueue import export_kueue
from testing.exports import RACK, ZONE, kueue_objects, source
from testing.processes import wait_for

pytestmark = [pytest.mark.kueue, pytest.mark.timeout(900)]
GUIDE = Guide("kueue")
A, B, C, D = ({f"{letter}{slot}" for slot in range(1, 5)} for letter in "abcd")


@pytest.fixture
def site(bare_site):
    """Without any of Volcano's CRDs."""
    bare_site.install_our_crds()
    with running_kueue(bare_site), running_jobs(bare_site):
        yield bare_site


def add_superpods(site, *superpods):
    for label, (nodes, labels) in enumerate(superpods):
        add_members(site, str(label), " ".join(sorted(nodes)), **labels)
    add_outsider(site)


def quarantine_a4(site):
    """Cut a link, for which the controller takes one of its ends out."""
    for node in sorted(A):
        site.start("agent", node=node)
    wait_for(lambda: site.conditions("superpod-0").get("FabricHealthy") == "Healthy", 180)
    site.hardware.fabric.set_link("a3", "a4", up=False)
    wait_until_quarantined(site, "a4")


def waits(site, job):
    """Wait until Kueue has refused the Job, and return why."""

    def refusal():
        for workload in site.cluster.get("workloads", "-ndefault"):
            if workload["metadata"]["ownerReferences"][0]["name"] == job:
                for condition in workload.get("status", {}).get("conditions", ()):
                    if (condition["type"], condition["status"]) == ("QuotaReserved", "False"):
                        return "topology" in condition["message"] and condition["message"]
        return None

    message = wait_for(refusal, what=lambda: site.kubectl("describe", "workloads", "-ndefault"))
    assert pods_of(site, job) == []
    return message


def clear(site):
    """No garbage collector runs here."""
    remove_jobs(site)
    site.kubectl("delete", "workloads", "--all", "-ndefault", "--timeout=60s")


def use_flavor(site, name):
    change = {"op": "replace", "path": "/spec/resourceGroups/0/flavors/0/name", "value": name}
    site.kubectl("patch", "clusterqueue", "training", "--type=json", f"-p{json.dumps([change])}")


def kueue_findings(site):
    return {f"{f['code']} {f['object']}": f for f in doctor(site) if "kueue" in f["code"]}


def test_a_job_is_admitted_into_one_superpod_and_keeps_off_a_quarantined_node(site):
    add_superpods(site, (A, {}), (B, {}))
    GUIDE.start_controller(site)
    wait_until_labelled(site)
    quarantine_a4(site)
    assert site.command("export", "kueue").stdout == GUIDE.block("yaml", "kind: Topology")
    assert GUIDE.run(site, "superpod export").stderr == ""
    assert GUIDE.run(site, "superpod export").stdout.count("unchanged") == 2
    older = export_kueue(source(1), Kueue("v1beta1"), "older").text
    site.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", stdin=older)
    GUIDE.run(site, "kind: ClusterQueue")
    assert [f for f in doctor(site) if f["severity"] == "error" or "kueue" in f["code"]] == []

    # Of the eight members, seven take pods.
    site.cluster.apply(GUIDE.job("large", 5))
    assert "only 4 out of 5" in waits(site, "large")
    clear(site)
    GUIDE.run(site, "kind: Job")
    assert placed(site, "train", 4) == B
    site.cluster.apply(GUIDE.job("second", 4))
    assert "only 3 out of 4" in waits(site, "second")
    site.hardware.fabric.set_link("a3", "a4", up=True)
    assert placed(site, "second", 4) == A


def test_a_topology_that_doctor_reports_does_strand_a_job_and_its_fix_helps(site):
    add_superpods(site, (A, {}))
    GUIDE.start_controller(site)
    wait_until_labelled(site)
    quarantine_a4(site)
    site.cluster.apply(*kueue_objects("superpod", [OUTPUT_LABEL]))
    GUIDE.run(site, "kind: ClusterQueue")
    GUIDE.run(site, "kind: Job")
    assert placed(site, "train", 3, pending=1) == A - {"a4"}
    refusal = site.command("export", "kueue")
    assert (refusal.returncode, refusal.stdout) == (1, "")
    assert "--topology-name" in refusal.stderr

    fix = kueue_findings(site)["kueue-ignores-taints Topology/superpod"]["fix"]
    command = re.search("`superpod (.*)`", fix)[1].replace("NEW", "new").split()
    clear(site)
    site.kubectl("apply", "-f-", stdin=site.command(*command).stdout)
    use_flavor(site, "new")
    site.kubectl("delete", "resourceflavor/superpod", "topology/superpod", "--timeout=60s")
    assert kueue_findings(site) == {}
    GUIDE.run(site, "kind: Job")
    assert "only 3 out of 4" in waits(site, "train")
    site.cluster.apply(GUIDE.job("small", 3))
    assert placed(site, "small", 3) == A - {"a4"}


def test_tiers_get_a_new_name_and_racks_of_one_name_stay_apart(site):
    first, second = {RACK: "r1", ZONE: "z1"}, {RACK: "r1", ZONE: "z2"}
    add_superpods(site, (A, first), (B, second), (C, second), (D, {ZONE: "z1"}))
    for node in A | B | C | D:
        site.kubectl("taint", "node", node, "npu=y:NoSchedule")
    controller = GUIDE.start_controller(site)
    wait_until_labelled(site)
    GUIDE.run(site, "superpod export")
    GUIDE.run(site, "kind: ClusterQueue")
    assert controller.stop() == 0
    GUIDE.start_controller(site, f"--tier-labels=rack={RACK},zone={ZONE}")
    wait_for(lambda: all(s["status"].get("parents") for s in site.all("superpods").values()))

    exported = site.command("export", "kueue", "--tolerate=npu=y")
    assert f"4 nodes without the label {RACK}: d1, d2, d3, d4" in exported.stderr
    site.kubectl("apply", "-f-", stdin=exported.stdout)
    assert site.command("export", "kueue", "--tolerate=npu=y").stdout == exported.stdout
    use_flavor(site, "superpod-rack-zone")
    (missing,) = kueue_findings(site).values()
    assert missing["object"] == "Topology/superpod-rack-zone"

    def submit(name):
        job = GUIDE.job(name, 8)
        job["spec"]["template"]["metadata"] = yaml.safe_load(GUIDE.block("yaml", "slice-size"))
        site.cluster.apply(job)

    submit("train")
    assert placed(site, "train", 8) == B | C
    submit("second")
    waits(site, "second")
    for node in D:
        site.kubectl(*missing["fix"].replace("NODE", node).replace("VALUE", "r1").split()[1:])
    assert placed(site, "second", 8) == A | D
    assert kueue_findings(site) == {}

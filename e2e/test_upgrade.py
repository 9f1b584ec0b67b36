"""The steps of CHANGELOG.md on a real API server, from the objects that release 0.1.0 stored."""

import json
import time

import pytest

from e2e.diagnosis import doctor, finds
from e2e.doctor_cases import HARD, configure, start_controller
from testing import released
from testing.volcano import CONFIGURATION, pod, podgroup, remove_workloads, workload_crds

pytestmark = pytest.mark.no_kubelet
GANGS = {"across": ["one-1", "two-1"], "stays": ["one-2", "one-3"], "moves": ["two-2", "two-3"]}
# An old agent knows nothing of AI mode.
ABOUT_REPORTS = {"report-failing Node/npu-1", "report-failing Node/npu-2", "member-held Node/held4"}


@pytest.fixture
def stored():
    return released.stored_cluster(time.time())


@pytest.fixture
def site(bare_site, stored):
    site = bare_site
    site.install_crds("\n---\n".join(map(json.dumps, released.CRDS.values())))
    site.install_hypernode_crd()
    site.install_crds(workload_crds())
    site.kubectl("create", "namespace", "volcano-system", check=False)
    configure(site, CONFIGURATION)
    objects = [obj for plural in stored for obj in stored[plural]]
    listed = {"apiVersion": "v1", "kind": "List", "items": objects}
    site.kubectl("create", "-f-", stdin=json.dumps(listed))
    for superpod in stored["superpods"]:
        patch = json.dumps({"status": superpod["status"]})
        name = superpod["metadata"]["name"]
        site.kubectl("patch", "superpod", name, "--subresource=status", "--type=merge", "-p", patch)
    for name, nodes in GANGS.items():
        pods = [pod(f"{name}-{node}", {"cpu": "1"}, name, nodeName=node) for node in nodes]
        site.cluster.apply(podgroup(name, len(nodes), networkTopology=HARD), *pods)
    yield site
    remove_workloads(site)
    site.kubectl("delete", "configmaps", "--all", "-nvolcano-system")


def test_the_doctor_foretells_what_the_new_controller_does(site, stored):
    uids = site.uids()
    finds(site, released.FINDINGS | ABOUT_REPORTS)
    (error,) = [finding for finding in doctor(site) if finding["severity"] == "error"]
    assert error["code"] == "gang-will-split"
    assert "superpod-0 (one-1), superpod-ub-two-1 (two-1)" in error["message"]
    assert site.layout() == site.hypernodes() == released.BEFORE

    site.install_our_crds()
    for plural in ("matrixmetrics", "superpods"):
        served = site.all(plural)
        for obj in stored[plural]:
            found = served[obj["metadata"]["name"]]
            assert (found["spec"], found.get("status")) == (obj["spec"], obj.get("status"))

    start_controller(site)
    site.reaches(released.AFTER)
    finds(site, {"gang-split PodGroup/default/across", *ABOUT_REPORTS})
    assert site.uids().items() >= uids.items()
    for name in site.all("superpods"):
        site.shows(name, FabricHealthy="LinksUnknown", HyperNodeReady="InSync")
        assert site.conditions(name)["MembershipConsistent"] in ("Consistent", "NoReports")
        assert "faults" not in site.all("superpods")[name]["status"]

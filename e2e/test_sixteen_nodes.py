"""Two SuperPods of eight nodes, each node with an agent process of its own."""

import hashlib
from datetime import UTC, datetime

import pytest

from simulator.hardware.fabric import GI
from superpod.api.names import OUTPUT_LABEL
from testing import example_page
from testing.deployment import HYPERNODE_CRD, hypernode_crds, stores_tier_name, values
from testing.processes import wait_for

FIRST = [f"node{number}" for number in range(1, 9)]
SECOND = [f"node{number}" for number in range(9, 17)]
GOOD = {
    "ReportsCurrent": "AllCurrent",
    "FabricHealthy": "Healthy",
    "MembershipConsistent": "Consistent",
}
TABLE = """\
NAME         SUPERPODID   TIER   NODECOUNT
superpod-0   0            1      8
superpod-1   1            1      8
"""
WRITES = ("create", "update", "patch", "delete")


@pytest.fixture(scope="module")
def site(module_site):
    site = module_site
    site.install_our_crds()
    site.add_domain(0, " ".join(FIRST), label="0")
    site.add_domain(1, " ".join(SECOND))
    site.hardware.fabric.set_used("node8", 120 * GI)
    example_page.arrange(site.hardware.fabric)
    for agent in [site.start("agent", "--interval=5s", node=node) for node in FIRST + SECOND]:
        agent.wait_until_ready()
    return site


def expected_spec(linked):
    reference = {"hyperNodeRef": "hn-t1-0"} if linked else {}
    nodes = [
        {
            "name": f"node{number}",
            "ip": f"10.8.0.{number}",
            "memory": {"total": "256Gi", "used": "120Gi" if number == 8 else "128Gi"},
        }
        for number in range(1, 9)
    ]
    group = {"name": "group-0", "tier": 1, "nodes": nodes} | reference
    return {"superPodId": "0", "tier": 1, "groups": [group]} | reference


def assert_superpods(site, linked):
    conditions = GOOD | ({"HyperNodeReady": "InSync"} if linked else {})
    for name in ("superpod-0", "superpod-1"):
        wait_for(
            lambda name=name: site.conditions(name) == conditions,
            what=lambda: site.all("superpods"),
        )
    assert site.kubectl("get", "superpods") == TABLE
    superpod = site.all("superpods")["superpod-0"]
    assert superpod["spec"] == expected_spec(linked)
    assert superpod["status"]["nodeCount"] == 8
    assert superpod["metadata"]["annotations"] == {
        "superpod.matrix.huawei.com/node-hash": hashlib.sha256(
            ",".join(FIRST).encode()
        ).hexdigest()[:8]
    }


@pytest.mark.control_plane
@pytest.mark.parametrize("version", hypernode_crds())
def test_the_objects_with_linkage_on_and_off(site, version):
    definition = hypernode_crds()[version]
    site.kubectl("delete", "crd", HYPERNODE_CRD, "--ignore-not-found")
    site.kubectl("delete", "superpods", "--all")
    site.install_hypernode_crd(definition)

    controller = site.start("controller", HYPERNODE_ENABLED="true")
    assert_superpods(site, linked=True)
    assert site.kubectl("get", "superpods", "-owide").split()[9:17] == [
        *("superpod-0", "0", "1", "8", "hn-t1-0", "True", "True", "True")
    ]
    hypernodes = site.all("hypernodes")
    for name, nodes in (("hn-t1-0", FIRST), ("hn-t1-1", sorted(SECOND))):
        members = [{"type": "Node", "selector": {"exactMatch": {"name": node}}} for node in nodes]
        tier_name = {"tierName": "superpod"} if stores_tier_name(definition) else {}
        hypernode = hypernodes.pop(name)
        assert hypernode["spec"] == {"tier": 1, "members": members} | tier_name
        assert hypernode["metadata"]["labels"] == {
            "app.kubernetes.io/managed-by": "matrixcontroller"
        }
        assert "status" not in hypernode
    assert hypernodes == {}
    # Nodes are labelled beside those writes, and the next controller would finish the work.
    wait_for(lambda: all(OUTPUT_LABEL in site.node_labels(node) for node in FIRST + SECOND))
    assert controller.stop() == 0

    # A restart and several resyncs, by the API server's own record.
    restart = datetime.now(UTC)
    controller = site.start("controller", "--hypernode-enabled", "--resync=300ms")
    wait_for(lambda: values(controller, "superpod_controller_reconciles_total") >= [10])
    assert controller.stop() == 0
    assert [
        (request["verb"], request["requestURI"])
        for request in site.requests("controller", "get", *WRITES)
        if datetime.fromisoformat(request["requestReceivedTimestamp"]) > restart
    ] == []

    uids = site.uids()
    controller = site.start("controller", HYPERNODE_ENABLED="false")
    assert_superpods(site, linked=False)
    # The HyperNodes go only once the choice is stored, which the SuperPods do not wait for.
    wait_for(lambda: not site.hypernodes(), what=site.hypernodes)
    assert site.uids() == {name: uids[name] for name in ("superpod-0", "superpod-1")}
    assert controller.stop() == 0


def test_the_exporters_page(site):
    controller = site.start("controller")
    site.shows("superpod-0", **GOOD)
    status, page = site.start("exporter", node="node1").wait_until_ready().get("/metrics")
    assert (status, example_page.without_durations(page)) == (200, example_page.EXPECTED)
    assert controller.stop() == 0


def test_each_report_is_owned_by_its_node(site):
    nodes = {node.metadata.name: node.metadata.uid for node in site.core.list_node().items}
    nodes = {name: uid for name, uid in nodes.items() if name not in site.cluster.real_nodes}
    reports = site.all("matrixmetrics")
    assert {n: r["metadata"]["ownerReferences"][0]["uid"] for n, r in reports.items()} == nodes
    assert site.kubectl("get", "matrixmetric", "node2").split()[6:10] == [
        "node2",
        "0",
        "2",
        "Rack0-Blade2",
    ]

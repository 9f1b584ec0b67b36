"""The documented queries, in a Prometheus that scrapes sixteen exporters."""

import json
import re
import time
from collections import Counter
from random import Random

import pytest
import yaml

from e2e.prometheus import Prometheus, prometheus_program
from simulator.hardware.fabric import GI
from testing.backends.base import ROOT
from testing.deployment import values
from testing.processes import wait_for
from testing.volcano import pod, podgroup, workload_crds

RACKS = {label: [f"{label.lower()}-{n}" for n in range(8)] for label in ("0", "RackB")}
SECTION = (ROOT / "docs/reference/metrics.md").read_text().split("### Queries")[1].split("\n#")[0]
QUERIES = dict(re.findall(r"^\| (.+) \| `(.+)` \|$", SECTION, re.MULTILINE))
RULES = sorted(ROOT.glob("charts/*/files/rules.yaml"))
DASHBOARD = json.loads((ROOT / "charts/superpodexporter/files/dashboard.json").read_text())
PANELS = {p["title"]: p["targets"][0]["expr"] for p in DASHBOARD["panels"] if p["type"] != "row"}
# For each panel, the series that it is given and the rows that it then shows for SuperPod a.
FABRIC_PANELS = {
    "Open faults": (
        {
            'superpod_fault_start_time_seconds{superpod_name="a",reason="UrmaFault",nodes="n1"}': 7,
            'superpod_fault_start_time_seconds{superpod_name="b",reason="UrmaFault",nodes="n9"}': 8,
        },
        {'{superpod_name="a",reason="UrmaFault",nodes="n1"}': 7000},
    ),
    "Offline peers": (
        {
            'ubs_peer_online{superpod_name="a",node="n1",peer_slot_id="2",peer_host="n2"}': 1,
            'ubs_peer_online{superpod_name="a",node="n1",peer_slot_id="3",peer_host="n3"}': 0,
            'ubs_peer_online{superpod_name="a",node="n2",peer_slot_id="3",peer_host="n3"}': 0,
        },
        {'{superpod_name="a",peer_slot_id="3",peer_host="n3"}': 2},
    ),
    "UBS Engine modes": (
        {
            'ubs_engine_mode{superpod_name="a",node="n1",mode="clos"}': 1,
            'ubs_engine_mode{superpod_name="a",node="n2",mode="clos"}': 1,
            'ubs_engine_mode{superpod_name="b",node="n9",mode="ai"}': 1,
        },
        {'{superpod_name="a",mode="clos"}': 2},
    ),
}


@pytest.fixture(scope="module")
def site(module_site):
    prometheus_program("prometheus")
    module_site.install_our_crds()
    for number, (label, nodes) in enumerate(RACKS.items()):
        module_site.add_domain(number, " ".join(nodes), label=label)
        for node in nodes:
            # The API server adds a not-ready taint.
            module_site.core.patch_node(node, [{"op": "add", "path": "/spec/taints", "value": []}])
    yield module_site
    module_site.core.delete_collection_namespaced_pod("default", grace_period_seconds=0)


@pytest.fixture(scope="module")
def prometheus(site):
    exporters = [site.start("exporter", node=node) for node in site.hardware.fabric.servers]
    controller = site.start("controller", "--capacity-metrics")
    daemons = [daemon.wait_until_ready() for daemon in (*exporters, controller)]
    prometheus = Prometheus(site.folder, daemons, RULES)
    yield prometheus
    prometheus.stop()


def truth(fabric, labels):
    views = {view: Counter() for view in QUERIES}
    views["SuperPods"][""] = len(set(labels.values()))
    for name, server in fabric.servers.items():
        views["Nodes in each"][labels[name]] += 1
        for borrow in server.borrows.values():
            if borrow.kind == "numa":
                views["Borrowed, by SuperPod"][labels[name]] += borrow.size
                views["Borrowed, by node"][name] += borrow.size
                views["Lent, by node"][borrow.lender] += borrow.size
        for region in server.domain.regions.values():
            if region.provider == name:
                views["Shared memory provided"][labels[name]] += region.size
        for device, state in server.urma.items():
            if state.faulty:
                views["Faulty URMA devices"][f"{device} {labels[name]}"] = 0
    return {view: dict(counts) for view, counts in views.items()}


def test_every_query_equals_the_truth_before_and_after_changes(site, prometheus):
    fabric, random = site.hardware.fabric, Random(1)
    labels = {node: label for label, nodes in RACKS.items() for node in nodes}

    def check():
        expected = truth(fabric, labels)
        assert all(expected.values())
        answers = lambda: {view: prometheus.query(query) for view, query in QUERIES.items()}  # noqa: E731
        wait_for(lambda: answers() == expected, what=lambda: (answers(), expected))

    for nodes in RACKS.values():
        for number in range(20):
            one, other, third = random.sample(nodes, 3)
            kind = "numa" if number % 5 else "fd"
            fabric.borrow(one, other, f'job "{number}"', random.randint(1, 8) * GI, kind)
            if number < 4:
                fabric.share(one, f"region-{number}", random.randint(1, 8) * GI, [other, third])
    fabric.set_urma("0-3", "bonding_dev_2", faulty=True)
    check()

    for name in list(fabric.servers["0-1"].borrows):
        fabric.give_back("0-1", name)
    fabric.set_urma("0-3", "bonding_dev_2", faulty=False)
    fabric.set_urma("rackb-7", "bonding_dev_1", faulty=True)
    labels["rackb-2"] = "7"
    site.label("rackb-2", "7")
    check()
    assert prometheus.query("sum(ubs_exporter_up)") == {"": 16}


def test_every_dashboard_query_gives_the_right_data_and_real_series_raise_alerts(site, prometheus):
    fabric = site.hardware.fabric
    site.label("rackb-2", "RackB")
    for server in fabric.servers.values():
        server.borrows.clear()
        server.domain.regions.clear()
        for device in server.urma.values():
            device.faulty = False
    fabric.borrow("0-1", "0-2", "numa", 2 * GI)
    fabric.borrow("rackb-1", "rackb-2", "fd", 3 * GI, "fd")
    fabric.share("rackb-3", "region", GI, [])
    fabric.set_used("0-1", 256 * GI)
    fabric.set_link("0-3", "0-4", up=False)
    fabric.set_urma("rackb-5", "bonding_dev_1", faulty=True)
    site.hardware.switch("rackb-7", running=False)
    site.kubectl("cordon", "0-7")
    busy = ["0-0", "0-1", *RACKS["RackB"][:5]]
    site.cluster.apply(*(pod(f"on-{node}", {"cpu": "1"}, nodeName=node) for node in busy))
    unknown = ("FabricHealthy", "LinksUnknown"), ("MembershipConsistent", "NoReports")
    conditions = [*unknown, ("ReportsCurrent", "ReportMissing")]
    expected = {
        "SuperPods": {"": 2},
        "Usable nodes in all": {"": 15},
        "Most free nodes in one SuperPod": {"": 5},
        "UBS Engines down, of all SuperPods": {"": 1},
        "Conditions that are not True": {f"{r} {n} {t}": 1 for n in RACKS for t, r in conditions},
        "Tainted nodes": {"": 0},
        "Limit of taints, for all SuperPods": {"": 4},
        "Nodes held back by the limit": {"": 0},
        "Largest gang that can start now": {"": 5},
        "Nodes in quarantine": {},
        "Gangs with a problem, of all SuperPods": {},
        "Largest healthy gang": {"0": 7, "RackB": 8},
        "Open faults": {},
        "Offline peers": {"rackb-7 8 RackB": 7},
        "UBS Engine modes": {"mesh 0": 8, "mesh RackB": 7},
        "Missing links": {"0-3 0-4 0": 0, "0-4 0-3 0": 0},
        "Faulty URMA devices": {"bonding_dev_1 rackb-5 RackB": 0},
        "Usable nodes": {"0": 7, "RackB": 8},
        "Free nodes": {"0": 5, "RackB": 3},
        "Memory in use": {"0": 9 / 16, "RackB": 0.5},
        "Borrowed as NUMA nodes: top 20": {"0-1": 2 * GI},
        "Lent: top 20": {"0-2": 2 * GI, "rackb-2": 3 * GI},
        "Shared memory provided": {"RackB": GI},
    }

    def answers(chosen):
        return {t: prometheus.query(q.replace("$superpod", chosen)) for t, q in PANELS.items()}

    wait_for(lambda: answers(".*") == expected, what=lambda: answers(".*"))
    one = answers("RackB")
    assert (one["SuperPods"], one["Missing links"], one["Free nodes"]) == (
        {"": 1},
        {},
        {"RackB": 3},
    )
    assert prometheus.query("count by (superpod_name)(ubs_superpod_info)").keys() == set(RACKS)

    raised = lambda: set(prometheus.query("count by (alertname)(ALERTS)"))  # noqa: E731
    pending = {"UbsEngineDown", "UbsPeerOffline", "UbsLinkDown", "UbsUrmaDeviceFaulty"}
    pending |= {"SuperPodNodesUnusable", "SuperPodReportsNotCurrent"}
    # Its rules are loaded too, and it does not run here.
    pending |= {"SuperPodElasticAbsent"}
    wait_for(lambda: raised() == pending, what=raised)


@pytest.mark.parametrize("title", FABRIC_PANELS)
def test_a_panel_about_the_fabric_shows_the_right_rows(cluster, tmp_path, title):
    given, rows = FABRIC_PANELS[title]
    check = {
        "expr": PANELS[title].replace("$superpod", "a"),
        "exp_samples": [{"labels": labels, "value": value} for labels, value in rows.items()],
    }
    series = [{"series": name, "values": str(value)} for name, value in given.items()]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (tmp_path / "panel.yaml").write_text(json.dumps({"tests": [test]}))
    result = cluster.run(prometheus_program("promtool"), "test", "rules", tmp_path / "panel.yaml")
    assert "SUCCESS" in result.stdout


def test_each_alert_has_a_passing_promtool_test_and_a_runbook_entry(cluster):
    tests = ROOT / "e2e/alerts.yaml"
    cluster.run(prometheus_program("promtool"), "test", "rules", tests.name, cwd=tests.parent)
    groups = [group for path in RULES for group in yaml.safe_load(path.read_text())["groups"]]
    alerts = {rule["alert"] for group in groups for rule in group["rules"]}
    assert set(re.findall(r"- alertname: (\w+)", tests.read_text())) == alerts
    assert (
        set(re.findall(r"(?m)^### (\w+)$", (ROOT / "docs/guides/alerts.md").read_text())) == alerts
    )


def test_promtool_finds_only_the_documented_names_at_fault(site, prometheus):
    daemons = [site.daemons[0], site.daemons[16], site.start("agent", node="0-0")]
    for daemon in daemons:
        page = daemon.wait_until_ready().get("/metrics")[1]
        promtool = prometheus_program("promtool")
        result = site.cluster.run(promtool, "check", "metrics", stdin=page, check=False)
        faulted = {line.split()[0] for line in result.stderr.splitlines()}
        assert faulted <= {"ubs_mem_numa_borrow_count", "ubs_mem_shm_provide_count"}, result.stderr


def test_the_series_of_quarantine_and_of_gangs_reach_the_dashboard_and_the_alerts(site, tmp_path):
    for daemon in site.daemons:
        daemon.stop()
    site.delete_nodes()
    site.install_crds(workload_crds())
    site.install_hypernode_crd()
    site.add_domain(9, "q1 q2 q3 q4", label="Q")
    for node in ("q1", "q2", "q3", "q4"):
        site.core.patch_node(node, [{"op": "add", "path": "/spec/taints", "value": []}])
        site.start("agent", node=node)
    group = podgroup("train", 2, networkTopology={"mode": "hard", "highestTierAllowed": 2})
    pods = (pod(f"train-{node}", {"cpu": "1"}, "train", nodeName=node) for node in ("q1", "q3"))
    site.cluster.apply(group, *pods)
    flags = ("--hypernode-enabled", "--quarantine-delay=1s", "--quarantine-max=1")
    controller, began = site.start("controller", *flags).wait_until_ready(), time.time()
    for node in ("q1", "q2"):
        for device in site.hardware.fabric.servers[node].urma:
            site.hardware.fabric.set_urma(node, device, faulty=True)
        wait_for(lambda: values(controller, "superpod_quarantine_tainted"))
    recently = pytest.approx(1000 * (began + 60), abs=62_000)
    expected = {
        "Tainted nodes": {"": 1},
        "Limit of taints, for all SuperPods": {"": 1},
        "Nodes held back by the limit": {"": 1},
        "Largest gang that can start now": {"": 1},
        "Nodes in quarantine": {
            "false q1 UrmaFault Tainted Q": recently,
            "false q2 UrmaFault HeldBack Q": recently,
        },
        "Gangs with a problem, of all SuperPods": {
            "constraint-tier-too-high PodGroup train default ConstraintVoid": 1,
            "UrmaFault PodGroup train default FabricFault": 1,
        },
        "Largest healthy gang": {"Q": 2},
    }
    pending = {"SuperPodNodeQuarantined", "SuperPodQuarantineLimitReached"}
    pending |= {"SuperPodGangConstraintVoid", "SuperPodGangOnFault", "SuperPodFabricUnhealthy"}
    pending |= {"SuperPodElasticAbsent"}

    def answers():
        return {t: prometheus.query(PANELS[t].replace("$superpod", "Q")) for t in expected}

    def raised():
        return set(prometheus.query("count by (alertname)(ALERTS)"))

    prometheus = Prometheus(tmp_path, [controller], RULES)
    try:
        wait_for(lambda: answers() == expected, what=answers)
        wait_for(lambda: raised() == pending, what=raised)
    finally:
        prometheus.stop()
    page = controller.get("/metrics")[1]
    site.cluster.run(prometheus_program("promtool"), "check", "metrics", stdin=page)

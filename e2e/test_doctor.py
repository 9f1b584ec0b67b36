"""Each finding on a real API server: absent in a healthy cluster, raised by its cause."""

import json

import pytest

from e2e.diagnosis import doctor, finds
from e2e.doctor_cases import (
    CASES,
    GANG,
    HARD,
    LAYOUT,
    configure,
    dead_devices,
    gang,
    npu_data,
    start_controller,
)
from simulator.cluster.training import devices
from superpod.doctor.findings import CODES
from testing import released
from testing.deployment import hypernode_crds, stores_tier_name
from testing.foreign_crds import FOREIGN_CRDS
from testing.processes import wait_for
from testing.volcano import (
    CONFIGURATION,
    WITHOUT_PLUGIN,
    add_node,
    pod,
    podgroup,
    remove_workloads,
    workload_crds,
)

pytestmark = pytest.mark.no_kubelet


@pytest.fixture(scope="module")
def site(module_site):
    """Healthy, with a hard gang that runs in one SuperPod and one that has room."""
    site = module_site
    site.install_our_crds()
    site.install_hypernode_crd()
    site.install_crds(workload_crds())
    site.kubectl("create", "namespace", "volcano-system", check=False)
    configure(site, CONFIGURATION)
    site.agents = {}
    for label, nodes in LAYOUT.items():
        site.add_domain(int(label), nodes, label=label)
        for node in nodes.split():
            site.core.patch_node(node, [{"op": "remove", "path": "/spec/taints"}])
            site.agents[node] = site.start("agent", "--heartbeat=1s", node=node)
    add_node(site, "master", None)
    site.kubectl("label", "node", "master", "node-role.kubernetes.io/control-plane=")
    start_controller(site)
    site.cluster.apply(
        *(podgroup(name, 2, networkTopology=HARD) for name in ("running", "waiting")),
        *(pod(f"running-{node}", {"cpu": "1"}, "running", nodeName=node) for node in ("a1", "a2")),
        *(pod(f"waiting-{number}", {"cpu": "60"}, "waiting") for number in range(2)),
    )
    finds(site, [])
    yield site
    remove_workloads(site)
    site.kubectl("delete", "configmaps", "--all", "-nvolcano-system")


@pytest.mark.parametrize("name", CASES)
def test_a_finding_comes_with_its_cause_and_goes_with_it(site, name):
    broken, expected = CASES[name]
    with broken(site) as phrase:
        assert phrase in finds(site, expected)
    finds(site, [])


def test_the_advice_for_a_waiting_gang_follows_the_cause(site):
    def advice(count, cpu):
        with gang(site, nodes=[""] * count, requests={"cpu": cpu}):
            return [f["fix"] for f in doctor(site) if f["object"] == GANG]

    assert "even if empty" in advice(4, "40")[0]
    site.kubectl("cordon", "a3")
    assert "uncordon a3" in advice(3, "40")[0]
    site.kubectl("uncordon", "a3")
    with gang(site, requests={"example.org/absent": "1"}):
        assert [f["fix"].partition(":")[0] for f in doctor(site)] == [
            "no node offers example.org/absent"
        ]


def test_a_stale_report(site):
    assert site.agents["b2"].stop() == 0
    finds(site, ["report-stale Node/b2"], "--stale-after=5s")
    assert doctor(site, "--stale-after=5s", "--ignore=report-stale") == []
    site.start("agent", "--heartbeat=1s", node="b2")
    finds(site, [], "--stale-after=5s")


def test_what_a_user_may_not_read_is_said_to_be_unchecked(site):
    user = {"token": site.issue_token("exporter")}
    kubeconfig = site.cluster.write_kubeconfig(site.folder / "limited", user)
    nothing, *findings = doctor(site, kubeconfig=kubeconfig)
    assert (nothing["code"], nothing["severity"]) == ("nothing-checked", "error")
    assert {finding["code"] for finding in findings} == {"check-skipped"}
    assert all("403" in finding["message"] for finding in findings)
    result = site.command("status", kubeconfig=kubeconfig)
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot read superpods" in result.stderr


def test_a_preview_names_the_objects_and_the_gang_and_changes_nothing(site):
    before = site.all("hypernodes"), site.cluster.get("nodes")
    result = site.command("doctor", "--relabel=a2=1", "-ojson")
    preview = json.loads(result.stdout)
    assert result.returncode == 1
    assert [tuple(change.values()) for change in preview["changes"]] == [
        ("SuperPod/superpod-0", "update", [], ["a2"]),
        ("HyperNode/hn-t1-0", "update", [], ["a2"]),
        ("SuperPod/superpod-1", "update", ["a2"], []),
        ("HyperNode/hn-t1-1", "update", ["a2"], []),
    ]
    (error,) = [finding for finding in preview["findings"] if finding["severity"] == "error"]
    assert (error["code"], error["object"]) == ("gang-split", "PodGroup/default/running")
    together = site.command("doctor", *(f"--relabel=a{n}=Rack_A" for n in (1, 2, 3)))
    assert together.returncode == 0
    assert "HyperNode/hn-t1-0" in together.stdout
    assert "No gang would be split" in together.stdout
    assert "No object would change" in site.command("doctor", "--relabel=a1=").stdout
    assert site.command("doctor", "--relabel=nobody=1").returncode == 2
    assert (site.all("hypernodes"), site.cluster.get("nodes")) == before


def test_a_preview_of_a_drain_has_its_exit_status_and_changes_nothing(site):
    def drain(*args):
        result = site.command("doctor", *args)
        return result.returncode, result.stdout + result.stderr

    before = site.cluster.get("nodes"), site.kubectl("get", "pods", "-ndefault", "-ojson")
    status, shown = drain("--drain=a1", "-ojson")
    preview = json.loads(shown)
    assert (status, [f["code"] for f in preview.pop("findings")]) == (0, ["gang-will-stop"])
    stopped = {"pods": ["running-a1"], "outcome": "stops", "roomIn": "superpod-0", "size": None}
    assert preview == {"nodes": ["a1"], "gangs": [stopped | {"object": "PodGroup/default/running"}]}
    assert drain("--drain=b1") == (0, "No gang runs on b1.\n")
    with gang(site, nodes=("b1", "b2"), requests={"cpu": "40"}):
        status, shown = drain("--drain=b1")
        assert (status, f"error gang-will-strand {GANG}" in shown) == (1, True)
        assert drain("--drain=b1", "--ignore=gang-will-strand")[0] == 0
    assert drain("--drain=b9") == (2, "superpod: --drain: there is no Node named b9\n")
    assert drain("--drain=b1", "--relabel=b1=0")[0] == 2
    assert (site.cluster.get("nodes"), site.kubectl("get", "pods", "-ndefault", "-ojson")) == before


def test_status_shows_quarantine_npus_and_the_gangs_that_they_touch(site):
    with dead_devices(site, nodes=["a2"]), npu_data(site, devices.device_info("b1", [3])):
        wait_for(lambda: "a2    Tainted" in site.command("status").stdout)
        status = json.loads(site.command("status", "-ojson").stdout)
        assert [(q["node"], q["tainted"], q["reason"]) for q in status["quarantine"]] == [
            ("a2", True, "UrmaFault")
        ]
        assert [(h["node"], h["failed"]) for h in status["npuHealth"]] == [("b1", ["3"])]
        assert [gang["object"] for gang in status["touchedGangs"]] == ["PodGroup/default/running"]
        # The controller's account may not read ConfigMaps.
        user = {"token": site.issue_token("controller")}
        kubeconfig = site.cluster.write_kubeconfig(site.folder / "no-configmaps", user)
        offer = {"status": {"capacity": {"huawei.com/Ascend910": "8"}}}
        site.core.patch_node_status("b1", offer)
        limited = site.command("status", kubeconfig=kubeconfig)
        assert (limited.returncode, "a2    Tainted" in limited.stdout) == (0, True)
        assert "NPU health is not shown: cannot read configmaps in kube-system" in limited.stderr
    finds(site, [])


def test_status_also_as_a_kubectl_plugin(site):
    site.hardware.fabric.set_link("a1", "a3", up=False)
    site.kubectl("cordon", "a3")
    site.shows("superpod-0", FabricHealthy="LinkMissing")
    wait_for(lambda: site.command("status", "0").stdout.count(" X") == 3)
    plugin = ["kubectl", "superpod", "status", "--fits=cpu=32", "--context=local"]
    assert site.cluster.run(*plugin).stdout.startswith(
        "NAME        NODES  USABLE  MEMORY     CUT  FAULTS  FITS  CONDITIONS\n"
        "superpod-0  3      2       384/768Gi  1    0       2     LinkMissing\n"
        "superpod-1  2      2       256/512Gi  0    0       4     OK\n"
        "\n"
        "NODE  QUARANTINE  SINCE"
    )
    early = site.cluster.run("kubectl", "superpod", "--context=local", "status")
    assert early.stdout.split("\n\n")[0] == site.command("status").stdout.split("\n\n")[0]
    assert site.command("status", "superpod-0").stdout.endswith(
        "     1  2  3\n 1   .  +  X\n 2   +  .  +\n 3   X  +  .\n"
    )
    assert "no context named 'other'" in site.command("status", "--context=other").stderr
    site.hardware.fabric.set_link("a1", "a3", up=True)
    site.kubectl("uncordon", "a3")
    finds(site, [])


def test_the_plugin_is_only_a_warning_before_volcano_1_14(site):
    old = next(crd for crd in hypernode_crds().values() if not stores_tier_name(crd))
    site.install_hypernode_crd(old)
    configure(site, WITHOUT_PLUGIN)
    assert [finding["severity"] for finding in doctor(site)] == ["warning"]
    configure(site, CONFIGURATION)
    site.install_hypernode_crd()


def test_crds_that_are_foreign_or_missing(site):
    names = [f"CustomResourceDefinition/{crd['metadata']['name']}" for crd in FOREIGN_CRDS]
    for state in ("foreign", "missing"):
        if state == "foreign":
            for definition in FOREIGN_CRDS:
                site.install_crds(json.dumps(definition))
        else:
            site.kubectl("delete", "crd", *(name.partition("/")[2] for name in names))
        assert [f["object"] for f in doctor(site) if f["code"] == f"crd-{state}"] == sorted(names)
    site.install_our_crds()


def test_every_code_has_a_case():
    covered = {found.split()[0] for _, expected in CASES.values() for found in expected}
    covered |= {found.split()[0] for found in released.FINDINGS}
    covered |= {"gang-will-stop", "gang-will-strand"}
    covered |= {"gang-waiting", "nothing-checked"}  # see test_why.py
    assert covered | {"report-stale", "check-skipped", "crd-foreign", "crd-missing"} == set(CODES)

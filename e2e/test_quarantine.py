"""Quarantine on a real API server, under the chart's account, and with real schedulers."""

import contextlib
import time

import pytest

from testing.deployment import Site
from testing.hardware import ServedHardware
from testing.processes import Process, wait_for
from testing.volcano import Volcano, pod, podgroup, remove_workloads

TAINT = "matrix.openfuyao.cn/fabric-fault"
HARD = {"mode": "hard", "highestTierAllowed": 1}
WHOLE_NODE = {"cpu": "60"}
QUICK = ("--hypernode-enabled", "--quarantine-delay=1s", "--release-delay=1s")


def add_superpod(site, label, nodes):
    site.add_domain(int(label), nodes, label)
    for node in nodes.split():
        # The API server adds a not-ready taint, which a node controller would remove.
        site.core.patch_node(node, [{"op": "add", "path": "/spec/taints", "value": []}])
        site.start("agent", node=node)


def healthy(site, *labels):
    names = [f"superpod-{label}" for label in labels]
    wait_for(lambda: all(site.conditions(n).get("FabricHealthy") == "Healthy" for n in names), 180)


def tainted(site):
    nodes = site.core.list_node().items
    return {n.metadata.name: t.value for n in nodes for t in n.spec.taints or () if t.key == TAINT}


def taints(site, within=60, **expected):
    wait_for(lambda: tainted(site) == expected, within, what=lambda: tainted(site))


def conditions(site, node):
    return {c.type: c.status for c in site.core.read_node(node).status.conditions}


def set_urma(site, node, *, faulty):
    for device in site.hardware.fabric.servers[node].urma:
        site.hardware.fabric.set_urma(node, device, faulty=faulty)


def test_only_our_own_taint_and_condition_come_and_go_also_across_a_failover(site):
    add_superpod(site, "0", "a1 a2 a3")
    leader = site.start("controller", *QUICK)
    healthy(site, "0")
    site.start("controller", *QUICK).wait_until_ready()
    theirs = {
        "key": "theirs",
        "value": "x",
        "effect": "NoExecute",
        "timeAdded": "2030-01-01T00:00:00Z",
    }
    site.core.patch_node("a3", {"spec": {"taints": [theirs]}})
    site.core.patch_node_status(
        "a3", {"status": {"conditions": [{"type": "Own", "status": "True"}]}}
    )

    site.hardware.fabric.set_link("a2", "a3", up=False)
    taints(site, a3="LinkMissing")
    wait_for(
        lambda: conditions(site, "a3") == dict.fromkeys(["Ready", "Own", "UBFabricFault"], "True")
    )
    assert "UBFabricFault" not in conditions(site, "a1")
    wait_for(lambda: "Quarantined" in site.kubectl("describe", "node", "a3"))
    site.kubectl("cordon", "a3")

    assert leader.stop() == 0
    site.hardware.fabric.set_link("a2", "a3", up=True)
    taints(site)
    assert site.cluster.get("node", "a3")["spec"] == {"taints": [theirs], "unschedulable": True}
    assert conditions(site, "a3") == {"Ready": "True", "Own": "True", "UBFabricFault": "False"}
    assert "NodesTainted" not in site.conditions("superpod-0")


def test_a_dry_run_then_on_then_off_by_editing_the_stored_choice(site):
    def choose(mode):
        patch = f'{{"spec": {{"quarantine": "{mode}"}}}}'
        site.kubectl("patch", "superpodconfig", "cluster", "--type=merge", "-p", patch)

    add_superpod(site, "0", "a1 a2")
    first = site.start("controller", *QUICK, "--quarantine=dry-run")
    healthy(site, "0")
    first.logs('stored .*"quarantine":"dry-run"')
    first.stop()
    site.start("controller", *QUICK)
    set_urma(site, "a1", faulty=True)
    wait_for(lambda: "WouldQuarantine" in dict(site.events("superpod-0")))
    assert tainted(site) == {}
    choose("on")
    taints(site, a1="UrmaFault")
    choose("off")
    taints(site)
    wait_for(lambda: conditions(site, "a1") == {"Ready": "True"})
    wait_for(lambda: "quarantine" not in site.all("superpods")["superpod-0"]["status"])


@pytest.mark.no_kubelet
def test_kube_scheduler_keeps_off_the_tainted_node_until_its_release(site, request):
    def placed():
        return sorted(filter(None, (p.spec.node_name for p in pods().items)))

    def pods():
        return site.core.list_namespaced_pod("default")

    add_superpod(site, "0", "a1 a2 a3")
    site.start("controller", *QUICK[1:], "--no-hypernode-enabled", "--quarantine=on")
    flags = [f"--kubeconfig={site.cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    scheduler = Process([site.cluster.assets / "kube-scheduler", *flags], site.folder / "sched.log")
    request.addfinalizer(scheduler.stop)
    request.addfinalizer(lambda: remove_workloads(site))
    healthy(site, "0")
    site.hardware.fabric.set_link("a2", "a3", up=False)
    taints(site, a3="LinkMissing")
    site.cluster.apply(
        *(pod(f"p{n}", WHOLE_NODE, schedulerName="default-scheduler") for n in "123")
    )
    wait_for(lambda: "untolerated taint" in site.kubectl("get", "pods", "-ndefault", "-ojson"))
    wait_for(lambda: placed() == ["a1", "a2"], what=placed)
    site.hardware.fabric.set_link("a2", "a3", up=True)
    wait_for(lambda: placed() == ["a1", "a2", "a3"], what=placed)


@pytest.fixture
def default_site(cluster, tmp_path):
    """The daemons have their default intervals and delays."""
    with (
        ServedHardware() as hardware,
        contextlib.closing(Site(cluster, hardware, tmp_path, quick=False)) as site,
    ):
        site.install_our_crds()
        yield site


@pytest.mark.volcano
@pytest.mark.timeout(1200)
def test_with_default_settings_20_of_20_hard_gangs_land_on_healthy_nodes(default_site):
    def submit(name, size):
        pods = [pod(f"{name}-{number}", WHOLE_NODE, name) for number in range(size)]
        site.cluster.apply(podgroup(name, size, networkTopology=HARD), *pods)

    def land(name, size):
        submit(name, size)
        return set(volcano.placed(f"{name}-").values())

    site = default_site
    racks = [{f"{rack}{slot}" for slot in range(1, 9)} for rack in "ab"]
    with Volcano(site) as volcano:
        volcano.start().clear()
        site.start("controller", "--hypernode-enabled")
        for label, rack in enumerate(racks):
            add_superpod(site, str(label), " ".join(sorted(rack)))
        healthy(site, "0", "1")

        site.hardware.fabric.set_link("a2", "a5", up=False)
        set_urma(site, "a7", faulty=True)
        broken_at = time.monotonic()
        taints(site, within=120, a5="LinkMissing", a7="UrmaFault")
        print(f"tainted after {time.monotonic() - broken_at:.0f} s")
        volcano.catch_up()
        sound = [racks[0] - {"a5", "a7"}, racks[1]]
        for number in range(20):
            nodes = land(f"gang{number}", 2 + number % 7)
            assert any(nodes <= rack for rack in sound), nodes
            remove_workloads(site)
            volcano.catch_up()

        assert land("full", 8) == sound[1]
        submit("waiting", 7)
        volcano.catch_up()
        assert set(volcano.placement("waiting").values()) == {None}
        site.hardware.fabric.set_link("a2", "a5", up=True)
        set_urma(site, "a7", faulty=False)
        taints(site, within=200)
        nodes = set(volcano.placed("waiting").values())
        assert nodes <= racks[0]
        assert nodes & {"a5", "a7"}

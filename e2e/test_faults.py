import json
import re

import pytest

from e2e.proxy import Proxy
from simulator.hardware.ubse.engine import EngineFault
from superpod.ubse.codec import Call
from testing.deployment import scrape, values
from testing.foreign_crds import FOREIGN_CRDS, KINDS
from testing.processes import wait_for


def test_the_daemons_wait_for_crds_that_come_later(bare_site):
    site = bare_site
    site.add_domain(0, "n1")
    daemons = [site.start("agent", node="n1"), site.start("controller", "--hypernode-enabled")]
    for daemon in daemons:
        daemon.logs("matrixmetrics.* its CRD is not installed")
        assert daemon.get("/readyz")[0] == 503
    site.install_our_crds()
    site.shows("superpod-0", HyperNodeReady="CRDMissing")
    site.install_hypernode_crd()
    site.reaches({"0": "n1"})
    site.shows("superpod-0", HyperNodeReady="InSync")
    for daemon in daemons:
        daemon.wait_until_ready()


@pytest.mark.control_plane
def test_a_restart_of_the_api_server_with_a_node_deleted_unseen(site):
    site.add_domain(None, "n1 n2", label="0")
    with Proxy(site.cluster) as proxy:
        # A slow restart would cost it the Lease, and it would list again for that reason instead.
        flags = "--hypernode-enabled", "--watch-timeout=30s", "--no-leader-elect"
        controller = site.start("controller", *flags, port=proxy.port)
        site.reaches({"0": "n1 n2"})
        uids = site.uids()
        proxy.silence_open_connections()
        site.core.delete_node("n2")
        site.cluster.apiserver.popen.kill()
        site.cluster.apiserver.popen.wait()
        site.cluster.start_apiserver()
        controller.logs("watching nodes failed and will be retried")
        site.reaches({"0": "n1"})
        assert site.uids() == uids
        assert controller.stop() == 0


def test_a_relabel_behind_a_silent_watch(site):
    site.add_domain(None, "n1 n2", label="0")
    with Proxy(site.cluster) as proxy:
        controller = site.start(
            "controller", "--hypernode-enabled", "--watch-timeout=4s", port=proxy.port
        )
        site.reaches({"0": "n1 n2"})
        proxy.silence_open_connections()
        site.label("n2", "1")
        site.reaches({"0": "n1", "1": "n2"})
        assert "did not answer in time" in controller.log
        assert controller.stop() == 0


def test_requests_and_watches_go_on_with_a_rotated_token(site):
    site.add_domain(None, "n1 n2", label="0")
    site.kubectl("create", "secret", "generic", "anchor")
    old = site.issue_token("controller", secret="anchor")
    controller = site.start("controller", "--hypernode-enabled", "--watch-timeout=2s")
    site.reaches({"0": "n1 n2"})
    uids = site.uids()

    site.kubectl("delete", "secret", "anchor")
    stale = site.cluster.write_kubeconfig(site.folder / "stale", {"token": old})
    wait_for(lambda: not site.kubectl("get", "--raw=/api", "--kubeconfig", stale, check=False))
    controller.logs("401 Unauthorized")
    site.issue_token("controller")
    site.label("n1", "1")
    site.reaches({"0": "n2", "1": "n1"})
    assert site.uids().items() > uids.items()
    controller.wait_until_ready()


@pytest.mark.parametrize("plural", ["superpods", "matrixmetrics", "hypernodes"])
def test_a_crd_that_is_deleted_and_restored(site, plural):
    site.add_domain(0, "n1 n2")
    daemons = [site.start("agent", node=node) for node in ("n1", "n2")]
    daemons.append(site.start("controller", "--hypernode-enabled"))
    site.reaches({"0": "n1 n2"})
    unaffected = {name: uid for name, uid in site.uids().items() if name not in site.all(plural)}

    (name,) = [crd for crd in site.kubectl("get", "crd", "-oname").split() if f"/{plural}." in crd]
    site.kubectl("delete", name)
    daemons[-1].logs(f"{plural}.* its CRD is not installed")
    site.install_our_crds()
    site.install_hypernode_crd()
    site.reaches({"0": "n1 n2"})
    site.shows("superpod-0", ReportsCurrent="AllCurrent", HyperNodeReady="InSync")
    for daemon in daemons:
        daemon.wait_until_ready()
    assert site.uids().items() >= unaffected.items()


def test_a_crd_of_the_same_name_with_another_schema_is_not_written_to(bare_site):
    site = bare_site
    site.install_crds(json.dumps({"apiVersion": "v1", "kind": "List", "items": FOREIGN_CRDS}))
    theirs = {"apiVersion": "matrix.openfuyao.cn/v1", "metadata": {"name": "n1"}}
    site.cluster.apply(*(theirs | {"kind": kind, "spec": {"theirs": "yes"}} for kind in KINDS))
    before = site.all("superpods"), site.all("matrixmetrics")
    site.add_domain(0, "n1", label="0")
    daemons = [site.start("agent", node="n1"), site.start("controller", "--resync=200ms")]
    for daemon in daemons:
        daemon.logs("has another schema, so nothing is written")
        wait_for(lambda daemon=daemon: "another schema" in daemon.get("/readyz")[1])
    wait_for(lambda: sum(values(daemons[0], "superpod_agent_ubse_reads_total")) > 20)
    assert (site.all("superpods"), site.all("matrixmetrics")) == before

    site.install_our_crds()
    site.shows("superpod-0", ReportsCurrent="AllCurrent")


def test_the_exporter_and_the_agent_follow_ubs_engine_and_the_label(site):
    site.add_domain(0, "n1", label="0")
    exporter = site.start("exporter", node="n1")
    agent = site.start("agent", node="n1")
    site.start("controller", "--hypernode-enabled")
    site.reaches({"0": "n1"})
    uids = site.uids()
    healthy = lambda: values(exporter, "ubs_urma_device_healthy")  # noqa: E731
    for faulty in (False, True, False):
        site.hardware.fabric.set_urma("n1", "bonding_dev_1", faulty=faulty)
        assert healthy() == [0 if faulty else 1, 1]
        site.shows("superpod-0", FabricHealthy="UrmaFault" if faulty else "Healthy")

    for running in (False, True):
        site.hardware.switch("n1", running)
        site.shows("superpod-0", ReportsCurrent="AllCurrent" if running else "ReadFailing")
        assert values(exporter, "ubs_exporter_up") == [running]
        assert healthy() == ([1, 1] if running else [])
    assert site.uids() == uids
    wait_for(lambda: re.search("Warning +UrmaFault .* n1", site.kubectl("describe", "superpods")))

    site.hardware.engines["n1"].faults.append(EngineFault(Call.NUMA_STATS, garbled=True))
    agent.logs("numa_stats failed and will be retried: short reply")

    site.label("n1", "Rack_B")
    wait_for(lambda: scrape(exporter, "ubs_superpod_info")[0][0]["superpod_name"] == "Rack_B")


def test_a_urma_call_that_never_returns_piles_up_no_threads(site):
    site.add_domain(0, "n1", label="0")
    exporter = site.start("exporter", "--ubse-timeout=1s", node="n1").wait_until_ready()

    def threads():
        with open(f"/proc/{exporter.popen.pid}/status") as status:  # noqa: PTH123
            return int(re.search(r"Threads:\s+(\d+)", status.read())[1])

    before = threads()
    site.hardware.engines["n1"].faults.append(EngineFault(Call.URMA_DEVICES, delay=1e6))
    for _ in range(20):
        page = exporter.get("/metrics")[1]
        assert "ubs_mem_numa_borrow_count{" in page
        assert "ubs_urma_device" not in page
    assert threads() <= before

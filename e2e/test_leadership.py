"""Two controllers under one Lease."""

import signal

import pytest

from testing.deployment import scrape, values
from testing.processes import wait_for
from testing.volcano import workload_crds

BEFORE = {"0": "a1 a2", "1": "b1"}
AFTER = {"0": "a1", "1": "a2 b1"}


@pytest.fixture
def replicas(site):
    site.add_domain(None, "a1 a2", label="0")
    site.add_domain(None, "b1", label="1")
    leader = site.start("controller", "--hypernode-enabled", "--leader-elect")
    site.reaches(BEFORE)
    standby = site.start("controller", "--hypernode-enabled", LEADER_ELECT="1").wait_until_ready()
    assert [values(c, "superpod_controller_leader") for c in (leader, standby)] == [[1], [0]]
    uids = site.uids()
    yield leader, standby
    assert values(standby, "superpod_controller_leader") == [1]
    assert site.uids() == uids


def test_the_lease_passes_on_at_sigterm(site, replicas):
    leader, standby = replicas
    site.label("a2", "1")
    site.reaches(AFTER)
    assert scrape(standby, "superpod_controller_writes_total") == []
    assert leader.stop() == 0
    assert "released Lease kube-system/superpod-controller" in leader.log
    # Nobody holds it, or the standby has it already: there is no waiting for it to run out.
    holder = site.cluster.get("lease", "superpod-controller")["spec"].get("holderIdentity")
    assert not holder or holder not in leader.log
    site.label("a2", "0")
    site.reaches(BEFORE)
    wait_for(lambda: [r for r, _ in site.events("superpod-0")].count("MembersChanged") >= 1)


def test_a_killed_leader_is_replaced(site, replicas):
    leader, _ = replicas
    leader.popen.kill()
    leader.popen.wait()
    site.label("a2", "1")
    site.reaches(AFTER)


@pytest.mark.control_plane
def test_a_leader_that_was_frozen_past_its_lease_writes_nothing_and_exits(site, replicas):
    leader, _ = replicas
    leader.popen.send_signal(signal.SIGSTOP)
    try:
        # These wait in its socket, and would have it write as soon as it wakes.
        site.label("a2", "2")
        site.label("a2", "1")
        site.reaches(AFTER)
        site.shows("superpod-1", HyperNodeReady="InSync")

        def writes():
            sent = site.requests("controller", "create", "update", "patch", "delete")
            return [r for r in sent if r["objectRef"]["resource"] != "events"]

        before = writes()
    finally:
        leader.popen.send_signal(signal.SIGCONT)
    assert leader.popen.wait(60) == 1
    assert "lost Lease kube-system/superpod-controller" in leader.log
    assert writes() == before


def test_a_bare_controller_in_another_namespace_stands_by_and_then_takes_over(site):
    site.add_domain(None, "a1 a2", label="0")
    site.add_domain(None, "b1", label="1")
    leader = site.start("controller", "--hypernode-enabled")
    site.reaches(BEFORE)
    uids = site.uids()
    stray = site.start("controller", "--namespace=default", admin=True).wait_until_ready()
    wait_for(lambda: "holds Lease kube-system/superpod-controller" in stray.log)
    site.label("a2", "1")
    site.reaches(AFTER)
    assert scrape(stray, "superpod_controller_writes_total") == []
    assert site.uids() == uids
    assert leader.stop() == 0
    wait_for(lambda: values(stray, "superpod_controller_leader") == [1])
    site.label("a2", "0")
    site.reaches(BEFORE)
    assert site.uids() == uids
    back = site.start("controller", "--hypernode-enabled")
    wait_for(lambda: "holds Lease default/superpod-controller" in back.log)


def test_a_controller_whose_namespace_does_not_exist_uses_the_usual_one(site):
    site.add_domain(None, "a1", label="0")
    controller = site.start("controller", "--hypernode-enabled", "--namespace=gone", admin=True)
    site.reaches({"0": "a1"})
    assert "under Lease kube-system/superpod-controller" in controller.log


@pytest.mark.control_plane
@pytest.mark.no_kubelet
def test_bare_controllers_outlive_an_outage_that_costs_them_their_leases(site):
    site.add_domain(None, "a1 a2", label="0")
    site.add_domain(None, "b1", label="1")
    controller = site.start("controller", "--hypernode-enabled")
    site.install_crds(workload_crds())
    elastic = site.start("elastic")
    site.reaches(BEFORE)
    elastic.logs("leading as")
    uids = site.uids()
    site.cluster.apiserver.stop()
    try:
        controller.logs("lost Lease kube-system/superpod-controller")
        elastic.logs("lost Lease kube-system/superpod-elastic")
    finally:
        site.cluster.start_apiserver()
    assert [controller.popen.poll(), elastic.popen.poll()] == [None, None]
    wait_for(lambda: elastic.log.count("leading as") == 2)
    site.label("a2", "1")
    site.reaches(AFTER)
    assert values(controller.wait_until_ready(), "superpod_controller_leader") == [1]
    assert site.uids() == uids

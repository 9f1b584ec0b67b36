"""The guide for kube-scheduler, run as printed against the real one."""

import contextlib
import json

import pytest
import yaml

from e2e.guides import (
    Guide,
    add_members,
    add_outsider,
    placed,
    remove_jobs,
    running_jobs,
    wait_until_labelled,
    wait_until_quarantined,
)
from simulator.cluster.nodes import NPU
from testing.exports import RACK, ZONE
from testing.volcano import pod

pytestmark = pytest.mark.no_kubelet
GUIDE = Guide("kube-scheduler")
SOUND = {"a1", "a2"}, {"b1", "b2", "b3"}


@pytest.fixture(scope="module")
def running(module_site):
    """Two SuperPods of three, in racks of one name in two zones. a3 is in quarantine."""
    site = module_site
    site.install_our_crds()
    add_members(site, "0", "a1 a2 a3", **{RACK: "r1", ZONE: "z1"})
    add_members(site, "1", "b1 b2 b3", **{RACK: "r1", ZONE: "z2"})
    add_outsider(site)
    for device in site.hardware.fabric.servers["a3"].urma:
        site.hardware.fabric.set_urma("a3", device, faulty=True)
    with running_jobs(site):
        site.start("agent", node="a3")
        GUIDE.start_controller(site)
        wait_until_labelled(site)
        wait_until_quarantined(site, "a3")
        yield site


@pytest.fixture
def site(running):
    remove_jobs(running)
    return running


@contextlib.contextmanager
def occupied(site, nodes):
    for node in nodes:
        site.core.create_namespaced_pod("default", pod(node, {NPU: "8"}, nodeName=node))
    yield
    for node in nodes:
        site.core.delete_namespaced_pod(node, "default", grace_period_seconds=0)


def test_a_job_stays_in_the_superpod_of_its_first_pod_and_the_guide_gets_it_out(site):
    with occupied(site, SOUND[1]):
        GUIDE.run(site, "kind: Job")
        assert placed(site, "train", 2, pending=1) == SOUND[0]
    # This Job gets its nodes after the scheduler has seen them become free.
    site.cluster.apply(GUIDE.job("second", 4))
    assert placed(site, "second", 3, pending=1) == SOUND[1]
    assert placed(site, "train", 2, pending=1) == SOUND[0]

    remove_jobs(site)
    room = json.loads(GUIDE.run(site, "superpod status", OUTPUT="json").stdout)
    assert [superpod["fits"] for superpod in room["superPods"]] == [2, 3]
    job = GUIDE.job("train", 3)
    job["spec"]["template"]["spec"] |= yaml.safe_load(GUIDE.block("yaml", "nodeSelector"))
    site.cluster.apply(job)
    assert placed(site, "train", 3) == SOUND[1]


def test_racks_of_one_name_stay_apart_with_a_term_for_the_zone(site):
    job, terms = GUIDE.job("train", 4), yaml.safe_load(GUIDE.block("yaml", ZONE))
    job["spec"]["template"]["spec"]["affinity"]["podAffinity"] = terms
    with occupied(site, SOUND[0]):
        site.cluster.apply(job)
        assert placed(site, "train", 3, pending=1) == SOUND[1]
    site.cluster.apply(GUIDE.job("second", 2))
    assert placed(site, "second", 2) == SOUND[0]
    assert placed(site, "train", 3, pending=1) == SOUND[1]

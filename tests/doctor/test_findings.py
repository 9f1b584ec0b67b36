"""Each finding of `doctor`: absent in a healthy cluster, and raised by its cause."""

import asyncio

import pytest

from simulator.cluster.apiserver.errors import StatusError
from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.training import devices
from superpod.doctor.findings import CODES
from superpod.runtime.settings import Limit
from testing import released
from testing.ascend import ascend_job
from testing.foreign_crds import FOREIGN_CRDS
from testing.rig import CRDS, STALE_AFTER, hypernode, parent_hypernode
from tests.doctor.cluster import (
    CONFIG,
    GANG,
    HARD,
    JOB,
    RACK,
    SCHEDULER,
    SUPERPOD_CRD,
    containers,
    create,
    exempt,
    findings,
    gang,
    install_kueue,
    kill_urma,
    npus,
    queued_job,
    report_node,
    report_npus,
    restart_controller,
)

CASES = []


def case(code, subject, phrase=""):
    """Register a function that breaks the cluster, and may return the seconds to wait."""

    def register(function):
        CASES.append(pytest.param(function, code, subject, phrase, id=function.__name__))
        return function

    return register


def label(rig, node, value):
    labels = {"unifiedbus.com/superpod": value}
    rig.storage.patch("nodes", node, {"metadata": {"labels": labels}})


def configure(rig, old, new):
    data = {"scheduler.conf": SCHEDULER.replace(old, new)}
    rig.storage.patch("configmaps", CONFIG.partition("/")[2], {"data": data})


def replace_crd(rig, definition):
    rig.storage.edit(CRDS, SUPERPOD_CRD, lambda old: old.update(spec=definition["spec"]))


def before_the_upgrade(rig):
    """The new controller will move a3, which runs in a gang, by the label that it has now."""
    rig.signal(rig.leader, kill=True)
    replace_crd(rig, released.CRDS["superpods"])
    label(rig, "a3", "1")
    gang(rig, ("a1", "a3"))


case("crd-outdated", f"CustomResourceDefinition/{SUPERPOD_CRD}")(before_the_upgrade)
case("membership-will-change", "SuperPod/superpod-0", "removed a3")(before_the_upgrade)
case("gang-will-split", GANG, "superpod-0 (a1), superpod-1 (a3)")(before_the_upgrade)


@case("crd-missing", f"CustomResourceDefinition/{SUPERPOD_CRD}")
def no_crd(rig):
    rig.remove_crd("superpods")


@case("crd-foreign", f"CustomResourceDefinition/{SUPERPOD_CRD}", "another schema")
def crd_of_another_program(rig):
    replace_crd(rig, FOREIGN_CRDS[0])


@case("controller-missing", "Deployment/kube-system/kube-matrix-controller", "nobody has renewed")
def dead_controller(rig):
    rig.signal(rig.leader, kill=True)
    return 70


@case("objects-outdated", "SuperPod/superpod-0", "should have removed a3")
def label_that_has_just_changed(rig):
    label(rig, "a3", "1")
    return 0


@case("write-refused", "SuperPod/superpod-0", "403")
def controller_that_may_not_write(rig):
    def update(plural, obj, actor="operator", **options):
        if plural == "superpods" and not options.get("status"):
            raise StatusError(403, "Forbidden", "denied by a policy")
        return allowed(plural, obj, actor, **options)

    allowed, rig.storage.update = rig.storage.update, update
    label(rig, "a3", "1")


@case("node-unassigned", "Node/x1", "no report")
def node_without_label_or_report(rig):
    rig.labelled(None, "x1")


@case("report-missing", "Node/x1")
def member_without_an_agent(rig):
    rig.labelled("2", "x1")


@case("report-stale", "Node/b1", "minutes old")
def dead_agent(rig):
    rig.signal("agent/b1", kill=True)
    return STALE_AFTER + 30


@case("report-failing", "Node/a3", "calls fail")
@case("node-offline", "SuperPod/superpod-0", "the peers of a3 have lost")
def stopped_daemon(rig):
    rig.engines["a3"].switch(running=False)


@case("member-held", "Node/b1", "stays in 1")
def report_that_is_deleted(rig):
    label(rig, "b1", None)
    loop = asyncio.get_running_loop()
    loop.call_later(20, lambda: rig.signal("agent/b1", kill=True))
    loop.call_later(21, rig.storage.delete, "matrixmetrics", "b1")


@case("label-disagrees", "SuperPod/superpod-0", "(a1, a2) from (a3)")
def label_that_parts_peers(rig):
    label(rig, "a3", "7")


@case("ids-disagree", "SuperPod/superpod-5", "(c1) from (c2)")
def peers_with_different_ids(rig):
    rig.domain(0, "c1 c2")
    for node, value in {"c1": "5", "c2": "6"}.items():
        rig.storage.patch("nodes", node, {"metadata": {"annotations": {"superPodID": value}}})


@case("domains-merged", "SuperPod/superpod-0", "(a1, a2, a3), (b1, b2)")
def two_domains_under_one_id(rig):
    for node in ("b1", "b2"):
        label(rig, node, "0")


@case("mesh-broken", "SuperPod/superpod-0", "no link between a1 and a3")
def cut_link(rig):
    rig.fabric.set_link("a1", "a3", up=False)


@case("link-degraded", "SuperPod/superpod-0", "1 of their 2 cables")
def cut_cable(rig):
    rig.fabric.set_link("a1", "a3", up=False, cable=1)


@case("urma-fault", "SuperPod/superpod-1", "b2/bonding_dev_2")
def faulty_device(rig):
    rig.fabric.set_urma("b2", "bonding_dev_2", faulty=True)


@case("node-quarantined", "Node/a3", "no URMA device of a3 works")
def dead_devices(rig):
    kill_urma(rig, "a3")


@case("quarantine-dry-run", "Node/a3", "it would have been out since")
def dead_devices_in_a_dry_run(rig):
    restart_controller(rig, quarantine="dry-run")
    kill_urma(rig, "a3")


@case("quarantine-held-back", "Node/a3", "the limit has held its taint back")
def more_faulty_nodes_than_the_limit(rig):
    restart_controller(rig, quarantine_max=Limit(1))
    kill_urma(rig, "a2")
    asyncio.get_running_loop().call_later(70, kill_urma, rig, "a3")
    return 240


@case("quarantine-exempt", "Node/a3", "its annotation exempts it")
def dead_devices_of_an_exempt_node(rig):
    exempt(rig, "a3")
    kill_urma(rig, "a3")


@case("taint-missing", "Node/a3", "it should have had the taint since")
def controller_that_may_not_taint(rig):
    rig.api.inject(ApiFault("status", "controller", "nodes", ["patch"], status=403))
    kill_urma(rig, "a3")


@case("taint-left-behind", "Node/a3", "no SuperPod's status calls for the taint")
def taint_that_the_controller_has_not_seen_yet(rig):
    taint = {
        "key": "matrix.openfuyao.cn/fabric-fault",
        "value": "UrmaFault",
        "effect": "NoSchedule",
    }
    rig.storage.patch("nodes", "a3", {"spec": {"taints": [taint]}})
    return 0


@case("taint-left-behind", "Node/a3", "no controller is there to lift it")
def taint_of_a_dead_controller(rig):
    kill_urma(rig, "a3")
    asyncio.get_running_loop().call_later(120, lambda: rig.signal(rig.leader, kill=True))
    return 200


@case("npu-fault", "Node/a1", "NPU 2, 10 failed; NPU 5 without network")
def faulty_npus(rig):
    report_npus(rig, "a1", [10, 2], cut_off=[5])


@case("npu-fault", "Node/a1", "NodeD reports it unhealthy")
@case("gang-on-fault", GANG, "a1: NodeD reports it unhealthy")
def unhealthy_node(rig):
    report_node(rig, "a1", "UnHealthy")
    gang(rig, ("a1", "a2"))


@case("npu-health-unknown", "Node/a1", "NodeInfo cannot be read")
def garbled_health_data(rig):
    garbled = devices.configmap("mindx-dl", "mindx-dl-nodeinfo-a1", {"NodeInfo": "{"})
    devices.put(rig.storage, garbled)


@case("check-skipped", "configmaps", "not checked: NPU health; cannot read configmaps in kube-sy")
def health_data_that_cannot_be_read(rig):
    report_npus(rig, "a1", [3])
    rig.api.inject(ApiFault("status", "cli", "configmaps", ["list"], status=403))


@case("gang-on-fault", GANG, "no link between a1 and a3")
def cut_link_under_a_gang(rig):
    gang(rig, ("a1", "a3"))
    rig.fabric.set_link("a1", "a3", up=False)


@case("gang-on-fault", GANG, "a1: NPU 3 failed")
def failed_npu_under_a_gang(rig):
    gang(rig, ("a1", "a2"), pod=npus(8))
    report_npus(rig, "a1", [3])


@case(
    "gang-unplaceable", GANG, "superpod-0 has the most, 2, of 4 in all; quarantine keeps it off a3"
)
def gang_that_needs_a_tainted_node(rig):
    kill_urma(rig, "a3")
    gang(rig, [""] * 3)


@case("constraint-bypassed", GANG, "not in the gang: stray")
def group_named_in_the_wrong_annotation(rig):
    gang(rig)
    create(rig, "pods", "stray", {"annotations": {"scheduling.volcano.sh/group-name": "gang"}})


@case("server-missing", "SuperPod/superpod-0", "a3 is online in slot 3")
def deleted_node(rig):
    rig.signal("agent/a3", kill=True)
    rig.storage.delete("nodes", "a3")


@case("nodes-not-labelled", "SuperPod/superpod-2", "403")
def controller_that_may_not_patch_nodes(rig):
    rig.api.inject(ApiFault("status", "controller", "nodes", ["patch"], status=403))
    rig.labelled("2", "x1")


@case("hypernode-not-ready", "SuperPod/superpod-2", "somebody else's")
def hypernode_name_that_is_taken(rig):
    source = {"volcano.sh/network-topology-source": "ufm"}
    rig.storage.create("hypernodes", hypernode("hn-t1-2", ["x1"], labels=source))
    rig.labelled("2", "x1")


@case("hypernode-overlap", "Node/a1", "hn-t1-0, other")
def node_in_two_hypernodes(rig):
    rig.storage.create("hypernodes", hypernode("other", ["a1"]))


@case("hypernode-dangling", "HyperNode/spine", "hn-t1-9")
def parent_of_a_missing_hypernode(rig):
    rig.storage.create("hypernodes", parent_hypernode("spine", "hn-t1-9"))


@case("hypernode-vacant", "HyperNode/spine", "hn-t1-1 have no nodes")
def parent_of_an_emptied_hypernode(rig):
    rig.storage.create("hypernodes", parent_hypernode("spine", "hn-t1-1"))
    for node in ("b1", "b2"):
        label(rig, node, "2")


@case("hypernode-two-parents", "HyperNode/hn-t1-0", "the parents left, right")
def child_of_two_parents(rig):
    for name in ("left", "right"):
        rig.storage.create("hypernodes", parent_hypernode(name, "hn-t1-0"))
    return 0


@case("hypernode-cycle", "HyperNode/left", "in the cycle left, right")
def parents_of_each_other(rig):
    for name, child in (("left", "right"), ("right", "left")):
        rig.storage.create("hypernodes", parent_hypernode(name, child))
    return 0


@case("hypernode-invalid", "HyperNode/spine", "tier 1 is not above that of its members hn-t1-0")
def parent_in_the_tier_of_its_child(rig):
    rig.storage.create("hypernodes", parent_hypernode("spine", "hn-t1-0", tier=1))
    return 0


@case("tiers-inconsistent", "SuperPod/superpod-0", "these nodes lack example.com/rack")
def tier_whose_label_no_node_has(rig):
    restart_controller(rig, tier_labels=RACK)


@case("sub-group-void", GANG, "the subGroupPolicy part has no matchLabelKeys")
def sub_groups_without_label_keys(rig):
    gang(rig, subGroupPolicy=[{"name": "part", "networkTopology": HARD}])
    return 0


@case("gang-spread", GANG, "its NPUs are in superpod-0 (a1), superpod-1 (b1)")
def npus_without_a_constraint(rig):
    gang(rig, ("a1", "b1"), pod=npus(8), networkTopology=None)
    return 0


@case("scheduler-config-invalid", CONFIG, "no action 'alocate'")
def misspelt_action(rig):
    configure(rig, "allocate", "alocate")


@case("scheduler-plugin-missing", CONFIG, "misspelt as 'network-topology'")
def misspelt_plugin(rig):
    configure(rig, "topology-aware", "topology")


@case("constraint-in-annotations", GANG, "may land anywhere")
def constraint_in_annotations(rig):
    meta = {"annotations": {"volcano.sh/network-topology-mode": "hard"}}
    create(rig, "podgroups", "gang", meta, spec={"minMember": 1})


@case("constraint-no-tier", GANG, "it gives no tier")
def hard_without_a_tier(rig):
    gang(rig, networkTopology={"mode": "hard"})


@case("constraint-tier-too-high", GANG, "tier 2 is above every HyperNode")
def tier_that_nobody_has_built(rig):
    gang(rig, networkTopology=HARD | {"highestTierAllowed": 2})


@case("constraint-no-hypernodes", GANG)
def linkage_off(rig):
    rig.signal(rig.leader)
    rig.controller(hypernode_enabled=False, leader_elect=True)
    gang(rig)


@case("constraint-no-requests", GANG, "gang-0, gang-1")
def pods_without_requests(rig):
    gang(rig, cpu=0)


@case("constraint-no-requests", JOB, "those of task w")
def template_without_requests(rig):
    queued_job(rig, 2, containers(0))


@case("constraint-bypassed", GANG, "default-scheduler knows nothing")
def pods_of_the_default_scheduler(rig):
    gang(rig, pod={"schedulerName": "default-scheduler"})


@case("gang-split", GANG, "superpod-0 (a1), superpod-1 (b1)")
def gang_across_superpods(rig):
    gang(rig, ("a1", "b1"))


@case("gang-split", GANG, "its sub-group part-0 is meant for one SuperPod")
def sub_group_across_superpods(rig):
    policy = {"name": "part", "matchLabelKeys": ["part"], "networkTopology": HARD}
    gang(rig, ("a1", "b1"), labels={"part": "0"}, networkTopology=None, subGroupPolicy=[policy])


@case("gang-unplaceable", GANG, "4 pods in one SuperPod; superpod-0 has the most, 3")
def gang_larger_than_any_superpod(rig):
    gang(rig, [""] * 4)


@case("gang-unplaceable", JOB, "superpod-0 has the most, 3")
def overhead_of_a_runtime_class(rig):
    overhead = {"podFixed": {"cpu": 1}}
    rig.storage.create("runtimeclasses", {"metadata": {"name": "vm"}, "overhead": overhead})
    queued_job(rig, 4, containers(4) | {"runtimeClassName": "vm"})


@case("nothing-checked", "Cluster")
def user_without_permissions(rig):
    for plural in ("superpods", "pods"):
        rig.api.inject(ApiFault("status", "cli", plural, ["list"], status=403))
    return 0


@case("kueue-ignores-taints", "Topology/t", "sees no taints")
@case("kueue-misses-nodes", "Topology/t", "5 nodes without the label rack")
def kueue_topology_without_hosts(rig):
    install_kueue(rig, ["rack", "matrix.openfuyao.cn/superpod"])


@case("check-skipped", "limitranges", "not checked: requests")
def template_whose_defaults_cannot_be_read(rig):
    rig.api.inject(ApiFault("status", "cli", "limitranges", ["list"], status=403))
    queued_job(rig, 2, containers(0))


@case("elastic-not-resizable", JOB, "its label fault-scheduling is 'off'")
@case("elastic-controller-missing", "Lease/superpod-elastic", JOB)
@case("elastic-outside-pool", "Cluster", "no node is in the pool")
def job_that_is_only_marked_elastic(rig):
    queued_job(rig, 2, containers(8))
    rig.storage.patch(
        "jobs", "default/queued", {"metadata": {"labels": {"elastic-scheduling": "on"}}}
    )
    return 0


@case("elastic-not-resizable", "AscendJob/default/train", "is 'true'")
@case("elastic-outside-pool", "AscendJob/default/train", "outside the pool, on a2, where")
def ascend_job_with_a_pod_outside_the_pool(rig):
    rig.install_crd("ascendjobs")
    job = rig.storage.create("ascendjobs", ascend_job(labels={"elastic-scheduling": "true"}))
    rig.storage.patch("nodes", "a1", {"metadata": {"labels": {"nodeDEnable": "on"}}})
    for node, spec in {"a1": npus(8), "a2": npus(8), "a3": containers(1)}.items():
        owner = {"ownerReferences": [{"uid": job["metadata"]["uid"]}]}
        create(rig, "pods", node, owner, spec=spec | {"nodeName": node})
    return 0


@pytest.mark.parametrize(("cause", "code", "subject", "phrase"), CASES)
async def test_a_cause_gives_its_finding(healthy, cause, code, subject, phrase):
    wait = cause(healthy)
    await asyncio.sleep(120 if wait is None else wait)
    found = await findings(healthy)
    messages = [f.message for f in found if (f.code, f.object) == (code, subject)]
    assert any(phrase in message for message in messages), found


def test_every_code_has_a_case():
    of_a_drain = {"gang-will-stop", "gang-will-strand"}  # see test_drain.py
    of_waiting = {"gang-waiting", "scheduler-missing"}  # see test_why.py
    assert {param.values[1] for param in CASES} | of_a_drain | of_waiting == set(CODES)


async def test_a_limit_of_the_whole_pod_is_a_request(healthy):
    queued_job(healthy, 2, containers(0) | {"resources": {"limits": {"cpu": 1}}})
    assert await findings(healthy) == []


async def test_a_default_of_the_namespace_is_a_request(healthy):
    limits = [{"type": "Container", "defaultRequest": {"cpu": 1}}]
    create(healthy, "limitranges", "defaults", spec={"limits": limits})
    queued_job(healthy, 2, containers(0))
    assert await findings(healthy) == []


async def test_a_toleration_that_a_runtime_class_adds_counts(healthy):
    taint = {"key": "npu", "effect": "NoSchedule"}
    healthy.storage.patch("nodes", "a1", {"spec": {"taints": [taint]}})
    queued_job(healthy, 3, containers(8) | {"runtimeClassName": "ascend"})
    assert [f.code for f in await findings(healthy)] == ["gang-unplaceable"]
    scheduling = {"tolerations": [taint]}
    healthy.storage.create(
        "runtimeclasses", {"metadata": {"name": "ascend"}, "scheduling": scheduling}
    )
    assert await findings(healthy) == []

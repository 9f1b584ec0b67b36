"""The diagnosis of a waiting gang. e2e/test_why_volcano.py follows its fixes with real Volcano."""

import asyncio
import shlex

import pytest

from simulator.cluster.apiserver.crds import build_crd
from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.training import clusterd, devices
from superpod.api.waiting import QUEUES
from superpod.doctor.cluster import Cluster, UnreadableError
from superpod.doctor.one_gang import Inquiry, parse_name
from superpod.doctor.waiting.causes import NO_ROOM, OTHERS, split_fix
from superpod.doctor.why import as_text
from superpod.kube.api import Api
from superpod.runtime.errors import UsageError
from testing.backends.base import ROOT
from testing.rig import CRDS, STALE_AFTER, parent_hypernode
from tests.doctor.cluster import (
    CONFIG,
    GANG,
    HARD,
    SCHEDULER,
    containers,
    cordon,
    create,
    findings,
    gang,
    kill_urma,
    queued_job,
    report_npus,
)

CASES = []
SAID = "1/2 tasks in gang unschedulable: didn't match pod affinity rules"
PARTS = {"name": "part", "subGroupSize": 2, "matchLabelKeys": ["part"], "networkTopology": HARD}


@pytest.fixture
async def rig_with_queues(healthy):
    """SuperPod 0 has a1 to a3, SuperPod 1 has b1 and b2, and each node has 8 CPUs."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    healthy.storage.create(CRDS, build_crd(QUEUES, "Cluster", anything))
    plugins("proportion", healthy)
    queue(healthy, "default")
    return healthy


def plugins(name, rig):
    data = {
        "scheduler.conf": SCHEDULER.replace("{name: gang}", f"{{name: gang}}, {{name: {name}}}")
    }
    rig.storage.patch("configmaps", CONFIG.partition("/")[2], {"data": data})


def queue(rig, name, state="Open", allocated=None, **spec):
    status = {"state": state, "allocated": allocated or {}}
    rig.storage.create("queues", {"metadata": {"name": name}, "spec": spec, "status": status})


def set_status(rig, plural, name, **status):
    apart = rig.storage.collection(plural).has_status
    rig.storage.edit(plural, f"default/{name}", lambda o: o.update(status=status), status=apart)


def judge(rig, phase="Inqueue"):
    """Leave the marks that Volcano's scheduler leaves on what it cannot place."""
    for key, group in list(rig.all("podgroups").items()):
        if not group.get("status"):
            said = [{"type": "Unschedulable", "status": "True", "message": SAID}]
            set_status(rig, "podgroups", key.partition("/")[2], phase=phase, conditions=said)
    for key in list(rig.all("pods")):
        conditions = [{"type": "PodScheduled", "reason": "Unschedulable"}]
        rig.storage.edit(
            "pods", key, lambda o, c=conditions: o.update(status={"conditions": c}), status=True
        )


def record(rig, plural, name, **fields):
    obj = rig.all(plural)[f"default/{name}"]
    about = {key: obj[key] for key in ("apiVersion", "kind")} | {"name": name}
    about["uid"] = obj["metadata"]["uid"]
    create(rig, "events", "said", involvedObject=about, **fields)


def occupy(rig, name, node, cpu=1, **metadata):
    create(rig, "pods", name, metadata, spec=containers(cpu) | {"nodeName": node})


def partitions(rig, count, nodes=(), topology=None):
    spec = {"minMember": 2 * count, "subGroupPolicy": [PARTS], "networkTopology": topology}
    create(rig, "podgroups", "gang", spec=spec)
    for n, node in enumerate([*nodes, *[""] * (2 * count - len(nodes))]):
        meta = {"annotations": {"scheduling.k8s.io/group-name": "gang"}}
        meta["labels"] = {"part": str(n // 2)}
        create(rig, "pods", f"gang-{n}", meta, spec=containers(8) | {"nodeName": node})


def hide(rig, *plurals):
    for plural in plurals:
        rig.api.inject(ApiFault("status", "cli", plural, ["list", "get"], status=403))


async def why(rig, name="gang"):
    kinds, _, plain = parse_name(name)
    inquiry = Inquiry(Api(rig.api.connect("cli")), "default", Cluster(0, STALE_AFTER), None)
    return await inquiry.answer(kinds, plain)


def case(code, phrase, fix="", name="gang"):
    """Register a function that leaves a gang stuck. It returns False to leave it unseen."""

    def register(function):
        CASES.append(pytest.param(function, name, code, phrase, fix, id=function.__name__))
        return function

    return register


@case("queue-missing", "its queue team does not exist", "submit it to default, or create")
def missing_queue(rig):
    gang(rig, queue="team")
    return False


@case("queue-closed", "its queue team is Closed", "open unit and team")
def closed_queue_under_a_closed_one(rig):
    queue(rig, "unit", "Closed")
    queue(rig, "team", "Closed", parent="unit")
    gang(rig, queue="team")


@case("queue-full", "allows cpu=20, of which cpu=4500m is taken", '{"cpu":"20500m"}')
def quota(rig):
    queue(rig, "team", allocated={"cpu": "4500m"}, capability={"cpu": 20, "memory": 0})
    gang(rig, queue="team")


@case("queue-full", "its queue unit allows cpu=8", "make it smaller")
def quota_of_a_parent(rig):
    plugins("capacity", rig)
    queue(rig, "unit", capability={"cpu": 8})
    queue(rig, "team", parent="unit")
    gang(rig, queue="team")


@case("queue-full", "counting what is promised to default/ahead")
def quota_that_is_promised(rig):
    queue(rig, "team", capability={"cpu": 20})
    gang(rig, name="ahead", queue="team", minResources={"cpu": 16})
    judge(rig)
    gang(rig, [], queue="team", minMember=1, minResources={"cpu": 8})
    judge(rig, "Pending")


@case("queue-share", "would use cpu=24, and has a share of cpu=20 beside other", '"weight":2')
def share(rig):
    queue(rig, "other")
    gang(rig, [""] * 5, name="rival", queue="other")
    gang(rig, [""] * 3)


@case("cluster-overcommitted", "little cpu left to admit it; it keeps room for default/ahead")
def overcommitment(rig):
    gang(rig, [""] * 5, name="ahead", minResources={"cpu": 40})
    gang(rig, name="a-gang-without-cpu", cpu=1, minResources={"pods": 2})
    judge(rig)
    gang(rig, [], minMember=2, minResources={"cpu": 16, "limits.cpu": 16})
    judge(rig, "Pending")
    plugins("overcommit", rig)
    outdated = "queue resource quota insufficient: insufficient cpu"
    record(rig, "podgroups", "gang", type="Normal", reason="Unschedulable", message=outdated)


@case("cluster-overcommitted", "must be admitted again", "restart all of its pods")
def gang_whose_own_pods_count_against_it(rig):
    queue(rig, "team", allocated={"cpu": 32})
    gang(
        rig,
        ["a1", "a2", "a3", "b1", ""],
        queue="team",
        minResources={"cpu": 40},
        networkTopology=None,
    )
    judge(rig, "Pending")


@case("cluster-overcommitted", "cpu=500, and the whole cluster has cpu=40", '{"cpu":"16"}')
def min_resources_above_the_cluster(rig):
    gang(rig, minResources={"cpu": 500, "limits.cpu": 500})
    judge(rig, "Pending")


@case("cluster-overcommitted", "its minResources has example.com/npv=1", '"example.com/npv":null')
def min_resources_with_a_misspelt_name(rig):
    gang(rig, minResources={"example.com/npv": 1})
    judge(rig, "Pending")
    said = "resource in cluster is overused: overused example.com/npv"
    record(rig, "podgroups", "gang", type="Normal", reason="Unschedulable", message=said)


@case("pods-missing", "its minMember is 3, and it has 2 pods", '{"minMember":2}')
def min_member(rig):
    gang(rig, minMember=3)


@case("pods-missing", "needs 1 more pod of the task master")
def min_task_member(rig):
    gang(rig, minTaskMember={"master": 1})


@case("podgroup-missing", "gang-0 name the PodGroup gang", name="gang-0")
def pods_without_their_podgroup(rig):
    create(rig, "pods", "gang-0", {"annotations": {"scheduling.k8s.io/group-name": "gang"}})


@case("podgroup-missing", 'its controller says: exceeded "few"', name="queued")
def job_that_the_controller_cannot_start(rig):
    queued_job(rig, 2, containers(8))
    said = r'err: &errors.StatusError{Message:"exceeded \"few\"", Reason:"Forbidden"}'
    record(rig, "jobs", "queued", type="Warning", reason="PodGroupError", message=said)


@case("pods-terminating", "cannot be made again: gang-0", "--force gang-0")
def pods_that_never_go(rig):
    gang(rig, ["a1", ""])
    rig.storage.patch("pods", "default/gang-0", {"metadata": {"finalizers": ["example.com/a"]}})
    rig.storage.delete("pods", "default/gang-0", grace=0)


@case("pods-gated", "hold back gang-0, gang-1", "kubectl patch pod -n default gang-0 gang-1")
def gates(rig):
    gang(rig, pod={"schedulingGates": [{"name": "a"}]})


@case("claim-missing", "the PersistentVolumeClaim data", name="queued")
def claim_of_a_template(rig):
    queued_job(
        rig, 2, containers(8) | {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}
    )


@case("claim-unbound", "data is bound to no volume")
def unbound_claim(rig):
    create(rig, "persistentvolumeclaims", "data")
    create(rig, "persistentvolumeclaims", "late", spec={"storageClassName": "on-first-use"})
    gang(
        rig,
        pod={"volumes": [{"persistentVolumeClaim": {"claimName": n}} for n in ("data", "late")]},
    )


@case("scheduler-missing", "has not looked at")
def stopped_scheduler(rig):
    gang(rig)
    return False


@case("gang-unseen", "ask for the scheduler volcanoo")
def misspelt_scheduler(rig):
    gang(rig, pod={"schedulerName": "volcanoo"})
    return False


@case("unexplained", f"Volcano last said: {SAID}")
def cause_that_only_volcano_knows(rig):
    gang(rig)


@case("resource-missing", "", "no node offers example.com/npu")
def unknown_resource(rig):
    gang(rig, pod={"containers": [{"resources": {"limits": {"example.com/npu": 1}}}]})


@case("pod-too-large", "a pod with cpu=9", "request at most cpu=8")
def large_pod(rig):
    gang(rig, cpu=9)


@case("quarantine", "quarantine keeps it off a3", "repair this")
def tainted_by_quarantine(rig):
    kill_urma(rig, "a3")
    gang(rig, [""] * 3)


@case(
    "node-cordoned", "a cordon keeps it off b2", "superpod-0 has room for them; or else uncordon b2"
)
def cordoned_node_whose_pod_was_deleted(rig):
    cordon(rig, "b2")
    gang(rig, ["b1", ""])


@case("node-not-ready", "keeps it off a3", "make a3 Ready again")
def node_down(rig):
    rig.storage.edit("nodes", "a3", lambda n: n["status"].update(conditions=[]), status=True)
    gang(rig, [""] * 3)


@case("node-taint", "the taint team=a:NoSchedule keeps it off a1", "a1 team:NoSchedule-")
def taint(rig):
    taints = [{"key": "team", "value": "a", "effect": "NoSchedule"}]
    rig.storage.patch("nodes", "a1", {"spec": {"taints": taints}})
    gang(rig, [""] * 3)


@case("node-selector", "pool=a b keeps it off a1, a2", "kubectl label node a1 a2 'pool=a b'")
def selector(rig):
    gang(rig, pod={"nodeSelector": {"pool": "a b"}})


@case("node-selector", "unifiedbus.com/superpod=1", "or with the value 0")
def selector_of_a_label_that_must_not_be_overwritten(rig):
    gang(rig, [""] * 3, pod={"nodeSelector": {"unifiedbus.com/superpod": "1"}})


@case("node-affinity", "its node affinity (zone In x,y)", "that also allows a1, a2")
def affinity(rig):
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["x", "y"]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    gang(rig, pod={"affinity": {"nodeAffinity": required}})


@case("room-fragmented", "the most, 1, of 1 in all", "wait for these pods to end: other/alone")
def fragmentation(rig):
    occupy(rig, "alone", "a2", namespace="other")
    for number, node in enumerate(["a1", "a1", "b1", "b2"]):
        occupy(rig, f"small-{number}", node)
    gang(rig)


@case("room-taken", "the cluster has room for 3", "wait for these pods to end: default/large")
def full_cluster(rig):
    for node in ("a1", "a2", "a3", "b1", "b2"):
        occupy(rig, f"daemon-{node}", node, 2, ownerReferences=[{"kind": "DaemonSet"}])
    occupy(rig, "large", "a1", 5)
    occupy(rig, "small", "a1", 1)
    occupy(rig, "one", "a2", 3)
    occupy(rig, "two", "a2", 2)
    occupy(rig, "three", "a2", 1)
    gang(rig, [""] * 4, cpu=5, networkTopology=None)


@case("gang-tied", "it stays where its other pods run", "restart all of its pods")
def tied_to_a_small_superpod(rig):
    gang(rig, ["b1", "", ""])


@case(
    "gang-tied",
    "1 more pod in superpod-1; it stays where",
    "restart all pods of its sub-group part-0",
)
def sub_group_that_is_tied_to_a_superpod_without_room(rig):
    rig.storage.edit("nodes", "b2", lambda n: n["status"].update(allocatable={}), status=True)
    partitions(rig, 1, ["b1"])


@case("gang-too-large", "4 pods in one SuperPod", "with 3 pods, or use mode: soft: kubectl patch")
def too_large(rig):
    gang(rig, [""] * 4)


@case(
    "gang-too-large",
    "its nodeSelector pool=a keeps it off a1, a2, a3",
    "with 3 pods; also create its pods again without the nodeSelector pool",
)
def too_large_and_with_a_selector(rig):
    gang(rig, [""] * 4, pod={"nodeSelector": {"pool": "a"}})


@case("gang-too-large", "2 partitions of 2 pods in one", "use mode: soft and wait for room")
def sub_groups_that_need_a_wider_constraint_in_a_busy_cluster(rig):
    occupy(rig, "small", "b1")
    partitions(rig, 2, topology=HARD)


@case("gang-too-large", "the most, 0", "with 3 pods once there is room, or use mode: soft")
def too_large_for_a_full_cluster(rig):
    for node in ("a1", "a2", "a3", "b1", "b2"):
        occupy(rig, f"on-{node}", node)
    gang(rig, [""] * 4)


@case("gang-too-large", "all of its pods, not only for 2")
def spare_pods_that_are_too_many(rig):
    gang(rig, [""] * 4, minMember=2)


@case("gang-too-large", "4 pods in one SuperPod", "or use highestTierAllowed: 2")
def too_large_for_tier_1(rig):
    rig.storage.create("hypernodes", parent_hypernode("rack", "hn-t1-0", "hn-t1-1"))
    gang(rig, [""] * 4)


@case("gang-too-large", "in one HyperNode up to tier 2; rack has the most, 3, of 5 in all")
def too_large_for_a_named_tier(rig):
    rig.storage.create("hypernodes", parent_hypernode("rack", "hn-t1-0", tierName="rack"))
    gang(rig, [""] * 4, networkTopology={"mode": "hard", "highestTierName": "rack"})


@case("gang-too-large", "3 partitions of 2 pods, each in one SuperPod; 2 fit", "with 2 partitions")
def sub_groups(rig):
    partitions(rig, 3)


@case(
    "gang-too-large",
    "2 partitions of 2 pods in one HyperNode up to tier 2, each in one SuperPod; 1 fits",
)
def sub_groups_within_a_tier(rig):
    rig.storage.create("hypernodes", parent_hypernode("rack", "hn-t1-0"))
    partitions(rig, 2, topology=HARD | {"highestTierAllowed": 2})


@case("room-fragmented", "each in one SuperPod; 1 fits", "these pods to end: default/small")
def sub_group_that_a_pod_blocks(rig):
    occupy(rig, "small", "b1")
    partitions(rig, 2)


@case("node-cordoned", "a cordon keeps it off b2")
def sub_group_that_is_tied(rig):
    cordon(rig, "b2")
    partitions(rig, 2, ["a1", "a2", "b1"])


@pytest.mark.parametrize(("arrange", "name", "code", "phrase", "fix"), CASES)
async def test_why_and_doctor_name_the_cause(rig_with_queues, arrange, name, code, phrase, fix):
    rig = rig_with_queues
    if arrange(rig) is None:
        judge(rig)
    await asyncio.sleep(100 if code == "quarantine" else 35)
    answer = await why(rig, name)
    (cause,) = answer.causes
    assert (answer.state, answer.ok, answer.not_checked) == ("waiting", False, [])
    assert (cause.code, phrase in cause.message, fix in cause.fix) == (code, True, True), cause
    if command := split_fix(cause.fix).command:
        assert f"\n       {command}" in as_text(answer)
        assert shlex.split(command)
    expected = "gang-unplaceable" if code in NO_ROOM else "gang-waiting"
    found = {(f.code, f.fix) for f in await findings(rig, pending_after=30) if phrase in f.message}
    assert (code if code == "scheduler-missing" else expected, cause.fix) in found


def test_every_cause_has_a_case_and_a_row_in_the_guide():
    guide = (ROOT / "docs/guides/why.md").read_text()
    assert {param.values[2] for param in CASES} | {"gang-new"} == {*NO_ROOM, *OTHERS}
    assert [code for code in (*NO_ROOM, *OTHERS) if f"| `{code}` |" not in guide] == []


async def test_a_selector_gets_no_value_that_loses_the_nodes_it_has(rig_with_queues):
    key = "unifiedbus.com/superpod"
    gang(rig_with_queues, [""] * 4, pod={"nodeSelector": {key: "1"}}, networkTopology=None)
    (cause,) = (await why(rig_with_queues)).causes
    assert cause.fix == f"create its pods again without the nodeSelector {key}"


async def test_a_new_gang_is_no_finding_and_is_not_called_fine(rig_with_queues):
    rig = rig_with_queues
    gang(rig)
    gang(rig, name="growing", minMember=3)
    assert await findings(rig, pending_after=30) == []
    answer = await why(rig)
    assert ([cause.code for cause in answer.causes], answer.ok) == (["gang-new"], False)
    await asyncio.sleep(35)
    assert [f.code for f in await findings(rig, pending_after=30)] == [
        "scheduler-missing",
        "gang-waiting",
    ]


async def test_all_causes_are_given_with_the_rules_that_the_gang_breaks(rig_with_queues):
    queue(rig_with_queues, "shut", "Closed")
    gang(rig_with_queues, [""] * 6, queue="shut", minMember=7, networkTopology={"mode": "hard"})
    codes = [cause.code for cause in (await why(rig_with_queues)).causes]
    assert codes == ["queue-closed", "pods-missing", "gang-too-large", "constraint-no-tier"]


@pytest.mark.parametrize("status", [{"succeeded": 1}, {"failed": 2}])
async def test_a_gang_whose_pods_have_ended_does_not_wait(rig_with_queues, status):
    gang(rig_with_queues, [], minMember=2)
    set_status(rig_with_queues, "podgroups", "gang", phase="Running", **status)
    await asyncio.sleep(35)
    assert await findings(rig_with_queues, pending_after=30) == []


async def test_pods_that_wait_in_a_completed_podgroup_are_explained(rig_with_queues):
    """Volcano gives that phase to a PodGroup without minMember, for as long as no pod is placed."""
    gang(rig_with_queues, minMember=0, cpu=9)
    judge(rig_with_queues, "Completed")
    answer = await why(rig_with_queues)
    assert (answer.state, [c.code for c in answer.causes]) == ("waiting", ["pod-too-large"])
    assert [found.code for found in await findings(rig_with_queues)] == ["gang-unplaceable"]


async def test_a_pod_whose_podgroup_was_deleted_has_not_ended(rig_with_queues):
    rig = rig_with_queues
    queued_job(rig, 1, containers(8))
    uid = rig.all("jobs")["default/queued"]["metadata"]["uid"]
    owner = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "queued", "uid": uid}
    member = {"annotations": {"scheduling.k8s.io/group-name": f"queued-{uid}"}}
    occupy(rig, "waits", "", ownerReferences=[owner], **member)
    occupy(rig, "runs", "a1", annotations={"scheduling.k8s.io/group-name": "gone"})
    await asyncio.sleep(35)
    (cause,) = (await why(rig, "waits")).causes
    assert (cause.code, cause.fix.endswith("-n default waits")) == ("podgroup-missing", True)
    rig.storage.delete("pods", "default/waits", grace=0)
    occupy(rig, "placed", "a2", ownerReferences=[owner], **member)
    assert (await why(rig, "queued")).summary == "It has 1 pod on a2 (superpod-0)."
    assert (await why(rig, "runs")).state == "running"


async def test_a_running_gang_is_judged_by_its_own_superpod_alone(rig_with_queues):
    rig = rig_with_queues
    gang(rig, ["a1", "a2"])
    set_status(rig, "podgroups", "gang", phase="Running")
    hide(rig, "queues", "persistentvolumeclaims")
    answer = await why(rig, "pod/gang-1")
    assert as_text(answer) == (
        f"{GANG} is running. It has 2 pods on a1, a2 (superpod-0).\n\nNo problem was found."
    )
    assert answer.ok
    rig.fabric.set_link("a1", "a2", up=False)
    await asyncio.sleep(100)
    assert [cause.code for cause in (await why(rig)).causes] == ["gang-on-fault"]


async def test_a_fault_that_only_clusterd_knows_touches_a_running_gang(rig_with_queues):
    rig = rig_with_queues
    gang(rig, ["a1", "a2"])
    set_status(rig, "podgroups", "gang", phase="Running")
    clusterd.publish_pod(rig.storage, "running")
    devices.put(rig.storage, clusterd.shard("switch-0", {"a1": {"NodeStatus": "UnHealthy"}}))
    report_npus(rig, "a1")
    assert [cause.code for cause in (await why(rig)).causes] == ["gang-on-fault"]


async def test_a_gang_with_hard_partitions_is_told_of_a_missing_plugin(rig_with_queues):
    data = {"scheduler.conf": SCHEDULER.replace(", {name: network-topology-aware}", "")}
    rig_with_queues.storage.patch("configmaps", CONFIG.partition("/")[2], {"data": data})
    partitions(rig_with_queues, 1, ["a1", "a2"])
    answer = await why(rig_with_queues)
    assert [cause.code for cause in answer.causes] == ["scheduler-plugin-missing"]


async def test_a_gang_that_has_lost_a_pod_is_not_fine(rig_with_queues):
    gang(rig_with_queues, ["a1"], minMember=2)
    answer = await why(rig_with_queues)
    assert [cause.message for cause in answer.causes] == ["it needs 2 pods, and has lost 1"]


async def test_tier_0_is_blamed_on_the_constraint_and_not_on_room(rig_with_queues):
    gang(rig_with_queues, networkTopology=HARD | {"highestTierAllowed": 0})
    assert [found.code for found in await findings(rig_with_queues)] == ["constraint-no-tier"]


async def test_a_split_gang_is_not_fine(rig_with_queues):
    gang(rig_with_queues, ["a1", "b1"])
    set_status(rig_with_queues, "podgroups", "gang", phase="Running")
    answer = await why(rig_with_queues)
    assert (answer.state, answer.ok) == ("running", False)
    assert [cause.code for cause in answer.causes] == ["gang-split"]


async def test_the_spare_pod_of_a_running_gang_is_explained(rig_with_queues):
    cordon(rig_with_queues, "b2")
    gang(rig_with_queues, ["b1", ""], minMember=1)
    judge(rig_with_queues, "Running")
    answer = await why(rig_with_queues, "gang-1")
    assert (answer.state, [c.code for c in answer.causes]) == ("running", ["node-cordoned"])
    assert await findings(rig_with_queues, pending_after=0) == []


async def test_without_the_cluster_volcanos_words_are_passed_on(rig_with_queues):
    rig = rig_with_queues
    gang(rig, [], queue="team", minMember=2, minResources={"cpu": 16})
    judge(rig, "Pending")
    hide(rig, "nodes", "queues", "hypernodes", "superpods")
    answer = await why(rig)
    assert [(c.code, SAID in c.message) for c in answer.causes] == [("unexplained", True)]
    (skipped,) = answer.not_checked
    assert "you cannot read queues.scheduling.volcano.sh, nodes" in skipped.message
    assert all("superpod-reader" in cause.fix for cause in (*answer.causes, skipped))
    said = "queue resource quota insufficient: insufficient cpu"
    record(rig, "podgroups", "gang", type="Normal", reason="Unschedulable", message=said)
    assert [(c.code, said in c.message) for c in (await why(rig)).causes] == [("queue-full", True)]


async def test_a_gang_that_is_absent_or_hidden_is_an_error(rig_with_queues):
    with pytest.raises(UsageError, match="no Volcano Job or PodGroup or Pod named gang"):
        await why(rig_with_queues)
    hide(rig_with_queues, "podgroups")
    with pytest.raises(UnreadableError, match="podgroups"):
        await why(rig_with_queues)


async def test_doctor_keeps_to_one_namespace_and_counts_the_pods_of_others(rig_with_queues):
    rig = rig_with_queues
    occupy(rig, "theirs", "a1", namespace="other")
    gang(rig, [""] * 3)
    assert await findings(rig, namespace="other") == []
    (found,) = await findings(rig, namespace="default")
    assert found.fix.endswith("other/theirs")


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("a", (["job", "podgroup", "pod", "ascendjob"], None, "a")),
        ("vcjob/a", (["job"], None, "a")),
        ("podgroup.scheduling.volcano.sh/a", (["podgroup"], None, "a")),
        ("PodGroup/team/a", (["podgroup"], "team", "a")),
    ],
)
def test_a_name_may_say_its_kind(text, parsed):
    assert parse_name(text) == parsed

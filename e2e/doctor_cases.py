"""Ways to break a healthy cluster, each with what the doctor has to find."""

import contextlib
import functools
import itertools
import json
import time

from e2e.diagnosis import doctor
from simulator.cluster.training import devices
from superpod.api.lease import micro_time
from superpod.api.names import FAULT_TAINT
from testing import admission
from testing.deployment import ACCOUNTS
from testing.exports import kueue_crds, kueue_objects
from testing.processes import wait_for
from testing.rig import hypernode
from testing.volcano import CONFIGURATION, add_node, pod, podgroup

HARD = {"mode": "hard", "highestTierAllowed": 1}
LAYOUT = {"0": "a1 a2 a3", "1": "b1 b2"}
GANG, CONFIG_MAP = "PodGroup/default/gang", "ConfigMap/volcano-system/volcano-scheduler-configmap"
CASES = {}


def case(*expected):
    """A generator that breaks something, yields, and repairs it. Each expected is `code object`."""

    def register(function):
        CASES[function.__name__] = contextlib.contextmanager(function), set(expected)
        return function

    return register


def configure(site, text):
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"volcano-scheduler.conf": text}}
    metadata = {"name": "volcano-scheduler-configmap"}
    site.cluster.apply(config_map | {"metadata": metadata}, namespace="volcano-system")


def start_controller(site, *flags):
    """Unless the flags say otherwise, no fault lasts long enough for a taint."""
    usual = ("--hypernode-enabled", "--leader-elect", "--quarantine=auto", "--quarantine-delay=1h")
    site.controller = site.start("controller", *usual, *flags)


def set_urma(site, node, *, faulty):
    for device in site.hardware.fabric.servers[node].urma:
        site.hardware.fabric.set_urma(node, device, faulty=faulty)


def tainted(site):
    nodes = site.core.list_node().items
    return [n.metadata.name for n in nodes if FAULT_TAINT in [t.key for t in n.spec.taints or ()]]


@contextlib.contextmanager
def dead_devices(site, *flags, nodes=("a3",)):
    """Under a controller that quarantines at once. Afterwards the usual one runs again."""
    assert site.controller.stop() == 0
    start_controller(site, "--quarantine-delay=1ms", "--release-delay=1ms", *flags)
    for node in nodes:
        set_urma(site, node, faulty=True)
        wait_for(lambda node=node: node in quarantine_states(site))
    yield
    for node in nodes:
        set_urma(site, node, faulty=False)
    wait_for(lambda: not quarantine_states(site) and not tainted(site))
    assert site.controller.stop() == 0
    start_controller(site)


def quarantine_states(site):
    statuses = (superpod.get("status", {}) for superpod in site.all("superpods").values())
    records = (record for status in statuses for record in status.get("quarantine", ()))
    return {r["node"]: r["state"] for r in records if r["state"] not in ("Pending", "Released")}


@contextlib.contextmanager
def npu_data(site, config_map):
    site.cluster.apply(config_map, namespace="kube-system")
    yield
    site.kubectl("delete", "-nkube-system", "configmap", config_map["metadata"]["name"])


@contextlib.contextmanager
def existing(site, *objects):
    site.cluster.apply(*objects)
    yield
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    site.kubectl("delete", "-ndefault", "--force", "-f-", stdin=listed)


def gang(site, topology=HARD, nodes=("", ""), requests=None, annotations=None):
    group = podgroup("gang", len(nodes), networkTopology=topology)
    group["metadata"]["annotations"] = annotations
    requests = {"cpu": "1"} if requests is None else requests
    pods = [pod(f"gang-{n}", requests, "gang", nodeName=node) for n, node in enumerate(nodes)]
    return existing(site, group, *pods)


def other_hypernode(name, member):
    spec = {"tier": 1 + (member["type"] == "HyperNode"), "members": [member]}
    kind = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
    return hypernode(name, []) | kind | {"spec": spec}


def child(name):
    return {"type": "HyperNode", "selector": {"exactMatch": {"name": name}}}


@case("controller-missing Deployment/kube-system/kube-matrix-controller")
def stopped_controller(site):
    assert site.controller.stop() == 0
    yield "nobody has renewed the Lease kube-system/superpod-controller"
    start_controller(site)


@case(
    "objects-outdated SuperPod/superpod-1",
    "objects-outdated HyperNode/hn-t1-1",
    "report-missing Node/b3",
)
def stuck_controller(site):
    assert site.controller.stop() == 0
    lease = {"holderIdentity": "stuck", "renewTime": micro_time(time.time())}
    patch = ["patch", "lease", "superpod-controller", "--type=merge", "-p"]
    site.kubectl(*patch, json.dumps({"spec": lease}))
    add_node(site, "b3", "1")
    yield "should have added b3"
    site.core.delete_node("b3")
    site.kubectl("delete", "lease", "superpod-controller")
    start_controller(site)


@case(
    "write-refused SuperPod/superpod-1",
    "objects-outdated SuperPod/superpod-1",
    "report-missing Node/b3",
)
def policy_that_freezes_superpods(site):
    def is_frozen():
        probe = ("annotate", "--dry-run=server", "superpod/superpod-1", "probe=1")
        return not site.kubectl(*probe, check=False)

    named = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "freeze"}}
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["superpods"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"operations": ["UPDATE"]}]},
        "validations": [{"expression": "false", "message": "frozen for the holidays"}],
    }
    binding = {"policyName": "freeze", "validationActions": ["Deny"]}
    with existing(
        site,
        named | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        named | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ):
        wait_for(is_frozen)
        add_node(site, "b3", "1")
        yield "frozen for the holidays"
        site.core.delete_node("b3")


@case("node-unassigned Node/stray")
def node_without_label_or_report(site):
    add_node(site, "stray", None)
    yield "no label"
    site.core.delete_node("stray")


@case("report-failing Node/b1", "node-offline SuperPod/superpod-1")
def ubs_engine_down(site):
    site.hardware.switch("b1", running=False)
    yield "cannot reach UBS Engine"
    site.hardware.switch("b1", running=True)


@case("report-failing Node/a3", "node-offline SuperPod/superpod-0")
def ubs_engine_lost_by_its_peers(site):
    site.hardware.switch("a3", running=False)
    yield "the peers of a3 have lost its UBS Engine"
    site.hardware.switch("a3", running=True)


@case("link-degraded SuperPod/superpod-0")
def one_cable_of_two_cut(site):
    site.hardware.fabric.set_link("a1", "a3", up=False, cable=1)
    yield "a1 and a3 have 1 of their 2 cables"
    site.hardware.fabric.set_link("a1", "a3", up=True, cable=1)


@case("server-missing SuperPod/superpod-2")
def cabled_server_without_a_node(site):
    site.add_domain(2, "c1 c2", label="2")
    site.core.delete_node("c2")
    agent = site.start("agent", node="c1")
    yield "c2 is online in slot 2, but is no Node"
    assert agent.stop() == 0
    site.kubectl("delete", "node,matrixmetric", "c1")


@contextlib.contextmanager
def without_patching_nodes(site):
    def allow(verbs):
        patch = [
            {"op": "test", "path": "/rules/0/resources", "value": ["nodes"]},
            {"op": "replace", "path": "/rules/0/verbs", "value": verbs},
        ]
        site.kubectl("patch", "clusterrole", account, "--type=json", "-p", json.dumps(patch))
        wait_for(lambda: site.kubectl(*ask, check=False).startswith("yes") == ("patch" in verbs))

    account = ACCOUNTS["controller"]
    ask = ("auth", "can-i", "patch", "nodes", f"--as=system:serviceaccount:kube-system:{account}")
    usual = json.loads(site.kubectl("get", "clusterrole", account, "-ojson"))["rules"][0]["verbs"]
    allow([verb for verb in usual if verb != "patch"])
    yield
    allow(usual)


@case("nodes-not-labelled SuperPod/superpod-0")
def controller_that_may_not_patch_nodes(site):
    with without_patching_nodes(site):
        site.kubectl("label", "node", "a1", "matrix.openfuyao.cn/superpod-")
        yield "403"


def wait_for_source_of_b1(site, source):
    wait_for(
        lambda: site.all("superpods")["superpod-1"]["status"]["members"][0]["source"] == source
    )


@case("member-held Node/b1")
def id_that_turns_to_zero_on_an_unlabelled_node(site):
    site.label("b1", None)
    wait_for_source_of_b1(site, "report")
    site.hardware.fabric.servers["b1"].firmware = "zero"
    yield "stays in 1"
    site.hardware.fabric.servers["b1"].firmware = "ok"
    site.label("b1", "1")


@case()
def id_lost_on_an_unlabelled_node_with_peers(site):
    site.label("b1", None)
    wait_for_source_of_b1(site, "report")
    site.hardware.fabric.servers["b1"].firmware = "absent"
    wait_for_source_of_b1(site, "peers")
    yield ""
    site.hardware.fabric.servers["b1"].firmware = "ok"
    site.label("b1", "1")


@case("ids-disagree SuperPod/superpod-1", "ids-disagree SuperPod/superpod-5")
def peers_with_different_ids(site):
    site.hardware.fabric.servers["b1"].domain.super_pod_id = 0
    for node, value in (("b1", "1"), ("b2", "5")):
        site.kubectl("annotate", "node", node, f"superPodID={value}")
    wait_for(lambda: site.kubectl("get", "matrixmetrics", "-ojson").count('"superPodId": "0"') == 5)
    site.kubectl("label", "nodes", "b1", "b2", "unifiedbus.com/superpod-")
    yield "(b1) from (b2) in SuperPod 5"
    site.kubectl("label", "nodes", "b1", "b2", "unifiedbus.com/superpod=1")
    site.kubectl("annotate", "nodes", "b1", "b2", "superPodID-")
    site.hardware.fabric.servers["b1"].domain.super_pod_id = 1


@case("label-disagrees SuperPod/superpod-0", "label-disagrees SuperPod/superpod-7")
def label_that_parts_peers(site):
    site.label("a3", "7")
    yield "(a1, a2) from (a3)"
    site.label("a3", "0")


@case("domains-merged SuperPod/superpod-0")
def two_domains_under_one_id(site):
    for node in ("b1", "b2"):
        site.label(node, "0")
    yield "(a1, a2, a3), (b1, b2)"
    for node in ("b1", "b2"):
        site.label(node, "1")


@case("mesh-broken SuperPod/superpod-0", "urma-fault SuperPod/superpod-1")
def cut_link_and_faulty_device(site):
    for broken in (True, False):
        site.hardware.fabric.set_link("a1", "a3", up=not broken)
        site.hardware.fabric.set_urma("b2", "bonding_dev_2", faulty=broken)
        if broken:
            yield "no link between a1 and a3 | faulty URMA devices: b2/bonding_dev_2"


URMA = "urma-fault SuperPod/superpod-0"


@case(URMA, "node-quarantined Node/a3", f"gang-unplaceable {GANG}")
def gang_that_needs_a_node_in_quarantine(site):
    with dead_devices(site), gang(site, nodes=[""] * 3, requests={"cpu": "40"}):
        yield "quarantine keeps it off a3"


@case(URMA, "quarantine-dry-run Node/a3")
def dry_run(site):
    with dead_devices(site, "--quarantine=dry-run"):
        yield "it would have been out since"


@case(
    URMA,
    "urma-fault SuperPod/superpod-1",
    "node-quarantined Node/b1",
    "quarantine-held-back Node/a3",
)
def more_faulty_nodes_than_the_limit(site):
    with dead_devices(site, "--quarantine-max=1", nodes=("b1", "a3")):
        yield "the limit has held its taint back"


@case(URMA, "quarantine-exempt Node/a3")
def exempt_node(site):
    site.kubectl("annotate", "node", "a3", "matrix.openfuyao.cn/quarantine=never")
    with dead_devices(site):
        yield "its annotation exempts it"
    site.kubectl("annotate", "node", "a3", "matrix.openfuyao.cn/quarantine-")


@case(URMA, "taint-missing Node/a3")
def controller_that_may_not_taint(site):
    with contextlib.ExitStack() as fault:
        with without_patching_nodes(site):
            fault.enter_context(dead_devices(site))
            yield "it should have had the taint"
        wait_for(lambda: tainted(site) == ["a3"], within=120)


@case(
    "controller-missing Deployment/kube-system/kube-matrix-controller", "taint-left-behind Node/a3"
)
def taint_without_a_controller(site):
    assert site.controller.stop() == 0
    site.kubectl("taint", "node", "a3", f"{FAULT_TAINT}=LinkMissing:NoSchedule")
    yield "no controller is there to lift it"
    (fix,) = [found["fix"] for found in doctor(site) if found["code"] == "taint-left-behind"]
    assert site.command(*fix.split()[1:]).returncode == 0
    assert tainted(site) == []
    start_controller(site)


@case("mesh-broken SuperPod/superpod-0", "gang-on-fault PodGroup/default/running")
def cut_link_under_a_gang(site):
    site.hardware.fabric.set_link("a1", "a2", up=False)
    yield "it runs on a fault: no link between a1 and a2"
    site.hardware.fabric.set_link("a1", "a2", up=True)


@case("npu-fault Node/a3")
def failed_npus(site):
    with npu_data(site, devices.device_info("a3", [3], cut_off=[5])):
        yield "NPU 3 failed; NPU 5 without network"


@case("npu-health-unknown Node/a3")
def npu_data_with_a_wrong_check_code(site):
    config_map = devices.device_info("a3", [3])
    config_map["data"] = {k: v.replace("910-3", "910-4") for k, v in config_map["data"].items()}
    with npu_data(site, config_map):
        yield "the check code of DeviceInfo is wrong"


@case("hypernode-overlap Node/a1", "hypernode-overlap Node/b1", "hypernode-overlap Node/b2")
def nodes_in_two_hypernodes(site):
    selectors = {
        "exact": {"exactMatch": {"name": "a1"}},
        "regex": {"regexMatch": {"pattern": "^b"}},
    }
    with existing(
        site, *(other_hypernode(n, {"type": "Node", "selector": s}) for n, s in selectors.items())
    ):
        yield "exact, hn-t1-0"


@case("hypernode-dangling HyperNode/spine")
def parent_of_a_deleted_hypernode(site):
    with existing(site, other_hypernode("spine", child("hn-t1-9"))):
        yield "hn-t1-9"


@case(
    "hypernode-two-parents HyperNode/hn-t1-0",
    "hypernode-cycle HyperNode/loop",
    "hypernode-invalid HyperNode/pattern",
)
def trees_on_which_the_scheduler_stalls(site):
    parents = {"left": child("hn-t1-0"), "right": child("hn-t1-0"), "loop": child("loop")}
    parents["pattern"] = {"type": "HyperNode", "selector": {"regexMatch": {"pattern": "^hn-"}}}
    with existing(site, *itertools.starmap(other_hypernode, parents.items())):
        yield "it has the parents left, right"


@case(
    "tiers-inconsistent SuperPod/superpod-0",
    "tiers-inconsistent SuperPod/superpod-1",
    "hypernode-vacant HyperNode/hn-t2-rack--vacant",
)
def tier_whose_label_no_node_has(site):
    assert site.controller.stop() == 0
    start_controller(site, "--tier-labels=rack=example.com/rack")
    yield "these nodes lack example.com/rack"
    assert site.controller.stop() == 0
    start_controller(site, "--tier-labels=none")


@case("sub-group-void PodGroup/default/parts", f"gang-spread {GANG}")
def void_sub_groups_and_npus_without_a_constraint(site):
    policy = {"name": "part", "subGroupSize": 1, "networkTopology": HARD}
    with (
        existing(site, podgroup("parts", 0, subGroupPolicy=[policy])),
        gang(site, None, ("a1", "b1"), {"huawei.com/Ascend910": "1"}),
    ):
        yield "has no matchLabelKeys"


@case("hypernode-vacant HyperNode/spine")
def parent_of_an_emptied_hypernode(site):
    add_node(site, "c1", "2")
    site.reaches(LAYOUT | {"2": "c1"})
    with existing(site, other_hypernode("spine", child("hn-t1-2"))):
        site.core.delete_node("c1")
        yield "hn-t1-2 have no nodes"


@case("crd-missing CustomResourceDefinition/superpodconfigs.matrix.openfuyao.cn")
def nowhere_to_store_the_settings(site):
    site.kubectl("delete", "crd", "superpodconfigs.matrix.openfuyao.cn")
    yield "cannot store its settings"
    site.install_our_crds()


@case("hypernode-not-ready SuperPod/superpod-1")
def hypernode_of_somebody_else(site):
    site.kubectl("label", "hypernode", "hn-t1-1", "volcano.sh/network-topology-source=ufm")
    yield "somebody else's"
    site.kubectl("label", "hypernode", "hn-t1-1", "volcano.sh/network-topology-source-")


def configured(old, new, phrase, site):
    configure(site, CONFIGURATION.replace(old, new))
    yield phrase
    configure(site, CONFIGURATION)


for name, (code, *edit) in {
    "no_plugin": ("plugin-missing", "- {name: network-topology-aware}", "", "is not configured"),
    "misspelt_plugin": ("plugin-missing", "topology-aware", "topology", "'network-topology'"),
    "unknown_action": ("config-invalid", "backfill", "backfil", "no action 'backfil'"),
    "broken_yaml": ("config-invalid", "tiers:", "tiers: [", "not valid YAML at line"),
}.items():
    edited = contextlib.contextmanager(functools.partial(configured, *edit))
    CASES[name] = edited, {f"scheduler-{code} {CONFIG_MAP}"}


def submitted(options, phrase, site):
    with gang(site, **options):
        yield phrase


ANNOTATIONS = {
    "volcano.sh/network-topology-mode": "hard",
    "volcano.sh/network-topology-highest-tier": "1",
}
for name, (code, *details) in {
    "annotations": (
        "constraint-in-annotations",
        {"topology": None, "annotations": ANNOTATIONS},
        "",
    ),
    "no_tier": ("constraint-no-tier", {"topology": {"mode": "hard"}}, "no tier"),
    "unknown_tier_name": (
        "constraint-no-tier",
        {"topology": {"highestTierName": "rack"}},
        "'rack'",
    ),
    "tier_2": (
        "constraint-tier-too-high",
        {"topology": HARD | {"highestTierAllowed": 2}},
        "tier 2",
    ),
    "tier_0": ("constraint-no-tier", {"topology": HARD | {"highestTierAllowed": 0}}, "tier 0"),
    "no_requests": ("constraint-no-requests", {"requests": {}}, "gang-0, gang-1"),
    "split": ("gang-split", {"nodes": ("a1", "b1")}, "superpod-0 (a1), superpod-1 (b1)"),
    "too_large": (
        "gang-unplaceable",
        {"nodes": [""] * 4, "requests": {"cpu": "40"}},
        "4 pods in one SuperPod; superpod-0 has the most, 3",
    ),
    "begun_where_no_room_is_left": (
        "gang-unplaceable",
        {"nodes": ("b1", "", ""), "requests": {"cpu": "40"}},
        "2 pods in one SuperPod; superpod-1 has the most, 1",
    ),
}.items():
    CASES[name] = (
        contextlib.contextmanager(functools.partial(submitted, *details)),
        {f"{code} {GANG}"},
    )


@case("gang-unplaceable Job/default/queued")
def queued_job_without_pods(site):
    task = {"name": "w", "replicas": 4, "template": {"spec": pod("", {"cpu": 40})["spec"]}}
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "queued"}}
    with existing(site, job | {"spec": {"networkTopology": HARD, "tasks": [task]}}):
        yield "room for 4 pods"


@case(*(f"constraint-no-hypernodes PodGroup/default/{name}" for name in ("running", "waiting")))
def linkage_off(site):
    assert site.controller.stop() == 0
    start_controller(site, "--no-hypernode-enabled")
    yield "no HyperNodes"
    assert site.controller.stop() == 0
    start_controller(site)


@case()
def constraints_that_are_fine(site):
    soft = podgroup("soft", 2, networkTopology={"mode": "soft"})
    spread = [pod(f"soft-{node}", {}, "soft", nodeName=node) for node in ("a1", "b1")]
    deliberate = podgroup("wide", 1, networkTopology=HARD | {"highestTierAllowed": 2})
    spine = other_hypernode("spine", child("hn-t1-0"))
    with existing(site, soft, *spread, deliberate, spine), gang(site, annotations=ANNOTATIONS):
        yield ""


@case(f"constraint-bypassed {GANG}")
def pods_of_the_default_scheduler(site):
    member = pod("gang-0", {"cpu": "1"}, "gang", schedulerName="default-scheduler")
    with existing(site, podgroup("gang", 1, networkTopology=HARD), member):
        yield "default-scheduler knows nothing of the constraint, and places gang-0"


@case(f"constraint-bypassed {GANG}")
def group_named_in_the_wrong_annotation(site):
    stray = pod("gang-0", {"cpu": "1"})
    stray["metadata"]["annotations"] = {"scheduling.volcano.sh/group-name": "gang"}
    with existing(site, podgroup("gang", 1, networkTopology=HARD), stray):
        yield "not in the gang: gang-0"


@case(f"gang-split {GANG}", "node-unassigned Node/x1", "node-unassigned Node/x2")
def gang_on_nodes_in_no_superpod(site):
    for node in ("x1", "x2"):
        add_node(site, node, None)
    with gang(site, nodes=("x1", "x2")):
        yield "has pods in no SuperPod (x1, x2)"
    for node in ("x1", "x2"):
        site.core.delete_node(node)


@case(f"gang-unplaceable {GANG}")
def master_and_workers_that_each_need_a_node(site):
    pods = [pod(f"gang-{n}", {"cpu": cpu}, "gang") for n, cpu in enumerate([41, 40, 40, 40])]
    with existing(site, podgroup("gang", 4, networkTopology=HARD), *pods):
        yield "4 pods in one SuperPod; superpod-0 has the most, 3"


@case("scheduler-missing Deployment/volcano-system/extra")
def scheduler_that_is_not_ready_and_mounts_a_second_configmap(site):
    meta = {"name": "extra", "namespace": "volcano-system"}
    labels = {"labels": {"app": "volcano-scheduler"}}
    names = ("extra", "volcano-scheduler-configmap")
    volumes = [{"name": name, "configMap": {"name": name}} for name in names]
    template = {"metadata": labels, "spec": pod("", {})["spec"] | {"volumes": volumes}}
    spec = {"selector": {"matchLabels": labels["labels"]}, "template": template}
    site.cluster.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"ca.crt": "text"}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": meta | labels, "spec": spec},
        namespace="volcano-system",
    )
    yield "has no ready replica"
    site.kubectl("delete", "-nvolcano-system", "deployment/extra", "configmap/extra")


@case("kueue-ignores-taints Topology/racks", "kueue-misses-nodes Topology/racks")
def kueue_topology_without_hosts(site):
    definitions = "\n---\n".join(map(json.dumps, kueue_crds()))
    site.install_crds(definitions)
    site.cluster.apply(*kueue_objects("racks", ["rack", "matrix.openfuyao.cn/superpod"]))
    yield "5 nodes without the label rack"
    site.kubectl("delete", "-f-", stdin=definitions)


@case(
    "elastic-not-resizable Job/default/gang",
    "elastic-controller-missing Lease/superpod-elastic",
    "elastic-outside-pool Cluster",
)
def elastic_job_that_nothing_would_resize(site):
    with existing(site, admission.elastic(admission.job({"minReplicas": "3"}))):
        yield "minReplicas is '3'"

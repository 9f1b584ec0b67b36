"""Gangs that real Volcano leaves waiting: each test follows the printed fix, and the gang runs."""

import json
import re

import pytest

from e2e.diagnosis import ask_in_process, doctor, why
from e2e.doctor_cases import HARD, configure, set_urma, tainted
from superpod.doctor.waiting.causes import split_fix
from testing.processes import wait_for
from testing.rig import parent_hypernode
from testing.volcano import CONFIGURATION, add_node, pod, podgroup

pytestmark = [pytest.mark.volcano, pytest.mark.no_kubelet]
SOON = "--pending-after=2s"
WHOLE = {"cpu": "8"}


@pytest.fixture(scope="module", autouse=True)
def installed(running_volcano):
    ask_in_process(site := running_volcano.site)
    site.kubectl("create", "namespace", "volcano-system", check=False)
    configure(site, CONFIGURATION)
    assert site.daemons[-1].stop() == 0
    site.start("controller", "--hypernode-enabled", "--quarantine-delay=1ms", "--release-delay=1ms")
    yield
    site.kubectl("delete", "configmaps,deployments", "--all", "-nvolcano-system")


@pytest.fixture
def site(volcano):
    yield volcano.site
    volcano.clear()
    volcano.site.kubectl("delete", "queues", "-lof=test")


def superpods(site, *sizes):
    """Nodes a1, a2... form SuperPod 0, b1, b2... SuperPod 1, and so on. Each has 8 CPUs."""
    layout = {
        str(label): [f"{'abc'[label]}{n}" for n in range(1, size + 1)]
        for label, size in enumerate(sizes)
    }
    for label, names in layout.items():
        for name in names:
            add_node(site, name, label, cpu="8")
    site.reaches({label: " ".join(names) for label, names in layout.items()})


def gang(site, count, size=None, name="gang", requests=WHOLE, group=None, **spec):
    pods = [pod(f"{name}-{n}", requests, name, **spec) for n in range(count)]
    # The PodGroup comes last, so that the scheduler never sees only some of the pods.
    spec = {"networkTopology": HARD} | (group or {})
    site.cluster.apply(*pods, podgroup(name, size or count, **spec))


def job(site, count, name="gang", task=None, **spec):
    template = {"spec": pod("", WHOLE, terminationGracePeriodSeconds=0)["spec"]}
    # Volcano derives a Job's minResources from its requests alone.
    template["spec"]["containers"][0]["resources"]["requests"] = WHOLE
    tasks = [{"name": "w", "replicas": count, "minAvailable": count, "template": template}]
    tasks[0] |= task or {}
    spec = {"schedulerName": "volcano", "minAvailable": count, "networkTopology": HARD} | spec
    meta = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": name}}
    site.cluster.apply(meta | {"spec": {k: v for k, v in spec.items() if v} | {"tasks": tasks}})


def queue(site, name, **spec):
    meta = {"name": name, "labels": {"of": "test"}}
    made = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": meta}
    site.cluster.apply(made | {"spec": {"weight": 1} | spec})
    wait_for(lambda: state_of(site, name) == "Open")


def state_of(site, name):
    return site.cluster.get("queue", name).get("status", {}).get("state")


def remove(site, name="gang"):
    """There is no garbage collector."""
    site.kubectl("delete", "vcjob", name, "-ndefault", "--ignore-not-found")
    found = site.kubectl("get", "pg,pods", "-ndefault", "-oname").split()
    site.kubectl(
        "delete",
        "-ndefault",
        "--force",
        "--ignore-not-found",
        *(f for f in found if f"/{name}" in f),
    )


def stuck(volcano, code, phrase, *, name="gang", cycle=True):
    """Return the fix of the one cause. The gang is indeed stuck, and doctor says the same."""
    site, last = volcano.site, {}

    def explained():
        last.update(why(site, name, SOON))
        return [(c["code"], phrase in c["message"]) for c in last["causes"]] == [(code, True)]

    wait_for(explained, what=lambda: last)
    if cycle:
        volcano.catch_up()
    nodes = volcano.placement(name).values()
    assert last["state"] == "waiting"
    short_of_pods = code in ("pods-terminating", "cluster-overcommitted")
    assert short_of_pods or not (nodes and all(nodes))
    (cause,) = last["causes"]

    def agreed():
        found = doctor(site, "-ndefault", SOON)
        return [f for f in found if f["fix"] == cause["fix"] and phrase in f["message"]]

    wait_for(agreed, what=lambda: (cause, doctor(site, "-ndefault", SOON)))
    print(last)
    return cause["fix"]


def run(site, fix):
    command = split_fix(fix).command
    assert command, fix
    site.cluster.run("sh", "-c", command)


def runs(volcano, count, name="gang"):
    def placed():
        return [node for node in volcano.placement(name).values() if node]

    wait_for(lambda: len(placed()) == count, within=120, what=lambda: why(volcano.site, name))
    wait_for(lambda: why(volcano.site, name)["state"] == "running")
    return sorted(placed())


def start(site):
    """Do what kubelets would. Volcano treats a gang differently once its pods are Running."""
    for found in site.core.list_namespaced_pod("default").items:
        running = {"status": {"phase": "Running"}}
        site.core.patch_namespaced_pod_status(found.metadata.name, "default", running)
    wait_for(lambda: site.cluster.get("pg", "-ndefault")[0]["status"].get("running"))


def end(site, fix):
    """End the pods that the fix names, and return their names."""
    names = re.findall(r"default/([\w-]+)", fix)
    site.kubectl("delete", "pods", "-ndefault", "--force", *names)
    return names


@pytest.mark.parametrize("submit", [gang, job])
def test_a_queues_quota(volcano, site, submit):
    superpods(site, 4)
    queue(site, "team", capability={"cpu": "24"})
    gang(site, 1, name="first", group={"queue": "team"})
    volcano.placed("first")
    submit(site, 3, **({"queue": "team"} if submit is job else {"group": {"queue": "team"}}))
    phrase = "it needs cpu=24, and its queue team allows cpu=24, of which cpu=8 is taken"
    run(site, stuck(volcano, "queue-full", phrase))
    runs(volcano, 3)


def test_a_quota_that_is_promised_to_a_gang_which_cannot_run(volcano, site):
    superpods(site, 2, 2)
    queue(site, "team", capability={"cpu": "32"})
    job(site, 3, "large", queue="team")
    wait_for(lambda: volcano.placement("large"))
    job(site, 2, queue="team")
    run(site, stuck(volcano, "queue-full", "counting what is promised to default/large-"))
    # Both together are more than the cluster, even with Volcano's overcommitment.
    fix = stuck(volcano, "cluster-overcommitted", "it keeps room for default/large-")
    assert "delete" in fix
    remove(site, "large")
    runs(volcano, 2)


def test_a_queues_share(volcano, site):
    superpods(site, 4)
    queue(site, "team")
    queue(site, "other")
    gang(site, 5, name="rival", group={"queue": "other"})
    volcano.catch_up()
    gang(site, 3, group={"queue": "team"})
    run(
        site,
        stuck(volcano, "queue-share", "would use cpu=24, and has a share of cpu=16"),
    )
    runs(volcano, 3)


@pytest.mark.parametrize("submit", [gang, job])
def test_a_missing_queue(volcano, site, submit):
    superpods(site, 2)
    submit(site, 2, **({"queue": "nobody"} if submit is job else {"group": {"queue": "nobody"}}))
    run(site, stuck(volcano, "queue-missing", "its queue nobody does not exist"))
    site.kubectl("label", "queue", "nobody", "of=test")
    runs(volcano, 2)


def test_a_closed_queue(volcano, site):
    superpods(site, 2)
    queue(site, "shut")
    target = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "name": "shut"}
    target["uid"] = site.cluster.get("queue", "shut")["metadata"]["uid"]
    command = {"apiVersion": "bus.volcano.sh/v1alpha1", "kind": "Command", "action": "CloseQueue"}
    site.cluster.apply(command | {"metadata": {"name": "close"}, "target": target})
    wait_for(lambda: state_of(site, "shut") == "Closed")
    gang(site, 2, group={"queue": "shut"})
    run(site, stuck(volcano, "queue-closed", "its queue shut is Clos"))
    runs(volcano, 2)


def test_a_min_member_above_the_pod_count(volcano, site):
    superpods(site, 4)
    gang(site, 3, size=4)
    run(site, stuck(volcano, "pods-missing", "its minMember is 4, and it has 3 pods"))
    runs(volcano, 3)


def test_pods_that_a_resource_quota_refuses(volcano, site):
    superpods(site, 2)
    site.kubectl("create", "quota", "few", "-ndefault", "--hard=pods=0")
    status = {"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}
    site.core.patch_namespaced_resource_quota_status("few", "default", status)
    try:
        job(site, 2)
        stuck(volcano, "pods-missing", "exceeded quota: few", cycle=False)
    finally:
        site.kubectl("delete", "quota", "few", "-ndefault")
    runs(volcano, 2)


def test_a_min_available_that_counts_a_task_which_starts_later(volcano, site):
    superpods(site, 2)
    job(site, 1, "plain")
    spec = site.cluster.get("vcjob", "plain", "-ndefault")["spec"]
    remove(site, "plain")
    spec["tasks"].append(spec["tasks"][0] | {"name": "later", "dependsOn": {"name": ["w"]}})
    kind = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "gang"}}
    site.cluster.apply(kind | {"spec": spec | {"minAvailable": 2}})
    run(site, stuck(volcano, "pods-missing", "without later, whose dependsOn"))
    runs(volcano, 1)


def test_a_pod_whose_deletion_no_kubelet_confirms(volcano, site):
    superpods(site, 2)
    job(site, 2)
    runs(volcano, 2)
    start(site)
    site.kubectl("delete", "pod", "gang-w-0", "-ndefault", "--grace-period=1", "--wait=false")
    run(site, stuck(volcano, "pods-terminating", "gang-w-0"))
    runs(volcano, 2)


def test_a_job_that_loses_a_pod_before_it_has_started(volcano, site):
    superpods(site, 2)
    job(site, 2)
    runs(volcano, 2)
    site.kubectl("delete", "pod", "gang-w-0", "-ndefault", "--grace-period=1", "--wait=false")
    wait_for(lambda: site.cluster.get("pg", "-ndefault")[0]["status"]["phase"] == "Pending")
    site.kubectl("delete", "pod", "gang-w-0", "-ndefault", "--force")
    run(site, stuck(volcano, "cluster-overcommitted", "must be admitted again"))
    runs(volcano, 2)


def test_a_missing_podgroup(volcano, site):
    superpods(site, 2)
    site.cluster.apply(*(pod(f"gang-{n}", WHOLE, "gang") for n in range(2)))
    fix = stuck(volcano, "podgroup-missing", "gang, which does not exist", name="gang-0")
    site.cluster.apply(podgroup(re.search(r"PodGroup (\S+)", fix)[1], 2, networkTopology=HARD))
    runs(volcano, 2)


def test_scheduling_gates(volcano, site):
    superpods(site, 2)
    gang(site, 2, schedulingGates=[{"name": "example.com/wait"}])
    run(site, stuck(volcano, "pods-gated", "hold back gang-0, gang-1"))
    runs(volcano, 2)


def test_a_volume_claim_that_is_missing_and_then_unbound(volcano, site):
    superpods(site, 2)
    gang(site, 2, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    fix = stuck(volcano, "claim-missing", "PersistentVolumeClaim data, which does not exist")
    name, namespace = re.fullmatch(r"create the PersistentVolumeClaim (\S+) in (\S+)", fix).groups()
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
    claim = {"metadata": {"name": name}, "spec": modes | {"resources": {"requests": size}}}
    site.core.create_namespaced_persistent_volume_claim(namespace, claim)
    try:
        run(site, stuck(volcano, "claim-unbound", "data is bound to no volume"))
        # This is what a provisioner and the controller manager would do.
        source = {"capacity": size, "hostPath": {"path": "/data"}}
        site.core.create_persistent_volume({"metadata": {"name": "data"}, "spec": modes | source})
        done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        bound = {"metadata": done, "spec": {"volumeName": "data"}}
        site.core.patch_namespaced_persistent_volume_claim(name, namespace, bound)
        phase = {"status": {"phase": "Bound"}}
        site.core.patch_namespaced_persistent_volume_claim_status(name, namespace, phase)
        runs(volcano, 2)
    finally:
        for kind in ("pvc", "pv"):
            free = '{"metadata":{"finalizers":null}}'
            site.kubectl("delete", kind, "data", "-ndefault", "--wait=false", check=False)
            site.kubectl("patch", kind, "data", "-ndefault", "-p", free, check=False)


def test_a_node_selector(volcano, site):
    superpods(site, 3)
    site.kubectl("label", "node", "a2", "pool=fast")
    gang(site, 2, nodeSelector={"pool": "fast"})
    run(site, stuck(volcano, "node-selector", "its nodeSelector pool=fast keeps it off a1"))
    assert runs(volcano, 2) == ["a1", "a2"]


def test_a_node_affinity(volcano, site):
    def submit(*names):
        rule = {"key": "kubernetes.io/hostname", "operator": "In", "values": names}
        terms = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        gang(site, 2, affinity=affinity)

    superpods(site, 2, 1)
    submit("a1", "b1")
    fix = stuck(volcano, "node-affinity", "(kubernetes.io/hostname In a1,b1) keeps it off a2")
    remove(site)
    submit("a1", "b1", fix.rpartition("allows ")[2])
    runs(volcano, 2)


@pytest.mark.parametrize("way", ["tolerate", "remove"])
def test_a_taint(volcano, site, way):
    superpods(site, 2)
    site.kubectl("taint", "node", "a1", "team=vision:NoSchedule")
    gang(site, 2)
    fix = stuck(volcano, "node-taint", "the taint team=vision:NoSchedule keeps it off a1")
    if way == "remove":
        run(site, fix)
    else:
        remove(site)
        gang(site, 2, tolerations=[json.loads(re.search(r"\{.*\}", fix)[0])])
    runs(volcano, 2)


def test_a_node_that_is_not_ready(volcano, site):
    def set_ready(status, taints):
        ready = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
        site.core.patch_node_status("a2", ready)
        site.core.patch_node("a2", [{"op": "add", "path": "/spec/taints", "value": taints}])

    superpods(site, 2)
    set_ready("False", [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])
    gang(site, 2)
    assert stuck(volcano, "node-not-ready", "keeps it off a2") == "make a2 Ready again"
    set_ready("True", [])
    runs(volcano, 2)


def test_quarantine(volcano, site):
    names = ["q1", "q2", "q3"]
    site.add_domain(0, " ".join(names), label="0")
    for node in names:
        site.core.patch_node(node, [{"op": "remove", "path": "/spec/taints"}])
    agents = [site.start("agent", node=node) for node in names]
    set_urma(site, "q3", faulty=True)
    wait_for(lambda: tainted(site) == ["q3"])
    gang(site, 3, requests={"cpu": "40"})
    fix = stuck(volcano, "quarantine", "quarantine keeps it off q3")
    assert fix.endswith("repair this: no URMA device of q3 works")
    set_urma(site, "q3", faulty=False)
    assert runs(volcano, 3) == names
    assert [agent.stop() for agent in agents] == [0] * len(agents)
    site.kubectl("delete", "matrixmetrics", "--all")


def test_fragmentation(volcano, site):
    superpods(site, 3, 3)
    small = {"a1": 1, "a2": 2, "b1": 2, "b2": 2, "b3": 1}
    pods = [(f"small-{node}-{n}", node) for node, count in small.items() for n in range(count)]
    other = {"schedulerName": "default-scheduler"}
    site.cluster.apply(*(pod(name, {"cpu": "1"}, nodeName=node, **other) for name, node in pods))
    gang(site, 2)
    fix = stuck(volcano, "room-fragmented", "superpod-0 has the most, 1")
    assert end(site, fix) == ["small-a1-0"]
    assert runs(volcano, 2) == ["a1", "a3"]


def test_a_full_cluster(volcano, site):
    superpods(site, 3)
    gang(site, 3, name="first")
    volcano.placed("first")
    job(site, 2)
    assert len(end(site, stuck(volcano, "room-taken", "superpod-0 has the most, 0"))) == 2
    remove(site, "first")
    runs(volcano, 2)


@pytest.mark.parametrize("way", ["smaller", "soft"])
def test_a_gang_that_is_too_large_for_any_superpod(volcano, site, way):
    superpods(site, 3, 2)
    gang(site, 4)
    fix = stuck(volcano, "gang-too-large", "4 pods in one SuperPod; superpod-0 has the most, 3")
    if way == "soft":
        run(site, fix)
    else:
        remove(site)
        gang(site, int(re.search(r"with (\d+) pods", fix)[1]))
    runs(volcano, 4 if way == "soft" else 3)


def test_a_gang_that_needs_a_higher_tier(volcano, site):
    superpods(site, 2, 2, 1)
    kind = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
    site.cluster.apply(kind | parent_hypernode("rack", "hn-t1-0", "hn-t1-1"))
    try:
        gang(site, 5, name="wide", group={"networkTopology": HARD | {"highestTierAllowed": 2}})
        stuck(
            volcano,
            "gang-too-large",
            "one HyperNode up to tier 2; rack has the most, 4",
            name="wide",
        )
        remove(site, "wide")
        gang(site, 4)
        fix = stuck(volcano, "gang-too-large", "superpod-0 has the most, 2")
        assert "highestTierAllowed: 2" in fix
        run(site, fix)
        assert runs(volcano, 4) == ["a1", "a2", "b1", "b2"]
    finally:
        site.kubectl("delete", "hypernode", "rack")


def test_a_gang_whose_minimum_fits_and_whose_other_pods_do_not(volcano, site):
    superpods(site, 3, 2)
    gang(site, 4, size=2)
    fix = stuck(volcano, "gang-too-large", "room for all of its pods, not only for 2")
    assert "with 3 pods" in fix
    site.kubectl("delete", "pod", "gang-3", "-ndefault")
    runs(volcano, 3)


def test_a_pod_that_is_too_large_for_any_node(volcano, site):
    superpods(site, 2)
    gang(site, 1, requests={"cpu": "9"})
    fix = stuck(volcano, "pod-too-large", "a pod with cpu=9")
    remove(site)
    gang(site, 1, requests=dict([fix.removeprefix("request at most ").split("=")]))
    runs(volcano, 1)


def test_a_resource_that_no_node_offers(volcano, site):
    superpods(site, 1)
    gang(site, 1, requests={"example.com/npu": "1"})
    assert "no node offers example.com/npu" in stuck(volcano, "resource-missing", "")
    site.core.patch_node_status("a1", {"status": {"allocatable": {"example.com/npu": "1"}}})
    runs(volcano, 1)


def test_three_partitions_of_six_on_superpods_of_eight_eight_and_four(volcano, site):
    def submit(count):
        policy = {"totalPartitions": count, "partitionSize": 6, "networkTopology": HARD}
        job(site, 6 * count, task={"partitionPolicy": policy}, networkTopology=None)

    superpods(site, 8, 8, 4)
    submit(3)
    fix = stuck(volcano, "gang-too-large", "3 partitions of 6 pods, each in one SuperPod; 2 fit")
    remove(site)
    submit(int(re.search(r"with (\d+) partitions", fix)[1]))
    assert "".join(node[0] for node in runs(volcano, 12)) == "aaaaaabbbbbb"


def lose_a_node(volcano):
    job(volcano.site, 4)
    assert runs(volcano, 4) == ["a1", "a2", "a3", "a4"]
    start(volcano.site)
    volcano.site.kubectl("cordon", "a4")
    (name,) = [name for name, node in volcano.placement("gang").items() if node == "a4"]
    volcano.site.kubectl("delete", "pod", name, "-ndefault", "--force")
    wait_for(lambda: volcano.placement("gang").get(name, "") is None)


def test_a_cordoned_node_whose_pod_was_deleted(volcano, site):
    superpods(site, 4)
    lose_a_node(volcano)
    run(site, stuck(volcano, "node-cordoned", "a cordon keeps it off a4"))
    runs(volcano, 4)


def test_a_gang_that_its_running_pods_tie_to_a_superpod_which_has_shrunk(volcano, site):
    superpods(site, 4)
    lose_a_node(volcano)
    site.core.delete_node("a4")
    for name in ("b1", "b2", "b3", "b4"):
        add_node(site, name, "1", cpu="8")
    site.reaches({"0": "a1 a2 a3", "1": "b1 b2 b3 b4"})
    run(site, stuck(volcano, "gang-tied", "it stays where its other pods run"))
    assert runs(volcano, 4) == ["b1", "b2", "b3", "b4"]


def test_a_partition_that_is_tied_to_a_superpod_which_has_shrunk(volcano, site):
    superpods(site, 2, 2)
    policy = {"totalPartitions": 2, "partitionSize": 2, "networkTopology": HARD}
    job(site, 4, task={"partitionPolicy": policy}, networkTopology=None)
    runs(volcano, 4)
    start(site)
    (name,) = [name for name, node in volcano.placement("gang").items() if node == "b2"]
    site.core.delete_node("b2")
    for node in ("c1", "c2"):
        add_node(site, node, "2", cpu="8")
    site.reaches({"0": "a1 a2", "1": "b1", "2": "c1 c2"})
    site.kubectl("delete", "pod", name, "-ndefault", "--force")
    fix = stuck(volcano, "gang-tied", "it stays where its other pods run")
    assert "all pods of its sub-group w-" in fix
    run(site, fix)
    assert runs(volcano, 4) == ["a1", "a2", "c1", "c2"]


@pytest.mark.parametrize("deployed", [False, True])
def test_a_scheduler_that_is_not_running(volcano, site, deployed):
    superpods(site, 2)
    volcano.stop_scheduler()
    try:
        if deployed:
            where = "deployment", "volcano-scheduler", "-nvolcano-system"
            site.kubectl("create", *where, "--image=scheduler", "--replicas=0")
        job(site, 2)
        phrase = "is scaled to 0" if deployed else "has not looked at"
        fix = stuck(volcano, "scheduler-missing", phrase, cycle=False)
        if deployed:
            run(site, fix)
            assert site.cluster.get(*where)["spec"]["replicas"] == 1
            ready = '{"status":{"replicas":1,"readyReplicas":1}}'
            site.kubectl("patch", *where, "--subresource=status", "-p", ready)
    finally:
        volcano.configure(CONFIGURATION)
    runs(volcano, 2)
    site.kubectl("delete", "deployments", "--all", "-nvolcano-system")


def test_what_only_volcano_knows_is_passed_on(volcano, site):
    superpods(site, 2)
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    gang(
        site,
        1,
        affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
    )
    volcano.catch_up()
    wait_for(
        lambda: "pod affinity" in why(site, "gang")["volcanoSays"], what=lambda: why(site, "gang")
    )
    stuck(volcano, "unexplained", "pod affinity")
    friend = pod("friend", {}, nodeName="a2", schedulerName="default-scheduler")
    friend["metadata"]["labels"] = {"a": "b"}
    site.cluster.apply(friend)
    assert runs(volcano, 1) == ["a2"]

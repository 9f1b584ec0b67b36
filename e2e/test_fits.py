"""`status --fits` and `doctor --drain` against the real scheduler."""

import json
from random import Random

import pytest

from e2e.diagnosis import doctor
from e2e.doctor_cases import set_urma, tainted
from e2e.random_nodes import NPU, random_node
from testing.processes import wait_for
from testing.volcano import PODGROUPS, add_node, pod, podgroup

pytestmark = pytest.mark.volcano
HARD = {"mode": "hard", "highestTierAllowed": 1}


@pytest.mark.parametrize("seed", range(20))
def test_a_gang_of_that_size_is_placed_and_one_larger_is_not(volcano, seed):
    site, random = volcano.site, Random(seed)
    layout = {str(n): [f"n{n}-{m}" for m in range(random.randint(1, 4))] for n in range(3)}
    for label, nodes in layout.items():
        for node in nodes:
            random_node(site, random, node, label)
    site.reaches({label: " ".join(nodes) for label, nodes in layout.items()})
    requests = {"cpu": random.choice(["2500m", "4", "8"]), "memory": random.choice(["8Gi", "16Gi"])}
    requests |= random.choice([{}, {NPU: "2"}, {NPU: "4"}, {NPU: "8"}])
    fits = ",".join(map("=".join, requests.items()))
    answer = json.loads(
        site.command("status", f"--fits={fits}", "--tolerate=npu=yes", "-ojson").stdout
    )
    largest = answer["largestGang"]
    volcano.catch_up()

    def submit(name, size):
        site.custom.create_namespaced_custom_object(
            *PODGROUPS, podgroup(name, size, networkTopology=HARD)
        )
        for number in range(size):
            worker = pod(
                f"{name}-{number}", requests, name, tolerations=[{"key": "npu", "value": "yes"}]
            )
            site.core.create_namespaced_pod("default", worker)

    submit("larger", largest + 1)
    volcano.catch_up()
    assert not any(volcano.placement("larger").values())
    findings = json.loads(site.command("doctor", "-ojson").stdout)["findings"]
    assert [f["object"] for f in findings if f["code"] == "gang-unplaceable"] == [
        "PodGroup/default/larger"
    ]
    if largest:
        submit("exact", largest)
        (label,) = {node[1] for node in volcano.placed("exact").values()}
        assert {s["superPodId"]: s["fits"] for s in answer["superPods"]}[label] == largest


def test_cordons_and_host_ports_count_as_they_do_for_the_scheduler(volcano):
    def submit(name, size):
        site.cluster.apply(podgroup(name, size, networkTopology=HARD))
        for number in range(size):
            worker = pod(f"{name}-{number}", {"cpu": "1"}, name, hostNetwork=True)
            worker["spec"]["tolerations"] = [{"operator": "Exists"}]
            worker["spec"]["containers"][0]["ports"] = [{"containerPort": 29500}]
            site.core.create_namespaced_pod("default", worker)

    def unplaceable():
        findings = json.loads(site.command("doctor", "-ojson").stdout)["findings"]
        return [f["message"] for f in findings if f["code"] == "gang-unplaceable"]

    site = volcano.site
    for node in ("a1", "a2"):
        add_node(site, node, "0")
    site.core.patch_node("a2", {"spec": {"unschedulable": True}})
    site.reaches({"0": "a1 a2"})
    submit("three", 3)
    volcano.catch_up()
    assert not any(volcano.placement("three").values())
    assert unplaceable() == ["it needs room for 3 pods in one SuperPod; superpod-0 has the most, 2"]
    submit("two", 2)
    assert sorted(volcano.placed("two").values()) == ["a1", "a2"]
    assert unplaceable() == ["it needs room for 3 pods in one SuperPod; superpod-0 has the most, 0"]


def run_job(volcano, replicas, cpu, policies=(), **spec):
    """Start a Job, whose pods Volcano makes again after an eviction, and return their nodes."""
    template = {"spec": pod("", {"cpu": cpu}, terminationGracePeriodSeconds=0)["spec"]}
    task = {"name": "w", "replicas": replicas, "template": template}
    spec = {"schedulerName": "volcano", "queue": "default", "minAvailable": replicas} | spec
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "job"}}
    volcano.cluster.apply(job | {"spec": spec | {"tasks": [task], "policies": policies}})
    wait_for(lambda: len(volcano.placement("job")) == replicas)
    placed = volcano.placed("job")
    for name in placed:
        running = {"status": {"phase": "Running"}}
        volcano.site.core.patch_namespaced_pod_status(name, "default", running)
    phase = ("get", "vcjob/job", "-ndefault", "-ojsonpath={.status.state.phase}")
    wait_for(lambda: volcano.cluster.kubectl(*phase) == "Running")
    return placed


def job_pods(site):
    pods = site.core.list_namespaced_pod("default", label_selector="volcano.sh/job-name=job").items
    return {pod.metadata.uid: pod for pod in pods}


def remind_of_the_job(site):
    """Have Volcano look at the Job again if it has no PodGroup.

    A restart deletes the PodGroup, and Volcano's Job controller does not watch for that. Now
    and then it makes no new one, and the Job stays Restarting until something else wakes it.
    """
    if not site.custom.list_namespaced_custom_object(*PODGROUPS)["items"]:
        target = {
            "apiVersion": "batch.volcano.sh/v1alpha1",
            "kind": "Job",
            "name": "job",
            "uid": "",
        }
        command = {"apiVersion": "bus.volcano.sh/v1alpha1", "kind": "Command", "action": "SyncJob"}
        command |= {"metadata": {"generateName": "job-"}, "target": target}
        site.custom.create_namespaced_custom_object(
            "bus.volcano.sh", "v1alpha1", "default", "commands", command
        )


def evict(volcano, names, *, all_go):
    """Delete these pods of the Job, and return the nodes of all once Volcano has had its turn."""
    site, before = volcano.site, job_pods(volcano.site)
    leaving = {uid for uid, pod in before.items() if all_go or pod.metadata.name in names}
    for name in names:
        site.kubectl("delete", "pod", name, "-ndefault", "--force", "--ignore-not-found")

    def made_again():
        remind_of_the_job(site)
        return len(job_pods(site).keys() - leaving) == len(before)

    wait_for(made_again, what=lambda: site.kubectl("get", "vcjob,pg,pods", "-ndefault", "-oyaml"))
    volcano.catch_up()
    volcano.catch_up()
    return list(volcano.placement("job").values())


def check_drain(volcano, node, *, restarts=False):
    """Hold the preview to what happens, and return the preview's outcome and its place."""
    site = volcano.site
    result = site.command("doctor", f"--drain={node}", "-ojson")
    (gang,) = json.loads(result.stdout)["gangs"]
    assert gang["pods"] == sorted(p for p, on in volcano.placement("job").items() if on == node)
    assert result.returncode == (gang["outcome"] == "stranded")
    site.kubectl("cordon", node)
    volcano.catch_up()
    nodes = evict(volcano, gang["pods"], all_go=restarts)
    assert ("stops" if all(nodes) else "stranded") == gang["outcome"], (gang, nodes)
    return gang["outcome"], gang["roomIn"]


RESTART = [{"event": "PodEvicted", "action": "RestartJob"}]


@pytest.mark.parametrize(
    ("late", "spec", "expected"),
    [
        ({"a3": "0"}, {}, ("stops", "superpod-0")),
        ({"b1": "1"}, {}, ("stranded", None)),
        ({"b1": "1", "b2": "1"}, {}, ("stranded", "superpod-1")),
        ({"b1": "1", "b2": "1"}, {"policies": RESTART}, ("stops", "superpod-1")),
        ({"b1": "1"}, {"policies": RESTART}, ("stranded", None)),
        ({"b1": "1"}, {"networkTopology": {"mode": "soft"}}, ("stops", "the cluster")),
    ],
    ids=["spare", "no room", "room elsewhere", "restart", "restart without room", "soft"],
)
def test_a_drain_does_what_its_preview_says(volcano, late, spec, expected):
    site, layout = volcano.site, {"0": "a1 a2"}
    for node in ("a1", "a2"):
        add_node(site, node, "0")
    site.reaches(layout)
    volcano.catch_up()
    run_job(volcano, 2, "40", **{"networkTopology": HARD} | spec)
    for node, label in late.items():
        add_node(site, node, label)
        layout[label] = f"{layout.get(label, '')} {node}".strip()
    site.reaches(layout)
    assert check_drain(volcano, "a1", restarts="policies" in spec) == expected
    if expected == ("stranded", "superpod-1"):
        site.core.delete_collection_namespaced_pod("default", grace_period_seconds=0)
        wait_for(lambda: sorted(map(str, volcano.placement("job").values())) == ["b1", "b2"])


def test_what_fits_and_what_a_drain_strands_under_faults(volcano):
    def offered():
        status = json.loads(site.command("status", "--fits=cpu=40", "-ojson").stdout)
        return [node["name"] for node in status["superPods"][0]["nodes"] if node["fits"]]

    site, names = volcano.site, "f1 f2 f3 f4 f5"
    site.add_domain(0, names, label="0")
    for node in names.split():
        site.core.patch_node(node, [{"op": "remove", "path": "/spec/taints"}])
    agents = [site.start("agent", node=node) for node in names.split()]
    site.shows("superpod-0", FabricHealthy="Healthy")
    assert offered() == names.split()
    site.hardware.fabric.set_link("f1", "f2", up=False)
    set_urma(site, "f3", faulty=True)
    wait_for(lambda: offered() == ["f1", "f4", "f5"], what=offered)
    assert tainted(site) == []
    wait_for(lambda: len(tainted(site)) == 2, within=90)
    healthy = offered()
    assert healthy == sorted(set(names.split()) - set(tainted(site)))

    workers = [pod(f"larger-{number}", {"cpu": "40"}, "larger") for number in range(4)]
    volcano.catch_up()
    site.cluster.apply(podgroup("larger", 4, networkTopology=HARD), *workers)
    volcano.catch_up()
    assert not any(volcano.placement("larger").values())
    (waiting,) = [f for f in doctor(site) if f["code"] == "gang-unplaceable"]
    # It lacks one node, so exactly one of the two is named.
    assert waiting["message"].partition("quarantine keeps it off ")[2] in tainted(site)
    assert sorted(run_job(volcano, 3, "40", networkTopology=HARD).values()) == healthy
    assert check_drain(volcano, "f4") == ("stranded", None)
    assert [agent.stop() for agent in agents] == [0] * len(agents)
    site.kubectl("delete", "matrixmetrics", "--all")

"""`status --fits` against the real scheduler, on random clusters."""

import json
from random import Random

import pytest

from testing.volcano import PODGROUPS, add_node, pod, podgroup

pytestmark = pytest.mark.volcano
NPU = "huawei.com/Ascend910"
HARD = {"mode": "hard", "highestTierAllowed": 1}


def random_node(site, random, name, label):
    state = random.choice(["ready"] * 8 + ["cordoned", "down", "tainted", "tolerated", "preferred"])
    taints = {
        "down": {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"},
        "tainted": {"key": "repair", "effect": random.choice(["NoSchedule", "NoExecute"])},
        "tolerated": {"key": "npu", "value": "yes", "effect": "NoSchedule"},
        "preferred": {"key": "repair", "effect": "PreferNoSchedule"},
    }
    allocatable = {
        "cpu": random.choice(["7900m", "16", "24500m"]),
        "memory": random.choice(["32Gi", "50G", "64Gi"]),
        "pods": random.choice(["2", "3", "110"]),
        NPU: random.choice(["0", "7", "8", "8", "16"]),
    }
    # Volcano goes by the taint alone, and a node controller removes that from a Node that is Ready.
    # So one that is down must be so from the start.
    own = [taints[state]] if state in taints else []
    add_node(site, name, label, own, ready=state != "down", **allocatable)
    if state == "cordoned":
        site.core.patch_node(name, {"spec": {"unschedulable": True}})
    for number in range(random.choice([0, 0, 1, 2])):
        busy = pod(f"busy-{name}-{number}", {"cpu": "1500m", "memory": "6Gi"}, nodeName=name)
        busy["spec"]["tolerations"] = [{"operator": "Exists"}]
        if random.random() < 0.5:
            first = {"name": "first", "image": "first", "resources": {"limits": {"cpu": "2500m"}}}
            busy["spec"]["initContainers"] = [
                first | random.choice([{}, {"restartPolicy": "Always"}])
            ]
        if allocatable[NPU] != "0":
            busy["spec"]["containers"][0]["resources"]["limits"][NPU] = str(random.randint(1, 3))
        site.core.create_namespaced_pod("default", busy)
        phase = {"status": {"phase": random.choice(["Running", "Running", "Pending", "Succeeded"])}}
        site.core.patch_namespaced_pod_status(busy["metadata"]["name"], "default", phase)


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

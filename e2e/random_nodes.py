"""Nodes with random sizes, states and pods, for comparing `--fits` with the real scheduler."""

from testing.volcano import add_node, pod

NPU = "huawei.com/Ascend910"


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

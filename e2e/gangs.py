"""Clusters in which each node has room for one worker, and gangs of such workers."""

from collections import defaultdict

from e2e.diagnosis import doctor
from superpod.api.names import SUPERPOD_LABEL
from testing.processes import wait_for
from testing.volcano import add_node, example, pod, podgroup

NPU, RACK = "huawei.com/Ascend910", "example.com/rack"
WORKER = {"cpu": "8", NPU: "8"}
HARD = {"mode": "hard", "highestTierAllowed": 1}
TIER_2 = HARD | {"highestTierAllowed": 2}


def arrange(volcano, **sizes):
    """Add SuperPods such as `a=2`, with the nodes a1 and a2, and wait until Volcano knows all."""
    site, layout = volcano.site, defaultdict(list)
    for name, size in sizes.items():
        for number in range(size):
            add_node(site, f"{name}{number + 1}", name, **WORKER)
    for node in site.core.list_node(label_selector=SUPERPOD_LABEL).items:
        layout[node.metadata.labels[SUPERPOD_LABEL]].append(node.metadata.name)
    wanted = {name: " ".join(nodes) for name, nodes in layout.items()}
    wait_for(lambda: site.layout() == wanted and wanted.items() <= site.hypernodes().items())
    volcano.catch_up()


def workers(count, part_size=None, requests=WORKER, **spec):
    """Return the pods of the PodGroup `gang`. The label `part` names their sub-groups."""
    pods = [pod(f"worker-{n:02}", requests, "gang", **spec) for n in range(count)]
    for number, worker in enumerate(pods if part_size else ()):
        worker["metadata"]["labels"] = {"part": str(number // part_size)}
    return pods


def group(size, topology=HARD, **spec):
    return podgroup("gang", size, **spec, **({"networkTopology": topology} if topology else {}))


def policy(size, topology=HARD, **fields):
    usual = {"name": "part", "subGroupSize": size, "matchLabelKeys": ["part"]}
    return [usual | {"networkTopology": topology} | fields]


def homes(volcano, prefix="worker"):
    """Wait until all pods have nodes, and spell their SuperPods in the order of the pods."""
    placed = volcano.placed(prefix)
    return "".join(placed[name][0] for name in sorted(placed, key=lambda name: (len(name), name)))


def waits(volcano):
    volcano.catch_up()
    return set(volcano.placement().values()) == {None}


def found(site, code, *args):
    """Wait for the findings with this code."""
    last = []

    def look():
        last[:] = doctor(site, *args)
        return [finding for finding in last if finding["code"] == code]

    return wait_for(look, what=lambda: last)


def restart_controller(site, *flags, **variables):
    for daemon in site.daemons:
        if "controller" in daemon.log_path.name and daemon.popen.returncode is None:
            assert daemon.stop() == 0
    site.start("controller", *flags, **variables)


def add_racks(volcano, **racks):
    """Make tier 2 from SuperPods such as `r1="ab"`. `without_racks` undoes it."""
    site = volcano.site
    for rack, superpods in racks.items():
        chosen = f"-l{SUPERPOD_LABEL} in ({','.join(superpods)})"
        site.kubectl("label", "nodes", "--overwrite", chosen, f"{RACK}={rack}")
    if not any(name.startswith("hn-t2-") for name in site.all("hypernodes")):
        restart_controller(site, f"--tier-labels=rack={RACK}")
    wanted = {f"hn-t2-{rack}": " ".join(f"hn-t1-{s}" for s in ids) for rack, ids in racks.items()}
    wait_for(lambda: wanted.items() <= site.hypernodes().items(), what=site.hypernodes)
    volcano.catch_up()


def without_racks(site):
    if any(name.startswith("hn-t2-") for name in site.all("hypernodes")):
        restart_controller(site, "--tier-labels=none")
        wait_for(lambda: all(name.startswith("hn-t1-") for name in site.all("hypernodes")))


def partitioned_job(size=8, count=2, topology=None, **policy):
    """Return the example's Job with another shape. Its pods need no kubelet to go."""
    (job,) = example("partitioned-job.yaml")
    (task,) = job["spec"]["tasks"]
    task["partitionPolicy"] |= {"totalPartitions": count, "partitionSize": size} | policy
    task["replicas"] = size * count
    task["template"]["spec"]["terminationGracePeriodSeconds"] = 0
    job["spec"]["minAvailable"] = size * policy.get("minPartitions", count)
    task["minAvailable"] = job["spec"]["minAvailable"]
    job["spec"] |= {"networkTopology": topology} if topology else {}
    return job


def job_homes(volcano, count):
    wait_for(lambda: len(volcano.placement("train")) == count)
    return homes(volcano, "train")

"""The decisions of the stand-in for Volcano that need no API server."""

import msgspec
import pytest

from simulator.workloads import job_objects, job_phases, omissions
from simulator.workloads.objects import Document, Pod, PodGroup
from simulator.workloads.placement import Placer
from superpod.api.hypernode import HyperNode
from superpod.api.node import FullNode
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.gang import Gang

HARD = {"mode": "hard", "highestTierAllowed": 1}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def read(value, kind):
    """As it comes back from an API server, which drops each null."""

    def pruned(item):
        if isinstance(item, dict):
            return {key: pruned(inner) for key, inner in item.items() if inner is not None}
        return list(map(pruned, item)) if isinstance(item, list | tuple) else item

    return msgspec.convert(pruned(msgspec.to_builtins(value)), kind)


def task(name, replicas, container=None, spec=None, **fields):
    containers = [{"name": "c", "resources": {"requests": {"cpu": "1"}}} | (container or {})]
    template = {"spec": {"containers": containers} | (spec or {})}
    return {"name": name, "replicas": replicas, "template": template, **fields}


def job(*tasks, phase="Running", **spec):
    meta = {"name": "j", "namespace": "n", "uid": "u"}
    status = {"state": {"phase": phase}}
    return read({"metadata": meta, "spec": {"tasks": tasks, **spec}, "status": status}, Document)


def pods_of(job, phases=()):
    made = [
        job_objects.pod(job, task, index)
        for task in job_objects.tasks_of(job)
        for index in range(task["replicas"])
    ]
    for pod, phase in zip(made, phases, strict=False):
        pod["status"] = {"phase": phase}
    return read(made, list[Pod])


def placed(job, layout, cpu):
    """The node of each pod that gets one. Each word of the layout is a SuperPod's nodes."""
    status = {"allocatable": {"cpu": cpu, "pods": 9}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    nodes, hypernodes = {}, {}
    for word in layout.split():
        nodes |= {n: read({"metadata": {"name": n}, "status": status}, FullNode) for n in word}
        members = [{"type": "Node", "selector": {"exactMatch": {"name": n}}} for n in word]
        body = {"metadata": {"name": word}, "spec": {"tier": 1, "members": members}}
        hypernodes[word] = read(body, HyperNode)
    group, capacity = read(job_objects.podgroup(job), PodGroup), Capacity(nodes, {})
    gang = Gang.of_podgroup(group, pods_of(job), None)
    plan = Placer(capacity, HyperNodeTree(hypernodes, nodes)).place(
        gang, group.spec.min_task_member
    )
    assert sum(cpu * 1000 - free["cpu"] for free in capacity.free.values()) == len(plan) * 1000
    return " ".join(f"{name[2:]}:{node}" for name, node in sorted(plan.items()))


def apart(key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"volcano.sh/job-name": "j"}}}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def test_a_gang_takes_the_fullest_superpod_that_has_room():
    assert placed(job(task("w", 2), networkTopology=HARD), "abc de f", 1) == "w-0:d w-1:e"


@pytest.mark.parametrize(
    "options",
    [{"container": {"ports": [{"hostPort": 80}]}}, {"spec": apart("kubernetes.io/hostname")}],
)
def test_host_ports_and_anti_affinity_keep_pods_on_different_nodes(options):
    assert placed(job(task("w", 2)), "ab", 4) == "w-0:a w-1:a"
    assert placed(job(task("w", 2, **options)), "ab", 4) == "w-0:a w-1:b"
    assert placed(job(task("w", 3, **options)), "ab", 4) == ""


def test_each_partition_gets_one_superpod_or_the_whole_job_waits():
    partitions = {"totalPartitions": 2, "partitionSize": 2, "networkTopology": HARD}
    split = job(task("w", 4, partitionPolicy=partitions))
    assert placed(split, "abc de", 1) == "w-0:d w-1:e w-2:a w-3:b"
    assert placed(split, "abc d", 1) == ""


def test_the_pods_that_each_task_needs_are_placed_before_its_spare_ones():
    tasks = task("a", 3, minAvailable=1), task("worker", 1)
    assert placed(job(*tasks), "xy", 1) == "a-0:x worker-0:y"


@pytest.mark.parametrize(
    ("spec", "phases", "expected"),
    [
        ({}, "Succeeded Succeeded Running", "Running"),
        ({}, "Succeeded Succeeded Failed", "Failed"),
        ({}, "Running Running Pending", "Pending"),
        ({"minAvailable": 2}, "Running Running Pending", "Running"),
        ({"minAvailable": 2}, "Succeeded Succeeded Failed", "Completed"),
        ({"minSuccess": 1}, "Succeeded Running Running", "Completed"),
        ({"minAvailable": 1, "minSuccess": 2}, "Succeeded Failed Failed", "Failed"),
    ],
)
def test_the_phase_of_a_running_job_follows_its_pods(spec, phases, expected):
    running = job(task("w", 3), **spec)
    status = job_phases.observed(running, pods_of(running, phases.split()), "now")
    assert status["state"]["phase"] == expected


def test_a_plain_job_has_no_omissions_and_each_other_request_is_named():
    def named(job, queue=None):
        group = read(job_objects.podgroup(job), PodGroup)
        return " ".join([*omissions.of_job(job), *omissions.of_gang(group, pods_of(job), queue)])

    policy = {"event": "PodFailed", "action": "RestartJob"}
    plain = task("w", 1, spec=apart("kubernetes.io/hostname"))
    assert named(job(plain, policies=[policy], plugins={"svc": []})) == ""
    spec = apart("zone") | {"topologySpreadConstraints": [{}]}
    policies = [policy | {"timeout": "1m"}, {"event": "TaskFailed", "action": "SyncJob"}]
    demanding = job(task("w", 1, spec=spec, dependsOn={}), policies=policies, volumes=[{}])
    queue = read({"metadata": {"name": "q"}, "spec": {"capability": {"cpu": 1}}}, Document)
    words = "anti-affinity spread timeout TaskFailed SyncJob dependsOn volumes capability"
    assert [word for word in words.split() if word not in named(demanding, queue)] == []

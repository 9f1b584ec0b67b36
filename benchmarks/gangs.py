"""Volcano Jobs with their PodGroups and running Pods, at a realistic size."""

import hashlib

from benchmarks import fleet
from superpod.api.resources import JOBS, PODGROUPS, PODS

PODS_PER_NODE, GANG = 4, 8
VOID_EVERY = 100
"""One Job in so many asks for a tier that does not exist."""


def _path(kind):
    return kind.path().replace(f"/{kind.plural}", f"/namespaces/default/{kind.plural}")


def _template(number):
    resources = {"cpu": "46", "memory": f"{200 + number % 50}Gi", "huawei.com/Ascend910": "2"}
    volumes = ("data", "checkpoints", "driver", "ranktable", "ssh", "hosts")
    container = {
        "name": "trainer",
        "image": f"images.example.com/training/trainer:v{number}",
        "command": ["torchrun", "train.py", *(f"--option-{n}=run-{number}" for n in range(10))],
        "env": [{"name": f"SETTING_{n}", "value": f"/data/run-{number}/{n}"} for n in range(25)],
        "resources": {"requests": resources, "limits": resources},
        "volumeMounts": [{"name": name, "mountPath": f"/mnt/{name}"} for name in volumes],
    }
    return {
        "metadata": {"labels": {"app": "train", "team": f"team-{number % 40}"}},
        "spec": {
            "schedulerName": "volcano",
            "restartPolicy": "Never",
            "containers": [container],
            "volumes": [{"name": name, "hostPath": {"path": f"/srv/{name}"}} for name in volumes],
        },
    }


def _name(number):
    return f"language-model-training-{number:05}"


def _topology(number):
    return {"mode": "hard", "highestTierAllowed": 1 if number % VOID_EVERY else 2}


def job(number):
    task = {"name": "worker", "replicas": GANG, "template": _template(number)}
    spec = {"minAvailable": GANG, "tasks": [task], "networkTopology": _topology(number)}
    made = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "spec": spec}
    return "POST", _path(JOBS), made | {"metadata": {"name": _name(number)}}


def members(number, uids):
    """Yield what Volcano makes of a Job. Its pods fill one slot on each node of a SuperPod."""
    name, template = _name(number), _template(number)
    group = f"{name}-{uids[name]}"
    owner = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "name": name, "uid": uids[name]}
    owned = {"ownerReferences": [owner | {"controller": True}]}
    spec = {"minMember": GANG, "queue": "default", "networkTopology": _topology(number)}
    made = {"apiVersion": PODGROUPS.api_version, "kind": PODGROUPS.kind, "spec": spec}
    yield "POST", _path(PODGROUPS), made | {"metadata": owned | {"name": group}}
    for index in range(GANG):
        marks = {"job-name": name, "queue-name": "default", "task-index": str(index)}
        marks |= {"task-spec": "worker", "job-namespace": "default"}
        labels = {f"volcano.sh/{key}": value for key, value in marks.items()}
        devices = hashlib.sha512(f"{number} {index}".encode()).hexdigest()
        notes = {"scheduling.k8s.io/group-name": group, "example.com/devices": devices * 4}
        meta = {"name": f"{name}-worker-{index}", "annotations": labels | notes, **owned}
        meta["labels"] = labels | template["metadata"]["labels"]
        node = fleet.name_of(number // PODS_PER_NODE * GANG + index)
        yield "POST", _path(PODS), {"metadata": meta, "spec": template["spec"] | {"nodeName": node}}


def create(site, nodes):
    """Fill SuperPods of 8 with gangs, and return the number of those."""
    numbers = range(nodes // GANG * PODS_PER_NODE)
    fleet.send(site.cluster, map(job, numbers))
    jobs = site.custom.list_cluster_custom_object(JOBS.group, JOBS.version, JOBS.plural)["items"]
    uids = {item["metadata"]["name"]: item["metadata"]["uid"] for item in jobs}
    fleet.send(site.cluster, (request for n in numbers for request in members(n, uids)))
    return len(numbers)

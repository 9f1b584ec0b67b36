"""Builds the objects that Volcano makes for a Job: its PodGroup, its pods and its plugins' own."""

import copy
from collections.abc import Iterator
from typing import Any

import msgspec

from simulator.cluster.apiserver.collection import Json
from simulator.workloads.objects import (
    DEFAULT_QUEUE,
    JOBS,
    SCHEDULER,
    SERVICES,
    TASK,
    Document,
    controller_reference,
)
from superpod.api.pod import GROUP_ANNOTATION
from superpod.api.resources import Resource
from superpod.api.volcano import Task
from superpod.scheduling.gang import MOST_REPLICAS
from superpod.scheduling.requests import ONE_POD, Amounts, requests_of

VERSION = "volcano.sh/job-version"
PARTITION = "volcano.sh/partition-id"
CONFIGMAPS = Resource(Document, "", "v1", "ConfigMap", "configmaps")
_SECRETS = Resource(Document, "", "v1", "Secret", "secrets")
_POLICIES = Resource(Document, "networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies")


def tasks_of(job: Document) -> list[Json]:
    """Return the Job's tasks, with the defaults that Volcano's webhook gives them."""
    tasks = []
    for number, task in enumerate(job.spec.get("tasks", ())):
        replicas, partitions = task.get("replicas", 0), task.get("partitionPolicy", {})
        least = partitions.get("minPartitions", 0) * partitions.get("partitionSize", 0) or replicas
        name = task.get("name") or f"default{number}"
        tasks.append({"replicas": replicas, "minAvailable": least} | task | {"name": name})
    return tasks


def min_available(job: Document) -> int:
    return int(job.spec.get("minAvailable") or sum(t["minAvailable"] for t in tasks_of(job)))


def group_name(job: Document) -> str:
    return f"{job.metadata.name}-{job.metadata.uid}"


def pod_name(job: Document, task: Json, index: int) -> str:
    return f"{job.metadata.name}-{task['name']}-{index}"


def podgroup(job: Document) -> Json:
    """Build the PodGroup. Raises `msgspec.ValidationError` for a template that is malformed."""
    tasks, size = tasks_of(job), min_available(job)
    typed = msgspec.convert(tasks, list[Task])
    needed, left = Amounts(), size
    # The pods that each task must have count first, and then the others.
    counts = [task["minAvailable"] for task in tasks]
    counts += [max(0, task["replicas"] - task["minAvailable"]) for task in tasks]
    for task, count in zip(typed * 2, counts, strict=True):
        taken = min(count, left)
        left -= taken
        each = requests_of(task.template.spec) + ONE_POD
        needed += Amounts({name: amount * taken for name, amount in each.items()})
    spec = {
        "minMember": size,
        "minTaskMember": {task["name"]: task["minAvailable"] for task in tasks},
        "minResources": {k: f"{n}m" if n % 1000 else str(n // 1000) for k, n in needed.items()},
        "queue": job.spec.get("queue", DEFAULT_QUEUE),
        "priorityClassName": job.spec.get("priorityClassName"),
        "networkTopology": job.spec.get("networkTopology"),
        "subGroupPolicy": [policy for task in typed if (policy := task.sub_group_policy)] or None,
    }
    inherited = {"labels": job.metadata.labels, "annotations": job.metadata.annotations}
    return {"metadata": _owned(job, group_name(job)) | inherited, "spec": spec}


def pod(job: Document, task: Json, index: int) -> Json:
    meta, template, name = job.metadata, task.get("template", {}), pod_name(job, task, index)
    shared = {
        "volcano.sh/job-name": meta.name,
        "volcano.sh/queue-name": job.spec.get("queue", DEFAULT_QUEUE),
        "volcano.sh/task-index": str(index),
        TASK: task["name"],
    }
    labels = shared | {"volcano.sh/job-namespace": meta.namespace}
    if size := task.get("partitionPolicy", {}).get("partitionSize"):
        labels[PARTITION] = str(index // size)
    annotations = shared | {
        GROUP_ANNOTATION: group_name(job),
        VERSION: str(job.status.get("version", 0)),
        "volcano.sh/job-retry-count": str(job.status.get("retryCount", 0)),
        "volcano.sh/template-uid": f"{meta.name}-{task['name']}",
    }
    spec, plugins = copy.deepcopy(template.get("spec", {})), job.spec.get("plugins", {})
    spec.setdefault("schedulerName", job.spec.get("schedulerName") or SCHEDULER)
    spec.setdefault("priorityClassName", job.spec.get("priorityClassName"))
    if "svc" in plugins:
        spec = {"hostname": name, "subdomain": meta.name} | spec
    if "env" in plugins:
        for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
            container.setdefault("env", []).append({"name": "VC_TASK_INDEX", "value": str(index)})
    own = template.get("metadata", {})
    merged = {
        "labels": own.get("labels", {}) | labels,
        "annotations": own.get("annotations", {}) | annotations,
    }
    return {"metadata": _owned(job, name) | merged, "spec": spec}


def plugin_objects(job: Document) -> Iterator[tuple[Resource[Any], Json]]:
    """Yield the objects of the plugins `svc` and `ssh`. The Secret holds no keys."""
    name, plugins = job.metadata.name, job.spec.get("plugins", {})
    if "svc" in plugins:
        own = {"volcano.sh/job-name": name, "volcano.sh/job-namespace": job.metadata.namespace}
        yield CONFIGMAPS, {"metadata": _owned(job, f"{name}-svc"), "data": _hosts(job)}
        headless = {"clusterIP": "None", "selector": own}
        yield SERVICES, {"metadata": _owned(job, name), "spec": headless}
        if "--disable-network-policy=true" not in plugins["svc"]:
            pods = {"podSelector": {"matchLabels": own}}
            rules = pods | {"ingress": [{"from": [pods]}], "policyTypes": ["Ingress"]}
            yield _POLICIES, {"metadata": _owned(job, name), "spec": rules}
    if "ssh" in plugins:
        yield _SECRETS, {"metadata": _owned(job, f"{name}-ssh")}


def _hosts(job: Document) -> dict[str, str]:
    data = {}
    for task in tasks_of(job):
        key = task["name"].replace("-", "_")
        indexes = range(min(task["replicas"], MOST_REPLICAS))
        hosts = [f"{pod_name(job, task, index)}.{job.metadata.name}" for index in indexes]
        data[f"{key}.host"] = "\n".join(hosts)
        data[f"VC_{key.upper()}_HOSTS"] = ",".join(hosts)
        data[f"VC_{key.upper()}_NUM"] = str(len(hosts))
    return data


def _owned(job: Document, name: str) -> Json:
    owners = [controller_reference(JOBS, job.metadata)]
    return {"name": name, "namespace": job.metadata.namespace, "ownerReferences": owners}

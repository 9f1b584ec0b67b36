"""Reads stored Jobs of either kind and their pods, and builds the objects that a Job owns."""

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.nodes import NPU
from superpod.api.volcano import MODE_ANNOTATION, TIER_ANNOTATION

NAMESPACE = QUEUE = "default"
PLURALS = ("jobs", "ascendjobs")
NAME_LABEL, ASCEND_NAME_LABEL = "volcano.sh/job-name", "training.kubeflow.org/job-name"
SP_BLOCK, RA_BLOCK = "sp-block", "ra-block"
_STOPPED = "matrix.openfuyao.cn/elastic-stopped"
CHIPS = "huawei.com/AscendReal"
PARTITION = "volcano.sh/partition-id"
PLUGIN_OBJECTS = (("services", ""), ("secrets", "-ssh"))
"""Volcano's `svc` and `ssh` plugins make these. Each is a plural and a suffix to the Job's name."""
SETTINGS = ("configmaps", "-settings")
"""The user who submits a scenario's Job also makes this ConfigMap, which the Job owns."""
Size = tuple[int, int]
"""The size of a Job is its number of pods with NPUs, and the NPUs of each."""


def job_key(name: str) -> str:
    return f"{NAMESPACE}/{name}"


def key_of(obj: Json) -> str:
    return "{namespace}/{name}".format(**obj["metadata"])


def all_jobs(storage: Storage) -> dict[str, Json]:
    """Return the Jobs of both kinds by key. No two Jobs of a scenario have the same name."""
    return storage.objects("jobs") | storage.objects("ascendjobs")


def is_ascend_job(job: Json) -> bool:
    return "replicaSpecs" in job["spec"]


def plural_of(job: Json) -> str:
    return PLURALS[is_ascend_job(job)]


def tasks_of(job: Json) -> list[Json]:
    """Return the parts with a `name`, `replicas` and a `template`. The workers come last."""
    if not is_ascend_job(job):
        return [task for task in job["spec"]["tasks"] if "template" in task]
    specs = sorted(job["spec"]["replicaSpecs"].items(), key=lambda item: item[0] == "Worker")
    return [{"name": kind.lower(), "replicas": 1, **spec} for kind, spec in specs]


def gang_settings(job: Json) -> Json:
    """Return the part that has `minAvailable` for the whole Job."""
    spec: Json = job["spec"]
    return spec.get("runPolicy", {}).get("schedulingPolicy", {}) if is_ascend_job(job) else spec


def min_available(job: Json) -> int:
    return int(gang_settings(job).get("minAvailable", sum(t["replicas"] for t in tasks_of(job))))


def topology_of(job: Json) -> Json:
    """Return the Job's constraint. An AscendJob states it in annotations, for its PodGroup."""
    annotations = job["metadata"].get("annotations", {})
    if is_ascend_job(job) and TIER_ANNOTATION in annotations:
        mode, tier = annotations.get(MODE_ANNOTATION, "hard"), int(annotations[TIER_ANNOTATION])
        return {"mode": mode, "highestTierAllowed": tier}
    return dict(job["spec"].get("networkTopology", {}))


def block_of(job: Json, key: str) -> int:
    """Return the NPUs of the Job's `sp-block` or `ra-block`, or 0 if it has none."""
    places = (job["metadata"], tasks_of(job)[-1]["template"].get("metadata", {}))
    return int(next((a[key] for p in places if key in (a := p.get("annotations", {}))), 0))


def with_block(job: Json, npus: int) -> Json:
    """Return the Job as if it had this `sp-block`."""
    annotations = job["metadata"].get("annotations", {}) | {SP_BLOCK: str(npus)}
    return job | {"metadata": job["metadata"] | {"annotations": annotations}}


def owned_by(job: Json, suffix: str = "") -> Json:
    """Return the metadata of an object that the Job owns, and that is named after it."""
    meta = job["metadata"]
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return {
        "name": meta["name"] + suffix,
        "namespace": meta["namespace"],
        "ownerReferences": [owner | {"name": meta["name"], "uid": meta["uid"]}],
    }


def pod_object(job: Json, index: int, task: Json | None = None) -> Json:
    """Build a pod of a Volcano Job, by default of its workers."""
    task, labels = task or tasks_of(job)[-1], {NAME_LABEL: job["metadata"]["name"]}
    if partitions := task.get("partitionPolicy"):
        labels[PARTITION] = str(index // partitions.get("partitionSize", 1))
    return {
        "metadata": owned_by(job, f"-{task['name']}-{index}") | {"labels": labels},
        "spec": task["template"]["spec"],
        "status": {"phase": "Pending"},
    }


def partitions_of(job: Json) -> Json:
    policy: Json = tasks_of(job)[-1].get("partitionPolicy", {})
    return policy


def partition_of(pod: Json) -> int:
    return int(pod["metadata"].get("labels", {}).get(PARTITION, 0))


def rank_of(job: Json, pod: Json) -> int:
    """Return the pod's position among the Job's pods with NPUs."""
    stem, _, index = pod["metadata"]["name"].rpartition("-")
    *masters, workers = (task for task in tasks_of(job) if npus_of(task["template"]))
    before: int = sum(task["replicas"] for task in masters) if stem.endswith(workers["name"]) else 0
    return before + int(index)


def npus_of(pod: Json) -> int:
    """Count the NPUs of a pod, or of a template."""
    return int(pod["spec"]["containers"][0].get("resources", {}).get("limits", {}).get(NPU, 0))


def size_of(job: Json) -> Size:
    counts = [(task["replicas"], npus_of(task["template"])) for task in tasks_of(job)]
    return sum(replicas for replicas, npus in counts if npus), max(npus for _, npus in counts)


def phase_of(job: Json) -> str:
    """Return the phase of a Volcano Job, or the one that matches the state of an AscendJob."""
    status = job.get("status", {})
    if is_deleted(job):
        return "Deleting"
    if not is_ascend_job(job):
        return str(status.get("state", {}).get("phase", "Pending"))
    if "Succeeded" in (holding := conditions_of(job)):
        return "Completed"
    if _STOPPED in job["metadata"].get("annotations", {}):
        return "Aborted"
    if "Failed" in holding:
        return "Failed"
    active = sum(pods.get("active", 0) for pods in status.get("replicaStatuses", {}).values())
    return "Running" if active >= min_available(job) else "Pending"


def conditions_of(job: Json) -> set[str]:
    """Name the conditions that hold for an AscendJob."""
    return {c["type"] for c in job.get("status", {}).get("conditions", ()) if c["status"] == "True"}


def job_name_of(pod: Json) -> str:
    labels = pod["metadata"].get("labels", {})
    return str(labels.get(NAME_LABEL) or labels.get(ASCEND_NAME_LABEL, ""))


def is_deleted(obj: Json) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def owner_of(pod: Json) -> str | None:
    return next((owner["uid"] for owner in pod["metadata"].get("ownerReferences", ())), None)


def owners_of(obj: Json) -> set[str]:
    return {owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())}


def node_of(pod: Json) -> str:
    return str(pod["spec"].get("nodeName", ""))


def chips_of(pod: Json) -> set[int]:
    names = pod["metadata"].get("annotations", {}).get(CHIPS, "").split(",")
    return {int(name.rpartition("-")[2]) for name in names if name}


def bound_pods(storage: Storage, job: Json) -> list[Json]:
    """Return the Job's pods with NPUs that have a node and are not being deleted."""
    return [p for p in pods_of(storage, job) if node_of(p) and npus_of(p) and not is_deleted(p)]


def pods_of(storage: Storage, job: Json) -> list[Json]:
    return [p for p in storage.objects("pods").values() if owner_of(p) == job["metadata"]["uid"]]

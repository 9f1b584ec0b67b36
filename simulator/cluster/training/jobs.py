"""Reads stored Volcano Jobs and their pods, and builds the objects that a Job owns."""

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.nodes import NPU

NAMESPACE = "default"
CHIPS = "huawei.com/AscendReal"
PARTITION = "volcano.sh/partition-id"
PLUGIN_OBJECTS = (("services", ""), ("secrets", "-ssh"))
"""Volcano's `svc` and `ssh` plugins make these. Each is a plural and a suffix to the Job's name."""
SETTINGS = ("configmaps", "-settings")
"""The user who submits a scenario's Job also makes this ConfigMap, which the Job owns."""
Size = tuple[int, int]
"""The size of a Job is its number of replicas, and the NPUs of each."""


def job_key(name: str) -> str:
    return f"{NAMESPACE}/{name}"


def owned_by(job: Json, suffix: str = "") -> Json:
    """Return the metadata of an object that the Job owns, and that is named after it."""
    meta = job["metadata"]
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return {
        "name": meta["name"] + suffix,
        "namespace": meta["namespace"],
        "ownerReferences": [owner | {"name": meta["name"], "uid": meta["uid"]}],
    }


def pod_object(job: Json, index: int) -> Json:
    task, labels = job["spec"]["tasks"][0], {"volcano.sh/job-name": job["metadata"]["name"]}
    if partitions := partitions_of(job):
        labels[PARTITION] = str(index // partitions.get("partitionSize", 1))
    return {
        "metadata": owned_by(job, f"-{task['name']}-{index}") | {"labels": labels},
        "spec": task["template"]["spec"],
        "status": {"phase": "Pending"},
    }


def partitions_of(job: Json) -> Json:
    policy: Json = job["spec"]["tasks"][0].get("partitionPolicy", {})
    return policy


def partition_of(pod: Json) -> int:
    return int(pod["metadata"].get("labels", {}).get(PARTITION, 0))


def size_of(job: Json) -> Size:
    task = job["spec"]["tasks"][0]
    return task["replicas"], int(
        task["template"]["spec"]["containers"][0]["resources"]["limits"][NPU]
    )


def phase_of(job: Json) -> str:
    phase: str = job.get("status", {}).get("state", {}).get("phase", "Pending")
    return "Deleting" if is_deleted(job) else phase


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
    """Return the Job's pods that have a node and are not being deleted."""
    return [pod for pod in pods_of(storage, job) if node_of(pod) and not is_deleted(pod)]


def pods_of(storage: Storage, job: Json) -> list[Json]:
    return [p for p in storage.objects("pods").values() if owner_of(p) == job["metadata"]["uid"]]

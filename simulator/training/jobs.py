"""Volcano Jobs and their pods, as stored objects."""

from simulator.apiserver.collection import Json
from simulator.apiserver.storage import Storage
from simulator.nodes import NPU
from simulator.scenario.model import JobSpec

NAMESPACE = "default"
CHIPS = "huawei.com/AscendReal"
PLUGIN_OBJECTS = (("services", ""), ("secrets", "-ssh"))
"""Of Volcano's `svc` and `ssh` plugins: the plural, and what follows the Job's name."""
SETTINGS = ("configmaps", "-settings")
"""What the owner of a scenario's Job has made for it."""


def job_key(name: str) -> str:
    return f"{NAMESPACE}/{name}"


def job_object(spec: JobSpec) -> Json:
    resources = {"requests": {NPU: spec.npus}, "limits": {NPU: spec.npus}}
    worker = {"name": "worker", "image": "worker", "resources": resources}
    template = {"spec": {"containers": [worker], "restartPolicy": "Never"}}
    task = {"name": "worker", "replicas": spec.replicas, "minAvailable": spec.replicas}
    hard = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {
            "name": spec.name,
            "namespace": NAMESPACE,
            "labels": {"elastic-scheduling": "on", "fault-scheduling": spec.fault_scheduling},
            "annotations": {
                "minReplicas": str(spec.min_replicas),
                "matrix.openfuyao.cn/elastic-policy": spec.policy,
            },
        },
        "spec": {
            "schedulerName": "volcano",
            "minAvailable": spec.replicas,
            "tasks": [task | {"template": template}],
            **(hard if spec.one_super_pod else {}),
        },
    }


def owned_by(job: Json, suffix: str = "") -> Json:
    """The metadata of an object that is named after it."""
    meta = job["metadata"]
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return {
        "name": meta["name"] + suffix,
        "namespace": meta["namespace"],
        "ownerReferences": [owner | {"name": meta["name"], "uid": meta["uid"]}],
    }


def pod_object(job: Json, index: int) -> Json:
    task, labels = job["spec"]["tasks"][0], {"volcano.sh/job-name": job["metadata"]["name"]}
    return {
        "metadata": owned_by(job, f"-{task['name']}-{index}") | {"labels": labels},
        "spec": task["template"]["spec"],
        "status": {"phase": "Pending"},
    }


def size_of(job: Json) -> tuple[int, int]:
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


def pods_of(storage: Storage, job: Json) -> list[Json]:
    return [p for p in storage.objects("pods").values() if owner_of(p) == job["metadata"]["uid"]]

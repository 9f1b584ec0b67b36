"""Decides what MindCluster's Ascend Operator writes for an AscendJob.

The functions are pure. One driver applies them to the in-memory API server and another to a real
one, where a contract test compares them with the real operator.
"""

import copy
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.training import jobs
from superpod.api.pod import GROUP_ANNOTATION, PodSpec
from superpod.api.quantity import format_amount
from superpod.scheduling.requests import Amounts, requests_of

CONTAINER = "ascend"
_PORT_NAME, _PORT = "ascendjob-port", 2222
_PREFIX = "training.kubeflow.org/"
_VERSION = "version"
# A large job gets its pods over several passes, so that other work goes on meanwhile.
_PODS_AT_ONCE = 64
# A higher exit code stands for a signal, after which the policy ExitCode tries again.
_LAST_OWN_EXIT_CODE = 127


class Framework(NamedTuple):
    """Holds the type of a framework's leader, and the names of its environment variables."""

    leader: str
    all_npus: str
    own_npus: str
    rank: str
    address: str
    port: str


FRAMEWORKS = {
    "pytorch": Framework(
        "Master", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "RANK", "MASTER_ADDR", "MASTER_PORT"
    ),
    "mindspore": Framework(
        "Scheduler",
        "MS_WORKER_NUM",
        "MS_LOCAL_WORKER",
        "MS_NODE_RANK",
        "MS_SCHED_HOST",
        "MS_SCHED_PORT",
    ),
    "tensorflow": Framework(
        "Chief", "CM_WORKER_SIZE", "CM_LOCAL_WORKER", "CM_RANK", "CM_CHIEF_IP", "CM_CHIEF_PORT"
    ),
}


class Write(NamedTuple):
    verb: Literal["create", "delete", "status"]
    plural: str
    obj: Json


class Restarts:
    """Counts each job's restarts in memory. Pods that are deleted together count as one."""

    def __init__(self) -> None:
        self.by_uid = Counter[str | None]()

    def note_deletion(self, pod: Json) -> None:
        uid = jobs.owner_of(pod)
        if pod["metadata"].get("labels", {}).get(_VERSION) == str(self.by_uid[uid]):
            self.by_uid[uid] += 1


def framework_of(job: Json) -> Framework | None:
    return FRAMEWORKS.get(job["metadata"].get("labels", {}).get("framework", ""))


def group_suffix(job: Json) -> str:
    return f"-{job['metadata']['uid']}"


def service_suffix(job: Json) -> str:
    return f"-{jobs.tasks_of(job)[0]['name']}-0"


def reconcile(
    job: Json, group: Json | None, service: Json | None, pods: Sequence[Json], restarts: int
) -> list[Write]:
    """Return the next writes. Raises `msgspec.ValidationError` for a template that is malformed.

    The Service and the pods are those with the job's name, whoever owns them.
    """
    if jobs.is_deleted(job):
        return []
    if jobs.conditions_of(job) & {"Succeeded", "Failed"}:
        waiting = [p for p in pods if p["status"]["phase"] == "Pending" and not jobs.is_deleted(p)]
        writes = [Write("delete", "pods", pod) for pod in waiting]
        return writes + ([Write("delete", "podgroups", group)] if group else [])
    if cause := _mistake(job):
        return _status(job, "Failed", "JobValidFailed", cause)
    if 0 < _backoff_limit(job) < restarts:
        return _status(job, "Failed", "JobFailed", "It has reached its backoff limit.")
    if group is None or group.get("status", {}).get("phase", "Pending") == "Pending":
        writes = _status(job, "Created", "PodGroupPending", "Its PodGroup has not been admitted.")
        return writes if group else [*writes, Write("create", "podgroups", _podgroup(job))]
    if service is None and _has_leader(job):
        return [Write("create", "services", _service(job))]
    return [*_keep_pods(job, service, pods, restarts), *_observe(job, pods)]


def _has_leader(job: Json) -> bool:
    return bool(job["spec"]["replicaSpecs"].keys() - {"Worker"})


def _mistake(job: Json) -> str | None:
    specs = job["spec"]["replicaSpecs"]
    if (framework := framework_of(job)) is None:
        return f"Its label framework must be one of {', '.join(FRAMEWORKS)}."
    leader = framework.leader
    if not specs or specs.keys() - {leader, "Worker"}:
        return f"Its replica types must be {leader} and Worker."
    if any(_container(spec["template"]["spec"]) is None for spec in specs.values()):
        return f"Each template needs a container named {CONTAINER}."
    # Only a MindSpore job with one NPU can do without a leader.
    alone = leader == "Scheduler" and not _has_leader(job) and _all_npus(job) <= 1
    if not alone and specs.get(leader, {"replicas": 0}).get("replicas", 1) != 1:
        return f"It needs exactly one {leader}."
    return None


def _backoff_limit(job: Json) -> int:
    label = job["metadata"]["labels"].get("fault-retry-times", "")
    limit: int = job["spec"].get("runPolicy", {}).get("backoffLimit", _number(label))
    return limit


def _number(text: str) -> int:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else 0


def _container(pod_spec: Json) -> Json | None:
    return next((c for c in pod_spec["containers"] if c["name"] == CONTAINER), None)


def _requests(task: Json) -> Amounts:
    return requests_of(msgspec.convert(task["template"]["spec"], PodSpec))


def _npus(task: Json) -> int:
    return sum(n for name, n in _requests(task).items() if name.startswith("huawei.com/")) // 1000


def _all_npus(job: Json) -> int:
    return sum(task["replicas"] * _npus(task) for task in jobs.tasks_of(job))


def _podgroup(job: Json) -> Json:
    tasks, policy, meta = jobs.tasks_of(job), jobs.gang_settings(job), job["metadata"]
    needed, left = Amounts(), jobs.min_available(job)
    for task in tasks:
        left -= (taken := min(task["replicas"], left))
        needed += Amounts({name: amount * taken for name, amount in _requests(task).items()})
    spec = {
        "minMember": jobs.min_available(job),
        "minTaskMember": {task["name"]: task["replicas"] for task in tasks},
        "minResources": policy.get("minResources")
        or {name: format_amount(name, amount) for name, amount in needed.items()},
        "queue": policy.get("queue") or jobs.QUEUE,
    }
    spec |= {"priorityClassName": name} if (name := policy.get("priorityClass")) else {}
    inherited = {key: meta.get(key, {}) for key in ("labels", "annotations")}
    return {"metadata": jobs.owned_by(job, group_suffix(job)) | inherited, "spec": spec}


def _labels(job: Json, task: str, index: int) -> dict[str, str]:
    own = {"job-name": job["metadata"]["name"], "replica-type": task, "replica-index": str(index)}
    return {_PREFIX + key: value for key, value in own.items()}


def _service(job: Json) -> Json:
    leader = jobs.tasks_of(job)[0]
    ports = (_container(leader["template"]["spec"]) or {}).get("ports", ())
    port = next((p.get("containerPort") for p in ports if p.get("name") == _PORT_NAME), _PORT)
    labels = _labels(job, leader["name"], 0)
    return {
        "metadata": jobs.owned_by(job, service_suffix(job)) | {"labels": labels},
        "spec": {"selector": labels, "ports": [{"name": _PORT_NAME, "port": port}]},
    }


def _keep_pods(
    job: Json, service: Json | None, pods: Sequence[Json], restarts: int
) -> Iterator[Write]:
    present, name = {pod["metadata"]["name"] for pod in pods}, job["metadata"]["name"]
    missing = (
        _pod(job, task, index, service, restarts)
        for task in jobs.tasks_of(job)
        for index in range(task["replicas"])
        if f"{name}-{task['name']}-{index}" not in present
    )
    yield from (Write("create", "pods", pod) for pod in itertools.islice(missing, _PODS_AT_ONCE))
    yield from (Write("delete", "pods", pod) for pod in pods if _is_retried(job, pod))


def _is_retried(job: Json, pod: Json) -> bool:
    if pod["status"]["phase"] != "Failed" or jobs.is_deleted(pod):
        return False
    retried = {t["name"] for t in jobs.tasks_of(job) if t.get("restartPolicy") == "ExitCode"}
    states = [s["state"] for s in pod["status"].get("containerStatuses", ())]
    codes = [state["terminated"]["exitCode"] for state in states if "terminated" in state]
    return _type_of(pod) in retried and all(code > _LAST_OWN_EXIT_CODE for code in codes)


def _type_of(pod: Json) -> str:
    return str(pod["metadata"]["labels"].get(f"{_PREFIX}replica-type"))


def _pod(job: Json, task: Json, index: int, service: Json | None, restarts: int) -> Json:
    name, own = task["name"], task["template"].get("metadata", {})
    # A leader with NPUs has rank 0, and the workers come after it.
    rank = index + (name == "worker" and _has_leader(job) and _npus(jobs.tasks_of(job)[0]) > 0)
    spec, restart = copy.deepcopy(task["template"]["spec"]), task.get("restartPolicy", "Never")
    spec["restartPolicy"] = "Never" if restart == "ExitCode" else restart
    spec.setdefault("schedulerName", job["spec"].get("schedulerName") or "volcano")
    if service and (container := _container(spec)):
        container["env"] = [*container.get("env", ()), *_variables(job, task, rank, service)]
    labels = own.get("labels", {}) | _labels(job, name, index) | {_VERSION: str(restarts)}
    annotations = own.get("annotations", {}) | {
        "hccl/rankIndex": str(rank),
        GROUP_ANNOTATION: job["metadata"]["name"] + group_suffix(job),
        "volcano.sh/task-spec": name,
    }
    meta = jobs.owned_by(job, f"-{name}-{index}") | {"labels": labels, "annotations": annotations}
    return {"metadata": meta, "spec": spec, "status": {"phase": "Pending"}}


def _variables(job: Json, task: Json, rank: int, service: Json) -> Iterator[Json]:
    """Yield what is appended to the container's own variables, and so overrides them."""
    values = {"MINDX_TASK_ID": job["metadata"]["uid"], "REPLICA_TYPE": task["name"].title()}
    if npus := _npus(task):
        block = _number(job["metadata"].get("annotations", {}).get(jobs.SP_BLOCK, ""))
        values["HCCL_LOGIC_SUPERPOD_ID"] = block and rank // max(1, block // npus)
    if (names := framework_of(job)) and (each := max(map(_npus, jobs.tasks_of(job)))):
        values |= {names.all_npus: _all_npus(job), names.own_npus: each, names.rank: rank}
        values[names.port] = service["spec"]["ports"][0]["port"]
        if task["name"] in ("scheduler", "chief"):
            own_address = {"fieldRef": {"fieldPath": "status.podIP"}}
            yield {"name": names.address, "valueFrom": own_address}
        else:
            values[names.address] = service["spec"]["clusterIP"]
    yield from ({"name": name, "value": str(value)} for name, value in values.items())


def _observe(job: Json, pods: Sequence[Json]) -> list[Write]:
    """Count the pods. One that is being deleted is no failure, but it is a success."""
    keys = {"Running": "active", "Succeeded": "succeeded", "Failed": "failed"}
    counts = {task["name"]: Counter[str]() for task in jobs.tasks_of(job)}
    for pod in pods:
        key, ending = keys.get(pod["status"]["phase"]), jobs.is_deleted(pod)
        if key and _type_of(pod) in counts and not (ending and key == "failed"):
            counts[_type_of(pod)][key] += 1
    total = sum(counts.values(), Counter[str]())
    replicas = {"replicaStatuses": {name.title(): dict(count) for name, count in counts.items()}}
    retried = "Restarting" in jobs.conditions_of(job) or any(_is_retried(job, p) for p in pods)
    if total["failed"]:
        state = "Restarting" if retried else "Failed"
    elif total["active"] or total["succeeded"]:
        state = "Running" if total["active"] else "Succeeded"
    else:
        return _changed(job, _stored_status(job) | replicas)
    return _status(job, state, f"Job{state}", f"The job is in the state {state}.", replicas)


def _status(
    job: Json, kind: str, reason: str, message: str, fields: Json | None = None
) -> list[Write]:
    """Make this condition the latest, unless it holds already."""
    status = _stored_status(job) | (fields or {})
    if kind not in jobs.conditions_of(job):
        replaced = {kind, "Running", "Restarting"} if kind in ("Running", "Restarting") else {kind}
        ended = {"status": "False"} if kind in ("Succeeded", "Failed") else {}
        kept = [c for c in status["conditions"] if c["type"] not in replaced]
        status["conditions"] = [
            *(c | ended if c["type"] == "Running" else c for c in kept),
            {"type": kind, "status": "True", "reason": reason, "message": message},
        ]
    return _changed(job, status)


def _stored_status(job: Json) -> Json:
    return {"conditions": [], "replicaStatuses": {}} | dict(job.get("status", {}))


def _changed(job: Json, status: Json) -> list[Write]:
    same = status == job.get("status")
    return [] if same else [Write("status", "ascendjobs", job | {"status": status})]

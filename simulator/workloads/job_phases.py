"""Decides the phase of a Volcano Job from its pods, its policies and the Commands for it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from simulator.cluster.apiserver.collection import Json
from simulator.workloads.job_objects import PARTITION, VERSION, min_available, tasks_of
from simulator.workloads.objects import TASK, Document, Pod

ACTIVE = ("Pending", "Running")
FINISHED = ("Completed", "Failed", "Terminated")
EVENTS = frozenset({"*", "PodFailed", "PodEvicted", "TaskCompleted"})
PARTIAL_RESTARTS = ("RestartTask", "RestartPod", "RestartPartition")
ACTIONS = {
    "AbortJob": "Aborting",
    "CompleteJob": "Completing",
    "TerminateJob": "Terminating",
} | dict.fromkeys(("RestartJob", *PARTIAL_RESTARTS), "Restarting")
"""These are the actions on an active Job, each with the phase that it leads to."""
_ONCE_STOPPED = {"Aborting": "Aborted", "Completing": "Completed", "Terminating": "Terminated"}


class PodEvent(NamedTuple):
    name: str
    pod: Pod


def phase_of(job: Document) -> str:
    return str(job.status.get("state", {}).get("phase", ""))


def events_of(policy: Json) -> set[str]:
    return {policy.get("event", ""), *policy.get("events", ())} - {""}


def is_outdated(job: Document, pod: Pod) -> bool:
    """Tell whether the Job has been stopped or restarted since the pod was made."""
    return pod.metadata.annotations.get(VERSION) != str(job.status.get("version", 0))


def action_for(job: Document, event: PodEvent, pods: Sequence[Pod]) -> str | None:
    """Return the action of the first policy that matches. Those of the pod's task come first."""
    name = event.pod.metadata.annotations.get(TASK)
    task = next((task for task in tasks_of(job) if task["name"] == name), None)
    if task is None or is_outdated(job, event.pod):
        return None
    if event.name == "TaskCompleted" and _succeeded(pods)[name] < task["replicas"]:
        return None
    states = [status.state for status in event.pod.status.container_statuses]
    code = states[0].get("terminated", {}).get("exitCode") if states else None
    for policy in (*task.get("policies", ()), *job.spec.get("policies", ())):
        by_code = event.name == "PodFailed" and code and policy.get("exitCode") == code
        if (by_code or events_of(policy) & {event.name, "*"}) and "timeout" not in policy:
            return policy["action"] if policy.get("action") in ACTIONS else None
    return None


def restarted_by(action: str, cause: Pod, pods: Sequence[Pod]) -> list[Pod]:
    """Return the pods that the restart of a task, a partition or a pod deletes."""
    keys = {"RestartTask": (TASK,), "RestartPartition": (TASK, PARTITION)}.get(action)
    if keys is None:
        return [pod for pod in pods if pod.metadata.uid == cause.metadata.uid]
    labels = cause.metadata.labels
    return [p for p in pods if all(p.metadata.labels.get(key) == labels.get(key) for key in keys)]


def after_action(job: Document, action: str, now: str) -> Json | None:
    """Return the Job's status after the action, or None if that has no effect in its phase."""
    phase, status = phase_of(job), dict(job.status)
    if action == "ResumeJob" and phase in ("Aborting", "Aborted"):
        new = "Restarting"
    elif action in ACTIONS and phase in ACTIVE:
        new = ACTIONS[action]
    else:
        return None
    if new == "Restarting":
        status["retryCount"] = status.get("retryCount", 0) + 1
    if action not in PARTIAL_RESTARTS:
        status["version"] = status.get("version", 0) + 1
    return _entering(status, new, now)


def has_retries_left(job: Document) -> bool:
    return bool(job.status.get("retryCount", 0) < job.spec.get("maxRetry", 3))


def observed(job: Document, pods: Sequence[Pod], now: str) -> Json:
    """Return the status that the Job has with these pods."""
    counts = Counter(
        "terminating" if pod.metadata.deletion_timestamp else pod.status.phase.lower()
        for pod in pods
    )
    keys = ("pending", "running", "succeeded", "failed", "terminating")
    status = {key: value for key, value in job.status.items() if key not in keys}
    status |= {key: counts[key] for key in keys if counts[key]}
    status["minAvailable"] = min_available(job)
    phase = _next_phase(job, pods, counts)
    return status if phase == phase_of(job) else _entering(status, phase, now)


def _next_phase(job: Document, pods: Sequence[Pod], counts: Counter[str]) -> str:
    phase, least = phase_of(job), min_available(job)
    total = sum(task["replicas"] for task in tasks_of(job))
    ended = counts["succeeded"] + counts["failed"]
    if phase in _ONCE_STOPPED:
        return _ONCE_STOPPED[phase] if ended == len(pods) else phase
    if phase == "Restarting":
        if not has_retries_left(job):
            return "Failed"
        leaving = sum(bool(p.metadata.deletion_timestamp) or is_outdated(job, p) for p in pods)
        return "Pending" if not leaving or total - leaving >= least else phase
    if phase == "Pending":
        return "Running" if counts["running"] + ended >= least else phase
    if phase == "Running" and total:
        if counts["succeeded"] >= job.spec.get("minSuccess", total + 1):
            return "Completed"
        if ended == total:
            return "Completed" if _has_succeeded(job, pods) else "Failed"
        return "Pending" if counts["pending"] > total - least else phase
    return phase or "Pending"


def _has_succeeded(job: Document, pods: Sequence[Pod]) -> bool:
    """Judge a Job whose pods have all ended without reaching any `minSuccess`."""
    done, least = _succeeded(pods), min_available(job)
    needed = Counter({task["name"]: task["minAvailable"] for task in tasks_of(job)})
    by_task = least < needed.total() or needed <= done
    return by_task and done.total() >= least and "minSuccess" not in job.spec


def _succeeded(pods: Sequence[Pod]) -> Counter[str | None]:
    return Counter(p.metadata.annotations.get(TASK) for p in pods if p.status.phase == "Succeeded")


def _entering(status: Json, phase: str, now: str) -> Json:
    """Change the phase. The reason stays, since the elastic controller marks a Job with it."""
    state = status.get("state", {}) | {"phase": phase, "lastTransitionTime": now}
    others = [c for c in status.get("conditions", ()) if c.get("status") != phase]
    conditions = [*others, {"status": phase, "lastTransitionTime": now}]
    return status | {"state": state, "conditions": conditions}

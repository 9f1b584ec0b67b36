"""Builds the patches of a pod's status that a kubelet sends."""

from simulator.cluster.apiserver.collection import Json
from simulator.workloads.objects import Container, ContainerStatus, Pod

SIGTERM, POWER_LOSS = 143, 255
"""A container ends with these exit codes when it is told to stop, and when its node goes down."""


def started(pod: Pod, now: str, host_ip: str, pod_ip: str) -> Json:
    """Describe a pod whose init containers have ended, and whose other containers have begun."""
    running = {"running": {"startedAt": now}}
    done = _terminated(ContainerStatus(), 0, now)
    kinds = ("PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready")
    return {
        "phase": "Running",
        "startTime": now,
        "hostIP": host_ip,
        "hostIPs": [{"ip": host_ip}],
        "podIP": pod_ip,
        "podIPs": [{"ip": pod_ip}],
        "conditions": _conditions(pod, kinds, "True", now),
        "initContainerStatuses": [
            _container(pod, c, running if c.is_sidecar else done) | {"ready": True}
            for c in pod.spec.init_containers
        ],
        "containerStatuses": [_container(pod, c, running) for c in pod.spec.containers],
    }


def ready(pod: Pod, now: str) -> Json:
    return {"conditions": _conditions(pod, ("ContainersReady", "Ready"), "True", now)}


def restarted(pod: Pod, exit_code: int, now: str) -> Json:
    statuses = [
        _container(pod, container, {"running": {"startedAt": now}}, before.restart_count + 1)
        | {"lastState": _terminated(before, exit_code, now)}
        for container, before in _with_statuses(pod)
    ]
    return ready(pod, now) | {"containerStatuses": statuses}


def ended(pod: Pod, exit_code: int, now: str) -> Json:
    statuses = [
        _container(pod, container, _terminated(before, exit_code, now), before.restart_count)
        | {"lastState": before.last_state}
        for container, before in _with_statuses(pod)
    ]
    done = _terminated(ContainerStatus(), 0, pod.status.start_time or now)
    reason = "PodFailed" if exit_code else "PodCompleted"
    return {
        "phase": "Failed" if exit_code else "Succeeded",
        "conditions": _conditions(pod, ("ContainersReady", "Ready"), "False", now, reason),
        "initContainerStatuses": [_container(pod, c, done) for c in pod.spec.init_containers],
        "containerStatuses": statuses,
    }


def rejected(message: str, now: str) -> Json:
    reason = "UnexpectedAdmissionError"
    return {"phase": "Failed", "reason": reason, "message": message, "startTime": now}


def _with_statuses(pod: Pod) -> list[tuple[Container, ContainerStatus]]:
    known = {status.name: status for status in pod.status.container_statuses}
    return [(c, known.get(c.name, ContainerStatus())) for c in pod.spec.containers]


def _container(pod: Pod, container: Container, state: Json, restarts: int = 0) -> Json:
    return {
        "name": container.name,
        "image": container.image,
        "imageID": "",
        "containerID": f"simulated://{pod.metadata.uid}-{container.name}-{restarts}",
        "ready": "running" in state,
        "started": "running" in state,
        "restartCount": restarts,
        "state": state,
    }


def _terminated(before: ContainerStatus, exit_code: int, now: str) -> Json:
    reason = {0: "Completed", POWER_LOSS: "Unknown"}.get(exit_code, "Error")
    since = before.state.get("running", {}).get("startedAt", now)
    return {
        "terminated": {"exitCode": exit_code, "reason": reason}
        | {"startedAt": since, "finishedAt": now}
    }


def _conditions(
    pod: Pod, kinds: tuple[str, ...], status: str, now: str, reason: str | None = None
) -> list[Json]:
    return [
        {"type": kind, "status": status, "reason": reason, "message": None}
        | ({} if pod.condition(kind).status == status else {"lastTransitionTime": now})
        for kind in kinds
    ]

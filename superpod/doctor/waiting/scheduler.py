"""Causes in Volcano's scheduler itself: it does not run, or it has never looked at the gang."""

from collections.abc import Iterator

from superpod.api.waiting import DEFAULT_QUEUE
from superpod.doctor.installation import Installation
from superpod.doctor.waiting.case import Case
from superpod.doctor.waiting.causes import Cause, Step, fix_of, kubectl
from superpod.output.wording import listing
from superpod.scheduling.queues import configured_plugins

LOGS = "kubectl logs -n volcano-system -l app=volcano-scheduler"


def plugins(installation: Installation) -> set[str]:
    """Name the configured plugins. If they are not known, assume Volcano's default for queues."""
    found = configured_plugins(installation.scheduler_configs.found.values())
    return {"proportion"} if found is None else found


def stopped(installation: Installation) -> tuple[str, Cause] | None:
    """Return the key of the scheduler's Deployment and the cause, if it has no ready replica."""
    deployments = installation.schedulers.found
    if not deployments or any(d.status.ready_replicas for d in deployments.values()):
        return None
    key, deployment = min(deployments.items())
    where = "deployment", deployment.metadata.name, "-n", deployment.metadata.namespace
    if deployment.spec.replicas:
        logs = kubectl("logs", "/".join(where[:2]), *where[2:])
        state, step = "has no ready replica", Step("see why it does not start", logs)
    else:
        state, step = "is scaled to 0", Step("start it", kubectl("scale", *where, "--replicas=1"))
    message = f"Volcano's scheduler is not running: the Deployment {key} {state}"
    return key, Cause("scheduler-missing", message, fix_of(step))


def unseen(case: Case) -> Iterator[Cause]:
    """Within one cycle, the scheduler gives a PodGroup a phase, and a waiting pod a condition."""
    pods = [pod for pod in case.unbound if not pod.spec.scheduling_gates]
    marked = any(c.type == "PodScheduled" for pod in pods for c in pod.status.conditions)
    if not (case.group and case.overdue) or marked or (case.group.status.phase and not pods):
        return
    message = "the scheduler has not looked at it since it was submitted"
    start = Step("start Volcano's scheduler, or see in its log why it has stopped", LOGS)
    if others := sorted({pod.spec.scheduler_name for pod in pods} - {"volcano", ""}):
        message = f"its pods ask for the scheduler {listing(others)}, which has not looked at them"
        fix = "start that scheduler, or create the pods again with schedulerName: volcano"
        yield Cause("gang-unseen", message, fix)
    elif case.cluster.queues.failure and case.queue != DEFAULT_QUEUE:
        message += (
            f", so either its queue {case.queue} does not exist or the scheduler is not running"
        )
        yield Cause(
            "gang-unseen", message, fix_of(Step("create the queue if it is missing"), start)
        )
    else:
        yield Cause("scheduler-missing", f"{message}, so it is not running", fix_of(start))

"""Causes in the gang's own objects: too few pods, scheduling gates and volume claims."""

from collections import Counter
from collections.abc import Iterator

from superpod.api import waiting
from superpod.api.pod import GROUP_ANNOTATION
from superpod.doctor.waiting.case import Case
from superpod.doctor.waiting.causes import Cause, Step, fix_of, kubectl, patch, restart
from superpod.output.wording import counted, listing
from superpod.scheduling.demand import task_of

_CONTROLLER_LOGS = "kubectl logs -n volcano-system -l app=volcano-controller"


def no_podgroup(case: Case) -> Cause:
    meta = case.gang.metadata
    if not case.job:
        message = (
            f"{listing([p.metadata.name for p in case.unbound])} name the PodGroup {meta.name}"
        )
        fix = f"create the PodGroup {meta.name} in {meta.namespace}, with its minMember"
        return Cause("podgroup-missing", f"{message}, which does not exist", fix)
    if case.unbound and not case.job_failure:
        step = restart(case.gang, case.unbound[:1], "delete one pod, and Volcano makes both again")
        return Cause("podgroup-missing", "the Job's PodGroup has been deleted", fix_of(step))
    return _job_controller(case, "podgroup-missing", "Volcano has made no PodGroup for the Job")


def too_few(case: Case) -> Iterator[Cause]:
    gang, group = case.gang, case.group
    have = gang.size - case.missing + len(case.unbound)
    ending = [pod.metadata.name for pod in gang.pods if pod.metadata.deletion_timestamp]
    if ending and (have < gang.size or not gang.live):
        force = kubectl("delete", "pod", "-n", gang.metadata.namespace, "--force", *ending)
        words = "wait for them to go; if their node is down for good, force that"
        message = f"pods that are still being deleted cannot be made again: {listing(ending)}"
        yield Cause("pods-terminating", message, fix_of(Step(words, force)))
    elif case.job:
        yield from _short_job(case, case.job, have)
    # An operator may hold back the pods until the queue has admitted the PodGroup.
    elif group and (gang.pods or case.admitted or not group.spec.min_resources):
        if have < gang.size:
            yield _below_min_member(case, have)
        else:
            yield from _short_parts(case, group)


def _short_job(case: Case, job: waiting.Job, have: int) -> Iterator[Cause]:
    size, tasks = case.gang.size, job.spec.tasks
    later = [task.name for task in tasks if task.depends_on]
    first = sum(task.replicas for task in tasks if not task.depends_on)
    if size > first and (not later or not case.gang.bound):
        message = f"its minAvailable is {size}, and its tasks have {counted(first, 'pod')}"
        message += f" without {listing(later)}, whose dependsOn waits for those" * bool(later)
        lower = patch(waiting.JOBS, job.metadata, spec={"minAvailable": first})
        yield Cause("pods-missing", message, fix_of(Step("lower minAvailable", lower)))
    elif have < size and case.admitted and (case.overdue or case.job_failure):
        message = f"it needs {counted(size, 'pod')}, and Volcano has made {have}"
        yield _job_controller(case, "pods-missing", message)


def lost(case: Case) -> Cause:
    """Describe a gang that has run, and is below its minimum with no pod on the way."""
    message = f"it needs {counted(case.gang.size, 'pod')}, and has lost {case.missing}"
    return Cause("pods-missing", message, "create them again, deleting any that have failed")


def _below_min_member(case: Case, have: int) -> Cause:
    gang = case.gang
    annotation = f"{GROUP_ANNOTATION}={gang.metadata.name}"
    add = f"create {gang.size - have} more with the annotation {annotation}"
    lower = patch(waiting.PODGROUPS, gang.metadata, spec={"minMember": have})
    step = Step(f"{add}, or lower minMember", lower) if have else Step(f"{add}, or delete it")
    message = f"its minMember is {gang.size}, and it has {counted(have, 'pod')}"
    return Cause("pods-missing", message, fix_of(step))


def _short_parts(case: Case, group: waiting.PodGroup) -> Iterator[Cause]:
    gang, sizes = case.gang, group.spec.min_task_member
    lacking = Counter(sizes) - Counter(map(task_of, gang.live))
    if lacking and gang.size >= sum(sizes.values()) and not group.status.succeeded:
        short = listing([f"{counted(n, 'more pod')} of the task {t}" for t, n in lacking.items()])
        yield Cause("pods-missing", f"its minTaskMember needs {short}", "create them, or lower it")
    small = [part for part in gang.sub_groups if len(part.live) < part.size]
    if len(gang.live) - sum(len(part.live) for part in small) < gang.size and small:
        short = listing([f"{part.sub_group} has {len(part.live)} of {part.size}" for part in small])
        message = f"sub-groups have fewer pods than their subGroupSize: {short}"
        yield Cause("pods-missing", message, "create the other pods, or lower subGroupSize")
    for policy in group.spec.sub_group_policy:
        names = {policy.sub_group_of(pod.metadata.labels) for pod in gang.live} - {None}
        if len(names) < policy.min_sub_groups:
            message = (
                f"its policy {policy.name} needs {counted(policy.min_sub_groups, 'sub-group')}"
            )
            fix = "create the pods of the others, or lower minSubGroups"
            yield Cause("pods-missing", f"{message}, and has {len(names)}", fix)


def _job_controller(case: Case, code: str, message: str) -> Cause:
    if failure := case.job_failure:
        fix = "remove the cause of that error, and Volcano tries again"
        return Cause(code, f"{message}; its controller says: {failure}", fix)
    look = Step("start Volcano's controller, or see in its log why not", _CONTROLLER_LOGS)
    return Cause(code, message, fix_of(look))


def gates(case: Case) -> Iterator[Cause]:
    gated = [pod.metadata.name for pod in case.unbound if pod.spec.scheduling_gates]
    if gated and len(case.unbound) - len(gated) < max(1, case.missing):
        change = '{"spec":{"schedulingGates":null}}'
        lift = kubectl("patch", "pod", "-n", case.gang.metadata.namespace, *gated, "-p", change)
        step = Step("wait for whatever set the gates, such as Kueue, or remove them", lift)
        yield Cause("pods-gated", f"scheduling gates hold back {listing(gated)}", fix_of(step))


def claims(case: Case) -> Iterator[Cause]:
    cluster, namespace = case.cluster, case.gang.metadata.namespace
    specs = [cluster.pods.items[pod.metadata.key].spec for pod in case.unbound]
    names = {name for spec in specs for name in waiting.claims_in(spec.volumes)}
    if case.job and case.gang.queued_tasks:
        for task in case.job.spec.tasks:
            names.update(waiting.claims_in(task.template.spec.volumes))
        names.update(volume.volume_claim_name for volume in case.job.spec.volumes)
    for name in sorted(names - {""}):
        claim, it = cluster.claims.items.get(f"{namespace}/{name}"), f"PersistentVolumeClaim {name}"
        if claim is None:
            fix = f"create the {it} in {namespace}"
            yield Cause("claim-missing", f"its pods mount the {it}, which does not exist", fix)
        # A claim with a class may be meant to stay Pending until the pod has a node.
        elif claim.status.phase != "Bound" and (
            not claim.spec.storage_class_name or "unbound immediate" in case.volcano_says
        ):
            look = kubectl("describe", "pvc", name, "-n", namespace)
            step = Step("provide a volume for it, or see why its class makes none", look)
            yield Cause("claim-unbound", f"the {it} is bound to no volume", fix_of(step))

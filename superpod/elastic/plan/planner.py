"""Decides which Jobs to resize. The same snapshot always gives the same decisions."""

import math
from collections.abc import Iterator
from dataclasses import replace

from superpod.api.event import Notice
from superpod.api.pod import Pod
from superpod.api.volcano import Job
from superpod.elastic.jobs.policy import Policy, is_active, is_elastic, policy_of
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.jobs.tasks import training_gang, trains
from superpod.elastic.plan.avoidance import nodes_to_avoid
from superpod.elastic.plan.candidate import Candidate
from superpod.elastic.plan.claims import name_of
from superpod.elastic.plan.contention import Contention
from superpod.elastic.plan.pending_gangs import PendingGangs
from superpod.elastic.plan.pod_faults import (
    awaits_hot_switch,
    dead_launchers,
    launchers_of,
    parted_pods,
    pod_faults,
    stranded_pods,
)
from superpod.elastic.plan.pool import Assumption, PoolCapacity
from superpod.elastic.plan.snapshot import Decision, Snapshot
from superpod.output.wording import listing
from superpod.scheduling.constraint import Constraint

# How long the Ascend scheduler plugin gets to evict a pod from a fault. Plain Volcano never does.
EVICTION_TIME = 30.0
# On a dead node an evicted pod stays until that plugin forces it out, by default after 900 s.
FORCING_TIME = 1000.0
# ClusterD gives a hot switch one minute for the new pod, and 15 for the program's answer.
HOT_SWITCH_TIME = 1000.0


def plan(snapshot: Snapshot) -> Iterator[Decision | None]:
    """Yield a decision for each elastic Job, and None where the caller may pause between them.

    Each decision takes its share of the capacity before the next is made. Jobs that need room come
    before those that could grow, and among either kind the oldest comes first.
    """
    capacity = PoolCapacity(snapshot.pool, snapshot.used, snapshot.pods)
    _reserve_for_resizes(snapshot, capacity)
    candidates = []
    for key, job in snapshot.jobs.items():
        if key in snapshot.resizes or not is_elastic(job) or job.finished:
            continue
        resources, stabilization = snapshot.settings.npu_resources, snapshot.stabilization(key)
        policy = policy_of(job, snapshot.records.get(key), resources, snapshot.pod_defaults)
        pods = snapshot.pods_of.get(key, ())
        active = is_active(job, on_nodes=any(pod.spec.node_name for pod in pods))
        if isinstance(policy, Notice):
            yield Decision(job, stabilization.restarted(), notice=policy)
        elif active and key not in snapshot.refusals:
            candidates.append(_candidate(snapshot, job, policy))
        else:
            if snapshot.pool.changed or not active:
                stabilization = stabilization.restarted()
            scheduled = _candidate(snapshot, job, policy).scheduled if active else None
            refusal = snapshot.refusals.get(key)
            yield Decision(job, stabilization, policy, refusal, scheduled=scheduled)
    candidates.sort(key=lambda c: (not c.awaits_nodes, c.submitted, c.job.metadata.key))
    gangs = PendingGangs(snapshot)
    for key, resize in snapshot.resizes.items():
        gangs.stopped[key] = _training_pods(snapshot, key, resize.policy)
    contention, untroubled, held = Contention(snapshot, capacity, gangs), [], {}
    for candidate in candidates:
        troubled = candidate.faults or candidate.awaits_nodes or candidate.interrupted
        if not (troubled and (decision := _rescue(snapshot, capacity, contention, candidate))):
            untroubled.append(candidate)
            if troubled:
                yield None
        elif (key := candidate.job.metadata.key) in contention.held:
            held[key] = decision
            yield None
        else:
            yield decision
    for together in contention.resize_together():
        if together:
            held[together.job.metadata.key] = together
        yield None
    yield from held.values()
    for candidate in untroubled:
        yield _grow(snapshot, capacity, gangs, candidate)


def sizes_of_resizes(snapshot: Snapshot) -> dict[str, Size]:
    """Return the size that each resize under way can have now. A second fault may lower it."""
    return _reserve_for_resizes(snapshot, PoolCapacity(snapshot.pool, snapshot.used, snapshot.pods))


def _reserve_for_resizes(snapshot: Snapshot, capacity: PoolCapacity) -> dict[str, Size]:
    sizes = {}
    for key, resize in snapshot.resizes.items():
        capacity.release(_training_pods(snapshot, key, resize.policy))
    for key, resize in snapshot.resizes.items():
        policy, sizes[key] = resize.policy, resize.size
        wanted = [resize.size, *(size for size in policy.sizes if size < resize.size)]
        if fit := capacity.first_fit(policy, wanted, Assumption.UNKNOWN_IS_HEALTHY):
            sizes[key] = fit[0]
            capacity.reserve(policy.shape(fit[0]), fit[1])
    return sizes


def _training_pods(snapshot: Snapshot, key: str, policy: Policy) -> list[Pod]:
    """Return the pods whose room a resize frees. Any other, such as a launcher, needs its own."""
    return [pod for pod in snapshot.pods_of.get(key, ()) if trains(pod.spec, policy.resource)]


def _candidate(snapshot: Snapshot, job: Job, policy: Policy) -> Candidate:
    key = job.metadata.key
    pods = _training_pods(snapshot, key, policy)
    gang = training_gang(job, pods, policy.resource)
    record, stabilization = snapshot.records.get(key), snapshot.stabilization(key)
    parted = parted_pods(snapshot, key)
    faults = stranded_pods(snapshot, key, policy, gang) | parted | pod_faults(snapshot, key, policy)
    launchers = launchers_of(snapshot, job, policy)
    faults |= dead_launchers(snapshot.pool, launchers)
    launchers = [pod for pod in launchers if not pod.metadata.deletion_timestamp]
    unseen = len(snapshot.placements.get(key, ())) < policy.size.replicas
    return Candidate(
        job, policy, record, gang, pods, faults, stabilization, unseen, parted, launchers
    )


def _rescue(
    snapshot: Snapshot, capacity: PoolCapacity, contention: Contention, candidate: Candidate
) -> Decision | None:
    """Decide about a Job that lacks pods, or soon will. None means that no fault is in its way."""
    policy, faults = candidate.policy, candidate.faults
    staying = [pod for pod in candidate.gang.bound if pod.metadata.name not in faults]
    kept = {pod.metadata.uid for pod in staying}
    leaving = [pod for pod in candidate.pods if pod.metadata.uid not in kept]
    needed = policy.size.replicas - len(staying) - candidate.gang.succeeded
    with capacity.without(leaving):
        spare = capacity.spare_for(policy, staying, needed, launchers=candidate.launchers)
        lost = _loss_beside(snapshot, capacity, candidate, needed) if spare is None else ""
    if spare is None:
        if candidate.stabilization.was_held and not (lost or faults):
            lost = "other gangs have taken its room since a fault stopped it"
        return _shrink(snapshot, capacity, contention, candidate, lost)
    patience, since = _patience(snapshot, candidate), candidate.stabilization.hit_since
    since = None if patience == math.inf else snapshot.now if since is None else since
    due = math.inf if since is None else since + patience
    if due <= snapshot.now and (decision := _shrink(snapshot, capacity, contention, candidate, "")):
        return replace(decision, stabilization=replace(decision.stabilization, hit_since=since))
    if faults or candidate.awaits_nodes:
        capacity.release(leaving)
        capacity.reserve(policy.template, spare)
        candidate.pods, candidate.reserved = staying, spare
        contention.gangs.provided_for.add(candidate.job.metadata.key)
    if not faults:
        return None
    message = f"{_cause(candidate)}. Spare capacity can replace that, so the Job keeps its size."
    notice = Notice("Normal", "SpareCapacity", message)
    return candidate.decide(notice, again_at=due, hit_since=since)


def _patience(snapshot: Snapshot, candidate: Candidate) -> float:
    """Tell how long to wait for others to take the hit pods away, before the Job is moved."""
    times, nodes = [], snapshot.pool.nodes
    for pod in snapshot.pods_of.get(candidate.job.metadata.key, ()):
        name, node = pod.metadata.name, pod.spec.node_name
        if name not in candidate.faults or not node:
            continue
        if not pod.metadata.deletion_timestamp and awaits_hot_switch(
            snapshot.pool, candidate.job, candidate.faults[name]
        ):
            times.append(HOT_SWITCH_TIME)
        elif not pod.metadata.deletion_timestamp:
            times.append(
                0.0 if candidate.faults[name] == candidate.parted.get(name) else EVICTION_TIME
            )
        elif node in nodes and not nodes[node].ready:
            times.append(FORCING_TIME)
    return min(times, default=math.inf)


def _loss_beside(
    snapshot: Snapshot, capacity: PoolCapacity, candidate: Candidate, needed: int
) -> str:
    """Say what has left a Job short where its other pods hold it, if we did not see a pod hit."""
    policy, staying, launchers = candidate.policy, candidate.gang.bound, candidate.launchers
    if candidate.faults or not (staying or launchers):
        return ""
    for assumption, cause in candidate.possible_losses:
        if capacity.spare_for(policy, staying, needed, assumption, launchers) is not None:
            return cause
    places = snapshot.placements.get(candidate.job.metadata.key, {}).values()
    if not candidate.unseen and capacity.are_apart(policy, [node for node, _ in places]):
        return "it has lost a pod, and the nodes that it ran on no longer belong together"
    # Its Node may have been deleted. Whatever it was, the other pods hold their nodes in vain.
    empty = candidate.unseen and PoolCapacity(snapshot.pool, {})
    if empty and empty.first_fit(policy, [policy.size], Assumption.ALL_OPEN):
        return "it has lost a pod, and the nodes that could take that are busy"
    return ""


def _loss(capacity: PoolCapacity, candidate: Candidate) -> str:
    """Say what has taken the room for the whole Job, unless it only waits for others."""
    policy = candidate.policy
    for assumption, cause in candidate.possible_losses:
        if capacity.first_fit(policy, [policy.size], assumption):
            return cause
    return "nodes that it ran on are gone" if capacity.lacks_nodes_for(policy) else ""


def _shrink(
    snapshot: Snapshot,
    capacity: PoolCapacity,
    contention: Contention,
    candidate: Candidate,
    stranded: str,
) -> Decision | None:
    """Find the largest size that fits once the Job has left its nodes, which may be its own.

    `stranded` says why it cannot be completed beside its other pods, if no fault of theirs does.
    """
    policy, cause = candidate.policy, _cause(candidate)
    sizes = [size for size in policy.sizes if size <= policy.size]
    with capacity.without(candidate.pods):
        if not (candidate.faults or candidate.awaits_nodes):
            cause = stranded or _loss(capacity, candidate)
        if not cause:
            return None
        fit = capacity.first_fit(policy, sizes, Assumption.UNKNOWN_IS_HEALTHY)
        # Only a replacement may use the nodes that this Job avoids.
        barred = policy.avoided and capacity.spare_for(policy, (), policy.size.replicas) is None
    if fit is None:
        where = _one_group(capacity, policy.constraint) or "the pool"
        each = _one_group(capacity, policy.partitions.constraint)
        each = each and f", with each partition in {each}"
        message = (
            f"{cause}. Not even {sizes[-1]} fit on the healthy nodes of {where}"
            f" (label {snapshot.settings.pool_selector}){each}, so the Job is left as it is."
        )
        return candidate.decide(Notice("Warning", "NoCapacity", message))
    size = fit[0]
    if size == policy.size and not (candidate.faults or stranded or barred):
        return None
    repeated = candidate.record and candidate.record.moved_for == cause
    if size == policy.size and repeated and (candidate.faults or not barred):
        message = f"{cause}. The Job was recreated for that, and the scheduler put it back."
        return candidate.decide(Notice("Warning", "PlacedOnFault", message))
    return contention.resize_or_hold(candidate, size, cause)


def _one_group(capacity: PoolCapacity, constraint: Constraint) -> str:
    """Say what the constraint confines pods to, or return the empty string if to nothing."""
    if capacity.groups_of(constraint) is None:
        return ""
    tier = constraint.tier_name if constraint.tier is None else constraint.tier
    return "any one SuperPod" if constraint.one_superpod else f"any one HyperNode up to tier {tier}"


def _cause(candidate: Candidate) -> str:
    faults = sorted(set(candidate.faults.values()))
    return listing(faults) or "the capacity that it was meant to have is gone"


def _grow(
    snapshot: Snapshot, capacity: PoolCapacity, gangs: PendingGangs, candidate: Candidate
) -> Decision:
    key, quotas = candidate.job.metadata.key, gangs.quotas
    policy, now, strict = candidate.policy, snapshot.now, Assumption.UNKNOWN_IS_FAULTY
    larger = [size for size in policy.sizes if size > policy.size]
    if not larger or candidate.gang.succeeded:
        return candidate.decide(_outside_pool(snapshot, candidate))
    capacity.release(candidate.pods)
    capacity.unreserve(policy.template, candidate.reserved)
    with_room = [size for size, _ in capacity.fitting(policy, larger, strict)]
    fitting, limit = quotas.allowed(candidate.job, policy, with_room)
    candidate.stabilization = candidate.stabilization.with_fitting(fitting, now)
    due, size = candidate.stabilization.next_growth(now) or (math.inf, None)
    fit = capacity.first_fit(policy, [size], strict) if size else None
    shares = gangs.shares(key, policy.resource, candidate.pods) if due <= now else []
    waiting = name_of(shares[0].key) if shares else None
    if fit is None or waiting:
        capacity.hold(candidate.pods)
        capacity.reserve(policy.template, candidate.reserved)
        return candidate.decide(_why_not_larger(larger[-1], limit, waiting))
    # Reserved also while it waits, so that no other Job waits for the same capacity.
    capacity.reserve(policy.shape(fit[0]), fit[1])
    quotas.reserve(candidate.job, policy, fitting[0] if due > now else fit[0])
    delay = candidate.stabilization.delay
    if due > now:
        capacity.hold(pod for pod in candidate.pods if pod.spec.node_name not in fit[1])
        message = (
            f"There is room for {fitting[0]}. The Job will be scaled out once that has"
            f" lasted {delay:g}s."
        )
        return candidate.decide(Notice("Normal", "ScaleOutPending", message), again_at=due)
    gangs.stopped[key] = candidate.pods
    avoid = nodes_to_avoid(snapshot.pool, policy, *fit)
    cause = f"there has been room for {delay:g}s" + (limit and f", but {limit}")
    return candidate.decide(size=size, cause=cause, avoid=avoid)


def _why_not_larger(next_size: Size, limit: str, waiting: str | None) -> Notice:
    if waiting:
        message = f"The Job keeps its size while {waiting} waits, which could take its nodes"
        return Notice("Normal", "ScaleOutHeld", f"{message} during a resize.")
    if limit:
        return Notice("Normal", "ScaleOutLimited", f"There is room to grow, but {limit}.")
    return Notice("Normal", "ScaleOutNoRoom", f"There is no healthy room for {next_size} yet.")


def _outside_pool(snapshot: Snapshot, candidate: Candidate) -> Notice | None:
    nodes = {pod.spec.node_name for pod in candidate.gang.bound} - snapshot.pool.nodes.keys()
    selector = snapshot.settings.pool_selector
    message = f"Faults on {listing(sorted(nodes))} are not seen. Label them to match {selector}."
    return Notice("Warning", "OutsidePool", message) if nodes else None

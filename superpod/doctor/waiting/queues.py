"""Causes in Volcano's queues: one that is missing, closed, at its quota or beyond its share."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from functools import cached_property

from superpod.api.quantity import format_amount
from superpod.api.waiting import PODGROUPS, QUEUES, Queue
from superpod.doctor.cluster import Cluster
from superpod.doctor.waiting.case import Case
from superpod.doctor.waiting.causes import Cause, Step, compact, fix_of, kubectl, patch, restart
from superpod.output.wording import listing
from superpod.scheduling.queues import QueueRules, capability_of, exceeded, promised_to, shown
from superpod.scheduling.requests import Amounts, amounts, footprint_of

_OVERCOMMIT = 1.2
"""By default the plugin `overcommit` admits gangs up to this multiple of the cluster."""
_WEIGHTS = (*range(1, 20), 20, 50, 100, 1000)


class Queues:
    """Judges gangs against the queues, as the scheduler's configured plugins do."""

    def __init__(self, cluster: Cluster, plugins: Set[str]) -> None:
        self._cluster, self._plugins = cluster, plugins

    def causes(self, case: Case) -> Iterator[Cause]:
        queues, name = self._cluster.queues, case.queue
        if never := self._never_admitted(case):
            yield never
        elif case.gang.bound and (short := self._overcommitted(case)):
            message = (
                "it lost a pod before it ran, and must be admitted again; with its own pods in"
                f" place, the cluster has too little {listing(short)} for that"
            )
            step = restart(case.gang, case.gang.bound, "restart all of its pods")
            yield Cause("cluster-overcommitted", message, fix_of(step))
        if queues.failure and "quota insufficient" in case.refusal:
            fix = "wait for other gangs of the queue to end, or have its capability raised"
            yield Cause("queue-full", f"its queue {name} has refused it: {case.refusal}", fix)
        if self._rules.is_missing(name):
            yield _missing(name, queues.items)
        if closed := self._rules.closed(name):
            yield _closed(closed)
        for queue in self._rules.limiting(name):
            yield from self._full(case, queue)

    def _never_admitted(self, case: Case) -> Cause | None:
        """Find a `minResources` that is above the whole cluster, and above what the pods ask."""
        group = case.group
        if not group or case.admitted or case.job or self._cluster.nodes.failure:
            return None
        stated, asked = amounts(group.spec.min_resources), case.demand.in_full().requests
        # Volcano passes over some names that no node has, so only its refusal tells which count.
        refused = {*self._overcommitted(case), *_refused(case)}
        over = sorted(n for n in refused if stated[n] > max(self._total[n], asked[n]))
        if not over or case.gang.bound:
            return None
        message = (
            f"its minResources has {shown(stated, over)}, and the whole cluster has"
            f" {shown(self._total, over)}, so it is not admitted"
        )
        lower = {n: format_amount(n, asked[n]) if asked[n] else None for n in over}
        command = patch(PODGROUPS, group.metadata, spec={"minResources": lower})
        by_hand = case.unbound and not group.metadata.owner_references
        step = Step("set minResources to what its pods request", command if by_hand else "")
        return Cause("cluster-overcommitted", message, fix_of(step))

    def _full(self, case: Case, queue: Queue) -> Iterator[Cause]:
        needs, taken = case.demand.requests, amounts(queue.status.allocated)
        promised = dict[str, Amounts]()
        if case.group and case.group.spec.min_resources and not case.admitted:
            needs |= amounts(case.group.spec.min_resources)
            promised = self._promised[queue.metadata.name]
        taken, limits = sum(promised.values(), taken), capability_of(queue)
        if not (over := exceeded(needs, taken, limits)):
            return
        name, wanted = queue.metadata.name, needs + taken
        message = (
            f"it needs {shown(needs, over)}, and its queue {name} allows {shown(limits, over)}"
        )
        if any(taken[n] for n in over):
            message += f", of which {shown(taken, over)} is taken"
        if promised:
            message += f", counting what is promised to {listing(sorted(promised))}"
        capability = {n: format_amount(n, wanted[n]) for n in over}
        alone = all(needs[n] <= limits[n] for n in over)
        other = "wait for other gangs of the queue to end" if alone else "make it smaller"
        command = patch(QUEUES, queue.metadata, spec={"capability": capability})
        yield Cause("queue-full", message, fix_of(Step(f"{other}, or raise the quota", command)))

    def last_resort(self, case: Case) -> Iterator[Cause]:
        """Find what holds back a gang that has room, and is within its queue's capability."""
        if (short := self._overcommitted(case)) or "overused" in case.refusal:
            short = short or _refused(case)
            ahead = sorted(
                key
                for promised in self._promised.values()
                for key, kept in promised.items()
                if not short or any(kept[name] for name in short)
            )
            message = f"the scheduler has too little {listing(short) or 'room'} left to admit it"
            fix = "wait for other gangs to end, or lower its minResources"
            if ahead:
                message += f"; it keeps room for {listing(ahead)}"
                fix = f"wait until {listing(ahead)} can run, or delete what never will"
            yield Cause("cluster-overcommitted", message, fix)
        elif "quota insufficient" in case.refusal and (favoured := self._guaranteed(case.queue)):
            message = f"what is guaranteed to {listing(favoured)} leaves its queue too little"
            fix = "wait for other gangs of its queue to end, or lower those guarantees"
            yield Cause("queue-full", message, fix)
        elif "proportion" in self._plugins and case.admitted and case.unbound:
            queue = self._cluster.queues.found.get(case.queue)
            if queue and not self._cluster.nodes.failure:
                yield from self._beyond_share(case, queue)

    def _overcommitted(self, case: Case) -> list[str]:
        """Name the resources that admitted gangs have used up. Volcano's Events can lag."""
        cluster = self._cluster
        if case.admitted or not case.group or cluster.nodes.failure:
            return []
        limits: list[tuple[float, list[Amounts]]] = []
        if "overcommit" in self._plugins:
            promised = [one for of_queue in self._promised.values() for one in of_queue.values()]
            limits.append((_OVERCOMMIT, [*promised, *cluster.used.values()]))
        # No queue admits more than the whole cluster has.
        if "proportion" in self._plugins and (queue := cluster.queues.found.get(case.queue)):
            limits.append(
                (1, [*self._promised[case.queue].values(), amounts(queue.status.allocated)])
            )
        needs = amounts(case.group.spec.min_resources)
        return [
            name
            # Volcano also lists the terms of a ResourceQuota there, such as limits.cpu.
            for name in sorted(needs.keys() & self._total.keys())
            if any(
                needs[name] + sum(one[name] for one in taken) > factor * self._total[name]
                for factor, taken in limits
            )
        ]

    def _guaranteed(self, other_than: str) -> list[str]:
        queues = self._cluster.queues.found
        return sorted(n for n in queues.keys() - {other_than} if queues[n].spec.guarantee.resource)

    def _beyond_share(self, case: Case, queue: Queue) -> Iterator[Cause]:
        name, needs = queue.metadata.name, case.demand.requests
        wanted = needs + amounts(queue.status.allocated)

        def shares(weight: int) -> Amounts:
            share, total = self._rules.share, self._total
            return Amounts({n: share(name, weight, n, total[n], self._requested) for n in needs})

        now = shares(queue.spec.weight)
        if not (over := sorted(n for n in needs if wanted[n] > now[n])):
            return
        others = sorted(self._requested.keys() - {name})
        message = (
            f"with it, its queue {name} would use {shown(wanted, over)}, and has a share of"
            f" {shown(now, over)} beside {listing(others) or 'what other queues are guaranteed'}"
        )
        step = Step("lower what the other queues are guaranteed, or make it smaller")
        for weight in (queue.spec.weight * factor for factor in _WEIGHTS):
            if all(wanted[n] <= share for n, share in shares(weight).items()):
                command = patch(QUEUES, queue.metadata, spec={"weight": weight})
                step = Step("wait for their gangs to end, or raise the queue's weight", command)
                break
        yield Cause("queue-share", message, fix_of(step))

    @cached_property
    def _rules(self) -> QueueRules:
        return QueueRules(self._cluster.queues.items, self._plugins)

    @cached_property
    def _total(self) -> Amounts:
        total = Amounts()
        for node in self._cluster.nodes.items.values():
            total.update(amounts(node.status.allocatable))
        return total

    @cached_property
    def _requested(self) -> dict[str, Amounts]:
        """What the pods of each queue ask for, whether or not they have a node."""
        cluster, requested = self._cluster, defaultdict[str, Amounts](Amounts)
        for pod in cluster.pods.items.values():
            group = cluster.podgroups.items.get(pod.group or "")
            if group and group.queue in cluster.queues.items:
                requested[group.queue].update(footprint_of(pod))
        return requested

    @cached_property
    def _promised(self) -> dict[str, dict[str, Amounts]]:
        """For each queue, the `minResources` of the gangs that it has admitted and that wait."""
        promised = defaultdict[str, dict[str, Amounts]](dict)
        for key, group in self._cluster.podgroups.items.items():
            if kept := promised_to(group):
                promised[group.queue][key] = kept
        return promised


def _refused(case: Case) -> list[str]:
    """Name the resources of its `minResources` for which Volcano says that it is not admitted."""
    stated = case.group.spec.min_resources if case.group else {}
    return sorted(stated.keys() & set(case.refusal.replace(",", " ").split()))


def _missing(name: str, queues: Mapping[str, Queue]) -> Cause:
    queue = {"apiVersion": QUEUES.api_version, "kind": QUEUES.kind, "metadata": {"name": name}}
    create = f"echo {shlex.quote(compact(queue | {'spec': {'weight': 1}}))} | "
    others = listing(sorted(queues.keys() - {"root"}), " or ")
    words = f"submit it to {others}, or create the queue" if others else "create the queue"
    step = Step(words, create + kubectl("create", "-f", "-"))
    return Cause("queue-missing", f"its queue {name} does not exist", fix_of(step))


def _closed(closed: list[Queue]) -> Cause:
    name, state = closed[-1].metadata.name, closed[-1].status.state
    command = " && ".join(patch(QUEUES, q.metadata, status={"state": "Open"}) for q in closed)
    message = (
        f"its queue {name} is {state or 'not open yet, which is up to the Volcano controller'}"
    )
    step = Step(f"open {listing([queue.metadata.name for queue in closed], ' and ')}", command)
    return Cause("queue-closed", message, fix_of(step))

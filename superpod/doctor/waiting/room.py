"""Finds out whether a gang has room, and if not, the smallest change that would give it some."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property

from superpod.api.names import Pair
from superpod.api.pod import Pod
from superpod.api.quantity import format_amount
from superpod.api.waiting import PODGROUPS
from superpod.doctor.cluster import Cluster
from superpod.doctor.waiting import obstacles
from superpod.doctor.waiting.case import Case
from superpod.doctor.waiting.causes import Cause, Step, fix_of, patch, restart
from superpod.doctor.waiting.other_pods import in_the_way, named
from superpod.output.wording import counted, listing
from superpod.scheduling.advice import all_pods
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.demand import Demand
from superpod.scheduling.fit import (
    Domains,
    Offer,
    Trial,
    best_trial,
    bound,
    can_start,
    largest_trial,
    trials_that_fit,
)
from superpod.scheduling.requests import usage_by_node
from superpod.topology.ownership import is_ours

_DOMAINS_COMPARED = 8
_SOFT = Constraint("soft")
_Remedy = tuple[str, str, str]
"""The code of a cause, the end of its message, and its fix."""


class Room:
    """Answers for many gangs against one cluster, and judges equal gangs only once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._fitting: dict[Hashable, bool] = {}
        self._judged: dict[Hashable, tuple[Trial, str, _Remedy | None]] = {}

    @cached_property
    def _domains(self) -> Domains:
        return Domains(self._cluster.hypernode_tree)

    @cached_property
    def _now(self) -> Offer:
        return Offer(self._cluster.capacity())

    @cached_property
    def _changes(self) -> list[Offer]:
        """What might be different, the least drastic first."""
        cluster, now = self._cluster, self._now.capacity
        lasting = usage_by_node(pod for pod in cluster.pods.items.values() if not pod.is_workload)
        empty = Capacity(cluster.nodes.items, lasting)
        return [
            Offer(now, obstacles.PASSING),
            Offer(empty, emptied=True),
            Offer(empty, obstacles.PASSING, emptied=True),
            Offer(now, obstacles.ALL),
            Offer(empty, obstacles.ALL, emptied=True),
        ]

    def causes(self, case: Case) -> Iterator[Cause]:
        self._cluster.nodes.require()
        demand = case.demand
        tiers = (
            self._cluster.hypernode_tree.confining_tier(d.constraint)
            for d in (demand, *demand.parts)
        )
        # No HyperNode has tier 0. That is a fault of the constraint, with a finding of its own.
        if not demand.pods or 0 in tiers:
            return
        if self._fits(demand):
            yield from self._split(case)
            return
        self._cluster.require_pod_defaults(case.gang)
        if demand.key not in self._judged:
            best = best_trial(self._domains, self._now, self._domains.as_counted(demand))
            self._judged[demand.key] = best, self._shortage(best), self._remedy(case, best)
        best, message, remedy = self._judged[demand.key]
        if best.demand.needed > demand.needed:
            message += f"; Volcano looks for room for all of its pods, not only for {demand.needed}"
        code, detail, fix = remedy or self._too_large(case, best)
        yield Cause(code, message + detail, fix)

    def _fits(self, demand: Demand) -> bool:
        if demand.key not in self._fitting:
            self._fitting[demand.key] = can_start(self._domains, self._now, demand)
        return self._fitting[demand.key]

    def _domain(self, constraint: Constraint) -> str:
        tier = self._cluster.hypernode_tree.tier_of(constraint)
        return "SuperPod" if (tier or 0) <= 1 else f"HyperNode up to tier {tier}"

    def _name(self, domain: str) -> str:
        hypernode = self._cluster.hypernodes.items.get(domain)
        ours = hypernode is not None and is_ours(hypernode.metadata)
        return (ours and Pair.of_hypernode(domain).superpod) or domain or "the cluster"

    def _shortage(self, best: Trial) -> str:
        demand, name, placed = best.demand, self._name(best.domain), len(best.placed)
        confined = self._domains.confines(demand.constraint)
        inside = f" in one {self._domain(demand.constraint)}" if confined else ""
        if (part := self._partition(best)) and part.bound:
            homes = listing(sorted(self._name(tie) for tie in self._domains.ties(part) if tie))
            more = counted(part.needed, "more pod")
            return f"a partition of it needs room for {more} in {homes or name}"
        if part:
            count = min(len(demand.parts), -(-demand.needed // part.pods))
            parts = f"{counted(count, 'partition')} of {counted(part.pods, 'pod')}{inside}"
            each = f"each in one {self._domain(part.constraint)}"
            fit = f"{best.parts} {'fits' if best.parts == 1 else 'fit'}"
            return f"it needs room for {parts}, {each}; {fit}" + f" in {name}" * bool(best.domain)
        needs = f"it needs room for {counted(demand.needed, 'pod')}{inside}"
        allowed = self._domains.allowed(demand)
        if not confined:
            return f"{needs}; the cluster has room for {placed}"
        if not allowed:
            return f"{needs}, and there is none with nodes"
        kinds = demand.all_kinds
        total = sum(bound(self._now, kinds, nodes) for nodes in allowed.values())
        in_all = f", of {total} in all" * (
            len(allowed) > 1 and (len(kinds) == 1 or total < demand.needed)
        )
        return f"{needs}; {name} has the most, {placed}{in_all}"

    def _partition(self, best: Trial) -> Demand | None:
        """Return one of the gang's confined sub-groups, if they are alike and do not all fit."""
        parts = best.demand.parts
        alike = len({(part.pods, part.constraint, bool(part.bound)) for part in parts}) == 1
        return (
            parts[0]
            if alike and best.parts < len(parts) and self._domains.confines(parts[0].constraint)
            else None
        )

    def _remedy(self, case: Case, best: Trial) -> _Remedy | None:
        """Return None if only a smaller gang or a wider constraint would help."""
        demand, afresh = best.demand, self._restart(case)
        for offer in self._changes:
            trials = trials_that_fit(self._domains, self._now, offer, demand)
            if found := list(itertools.islice(trials, _DOMAINS_COMPARED)):
                code, detail, steps = self._steps(min(found, key=self._cost))
                other = f"{afresh.words}; or else " if afresh else ""
                return code, detail, other + fix_of(*steps)
        if afresh:
            return "gang-tied", "; it stays where its other pods run", fix_of(afresh)
        return self._oversized_pod(demand)

    def _cost(self, trial: Trial) -> tuple[int, int]:
        return sum(map(len, trial.obstacles().values())), len(in_the_way(trial, self._workloads))

    def _in_the_way(self, trial: Trial) -> tuple[list[str], str, list[Step]]:
        """Return the code of each obstacle, the words for them, and all steps that make room."""
        codes, detail, steps = [], "", []
        found, used = trial.obstacles(), {node for _, node in trial.placed}
        for obstacle in sorted(found, key=lambda o: (obstacles.ALL.index(o.kind), o.key)):
            code, name, step = obstacles.describe(self._cluster, obstacle, found[obstacle], used)
            detail += f"; {name} keeps it off {listing(found[obstacle])}"
            codes.append(code)
            steps.append(step)
        if pods := in_the_way(trial, self._workloads):
            steps.append(Step(f"wait for these pods to end{' too' * bool(steps)}: {named(pods)}"))
        return codes, detail, steps

    def _steps(self, trial: Trial) -> tuple[str, str, list[Step]]:
        codes, detail, steps = self._in_the_way(trial)
        if codes:
            return codes[0], detail, steps
        usable = {n for kind in trial.demand.all_kinds for n in trial.offers[-1].slots(kind.shape)}
        if trial.demand.requests <= self._now.capacity.free_on(usable):
            return "room-fragmented", "; enough is free, but it is scattered", steps
        return (
            "room-taken",
            "; other pods have the rest",
            steps or [Step("wait for other pods to end")],
        )

    @cached_property
    def _workloads(self) -> dict[str, list[Pod]]:
        by_node = defaultdict[str, list[Pod]](list)
        for pod in self._cluster.pods.items.values():
            if pod.is_workload:
                by_node[pod.spec.node_name].append(pod)
        return by_node

    def _restart(self, case: Case) -> Step | None:
        """Advise restarting the sub-groups that wait, or else the gang, if it would fit then."""
        gang, capacity = case.gang, self._now.capacity
        parts = [
            part for part in gang.sub_groups if part.bound and len(part.bound) < len(part.live)
        ]
        of_parts = [pod for part in parts for pod in part.bound]
        for pods, names in ((of_parts, [part.sub_group for part in parts]), (gang.bound, [])):
            if not pods:
                continue
            needed = len(pods) + len(case.unbound)
            afresh = Demand.of(gang.unbound(pods), self._cluster.pod_defaults, needed)
            with capacity.without(pods):
                trial = best_trial(self._domains, Offer(capacity), afresh)
            if trial.enough:
                words = (
                    f"restart {all_pods(names)}, as {self._name(trial.domain)} has room for them"
                )
                return restart(gang, pods, words)
        return None

    def _split(self, case: Case) -> Iterator[Cause]:
        for part in (case.demand, *case.demand.parts):
            ties = self._domains.ties(part)
            if case.overdue and (len(ties) > 1 or None in ties):
                names = sorted(self._name(tie) if tie else "no HyperNode" for tie in ties)
                message = f"its running pods are in {listing(names)}, so Volcano adds none to them"
                step = self._restart(case) or restart(
                    case.gang, case.gang.bound, "restart all of its pods"
                )
                yield Cause("gang-tied", message, fix_of(step))
                return

    def _oversized_pod(self, demand: Demand) -> _Remedy | None:
        empty = self._changes[-1].capacity.free.values()
        for shape in (kind.shape for kind in demand.all_kinds):
            if any(map(shape.times_within, empty)):
                continue
            most = {name: max((free[name] for free in empty), default=0) for name in shape.requests}
            if lacking := sorted(name for name in most if most[name] <= 0):
                fix = f"no node offers {listing(lacking)}: check the name, and the device plugin"
                return "resource-missing", "", fix
            over = [name for name in sorted(most) if shape.requests[name] > most[name]]
            asked, offered = (
                ",".join(f"{name}={format_amount(name, found[name])}" for name in over or most)
                for found in (shape.requests, most)
            )
            fix = (
                f"request at most {offered}"
                if over
                else "request less, or add a node that has it all"
            )
            return "pod-too-large", f"; no node is large enough for a pod with {asked}", fix
        return None

    def _too_large(self, case: Case, best: Trial) -> _Remedy:
        """Advise a smaller gang or a wider constraint, and name what else is in the way."""
        demand, part = best.demand, self._partition(best)
        by_parts, confined = part and not part.bound, self._domains.confines(demand.constraint)
        if confined:
            words = f"no {self._domain(demand.constraint)} would hold it even if empty"
        elif by_parts:
            words = "its partitions would not fit even if the nodes were empty"
        else:
            words = "the cluster would not hold it even if empty"
        words += ": make it smaller"
        most = largest_trial(self._domains, self._now, self._changes[-1], demand)
        codes, detail, steps = self._in_the_way(most)
        trial = best if best.placed else most
        if fit := trial.parts if by_parts else len(trial.placed) + len(demand.bound):
            words += f", with {counted(fit, 'partition' if by_parts else 'pod')}"
            words += " once there is room" * (trial is most and bool(most.placed) and not codes)
        if codes and not best.placed:
            steps[0] = steps[0]._replace(words=f"also {steps[0].words}")
            return "gang-too-large", detail, fix_of(Step(words), *steps)
        wider = self._wider(case, demand)
        step = Step(f"{words}, or {wider.words}", wider.command) if wider else Step(words)
        return "gang-too-large", detail, fix_of(step)

    def _wider(self, case: Case, demand: Demand) -> Step | None:
        """Advise the nearest constraint with which it fits now, or else once other pods end."""
        for offer, later in ((self._now, ""), (self._changes[1], " and wait for room")):
            for looser, topology in self._looser(demand):
                if not can_start(self._domains, offer, looser):
                    continue
                said = ", ".join(f"{key}: {value}" for key, value in topology.items() if value)
                if looser.parts != demand.parts:
                    return Step(f"create it again with {said} for its partitions{later}")
                if case.gang.metadata.owner_references or case.job or demand.bound:
                    return Step(f"create it again with {said}{later}")
                command = patch(PODGROUPS, case.gang.metadata, spec={"networkTopology": topology})
                return Step(f"use {said}{later}", command)
        return None

    def _looser(self, demand: Demand) -> Iterator[tuple[Demand, dict[str, object]]]:
        """Yield the gang under each wider constraint, and the fields that ask for it."""
        wider: list[tuple[Constraint, dict[str, object]]] = [
            (Constraint("hard", tier), {"highestTierAllowed": tier, "highestTierName": None})
            for tier in self._cluster.hypernode_tree.tiers[1:]
        ]
        wider.append((_SOFT, {"mode": "soft"}))
        for constraint, fields in wider if self._domains.confines(demand.constraint) else ():
            yield replace(demand, constraint=constraint), fields
        for constraint, fields in wider if demand.parts else ():
            parts = [replace(part, constraint=constraint) for part in demand.parts]
            yield replace(demand, parts=parts), fields

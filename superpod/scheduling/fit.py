"""Tries out where a gang's waiting pods could go, within the HyperNodes that Volcano allows it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from superpod.scheduling.capacity import Capacity, Slots
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.demand import Demand, Kind
from superpod.scheduling.requests import Amounts, usage_by_node
from superpod.scheduling.shape import Obstacle, Shape

ANYWHERE = ""
"""The name of the one domain that a gang without a working hard constraint has."""


class Domains:
    """Lists the groups of nodes that each constraint confines a gang to."""

    def __init__(self, tree: HyperNodeTree) -> None:
        self._tree = tree
        self._homes: dict[Constraint, dict[str, str]] = {}
        self._nodes: dict[Constraint, dict[str, list[str]]] = {}

    def homes(self, constraint: Constraint) -> dict[str, str]:
        """Name the domain of each node that is in one."""
        if constraint not in self._homes:
            groups, nodes = self._tree.groups(constraint), sorted(self._tree.nodes)
            homes = dict.fromkeys(nodes, ANYWHERE) if groups is None else groups
            self._homes[constraint] = {node: homes[node] for node in nodes if node in homes}
        return self._homes[constraint]

    def confines(self, constraint: Constraint) -> bool:
        return self._tree.confining_tier(constraint) is not None

    def as_counted(self, demand: Demand) -> Demand:
        """Volcano starts a hard gang only in a HyperNode whose free resources would do for all."""
        starts = self.confines(demand.constraint) and not (demand.bound or demand.parts)
        return whole if starts and (whole := demand.in_full()).needed > demand.needed else demand

    def ties(self, demand: Demand) -> set[str | None]:
        """Name the domains in which it has pods. None stands for a node that is in none."""
        nodes = {pod.spec.node_name for pod in demand.bound} & self._tree.nodes.keys()
        return set(map(self.homes(demand.constraint).get, nodes))

    def allowed(self, demand: Demand, within: Sequence[str] | None = None) -> dict[str, list[str]]:
        """Return the nodes of each domain that it may use. It stays where it has pods."""
        homes, domains = self.homes(demand.constraint), self._nodes.get(demand.constraint)
        if domains is None or within is not None:
            domains = {}
            for node in homes if within is None else filter(homes.__contains__, within):
                domains.setdefault(homes[node], []).append(node)
            if within is None:
                self._nodes[demand.constraint] = domains
        ties = self.ties(demand) - {None}
        return {name: nodes for name, nodes in domains.items() if name in ties} if ties else domains


class Offer:
    """Counts the pods of each shape that each node could take, if some things were different."""

    def __init__(
        self, capacity: Capacity, lifted: Collection[str] = (), *, emptied: bool = False
    ) -> None:
        self.capacity = capacity
        self.emptied = emptied
        """Whether the capacity is that without any workload, the gang's own pods included."""
        self._lifted = lifted
        """The kinds of `Obstacle` to disregard."""
        self._slots: dict[str, Slots] = {}

    def slots(self, shape: Shape) -> Slots:
        """Return the count for each node where it is not zero."""
        if shape.key not in self._slots:
            nodes, frees = self.capacity.nodes, self.capacity.free
            # Nobody who asked for no particular nodes wants to be sent to the control plane.
            chosen = shape.node_selector or shape.node_terms
            self._slots[shape.key] = {
                name: count
                for name, node in nodes.items()
                if (count := shape.times_within(frees[name]))
                and all(
                    obstacle.kind in self._lifted and (chosen or not node.control_plane)
                    for obstacle in shape.obstacles(node)
                )
            }
        return self._slots[shape.key]


@dataclass
class Trial:
    """Places one gang in one domain. Where the first offer has no room, it takes the next."""

    domain: str
    domains: Domains
    offers: Sequence[Offer]
    demand: Demand
    placed: list[tuple[Shape, str]] = field(default_factory=list)
    """The shape and the node of each pod."""
    parts: int = 0
    """How many sub-groups have been placed."""
    taken: dict[str, list[Shape]] = field(default_factory=lambda: defaultdict(list))

    @property
    def enough(self) -> bool:
        return len(self.placed) >= self.demand.needed

    def run(self, nodes: Sequence[str]) -> "Trial":
        parts = sorted(self.demand.parts, key=lambda part: (not part.bound, -part.needed))
        for count in range(1, len(self.offers) + 1):
            parts = self._place_parts(parts, nodes, self.offers[:count])
        self._place(self.demand.kinds, nodes, self.offers, self.demand.needed - len(self.placed))
        return self

    def obstacles(self) -> dict[Obstacle, list[str]]:
        """List the nodes that it has used in spite of each obstacle."""
        found, nodes = defaultdict[Obstacle, set[str]](set), self.offers[0].capacity.nodes
        for shape, node in self.placed:
            for obstacle in shape.obstacles(nodes[node]):
                found[obstacle].add(node)
        return {obstacle: sorted(names) for obstacle, names in found.items()}

    def left_on(self, node: str, offer: Offer) -> Amounts:
        """Return what is free beside the pods placed so far. It may be less than nothing."""
        free = offer.capacity.free[node].copy()
        if offer.emptied:
            free.subtract(self._own.get(node))
        for shape in self.taken.get(node, ()):
            free.subtract(shape.footprint)
        return free

    def _place_parts(
        self, parts: list[Demand], nodes: Sequence[str], offers: Sequence[Offer]
    ) -> list[Demand]:
        """Place each whole or not at all, and return the others. Equal ones share their search."""
        left, searches = [], dict[object, list[list[str]]]()
        for part in parts:
            if (key := part.key) not in searches:
                choices = self.domains.allowed(part, nodes).values()
                searches[key] = self._best_last(choices, part.kinds, offers)
            choices_left = searches[key]
            while choices_left and not self.enough:
                if self._place_whole(part, choices_left[-1], offers):
                    break
                choices_left.pop()
            else:
                left.append(part)
        return left

    def _best_last(
        self, choices: Iterable[list[str]], kinds: Sequence[Kind], offers: Sequence[Offer]
    ) -> list[list[str]]:
        """Prefer the tightest fit. If it does not fit as things are, prefer the nearest miss."""
        sign = -1 if len(offers) == 1 else 1
        return sorted(choices, key=lambda nodes: sign * room(offers[0], kinds[0], nodes))

    def _place_whole(self, part: Demand, nodes: list[str], offers: Sequence[Offer]) -> bool:
        before = len(self.placed)
        if bound(offers[-1], part.kinds, nodes) >= part.needed:
            self._place(part.kinds, nodes, offers, part.pods)
        if whole := len(self.placed) - before >= part.needed:
            self.parts += 1
        while not whole and len(self.placed) > before:
            self.taken[self.placed.pop()[1]].pop()
        return whole

    def _place(
        self, kinds: Sequence[Kind], nodes: Sequence[str], offers: Sequence[Offer], most: int
    ) -> None:
        """Place the kinds with the least room first, on the nodes that the others need least."""
        goal = len(self.placed) + most
        for kind in sorted(kinds, key=lambda kind: room(offers[-1], kind, nodes)):
            end = min(goal, len(self.placed) + kind.pods)
            others = [offers[0].slots(k.shape) for k in kinds if k.shape.key != kind.shape.key]
            for offer in offers:
                for node in self._in_order(kind.shape, nodes, offer, others):
                    if len(self.placed) >= end:
                        break
                    count = min(end - len(self.placed), self._room(kind.shape, node, offer))
                    self.placed += [(kind.shape, node)] * count
                    self.taken[node] += [kind.shape] * count

    def _in_order(
        self, shape: Shape, nodes: Sequence[str], offer: Offer, others: list[Slots]
    ) -> list[str]:
        """List the nodes that have room, those first on which the least would have to change."""
        usable, now = list(filter(offer.slots(shape).__contains__, nodes)), self.offers[0].capacity
        if offer is self.offers[0]:
            return sorted(usable, key=lambda node: sum(slots.get(node, 0) for slots in others))

        def cost(node: str) -> tuple[int, int]:
            pods = offer.capacity.free[node]["pods"] - now.free[node]["pods"]
            return len(list(shape.obstacles(now.nodes[node]))), pods

        return sorted(usable, key=cost)

    def _room(self, shape: Shape, node: str, offer: Offer) -> int:
        here = self.taken.get(node, ())
        if shape.one_per_node and (shape in here or (shape.key, node) in self._own_shapes):
            return 0
        if here or (offer.emptied and node in self._own):
            return shape.times_within(self.left_on(node, offer))
        return offer.slots(shape)[node]

    @cached_property
    def _own(self) -> Mapping[str, Amounts]:
        return usage_by_node(self.demand.bound)

    @cached_property
    def _own_shapes(self) -> set[tuple[str, str]]:
        pods = self.demand.bound
        return {(Shape.of(pod.spec, pod.metadata.labels).key, pod.spec.node_name) for pod in pods}


def room(offer: Offer, kind: Kind, nodes: Sequence[str]) -> int:
    return sum(filter(None, map(offer.slots(kind.shape).get, nodes)))


def bound(offer: Offer, kinds: Sequence[Kind], nodes: Sequence[str]) -> int:
    """Count the pods that these nodes could take if the kinds did not compete for them."""
    return sum(min(kind.pods, room(offer, kind, nodes)) for kind in kinds)


def best_trial(domains: Domains, offer: Offer, demand: Demand) -> Trial:
    """Return a trial in which the gang fits, or else the one in which most of it does."""
    kinds, allowed, best = demand.all_kinds, domains.allowed(demand), None
    bounds = {name: bound(offer, kinds, nodes) for name, nodes in allowed.items()}
    for name in sorted(allowed, key=lambda name: (-bounds[name], name)):
        if best is not None and (best.enough or bounds[name] <= len(best.placed)):
            break
        trial = Trial(name, domains, [offer], demand).run(allowed[name])
        best = trial if best is None or len(trial.placed) > len(best.placed) else best
    return best or Trial(ANYWHERE, domains, [offer], demand)


def can_start(domains: Domains, offer: Offer, demand: Demand) -> bool:
    """Tell whether Volcano would find room for the pods that the gang needs."""
    if (whole := domains.as_counted(demand)) is demand:
        return best_trial(domains, offer, demand).enough
    requests = whole.requests
    return any(
        requests <= offer.capacity.free_on(nodes)
        and Trial(name, domains, [offer], demand).run(nodes).enough
        for name, nodes in domains.allowed(demand).items()
    )


def trials_that_fit(
    domains: Domains, now: Offer, changed: Offer, demand: Demand
) -> Iterator[Trial]:
    """Yield where the gang would fit after a change, starting where it has the most room now."""
    kinds, allowed = demand.all_kinds, domains.allowed(demand)
    names = [name for name in allowed if bound(changed, kinds, allowed[name]) >= demand.needed]
    for name in sorted(names, key=lambda name: (-bound(now, kinds, allowed[name]), name)):
        if (trial := Trial(name, domains, [now, changed], demand).run(allowed[name])).enough:
            yield trial


def largest_trial(domains: Domains, now: Offer, changed: Offer, demand: Demand) -> Trial:
    """Return a trial where the most of a gang that is too large would fit after a change."""
    kinds, allowed = demand.all_kinds, domains.allowed(demand)
    name = min(
        allowed,
        key=lambda n: (-bound(changed, kinds, allowed[n]), -bound(now, kinds, allowed[n]), n),
        default=ANYWHERE,
    )
    return Trial(name, domains, [now, changed], demand).run(allowed.get(name, []))

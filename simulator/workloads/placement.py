"""Chooses the nodes for a gang's waiting pods, within the HyperNodes that Volcano would allow."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from simulator.workloads.objects import TASK
from superpod.api.pod import Pod
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.gang import Gang
from superpod.scheduling.shape import Shape

Plan = dict[str, str]
"""A plan names the node for each pod, by the pod's name."""


def waiting_pods(gang: Gang) -> list[Pod]:
    return [pod for pod in gang.live if not (pod.spec.node_name or pod.spec.scheduling_gates)]


def is_complete(gang: Gang, task_sizes: Mapping[str, int], placed: Collection[str] = ()) -> bool:
    """Tell whether the gang can run, once the pods with these names have nodes too."""
    pods = [pod for pod in gang.live if pod.spec.node_name or pod.metadata.name in placed]
    pods += [pod for pod in gang.pods if pod.status.phase == "Succeeded"]
    tasks = Counter(pod.metadata.annotations.get(TASK, "") for pod in pods)
    # Volcano goes by the tasks' own sizes only if the gang's size covers them all.
    by_task = gang.size < sum(task_sizes.values()) or Counter(task_sizes) <= tasks
    by_part = gang.has_enough_sub_groups(lambda part: is_complete(part, {}, placed))
    return len(pods) >= gang.size and by_task and by_part


class Placer:
    """Places gangs one after the other, and takes the room of each out of the capacity."""

    def __init__(self, capacity: Capacity, tree: HyperNodeTree) -> None:
        self._capacity = capacity
        self.tree = tree
        self._nodes = sorted(capacity.nodes, key=_in_number_order)
        self._shapes: dict[str, Shape] = {}
        self._levels: dict[int, list[list[str]]] = {}
        for tier in sorted({h.spec.tier for h in tree.hypernodes.values() if h.spec}):
            homes, groups = tree.groups(Constraint("hard", tier)) or {}, defaultdict(list)
            for node in self._nodes:
                if node in homes:
                    groups[homes[node]].append(node)
            self._levels[tier] = list(groups.values())

    def place(self, gang: Gang, task_sizes: Mapping[str, int]) -> Plan:
        """Place as many waiting pods as fit, or none if the gang could not run with those."""
        pods = _needed_first(waiting_pods(gang), task_sizes)
        self._shapes = {p.metadata.name: Shape.of(p.spec, p.metadata.labels) for p in pods}
        # Volcano leaves pods without requests to its backfill, which knows no HyperNodes.
        loose = [pod for pod in pods if not self._shapes[pod.metadata.name].requests]
        anywhere = self._fill(loose, self._nodes, gang.nodes)
        pods = [pod for pod in pods if self._shapes[pod.metadata.name].requests]
        plan = anywhere | self._best(
            gang,
            pods,
            self._nodes,
            lambda plan: is_complete(gang, task_sizes, plan.keys() | anywhere.keys()),
        )
        if is_complete(gang, task_sizes, plan):
            return plan
        self._reserve(plan, -1)
        return {}

    def _best(
        self, gang: Gang, pods: list[Pod], within: list[str], enough: Callable[[Plan], bool]
    ) -> Plan:
        """Use the lowest tier that will do, and its fullest HyperNode that takes the most pods."""
        if not pods:
            return {}
        shape, parts = self._shapes[pods[0].metadata.name], gang.sub_groups
        for level in self._choices(gang, within):
            best: Plan = {}
            for nodes in sorted(level, key=lambda nodes: self._capacity.slots(shape, nodes)):
                plan = self._fill_parts(gang, parts, pods, nodes)
                self._reserve(plan, -1)
                if len(plan) > len(best) and enough(plan):
                    best = plan
                if len(best) == len(pods):
                    break
            if best:
                self._reserve(best, 1)
                return best
        return {}

    def _choices(self, gang: Gang, within: list[str]) -> Iterator[list[list[str]]]:
        """Yield the groups of nodes that the gang may use, tier by tier. Bound pods tie it."""
        limit, allowed = self.tree.confining_tier(gang.constraint), set(within)
        tied = gang.nodes & self._capacity.nodes.keys()
        for tier, groups in self._levels.items():
            if limit is None or tier <= limit:
                homes = (nodes for nodes in groups if tied.issubset(nodes))
                yield [kept for nodes in homes if (kept := [n for n in nodes if n in allowed])]
        if limit is None:
            yield [within]

    def _fill_parts(self, gang: Gang, parts: list[Gang], pods: list[Pod], nodes: list[str]) -> Plan:
        """Place each sub-group as a gang of its own on these nodes, and then the other pods."""
        plan: Plan = {}
        for part in parts:
            names = {pod.metadata.name for pod in part.pods}
            own = [pod for pod in pods if pod.metadata.name in names]
            pods = [pod for pod in pods if pod.metadata.name not in names]
            plan |= self._place_part(part, own, nodes)
        return plan | self._fill(pods, nodes, gang.nodes | set(plan.values()))

    def _place_part(self, part: Gang, pods: list[Pod], nodes: list[str]) -> Plan:
        return self._best(part, pods, nodes, lambda plan: is_complete(part, {}, plan))

    def _fill(self, pods: Sequence[Pod], nodes: list[str], used: Collection[str]) -> Plan:
        """Put each pod on the first node that takes it. The gang has pods on the `used` ones."""
        plan: Plan = {}
        capacity, taken, previous, position = self._capacity, set(used), None, 0
        for pod in pods:
            shape = self._shapes[pod.metadata.name]
            # The nodes that refused a pod also refuse the next one of the same shape.
            position, previous = position if shape == previous else 0, shape
            while position < len(nodes):
                node = nodes[position]
                apart = shape.one_per_node and not shape.ports and node in taken
                if not apart and capacity.slots(shape, [node]):
                    plan[pod.metadata.name] = node
                    taken.add(node)
                    capacity.reserve(shape, {node: 1})
                    break
                position += 1
        return plan

    def _reserve(self, plan: Plan, count: int) -> None:
        for name, node in plan.items():
            self._capacity.reserve(self._shapes[name], {node: count})


def _in_number_order(name: str) -> tuple[int, str]:
    """Sort node2 before node10."""
    return len(name), name


def _needed_first(pods: list[Pod], task_sizes: Mapping[str, int]) -> list[Pod]:
    """Order the pods by name, and put those last that their task can do without."""
    needed, spare, left = [], [], Counter(task_sizes)
    for pod in sorted(pods, key=lambda pod: _in_number_order(pod.metadata.name)):
        left[task := pod.metadata.annotations.get(TASK, "")] -= 1
        if left[task] >= 0:
            needed.append(pod)
        else:
            spare.append(pod)
    return needed + spare

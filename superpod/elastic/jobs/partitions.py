"""The partitions of a Volcano Job: equal parts of its task, each with its own constraint."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from superpod.api.pod import Pod
from superpod.api.volcano import Task
from superpod.scheduling.constraint import Constraint

_PARTITION_LABEL = "volcano.sh/partition-id"


@dataclass(frozen=True)
class Partitions:
    """Describes a task's partitions. The default is a task without any."""

    pods: int = 1
    """The number of pods in each. The task's replicas are always a multiple of this."""
    constraint: Constraint = field(default_factory=Constraint)

    def incomplete(self, staying: Iterable[Pod], count: int) -> list[list[Pod]]:
        """List the partitions that `count` more pods complete, each by the pods that it has.

        Those that lack the fewest come first, and so those that have none come last.
        """
        begun = defaultdict[str, list[Pod]](list)
        for pod in staying:
            begun[pod.metadata.labels.get(_PARTITION_LABEL, "")].append(pod)
        short = sorted((pods for pods in begun.values() if len(pods) < self.pods), key=len)
        found: list[list[Pod]] = []
        while count > 0:
            found.append(short.pop() if short else [])
            count -= self.pods - len(found[-1])
        return found


def partitions_of(task: Task) -> Partitions:
    """Read the task's partitions. Raises `ValueError` for those that Volcano would refuse."""
    if (policy := task.partition_policy) is None:
        return Partitions()
    size, total = policy.partition_size, policy.total_partitions
    if size < 1 or size * total != task.replicas:
        raise ValueError(
            f"its {task.replicas} replicas are not {total} partitions of {size}."
            " Correct its partitionPolicy"
        )
    return Partitions(size, Constraint.of(policy.network_topology))

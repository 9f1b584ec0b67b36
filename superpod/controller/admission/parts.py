"""Finds the kinds of partition that a new gang will have, before it has any pods."""

from collections.abc import Iterator
from dataclasses import dataclass

from superpod.api.volcano import Task
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import Gang


@dataclass(frozen=True)
class Part:
    """Describes a task's `partitionPolicy`, or an item of a PodGroup's `subGroupPolicy`."""

    name: str
    path: str
    """The JSON pointer of its `networkTopology`."""
    constraint: Constraint
    task: Task | None = None


def parts_of(gang: Gang) -> Iterator[Part]:
    if gang.job:
        for number, task in enumerate(gang.job.spec.tasks):
            if partitions := task.partition_policy:
                yield Part(
                    f"the partitionPolicy of task {task.name}",
                    f"/spec/tasks/{number}/partitionPolicy/networkTopology",
                    Constraint.of(partitions.network_topology),
                    task,
                )
    else:
        for number, policy in enumerate(gang.sub_group_policies):
            yield Part(
                f"the subGroupPolicy {policy.name or number}",
                f"/spec/subGroupPolicy/{number}/networkTopology",
                Constraint.of(policy.network_topology),
            )

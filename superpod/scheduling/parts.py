"""Lists the kinds of partition that a gang asks for, whether or not it has any pods yet."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import structs

from superpod.api.volcano import SubGroupPolicy, Task
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import Gang


@dataclass(frozen=True)
class Part:
    """Describes a task's `partitionPolicy`, or an item of a PodGroup's `subGroupPolicy`."""

    name: str
    path: str
    """The JSON pointer of its `networkTopology`."""
    constraint: Constraint
    policy: SubGroupPolicy
    task: Task | None = None

    def within(self, gang: Gang) -> Gang:
        """Return the gang as it would be with only these pods, under this constraint."""
        job = gang.job
        if job and self.task:
            job = structs.replace(job, spec=structs.replace(job.spec, tasks=(self.task,)))
        pods = [pod for pod in gang.pods if gang.policy_of(pod) == self.policy]
        # A task whose pods have not been made yet is judged once they are.
        job = job if pods or not gang.live else None
        return replace(gang, constraint=self.constraint, pods=pods, job=job, sub_group_policies=())


def parts_of(gang: Gang) -> Iterator[Part]:
    if gang.job:
        for number, task in enumerate(gang.job.spec.tasks):
            if made := task.sub_group_policy:
                yield Part(
                    f"the partitionPolicy of task {task.name}",
                    f"/spec/tasks/{number}/partitionPolicy/networkTopology",
                    Constraint.of(made.network_topology),
                    next((p for p in gang.sub_group_policies if p.name == task.name), made),
                    task,
                )
    else:
        for number, policy in enumerate(gang.sub_group_policies):
            yield Part(
                f"the subGroupPolicy {policy.name or number}",
                f"/spec/subGroupPolicy/{number}/networkTopology",
                Constraint.of(policy.network_topology),
                policy,
            )

"""A Volcano Job with its policies, which say what Volcano does when one of its pods is evicted."""

from superpod.api.meta import Model
from superpod.api.volcano import Job, JobSpec, Task


class LifecyclePolicy(Model, frozen=True):
    action: str = ""
    event: str = ""
    events: tuple[str, ...] = ()


class TaskWithPolicies(Task, frozen=True):
    policies: tuple[LifecyclePolicy, ...] = ()


class SpecWithPolicies(JobSpec, frozen=True):
    tasks: tuple[TaskWithPolicies, ...] = ()
    policies: tuple[LifecyclePolicy, ...] = ()


class JobWithPolicies(Job, frozen=True):
    spec: SpecWithPolicies = SpecWithPolicies()

    def action_on_eviction(self, task: str) -> str | None:
        """Name the action for an evicted pod of this task, whose own policies come first."""
        own = (policy for t in self.spec.tasks if t.name == task for policy in t.policies)
        policies = (*own, *self.spec.policies)
        return next(
            (p.action for p in policies if {p.event, *p.events} & {"PodEvicted", "*"}), None
        )

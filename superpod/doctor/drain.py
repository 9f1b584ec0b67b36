"""Previews what draining some nodes would do to the gangs that run on them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal, NamedTuple

from superpod.api.job_policies import JobWithPolicies
from superpod.api.pod import Pod
from superpod.doctor.checks import run_checks
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding, in_order
from superpod.doctor.record import Record
from superpod.doctor.room import Attempt, Room
from superpod.output.wording import counted, listing
from superpod.runtime.errors import UsageError
from superpod.scheduling.advice import all_pods
from superpod.scheduling.gang import Gang

Outcome = Literal["continues", "stops", "stranded", "ends", "shrinks", "moves"]
_ENDING_ACTIONS = {"AbortJob", "TerminateJob", "CompleteJob"}
_RESTARTS = {
    "RestartJob": "the whole Job",
    "RestartTask": "their whole task",
    "RestartPartition": "their whole partition",
}
_TASK, _PARTITION = "volcano.sh/task-spec", "volcano.sh/partition-id"


class DrainedGang(Record, frozen=True):
    object: str
    pods: list[str]
    """The pods that the drain evicts."""
    outcome: Outcome
    room_in: str | None
    """Where it can run again. For a stranded gang, that needs the restart that its fix names."""
    size: str | None = None
    """The size at which elastic training recreates it."""


class Resized(NamedTuple):
    """Tells what elastic training would do to a Job."""

    outcome: Outcome
    size: str


Resizes = Callable[[Cluster, Collection[str]], Mapping[str, Resized]]
"""Such a function answers for a drain of those nodes, by the Jobs' uids."""


class Drain(Record, frozen=True):
    nodes: list[str]
    gangs: list[DrainedGang]
    findings: list[Finding]


def preview_drain(
    cluster: Cluster, names: Iterable[str], resizes: Resizes = lambda *_: {}
) -> Drain:
    """Evict the pods of these nodes, and place them again with the oldest gang first."""
    nodes = sorted(set(names))
    if unknown := [name for name in nodes if name not in cluster.nodes.items]:
        raise UsageError(f"--drain: there is no Node named {listing(unknown, ' or ')}")
    cluster.pods.require()
    hit = [gang for gang in cluster.gangs if not gang.nodes.isdisjoint(nodes)]
    hit.sort(key=lambda gang: (gang.metadata.creation_timestamp, gang.subject))
    room = Room(cluster, nodes)
    previews = [_GangPreview(gang, nodes, room) for gang in hit]
    for preview in previews:
        preview.replace_evicted_pods()
    for preview in previews:
        preview.try_a_restart()

    def resize() -> None:
        resized = resizes(cluster, nodes)
        for preview in previews:
            preview.resize(resized)

    findings = run_checks({"elastic training": resize})
    findings += [found for preview in previews if (found := preview.finding())]
    if hit:
        checks = {"NPU health": cluster.require_npus, "the policies of Jobs": cluster.jobs.require}
        findings += run_checks(checks)
    return Drain(nodes, [preview.result() for preview in previews], in_order(findings))


class _GangPreview:
    """Follows one gang through the drain."""

    def __init__(self, gang: Gang, nodes: Collection[str], room: Room) -> None:
        self._gang, self._room = gang, room
        self._evicted = [pod for pod in gang.bound if pod.spec.node_name in nodes]
        actions = {_action(gang, pod) for pod in self._evicted}
        self._ends = not actions.isdisjoint(_ENDING_ACTIONS)
        self._restarts = next((what for a, what in _RESTARTS.items() if a in actions), "")
        leaving = gang.bound if self._ends else _leaving(gang, self._evicted)
        self._parts = gang.sub_groups_on(nodes)
        room.capacity.release(leaving)
        self._after = gang.unbound(leaving)
        self._attempt: Attempt | None = None
        self._room_in: str | None = None
        self._to_restart: list[str] = []
        """The sub-groups whose restart lets a stranded gang run. If empty, it takes all pods."""
        self._outcome: Outcome = "ends"
        self._size: str | None = None

    def replace_evicted_pods(self) -> None:
        if self._ends:
            return
        attempt = self._attempt = self._room.place(self._after)
        whole = self._after.has_enough_sub_groups(lambda part: not part.missing)
        if not self._after.missing and whole and self._after.bound:
            self._outcome = "continues"
        elif attempt and attempt.pods >= max(1, self._after.missing):
            self._outcome, self._room_in = "stops", attempt.group
        else:
            self._outcome = "stranded"

    def try_a_restart(self) -> None:
        """See whether a stranded gang could run if more pods left their nodes.

        Those of the sub-groups that the drain touches are tried first, and then all.
        """
        if self._outcome != "stranded":
            return
        in_parts = [pod for part in self._tied_parts() for pod in part.bound]
        for staying in filter(None, (in_parts, self._after.bound)):
            again = self._after.unbound(staying)
            self._room.capacity.release(staying)
            if (attempt := self._room.place(again)) and attempt.pods >= max(1, again.missing):
                self._room_in = attempt.group
                self._to_restart = self._parts if again.bound else []
                return
            self._room.capacity.hold(staying)

    def _tied_parts(self) -> list[Gang]:
        """Return the hard sub-groups that lose some pods and keep others."""
        parts = (part for part in self._after.sub_groups if part.sub_group in self._parts)
        return [part for part in parts if part.constraint.hard and part.bound]

    def resize(self, resized: Mapping[str, Resized]) -> None:
        """Take in what elastic training does. A Job that has room anyway needs no move."""
        change = resized.get(self._gang.job_uid)
        if change and (self._outcome, change.outcome) != ("stops", "moves") and not self._ends:
            self._outcome, self._size = change
            self._room_in = None

    def result(self) -> DrainedGang:
        pods = sorted(pod.metadata.name for pod in self._evicted)
        return DrainedGang(self._gang.subject, pods, self._outcome, self._room_in, self._size)

    def finding(self) -> Finding | None:
        subject, evicts = self._gang.subject, f"the drain evicts {listing(self.result().pods)}"
        evicts += f", which restarts {self._restarts}" if self._restarts and not self._ends else ""
        save = "let it end first, or have it save a checkpoint"
        if self._outcome == "continues":
            return None
        if self._outcome == "ends":
            return finding("gang-will-stop", subject, f"{evicts}, and its policy ends it", save)
        if self._size:
            until = " until the node is back" if self._outcome == "shrinks" else " on other nodes"
            message = f"{evicts}; elastic training then runs the Job as {self._size}{until}"
            return finding("gang-will-stop", subject, message, save)
        if self._outcome == "stops":
            message = f"{evicts}; {self._room_in} has healthy room for it to run again"
            return finding("gang-will-stop", subject, message, save)
        needs = f"it then needs healthy room for {counted(max(1, self._after.missing), 'pod')}"
        if self._attempt is None:
            has = "its constraint allows no other node"
        elif tied := [part.sub_group for part in self._tied_parts()]:
            has = f"there is too little where the other pods of {listing(tied)} stay"
        elif self._after.bound:
            has = f"{self._attempt.group}, where its other pods stay, has {self._attempt.pods}"
        else:
            has = f"the most is {self._attempt.pods}, in {self._attempt.group}"
        fix = "let it end first, or make room for it; or else it waits until the node is back"
        if self._room_in:
            pods = all_pods(self._to_restart)
            fix = f"after the drain, restart {pods}: {self._room_in} has room for them"
        return finding("gang-will-strand", subject, f"{evicts}; {needs}, and {has}", fix)


def _action(gang: Gang, pod: Pod) -> str | None:
    task = pod.metadata.labels.get(_TASK, "")
    return gang.job.action_on_eviction(task) if isinstance(gang.job, JobWithPolicies) else None


def _leaving(gang: Gang, evicted: list[Pod]) -> list[Pod]:
    """Return the evicted pods, and those that the Job's policies restart along with them."""
    scopes = {"RestartJob": (), "RestartTask": (_TASK,), "RestartPartition": (_TASK, _PARTITION)}
    restarted = {
        tuple((key, pod.metadata.labels.get(key)) for key in keys)
        for pod in evicted
        if (keys := scopes.get(_action(gang, pod) or "")) is not None
    }
    names = {pod.metadata.name for pod in evicted}
    return [
        pod
        for pod in gang.bound
        if pod.metadata.name in names
        or any(all(pod.metadata.labels.get(k) == v for k, v in scope) for scope in restarted)
    ]

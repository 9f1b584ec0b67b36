"""This module finds the pods that a gang lacks.

Without them the remaining ranks are renumbered, so they may not be those that the job's processes
use.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from superpod.api.ascend import REPLICA_INDEX_LABEL
from superpod.api.meta import WorkloadMeta
from superpod.api.pod import Pod
from superpod.api.volcano import Task
from superpod.output.wording import listing
from superpod.rankgraph.live.pod_ranks import has_npus, parse_number, rank_index, task_of

_TASK_INDEX = "volcano.sh/task-index"


def why_left_out(pod: Pod) -> str | None:
    """Say why a pod is left out of the graph, or return None if it is in."""
    if pod.ended:
        return "has failed" if pod.status.phase == "Failed" else "has finished"
    if pod.metadata.deletion_timestamp:
        return "is terminating"
    return None if pod.spec.node_name else "has no node"


def left_out_pods(pods: Sequence[Pod]) -> list[str]:
    """Return one phrase that names the pods which are left out, or an empty list."""
    found = sorted(f"pod {pod.metadata.name} {why}" for pod in pods if (why := why_left_out(pod)))
    return [listing(found)] if found else []


def missing_ranks(
    pods: Sequence[Pod], tasks: Sequence[Task], resources: Collection[str]
) -> list[str]:
    """Describe the absent pods that would have ranks, and the indices that no pod has.

    `pods` are all of the gang's, in any state.
    """
    templates = {task.name: Pod(WorkloadMeta(task.name), task.template.spec) for task in tasks}
    ranked = [pod for pod in pods if has_npus(pod, resources)]
    with_ranks = {task_of(pod) for pod in ranked}
    with_ranks |= {name for name, pod in templates.items() if has_npus(pod, resources)}
    if not with_ranks:
        ranked, with_ranks = list(pods), {*map(task_of, pods), *templates}
    # An AscendJob's leader without NPUs has the same hccl/rankIndex as its first worker.
    present = [pod for pod in pods if not why_left_out(pod) and task_of(pod) in with_ranks]
    taken = {_position(pod) for pod in present} - {None}
    causes = left_out_pods([pod for pod in ranked if _position(pod) not in taken])

    causes += _doubled(present)
    causes += _missing_indices("hccl/rankIndex", [(rank_index(pod), pod) for pod in pods])
    replicas = {task.name: task.replicas for task in tasks}
    for name in sorted(filter(None, with_ranks)):
        indexed = [(_task_index(pod), pod) for pod in pods if task_of(pod) == name]
        # If a pod tells no index, it could have any of those that seem to be missing.
        if all(index is not None for index, _ in indexed):
            causes += _missing_indices(f"task {name}'s index", indexed, replicas.get(name, 0))
    return causes


def _doubled(pods: Sequence[Pod]) -> Iterator[str]:
    """Describe the pods of an AscendJob that run beside the pod which they are to replace."""
    first: dict[tuple[str | None, str], str] = {}
    for pod in sorted(pods, key=lambda pod: pod.metadata.name):
        name, index = pod.metadata.name, pod.metadata.labels.get(REPLICA_INDEX_LABEL)
        if index and (other := first.setdefault((task_of(pod), index), name)) != name:
            yield f"pods {other} and {name} have the same index"


def _task_index(pod: Pod) -> int | None:
    """Return a pod's index in its task, from its metadata or from its name, JOB-TASK-INDEX."""
    meta = pod.metadata
    named = re.search(rf"-{re.escape(task_of(pod) or '')}-([0-9]+)$", meta.name)
    stated = meta.annotations.get(_TASK_INDEX) or meta.labels.get(_TASK_INDEX)
    return parse_number(stated or meta.labels.get(REPLICA_INDEX_LABEL) or (named and named[1]))


def _position(pod: Pod) -> int | tuple[str | None, int] | None:
    """Return a pod's position in its gang, which its replacement will have too."""
    if (index := rank_index(pod)) is not None:
        return index
    return None if (index := _task_index(pod)) is None else (task_of(pod), index)


def _missing_indices(
    what: str, indexed: list[tuple[int | None, Pod]], count: int = 0
) -> Iterator[str]:
    """Describe the indices that no pod has. They should run from 0 to at least `count` - 1."""
    names = {
        index: pod.metadata.name
        for index, pod in sorted(indexed, key=lambda pair: not why_left_out(pair[1]))
        if index is not None
    }
    holes, first = [], 0
    for end in [*sorted(names), count]:
        if end > first:
            span = f"{first}-{end - 1}" if end - 1 > first else str(first)
            sides = (("after", first - 1), ("before", end))
            near = " and ".join(f"{word} {names[n]}" for word, n in sides if n in names)
            holes.append(f"{span} ({near})" if near else span)
        first = end + 1
    if holes:
        yield f"no pod has {what} {listing(holes)}"

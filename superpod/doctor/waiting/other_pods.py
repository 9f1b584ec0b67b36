"""Chooses and names the pods whose end would make room for a gang."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

from superpod.api.pod import Pod
from superpod.scheduling.fit import Trial
from superpod.scheduling.requests import Amounts, footprint_of

_PODS_NAMED = 64


def in_the_way(trial: Trial, workloads: Mapping[str, list[Pod]]) -> list[Pod]:
    """Choose few pods whose end makes the room that the trial has counted on."""
    own, chosen = {pod.metadata.key for pod in trial.demand.bound}, []
    for node, shapes in trial.taken.items():
        free, wanted = (
            trial.left_on(node, trial.offers[0]),
            {n for s in shapes for n in s.footprint},
        )
        lack = +Amounts({name: -free[name] for name in wanted})
        # A node has one of each host port, which `free` does not count.
        lack -= Amounts({name: 1000 for shape in shapes for name in shape.ports})
        others = [p for p in workloads.get(node, ()) if p.metadata.key not in own] if lack else []
        while lack and others:
            pod = max(others, key=partial(_relief, lack))
            others.remove(pod)
            chosen.append(pod)
            lack -= footprint_of(pod)
    return chosen


def _relief(lack: Amounts, pod: Pod) -> tuple[float, bool]:
    """Rank a pod by how much of what is lacking it holds, and then by whether it is ending."""
    held = footprint_of(pod)
    share = sum(min(1, held[name] / amount) for name, amount in lack.items())
    return share, bool(pod.metadata.deletion_timestamp)


def named(pods: list[Pod]) -> str:
    """Name each pod. Of many, name the gangs that they belong to."""
    if len(pods) <= _PODS_NAMED:
        return ", ".join(sorted(pod.metadata.key for pod in pods))
    owners = Counter(pod.group or pod.metadata.key for pod in pods)
    largest = owners.most_common(_PODS_NAMED)
    rest = len(pods) - sum(count for _, count in largest)
    names = ", ".join(f"{count} of {name}" if count > 1 else name for name, count in largest)
    return names + f" and {rest} more" * bool(rest)

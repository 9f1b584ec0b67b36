"""Says what MindCluster's reports mean for a Job's pods, without the elastic controller's code."""

from collections.abc import Callable

from simulator.cluster.apiserver.collection import Json
from simulator.hardware.fabric import Report, Server

UsableChips = Callable[[Server, int], set[int]]
"""Such a function gives the chips of a server that a Job with this many replicas can use."""


def reported(server: Server, level: Report) -> set[int]:
    """Return the chips that have this level, or all if the node or its switch has it."""
    parts = {part for part, found in server.reports.items() if found == level}
    chips = set(range(len(server.npus)))
    return chips & parts if parts <= chips else chips


def where_pods_stay(job: Json, usable: UsableChips) -> UsableChips:
    """Leave out what is sub-healthy, if the Job asks for that."""
    if not _minds_sub_health(job):
        return usable
    return lambda server, replicas: usable(server, replicas) - reported(server, "SubHealthy")


def where_pods_go(job: Json, usable: UsableChips) -> UsableChips:
    """Leave out what is pre-separated, and if the Job asks, each node with a sub-healthy part."""
    minds = _minds_sub_health(job)

    def chips(server: Server, replicas: int) -> set[int]:
        if minds and reported(server, "SubHealthy"):
            return set()
        return usable(server, replicas) - reported(server, "PreSeparate")

    return chips


def _minds_sub_health(job: Json) -> bool:
    return bool(job["metadata"].get("labels", {}).get("subHealthyStrategy", "ignore") != "ignore")

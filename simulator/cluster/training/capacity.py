"""Where pods can really run, judged from the hardware."""

from collections import defaultdict

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import members_of
from simulator.cluster.training.jobs import chips_of, node_of, owner_of, size_of
from simulator.hardware.fabric import Fabric, Server

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
Placement = tuple[str, list[int]]
"""A node, and the chips on it."""


def healthy_chips(server: Server, replicas: int) -> set[int]:
    harmless = (None,) if replicas > 1 else (None, "network")
    return {chip for chip, npu in enumerate(server.npus) if npu.fault in harmless}


def is_up(fabric: Fabric, server: Server) -> bool:
    """It has a Node and power, and a link to some peer if any has power."""
    peers = [s for s in fabric.members(server.domain) if s is not server and s.powered]
    linked = not (server.domain.meshed and peers) or bool(fabric.linked(server.name))
    return server.registered and server.powered and linked


def group_of(cluster: InMemoryCluster, job: Json) -> dict[str, str]:
    """The nodes that the Job may use, each with the group that it must stay within."""
    if "networkTopology" not in job["spec"]:
        return dict.fromkeys(cluster.fabric.servers, "")
    superpods = cluster.storage.objects("superpods")
    return {node: name for name, superpod in superpods.items() for node in members_of(superpod)}


def placements(
    cluster: InMemoryCluster,
    job: Json,
    size: tuple[int, int] | None = None,
    *,
    without: Json | None = None,
) -> dict[str, list[Placement]]:
    """Room for its pods, by group. What the pods of the Job `without` hold counts as free."""
    replicas, npus = size or size_of(job)
    taken = defaultdict[str, set[int]](set)
    for pod in cluster.storage.objects("pods").values():
        freed = without and owner_of(pod) == without["metadata"]["uid"]
        if not freed and pod["status"]["phase"] not in ("Succeeded", "Failed"):
            taken[node_of(pod)] |= chips_of(pod)
    found = defaultdict[str, list[Placement]](list)
    barred = set() if without is job else _barred(job)
    for name, group in sorted(group_of(cluster, job).items()):
        server = cluster.fabric.servers.get(name)
        if server and server.npus and name not in barred and is_up(cluster.fabric, server):
            free = sorted(healthy_chips(server, replicas) - taken[name])
            found[group] += [(name, free[n * npus :][:npus]) for n in range(len(free) // npus)]
    return found


def _barred(job: Json) -> set[str]:
    """Of node affinity, only the exclusion of nodes by name is modelled."""
    affinity = job["spec"]["tasks"][0]["template"]["spec"].get("affinity", {})
    required = affinity.get("nodeAffinity", {}).get(_REQUIRED, {})
    terms = required.get("nodeSelectorTerms", ())
    rules = (rule for term in terms for rule in term.get("matchFields", ()))
    return {name for rule in rules if rule["operator"] == "NotIn" for name in rule["values"]}

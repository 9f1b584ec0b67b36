"""This module reads a running Volcano Job or PodGroup from the cluster, and builds its graph."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

import msgspec

from superpod.api import resources as kinds
from superpod.api.resources import Resource, T
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.output.wording import natural
from superpod.rankgraph.live.from_membership import graph_from_membership
from superpod.rankgraph.live.missing_ranks import left_out_pods, missing_ranks, why_left_out
from superpod.rankgraph.live.pod_ranks import ranks_of
from superpod.rankgraph.model.addresses import canonical_address
from superpod.rankgraph.model.graph import GraphWithNotes
from superpod.rankgraph.model.server_builder import grouped
from superpod.rankgraph.model.values import Rank, RankGraphError
from superpod.scheduling.gang import Gang
from superpod.topology.membership.model import Inputs, Membership
from superpod.topology.tiers.tree import TierTree

# Up to this many nodes, a read for each is cheaper than a list of a large cluster.
_FEW_NODES = 32


class NotRunningError(Exception):
    """The gang exists, but has no ranks yet, or none any more."""


async def job_graph(
    api: Api, key: str, npu_resources: Collection[str], stale_after: float
) -> GraphWithNotes:
    """Build the graph of the gang NAMESPACE/NAME.

    It raises `ApiError`, `NotRunningError` and `RankGraphError`.
    """
    gang = await _gang(api, key)
    pods, tasks = gang.pods, gang.job.spec.tasks if gang.job else ()
    present = [pod for pod in pods if not why_left_out(pod)]
    ranks, more = ranks_of(present, [task.name for task in tasks], npu_resources)
    if missing := missing_ranks(pods, tasks, npu_resources):
        notes = [f"Ranks are renumbered and may differ from the job's own: {'; '.join(missing)}."]
    else:
        notes = [f"Left out, which changes no rank: {cause}." for cause in left_out_pods(pods)]
    names = sorted({rank.server_id or "" for rank in ranks})
    superpods = (await _list_all(api, kinds.SUPERPODS)).values()
    # The other members are read too, since a node's SuperPod and links follow from their reports.
    members = [s.node_names for s in superpods if not set(names).isdisjoint(s.node_names)]
    wanted = sorted(set(names).union(*members))
    nodes = await _get_named(api, kinds.NODES, wanted)
    reports = await _get_named(api, kinds.MATRIXMETRICS, wanted)
    membership = Membership.of(Inputs(nodes, reports, {}), superpods, (), api.now(), stale_after)
    ranks = [_with_node_details(rank, membership) for rank in ranks]
    result = graph_from_membership(ranks, membership, TierTree.of(superpods))
    notes += [*more, *result.notes]
    return GraphWithNotes(result.graph, notes, missing, _partitions(gang, ranks))


def _partitions(gang: Gang, ranks: list[Rank]) -> dict[str, list[int]]:
    part_of = {pod.metadata.name: part.sub_group for part in gang.sub_groups for pod in part.pods}
    found = grouped(ranks, lambda rank: part_of.get(rank.pod or ""))
    return {name: found[name] for name in sorted(found, key=natural) if name}


def _with_node_details(rank: Rank, membership: Membership) -> Rank:
    server = membership.directory.servers.get(node := rank.server_id or "")
    address = canonical_address(server.ip or "", "IPV4") if server else None
    return msgspec.structs.replace(rank, super_pod_id=membership.id_of(node), host_ip=address)


async def _gang(api: Api, key: str) -> Gang:
    """Read the gang, with its pods in every state."""
    namespace, _, name = key.partition("/")
    jobs = replace(kinds.JOBS, namespace=namespace)
    job = await api.get(jobs, name)
    group = None if job else await api.get(replace(kinds.PODGROUPS, namespace=namespace), name)
    if job is None and group is None:
        raise RankGraphError(f"there is no Volcano Job or PodGroup {key}")
    pods = list((await api.list(replace(kinds.PODS, namespace=namespace))).items.values())
    if job:
        # By UID, because the pods of an earlier Job of this name may still be there.
        own = [
            p for p in pods if any(o.uid == job.metadata.uid for o in p.metadata.owner_references)
        ]
        gang, phase = Gang.of_job(job, own), job.status.state.phase
    elif group:
        own, phase = [pod for pod in pods if pod.group == key], group.status.phase
        # A Job's gang has the same ranks under either name.
        for owner in group.metadata.owner_references:
            parent = await api.get(jobs, owner.name) if owner.kind == "Job" else None
            job = parent if parent and parent.metadata.uid == owner.uid else job
        gang = Gang.of_podgroup(group, own, job)
    if len(gang.bound) < (least := max(gang.size, 1)):
        raise NotRunningError(
            f"{gang.kind} {key} is not running: it needs {least} pods on nodes, and has"
            f" {len(gang.bound)}{f' (phase {phase})' if phase else ''}"
            + "".join(f"; {cause}" for cause in left_out_pods(own))
        )
    return gang


async def _get_named(api: Api, resource: Resource[T], names: list[str]) -> dict[str, T]:
    if len(names) > _FEW_NODES:
        return await _list_all(api, resource)
    found = await asyncio.gather(*(api.get(resource, name) for name in names))
    return {name: obj for name, obj in zip(names, found, strict=True) if obj}


async def _list_all(api: Api, resource: Resource[T]) -> dict[str, T]:
    """List a resource. One whose CRD is not installed has no objects."""
    try:
        return (await api.list(resource)).items
    except ApiError as error:
        if error.status == 404:
            return {}
        raise

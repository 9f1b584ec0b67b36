"""This module reads a running gang and its nodes from the cluster, and builds its graph."""

import asyncio
from collections.abc import Collection

import msgspec

from superpod.api import resources as kinds
from superpod.api.resources import Resource, T
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.output.wording import natural
from superpod.rankgraph.formats.loader import load
from superpod.rankgraph.live.from_membership import graph_from_membership
from superpod.rankgraph.live.levels import GangLevels
from superpod.rankgraph.live.missing_ranks import left_out_pods, missing_ranks, why_left_out
from superpod.rankgraph.live.pod_ranks import ranks_of
from superpod.rankgraph.live.running_gang import running_gang
from superpod.rankgraph.model.addresses import canonical_address
from superpod.rankgraph.model.graph import GraphWithNotes
from superpod.rankgraph.model.server_builder import Protocols, grouped
from superpod.rankgraph.model.values import Protocol, Rank
from superpod.scheduling.gang import Gang
from superpod.topology.membership.model import Inputs, Membership
from superpod.topology.tiers.tree import TierTree

# Up to this many nodes, a read for each is cheaper than a list of a large cluster.
_FEW_NODES = 32


async def job_graph(
    api: Api, key: str, npu_resources: Collection[str], stale_after: float, topo: str | None = None
) -> GraphWithNotes:
    """Build the graph of the gang NAMESPACE/NAME. `topo` is the topo file of its A5 NPUs.

    It raises `ApiError`, `NotRunningError` and `RankGraphError`.
    """
    gang, tasks, labels, notes = await running_gang(api, key)
    pods = gang.pods
    present = [pod for pod in pods if not why_left_out(pod)]
    ranks, more = ranks_of(present, [task.name for task in tasks], npu_resources)
    if missing := missing_ranks(pods, tasks, npu_resources):
        notes += [f"Ranks are renumbered and may differ from the job's own: {'; '.join(missing)}."]
    else:
        notes += [f"Left out, which changes no rank: {cause}." for cause in left_out_pods(pods)]
    levels = GangLevels.of(ranks, present, labels)
    if levels and topo:
        result = GraphWithNotes(load(levels.table(), topo))
    elif levels:
        protocols = Protocols(Protocol.UB_CTP, levels.protocol)
        result = await _graph_of_nodes(api, levels.described(), stale_after, protocols)
        result.notes.append("These are A5 NPUs: --topo gives HCCL's own layers, ports and planes.")
    else:
        result = await _graph_of_nodes(api, ranks, stale_after, Protocols())
        result.notes += ["The topo file was not read, as only A5 NPUs have one."] * bool(topo)
    notes += [*more, *result.notes]
    table = levels.table if levels else None
    return GraphWithNotes(result.graph, notes, missing, _partitions(gang, ranks), table)


async def _graph_of_nodes(
    api: Api, ranks: list[Rank], stale_after: float, protocols: Protocols
) -> GraphWithNotes:
    names = sorted({rank.server_id or "" for rank in ranks})
    superpods = (await _list_all(api, kinds.SUPERPODS)).values()
    # The other members are read too, since a node's SuperPod and links follow from their reports.
    members = [s.node_names for s in superpods if not set(names).isdisjoint(s.node_names)]
    wanted = sorted(set(names).union(*members))
    nodes = await _get_named(api, kinds.NODES, wanted)
    reports = await _get_named(api, kinds.MATRIXMETRICS, wanted)
    membership = Membership.of(Inputs(nodes, reports, {}), superpods, (), api.now(), stale_after)
    ranks = [_with_node_details(rank, membership) for rank in ranks]
    return graph_from_membership(ranks, membership, TierTree.of(superpods), protocols)


def _partitions(gang: Gang, ranks: list[Rank]) -> dict[str, list[int]]:
    part_of = {pod.metadata.name: part.sub_group for part in gang.sub_groups for pod in part.pods}
    found = grouped(ranks, lambda rank: part_of.get(rank.pod or ""))
    return {name: found[name] for name in sorted(found, key=natural) if name}


def _with_node_details(rank: Rank, membership: Membership) -> Rank:
    server = membership.directory.servers.get(node := rank.server_id or "")
    address = canonical_address(server.ip or "", "IPV4") if server else None
    return msgspec.structs.replace(rank, super_pod_id=membership.id_of(node), host_ip=address)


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

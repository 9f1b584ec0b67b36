"""This module writes a graph as a rank table 1.2."""

import itertools
from collections.abc import Iterable
from typing import Any

from superpod.rankgraph.formats.loader import validate
from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.model.server_builder import grouped, network_layer
from superpod.rankgraph.model.values import RankGraphError

_DEVICE_KEYS = (
    "device_id",
    "super_device_id",
    "device_ip",
    "device_port",
    "backup_device_ip",
    "backup_device_port",
    "host_port",
)


def rank_table(graph: RankGraph) -> tuple[dict[str, Any], list[str]]:
    """Return the table, and notes on what it cannot hold.

    A table that `validate` would refuse raises `RankGraphError` instead.
    """
    if graph._dialect != "servers":
        raise RankGraphError(
            "a rank table 1.2 cannot describe this graph's ports and planes; it is written from"
            " a job, a scenario or a table 1.x"
        )
    servers = grouped(graph.ranks, lambda rank: rank.server_id)
    _refuse_interleaving(graph, servers)
    superpods = {
        name: list(dict.fromkeys(graph.ranks[rank].server_id or "" for rank in ranks))
        for name, ranks in _superpod_ranks(graph).items()
    }
    order = [server for names in superpods.values() for server in names] or list(servers)
    table: dict[str, Any] = {
        "status": "completed",
        "version": "1.2",
        "server_count": str(len(servers)),
        "server_list": [_server(graph, name, servers[name]) for name in order],
    }
    if superpods:
        table["super_pod_list"] = [
            {"super_pod_id": superpod, "server_list": [{"server_id": name} for name in names]}
            for superpod, names in superpods.items()
        ]
    findings = validate(table)
    if findings and findings[0].severity == "error":
        cause = f"{findings[0].path}: {findings[0].message}"
        if "is missing" in cause:
            cause += "; ids and addresses come from the pods' ascend-910-configuration annotation"
        raise RankGraphError(f"no valid rank table can be written: {cause}")
    notes = [f"{finding.path} {finding.message}." for finding in findings]
    if graph.cut_links:
        notes.append("A rank table cannot say that a link is cut.")
    if graph.layers()[-1] > 2:
        notes.append("A rank table 1.2 cannot hold the tiers above the SuperPods.")
    return table, notes


def _refuse_interleaving(graph: RankGraph, servers: dict[str, list[int]]) -> None:
    def owner(rank: int) -> str:
        pod = graph.ranks[rank].pod
        return f"rank {rank} (pod {pod})" if pod else f"rank {rank}"

    for name, ranks in servers.items():
        for one, other in itertools.pairwise(ranks):
            if other != one + 1:
                raise RankGraphError(
                    "no valid rank table can be written: a node's ranks must be consecutive, but"
                    f" node {name} has {owner(one)} and {owner(other)}, while {owner(one + 1)} is"
                    f" on node {graph.ranks[one + 1].server_id}"
                )


def _superpod_ranks(graph: RankGraph) -> dict[str, Iterable[int]]:
    if all(rank.super_pod_id is None for rank in graph.ranks):
        return {}
    if 1 in graph.layers() and network_layer(graph) != 1:
        return {instance.name: instance.ranks for instance in graph.instances(1)}
    return dict(grouped(graph.ranks, lambda rank: rank.super_pod_id))


def _server(graph: RankGraph, name: str, ranks: list[int]) -> dict[str, Any]:
    def known(rank: int, *keys: str) -> dict[str, str]:
        values = {key: getattr(graph.ranks[rank], key) for key in keys}
        return {key: str(value) for key, value in values.items() if value is not None}

    devices = [{**known(rank, *_DEVICE_KEYS), "rank_id": str(rank)} for rank in ranks]
    return {"server_id": name, **known(ranks[0], "host_ip", "hardware_type"), "device": devices}

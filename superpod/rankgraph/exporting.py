"""Writing a graph as a picture, as GraphML or as a rank table 1.2."""

import errno
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from superpod.output.text import printable_json
from superpod.rankgraph.elements import graphml
from superpod.rankgraph.graph import RankGraph
from superpod.rankgraph.model import RankGraphError
from superpod.rankgraph.picture import svg
from superpod.rankgraph.reading import validate
from superpod.rankgraph.servers import grouped, network_layer

_SUFFIXES = {".svg": "svg", ".graphml": "graphml", ".json": "rank-table"}
_DEVICE_KEYS = (
    "device_id",
    "super_device_id",
    "device_ip",
    "device_port",
    "backup_device_ip",
    "backup_device_port",
    "host_port",
)
_STORAGE_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EPIPE)


class WriteError(RankGraphError):
    """The graph and the path are right, but the storage failed."""


def format_of(path: str | os.PathLike[str], format: str | None) -> str | None:
    return format or _SUFFIXES.get(Path(path).suffix.lower())


def export(graph: RankGraph, path: str | os.PathLike[str], format: str | None = None) -> list[str]:
    """Write the whole file or nothing. Returns what the format could not hold."""
    target = Path(path)
    if not (format := format_of(target, format)):
        raise RankGraphError(f"end {target} in {', '.join(_SUFFIXES)}, or give --format")
    pieces, notes = render(graph, format)
    try:
        _write(target, pieces)
    except OSError as error:
        kind = WriteError if error.errno in _STORAGE_FAILURES else RankGraphError
        raise kind(f"cannot write {target}: {error.strerror}") from None
    return notes


def render(graph: RankGraph, format: str) -> tuple[Iterable[str], list[str]]:
    if format == "svg":
        return svg(graph), []
    if format == "graphml":
        return graphml(graph), []
    if format == "rank-table":
        table, notes = rank_table(graph)
        return [printable_json(json.dumps(table, indent=2, ensure_ascii=False)), "\n"], notes
    raise RankGraphError(f"the formats are {', '.join(_SUFFIXES.values())}, not {format!r}")


def rank_table(graph: RankGraph) -> tuple[dict[str, Any], list[str]]:
    """Only a table that `validate` accepts."""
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


def _write(path: Path, pieces: Iterable[str]) -> None:
    if path.exists() and not path.is_file():
        # A pipe or a device cannot be replaced, and a folder fails here.
        with path.open("w", encoding="utf-8") as file:
            file.writelines(pieces)
        return
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

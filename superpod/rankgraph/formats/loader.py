"""This module reads a rank table of any version, and returns its findings and its graph."""

import contextlib
import gc
from collections.abc import Iterator
from dataclasses import dataclass, field

import networkx as nx

from superpod.rankgraph.formats.fields import Fields
from superpod.rankgraph.formats.findings import Finding, Findings, TooManyErrors, quote_value
from superpod.rankgraph.formats.json_file import Source, open_document
from superpod.rankgraph.formats.table_v1 import read_v1
from superpod.rankgraph.formats.table_v2 import read_v2
from superpod.rankgraph.formats.table_v2_builder import TableV2Builder, check_peers
from superpod.rankgraph.formats.topo_file import Topo, read_topo
from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.model.layer import Hub
from superpod.rankgraph.model.server_builder import table_v1_graph
from superpod.rankgraph.model.values import RankGraphError

_VERSIONS = ("1.0", "1.2", "2.0")
_OTHER_LAYOUTS = {
    "group_list": "the old layout with group_list",
    "server_group_list": "MindCluster's global layout with server_group_list",
    "prefill_device_list": "vLLM's layout with prefill_device_list, which has no rank ids",
    "decode_device_list": "vLLM's layout with decode_device_list, which has no rank ids",
}
_NEEDS_TOPO = "a rank table 2.0 needs its topo file, from /usr/local/Ascend/driver/topo/"


@dataclass
class LoadResult:
    findings: Findings = field(default_factory=Findings)
    name: str = ""
    version: str | None = None
    graph: RankGraph | None = None
    """This is None after an error, and for a table 2.0 without its topo file."""


def load(rank_table: Source, topo: Source | None = None) -> RankGraph:
    """Return the graph of a rank table, or raise `RankGraphError` with the first broken rule."""
    result = read(rank_table, topo)
    if errors := result.findings.errors:
        more = f" (and {len(errors) - 1} more, which `validate` lists)" if errors[1:] else ""
        raise RankGraphError(f"{errors[0].file}: {errors[0].path}: {errors[0].message}{more}")
    if result.graph is None:
        raise RankGraphError(f"{result.name}: {_NEEDS_TOPO}; give it with --topo")
    return result.graph


def validate(rank_table: Source | None, topo: Source | None = None) -> list[Finding]:
    """Return all findings, errors first.

    A file that cannot be checked at all raises `RankGraphError`.
    """
    return read(rank_table, topo, thorough=True).findings.all()


def read(rank_table: Source | None, topo: Source | None, *, thorough: bool = False) -> LoadResult:
    """Check the files and build their graph. `thorough` also looks for unreachable ranks."""
    result = LoadResult()
    with contextlib.suppress(TooManyErrors), _collector_paused():
        if rank_table is not None:
            root = open_document(rank_table, "rank table", result.findings)
            result.name = root.file
            _read_table(root, topo, result)
            if thorough and result.graph:
                _check_connected(root, result.graph)
        elif topo is not None:
            _read_topo(topo, result.findings)
        else:
            raise RankGraphError("give a rank table, a topo file or both")
    return result


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector.

    A large table makes millions of objects and no garbage, and each collection would visit them
    all.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _read_table(root: Fields, topo_file: Source | None, result: LoadResult) -> None:
    errors = result.findings.errors
    if root.value.get("status") == "initializing":
        cause = "the table is still initializing: its controller has not filled it in yet"
        root.error("status", cause)
        return
    result.version = _table_version(root)
    if result.version != "2.0":
        root.quoted = True
        ranks = read_v1(root, result.version)
        if topo_file is not None:
            root.warn("version", "only a rank table 2.0 has a topo file, so that was not read")
        result.graph = None if errors else table_v1_graph(ranks)
        return
    entries = read_v2(root)
    if topo_file is None:
        root.warn("", f"its links were not checked: {_NEEDS_TOPO}")
        return
    before = len(errors)
    topo = _read_topo(topo_file, result.findings)
    if len(errors) == before:
        check_peers(entries, topo)
    if not errors:
        graph = TableV2Builder(entries, topo).build()
        result.graph = None if errors else graph


def _table_version(root: Fields) -> str:
    if not (root.has("server_list") or root.has("rank_list")):
        for key, layout in _OTHER_LAYOUTS.items():
            if key in root.value:
                raise RankGraphError(
                    f"{root.file}: unsupported layout: {layout}; tables 1.0 and 1.2 with"
                    " server_list, and 2.0 with rank_list, can be read"
                )
        if "peer_list" in root.value:
            raise RankGraphError(f"{root.file}: this is a topo file, not a rank table")
        if not root.has("version"):
            cause = "not a rank table: it has no version, server_list or rank_list"
            raise RankGraphError(f"{root.file}: {cause}")
    likely = "2.0" if root.has("rank_list") else "1.2" if root.has("super_pod_list") else "1.0"
    return _version(root, _VERSIONS) or likely


def _version(root: Fields, known: tuple[str, ...]) -> str | None:
    if not root.has("version"):
        root.error("version", "is missing")
        return None
    version = given = root.value["version"]
    if type(given) in (int, float) and abs(given) < 100:
        root.warn("version", "HCCL's format has this as a string, in quotes")
        version = str(float(given))
    if version not in known:
        cause = f"unsupported version {quote_value(given)}; these can be read: {', '.join(known)}"
        raise RankGraphError(f"{root.file}: $.version: {cause}")
    return str(version)


def _read_topo(source: Source, findings: Findings) -> Topo:
    root = open_document(source, "topo file", findings)
    if root.has("rank_list") or root.has("server_list"):
        raise RankGraphError(f"{root.file}: this is a rank table, not a topo file")
    _version(root, ("2.0",))
    return read_topo(root)


def _check_connected(root: Fields, graph: RankGraph) -> None:
    """Warn of ranks that no chain of links joins.

    No rule forbids them, but no collective operation over them can finish.
    """
    joined: nx.Graph[int | Hub] = nx.Graph()
    for layer in graph._layers.values():
        # A star joins the same nodes as the component's own edges, which may be millions.
        for component in nx.connected_components(layer.graph):
            nx.add_star(joined, component)
    reached = nx.node_connected_component(joined, 0)
    if apart := [rank for rank in range(len(graph.ranks)) if rank not in reached]:
        root.warn(
            "rank_list",
            f"no chain of links leads from rank 0 to {len(apart)} of the ranks, such as {apart[0]}",
        )

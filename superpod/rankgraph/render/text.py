"""This module presents the results of the commands as tables and sentences."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from superpod.output.tables import paragraph, table
from superpod.output.text import one_line
from superpod.output.wording import listing
from superpod.rankgraph.formats.loader import LoadResult
from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.model.values import Endpoint, Link
from superpod.rankgraph.render.results import Crossings, Overview, RankLayers
from superpod.rankgraph.ring.order import Ring

_MOST_ROWS = 32


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def number_ranges(numbers: Iterable[int], separator: str = ",") -> str:
    """Write numbers in the order given, with runs shortened, as in `0-3,8`."""
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    parts = ([number for _, number in run] for _, run in runs)
    return separator.join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in parts)


def rank_layers_text(result: RankLayers) -> str:
    rows = [
        (n.layer, n.type, number_ranges(n.ranks), _sizes(n.instance_sizes)) for n in result.layers
    ]
    text = table(("LAYER", "TYPE", "RANKS", "INSTANCE SIZES"), rows)
    ends = [
        (layer.layer, topo.id, topo.type, number_ranges(topo.ranks), end.protocol, *_described(end))
        for layer in result.layers
        for topo in layer.topo_instances or ()
        for end in topo.endpoints
    ]
    headings = ("LAYER", "TOPO", "TYPE", "RANKS", "PROTOCOL", "ADDRESS", "PORTS")
    return f"{text}\n\n{table(headings, ends)}" if ends else text


def _sizes(sizes: Sequence[int]) -> str:
    if len(sizes) <= 8:
        return ",".join(map(str, sizes))
    return ", ".join(f"{count} of {size}" for size, count in Counter(sizes).items())


def _described(end: Endpoint) -> tuple[str | None, str]:
    address = f"id {end.address}" if end.address_type == "ID" else end.address
    host = end.location == "HOST"
    return f"{address or '-'} (host)" if host else address, ",".join(end.ports)


def links_text(
    graph: RankGraph, links: Sequence[Link], layer: int, src: int, dst: int, viewer: int | None
) -> str:
    """List the links that were found between two ranks, or say why there are none."""
    view = "" if viewer is None else f", as seen by rank {viewer}"
    if links:
        heading = f"Links from rank {src} to rank {dst} at layer {layer}{view}:\n" if view else ""
        return heading + _links_table(links)
    linked = [n for n in graph.as_rank(src).layers() if n != layer and graph.links(n, src, dst)]
    hint = f" They have one at layer {linked[0]}." if linked else ""
    servers = sorted(graph.ranks[end].server_id or "" for end in (src, dst))
    if tuple(servers) in graph.cut_links:
        hint = f" The link between {' and '.join(servers)} is cut."
    return one_line(f"Ranks {src} and {dst} have no link at layer {layer}{view}.{hint}")


def _links_table(links: Sequence[Link]) -> str:
    """Give each end of a link its own row, so that an EID fits on one line."""
    rows = [
        row
        for link in links
        for row in (
            (link.protocol, link.hop, "src", link.src.rank, *_described(link.src)),
            (link.protocol, link.hop, "dst", link.dst.rank, *_described(link.dst)),
        )
    ]
    return table(("PROTOCOL", "HOP", "END", "RANK", "ADDRESS", "PORTS"), rows)


def overview_text(result: Overview) -> str:
    rows: list[tuple[object, ...]] = []
    for layer in result.layers:
        shown, more = layer.instances[:_MOST_ROWS], layer.instances[_MOST_ROWS:]
        rows += [(layer.layer, i.name, i.type, len(i.ranks), number_ranges(i.ranks)) for i in shown]
        if more:
            rows.append((layer.layer, f"({len(more)} more in -o json)", None, None, None))
    facts: list[tuple[str, str]] = []
    if result.cut_links:
        facts.append(("Cut links:", listing([" and ".join(cut) for cut in result.cut_links])))
    if result.crossings and result.ring:
        facts.append(("Crossing:", _crossings(result.crossings, result.rank_count)))
        facts.append(("Ring:", _ring(result.ring)))
    lines = [paragraph(text, 11, heading) for heading, text in facts]
    grid = table(("LAYER", "INSTANCE", "TYPE", "SIZE", "RANKS"), rows)
    if parts := [(p.name, p.layer, p.instance, number_ranges(p.ranks)) for p in result.partitions]:
        grid += "\n\n" + table(("PARTITION", "LAYER", "INSTANCE", "RANKS"), parts)
    return "\n".join([grid, "", *lines]) if lines else grid


def _crossings(crossings: Crossings, ranks: int) -> str:
    if not crossings.count:
        return "no rank pair crosses SuperPods"
    parts = listing(
        [f"{part.name} (ranks {number_ranges(part.ranks)})" for part in crossings.between]
    )
    pairs = ranks * (ranks - 1) // 2
    return f"{crossings.count} of {pairs} rank pairs, between {crossings.unit}s {parts}"


def _ring(ring: Ring) -> str:
    if ring.order is None or ring.crossings is None:
        return "none avoids the cut links" if ring.proven else "the search gave up without one"
    claim = "the fewest possible" if ring.proven else "the fewest found"
    crossings = f"{counted(ring.crossings, 'crossing')}{f', {claim}' if ring.crossings else ''}"
    return f"{number_ranges(ring.order, ' ')} ({crossings})"


def validation_text(result: LoadResult) -> Iterator[str]:
    for finding in result.findings.all():
        yield paragraph(f"{finding.file}: {finding.path}: {finding.message}", 9, finding.severity)
    subject = f"rank table {result.version}" if result.version else "topo file"
    if result.graph:
        subject += f" with {counted(len(result.graph.ranks), 'rank')}"
    errors = len(result.findings.errors)
    yield paragraph(f"Not valid: {counted(errors, 'error')}." if errors else f"A valid {subject}.")

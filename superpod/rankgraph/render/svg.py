"""This module draws a graph as SVG.

Each layer is a band, highest first, with a card for each instance.
"""

import math
import unicodedata
from collections.abc import Iterator

from superpod.output.text import one_line
from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.model.values import Instance
from superpod.rankgraph.render.graphml import xml_text
from superpod.rankgraph.render.instance_diagram import Diagram, diagram_of
from superpod.rankgraph.render.text import counted, number_ranges

MOST_CARDS = 16
_MOST_FABRICS = 4
_COLUMNS, _CARD, _GAP, _MARGIN, _RADIUS = 4, 310, 12, 20, 78
_STYLE = """
text { font-family: 'DejaVu Sans', Verdana, sans-serif; font-size: 10px; fill: #1f2933 }
.title { font-size: 18px; font-weight: bold }
.layer { font-size: 14px; font-weight: bold }
.name { font-size: 12px; font-weight: bold }
.note { fill: #52606d }
.card { fill: #f7f9fb; stroke: #cbd2d9 }
.vertex { fill: #1f4e8c }
.edge { stroke: #6b93c9 }
.spoke { stroke: #c99a2e }
.fabric { fill: #fdf0cf; stroke: #c99a2e }
.cut { stroke: #d12c2c; stroke-width: 2.5; stroke-dasharray: 6 4 }
"""

Point = tuple[float, float]


def svg(graph: RankGraph) -> Iterator[str]:
    widest = max(len(graph.instances(layer)) for layer in graph.layers())
    columns = max(2, min(_COLUMNS, widest))
    width = 2 * _MARGIN + columns * (_CARD + _GAP) - _GAP
    title = f"{counted(len(graph.ranks), 'rank')} in {counted(len(graph.layers()), 'layer')}"
    body, top = [_text((_MARGIN, 34), title, "title"), *_legend(56)], 72
    damaged = {name for cut in graph.cut_links for name in cut}
    for layer in reversed(graph.layers()):
        instances = graph.instances(layer)
        heading = f"Layer {layer}: {counted(len(instances), 'instance')}"
        if len(instances) > MOST_CARDS:
            heading += f", {MOST_CARDS} shown"
            instances.sort(
                key=lambda i: damaged.isdisjoint(graph.ranks[r].server_id for r in i.ranks)
            )
        body.append(_text((_MARGIN, top + 22), heading, "layer"))
        for index, instance in enumerate(instances[:MOST_CARDS]):
            row, column = divmod(index, columns)
            x, y = _MARGIN + column * (_CARD + _GAP), top + 32 + row * (_CARD + _GAP)
            card = "".join(_card(instance, diagram_of(graph, layer, instance)))
            body.append(f'<g transform="translate({x} {y})">{card}</g>')
        top += 32 + math.ceil(min(len(instances), MOST_CARDS) / columns) * (_CARD + _GAP)
    height = top + _MARGIN - _GAP
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" role="img">\n<title>{title}</title>\n'
        f'<style>{_STYLE}</style>\n<rect width="100%" height="100%" fill="white"/>\n'
    )
    yield from (f"{part}\n" for part in body)
    yield "</svg>\n"


def _legend(y: int) -> Iterator[str]:
    entries = {"edge": "direct edge", "spoke": "edge to a fabric", "cut": "cut link"}
    for index, (style, meaning) in enumerate(entries.items()):
        x = _MARGIN + 140 * index
        yield _line((x, y - 3), (x + 26, y - 3), style) + _text((x + 32, y), meaning, "note")


def _card(instance: Instance, diagram: Diagram) -> Iterator[str]:
    yield f'<rect class="card" width="{_CARD}" height="{_CARD}" rx="6"/>'
    yield _text((10, 19), diagram.title, "name", most=34)
    ranks = f"rank{'s' * (len(instance.ranks) > 1)} {number_ranges(instance.ranks)}"
    yield _text((10, 34), f"{instance.type}, {ranks}", "note", most=46)
    x, y, count = _CARD / 2, _CARD / 2 + 11, len(diagram.labels)
    # The circle is turned so that no vertex lies at the side, where a label has the least room.
    angles = [math.tau * (n + (count % 4 == 0) / 2) / count - math.pi / 2 for n in range(count)]
    points = [(x + _RADIUS * math.cos(a), y + _RADIUS * math.sin(a)) for a in angles]
    fabrics = diagram.fabrics[:_MOST_FABRICS]
    centres = [(x, y + 24 * (n - (len(fabrics) - 1) / 2)) for n in range(len(fabrics))]
    yield f'<g stroke-width="{min(1.2, 12 / count):.2f}">'
    yield from (_line(points[one], points[other], "edge") for one, other in diagram.edges)
    yield "</g>"
    for centre, (_, members) in zip(centres, fabrics, strict=True):
        yield from (_line(centre, points[member], "spoke") for member in members)
    yield from (_line(points[one], points[other], "cut") for one, other in diagram.cuts)
    for (_, middle), (name, _) in zip(centres, fabrics, strict=True):
        yield f'<rect class="fabric" x="{x - 42}" y="{middle - 9}" width="84" height="18" rx="4"/>'
        yield _text((x, middle + 4), name, anchor="middle", most=13)
    with_cuts = {vertex for cut in diagram.cuts for vertex in cut}
    step, size = math.ceil(count / 32), min(5, 160 / count)
    crowded, short = count > 12, _without_domain(diagram.labels)
    for vertex, (label, angle, at) in enumerate(zip(diagram.labels, angles, points, strict=True)):
        yield (
            f'<circle class="vertex" cx="{at[0]:.1f}" cy="{at[1]:.1f}" r="{size:.1f}">'
            f"<title>{xml_text(label)}</title></circle>"
        )
        if vertex in with_cuts or vertex % step == 0:
            yield _label(short[vertex], (x, y), angle, crowded=crowded)
    left_out = {"vertices": diagram.hidden, "fabrics": len(diagram.fabrics) - len(fabrics)}
    if more := " and ".join(f"{n} more {what}" for what, n in left_out.items() if n):
        yield _text((10, _CARD - 6), f"not shown: {more}", "note")


def _without_domain(labels: list[str]) -> list[str]:
    """Shorten the labels to host names, if that still tells them apart."""
    hosts = [label.partition(".")[0] for label in labels]
    return hosts if len(set(hosts)) == len(hosts) else labels


def _label(label: str, centre: Point, angle: float, *, crowded: bool) -> str:
    if crowded or abs(math.cos(angle)) >= 0.2:
        label = label.replace("SuperPod ", "SP ", 1)
    across, down = math.cos(angle), math.sin(angle)
    x, y = centre[0] + (_RADIUS + 9) * across, centre[1] + (_RADIUS + 9) * down
    if crowded and len(label) > 3:
        turn = math.degrees(angle) + 180 * (across < 0)
        text = _text((0, 3), label, anchor="end" if across < 0 else "start", most=7, tail=True)
        return f'<g transform="translate({x:.1f} {y:.1f}) rotate({turn:.0f})">{text}</g>'
    anchor = "middle" if abs(across) < 0.2 else "start" if across > 0 else "end"
    room = 24 if anchor == "middle" else int((_CARD / 2 - abs(x - centre[0]) - 3) / 6.4)
    return _text((x, y + 4 + 4 * down), label, anchor=anchor, most=room, tail=True)


def _line(one: Point, other: Point, style: str) -> str:
    ends = f'x1="{one[0]:.1f}" y1="{one[1]:.1f}" x2="{other[0]:.1f}" y2="{other[1]:.1f}"'
    return f'<line class="{style}" {ends}/>'


def _text(
    at: Point, text: str, style: str = "", anchor: str = "start", most: int = 80, tail: bool = False
) -> str:
    """Draw a text, cut to the width of `most` narrow characters.

    `tail` keeps its end, which is where the names of servers differ.
    """
    whole = kept = one_line(text)
    if any(unicodedata.east_asian_width(letter) in "WF" for letter in whole):
        most = most * 3 // 5
    if len(whole) > most:
        kept = f"…{whole[1 - most :]}" if tail else f"{whole[: most - 1]}…"
    hint = f"<title>{xml_text(whole[:1024])}</title>" if kept != whole else ""
    place = f'x="{at[0]:.1f}" y="{at[1]:.1f}" text-anchor="{anchor}"'
    return f'<text class="{style}" {place}>{xml_text(kept)}{hint}</text>'

"""Lays out each UB domain's nodes and links for the HTML report."""

import itertools
import math
from dataclasses import dataclass

from simulator.run.result import DomainState, Result

_NODE_FAULTS = (
    "lose-node",
    "reboot",
    "rolling-reboot",
    "fail-urma",
    "ubse",
    "stop-agent",
    "isolate",
    "delete-node",
    "skew-clock",
)
_MOST_LABELLED = 64
_LONGEST_CAPTION = 13


@dataclass(frozen=True)
class Dot:
    """Describes how one node is drawn."""

    name: str
    x: float
    y: float
    angle: float
    state: str
    """This is `ok`, or `was` for a fault that is over, or `bad` for one that remains."""
    notes: list[str]

    @property
    def caption(self) -> str:
        """Shorten a long name. The tooltip shows all of it."""
        half = _LONGEST_CAPTION // 2
        short = len(self.name) <= _LONGEST_CAPTION
        return self.name if short else f"{self.name[:half]}…{self.name[-half:]}"


@dataclass(frozen=True)
class Mesh:
    """Describes how one UB domain is drawn."""

    name: str
    kind: str | None
    """This names a domain that is no full mesh."""
    radius: float
    reach: float
    """This is the distance from the centre to the end of the longest name."""
    labelled: bool
    dots: list[Dot]
    lines: list[tuple[Dot, Dot, str]]
    faults: list[str]


def meshes(result: Result) -> list[Mesh]:
    """Lay out every domain, and put those with faults first."""
    notes: dict[str, list[str]] = {}
    once_cut: dict[frozenset[str], str] = {}
    for span in result.steps:
        if span.action == "cut-link":
            once_cut[frozenset(span.nodes)] = span.text
        for node in span.nodes if span.action in _NODE_FAULTS else ():
            notes.setdefault(node, []).append(span.text)
    drawn = [_mesh(domain, notes, once_cut) for domain in result.domains]
    return sorted(drawn, key=lambda mesh: not mesh.faults)


def _mesh(
    domain: DomainState, notes: dict[str, list[str]], once_cut: dict[frozenset[str], str]
) -> Mesh:
    count = len(domain.nodes)
    radius = max(80.0, min(count, _MOST_LABELLED) * 3.0)
    kind = "Clos" if domain.clos else "AI mode" if domain.ai else None
    faulty = {*domain.lost, *domain.urma_faults, *domain.isolated, *domain.unregistered}
    dots = []
    for index, (name, host) in enumerate(zip(domain.nodes, domain.host_names, strict=True)):
        angle = 2 * math.pi * index / count - math.pi / 2
        dots.append(
            Dot(
                name,
                round(radius * math.cos(angle), 1),
                round(radius * math.sin(angle), 1),
                round(math.degrees(angle), 1),
                "bad" if name in faulty else "was" if name in notes else "ok",
                [f"{name} (host {host})", *dict.fromkeys(notes.get(name, ()))],
            )
        )
    cut = set(map(frozenset, domain.cut_links + domain.degraded_links))
    lines, faults = [], [note for dot in dots for note in dot.notes[1:]]
    for one, other in () if kind else itertools.combinations(dots, 2):
        ends = frozenset((one.name, other.name))
        dead = ends in cut or not ends.isdisjoint(domain.lost)
        lines.append((one, other, "bad" if dead else "was" if ends in once_cut else "ok"))
        faults += [once_cut[ends]] if ends in once_cut else []
    lines.sort(key=lambda line: line[2] != "ok")
    labelled = count <= _MOST_LABELLED
    reach = (
        radius + 20 + (7 * max((len(dot.caption) for dot in dots), default=0) if labelled else 0)
    )
    return Mesh(domain.name, kind, radius, reach, labelled, dots, lines, [*dict.fromkeys(faults)])

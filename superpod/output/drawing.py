"""Lays out nodes and their links, for the live page and for the simulator's report.

The macros of `drawing.html` turn these layouts into markup, and `drawing.css` styles it.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

NodeUse = Literal["gang", "busy", "free", "unknown", "cordoned", "quarantined", "down"]
LinkState = Literal["up", "degraded", "missing", "repaired", "apart", "unknown"]
Links = Callable[[int, int], LinkState]
"""Judges the link between two nodes, given their positions."""

LARGEST_RING = 16
LARGEST_MATRIX = 512
CELL = 16
"""This is the side of a matrix's cell."""

_SIGNS = {"busy": "•", "free": "", "unknown": "?", "cordoned": "/", "quarantined": "!"}
_FAULTY = ("degraded", "missing", "repaired")
_COLOURS = 8
_LONGEST_CAPTION = 15
_LETTER_WIDTH = 7
_MOST_BADGES = 6
_MOST_CAPTIONS = 64


class Tag(NamedTuple):
    """Identifies a gang in a picture, by letters and by a colour."""

    number: int

    @property
    def letters(self) -> str:
        """Count as a spreadsheet names its columns: A to Z, then AA."""
        before, last = divmod(self.number, 26)
        return (Tag(before - 1).letters if before else "") + chr(ord("A") + last)

    @property
    def colour(self) -> str:
        return f"c{self.number % _COLOURS}"


class Mark(NamedTuple):
    """Describes how one node is drawn. Each use has a sign of its own as well as a colour."""

    name: str
    use: NodeUse
    tags: tuple[Tag, ...] = ()
    fault: Literal["", "faulty", "mended"] = ""
    notes: tuple[str, ...] = ()
    """These are the lines of its tooltip."""
    faded: bool = False

    @property
    def sign(self) -> str:
        if self.use == "gang":
            return self.tags[0].letters + "+" * (len(self.tags) > 1)
        return _SIGNS.get(self.use, "\N{MULTIPLICATION SIGN}")

    @property
    def classes(self) -> str:
        colour = self.tags[0].colour if self.use == "gang" else ""
        long = "long" * (len(self.sign) > 2)
        return " ".join(filter(None, [self.use, colour, long, self.fault, "faded" * self.faded]))

    @property
    def caption(self) -> str:
        """Shorten a long name. The tooltip shows all of it."""
        half = _LONGEST_CAPTION // 2
        short = len(self.name) <= _LONGEST_CAPTION
        return self.name if short else f"{self.name[:half]}…{self.name[-half:]}"


class Point(NamedTuple):
    x: float
    y: float


class Place(NamedTuple):
    mark: Mark
    centre: Point
    caption: Point
    anchor: str


class Line(NamedTuple):
    one: Place
    other: Place
    state: LinkState
    colour: str
    """A working link between two nodes of one gang has that gang's colour."""

    @property
    def badge(self) -> Point:
        """Keep off the middle, where the diagonals cross."""
        (x1, y1), (x2, y2) = self.one.centre, self.other.centre
        share = 0.4 if math.hypot(x1 + x2, y1 + y2) < 1 else 0.5
        return Point(round(x1 + share * (x2 - x1), 1), round(y1 + share * (y2 - y1), 1))


class Ring(NamedTuple):
    width: int
    height: int
    places: list[Place]
    lines: list[Line]
    badges: list[Line]


class Matrix(NamedTuple):
    side: int
    margin: int
    captions: list[tuple[int, Mark]]
    paths: dict[LinkState, str]
    """Each SVG path covers the cells of one state."""
    faults: list[tuple[int, int]]
    """These cells get a ring, where cells are too small to be noticed."""


def ring(marks: Sequence[Mark], links: Links | None) -> Ring:
    """Put the nodes on a circle, clockwise from the top, with the faulty links drawn last."""
    radius = max(100, 10 * len(marks))
    places = []
    for index, mark in enumerate(marks):
        angle = 2 * math.pi * (index + 0.5) / len(marks)
        x, y = math.sin(angle), -math.cos(angle)
        centre = Point(round(radius * x, 1), round(radius * y, 1))
        if abs(x) < 0.1:
            caption, anchor = Point(centre.x, centre.y + math.copysign(30, y)), "middle"
        elif abs(x) < 0.45:
            caption = Point(centre.x - math.copysign(16, x), centre.y + math.copysign(30, y))
            anchor = "start" if x > 0 else "end"
        else:
            caption = Point(centre.x + math.copysign(24, x), centre.y)
            anchor = "start" if x > 0 else "end"
        places.append(Place(mark, centre, caption, anchor))
    lines = []
    for (first, one), (second, other) in itertools.combinations(enumerate(places), 2):
        if links and (state := links(first, second)) != "apart":
            plain = state != "up" or one.mark.faded or other.mark.faded
            shared = [tag for tag in one.mark.tags if tag in other.mark.tags and not plain]
            lines.append(Line(one, other, state, shared[0].colour if shared else ""))
    lines.sort(key=lambda line: (line.state in _FAULTY, bool(line.colour)))
    badges = [line for line in lines if line.state in ("missing", "degraded")]
    # Rings whose names are all short get one width, and so one scale.
    width = 2 * (radius + 20 + max(_caption_width(marks), 7 * _LETTER_WIDTH))
    return Ring(width, 2 * (radius + 40), places, lines, badges * (len(badges) <= _MOST_BADGES))


def matrix(marks: Sequence[Mark], links: Links) -> Matrix:
    """Give each pair a cell. Like neighbours in a row are joined, so that the markup is small."""
    count, runs, lone = len(marks), dict[LinkState, list[str]](), set()
    for row in range(count):
        start = 0
        states = (None if row == column else links(row, column) for column in range(count))
        for state, same in itertools.groupby(states):
            length = len(list(same))
            if state:
                size = length * CELL
                runs.setdefault(state, []).append(
                    f"M{start * CELL} {row * CELL}h{size}v{CELL}h-{size}z"
                )
            if state in _FAULTY and length == 1 and count > _MOST_CAPTIONS:
                lone.add((start * CELL + CELL // 2, row * CELL + CELL // 2))
            start += length
    # The links of a dead node form a line, which needs no rings.
    faults = sorted((x, y) for x, y in lone if (y, x) in lone)
    step = math.ceil(count / _MOST_CAPTIONS)
    captions = [(index * CELL + CELL // 2, marks[index]) for index in range(0, count, step)]
    paths = {state: "".join(parts) for state, parts in runs.items()}
    return Matrix(count * CELL, step * (_caption_width(marks) + 8), captions, paths, faults[:200])


def _caption_width(marks: Sequence[Mark]) -> int:
    return _LETTER_WIDTH * max((len(mark.caption) for mark in marks), default=0)

"""Prints tables as kubectl does.

They are folded to fit a terminal, and keep one line for each row in a pipe.
"""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from superpod.output.text import one_line

_GAP = 2


def screen_width() -> int | None:
    """Return the terminal's width, or None if the output is no terminal."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def cell(value: object) -> str:
    if isinstance(value, list | tuple):
        value = ",".join(map(cell, value))
    return "-" if value is None or value == "" else one_line(str(value))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [list(headings), *(list(map(cell, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    if (width := screen_width()) and sum(widths) + _GAP * (len(widths) - 1) > width:
        return _folded(lines, width)
    gap = " " * _GAP
    return "\n".join(gap.join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _folded(lines: list[list[str]], width: int) -> str:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headings, *rows = lines
    columns = (Column(Text(h), overflow="fold", min_width=len(h)) for h in headings)
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*map(Text, row))
    console = Console(width=width, color_system=None)
    with console.capture() as captured:
        console.print(grid)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def paragraph(text: str, indent: int = 0, first: str = "") -> str:
    """Wrap and indent text for the terminal. `first` goes into the indent of the first line."""
    start, text = one_line(first).ljust(indent), one_line(text)
    if (width := screen_width()) is None:
        return start + text
    return textwrap.fill(
        text, width, initial_indent=start, subsequent_indent=" " * indent, break_on_hyphens=False
    )

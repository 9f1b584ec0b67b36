"""Prints tables on the terminal."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from superpod.output.text import one_line

SUPERPOD_COLUMNS = {
    "name": "NAME",
    "superPodId": "SUPERPODID",
    "tier": "TIER",
    "nodeCount": "NODECOUNT",
    "ReportsCurrent": "CURRENT",
    "FabricHealthy": "HEALTHY",
    "MembershipConsistent": "CONSISTENT",
}
_STYLES = {"True": "green", "False": "red", "Unknown": "yellow"}


def console(*, stderr: bool = False) -> Console:
    """Make a console that prints text as it is, and does not squeeze a pipe to 80 columns."""
    plain = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not plain.is_terminal:
        plain.width = 120
    return plain


def table(columns: Mapping[str, str], rows: Iterable[Mapping[str, object]]) -> Table:
    """Make a table. `columns` maps each key of a row to its heading."""
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in columns.values():
        result.add_column(heading, overflow="fold")
    for row in rows:
        result.add_row(*(_cell(row[key]) for key in columns))
    return result


def _cell(value: object) -> Text:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return Text(one_line(" ".join(map(str, value))))
    text = "-" if value is None else one_line(str(value))
    return Text(text, _STYLES.get(text, ""))

"""This module chooses the format of an export, and writes it to a file atomically."""

import contextlib
import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

from superpod.output.text import printable_json
from superpod.rankgraph.model.graph import GraphWithNotes, RankGraph
from superpod.rankgraph.model.values import RankGraphError
from superpod.rankgraph.render.graphml import graphml
from superpod.rankgraph.render.rank_table import rank_table
from superpod.rankgraph.render.svg import svg
from superpod.runtime.errors import UsageError

_SUFFIXES = {".svg": "svg", ".graphml": "graphml", ".json": "rank-table"}
_STORAGE_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EPIPE)


class WriteError(RankGraphError):
    """The graph and the path are right, but the storage failed."""


def _format_of(path: str | os.PathLike[str], format: str | None) -> str | None:
    return format or _SUFFIXES.get(Path(path).suffix.lower())


def check_export(
    result: GraphWithNotes, file: str, format: str | None, inputs: Iterable[str]
) -> None:
    """Refuse to overwrite an input, or to write a rank table for a gang with missing ranks."""
    for source in inputs:
        with contextlib.suppress(OSError):
            if file != "-" and Path(file).samefile(source):
                raise UsageError(f"{file} is an input; export to another file")
    if result.missing and _format_of(file, format) == "rank-table":
        causes = "; ".join(result.missing)
        raise UsageError(f"no rank table is written, as its ranks may not be the job's: {causes}")


def export(graph: RankGraph, path: str | os.PathLike[str], format: str | None = None) -> list[str]:
    """Write the whole file or nothing, and return notes on what the format could not hold."""
    return export_result(GraphWithNotes(graph), path, format)


def export_result(
    result: GraphWithNotes, path: str | os.PathLike[str], format: str | None
) -> list[str]:
    """Do as `export`, but write the table 2.0 of a gang that has one."""
    target = Path(path)
    if not (format := _format_of(target, format)):
        raise RankGraphError(f"end {target} in {', '.join(_SUFFIXES)}, or give --format")
    pieces, notes = render(result, format)
    try:
        _write(target, pieces)
    except OSError as error:
        kind = WriteError if error.errno in _STORAGE_FAILURES else RankGraphError
        raise kind(f"cannot write {target}: {error.strerror}") from None
    return notes


def render(result: GraphWithNotes, format: str) -> tuple[Iterable[str], list[str]]:
    """Return the pieces of the document, and notes on what the format could not hold."""
    if format == "svg":
        return svg(result.graph), []
    if format == "graphml":
        return graphml(result.graph), []
    if format == "rank-table":
        table, notes = (result.table_v2(), []) if result.table_v2 else rank_table(result.graph)
        return [printable_json(json.dumps(table, indent=2, ensure_ascii=False)), "\n"], notes
    raise RankGraphError(f"the formats are {', '.join(_SUFFIXES.values())}, not {format!r}")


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

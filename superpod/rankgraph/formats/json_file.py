"""This module reads a JSON file within limits on size and depth, and explains syntax errors."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from superpod.rankgraph.formats.fields import Fields
from superpod.rankgraph.formats.findings import Findings, quote_value
from superpod.rankgraph.model.values import RankGraphError

LARGEST_FILE = 256 * 2**20
DEEPEST = 32
MOST_CONTAINERS = 5_000_000

Source = str | os.PathLike[str] | Mapping[str, Any]
"""A source is a path, `-` for standard input, or JSON that is already parsed."""

_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NO_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def open_document(source: Source, role: str, findings: Findings) -> Fields:
    """Return the top object of a source, or raise `RankGraphError` if it is no JSON object.

    Messages call the file by its `role`, such as "rank table".
    """
    if isinstance(source, Mapping):
        return Fields(source, role, findings)
    path = os.fspath(source)
    name = "standard input" if path == "-" else path.encode(errors="backslashreplace").decode()
    try:
        value = json.loads(_read(path), cls=_LimitedDecoder)
    except OSError as error:
        raise RankGraphError(f"{name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not {error.encoding.upper()}; save it as UTF-8"
        raise RankGraphError(f"{name}: {cause}") from None
    except ValueError as error:
        raise RankGraphError(f"{name}: {error}") from None
    if not isinstance(value, dict):
        raise RankGraphError(f"{name}: a {role} is a JSON object, not {quote_value(value)}")
    return Fields(value, name, findings)


def _read(path: str) -> bytes:
    with open(0, "rb", closefd=False) if path == "-" else Path(path).open("rb") as file:
        large = os.fstat(file.fileno()).st_size > LARGEST_FILE
        data = b"" if large else file.read(LARGEST_FILE + 1)
    if large or len(data) > LARGEST_FILE:
        raise ValueError(f"it is larger than the limit of {LARGEST_FILE >> 20} MiB")
    return data


class _LimitedDecoder(json.JSONDecoder):
    """Receives the text that `json.loads` has made of the bytes, and applies the limits to it."""

    def decode(self, text: str) -> object:  # type: ignore[override]
        return _parse(text)


def _parse(text: str) -> object:
    if not text or text.isspace():
        raise ValueError("it is empty")
    outline = _outline(text)
    if outline.count(b"[") > MOST_CONTAINERS:
        raise ValueError(f"it has more than the limit of {MOST_CONTAINERS} objects and lists")
    for _ in range(DEEPEST):
        outline = outline.replace(b"[]", b"")
    too_deep = ValueError(f"it is nested deeper than the limit of {DEEPEST} levels")
    try:
        value = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise ValueError(_syntax_error(error)) from None
    except ValueError:
        raise ValueError("it holds a number with thousands of digits") from None
    if outline:
        raise too_deep
    return value


def _outline(text: str) -> bytes:
    """Return only the brackets outside strings, all made square.

    They show the size and the depth of a document before it is parsed.
    """
    data = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_BRACKETS, _NO_STRUCTURE).replace(b'""', b"")
    return b"".join(marks.split(b'"')[::2])


def _syntax_error(error: json.JSONDecodeError) -> str:
    ahead = error.doc[error.pos : error.pos + 2]
    there = error.doc[error.pos : error.pos + 12].partition("\n")[0]
    cause = f"{error.msg.removesuffix(' at')}, at {quote_value(there)}"
    if ahead in ("//", "/*") or ahead.startswith("#"):
        cause = "JSON has no comments; remove them"
    elif not ahead:
        cause = "the file ends too early"
    elif ahead[0] in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        cause = "remove the comma before this bracket"
    return f"not JSON at line {error.lineno}, column {error.colno}: {cause}"

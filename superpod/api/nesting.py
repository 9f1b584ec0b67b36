"""Reads JSON that is nested more deeply than Python can follow.

The API server stores 10,000 levels in a free-form field, such as the metadata of an AscendJob's pod
template. No field that has a meaning lies that deep, so such parts are left out.
"""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")

_DEEPEST = 100
_UP_TO_A_BRACKET = re.compile(
    rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+"?)*+(?:([\[{])|[\]}]|\Z)', re.S
)


def shallow(raw: bytes | msgspec.Raw) -> bytes:
    """Return the JSON with null in place of each array or object that lies too deep."""
    text, kept, depth, resume = bytes(raw), [], 0, 0
    for match in _UP_TO_A_BRACKET.finditer(text):
        depth += 1 if match[1] else -1
        if match[1] and depth == _DEEPEST + 1:
            kept += [text[resume : match.end() - 1], b"null"]
        elif not match[1] and depth == _DEEPEST:
            resume = match.end()
    return b"".join([*kept, text[resume:]])


def decode_json(raw: bytes | msgspec.Raw, model: type[T]) -> T:
    """Decode an answer of the API server, however deep. Raises `msgspec.DecodeError`."""
    try:
        return msgspec.json.decode(raw, type=model)
    except RecursionError:
        return msgspec.json.decode(shallow(raw), type=model)

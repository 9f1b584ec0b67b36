"""Prunes and validates objects by a CRD's structural schema."""

import functools
import re
from typing import Any

import msgspec

from simulator.cluster.apiserver.errors import invalid

_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}
# Thousands of reports have the same few of these lists, so they share them.
_REPEATED = ("_info.peers", "_info.links", "_info.devices", "_info.numaNodes")
_shared = functools.lru_cache(maxsize=1024)(msgspec.json.decode)


def admit(value: Any, schema: dict[str, Any], path: str = "") -> Any:
    """Return the value without the fields that the schema lacks, or raise 422 if it is invalid."""
    if "type" in schema and type(value) is not _TYPES[schema["type"]]:
        raise invalid(f"{path}: must be of type {schema['type']}")
    if isinstance(value, dict):
        return _admit_object(value, schema, path)
    if isinstance(value, list):
        if len(value) < schema.get("minItems", 0):
            raise invalid(f"{path}: should have at least {schema['minItems']} items")
        items = [admit(item, schema["items"], f"{path}[{n}]") for n, item in enumerate(value)]
        return _shared(msgspec.json.encode(items)) if path.endswith(_REPEATED) else items
    if "enum" in schema and value not in schema["enum"]:
        raise invalid(f"{path}: unsupported value {value!r}")
    if "pattern" in schema and not re.search(schema["pattern"], value):
        raise invalid(f"{path}: should match {schema['pattern']}")
    if type(value) is int and not schema.get("minimum", -(2**63)) <= value < 2**63:
        raise invalid(f"{path}: {value} is out of range")
    return value


def _admit_object(value: dict[str, Any], schema: dict[str, Any], path: str) -> dict[str, Any]:
    properties = schema.get("properties", {})
    kept = {}
    for key, item in value.items():
        if key not in properties:
            if schema.get("x-kubernetes-preserve-unknown-fields"):
                kept[key] = item
        elif item is not None:
            kept[key] = admit(item, properties[key], f"{path}.{key}" if path else key)
    for key in schema.get("required", ()):
        if key not in kept:
            raise invalid(f"{path}.{key}: required value".lstrip("."))
    return kept

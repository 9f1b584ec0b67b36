"""Maintains `metadata.managedFields`, which says which client last set each field, and when.

Only the operation Update is modelled, and every list counts as one value.
"""

import functools
from collections.abc import Iterator
from typing import Any

from simulator.cluster.apiserver.collection import Json

Path = tuple[str, ...]

_OWNED_METADATA = ("annotations", "finalizers", "labels", "ownerReferences")
_MAP = object()
"""This stands in for the value of a map, which is owned separately from its entries."""


def managed_fields(old: Json | None, new: Json, manager: str, time: str) -> list[Json]:
    """Return the entries after a write. A write that only removes fields changes no time."""
    before, after = _values(old) if old else {}, _values(new)
    taken = {path for path, value in after.items() if path not in before or before[path] != value}
    known = new["metadata"].get("managedFields") or (old or new)["metadata"].get("managedFields")
    entries = {entry["manager"]: entry for entry in known or ()}
    if taken:
        fresh = {"manager": manager, "operation": "Update", "apiVersion": new["apiVersion"]}
        fresh |= {"fieldsType": "FieldsV1", "fieldsV1": {}}
        entries[manager] = entries.get(manager, fresh) | {"time": time}
    kept = []
    for name, entry in entries.items():
        owned = set(_paths(entry["fieldsV1"])) & after.keys()
        if owned := owned | taken if name == manager else owned - taken:
            kept.append(entry | {"fieldsV1": _tree(frozenset(owned))})
    return sorted(kept, key=lambda entry: (entry["time"], entry["manager"]))


def _values(obj: Json) -> dict[Path, Any]:
    meta = {key: obj["metadata"][key] for key in _OWNED_METADATA if key in obj["metadata"]}
    body = {key: obj[key] for key in obj if key not in ("apiVersion", "kind", "metadata")}
    return dict([*_walk(meta, ("f:metadata",)), *_walk(body, ())])


def _walk(fields: Json, parent: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in fields.items():
        path = (*parent, f"f:{key}")
        if isinstance(value, dict):
            yield path, _MAP
            yield from _walk(value, path)
        else:
            yield path, value


def _paths(tree: Json, parent: Path = ()) -> Iterator[Path]:
    for key, below in tree.items():
        if below:
            yield from _paths(below, (*parent, key))
        else:
            yield parent if key == "." else (*parent, key)


@functools.lru_cache(maxsize=64)
def _tree(paths: frozenset[Path]) -> Json:
    """Encode paths as FieldsV1. The key `.` marks a map that is owned along with some entries."""
    root: Json = {}
    for path in sorted(paths):
        node = root
        for depth, key in enumerate(path):
            if not node and path[:depth] in paths:
                node["."] = {}
            node = node.setdefault(key, {})
    return root

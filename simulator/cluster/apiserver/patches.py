"""Applies the two kinds of patch that the product sends."""

from collections.abc import Mapping

from simulator.cluster.apiserver.collection import Json

_MERGE_KEYS = {"conditions": "type", "addresses": "type", "ownerReferences": "uid"}
"""A strategic merge patch merges these lists of a Node item by item. It replaces the taints."""


def merge_patch(target: Json, patch: Json) -> Json:
    """Apply a JSON merge patch, which replaces each list that it names."""
    return _merged(target, patch, {})


def strategic_merge_patch(node: Json, patch: Json) -> Json:
    """Apply a strategic merge patch to a Node. The only directive here is `$patch: delete`."""
    return _merged(node, patch, _MERGE_KEYS)


def _merged(target: Json, patch: Json, merge_keys: Mapping[str, str]) -> Json:
    result = dict(target)
    for key, value in patch.items():
        if merge_keys and key.startswith("$"):
            raise NotImplementedError(f"the directive {key}: {value}")
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            below = result.get(key)
            result[key] = _merged(below if isinstance(below, dict) else {}, value, merge_keys)
        elif key in merge_keys:
            result[key] = _merged_list(result.get(key, []), value, merge_keys[key])
            if not result[key]:
                del result[key]
        else:
            result[key] = value
    return result


def _merged_list(items: list[Json], patches: list[Json], key: str) -> list[Json]:
    """Merge the items that have the same key. New ones go to the front, as on a real server."""
    known = {item[key]: item for item in items}
    added = []
    for patch in patches:
        if patch.get("$patch") == "delete":
            known.pop(patch[key], None)
        elif patch[key] in known:
            known[patch[key]] = strategic_merge_patch(known[patch[key]], patch)
        else:
            added.append(strategic_merge_patch({}, patch))
    return [*added, *known.values()]

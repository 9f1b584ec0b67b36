"""Matches objects against the namespace and the selectors of a list or a watch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

_TERM = re.compile(r"([\w./-]+)(?:(!?=)([\w./-]*))?")


@dataclass(frozen=True)
class Selection:
    namespace: str | None
    labels: tuple[tuple[str, str, str], ...]
    fields: tuple[tuple[str, str, str], ...]
    """Each term is a key, an operator and a value. Without an operator, the key must be there."""

    @classmethod
    def of(cls, namespace: str | None, params: Mapping[str, str]) -> Self | None:
        """Parse the request's selectors. The result is None if the request selects everything."""
        if not (namespace or "labelSelector" in params or "fieldSelector" in params):
            return None
        labels, fields = (_terms(params.get(k, "")) for k in ("labelSelector", "fieldSelector"))
        return cls(namespace, labels, fields) if namespace or labels or fields else None

    def matches(self, obj: dict[str, Any] | None) -> bool:
        if obj is None or self.namespace not in (None, obj["metadata"].get("namespace")):
            return False
        labels = obj["metadata"].get("labels", {})
        return all(_holds(labels.get(key), *test) for key, *test in self.labels) and all(
            _holds(_field(obj, path), *test) for path, *test in self.fields
        )


def _terms(selector: str) -> tuple[tuple[str, str, str], ...]:
    matches = [_TERM.fullmatch(term) for term in selector.split(",") if term]
    if not all(matches):
        raise NotImplementedError(f"the selector {selector}")
    return tuple((match[1], match[2] or "", match[3] or "") for match in matches if match)


def _field(obj: dict[str, Any], path: str) -> str:
    part, _, name = path.partition(".")
    return str(obj.get(part, {}).get(name, ""))


def _holds(found: str | None, operator: str, value: str) -> bool:
    return (found == value) == (operator == "=") if operator else found is not None

"""Keeps a replacement off nodes with faults that the scheduler may not know of."""

from collections.abc import Collection, Iterable, Mapping

import msgspec

from superpod.api.pod import NodeTerms
from superpod.elastic.jobs.marks import AVOID_ANNOTATION
from superpod.elastic.kinds.base import Json

_PATH = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")


def avoided(annotations: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(filter(None, annotations.get(AVOID_ANNOTATION, "").split(","))))


def owners_terms(terms: NodeTerms | None, nodes: Collection[str]) -> NodeTerms | None:
    """Return the node affinity as the Job's owner wrote it, without our rules for those nodes."""
    if not (terms and nodes):
        return terms
    own = _without(msgspec.json.decode(msgspec.json.encode(terms.node_selector_terms)), nodes)
    return msgspec.convert({"nodeSelectorTerms": own}, NodeTerms) if own else None


def avoid(annotations: dict[str, str], pods: Iterable[Json], nodes: Collection[str]) -> None:
    """Make a Job's pod specs avoid these nodes, in place of those that its annotations list."""
    before = avoided(annotations)
    for pod in pods if before or nodes else ():
        _replace_rules(pod, before, nodes)
    annotations.pop(AVOID_ANNOTATION, None)
    if nodes:
        annotations[AVOID_ANNOTATION] = ",".join(nodes)


def _replace_rules(pod: Json, before: Collection[str], nodes: Collection[str]) -> None:
    levels = [pod]
    for key in _PATH:
        levels.append(levels[-1].setdefault(key, {}))
    terms = _without(levels[-1].pop("nodeSelectorTerms", []), before)
    if nodes:
        rules = [_rule(name) for name in nodes]
        # An empty term matches no node, and has to stay that way.
        terms = [
            term | {"matchFields": [*term.get("matchFields", ()), *rules]}
            if any(term.values())
            else term
            for term in terms
        ] or [{"matchFields": rules}]
    if terms:
        levels[-1]["nodeSelectorTerms"] = terms
    for parent, key in reversed(list(zip(levels, _PATH, strict=False))):
        if not parent[key]:
            del parent[key]


def _rule(node: str) -> Json:
    return {"key": "metadata.name", "operator": "NotIn", "values": [node]}


def _without(terms: list[Json], nodes: Collection[str]) -> list[Json]:
    """Remove one rule for each node from each term, since the owner may have the same rule."""
    kept, ours = [], set(nodes)
    for term in terms:
        rules, removed = [], set[str]()
        for rule in term.get("matchFields", ()):
            node = (rule.get("values") or [""])[0]
            if node in ours and node not in removed and rule == _rule(node):
                removed.add(node)
            else:
                rules.append(rule)
        own = {key: value for key, value in (term | {"matchFields": rules}).items() if value}
        if own or not any(term.values()):
            kept.append(own)
    return kept

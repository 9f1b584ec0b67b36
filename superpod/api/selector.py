"""Label and node selectors, as Kubernetes evaluates them."""

import re
from collections.abc import Mapping

from superpod.api.meta import Model
from superpod.api.names import LABEL_VALUE_PATTERN, is_label_key

_TERM = re.compile(
    r"!\s*(?P<absent>\S+)|(?P<key>[^\s=!(]+)"
    r"(\s*(?P<sign>==?|!=)\s*(?P<value>\S*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]+)\))?"
)
_LONGEST_SELECTOR = 2000


class Requirement(Model, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("Gt", "Lt"):
            texts = (value or "", *self.values)
            if len(texts) != 2 or not all(re.fullmatch(r"-?[0-9]{1,19}", t) for t in texts):
                return False
            found, limit = map(int, texts)
            return found > limit if self.operator == "Gt" else found < limit
        return {
            "In": value in self.values,
            "NotIn": value not in self.values,
            "Exists": value is not None,
            "DoesNotExist": value is None,
        }.get(self.operator, False)


class LabelSelector(Model, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.holds(labels) for requirement in self.match_expressions
        )


class TypedSelector(LabelSelector, frozen=True):
    """Holds a selector with the text that it was read from."""

    text: str = ""

    def __str__(self) -> str:
        return self.text


def parse_selector(text: str) -> TypedSelector:
    """Read a label selector as `kubectl -l` takes it. Raises `ValueError`."""
    if len(text) > _LONGEST_SELECTOR:
        raise ValueError(f"a selector has at most {_LONGEST_SELECTOR} characters")
    terms = [term.strip() for term in re.split(r",(?![^(]*\))", text)]
    return TypedSelector({}, tuple(map(_requirement, terms)), ",".join(terms))


def _requirement(term: str) -> Requirement:
    if not (found := _TERM.fullmatch(term)):
        forms = "KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY"
        raise ValueError(f"{term!r} is not {forms}")
    if not is_label_key(key := found["absent"] or found["key"]):
        raise ValueError(f"{key!r} is not a label's key, such as example.com/pool")
    if not (operator := found["sign"] or found["word"]):
        return Requirement(key, "DoesNotExist" if found["absent"] else "Exists")
    values = tuple(value.strip() for value in (found["values"] or found["value"]).split(","))
    for value in values:
        if not re.match(LABEL_VALUE_PATTERN, value):
            raise ValueError(f"{value!r} is not a label's value: use up to 63 of A-Z a-z 0-9 - _ .")
    return Requirement(key, "NotIn" if operator in ("!=", "notin") else "In", values)


class NodeTerm(Model, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and all(requirement.holds(labels) for requirement in self.match_expressions)
            and all(requirement.holds({"metadata.name": name}) for requirement in self.match_fields)
        )

"""CustomResourceDefinitions: ours as text, and anyone's as far as we read them."""

import functools
from collections.abc import Iterator
from importlib import resources
from typing import Any

import msgspec

from superpod.api.meta import Model, ObjectMeta

Schema = dict[str, Any]


def our_crds() -> str:
    """Our CRDs, as one YAML stream."""
    plurals = ("elasticrecords", "matrixmetrics", "superpodconfigs", "superpods")
    return "---\n".join(map(_text, plurals))


def _text(plural: str) -> str:
    return (resources.files("superpod.api") / "crds" / f"{plural}.yaml").read_text("utf-8")


class DefinitionVersion(Model, frozen=True):
    name: str
    served: bool = True
    schema: Schema = {}
    subresources: dict[str, Any] = {}

    @property
    def root(self) -> Schema:
        root: Schema = self.schema.get("openAPIV3Schema", {})
        return root


class DefinitionNames(Model, frozen=True):
    kind: str = ""


class DefinitionSpec(Model, frozen=True):
    scope: str = ""
    names: DefinitionNames = DefinitionNames()
    versions: tuple[DefinitionVersion, ...] = ()


class Definition(Model, frozen=True):
    metadata: ObjectMeta
    spec: DefinitionSpec = DefinitionSpec()

    def version(self, name: str) -> DefinitionVersion | None:
        return next((v for v in self.spec.versions if v.name == name and v.served), None)

    def stores(self, version: str, *path: str) -> bool:
        """Tell whether that version's schema keeps the field at the path, or prunes it."""
        schema = served.root if (served := self.version(version)) else {}
        for field in path:
            if field not in schema.get("properties", {}):
                return bool(schema.get("x-kubernetes-preserve-unknown-fields"))
            schema = schema["properties"][field]
        return True

    def departures_from(self, ours: "Definition") -> Iterator[str]:
        """Say how this CRD differs from ours. A later release's optional fields do not count."""
        if self.spec.scope != ours.spec.scope:
            yield f"its scope is {self.spec.scope}"
        if self.spec.names != ours.spec.names:
            yield f"its kind is {self.spec.names.kind}"
        for wanted in ours.spec.versions:
            if (found := self.version(wanted.name)) is None:
                yield f"it does not serve {wanted.name}"
                continue
            yield from _departures(found.root, wanted.root, "")
            for subresource in sorted(wanted.subresources.keys() - found.subresources.keys()):
                yield f"it has no {subresource} subresource"

    def precedes(self, ours: "Definition") -> bool:
        """Tell whether this is our CRD as an earlier release had it, with fewer fields."""
        old, new = ([v.root.get("description") for v in d.spec.versions] for d in (self, ours))
        return (
            old == new and any(self.departures_from(ours)) and not any(ours.departures_from(self))
        )


def _departures(found: Schema, wanted: Schema, path: str) -> Iterator[str]:
    if found.get("type") != wanted.get("type"):
        yield f"{path or 'the root'} is not of type {wanted.get('type')}"
        return
    if "items" in wanted:
        yield from _departures(found.get("items", {}), wanted["items"], f"{path}[]")
    # An API server keeps these three whatever the schema says.
    implied = set() if path else {"apiVersion", "kind", "metadata"}
    prefix = f"{path}." if path else ""
    for field, schema in wanted.get("properties", {}).items():
        if field in found.get("properties", {}):
            yield from _departures(found["properties"][field], schema, prefix + field)
        elif field not in implied:
            yield f"it lacks {prefix}{field}"
    for field in found.get("required", ()):
        if field not in wanted.get("required", ()) and field not in implied:
            yield f"it requires {prefix}{field}"


@functools.cache
def our_definition(plural: str) -> Definition:
    return msgspec.yaml.decode(_text(plural), type=Definition)

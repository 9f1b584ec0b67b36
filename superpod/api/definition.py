"""CustomResourceDefinitions: ours as text, and anyone's as far as we read them."""

from importlib import resources
from typing import Any

from superpod.api.meta import Model, ObjectMeta


def our_crds() -> str:
    """The MatrixMetric and SuperPod CRDs, as one YAML stream."""
    folder = resources.files("superpod.api") / "crds"
    files = ("matrixmetrics.yaml", "superpods.yaml")
    return "---\n".join((folder / name).read_text(encoding="utf-8") for name in files)


class DefinitionVersion(Model, frozen=True):
    name: str
    schema: dict[str, Any] = {}


class DefinitionSpec(Model, frozen=True):
    versions: tuple[DefinitionVersion, ...] = ()


class Definition(Model, frozen=True):
    metadata: ObjectMeta
    spec: DefinitionSpec = DefinitionSpec()

    def stores(self, version: str, *path: str) -> bool:
        """Whether that version's schema keeps the field at the path, rather than pruning it."""
        schemas = {v.name: v.schema for v in self.spec.versions}
        schema = schemas.get(version, {}).get("openAPIV3Schema", {})
        for field in path:
            if field not in schema.get("properties", {}):
                return bool(schema.get("x-kubernetes-preserve-unknown-fields"))
            schema = schema["properties"][field]
        return True

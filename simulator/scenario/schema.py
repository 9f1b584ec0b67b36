"""Builds the JSON Schema of scenario files, which editors use for completion."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from simulator.scenario.model import Scenario
from simulator.scenario.records import IGNORED_KEYS, adapter, fields_by_key
from simulator.scenario.steps import DEFAULT_ACTION, STEPS
from superpod.runtime.settings import Limit

Json = dict[str, Any]


class _Generator(GenerateJsonSchema):
    """Describes the format as files spell it: a default is `2m`, not 120, and null is left out."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Json:
        return self.generate_inner(schema["schema"])

    def function_plain_schema(self, schema: core_schema.PlainValidatorFunctionSchema) -> Json:
        """A `Scalar` brings its own JSON Schema."""
        return dict(schema.get("metadata", {}).get("json", {}))

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> Json:
        record = super().dataclass_schema(schema)
        for key, field in fields_by_key(schema["cls"]).items():
            if isinstance(field.default, str | int | float | Limit):
                record["properties"][key]["default"] = adapter(field.type).dump_python(
                    field.default
                )
        ignored = {IGNORED_KEYS.pattern: True}
        return record | {"patternProperties": ignored, "additionalProperties": False}


def json_schema() -> Json:
    _, shared = TypeAdapter.json_schemas(
        [(cls, "validation", adapter(cls)) for cls in (Scenario, *STEPS.values())],
        schema_generator=_Generator,
    )
    definitions = shared["$defs"]
    for action, cls in STEPS.items():
        step = definitions[cls.__name__]
        step["properties"]["do"] = {"const": action}
        if action != DEFAULT_ACTION:
            step.setdefault("required", []).append("do")
    root: Json = definitions.pop("Scenario")
    steps = [{"$ref": f"#/$defs/{cls.__name__}"} for cls in STEPS.values()]
    root["properties"]["timeline"]["items"] = {"oneOf": steps}
    title = {"title": "superpod-sim scenario"}
    return {"$schema": _Generator.schema_dialect} | root | title | {"$defs": definitions}

"""The JSON Schema of scenario files, for editors."""

import inspect
from typing import Any

from simulator.scenario.model import Scenario
from simulator.scenario.shapes import Either, ListOf, MapOf, Record, Shape, Tagged, record_of
from simulator.scenario.values import Scalar
from simulator.scenario.writing import to_data

Json = dict[str, Any]


def json_schema() -> Json:
    definitions: Json = {}
    root = _record(record_of(Scenario), definitions)
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "superpod-sim scenario", **root, "$defs": definitions}


def _schema(shape: Shape, definitions: Json) -> Json:
    match shape:
        case Scalar() if shape.name:
            definitions[shape.name] = dict(shape.schema)
            return {"$ref": f"#/$defs/{shape.name}"}
        case Scalar():
            return dict(shape.schema)
        case Either(single, other):
            return {"anyOf": [_schema(single, definitions), _schema(other, definitions)]}
        case ListOf(inner):
            item = _schema(inner, definitions)
            array = {"type": "array", "items": item}
            return {"anyOf": [array, item]} if isinstance(inner, Scalar) else array
        case MapOf(_, inner):
            return {"type": "object", "additionalProperties": _schema(inner, definitions)}
        case Tagged(key, types):
            for position, (tag, cls) in enumerate(types.items()):
                schema = definitions[tag] = _record(record_of(cls), definitions)
                schema["properties"] = {key: {"const": tag}} | schema["properties"]
                schema["required"] += [key] if position else []
            return {"oneOf": [{"$ref": f"#/$defs/{tag}"} for tag in types]}
        case Record():
            definitions[shape.type.__name__] = _record(shape, definitions)
            return {"$ref": f"#/$defs/{shape.type.__name__}"}


def _record(record: Record, definitions: Json) -> Json:
    properties = {}
    for key, field in record.fields.items():
        properties[key] = _schema(field.shape, definitions)
        if field.doc:
            properties[key]["description"] = field.doc
        if not field.required and field.default is not None and isinstance(field.shape, Scalar):
            properties[key]["default"] = to_data(field.default, field.shape)
    return {
        "description": " ".join((inspect.getdoc(record.type) or "").split()),
        "type": "object",
        "properties": properties,
        "required": [key for key, field in record.fields.items() if field.required],
        "patternProperties": {r"^(x-|\$schema$)": True},
        "additionalProperties": False,
    }

"""A scenario as YAML, with one line for each step and without its defaults."""

import json
from typing import Any

import yaml

from simulator.scenario.model import Scenario
from simulator.scenario.shapes import Either, ListOf, MapOf, Record, Shape, Tagged, record_of
from simulator.scenario.values import Scalar


def to_data(value: Any, shape: Shape) -> Any:
    match shape:
        case Scalar():
            return shape.show(value)
        case Either(single, other):
            return to_data(value, single if isinstance(value, str | int) else other)
        case ListOf(inner):
            return [to_data(item, inner) for item in value]
        case MapOf(_, inner):
            return {key: to_data(item, inner) for key, item in value.items()}
        case Tagged(key, types):
            data = to_data(value, record_of(value.__class__))
            tag = next(tag for tag, cls in types.items() if cls is type(value))
            first = {k: data.pop(k) for k in ("at",) if k in data}
            last = {k: data.pop(k) for k in ("for", "expect") if k in data}
            return first | {key: tag} | data | last
        case Record(_, fields):
            return {
                key: to_data(getattr(value, field.name), field.shape)
                for key, field in fields.items()
                if getattr(value, field.name) != field.default
            }


def flow(data: Any) -> str:
    """On one line."""
    text = yaml.safe_dump([data], default_flow_style=True, sort_keys=False, width=1 << 30)
    return text.strip()[1:-1]


def dump(scenario: Scenario) -> str:
    lines = []
    for key, value in to_data(scenario, record_of(Scenario)).items():
        if isinstance(value, list):
            lines += [f"{key}:", *(f"  - {flow(item)}" for item in value)]
        else:
            lines.append(f"{key}: {flow(value)}")
    return "\n".join(lines) + "\n"


def dump_json(scenario: Scenario) -> str:
    return json.dumps(to_data(scenario, record_of(Scenario)), indent=1)

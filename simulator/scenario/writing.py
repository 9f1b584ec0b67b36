"""Writes a scenario as YAML, with one line for each step, or as JSON."""

import json
from typing import Any

import yaml

from simulator.scenario.model import Scenario
from simulator.scenario.records import to_data


def _on_one_line(data: Any) -> str:
    text = yaml.safe_dump([data], default_flow_style=True, sort_keys=False, width=1 << 30)
    return text.strip()[1:-1]


def _data(scenario: Scenario) -> dict[str, Any]:
    """Leave out the defaults, except those of `training`, which are guesses about users' Jobs."""
    data = to_data(scenario)
    if scenario.training:
        data["training"] = to_data(scenario.training, defaults=True)
    return data


def dump(scenario: Scenario) -> str:
    lines = []
    for key, value in _data(scenario).items():
        if isinstance(value, list):
            lines += [f"{key}:", *(f"  - {_on_one_line(item)}" for item in value)]
        elif key == "training":
            lines += [f"{key}:", *(f"  {k}: {_on_one_line(v)}" for k, v in value.items())]
        else:
            lines.append(f"{key}: {_on_one_line(value)}")
    return "\n".join(lines) + "\n"


def dump_json(scenario: Scenario) -> str:
    return json.dumps(_data(scenario), indent=1)

"""Writes a scenario as YAML, with one line for each step, or as JSON. Defaults are left out."""

import json
from typing import Any

import yaml

from simulator.scenario.model import Scenario
from simulator.scenario.records import to_data


def _on_one_line(data: Any) -> str:
    text = yaml.safe_dump([data], default_flow_style=True, sort_keys=False, width=1 << 30)
    return text.strip()[1:-1]


def dump(scenario: Scenario) -> str:
    lines = []
    for key, value in to_data(scenario).items():
        if isinstance(value, list):
            lines += [f"{key}:", *(f"  - {_on_one_line(item)}" for item in value)]
        else:
            lines.append(f"{key}: {_on_one_line(value)}")
    return "\n".join(lines) + "\n"


def dump_json(scenario: Scenario) -> str:
    return json.dumps(to_data(scenario), indent=1)

"""Writes each chart's values.schema.json, and its copies of the CRDs.

Usage: python tools/charts.py
"""

import json
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
SCHEMAS = ROOT / "tools/chart_schemas.yaml"
RECORDS_CRD = ROOT / "superpod/api/crds/elasticrecords.yaml"
CRDS = sorted(set(RECORDS_CRD.parent.glob("*.yaml")) - {RECORDS_CRD})
CRDS_BY_CHART = {
    "superpod": CRDS,
    "matrixagent": CRDS,
    "matrixcontroller": CRDS,
    "superpodexporter": [],
    "elastic": [RECORDS_CRD],
    "cpupin": [],
}
# `helm upgrade --reuse-values` leaves out what the installed chart did not have.
OPTIONAL = {
    ("matrixcontroller", "admissionPolicy"),
    ("matrixcontroller", "webhook"),
    *((chart, "global") for chart in CRDS_BY_CHART),
}


def closed(schema):
    """Forbid unknown keys, so that a misspelt value does not silently do nothing."""
    if "properties" not in schema:
        return schema
    properties = {key: closed(value) for key, value in sorted(schema["properties"].items())}
    others = schema.get("additionalProperties", False)
    return schema | {"properties": properties, "additionalProperties": others}


def values_schema(chart, properties):
    # Helm drops a value that is set to null, and the templates need these.
    values = [(k, v) for k, v in properties.items() if (chart, k) not in OPTIONAL]
    required = [k for k, v in values if k in ("port", "replicas") or "properties" in v]
    schema = closed({"type": "object", "required": required, "properties": properties})
    del schema["additionalProperties"]
    # An unknown boolean may be a parent's `condition`, so the library's _values.tpl judges those.
    # The `else` makes Helm call any other unknown key "not allowed", and not ask for a boolean.
    known = {"patternProperties": {f"^({'|'.join(sorted(properties))})$": True}}
    return schema | {
        "if": known | {"additionalProperties": {"type": "boolean"}},
        "else": known | {"additionalProperties": False},
    }


def generated_files():
    """Return the text that each generated file should have, by its path."""
    properties = yaml.safe_load(SCHEMAS.read_text())
    files = {}
    for chart, crds in CRDS_BY_CHART.items():
        folder = ROOT / "charts" / chart
        for crd in crds:
            # Helm 3's `show crds` joins the files with nothing between them.
            files[folder / "crds" / crd.name] = "---\n" + crd.read_text()
        schema = values_schema(chart, properties[chart])
        files[folder / "values.schema.json"] = json.dumps(schema, indent=2) + "\n"
    return files


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

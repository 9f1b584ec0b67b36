"""Write the files that the charts share. A packaged chart cannot refer to anything outside itself.

Usage: python tools/charts.py
"""

import json
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
PARTS = ROOT / "tools/chart_parts"
RECORDS_CRD = ROOT / "superpod/api/crds/elasticrecords.yaml"
CRDS = sorted(set(RECORDS_CRD.parent.glob("*.yaml")) - {RECORDS_CRD})
COPIES = {
    "superpod": CRDS,
    "matrixagent": [PARTS / "_common.tpl", PARTS / "_ubse.tpl", *CRDS],
    "matrixcontroller": [PARTS / "_common.tpl", *CRDS],
    "superpodexporter": [PARTS / "_common.tpl", PARTS / "_ubse.tpl"],
    "elastic": [PARTS / "_common.tpl", RECORDS_CRD],
    "cpupin": [PARTS / "_common.tpl"],
}
# `helm upgrade --reuse-values` leaves out what the installed chart did not have.
OPTIONAL = {("matrixcontroller", "admissionPolicy"), *((chart, "global") for chart in COPIES)}


def closed(schema):
    """A misspelt value is an error, and not a setting that silently does nothing."""
    if "properties" not in schema:
        return schema
    properties = {key: closed(value) for key, value in sorted(schema["properties"].items())}
    others = schema.get("additionalProperties", False)
    return schema | {"properties": properties, "additionalProperties": others}


def shared_files():
    """The right text, by path."""
    properties = yaml.safe_load((PARTS / "values.yaml").read_text())
    files = {}
    for chart, sources in COPIES.items():
        folder = ROOT / "charts" / chart
        for source in sources:
            text = source.read_text()
            if source.parent.name == "crds":
                # Helm 3's `show crds` joins the files with nothing between them.
                files[folder / "crds" / source.name] = "---\n" + text
            else:
                own = text.replace('"superpod.', f'"superpod.{chart}.')
                files[folder / "templates" / source.name] = own
        # Helm drops a value that is set to null, and the templates need these.
        values = [(k, v) for k, v in properties[chart].items() if (chart, k) not in OPTIONAL]
        required = [k for k, v in values if k in ("port", "replicas") or "properties" in v]
        schema = closed({"type": "object", "required": required, "properties": properties[chart]})
        files[folder / "values.schema.json"] = json.dumps(schema, indent=2) + "\n"
    return files


if __name__ == "__main__":
    for path, text in shared_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

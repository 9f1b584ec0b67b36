"""What release 0.1.0 stored, from fixtures/released."""

import json
from datetime import UTC, datetime
from pathlib import Path

import yaml

_FOLDER = Path(__file__).parents[1] / "fixtures/released"
_STORED_AT = "2030-01-01T00:00:00Z"


def _documents(name):
    return list(yaml.safe_load_all((_FOLDER / name).read_text()))


CRDS = {crd["spec"]["names"]["plural"]: crd for crd in _documents("crds.yaml")}
(REPORTS,) = _documents("reports.yaml")
"""By situation, by what the agent had seen before, and by node."""
(_CLUSTER,) = _documents("cluster.yaml")

BEFORE = {
    "0": "one-1 one-2 one-3 one-4 two-1 two-2 two-3 two-4",
    "3": "clos1 clos2",
    "5": "held1 held2 held3 held4",
    "a": "rack1 rack2 rack3 rack4",
}
AFTER = BEFORE | {
    "0": "one-1 one-2 one-3 one-4",
    "ub-two-1": "two-1 two-2 two-3 two-4",
    "ub-none1": "none1 none2 none3 none4",
    "7": "npu-1 npu-2",
}
"""The members of each SuperPod of the stored cluster, once its controller is upgraded."""
FINDINGS = {
    "crd-outdated CustomResourceDefinition/matrixmetrics.matrix.openfuyao.cn",
    "crd-outdated CustomResourceDefinition/superpods.matrix.openfuyao.cn",
    "membership-will-change HyperNode/hn-t1-0",
    "membership-will-change SuperPod/superpod-0",
    "membership-will-change SuperPod/superpod-7",
    "membership-will-change SuperPod/superpod-ub-none1",
    "membership-will-change SuperPod/superpod-ub-two-1",
    "gang-will-split PodGroup/default/across",
}
"""What the doctor says of that upgrade, with a gang `across` both racks of the id 0."""


def stored_cluster(now):
    """Its objects by plural, as if they had been written at that Unix time."""
    moment = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return json.loads(json.dumps(_CLUSTER).replace(_STORED_AT, moment))

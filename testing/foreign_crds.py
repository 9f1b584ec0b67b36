"""CRDs that have our names and somebody else's schema."""

from simulator.cluster.apiserver.crds import crd

KINDS = ("SuperPod", "MatrixMetric")
_SPEC = {"type": "object", "properties": {"theirs": {"type": "string"}}}
_VERSION = {
    "name": "v1",
    "served": True,
    "storage": True,
    "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": _SPEC}}},
}
FOREIGN_CRDS = [crd(f"{kind.lower()}s") for kind in KINDS]
for definition in FOREIGN_CRDS:
    definition["spec"]["versions"] = [_VERSION]

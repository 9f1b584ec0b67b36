"""Provides the CRDs that a simulation can install."""

import copy
import functools
from importlib import resources
from typing import Any

import msgspec

from superpod.api.crd_schema import our_crds
from superpod.api.resources import ASCEND_JOBS, JOBS, PODGROUPS, Resource
from superpod.api.waiting import QUEUES


def build_crd(kind: Resource[Any], scope: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Build the CRD of a kind with one version."""
    version = {"name": kind.version, "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.full_name},
        "spec": {
            "group": kind.group,
            "scope": scope,
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [version | {"schema": {"openAPIV3Schema": copy.deepcopy(schema)}}],
        },
    }


def _without_schema(kind: Resource[Any], scope: str = "Namespaced") -> dict[str, Any]:
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    made = build_crd(kind, scope, anything)
    # Volcano writes the status of a PodGroup with a plain update.
    if kind is not PODGROUPS:
        made["spec"]["versions"][0]["subresources"] = {"status": {}}
    return made


@functools.cache
def _all() -> dict[str, dict[str, Any]]:
    hypernodes = (resources.files("simulator.cluster.apiserver") / "hypernodes.yaml").read_text(
        "utf-8"
    )
    crds = [msgspec.yaml.decode(text) for text in (*our_crds().split("\n---\n"), hypernodes)]
    crds += [_without_schema(JOBS), _without_schema(PODGROUPS), _without_schema(ASCEND_JOBS)]
    crds.append(_without_schema(QUEUES, "Cluster"))
    return {crd["spec"]["names"]["plural"]: crd for crd in crds}


def crd(plural: str, *, tier_name: bool = True) -> dict[str, Any]:
    """Return the CRD of a kind.

    With `tier_name` off, the HyperNode CRD prunes that field, as it did before Volcano 1.14.
    """
    found: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(_all()[plural]))
    if not tier_name:
        schema = found["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        schema["properties"]["spec"]["properties"].pop("tierName", None)
    return found

"""Clusters for `superpod export` to read, and Kueue's kinds for doctor to find."""

import itertools
import json

import msgspec

from simulator.cluster.apiserver.crds import build_crd
from superpod.api.kueue import HOSTNAME_LABEL, Kueue
from superpod.api.names import OUTPUT_LABEL, Pair
from superpod.api.node import FullNode
from superpod.api.superpod import SuperPod
from superpod.export.source import Source

RACK, ZONE = "example.com/rack", "example.com/zone"
TIERS = {"rack": RACK, "zone": ZONE}


def source(*superpods, ids=(), nodes=None, highest_tier=None):
    """Each SuperPod is a list of node names or a number of nodes, or (that, rack, zone).

    `nodes` has further fields for some of the Nodes: `labels`, `host`, `reported` and `taints`.
    """
    serial, stored, found = itertools.count(1), {}, {}
    for number, entry in enumerate(superpods):
        names, *values = entry if isinstance(entry, tuple) else (entry,)
        if isinstance(names, int):
            names = [f"node{next(serial)}" for _ in range(names)]
        superpod_id, parents = ids[number] if ids else str(number), _parents(values)
        labels = {p["label"]: p["value"] for p in parents} | {OUTPUT_LABEL: superpod_id}
        own = {name: (nodes or {}).get(name, {}) for name in names}
        found |= {name: _node(name, labels, fields) for name, fields in own.items()}
        members = [{"name": n, "source": "label", "hostName": own[n].get("reported")} for n in own]
        group = {"name": "group", "tier": 1, "nodes": [{"name": name} for name in names]}
        superpod = {
            "metadata": {"name": Pair.of_id(superpod_id).superpod},
            "spec": {"superPodId": superpod_id, "tier": 1, "groups": [group]},
            "status": {"members": members, "parents": parents},
        }
        stored[superpod["metadata"]["name"]] = msgspec.convert(superpod, SuperPod)
    return Source(stored, found, highest_tier)


def _parents(values):
    return [
        {
            "name": f"hn-t{index + 2}-" + "-".join(filter(None, values[index:])),
            "tier": index + 2,
            "tierName": name,
            "label": label,
            "value": value,
        }
        for index, ((name, label), value) in enumerate(zip(TIERS.items(), values, strict=False))
        if value
    ]


def _node(name, labels, fields):
    labels = labels | {HOSTNAME_LABEL: name, "kubernetes.io/os": "linux"} | fields.get("labels", {})
    node = {
        "metadata": {"name": name, "labels": {k: v for k, v in labels.items() if v is not None}},
        "spec": {"taints": fields.get("taints", [])},
        "status": {"addresses": [{"type": "Hostname", "address": fields.get("host", name)}]},
    }
    return msgspec.json.decode(json.dumps(node), type=FullNode)


def kueue_crds(version="v1beta2"):
    """Kueue's two kinds, without a schema."""
    anything, kueue = (
        {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        Kueue(version),
    )
    return [build_crd(k, "Cluster", anything) for k in (kueue.topology_kind, kueue.flavor_kind)]


def kueue_objects(name, levels, version="v1beta2", **flavor):
    """A Topology and its ResourceFlavor."""
    common = {"apiVersion": f"kueue.x-k8s.io/{version}", "metadata": {"name": name}}
    spec = {"topologyName": name, "nodeLabels": {"kubernetes.io/os": "linux"}} | flavor
    return [
        common | {"kind": "Topology", "spec": {"levels": [{"nodeLabel": key} for key in levels]}},
        common | {"kind": "ResourceFlavor", "spec": spec},
    ]

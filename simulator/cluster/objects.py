"""Reads stored objects as plain JSON, without the product's own types."""

from collections.abc import Mapping

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Storage

MANAGED = ("superpods", "hypernodes")
VOLCANO_SOURCE = "volcano.sh/network-topology-source"

Tiers = tuple[tuple[str, str], ...]
"""This has the name and the label of each tier above the SuperPod, nearest first."""


def members_of(obj: Json | None) -> list[str]:
    spec = obj["spec"] if obj else {}
    if "groups" in spec:
        return [node["name"] for group in spec["groups"] for node in group.get("nodes", ())]
    return [member["selector"]["exactMatch"]["name"] for member in spec.get("members", ())]


def children_of(hypernode: Json | None) -> list[str]:
    members = hypernode["spec"].get("members", ()) if hypernode else ()
    return [m["selector"]["exactMatch"]["name"] for m in members if m["type"] == "HyperNode"]


def subtree(hypernodes: Mapping[str, Json], name: str) -> list[str]:
    """Name a HyperNode and all that are below it, each once, even if they form a cycle."""
    found = [name]
    for parent in found:
        found += [c for c in children_of(hypernodes.get(parent)) if c not in found]
    return found


def nodes_under(hypernodes: Mapping[str, Json], name: str) -> set[str]:
    names = subtree(hypernodes, name)
    return {member for n in names for member in members_of(hypernodes.get(n))} - set(names)


def parents_of(superpod: Json | None) -> list[Json]:
    return list((superpod or {}).get("status", {}).get("parents", ()))


def is_vacant(hypernode: Json) -> bool:
    return [name.startswith("superpod-vacant-") for name in members_of(hypernode)] == [True]


def linkage_of(config: Json | None) -> bool | None:
    chosen: bool | None = (config or {}).get("spec", {}).get("hypernodeEnabled")
    return chosen


def quarantine_choice_of(config: Json | None) -> str | None:
    chosen: str | None = (config or {}).get("spec", {}).get("quarantine")
    return chosen


def tiers_of(config: Json | None) -> Tiers | None:
    chosen = (config or {}).get("spec", {}).get("tierLabels")
    return None if chosen is None else tuple((tier["name"], tier["label"]) for tier in chosen)


def conditions_of(obj: Json | None) -> dict[str, Json]:
    return {c["type"]: c for c in (obj or {}).get("status", {}).get("conditions", ())}


def is_ours(obj: Json) -> bool:
    labels = obj["metadata"].get("labels", {})
    return bool(labels.get("app.kubernetes.io/managed-by") == "matrixcontroller")


def is_foreign(obj: Json) -> bool:
    return VOLCANO_SOURCE in obj["metadata"].get("labels", {})


def label_of(node: Json) -> str:
    return str(node["metadata"].get("labels", {}).get("unifiedbus.com/superpod", ""))


def taints_of(node: Json | None) -> list[Json]:
    return list((node or {}).get("spec", {}).get("taints", ()))


def fault_taint_of(node: Json | None) -> Json | None:
    ours = ("matrix.openfuyao.cn/fabric-fault", "NoSchedule")
    return next((t for t in taints_of(node) if (t["key"], t["effect"]) == ours), None)


def tainted_nodes(storage: Storage) -> list[str]:
    return sorted(name for name, node in storage.objects("nodes").items() if fault_taint_of(node))


def quarantine_of(superpod: Json | None) -> dict[str, Json]:
    return {e["node"]: e for e in (superpod or {}).get("status", {}).get("quarantine", ())}


def is_ready(node: Json | None) -> bool:
    return conditions_of(node).get("Ready", {}).get("status") == "True"


def is_exempt(node: Json) -> bool:
    meta = node["metadata"]
    never = meta.get("annotations", {}).get("matrix.openfuyao.cn/quarantine") == "never"
    return never or "node-role.kubernetes.io/control-plane" in meta.get("labels", {})


def is_closed(node: Json, *tolerated: Json | None) -> bool:
    """Tell whether a cordon, or a taint other than these, keeps new pods off the Node."""
    tainted = any(t["effect"] != "PreferNoSchedule" and t not in tolerated for t in taints_of(node))
    return tainted or bool(node.get("spec", {}).get("unschedulable"))


def our_hypernodes(storage: Storage) -> dict[str, Json]:
    return {name: obj for name, obj in storage.objects("hypernodes").items() if is_ours(obj)}


def tier_offers(hypernode: Json | None) -> set[int | str]:
    """Give the number and the name by which a gang can ask for one of our upper HyperNodes."""
    spec = hypernode["spec"] if hypernode and is_ours(hypernode) else {"tier": 1}
    return {spec[key] for key in ("tier", "tierName") if key in spec and spec["tier"] > 1}


def keeps_tier_name(storage: Storage) -> bool:
    schema = storage.collections["hypernodes"].schema or {}
    return "tierName" in schema["properties"]["spec"]["properties"]


def parent_object(name: str, children: list[str]) -> Json:
    """Build somebody else's HyperNode of tier 2."""
    members = [{"type": "HyperNode", "selector": {"exactMatch": {"name": c}}} for c in children]
    meta = {"name": name, "labels": {VOLCANO_SOURCE: "ufm"}}
    return {"metadata": meta, "spec": {"tier": 2, "members": members}}

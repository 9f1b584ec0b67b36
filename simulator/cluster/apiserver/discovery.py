"""Lists the server's kinds in the aggregated form that `/api` and `/apis` answer with."""

from collections.abc import Iterable

from simulator.cluster.apiserver.collection import Collection, Json

ROOTS = ("/api", "/apis")
_VERBS = ["create", "delete", "get", "list", "patch", "update", "watch"]


def discovery(root: str, collections: Iterable[Collection]) -> Json:
    groups: dict[str, list[Json]] = {}
    for collection in collections:
        if ("/" in collection.api_version) == (root == "/apis"):
            resource = {
                "resource": collection.plural,
                "responseKind": {"kind": collection.kind},
                "scope": "Namespaced" if collection.namespaced else "Cluster",
                "verbs": _VERBS,
            }
            groups.setdefault(collection.api_version, []).append(resource)
    items = []
    for api_version, resources in groups.items():
        group, _, version = api_version.rpartition("/")
        served = {"version": version, "resources": resources, "freshness": "Current"}
        items.append({"metadata": {"name": group}, "versions": [served]})
    return {"kind": "APIGroupDiscoveryList", "items": items}

"""Translates HTTP requests into calls on the storage."""

import asyncio
import itertools
import re
from collections.abc import Callable
from typing import Self
from urllib.parse import unquote

import msgspec

from simulator.cluster.apiserver.collection import Json, event_line
from simulator.cluster.apiserver.discovery import ROOTS, discovery
from simulator.cluster.apiserver.errors import StatusError, expired
from simulator.cluster.apiserver.selectors import Selection
from simulator.cluster.apiserver.storage import Storage, key_of
from simulator.cluster.apiserver.watch import Watch
from superpod.kube.transport import STRATEGIC_MERGE_PATCH, Request

_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?P<status>/status)?)?"
)
_NAME_SELECTOR = re.compile(r"metadata\.name=([^,]+)")
_PARAMETERS = {
    "allowWatchBookmarks",
    "continue",
    "fieldManager",
    "fieldSelector",
    "labelSelector",
    "limit",
    "timeout",
}
_WATCH_PARAMETERS = _PARAMETERS | {"resourceVersion", "timeoutSeconds", "watch"}
_VERBS = {
    ("GET", False): "list",
    ("GET", True): "get",
    ("POST", False): "create",
    ("PUT", True): "update",
    ("PATCH", True): "patch",
    ("DELETE", True): "delete",
}
WRITE_VERBS = frozenset({"create", "update", "patch", "delete"})


class Route(msgspec.Struct, frozen=True):
    """Holds a request together with the verb, kind and object that it addresses."""

    request: Request
    verb: str
    plural: str
    namespace: str | None
    key: str | None
    """This is the key of the object that the path or a field selector names, if any."""
    status: bool
    selection: Selection | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        if request.path in ROOTS and "as=APIGroupDiscoveryList" in request.accept:
            return cls(request, "discover", "", None, None, status=False)
        path, params = _PATH.fullmatch(request.path), request.params
        selector = _NAME_SELECTOR.fullmatch(params.get("fieldSelector", ""))
        verb = _VERBS.get((request.method, bool(path and path["name"])))
        known = _PARAMETERS | {"dryRun"} if verb in ("create", "patch") else _PARAMETERS
        if verb == "list" and params.get("resourceVersion") == "0" and "watch" not in params:
            known = known | {"resourceVersion"}
        if verb == "list" and params.get("watch") == "true" and params.get("resourceVersion"):
            verb, known = "watch", _WATCH_PARAMETERS
        if not (path and verb) or params.keys() - known:
            raise NotImplementedError(f"{request.method} {request.path} {dict(params)}")
        name, namespace = (
            unquote(path["name"] or (selector[1] if selector else "")),
            path["namespace"],
        )
        key = key_of(name, namespace) if name else None
        selection = None if name else Selection.of(namespace, params)
        return cls(request, verb, path["plural"], namespace, key, bool(path["status"]), selection)


class Rest:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._tokens = itertools.count()

    def handle(self, route: Route, actor: str) -> tuple[int, bytes]:
        """Answer any request but a watch, with an HTTP status and a body."""
        try:
            result = self._result(route, actor)
        except StatusError as error:
            return error.code, error.body
        return 201 if route.verb == "create" else 200, msgspec.json.encode(result)

    def feed(self, route: Route, watch: Watch) -> Callable[[], None]:
        """Feed the watch, until the result is called. Raises `StatusError` for an unknown kind."""
        collection, params = self._storage.collection(route.plural), route.request.params

        since = int(params["resourceVersion"])

        def time_out() -> None:
            collection.unsubscribe(watch, route.key)
            # A real server is never idle, since it renews Leases of its own.
            self._storage.version += 1
            if params.get("allowWatchBookmarks") and self._storage.version >= since:
                bookmark = {"metadata": {"resourceVersion": str(self._storage.version)}}
                watch.send(event_line("BOOKMARK", msgspec.json.encode(bookmark)))
            watch.end()

        try:
            collection.subscribe(watch, since, route.key, route.selection)
        except StatusError as error:
            watch.expired = True
            watch.send(event_line("ERROR", error.body))
            watch.end()
        timer = asyncio.get_running_loop().call_later(int(params["timeoutSeconds"]), time_out)

        def stop() -> None:
            timer.cancel()
            collection.unsubscribe(watch, route.key)

        return stop

    def _result(self, route: Route, actor: str) -> Json:
        storage = self._storage
        actor = route.request.params.get("fieldManager", actor)
        body: Json = msgspec.json.decode(route.request.body or b"{}")
        if route.namespace and "metadata" in body:
            body["metadata"]["namespace"] = route.namespace
        dry_run = "dryRun" in route.request.params
        match route.verb:
            case "discover":
                return discovery(route.request.path, storage.collections.values())
            case "list":
                return self._list(route)
            case "get":
                return storage.get(route.plural, route.key or "")
            case "create":
                return storage.create(route.plural, body, actor, dry_run=dry_run)
            case "update":
                return storage.update(route.plural, body, actor, status=route.status)
            case "patch":
                return storage.patch(
                    route.plural,
                    route.key or "",
                    body,
                    actor,
                    status=route.status,
                    dry_run=dry_run,
                    strategic=route.request.content_type == STRATEGIC_MERGE_PATCH,
                )
        kept = storage.delete(
            route.plural,
            route.key or "",
            actor,
            body.get("preconditions"),
            grace=body.get("gracePeriodSeconds"),
            foreground=body.get("propagationPolicy") == "Foreground",
            dry_run="dryRun" in body,
        )
        return kept or {"kind": "Status", "apiVersion": "v1", "status": "Success"}

    def _list(self, route: Route) -> Json:
        collection, params = self._storage.collection(route.plural), route.request.params
        if "continue" in params:
            version, items = collection.pages.pop(params["continue"], (-1, []))
            if version < collection.oldest:
                raise expired("the provided continue parameter is too old")
        else:
            keys = _named(collection.objects, route.key) if route.key else collection.objects
            version, items = self._storage.version, [collection.objects[k] for k in sorted(keys)]
            items = list(filter(route.selection.matches, items)) if route.selection else items
        limit = int(params.get("limit", len(items)))
        meta = {"resourceVersion": str(version)}
        if items[limit:]:
            meta["continue"] = str(next(self._tokens))
            collection.pages[meta["continue"]] = version, items[limit:]
        return {"kind": f"{collection.kind}List", "metadata": meta, "items": items[:limit]}


def _named(objects: dict[str, Json], key: str) -> list[str]:
    """Find the keys that a name selects. Without a namespace, it matches in every namespace."""
    return [key] if key in objects else [other for other in objects if other.endswith(f"/{key}")]

"""Keeps simulated Nodes on a real cluster. Nothing here writes to what this run did not make."""

import contextlib
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.nodes import NOT_READY, set_ready, set_taint
from superpod.api.lease import micro_time
from superpod.api.resources import LEASES, MATRIXMETRICS, NODES, Resource
from superpod.kube.api import Api
from superpod.kube.transport import ApiError

MARK = "matrix.openfuyao.cn/simulated"
RUN = "matrix.openfuyao.cn/simulation"
TAINT = {"key": MARK, "value": "true", "effect": "NoSchedule"}
_NODE_LEASES = replace(LEASES, namespace="kube-node-lease")
_CONFLICT_RETRIES = 10


class ClusterNodes:
    """Tracks this run's Nodes. Each method may raise `ApiError`, and can be repeated after it."""

    def __init__(self, api: Api) -> None:
        self.tainted = False
        self._api = api
        self._run = uuid.uuid4().hex[:12]
        self._uids: dict[str, str | None] = {}
        """This has the uid of each of our Nodes, or None until we know that its create landed."""

    @property
    def names(self) -> list[str]:
        return list(self._uids)

    async def existing(self) -> dict[str, bool]:
        """Name every Node of the cluster, and say whether it is a simulated one."""
        found, params = {}, {"limit": "500"}
        while True:
            page = msgspec.json.decode(await self._api.read(NODES.path(), params))
            for node in page["items"]:
                found[node["metadata"]["name"]] = MARK in node["metadata"].get("labels", {})
            if not page["metadata"].get("continue"):
                return found
            params["continue"] = page["metadata"]["continue"]

    async def create(self, node: Json) -> bool:
        """Create the Node. Return False if somebody else's Node has its name."""
        name = node["metadata"]["name"]
        node["metadata"]["labels"] |= {MARK: "true", RUN: self._run, "kubernetes.io/hostname": name}
        node["spec"] = {"taints": [TAINT] if self.tainted else []}
        self._uids.setdefault(name, None)
        try:
            await self._send("POST", NODES, body=node)
        except ApiError as error:
            if error.status != 409:
                raise
        if not await self.own(name):
            del self._uids[name]
            return False
        await self.set_ready(name, ready=True)
        return True

    async def edit(self, name: str, change: Callable[[Json], None], *subresource: str) -> None:
        async def attempt() -> None:
            if node := await self.own(name):
                change(node)
                with ignoring(404):
                    await self._send("PUT", NODES, name, *subresource, body=node)

        await retry_conflicts(attempt)

    async def set_ready(self, name: str, *, ready: bool) -> None:
        """Set the Node's condition and its taint, since a test cluster may have no controller."""
        await self.edit(name, lambda node: set_ready(node, ready=ready, now=time.time()), "status")
        await self.edit(name, lambda node: set_taint(node, NOT_READY, present=not ready))

    async def heartbeat(self, name: str) -> None:
        """Renew the Node's Lease, as its kubelet would, so that it does not turn NotReady."""
        if not (uid := self._uids.get(name)):
            return
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}
        now = micro_time(time.time())
        spec = {"spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now}}
        lease = await self._get(_NODE_LEASES, name)
        if lease is None:
            meta = {"metadata": {"name": name, "ownerReferences": [owner]}}
            await self._send("POST", _NODE_LEASES, body=meta | spec)
        elif _is_owned(lease, uid):
            await self._send("PUT", _NODE_LEASES, name, body=lease | spec)

    async def remove(self, name: str) -> None:
        """Delete the Node with its report and Lease, as a test cluster may collect no garbage."""
        if name not in self._uids:
            return
        if node := await self.own(name):
            await self._delete(NODES, node)
        dependents: tuple[Resource[Any], ...] = (MATRIXMETRICS, _NODE_LEASES)
        for resource in dependents:
            if (obj := await self._get(resource, name)) and _is_owned(obj, self._uids[name]):
                await self._delete(resource, obj)
        del self._uids[name]

    async def own(self, name: str) -> Json | None:
        if name not in self._uids or (node := await self._get(NODES, name)) is None:
            return None
        if self._uids[name] is None and node["metadata"].get("labels", {}).get(RUN) == self._run:
            self._uids[name] = node["metadata"]["uid"]
        return node if node["metadata"]["uid"] == self._uids[name] else None

    async def _get(self, resource: Resource[Any], name: str) -> Json | None:
        with ignoring(404):
            return dict(msgspec.json.decode(await self._api.read(resource.path(name))))
        return None

    async def _delete(self, resource: Resource[Any], obj: Json) -> None:
        options = {"preconditions": {"uid": obj["metadata"]["uid"]}}
        with ignoring(404, 409):
            await self._send("DELETE", resource, obj["metadata"]["name"], body=options)

    async def _send(self, method: str, resource: Resource[Any], *path: str, body: Json) -> None:
        await self._api.exchange(method, resource.path(*path), {}, body)


@contextlib.contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def _is_owned(obj: Json, uid: str | None) -> bool:
    return any(owner["uid"] == uid for owner in obj["metadata"].get("ownerReferences", ()))


async def retry_conflicts(attempt: Callable[[], Awaitable[None]]) -> None:
    """Repeat a read and its write while somebody else's write comes between them."""
    for _ in range(_CONFLICT_RETRIES):
        with ignoring(409):
            return await attempt()
    return await attempt()

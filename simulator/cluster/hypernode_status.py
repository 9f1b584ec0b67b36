"""Models the one thing that Volcano does to HyperNodes: it writes their status just after we do."""

import asyncio

from simulator.cluster.apiserver.storage import Change, Storage
from simulator.cluster.objects import members_of

_DELAY = 0.02


def count_hypernode_members(storage: Storage) -> None:
    def count(name: str) -> None:
        if stored := storage.objects("hypernodes").get(name):
            status = {"nodeCount": len(set(members_of(stored)))}
            storage.update("hypernodes", stored | {"status": status}, "volcano", status=True)

    def changed(change: Change) -> None:
        if change.plural == "hypernodes" and change.actor != "volcano":
            asyncio.get_running_loop().call_later(_DELAY, count, change.name)

    storage.observers.append(changed)

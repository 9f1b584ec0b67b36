"""Takes and restores snapshots of etcd, with our objects, the Leases and parts of the Nodes."""

import copy
from collections.abc import Callable

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.nodes import set_taint
from simulator.cluster.objects import fault_taint_of

_KINDS = ("nodes", "matrixmetrics", "superpodconfigs", "superpods", "hypernodes", "leases")


def take_snapshot(storage: Storage) -> Callable[[], None]:
    """Take a snapshot, and return the function that restores it.

    Kubelets and the garbage collector are taken to catch up at once, so the same Nodes exist
    afterwards as before, and no report outlives its Node. Of each Node, only the labels and the
    taint of quarantine go back.
    """
    version, saved = storage.version, {kind: dict(storage.objects(kind)) for kind in _KINDS}

    def restore() -> None:
        nodes = dict(storage.objects("nodes"))
        same = {name for name, old in saved["nodes"].items() if _uid(nodes.get(name)) == _uid(old)}
        for name in same:
            labels = {"labels": saved["nodes"][name]["metadata"]["labels"]}
            node = nodes[name] = copy.deepcopy(nodes[name])
            node["metadata"] |= labels
            ours = fault_taint_of(saved["nodes"][name])
            if taint := ours or fault_taint_of(node):
                set_taint(node, taint, present=bool(ours))
        reports = {name: obj for name, obj in saved["matrixmetrics"].items() if name in same}
        storage.restore(version, saved | {"nodes": nodes, "matrixmetrics": reports})

    return restore


def _uid(obj: Json | None) -> str | None:
    return obj["metadata"]["uid"] if obj else None

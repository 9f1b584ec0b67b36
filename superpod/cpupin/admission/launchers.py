"""This module moves the core request of a pinned guest's launcher pod to the sidecar.

The kubelet gives `PINNED_CPUS` only to the container that holds the cores, and KubeVirt asks for
them in `compute`. So they move to the hook. No cpuset confines either container.
"""

from typing import Any

import msgspec

from superpod.api.quantity import Quantities
from superpod.cpupin.admission.guests import NO_MIGRATION, is_hook
from superpod.cpupin.model import RefusalError
from superpod.cpupin.names import is_core_resource

_MIGRATION_LABEL = "kubevirt.io/migrationJobUID"
_AMOUNTS = ("requests", "limits")


class _Container(msgspec.Struct):
    name: str
    args: list[str] = []
    resources: dict[str, Any] = {}

    def amounts(self, kind: str, ours: bool) -> Quantities:
        """Return its requests or limits: those for cores if `ours`, and else all the others."""
        listed = msgspec.convert(self.resources.get(kind) or {}, Quantities)
        return {name: amount for name, amount in listed.items() if is_core_resource(name) == ours}


class _Spec(msgspec.Struct):
    containers: list[_Container]


class _Pod(msgspec.Struct):
    spec: _Spec


def admit_launcher(pod: dict[str, Any], labels: dict[str, str]) -> dict[str, Any]:
    """Return the values to set, by JSON pointer. A pod that already has them gets none."""
    if _MIGRATION_LABEL in labels:
        raise RefusalError(f"{NO_MIGRATION}; restart it instead")
    containers = list(enumerate(msgspec.convert(pod, _Pod).spec.containers))
    computes = [(index, c) for index, c in containers if c.name == "compute"]
    hooks = [
        (i, c) for i, c in containers if c.name.startswith("hook-sidecar-") and is_hook(c.args)
    ]
    if not (computes and hooks) or not any(
        container.amounts("limits", ours=True) for _, container in (computes[0], hooks[0])
    ):
        raise RefusalError(
            "this launcher pod lacks the pinning sidecar or the cores, so its guest did not pass "
            "the webhook; create the VirtualMachineInstance again"
        )
    (source, compute), (target, hook) = computes[0], hooks[0]
    if not compute.amounts("limits", ours=True):
        return {}
    kept = {kind: compute.amounts(kind, ours=False) for kind in _AMOUNTS}
    cores = compute.amounts("limits", ours=True)
    moved = {kind: hook.amounts(kind, ours=False) | cores for kind in _AMOUNTS}
    return {
        f"/spec/containers/{source}/resources": compute.resources | kept,
        f"/spec/containers/{target}/resources": hook.resources | moved,
    }

"""Judges the taints and conditions of the Nodes, once nothing changes any more.

It goes by the faults that the SuperPods list, which the oracle holds to the hardware.
"""

from collections import defaultdict
from collections.abc import Iterator

from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.objects import conditions_of, members_of, tainted_nodes
from simulator.hardware.fabric import Fabric
from simulator.invariants.faults import Fault, open_faults
from simulator.invariants.history import History


class SettledMarks:
    def __init__(self, storage: Storage, fabric: Fabric, history: History) -> None:
        self._storage = storage
        self._fabric = fabric
        self._history = history
        self._mode = history.quarantine.latest
        self._members = set[str]()
        self._faults = defaultdict[str, list[Fault]](list)
        for superpod in storage.objects("superpods").values():
            self._members.update(members_of(superpod))
            for fault in sorted(open_faults(superpod)):
                for name in fault[1:] if fault[0] != "ServerMissing" else ():
                    self._faults[name].append(fault)

    def needless_taints(self) -> Iterator[str]:
        tainted = tainted_nodes(self._storage)
        for name in tainted:
            if self._mode in ("off", "dry-run"):
                yield f"{name} is still tainted, although quarantine is {self._mode}"
            elif self._history.exempt[name].latest:
                yield f"{name} is still tainted, although it is exempt"
            elif not any(self._rests_on(name, fault, tainted) for fault in self._faults[name]):
                yield f"{name} is still tainted, although no fault needs that"

    def wrong_conditions(self) -> Iterator[str]:
        for name, node in sorted(self._storage.objects("nodes").items()):
            status = conditions_of(node).get("UBFabricFault", {}).get("status", "absent")
            allowed = ["True"] if self._faults[name] else ["False", "absent"]
            if self._mode == "off" or name not in self._members:
                allowed = ["absent"]
            elif self._mode is None:
                allowed.append("absent")
            if status not in allowed:
                yield f"{name}: UBFabricFault is {status}, not {' or '.join(allowed)}"

    def _rests_on(self, name: str, fault: Fault, tainted: list[str]) -> bool:
        """Tell whether this node's taint is all that keeps gangs off the fault."""
        if fault[0] == "UrmaFault":
            server = self._fabric.servers[name]
            # No report shows a repair while the server is off, or all its ports are down.
            hidden = server.domain.meshed and not self._fabric.linked(name)
            return server.has_dead_devices or not server.powered or hidden
        return fault[0] == "LinkMissing" and set(fault[1:]).intersection(tainted) == {name}

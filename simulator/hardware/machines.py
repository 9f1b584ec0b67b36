"""Puts a UBS Engine on each server of a fabric, and injects faults into those engines."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from simulator.hardware.fabric import Fabric, Server
from simulator.hardware.ubse.answers import FabricAnswers
from simulator.hardware.ubse.daemons import Daemons
from simulator.hardware.ubse.engine import Engine, EngineFault
from superpod.ubse.codec import Call
from superpod.ubse.errors import Status

UbseFaultKind = Literal[
    "down",
    "slow",
    "garbled",
    "no-master",
    "no-urma",
    "no-id",
    "zero-id",
    "permission-denied",
    "silent",
    "no-state-calls",
]
STATE_CALLS = (Call.CLUSTER_INFO, Call.CABLE_LIST, Call.NODE_STATE)


@dataclass(frozen=True, eq=False)
class UbseFault:
    """Describes a fault of one UBS Engine, in the terms of the scenario step `ubse`."""

    kind: UbseFaultKind
    call: Call | None = None
    delay: float = 0.0

    def engine_faults(self) -> list[EngineFault]:
        return {
            "slow": [EngineFault(self.call, delay=self.delay)],
            "garbled": [EngineFault(self.call, garbled=True)],
            "no-urma": [EngineFault(Call.URMA_DEVICES, status=Status.NOT_SUPPORTED)],
            "no-state-calls": [EngineFault(call, status=Status.NOT_READY) for call in STATE_CALLS],
            "permission-denied": [EngineFault(self.call, status=Status.PERMISSION_DENIED)],
        }.get(self.kind, [])


class Hardware:
    """Holds the fabric and its engines. An engine's state follows from all its present faults."""

    def __init__(self) -> None:
        self.fabric = Fabric()
        self.daemons = Daemons(self.fabric)
        self.answers: dict[str, FabricAnswers] = {}
        self.engines: dict[str, Engine] = {}
        self._faults: dict[str, list[UbseFault]] = {}

    def add(self, name: str, domain: str, *, starting: bool = False, **equipment: Any) -> Server:
        """Add a server. Its daemon is up and has joined its peers at once, unless `starting`."""
        server = self.fabric.add_server(name, domain, **equipment)
        self.daemons.start(server, settled=not starting)
        self.answers[name] = FabricAnswers(self.fabric, self.daemons, name)
        engine = self.engines[name] = Engine(self.answers[name])

        def tell_election() -> None:
            if self.fabric.servers.get(name) is server:
                self.daemons.set_state(name, running=engine.running, hung=engine.hung)

        engine.on_state = tell_election
        self._faults[name] = []
        return server

    def remove(self, name: str) -> None:
        self.fabric.remove_server(name)
        self.engines.pop(name).switch(running=False)
        del self.answers[name], self._faults[name]

    def set_power(self, name: str, *, on: bool) -> None:
        self.fabric.set_power(name, on=on)
        self._refresh(name)

    def online_with(self, name: str) -> set[str]:
        """Name the servers, this one included, that form one cluster once elections settle.

        There are none while this server's daemon is stopped or hung.
        """
        return self.daemons.online_with(name)

    def inject(self, name: str, fault: UbseFault) -> Callable[[], None]:
        """Start a fault of this server's UBS Engine, and return the function that ends it."""
        faults = self._faults[name]
        faults.append(fault)
        self._refresh(name)

        def end() -> None:
            faults.remove(fault)
            if self._faults.get(name) is faults:
                self._refresh(name)

        return end

    def stop(self) -> None:
        for engine in self.engines.values():
            engine.switch(running=False)

    def _refresh(self, name: str) -> None:
        server, engine = self.fabric.servers[name], self.engines[name]
        kinds = {fault.kind for fault in self._faults[name]}
        server.firmware = "absent" if "no-id" in kinds else "zero" if "zero-id" in kinds else "ok"
        self.answers[name].has_master = "no-master" not in kinds
        engine.faults = [each for fault in self._faults[name] for each in fault.engine_faults()]
        running = server.powered and "down" not in kinds
        if running != engine.running:
            engine.switch(running=running)
        if ("silent" in kinds) != engine.hung:
            engine.hang(hung=not engine.hung)

"""Defines the steps that change the hardware."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Annotated, Literal

from simulator.hardware.fabric import CABLES, GI
from simulator.scenario.errors import ScenarioError
from simulator.scenario.records import Names, documented
from simulator.scenario.steps.base import Lasting, Step
from simulator.scenario.target import Target, Undo
from simulator.scenario.values import (
    Amount,
    Choice,
    HostName,
    Label,
    MemoryName,
    Name,
    Size,
    Switch,
    Text,
    integer,
)


def _set_power(step: Step, target: Target, node: str, *, on: bool) -> Undo:
    server = target.server(node)

    def apply(on: bool) -> None:
        if target.has(server):
            target.set_power(node, on=on)

    return target.overrides.set(server, "power", server.powered, on, apply, step.lasts is not None)


def _set_urma(step: Step, target: Target, node: str, name: str, *, faulty: bool) -> Undo:
    server = target.server(node)
    device = target.known("URMA device", name, server.urma)

    def apply(faulty: bool) -> None:
        if target.has(server):
            target.fabric.set_urma(node, name, faulty=faulty)

    return target.overrides.set(
        device, "faulty", device.faulty, faulty, apply, step.lasts is not None
    )


@dataclass(frozen=True, kw_only=True)
class LinkStep(Step):
    nodes: Names
    cable: Annotated[int, integer(1, len(CABLES))] | None = documented(
        "Leave it out for both cables.", None
    )
    seen_by: Name | None = documented("Only this end notices; by default both do.", None)

    def set_link(self, target: Target, *, up: bool) -> Undo:
        if len(self.nodes) != 2:
            raise ScenarioError(f"a link has two nodes, not {len(self.nodes)}")
        fabric, (one, other) = target.fabric, (target.server(node).name for node in self.nodes)
        link, endings = fabric.link(one, other), contextlib.ExitStack()

        def apply(name: str, cable: int, up: bool) -> None:
            if fabric.graph.has_edge(one, other) and fabric.link(one, other) is link:
                fabric.set_link(one, other, up=up, cable=cable, seen_by=name)

        for end in fabric.cable_ends(one, other, self.cable, self.seen_by):
            was_up, set_end = end not in link["down"], functools.partial(apply, *end)
            lasts = self.lasts is not None
            endings.callback(target.overrides.set(link, str(end), was_up, up, set_end, lasts))
        return endings.close


@dataclass(frozen=True, kw_only=True)
class CutLink(LinkStep, Lasting):
    """Cuts the cables between two nodes, or one of them."""

    def apply(self, target: Target) -> Undo:
        return self.set_link(target, up=False)


@dataclass(frozen=True, kw_only=True)
class RestoreLink(LinkStep):
    """Mends the cables between two nodes, or one of them."""

    def apply(self, target: Target) -> None:
        self.set_link(target, up=True)


@dataclass(frozen=True, kw_only=True)
class Isolate(Lasting):
    """Parts some nodes from the rest of their SuperPod: their daemons' network and their cables."""

    nodes: Names
    network_only: Switch = documented("Leave the cables as they are.", False)

    def apply(self, target: Target) -> Undo:
        if not self.nodes:
            raise ScenarioError("name at least one node to isolate")
        names = [target.server(node).name for node in self.nodes]
        return target.fabric.isolate(names, cables=not self.network_only)


@dataclass(frozen=True, kw_only=True)
class LoseNode(Lasting):
    """Cuts a node's power. Its Node stays, and turns NotReady."""

    node: Name

    def apply(self, target: Target) -> Undo:
        return _set_power(self, target, self.node, on=False)


@dataclass(frozen=True, kw_only=True)
class RestoreNode(Step):
    """Powers a lost node on."""

    node: Name

    def apply(self, target: Target) -> None:
        _set_power(self, target, self.node, on=True)


@dataclass(frozen=True, kw_only=True)
class AddNode(Step):
    """Cables a new server into a SuperPod, and joins it to the cluster."""

    node: Name
    super_pod: Label
    host_name: HostName | None = None
    label: Label | None = documented(
        "By default it is labelled like its SuperPod's other nodes.", None
    )
    memory: Size | None = None

    def apply(self, target: Target) -> None:
        peers = target.fabric.members(target.domain(self.super_pod))
        target.add_node(
            self.super_pod,
            self.node,
            self.host_name,
            self.label,
            self.memory,
            labels=peers[0].labels if peers else None,
            starting=True,
        )


@dataclass(frozen=True, kw_only=True)
class RemoveNode(Step):
    """Takes a server away for good, and deletes its Node."""

    node: Name

    def apply(self, target: Target) -> None:
        target.remove_node(self.node)


@dataclass(frozen=True, kw_only=True)
class MoveNode(Step):
    """Recables a server into another SuperPod. Its label stays as it is."""

    node: Name
    to: Label

    def apply(self, target: Target) -> None:
        target.move_node(self.node, self.to)


@dataclass(frozen=True, kw_only=True)
class Borrow(Lasting):
    """Borrows memory from a peer."""

    node: Name
    from_: Name
    size: Size = GI
    name: MemoryName | None = documented("By default it is `from-<lender>`.", None)
    kind: Choice[Literal["numa", "fd"]] = documented("Only NUMA borrows have metrics.", "numa")

    def apply(self, target: Target) -> Undo:
        borrower, lender = target.server(self.node), target.server(self.from_).name
        name = self.name or f"from-{lender}"[:47]
        made = target.fabric.borrow(self.node, lender, name, self.size, self.kind)

        def give_back() -> None:
            if borrower.borrows.get(name) is made:
                del borrower.borrows[name]

        return give_back


@dataclass(frozen=True, kw_only=True)
class Return(Step):
    """Gives borrowed memory back."""

    node: Name
    name: MemoryName

    def apply(self, target: Target) -> None:
        target.known("borrow", self.name, target.server(self.node).borrows)
        target.fabric.give_back(self.node, self.name)


@dataclass(frozen=True, kw_only=True)
class Share(Lasting):
    """Provides a region of shared memory."""

    node: Name
    name: MemoryName
    size: Size = GI
    with_: Names = documented("These peers attach the region.", ())

    def apply(self, target: Target) -> Undo:
        importers = [target.server(node).name for node in self.with_]
        domain = target.server(self.node).domain
        made = target.fabric.share(self.node, self.name, self.size, importers)

        def unshare() -> None:
            if domain.regions.get(self.name) is made:
                del domain.regions[self.name]

        return unshare


@dataclass(frozen=True, kw_only=True)
class Unshare(Step):
    """Removes a region of shared memory."""

    node: Name
    name: MemoryName

    def apply(self, target: Target) -> None:
        target.known("region", self.name, target.server(self.node).domain.regions)
        target.fabric.unshare(self.node, self.name)


@dataclass(frozen=True, kw_only=True)
class FailUrma(Lasting):
    """Makes a URMA device faulty."""

    node: Name
    device: Text = "bonding_dev_1"

    def apply(self, target: Target) -> Undo:
        return _set_urma(self, target, self.node, self.device, faulty=True)


@dataclass(frozen=True, kw_only=True)
class RepairUrma(Step):
    """Makes a URMA device healthy."""

    node: Name
    device: Text = "bonding_dev_1"

    def apply(self, target: Target) -> None:
        _set_urma(self, target, self.node, self.device, faulty=False)


@dataclass(frozen=True, kw_only=True)
class LoadMemory(Lasting):
    """Sets how much of a node's memory is used."""

    node: Name
    used: Amount

    def apply(self, target: Target) -> Undo:
        server = target.server(self.node)

        def apply(used: int) -> None:
            if target.has(server):
                target.fabric.set_used(self.node, used)

        lasts = self.lasts is not None
        return target.overrides.set(server, "used", server.memory_used, self.used, apply, lasts)

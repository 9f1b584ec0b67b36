"""Defines the steps that an operator takes with kubectl."""

import functools
from dataclasses import dataclass
from typing import Literal

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.objects import VOLCANO_SOURCE
from simulator.scenario.errors import ScenarioError
from simulator.scenario.records import Names, ObjectNames, documented
from simulator.scenario.steps.base import Lasting, Step
from simulator.scenario.target import Scope, Target, Undo
from simulator.scenario.values import Choice, Label, Name, ObjectName, Offset, Switch
from superpod.api.names import MANAGED_BY_LABEL

Kind = Literal["SuperPod", "HyperNode", "MatrixMetric"]
EditKind = Literal["add-node", "drop-node", "change-tier", "remove-label"]


def plural(kind: str) -> str:
    return f"{kind.lower()}s"


def _member(node: str) -> Json:
    return {"type": "Node", "selector": {"exactMatch": {"name": node}}}


@dataclass(frozen=True, kw_only=True)
class NodeStep(Step):
    needs = Scope.NODES

    node: Name

    def check(self, target: Target) -> None:
        target.server(self.node)


@dataclass(frozen=True, kw_only=True)
class SetLabel(NodeStep):
    """Sets a Node's SuperPod label."""

    value: Label

    def apply(self, target: Target) -> None:
        target.label(self.node, self.value)


@dataclass(frozen=True, kw_only=True)
class Unlabel(NodeStep):
    """Removes a Node's SuperPod label."""

    def apply(self, target: Target) -> None:
        target.label(self.node, None)


@dataclass(frozen=True, kw_only=True)
class StopAgent(NodeStep, Lasting):
    """Stops a node's agent. A new one starts afterwards."""

    transient = True

    def apply(self, target: Target) -> Undo:
        return target.stop_agent(self.node)


@dataclass(frozen=True, kw_only=True)
class DeleteNode(NodeStep, Lasting):
    """Deletes a Node, whose server stays cabled and online. Afterwards it is registered again."""

    def apply(self, target: Target) -> Undo:
        server = target.server(self.node)

        def apply(registered: bool) -> None:
            if target.has(server):
                target.set_registered(self.node, registered=registered)

        lasts = self.lasts is not None
        return target.overrides.set(server, "registered", server.registered, False, apply, lasts)


@dataclass(frozen=True, kw_only=True)
class SkewClock(Lasting):
    """Sets the wall clock of a node's agent and exporter wrong, or that of the controllers."""

    needs = Scope.NODES

    by: Offset = documented("The clock is ahead by this much, or with a minus sign behind.")
    node: Name | None = documented(
        "Leave it out for the controllers and elastic controllers.", None
    )

    def check(self, target: Target) -> None:
        if self.node is not None:
            target.server(self.node)

    def apply(self, target: Target) -> Undo:
        lasts = self.lasts is not None
        if self.node is None:
            return target.overrides.set(
                target, "skew", 0.0, self.by, target.skew_controllers, lasts
            )
        server = target.server(self.node)
        apply = functools.partial(setattr, server, "clock_skew")
        return target.overrides.set(server, "skew", server.clock_skew, self.by, apply, lasts)


@dataclass(frozen=True, kw_only=True)
class Edit(Step):
    """Edits one of our objects by hand."""

    needs = Scope.CONTROL_PLANE

    kind: Choice[Literal["SuperPod", "HyperNode"]]
    name: ObjectName
    change: Choice[EditKind]
    node: Name | None = documented(
        "Only add-node takes a node; drop-node drops the last member.", None
    )

    def check(self, target: Target) -> None:
        if (self.node is None) == (self.change == "add-node"):
            raise ScenarioError("the change add-node needs a node, and the others take none")
        if self.node is not None:
            target.server(self.node)

    def apply(self, target: Target) -> None:
        target.control.edit(plural(self.kind), self.name, self._change)

    def _change(self, obj: Json) -> None:
        spec = obj["spec"]
        members = spec["members"] if self.kind == "HyperNode" else spec["groups"][0]["nodes"]
        if self.node is not None:
            members.append(_member(self.node) if self.kind == "HyperNode" else {"name": self.node})
        elif self.change == "drop-node":
            del members[-1:]
        elif self.change == "change-tier":
            spec["tier"] += 1
        else:
            obj["metadata"].get("labels", {}).pop(MANAGED_BY_LABEL, None)


@dataclass(frozen=True, kw_only=True)
class Delete(Step):
    """Deletes one of our objects."""

    needs = Scope.CONTROL_PLANE

    kind: Choice[Kind]
    name: ObjectName

    def apply(self, target: Target) -> None:
        target.control.delete(plural(self.kind), self.name)


@dataclass(frozen=True, kw_only=True)
class AddHyperNode(Step):
    """Creates a HyperNode as somebody else would."""

    needs = Scope.CONTROL_PLANE

    name: ObjectName
    nodes: Names
    marked: Switch = documented(
        "Mark it as Volcano's discovery does, so that we do not adopt it.", True
    )

    def check(self, target: Target) -> None:
        if not list(map(target.server, self.nodes)):
            raise ScenarioError("Volcano refuses a HyperNode without nodes")

    def apply(self, target: Target) -> None:
        meta = {"name": self.name, "labels": {VOLCANO_SOURCE: "ufm"} if self.marked else {}}
        spec = {"tier": 1, "members": list(map(_member, self.nodes))}
        target.control.create("hypernodes", {"metadata": meta, "spec": spec})


@dataclass(frozen=True, kw_only=True)
class AddParent(Lasting):
    """Creates somebody else's HyperNode of tier 2, over those of the children that exist."""

    needs = Scope.CONTROL_PLANE

    name: ObjectName
    children: ObjectNames

    def check(self, target: Target) -> None:
        if not self.children:
            raise ScenarioError("Volcano refuses a HyperNode without members")

    def apply(self, target: Target) -> Undo:
        return target.control.add_parent(self.name, self.children)


@dataclass(frozen=True, kw_only=True)
class InstallCrd(Step):
    """Installs or upgrades a CRD."""

    needs = Scope.CONTROL_PLANE

    kind: Choice[Kind]

    def apply(self, target: Target) -> None:
        target.control.install_crd(plural(self.kind))


@dataclass(frozen=True, kw_only=True)
class RemoveCrd(Lasting):
    """Deletes a CRD with all its objects. Our own two come back when the timeline ends."""

    needs = Scope.CONTROL_PLANE

    kind: Choice[Kind]

    def apply(self, target: Target) -> Undo:
        target.control.remove_crd(plural(self.kind))
        return lambda: target.control.install_crd(plural(self.kind))


@dataclass(frozen=True, kw_only=True)
class SetLinkage(Step):
    """Restarts the controllers with HYPERNODE_ENABLED on, off or unset."""

    needs = Scope.CONTROL_PLANE

    enabled: Switch | None = documented("Leave it out to unset the flag.", None)

    def apply(self, target: Target) -> None:
        target.control.replicas.set_linkage(enabled=self.enabled)

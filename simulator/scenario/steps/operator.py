"""Steps that an operator takes with kubectl."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from simulator.apiserver.collection import Json
from simulator.objects import VOLCANO_SOURCE
from simulator.scenario.errors import ScenarioError
from simulator.scenario.shapes import documented
from simulator.scenario.steps.base import Lasting, Reach, Step, Undo
from simulator.scenario.values import Label, Name, ObjectName, Offset, Switch
from superpod.api.names import MANAGED_BY_LABEL

if TYPE_CHECKING:
    from simulator.stage import Stage

Kind = Literal["SuperPod", "HyperNode", "MatrixMetric"]
EditKind = Literal["add-node", "drop-node", "change-tier", "remove-label"]


def plural(kind: str) -> str:
    return f"{kind.lower()}s"


def _member(node: str) -> Json:
    return {"type": "Node", "selector": {"exactMatch": {"name": node}}}


@dataclass(frozen=True, kw_only=True)
class NodeStep(Step):
    needs = Reach.NODES

    node: Name

    def check(self, stage: "Stage") -> None:
        stage.server(self.node)


@dataclass(frozen=True, kw_only=True)
class SetLabel(NodeStep):
    """Sets a Node's SuperPod label."""

    value: Label

    def apply(self, stage: "Stage") -> None:
        stage.label(self.node, self.value)


@dataclass(frozen=True, kw_only=True)
class Unlabel(NodeStep):
    """Removes a Node's SuperPod label."""

    def apply(self, stage: "Stage") -> None:
        stage.label(self.node, None)


@dataclass(frozen=True, kw_only=True)
class StopAgent(NodeStep, Lasting):
    """Stops a node's agent. A new one starts afterwards."""

    transient = True

    def apply(self, stage: "Stage") -> Undo:
        return stage.stop_agent(self.node)


@dataclass(frozen=True, kw_only=True)
class DeleteNode(NodeStep, Lasting):
    """Deletes a Node, whose server stays cabled and online. Afterwards it is registered again."""

    def apply(self, stage: "Stage") -> Undo:
        server = stage.server(self.node)

        def apply(registered: bool) -> None:
            if stage.has(server):
                stage.set_registered(self.node, registered=registered)

        lasts = self.lasts is not None
        return stage.layers.set(server, "registered", server.registered, False, apply, lasts)


@dataclass(frozen=True, kw_only=True)
class SkewClock(Lasting):
    """Sets the wall clock of a node's agent and exporter wrong, or that of the controllers."""

    needs = Reach.NODES

    by: Offset = documented("how far it is ahead, or with a minus sign behind")
    node: Name | None = documented("by default the controllers and elastic controllers", None)

    def check(self, stage: "Stage") -> None:
        if self.node is not None:
            stage.server(self.node)

    def apply(self, stage: "Stage") -> Undo:
        lasts = self.lasts is not None
        if self.node is None:
            return stage.layers.set(stage, "skew", 0.0, self.by, stage.skew_controllers, lasts)
        server = stage.server(self.node)
        apply = functools.partial(setattr, server, "clock_skew")
        return stage.layers.set(server, "skew", server.clock_skew, self.by, apply, lasts)


@dataclass(frozen=True, kw_only=True)
class Edit(Step):
    """Edits one of our objects by hand."""

    needs = Reach.CONTROL_PLANE

    kind: Literal["SuperPod", "HyperNode"]
    name: ObjectName
    change: EditKind
    node: Name | None = documented("for add-node; drop-node takes the last member", None)

    def check(self, stage: "Stage") -> None:
        if (self.node is None) == (self.change == "add-node"):
            raise ScenarioError("the change add-node needs a node, and the others take none")
        if self.node is not None:
            stage.server(self.node)

    def apply(self, stage: "Stage") -> None:
        stage.control.edit(plural(self.kind), self.name, self._change)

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

    needs = Reach.CONTROL_PLANE

    kind: Kind
    name: ObjectName

    def apply(self, stage: "Stage") -> None:
        stage.control.delete(plural(self.kind), self.name)


@dataclass(frozen=True, kw_only=True)
class AddHyperNode(Step):
    """Creates a HyperNode as somebody else would."""

    needs = Reach.CONTROL_PLANE

    name: ObjectName
    nodes: tuple[Name, ...]
    marked: Switch = documented("as Volcano's own discovery marks it; else we may adopt it", True)

    def check(self, stage: "Stage") -> None:
        if not list(map(stage.server, self.nodes)):
            raise ScenarioError("Volcano refuses a HyperNode without nodes")

    def apply(self, stage: "Stage") -> None:
        meta = {"name": self.name, "labels": {VOLCANO_SOURCE: "ufm"} if self.marked else {}}
        spec = {"tier": 1, "members": list(map(_member, self.nodes))}
        stage.control.create("hypernodes", {"metadata": meta, "spec": spec})


@dataclass(frozen=True, kw_only=True)
class AddParent(Lasting):
    """Creates somebody else's HyperNode of tier 2, over those of the children that exist."""

    needs = Reach.CONTROL_PLANE

    name: ObjectName
    children: tuple[ObjectName, ...]

    def check(self, stage: "Stage") -> None:
        if not self.children:
            raise ScenarioError("Volcano refuses a HyperNode without members")

    def apply(self, stage: "Stage") -> Undo:
        return stage.control.add_parent(self.name, self.children)


@dataclass(frozen=True, kw_only=True)
class InstallCrd(Step):
    """Installs or upgrades a CRD."""

    needs = Reach.CONTROL_PLANE

    kind: Kind

    def apply(self, stage: "Stage") -> None:
        stage.control.install_crd(plural(self.kind))


@dataclass(frozen=True, kw_only=True)
class RemoveCrd(Lasting):
    """Deletes a CRD with all its objects. Our own two come back when the timeline ends."""

    needs = Reach.CONTROL_PLANE

    kind: Kind

    def apply(self, stage: "Stage") -> Undo:
        stage.control.remove_crd(plural(self.kind))
        return lambda: stage.control.install_crd(plural(self.kind))


@dataclass(frozen=True, kw_only=True)
class SetLinkage(Step):
    """Restarts the controllers with HYPERNODE_ENABLED on, off or unset."""

    needs = Reach.CONTROL_PLANE

    enabled: Switch | None = documented("by default unset", None)

    def apply(self, stage: "Stage") -> None:
        stage.control.replicas.set_linkage(enabled=self.enabled)

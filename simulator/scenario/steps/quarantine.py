"""Defines the steps that test quarantine: what others do to Nodes, its flag, and new gangs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from simulator.cluster import nodes
from simulator.cluster.apiserver.collection import Json
from simulator.scenario.errors import ScenarioError
from simulator.scenario.records import documented
from simulator.scenario.steps.base import Lasting, Step
from simulator.scenario.steps.operator import NodeStep
from simulator.scenario.target import Scope, Target, Undo
from simulator.scenario.values import Choice, Key, Label, Name, integer
from superpod.api.config import QuarantineChoice
from superpod.api.names import (
    CONTROL_PLANE_ROLE,
    FAULT_CONDITION,
    FAULT_TAINT,
    QUARANTINE_ANNOTATION,
)

T = TypeVar("T")

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


@dataclass(frozen=True, kw_only=True)
class _NodeEdit(NodeStep):
    def _set(
        self,
        target: Target,
        setting: str,
        value: T,
        write: Callable[[Json, T | None], None],
        *,
        status: bool = False,
    ) -> Undo:
        """Write one setting of the Node. Once no step sets it any more, None is written."""
        server = target.with_node(self.node)

        def apply(value: T | None) -> None:
            if target.has(server) and server.registered:
                target.node_edited(self.node, lambda node: write(node, value), status=status)

        return target.overrides.set(server, setting, None, value, apply, self.lasts is not None)


@dataclass(frozen=True, kw_only=True)
class _TaintStep(_NodeEdit):
    key: Key
    effect: Choice[Effect] = "NoSchedule"

    def _set_taint(self, target: Target, value: str | None) -> Undo:
        def write(node: Json, value: str | None) -> None:
            taint = {"key": self.key, "effect": self.effect} | ({"value": value} if value else {})
            nodes.set_taint(node, taint, present=value is not None)

        return self._set(target, f"taint {self.key}:{self.effect}", value, write)


@dataclass(frozen=True, kw_only=True)
class Taint(_TaintStep, Lasting):
    """Taints a Node, as somebody else would."""

    key: Key = "example.com/maintenance"
    value: Label = ""

    def apply(self, target: Target) -> Undo:
        return self._set_taint(target, self.value)


@dataclass(frozen=True, kw_only=True)
class Untaint(_TaintStep):
    """Removes a taint by hand."""

    key: Key = documented("By default it is the taint of quarantine.", FAULT_TAINT)

    def apply(self, target: Target) -> None:
        self._set_taint(target, None)


@dataclass(frozen=True, kw_only=True)
class Cordon(_NodeEdit, Lasting):
    """Marks a Node as unschedulable."""

    def apply(self, target: Target) -> Undo:
        return self._set(target, "cordon", True, functools.partial(_put, "spec.unschedulable"))


@dataclass(frozen=True, kw_only=True)
class SetCondition(_NodeEdit, Lasting):
    """Gives a Node a condition, as a node problem detector would."""

    type: Key
    status: Choice[Literal["True", "False", "Unknown"]] = "True"

    def check(self, target: Target) -> None:
        super().check(target)
        if self.type in ("Ready", FAULT_CONDITION):
            cause = f"{self.type} follows the hardware; use a step such as lose-node or cut-link"
            raise ScenarioError(cause, text=self.type)

    def apply(self, target: Target) -> Undo:
        def write(node: Json, status: str | None) -> None:
            nodes.set_condition(node, self.type, status)

        return self._set(target, f"condition {self.type}", self.status, write, status=True)


@dataclass(frozen=True, kw_only=True)
class Exempt(_NodeEdit, Lasting):
    """Exempts a Node from quarantine."""

    by: Choice[Literal["annotation", "control-plane"]] = documented(
        "Give it our annotation, or the label of a control-plane node.", "annotation"
    )

    def apply(self, target: Target) -> Undo:
        path, value = {
            "annotation": (f"metadata.annotations.{QUARANTINE_ANNOTATION}", "never"),
            "control-plane": (f"metadata.labels.{CONTROL_PLANE_ROLE}", ""),
        }[self.by]
        return self._set(target, self.by, value, functools.partial(_put, path))


def _put(path: str, node: Json, value: object) -> None:
    """Set the field at this path of at most three keys, or remove it if the value is None."""
    *parents, key = path.split(".", 2)
    for parent in parents:
        node = node.setdefault(parent, {})
    node.pop(key, None)
    if value is not None:
        node[key] = value


@dataclass(frozen=True, kw_only=True)
class SetQuarantine(Step):
    """Restarts the controllers with another `--quarantine`."""

    needs = Scope.CONTROL_PLANE

    mode: Choice[QuarantineChoice] | None = documented("Leave it out to unset the flag.", None)

    def apply(self, target: Target) -> None:
        target.control.replicas.set_quarantine(self.mode)


@dataclass(frozen=True, kw_only=True)
class SubmitGang(Lasting):
    """Submits a PodGroup that must stay in one HyperNode, with pods that each fill a node."""

    needs = Scope.CONTROL_PLANE

    name: Name
    size: Annotated[int, integer(1, 1024)] = documented("Give the number of its pods.")
    tier: Annotated[int, integer(1, 64)] = documented("This is the highest tier allowed.", 1)

    def apply(self, target: Target) -> Undo:
        return target.control.submit_gang(self.name, self.size, self.tier)

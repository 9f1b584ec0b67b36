"""Defines the steps that change the tiers above the SuperPods: their labels, and their flag."""

import functools
from dataclasses import dataclass

from simulator.hardware.fabric import Server
from simulator.scenario.errors import ScenarioError
from simulator.scenario.records import Names, documented
from simulator.scenario.steps.base import Lasting, Step
from simulator.scenario.target import Scope, Target, Undo
from simulator.scenario.values import Label, LabelKey, TierLabels


@dataclass(frozen=True, kw_only=True)
class LabelTier(Lasting):
    """Sets or removes the label of a tier, on some Nodes or on those of a whole SuperPod."""

    needs = Scope.NODES

    key: LabelKey = documented("Give the Node label that carries the tier.")
    value: Label = documented("Leave it out to remove the label.", "")
    nodes: Names = ()
    super_pod: Label | None = documented("Label every server that is cabled into it.", None)

    def check(self, target: Target) -> None:
        if bool(self.nodes) == (self.super_pod is not None):
            raise ScenarioError("give either nodes or superPod")
        self.servers(target)

    def servers(self, target: Target) -> list[Server]:
        if self.super_pod is None:
            return list(map(target.server, self.nodes))
        return target.fabric.members(target.domain(self.super_pod))

    def apply(self, target: Target) -> Undo:
        withdrawals = [
            target.overrides.set(
                server,
                f"label {self.key}",
                server.labels.get(self.key, ""),
                self.value,
                functools.partial(target.label_tier, server, self.key),
                self.lasts is not None,
            )
            for server in self.servers(target)
        ]

        def undo() -> None:
            for withdraw in withdrawals:
                withdraw()

        return undo


@dataclass(frozen=True, kw_only=True)
class SetTiers(Step):
    """Restarts the controllers with another `--tier-labels`."""

    needs = Scope.CONTROL_PLANE

    tier_labels: TierLabels | None = documented("Leave it out to unset the flag.", None)

    def apply(self, target: Target) -> None:
        target.control.replicas.set_tiers(self.tier_labels)

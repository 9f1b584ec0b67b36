"""Generates random steps that the hardware, in its present state, allows."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any, TypeVar, get_args

from simulator.hardware.fabric import GI, Domain, Server
from simulator.hardware.machines import UbseFaultKind
from simulator.scenario.setup import MOST_NODES
from simulator.scenario.steps import control_plane, engine, fabric, operator
from simulator.scenario.steps.base import Step
from simulator.scenario.target import Target
from superpod.api.names import Pair

T = TypeVar("T")

DelayedSteps = list[tuple[float, Step]]
"""Each step comes with its delay after the one before. With nothing to act on, there are none."""
Generators = dict[Callable[["StepGenerator"], DelayedSteps], float]
"""Each generator has a weight, which says how often it is picked."""

_LENGTHS = (2.0, 8.0, 20.0, 45.0, 100.0, 200.0, 400.0)
_SKEW = 8 * 3600.0


class StepGenerator:
    """Makes random steps for a target. `GENERATORS` lists the methods that a schedule uses."""

    def __init__(self, target: Target, random: Random) -> None:
        self.target = target
        self.fabric = target.fabric
        self.random = random
        self.serial = itertools.count(1)
        self._room = MOST_NODES - len(self.fabric.servers)
        self._removed: list[str] = []

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def any_of(self, choices: Sequence[T]) -> T:
        return self.random.choice(choices)

    def word(self, *choices: str | None) -> Any:
        """Pick a word for a `Literal` field, whose type the type checker cannot follow here."""
        return self.random.choice(choices)

    def server(self) -> Server:
        return self.any_of(list(self.fabric.servers.values()))

    def node(self) -> str:
        return self.server().name

    def peers(self) -> list[str]:
        """Pick two nodes of one domain, or none if the domain picked has only one."""
        names = list(self.server().domain.slots.values())
        return self.random.sample(names, 2) if len(names) > 1 else []

    def length(self) -> float:
        return self.any_of(_LENGTHS)

    def length_or_forever(self) -> float | None:
        return self.pick(self.length(), self.length(), None)

    def superpod_id(self) -> str:
        domain = self.any_of(list(self.fabric.domains.values()))
        return self.pick(domain.name, domain.name, str(domain.super_pod_id or 0), "9")

    def domain_with_room(self) -> Domain | None:
        domain = self.any_of(list(self.fabric.domains.values()))
        return None if domain.full else domain

    def cut_link(self) -> DelayedSteps:
        nodes = self.peers()
        if not nodes or not self.fabric.servers[nodes[0]].domain.meshed:
            return []
        step = fabric.CutLink(
            nodes=tuple(nodes),
            cable=self.pick(None, None, 1, 2),
            seen_by=self.pick(None, None, None, nodes[0]),
            for_=self.length_or_forever(),
        )
        return _now(step)

    def isolate(self) -> DelayedSteps:
        """One node or half of a mesh is parted from the rest, and may boot meanwhile."""
        domain = self.server().domain
        names = list(domain.slots.values())
        if len(names) < 2 or not domain.meshed:
            return []
        nodes = self.random.sample(names, self.pick(1, len(names) // 2))
        step = fabric.Isolate(
            nodes=tuple(nodes),
            network_only=self.pick(False, False, True),
            for_=self.length_or_forever(),
        )
        return _now(step) + self.pick([], [], _now(fabric.LoseNode(node=nodes[0], for_=8.0)))

    def lose_node(self) -> DelayedSteps:
        return _now(fabric.LoseNode(node=self.node(), for_=self.length_or_forever()))

    def add_node(self) -> DelayedSteps:
        if not (self._room and (domain := self.domain_with_room())):
            return []
        self._room -= 1
        name = self._removed.pop() if self._removed else f"new{next(self.serial)}"
        return _now(fabric.AddNode(node=name, super_pod=domain.name))

    def remove_node(self) -> DelayedSteps:
        if len(self.fabric.servers) < 3:
            return []
        self._removed.append(self.node())
        return _now(fabric.RemoveNode(node=self._removed[-1]))

    def move_node(self) -> DelayedSteps:
        server, domain = self.server(), self.domain_with_room()
        if domain is None or domain is server.domain:
            return []
        return _now(fabric.MoveNode(node=server.name, to=domain.name))

    def use_memory(self) -> DelayedSteps:
        name, size, lasts = (
            f"m{next(self.serial)}",
            self.pick(1, 2, 8) * GI,
            self.length_or_forever(),
        )
        load = fabric.LoadMemory(node=self.node(), used=self.pick(1, 64, 127, 129, 250) * GI)
        if not (nodes := self.peers()):
            return _now(load)
        borrow = fabric.Borrow(node=nodes[0], from_=nodes[1], size=size, name=name, for_=lasts)
        share = fabric.Share(node=nodes[0], with_=(nodes[1],), size=size, name=name, for_=lasts)
        return _now(self.any_of([load, borrow, borrow, share]))

    def fail_urma(self) -> DelayedSteps:
        server = self.server()
        device = self.any_of(list(server.urma))
        return _now(fabric.FailUrma(node=server.name, device=device, for_=self.length_or_forever()))

    def ubse(self) -> DelayedSteps:
        fault, server = self.any_of(get_args(UbseFaultKind)), self.server()
        whole = self.random.random() < 0.3
        call = self.word(None, None, "state_calls", self.any_of(get_args(engine.CallName)))
        step = engine.Ubse(
            fault=fault,
            node=None if whole else server.name,
            super_pod=server.domain.name if whole else None,
            call=call if fault in engine.PER_CALL else None,
            delay=self.pick(1.0, 8.0, 60.0) if fault == "slow" else engine.Ubse.delay,
            for_=self.length(),
        )
        return _now(step)

    def label(self) -> DelayedSteps:
        return _now(operator.SetLabel(node=self.node(), value=self.superpod_id()))

    def unlabel(self) -> DelayedSteps:
        return _now(operator.Unlabel(node=self.node()))

    def label_several(self) -> DelayedSteps:
        gap = self.pick(0.0, 0.01, 0.8, 3.0)
        return [(gap, step) for _ in range(self.random.randint(2, 5)) for _, step in self.label()]

    def swap_superpods(self) -> DelayedSteps:
        one, other = self.server().domain, self.server().domain
        if len(one.slots) + len(other.slots) > 8:
            return []
        return [
            (0.0, operator.SetLabel(node=node, value=to.name))
            for domain, to in ((one, other), (other, one))
            for node in domain.slots.values()
        ]

    def stop_agent(self) -> DelayedSteps:
        node = self.node()
        moves = _now(operator.StopAgent(node=node, for_=self.length()))
        return moves + self.pick([], _now(operator.Delete(kind="MatrixMetric", name=node)))

    def delete_node(self) -> DelayedSteps:
        return _now(operator.DeleteNode(node=self.node(), for_=self.length_or_forever()))

    def skew_clock(self) -> DelayedSteps:
        node, by = self.pick(self.node(), self.node(), None), self.pick(_SKEW, -_SKEW)
        return _now(operator.SkewClock(node=node, by=by, for_=self.length_or_forever()))

    def tamper(self) -> DelayedSteps:
        pair = Pair.of_id(self.superpod_id())
        change = self.any_of(get_args(operator.EditKind))
        node = self.node() if change == "add-node" else None
        steps: list[Step] = [
            operator.Edit(kind="SuperPod", name=pair.superpod, change=change, node=node),
            operator.Edit(kind="HyperNode", name=pair.hypernode, change=change, node=node),
            operator.Delete(kind="SuperPod", name=pair.superpod),
            operator.Delete(kind="HyperNode", name=pair.hypernode),
            operator.Delete(kind="MatrixMetric", name=self.node()),
        ]
        return _now(self.any_of(steps))

    def add_hypernode(self) -> DelayedSteps:
        name = self.pick("leaf-hn-0", "hn-t1-9", Pair.of_id(self.superpod_id()).hypernode)
        marked = self.pick(True, True, False)
        return _now(operator.AddHyperNode(name=name, nodes=(self.node(),), marked=marked))

    def add_parent(self) -> DelayedSteps:
        """Somebody builds a tier on ours, and a child may then lose its nodes or its linkage."""
        domain = self.server().domain
        ids = {domain.name, str(domain.super_pod_id or 0), self.superpod_id()}
        step = operator.AddParent(
            name=f"spine-{next(self.serial)}",
            children=tuple(Pair.of_id(id_).hypernode for id_ in sorted(ids)),
            for_=self.length_or_forever(),
        )
        stale = control_plane.ApiStep(
            fault="stale-watch", client="controller", kind="HyperNode", for_=45.0
        )
        emptied: DelayedSteps = [
            (0.0, operator.SetLabel(node=n, value="9")) for n in domain.slots.values()
        ]
        unlinked = _now(operator.SetLinkage(enabled=False))
        return (
            self.pick([], _now(stale))
            + _now(step)
            + self.pick([], emptied[:8], emptied[:8], unlinked)
        )

    def change_crd(self) -> DelayedSteps:
        removal = operator.RemoveCrd(kind=self.any_of(get_args(operator.Kind)), for_=self.length())
        return _now(self.any_of([removal, operator.InstallCrd(kind="HyperNode")]))

    def set_linkage(self) -> DelayedSteps:
        return _now(operator.SetLinkage(enabled=self.pick(True, True, False, None, None)))

    def api(self) -> DelayedSteps:
        fault = self.any_of(get_args(control_plane.ApiFaultKind))
        if fault == "restart":
            return _now(control_plane.ApiStep(fault=fault, for_=self.pick(None, 40.0)))
        kinds = (None, None, "Node", "MatrixMetric", "SuperPod", "HyperNode", "HyperNode")
        requests = (
            self.word(None, "reads", "writes") if fault in control_plane.ON_REQUESTS else None
        )
        step = control_plane.ApiStep(
            fault=fault,
            client=self.word(None, "controller", "controller", "agent"),
            kind=self.word(*kinds),
            requests=requests,
            delay=self.pick(2.0, 10.0, 30.0)
            if fault == "stale-watch"
            else control_plane.ApiStep.delay,
            for_=None if fault in control_plane.INSTANT else self.length(),
        )
        return _now(step) + self.pick([], self.label_several())

    def race(self) -> DelayedSteps:
        """One node moves twice, while the controller cannot be sure what its own writes did."""
        node, kind = self.node(), self.any_of(get_args(operator.Kind)[:2])
        fault = self.word("lost-reply", "lost-reply", "500", "hang")
        stale = control_plane.ApiStep(
            fault="stale-watch", client="controller", kind=kind, for_=45.0
        )
        unsure = control_plane.ApiStep(
            fault=fault, client="controller", kind=kind, for_=self.pick(3.0, 7.0)
        )
        moves = (
            _now(stale)
            + self.pick([], self.tamper())
            + self.pick([], _now(unsure), _now(replace(unsure, requests="writes")))
        )
        gaps = (0.0, self.pick(1.5, 6.0))
        return moves + [
            (gap, operator.SetLabel(node=node, value=self.superpod_id())) for gap in gaps
        ]

    def race_of_a_newcomer(self) -> DelayedSteps:
        """A node joins a HyperNode in a write whose reply is lost, and moves on at once."""
        stale = control_plane.ApiStep(
            fault="stale-watch", client="controller", kind="HyperNode", for_=45.0
        )
        unsure = replace(stale, fault="lost-reply", requests="writes", for_=20.0)
        for _, added in self.add_node():
            if isinstance(added, fabric.AddNode):
                moved = operator.SetLabel(node=added.node, value=self.superpod_id())
                return [(0.0, stale), (0.0, unsure), (0.0, added), (8.0, moved)]
        return []

    def restart_during_hold(self) -> DelayedSteps:
        """The controller is replaced while a node's id has turned to 0."""
        lost = engine.Ubse(fault="zero-id", node=self.node(), for_=self.pick(100.0, 200.0))
        return [(0.0, lost), (self.pick(40.0, 60.0), control_plane.KillController())]

    def silence_during_hold(self) -> DelayedSteps:
        """A node's id turns to 0, and its daemon then stops answering."""
        lost = engine.Ubse(fault="zero-id", node=self.node(), for_=100.0)
        return [(0.0, lost), (40.0, replace(lost, fault="down", for_=45.0))]

    def take_hypernode_name(self) -> DelayedSteps:
        """Somebody else's HyperNode has the name that a new SuperPod would need."""
        node, superpod_id = self.node(), f"taken-{next(self.serial)}"
        name = Pair.of_id(superpod_id).hypernode
        taken = operator.AddHyperNode(name=name, nodes=(node,), marked=True)
        return [(0.0, taken), (0.0, operator.SetLabel(node=node, value=superpod_id))]

    def restart_without_inputs(self) -> DelayedSteps:
        """The controller is replaced while it cannot list the Nodes, or the reports."""
        kind = self.word("Node", "MatrixMetric")
        failing = control_plane.ApiStep(
            fault="500", client="controller", kind=kind, requests="reads", for_=45.0
        )
        return [(0.0, failing), (1.0, control_plane.KillController())]

    def restore_etcd(self) -> DelayedSteps:
        """Labels change before the restore, which loses them, and again after it."""
        step = control_plane.RestoreEtcd(for_=self.length())
        later = [(self.pick(20.0, 60.0), move) for _, move in self.label()]
        return _now(step) + self.label_several() + self.pick([], later)

    def stray_controller(self) -> DelayedSteps:
        if not self.target.setup.controller.leader_elect:
            return []
        step = control_plane.StrayController(
            namespace=self.pick("default", "default", "kube-system"),
            killed=self.pick(False, True),
            for_=self.length(),
        )
        return _now(step) + self.pick([], self.label_several(), self.break_controller())

    def break_controller(self) -> DelayedSteps:
        if self.target.setup.controller.leader_elect and self.random.random() < 0.3:
            return _now(control_plane.LoseLease()) + self.pick([], self.label_several())
        writes, down_for = self.pick(0, 1, 1, 2, 3, 4), self.pick(1.0, 5.0, 40.0)
        kill = control_plane.KillController(after_writes=writes, down_for=down_for)
        return _now(kill) + self.pick([], self.label(), self.label_several())


def _now(step: Step) -> DelayedSteps:
    return [(0.0, step)]


GENERATORS: Generators = {
    StepGenerator.label: 4,
    StepGenerator.unlabel: 4,
    StepGenerator.label_several: 2,
    StepGenerator.swap_superpods: 1,
    StepGenerator.cut_link: 3,
    StepGenerator.isolate: 2,
    StepGenerator.lose_node: 2,
    StepGenerator.add_node: 1,
    StepGenerator.remove_node: 1,
    StepGenerator.move_node: 2,
    StepGenerator.use_memory: 3,
    StepGenerator.fail_urma: 2,
    StepGenerator.ubse: 6,
    StepGenerator.stop_agent: 2,
    StepGenerator.delete_node: 1,
    StepGenerator.skew_clock: 1,
    StepGenerator.tamper: 4,
    StepGenerator.add_hypernode: 1,
    StepGenerator.change_crd: 1,
    StepGenerator.set_linkage: 1,
    StepGenerator.add_parent: 1.5,
    StepGenerator.restore_etcd: 1.5,
    StepGenerator.stray_controller: 1.5,
    StepGenerator.api: 8,
    StepGenerator.race: 2,
    StepGenerator.break_controller: 4,
}

RACE_GENERATORS: Generators = {
    StepGenerator.race: 10,
    StepGenerator.race_of_a_newcomer: 2,
    StepGenerator.restart_during_hold: 2,
    StepGenerator.silence_during_hold: 1,
    StepGenerator.restart_without_inputs: 1,
    StepGenerator.swap_superpods: 1,
    StepGenerator.take_hypernode_name: 0.5,
    StepGenerator.unlabel: 1,
}
"""These generators need a healthy fabric.

Beside its faults, the invariants allow too many outcomes to notice a lost race.
"""

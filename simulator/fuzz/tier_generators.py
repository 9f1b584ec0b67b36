"""Generates clusters with tiers above their SuperPods, and the steps that change the tree."""

from dataclasses import replace
from random import Random

from simulator.fuzz.generators import DelayedSteps, Generators, StepGenerator
from simulator.scenario.model import Scenario
from simulator.scenario.setup import SuperPodSpec
from simulator.scenario.steps import control_plane, operator, quarantine, tiers
from simulator.scenario.steps.base import Step
from superpod.api.config import TierLabel
from superpod.api.names import Pair

_RACK, _ZONE, _HALL = (TierLabel(name, f"example.com/{name}") for name in ("rack", "zone", "hall"))
# So few values repeat under different parents. One is no object name, and one is in two tiers.
_VALUES = {_RACK: ("r1", "r1", "r2", "R_3"), _ZONE: ("z1", "z1", "z2", "r1"), _HALL: ("h1", "h2")}
_SETTINGS = ((_RACK,), (_RACK, _ZONE), (_RACK, _ZONE), (_RACK, _ZONE, _HALL))
_ODD_SETTINGS = ((), (_ZONE,), (_ZONE, _RACK), (TierLabel("rack", _HALL.label), _ZONE))


def with_tiers(scenario: Scenario, random: Random) -> Scenario:
    """Set some tiers, and give most SuperPods most of their labels."""
    specs = tuple(
        replace(
            spec,
            labels={t.label: random.choice(v) for t, v in _VALUES.items() if random.random() < 0.9},
        )
        for spec in scenario.super_pods
    )
    controller = replace(scenario.controller, tier_labels=random.choice(_SETTINGS))
    return replace(scenario, super_pods=specs, controller=controller)


def with_small_superpods(scenario: Scenario, random: Random) -> Scenario:
    """Give the scenario many SuperPods of few nodes, which their labels hold in place."""
    specs = (
        SuperPodSpec(super_pod_id=id_ + 1, nodes=random.choice([1, 1, 2]))
        for id_ in range(random.randint(2, 5))
    )
    controller = replace(scenario.controller, hypernode_enabled=True)
    return replace(scenario, super_pods=tuple(specs), controller=controller)


def _now(*steps: Step) -> DelayedSteps:
    return [(0.0, step) for step in steps]


def _new_label(generator: StepGenerator) -> tiers.LabelTier:
    tier = generator.pick(_RACK, _RACK, _RACK, _ZONE, _ZONE, _HALL)
    value = generator.pick(*_VALUES[tier], *_VALUES[tier], f"n{next(generator.serial)}", "")
    return tiers.LabelTier(key=tier.label, value=value)


def _relabel_superpod(generator: StepGenerator) -> DelayedSteps:
    lasts = generator.pick(None, None, generator.length())
    return _now(
        replace(_new_label(generator), super_pod=generator.server().domain.name, for_=lasts)
    )


def _relabel_node(generator: StepGenerator) -> DelayedSteps:
    lasts = generator.length_or_forever()
    return _now(replace(_new_label(generator), nodes=(generator.node(),), for_=lasts))


def _relabel_group(generator: StepGenerator) -> DelayedSteps:
    """All the nodes of one value get another, at once or SuperPod by SuperPod."""
    step, servers = _new_label(generator), generator.fabric.servers.values()
    old = generator.server().labels.get(step.key)
    group = [server for server in servers if server.labels.get(step.key) == old]
    if gap := generator.pick(0.0, 0.0, 0.02, 3.0, 8.0):
        names = dict.fromkeys(server.domain.name for server in group)
        return [(gap, replace(step, super_pod=name)) for name in names]
    return _now(replace(step, nodes=tuple(server.name for server in group)))


def _swap(generator: StepGenerator) -> DelayedSteps:
    one, other, key = generator.server(), generator.server(), _new_label(generator).key
    return [
        (0.0, tiers.LabelTier(key=key, value=new.labels.get(key, ""), super_pod=old.domain.name))
        for old, new in ((one, other), (other, one))
    ]


def _empty_superpod(generator: StepGenerator) -> DelayedSteps:
    names, to = generator.server().domain.slots.values(), generator.superpod_id()
    return _now(*(operator.SetLabel(node=name, value=to) for name in names))


def _set_tiers(generator: StepGenerator) -> DelayedSteps:
    return _now(tiers.SetTiers(tier_labels=generator.pick(None, None, *_SETTINGS, *_ODD_SETTINGS)))


def _renumber(generator: StepGenerator) -> DelayedSteps:
    """The tiers get other numbers, perhaps while each has one group, and all have one value."""
    everyone = tuple(generator.fabric.servers)
    alike = _now(*(tiers.LabelTier(key=t.label, value="1", nodes=everyone) for t in _VALUES))
    orders = (tuple(generator.random.sample(list(_VALUES), generator.pick(2, 3))) for _ in range(2))
    return generator.pick([], alike) + [
        (30.0, tiers.SetTiers(tier_labels=order)) for order in orders
    ]


def _change(generator: StepGenerator) -> DelayedSteps:
    changes = (_relabel_superpod, _relabel_superpod, _relabel_group, _swap, _empty_superpod)
    return generator.pick(*changes, _set_tiers)(generator)


def _hypernode(generator: StepGenerator) -> str:
    """Guess the name of a HyperNode above some server."""
    server = generator.server()
    rack, zone = (
        server.labels.get(tier.label, "").lower().replace("_", "") for tier in (_RACK, _ZONE)
    )
    leaf = Pair.of_id(server.domain.name).hypernode
    return generator.pick(
        leaf, f"hn-t2-{rack or 'r1'}", f"hn-t2-{rack or 'r2'}", f"hn-t3-{zone or 'z1'}"
    )


def _interfere(generator: StepGenerator) -> DelayedSteps:
    """Somebody deletes or edits a HyperNode, takes its name, or puts their own above it."""
    name, change = _hypernode(generator), generator.word("drop-node", "change-tier", "remove-label")
    delete, parent = operator.Delete(kind="HyperNode", name=name), f"spine-{next(generator.serial)}"
    theirs = operator.AddHyperNode(
        name=name, nodes=(generator.node(),), marked=generator.pick(True, False)
    )
    return generator.pick(
        _now(delete),
        _now(delete),
        _now(delete, theirs),
        _now(operator.Edit(kind="HyperNode", name=name, change=change)),
        _now(operator.Delete(kind="SuperPod", name=Pair.of_id(generator.superpod_id()).superpod)),
        *[
            _now(
                operator.AddParent(
                    name=parent, children=(name,), for_=generator.length_or_forever()
                )
            )
        ]
        * 2,
    )


def _kill_in_a_change(generator: StepGenerator) -> DelayedSteps:
    writes, down_for = generator.random.randint(1, 6), generator.pick(1.0, 5.0, 40.0)
    kill = control_plane.KillController(after_writes=writes, down_for=down_for)
    later = [(generator.pick(0.0, 8.0), step) for _, step in _change(generator)]
    return _now(kill) + _change(generator) + generator.pick([], later)


def _race(generator: StepGenerator) -> DelayedSteps:
    """The tree changes twice, while the controller cannot be sure what is stored."""
    stale = control_plane.ApiStep(
        fault="stale-watch", client="controller", kind="HyperNode", for_=45.0
    )
    fault, lasts = (
        generator.word("lost-reply", "lost-reply", "500", "hang"),
        generator.pick(3.0, 7.0),
    )
    unsure = replace(stale, fault=fault, requests=generator.word(None, "writes"), for_=lasts)
    meanwhile = generator.pick(_now(unsure), _now(unsure), _interfere(generator))
    later = [(generator.pick(0.0, 1.5, 6.0), step) for _, step in _change(generator)]
    return _now(stale) + meanwhile + _change(generator) + later


def _move_behind_its_back(generator: StepGenerator) -> DelayedSteps:
    """A SuperPod moves just after its HyperNode has gone or got a parent, unseen by the watch."""
    stale = control_plane.ApiStep(
        fault="stale-watch", client="controller", kind="HyperNode", for_=45.0
    )
    domain, serial = generator.server().domain.name, next(generator.serial)
    leaf = Pair.of_id(domain).hypernode
    theirs = operator.AddParent(name=f"spine-{serial}", children=(leaf,), for_=generator.length())
    move = tiers.LabelTier(key=_RACK.label, value=f"n{serial}", super_pod=domain)
    deed = generator.any_of([theirs, operator.Delete(kind="HyperNode", name=leaf)])
    return [(0.0, stale), (0.0, deed), (1.0, move)]


def _submit_gang(generator: StepGenerator) -> DelayedSteps:
    name, size, tier = f"gang{next(generator.serial)}", generator.pick(2, 3), generator.pick(2, 3)
    return _now(quarantine.SubmitGang(name=name, size=size, tier=tier, for_=generator.length()))


TREE_GENERATORS: Generators = {
    _relabel_superpod: 4,
    _relabel_node: 4,
    _relabel_group: 4,
    _swap: 2,
    _empty_superpod: 2,
    _set_tiers: 2,
    _renumber: 1,
    _interfere: 4,
    _kill_in_a_change: 4,
    _race: 4,
    _move_behind_its_back: 2,
    _submit_gang: 0.5,
}

TIER_GENERATORS: Generators = TREE_GENERATORS | {
    StepGenerator.label: 2,
    StepGenerator.add_node: 0.5,
    StepGenerator.delete_node: 1,
    StepGenerator.set_linkage: 0.5,
    StepGenerator.change_crd: 0.5,
    StepGenerator.restore_etcd: 0.5,
    StepGenerator.stray_controller: 0.5,
    StepGenerator.api: 1,
    StepGenerator.break_controller: 1,
}
"""These leave the fabric healthy."""

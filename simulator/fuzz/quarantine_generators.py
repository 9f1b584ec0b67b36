"""Generates healthy meshes, and the steps that test their quarantine."""

from dataclasses import replace
from random import Random
from typing import Any, get_args

from simulator.fuzz.generators import DelayedSteps, Generators, StepGenerator
from simulator.scenario.model import Scenario
from simulator.scenario.setup import ControllerSpec, CrdSpec, SuperPodSpec
from simulator.scenario.steps import control_plane, engine, fabric, operator, quarantine, reboot
from simulator.scenario.steps.base import Step
from superpod.api.config import QuarantineChoice
from superpod.runtime.settings import Limit

_MODES: tuple[QuarantineChoice | None, ...] = (None, "on", "dry-run", "off")
_LIMITS = (Limit(25, percent=True), Limit(50, percent=True), Limit(1), Limit(3))
# By this time a fault is known, and the longest delay has passed.
_KNOWN_AFTER = 200.0


def with_random_flags(controller: ControllerSpec, random: Random) -> ControllerSpec:
    return replace(
        controller,
        quarantine=random.choices(_MODES, [16, 2, 1, 1])[0],
        quarantine_delay=random.choice([30.0, 30.0, 5.0, 60.0]),
        release_delay=random.choice([10.0, 10.0, 40.0, 120.0]),
        quarantine_max=random.choice(_LIMITS),
    )


def with_meshes(scenario: Scenario, random: Random) -> Scenario:
    """Give the scenario plain meshes with HyperNodes, in which each taint can be judged."""
    sizes = [random.choice([2, 3, 4, 4, 5]) for _ in range(random.randint(1, 3))]
    specs = [
        SuperPodSpec(super_pod_id=i + 1, nodes=size, labelled=random.random() < 0.5)
        for i, size in enumerate(sizes)
    ]
    # Only their labels keep these nodes in a SuperPod, so they can leave it while they are tainted.
    specs += [SuperPodSpec(name="clos", nodes=2, clos=True)] if random.random() < 0.3 else []
    controller = replace(scenario.controller, hypernode_enabled=True, quarantine=None)
    return replace(scenario, super_pods=tuple(specs), controller=controller, crds=CrdSpec())


def rolling_reboot(scenario: Scenario, random: Random) -> Scenario:
    """Reboot the whole cluster, after some faults that must taint nothing either."""
    one, other = [node.name for node in next(scenario.domains())[2][:2]]
    harmless = (replace(step, at=40.0) for step in _harmless_faults(one, (one, other)))
    step = reboot.RollingReboot(
        at=float(random.randint(300, 330)), pause=random.choice([0.0, 30.0, 90.0]), **_times(random)
    )
    return replace(scenario, timeline=(*harmless, step))


def _times(random: Random) -> dict[str, Any]:
    return {
        "off_for": random.choice([20.0, 90.0, 180.0]),
        "not_ready_after": random.choice([0.0, 40.0, 40.0]),
        "ready_after": random.choice([5.0, 30.0, 60.0]),
        "links_after": random.choice([10.0, 60.0, 150.0]),
    }


def _reboot(generator: StepGenerator) -> DelayedSteps:
    return [(0.0, reboot.Reboot(node=generator.node(), **_times(generator.random)))]


def _break_mesh(generator: StepGenerator, nodes: list[str]) -> DelayedSteps:
    """Cut the link between two nodes, or all links or all URMA devices of the first."""
    server, lasts = generator.fabric.servers[nodes[0]], generator.pick(100.0, 300.0, 600.0, None)
    peers = [peer for peer in server.domain.slots.values() if peer != server.name]
    choices: list[list[Step]] = [
        [fabric.FailUrma(node=server.name, device=device, for_=lasts) for device in server.urma]
    ]
    if server.domain.meshed:
        choices += [[fabric.CutLink(nodes=tuple(nodes), for_=lasts)]] * 2
        choices += [[fabric.CutLink(nodes=(server.name, peer), for_=lasts) for peer in peers]]
    return [(0.0, step) for step in generator.any_of(choices)]


def _gang_after_a_fault(generator: StepGenerator) -> DelayedSteps:
    """Submit a gang that needs a whole mesh, and one that needs all of it but one node."""
    if not (nodes := generator.peers()):
        return []
    size = len(generator.fabric.servers[nodes[0]].domain.slots)
    whole, smaller = (
        quarantine.SubmitGang(name=f"gang{next(generator.serial)}", size=n, for_=10.0)
        for n in (size, size - 1)
    )
    meanwhile = generator.pick([], [], generator.break_controller(), _disturb(generator, nodes[0]))
    later = [(_KNOWN_AFTER, whole), (generator.pick(0.0, 15.0), smaller)]
    return [*_break_mesh(generator, nodes), *meanwhile, *later]


def _fault_and_a_way_out(generator: StepGenerator) -> DelayedSteps:
    """Break a node, and before or after its taint give the controller a reason to leave it be."""
    if not (nodes := generator.peers()):
        return []
    meshed = generator.fabric.servers[nodes[0]].domain.meshed
    ways: list[Step] = [
        quarantine.Exempt(node=nodes[0], by=generator.word("annotation", "control-plane")),
        quarantine.SetQuarantine(mode=generator.word("dry-run", "dry-run", "off")),
    ]
    way = generator.any_of(ways) if meshed else operator.Unlabel(node=nodes[0])
    after = generator.pick(0.0, 130.0) if meshed else 130.0
    back = [(150.0, quarantine.SetQuarantine(mode="auto"))] if way is ways[1] else []
    return [*_break_mesh(generator, nodes), (after, way), *back]


def _gang(generator: StepGenerator) -> DelayedSteps:
    size = generator.random.randint(1, len(generator.server().domain.slots))
    name = f"gang{next(generator.serial)}"
    return [(0.0, quarantine.SubmitGang(name=name, size=size, for_=generator.length()))]


def _many_faults(generator: StepGenerator) -> DelayedSteps:
    """Break the fabric in several places at once, which runs into the limit."""
    pairs = filter(None, (generator.peers() for _ in range(generator.random.randint(2, 4))))
    return [step for nodes in pairs for step in _break_mesh(generator, nodes)]


def _harmless_faults(node: str, link: tuple[str, ...]) -> list[Step]:
    """List faults that last longer than the delay, and that must taint nothing."""
    return [
        fabric.FailUrma(node=node, for_=200.0),
        fabric.CutLink(nodes=link, cable=1, for_=200.0),
    ]


def _harmless_fault(generator: StepGenerator) -> DelayedSteps:
    nodes = generator.peers()
    if not (nodes and generator.fabric.servers[nodes[0]].domain.meshed):
        return []
    offline = engine.Ubse(fault="down", node=nodes[0], for_=200.0)
    return [(0.0, generator.any_of([offline, *_harmless_faults(nodes[0], tuple(nodes))]))]


def _disturb(generator: StepGenerator, node: str) -> DelayedSteps:
    """Edit a Node as somebody else would."""
    lasts, effect = generator.length_or_forever(), generator.any_of(get_args(quarantine.Effect))
    steps: list[Step] = [
        quarantine.Taint(node=node, effect=effect, value=generator.pick("", "v"), for_=lasts),
        quarantine.Taint(node=node, effect="PreferNoSchedule", for_=lasts),
        quarantine.Cordon(node=node, for_=lasts),
        quarantine.SetCondition(node=node, type="KernelDeadlock", for_=lasts),
        quarantine.Exempt(node=node, by=generator.word("annotation", "control-plane"), for_=lasts),
        quarantine.Untaint(node=node),
    ]
    return [(0.0, generator.any_of(steps))]


def _edit_node(generator: StepGenerator) -> DelayedSteps:
    return _disturb(generator, generator.node())


def _race_for_taints(generator: StepGenerator) -> DelayedSteps:
    """Taint a faulty node again and again, while the controller sees the Nodes late."""
    if not (nodes := generator.peers()):
        return []
    stale = control_plane.ApiStep(fault="stale-watch", client="controller", kind="Node", for_=150.0)
    taints = [
        (25.0, quarantine.Taint(node=nodes[0], key=f"example.com/n{n}", for_=90.0))
        for n in range(4)
    ]
    return [*_break_mesh(generator, nodes), (0.0, stale), *taints]


def _set_quarantine(generator: StepGenerator) -> DelayedSteps:
    step = quarantine.SetQuarantine(mode=generator.word("on", "auto", "off", "dry-run", None))
    back = quarantine.SetQuarantine(mode=generator.word("on", "auto"))
    return [(0.0, step), *generator.pick([], [(generator.pick(20.0, 100.0), back)])]


NODE_GENERATORS: Generators = {
    _gang_after_a_fault: 1,
    _edit_node: 2,
    _reboot: 1,
    _set_quarantine: 0.5,
}
"""These generators are also mixed into the schedules that are not about quarantine."""

QUARANTINE_GENERATORS: Generators = {
    _gang_after_a_fault: 8,
    _fault_and_a_way_out: 4,
    _gang: 2,
    _many_faults: 3,
    _harmless_fault: 3,
    _edit_node: 4,
    _race_for_taints: 1.5,
    _reboot: 2,
    _set_quarantine: 1,
    StepGenerator.cut_link: 2,
    StepGenerator.isolate: 1,
    StepGenerator.lose_node: 1,
    StepGenerator.ubse: 1,
    StepGenerator.stop_agent: 0.5,
    StepGenerator.delete_node: 0.5,
    StepGenerator.unlabel: 0.5,
    StepGenerator.label: 0.5,
    StepGenerator.tamper: 0.5,
    StepGenerator.skew_clock: 0.5,
    StepGenerator.restore_etcd: 0.5,
    StepGenerator.api: 2,
    StepGenerator.break_controller: 2,
}

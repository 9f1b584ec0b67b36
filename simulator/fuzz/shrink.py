"""Shrinks a failing scenario to a small one that still fails."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from simulator.scenario.checks import check
from simulator.scenario.errors import ScenarioError
from simulator.scenario.model import Scenario
from simulator.scenario.setup import CrdSpec, NodeSpec, SuperPodSpec
from simulator.scenario.steps.base import Step

_MOST_TRIALS = 400


def shrink(scenario: Scenario, still_fails: Callable[[Scenario], bool]) -> Scenario:
    """Take any simplification that keeps the failure, until none is left or the trials run out."""
    best = scenario.with_explicit_times()
    tried = {repr(best)}
    progress = True
    while progress:
        progress = False
        for simplify in (_fewer_steps, _fewer_nodes, _plainer_settings, _earlier_steps):
            candidates = simplify(best)
            while len(tried) < _MOST_TRIALS and (candidate := next(candidates, None)):
                if repr(candidate) in tried or not _is_playable(candidate):
                    continue
                tried.add(repr(candidate))
                if still_fails(candidate):
                    best, progress, candidates = candidate, True, simplify(candidate)
    return best


def _is_playable(scenario: Scenario) -> bool:
    try:
        check(scenario)
    except ScenarioError:
        return False
    return True


def _fewer_steps(scenario: Scenario) -> Iterator[Scenario]:
    steps = scenario.timeline
    size = len(steps)
    while size:
        for start in reversed(range(0, len(steps), size)):
            yield replace(scenario, timeline=steps[:start] + steps[start + size :])
        size //= 2


def _fewer_nodes(scenario: Scenario) -> Iterator[Scenario]:
    specs = [
        replace(
            spec, name=name, nodes=tuple(n.name if n == NodeSpec(name=n.name) else n for n in nodes)
        )
        for name, spec, nodes in scenario.domains()
    ]

    def with_spec(index: int, *changed: SuperPodSpec) -> Scenario:
        return replace(scenario, super_pods=(*specs[:index], *changed, *specs[index + 1 :]))

    for index, spec in enumerate(specs):
        nodes = () if isinstance(spec.nodes, int) else spec.nodes
        yield with_spec(index)
        for position in range(len(nodes)):
            yield with_spec(index, replace(spec, nodes=nodes[:position] + nodes[position + 1 :]))
        names = tuple(node if isinstance(node, str) else node.name for node in nodes)
        yield with_spec(index, replace(spec, nodes=names, clos=False))
        yield with_spec(index, replace(spec, ai=False))
        yield with_spec(index, replace(spec, mind_cluster_id=None))


def _plainer_settings(scenario: Scenario) -> Iterator[Scenario]:
    for job in scenario.jobs:
        yield replace(scenario, jobs=tuple(other for other in scenario.jobs if other is not job))
    yield replace(scenario, crds=CrdSpec())
    if tiers := scenario.controller.tier_labels:
        yield replace(
            scenario, controller=replace(scenario.controller, tier_labels=tiers[:-1] or None)
        )
    yield replace(scenario, controller=replace(scenario.controller, replicas=1))


def _earlier_steps(scenario: Scenario) -> Iterator[Scenario]:
    """Close one gap, by moving all that follows it."""
    steps = scenario.timeline
    times = [0.0, *(step.at or 0.0 for step in steps)]

    def moved(step: Step, by: float) -> Step:
        return replace(step, at=round((step.at or 0.0) - by, 3))

    for index in range(len(steps)):
        if (excess := times[index + 1] - times[index] - 20) > 0:
            later = tuple(moved(step, excess) for step in steps[index:])
            yield replace(scenario, timeline=steps[:index] + later)

"""Generates whole scenarios from a seed.

Each step is chosen against a dry run of those before it, so that it can be played.
"""

from dataclasses import replace
from random import Random

from simulator.fuzz.generators import GENERATORS, RACE_GENERATORS, Generators, StepGenerator
from simulator.fuzz.health_generators import HEALTH_GENERATORS, with_sensitive_jobs
from simulator.fuzz.job_generators import (
    JOB_GENERATORS,
    SHAPED_JOB_GENERATORS,
    VARIED_JOB_GENERATORS,
    with_jobs,
    with_shaped_jobs,
    with_varied_jobs,
)
from simulator.fuzz.quarantine_generators import (
    NODE_GENERATORS,
    QUARANTINE_GENERATORS,
    rolling_reboot,
    with_meshes,
    with_random_flags,
)
from simulator.fuzz.tier_generators import (
    TIER_GENERATORS,
    TREE_GENERATORS,
    with_small_superpods,
    with_tiers,
)
from simulator.hardware.fabric import LARGEST_MESH
from simulator.scenario.checks import check
from simulator.scenario.event_queue import EventQueue
from simulator.scenario.model import Scenario
from simulator.scenario.setup import (
    VERSION,
    AgentSpec,
    ControllerSpec,
    CrdSpec,
    NodeSpec,
    SuperPodSpec,
)
from simulator.scenario.steps.base import Step
from simulator.scenario.steps.operator import StopAgent
from simulator.scenario.target import Target

# Steps that meet within one debounce window find races; long gaps let holds run out.
GAPS = (0, 0, 0.01, 0.5, 2, 3, 4, 6, 10, 20, 40, 90, 200)
# One schedule in this many has jobs. Of four such, one has less common faults, one has
# those with other kinds and shapes of job, and one has all that MindCluster can report.
_WITH_JOBS = 4
# One schedule in this many has nothing but the controller's own races.
_RACES_ONLY = 16
# One schedule in this many is about quarantine, and every fourth of those is a rolling reboot.
_QUARANTINE = 4
# One schedule in this many has tiers, and every second of those is about nothing else.
_WITH_TIERS = 4
_CRDS = (CrdSpec(), CrdSpec(hyper_node="old"), CrdSpec(hyper_node="missing"))
_GENERAL = GENERATORS | NODE_GENERATORS


def generate(superpods: int, nodes: int, faults: int, seed: int) -> Scenario:
    """Make a scenario of equal SuperPods with the default settings.

    Raise `ScenarioError` if it is beyond the format's limits.
    """
    random = Random(seed)
    specs = tuple(
        SuperPodSpec(
            super_pod_id=index,
            nodes=nodes,
            labelled=random.random() < 0.7,
            clos=nodes > LARGEST_MESH,
        )
        for index in range(superpods)
    )
    scenario = Scenario(version=VERSION, name=f"random-{seed}", seed=seed, super_pods=specs)
    check(scenario)
    return with_timeline(scenario, faults, random, _GENERAL)


def schedule(seed: int) -> Scenario:
    """Make one scenario of a campaign: a small and odd cluster, short periods and many faults."""
    random = Random(seed)
    cluster = small_cluster(seed, random)
    if seed % _RACES_ONLY == _RACES_ONLY - _WITH_JOBS:
        racks = (SuperPodSpec(super_pod_id=id_, nodes=2, labelled=id_ == 1) for id_ in (1, 2, 3))
        return with_timeline(replace(cluster, super_pods=tuple(racks)), 60, random, RACE_GENERATORS)
    if seed % _QUARANTINE == 1:
        cluster = with_meshes(cluster, random)
        if seed % (4 * _QUARANTINE) == 5:
            return rolling_reboot(cluster, random)
        return with_timeline(cluster, random.randint(10, 30), random, QUARANTINE_GENERATORS)
    if seed % (2 * _WITH_TIERS) == 2:
        cluster = with_tiers(with_small_superpods(cluster, random), random)
        return with_timeline(cluster, random.randint(15, 50), random, TIER_GENERATORS)
    if seed % (4 * _WITH_JOBS) == 4 * _WITH_JOBS - 1:
        cluster = with_varied_jobs(cluster, random)
        return with_timeline(cluster, random.randint(4, 20), random, VARIED_JOB_GENERATORS)
    if seed % (4 * _WITH_JOBS) == 3 * _WITH_JOBS - 1:
        cluster = with_shaped_jobs(cluster, random)
        return with_timeline(cluster, random.randint(4, 20), random, SHAPED_JOB_GENERATORS)
    if seed % (4 * _WITH_JOBS) == 2 * _WITH_JOBS - 1:
        cluster = with_sensitive_jobs(cluster, random)
        return with_timeline(cluster, random.randint(4, 20), random, HEALTH_GENERATORS)
    cluster = with_jobs(cluster, random) if seed % _WITH_JOBS == _WITH_JOBS - 1 else cluster
    generators = JOB_GENERATORS if cluster.jobs else _GENERAL
    if seed % _WITH_TIERS == 2:
        cluster, generators = with_tiers(cluster, random), _GENERAL | TREE_GENERATORS
    scenario = with_timeline(cluster, random.randint(4, 30), random, generators)
    # Real agents start, and therefore sample, at different moments.
    names = [node.name for *_, nodes in cluster.domains() for node in nodes]
    late = [StopAgent(at=0.0, node=name, for_=float(random.randint(1, 29))) for name in names]
    return replace(scenario, timeline=(*(late if seed % 3 else ()), *scenario.timeline))


def small_cluster(seed: int, random: Random) -> Scenario:
    specs = []
    for index in range(random.randint(1, 3)):
        names = [f"{'abc'[index]}{slot + 1}" for slot in range(random.choice([1, 2, 3, 4, 4]))]
        (mode,) = random.choices(["mesh", "clos", "ai"], [8, 1, 1])
        has_mind_cluster = random.random() < (0.8 if mode == "ai" else 0.15)
        odd_hosts = random.random() < 0.3
        specs.append(
            SuperPodSpec(
                super_pod_id=random.choice([index, index, index + 1, index + 1, 0, None]),
                name=random.choice([str(index), str(index), str(index), f"Rack_{index}"]),
                nodes=tuple(
                    NodeSpec(name=n, host_name=f"Host-{n}") if odd_hosts else n for n in names
                ),
                labelled=random.random() < 0.5,
                clos=mode == "clos",
                ai=mode == "ai",
                mind_cluster_id=random.choice([index, index + 4]) if has_mind_cluster else None,
            )
        )
    replicas = random.choice([0, 1, 1, 2])
    controller = ControllerSpec(
        replicas=max(replicas, 1),
        leader_elect=replicas > 0,
        hypernode_enabled=random.random() < 0.9,
        debounce=random.choice([5.0, 5.0, 1.0, 0.0]),
        resync=60.0,
        stale_after=150.0,
        watch_timeout=random.choice([20.0, 60.0]),
    )
    return Scenario(
        version=VERSION,
        name=f"schedule-{seed}",
        seed=seed,
        controller=with_random_flags(controller, random),
        agent=AgentSpec(heartbeat=60.0, watch_timeout=60.0),
        crds=random.choices(_CRDS, [8, 2, 1])[0],
        super_pods=tuple(specs),
    )


def with_timeline(
    scenario: Scenario, count: int, random: Random, generators: Generators
) -> Scenario:
    target = Target(scenario)
    target.build()
    queue, generator = EventQueue(target), StepGenerator(target, random)
    # Each schedule leans on a few kinds of step. An even mix would seldom repeat or pair them.
    weights = [weight * random.choice([0.1, 1, 1, 5]) for weight in generators.values()]
    steps: list[Step] = []
    at = float(random.choice([0, 20, 20, 180]))
    while len(steps) < count:
        queue.advance(at)
        (generate_steps,) = random.choices(list(generators), weights)
        for delay, step in generate_steps(generator)[: count - len(steps)]:
            at = round(at + delay, 3)
            steps.append(replace(step, at=at))
            queue.add(at, step)
        at = round(at + random.choice(GAPS) * min(1, 1000 / count), 3)
    return replace(scenario, timeline=tuple(steps))

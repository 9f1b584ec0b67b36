"""Generates random clusters with Jobs, and the steps that test elastic training."""

from dataclasses import replace
from random import Random

from simulator.fuzz.generators import DelayedSteps, Generators, StepGenerator
from simulator.scenario.job_spec import JobSpec
from simulator.scenario.model import Scenario
from simulator.scenario.setup import ElasticSpec, SuperPodSpec
from simulator.scenario.steps import control_plane, fabric, quarantine, tiers, training
from simulator.scenario.steps.base import Step
from superpod.api.config import TierLabel

_RACK = TierLabel("rack", "example.com/rack")


def with_jobs(scenario: Scenario, random: Random) -> Scenario:
    """Give the scenario SuperPods so full of Jobs that most faults force a resize."""
    sizes = [random.randint(2, 4) for _ in range(random.randint(1, 2))]
    jobs: list[JobSpec] = []
    for room in sizes:
        while room and (not jobs or random.random() < 0.8):
            replicas = random.choice([room, room, random.randint(1, room)])
            room -= replicas
            job = JobSpec(
                name=f"job{len(jobs) + 1}",
                replicas=replicas,
                npus=random.choice([8, 8, 8, 4]),
                min_replicas=random.choice([1, 1, random.randint(1, replicas)]),
                policy=random.choice(["halve", "fit"]),
                fault_scheduling=random.choice(["grace", "grace", "force"]),
                one_super_pod=random.random() < 0.7,
            )
            jobs.append(job)
    replicas = random.choice([0, 0, 1, 2])
    elastic = ElasticSpec(
        replicas=max(replicas, 1),
        leader_elect=replicas > 0,
        not_ready_delay=random.choice([5.0, 30.0]),
        scale_out_delay=random.choice([10.0, 40.0]),
        grace_over_time=random.choice([2, 20, 60]),
    )
    specs = (SuperPodSpec(super_pod_id=i + 1, nodes=n, npus=8) for i, n in enumerate(sizes))
    return replace(scenario, super_pods=tuple(specs), jobs=tuple(jobs), elastic=elastic)


def with_varied_jobs(scenario: Scenario, random: Random) -> Scenario:
    """Do as `with_jobs`, but perhaps with plain Volcano, a waiting Job or racks to span."""
    scenario = with_jobs(scenario, random)
    if random.random() < 0.6:
        racks = ["r1", "r1", random.choice(["r1", "r2", "r2", ""])][: random.randint(2, 3)]
        sizes = [random.randint(2, 3) for _ in racks]
        specs = (
            SuperPodSpec(super_pod_id=i + 1, nodes=sizes[i], npus=8, labels={_RACK.label: rack})
            for i, rack in enumerate(racks)
        )
        small = [JobSpec(name="job2", replicas=2)] if racks[2:] and random.random() < 0.5 else []
        scenario = replace(
            scenario,
            controller=replace(scenario.controller, tier_labels=(_RACK,)),
            super_pods=tuple(specs),
            jobs=(_spanning_job(sizes, random), *small),
        )
    if random.random() < 0.3:
        # The others mostly fill the cluster, so this one waits for the nodes that they give up.
        extra = JobSpec(name=f"job{len(scenario.jobs) + 1}", replicas=random.randint(1, 3))
        scenario = replace(scenario, jobs=(*scenario.jobs, extra))
    plugin = random.random() < 0.5
    return replace(scenario, elastic=replace(scenario.elastic, ascend_plugin=plugin))


def with_shaped_jobs(scenario: Scenario, random: Random) -> Scenario:
    """Do as `with_varied_jobs`, but with AscendJobs, masters, blocks and literal world sizes."""
    scenario = with_varied_jobs(scenario, random)
    plugin = scenario.elastic.ascend_plugin
    return replace(scenario, jobs=tuple(_shaped(job, plugin, random) for job in scenario.jobs))


def _shaped(job: JobSpec, has_plugin: bool, random: Random) -> JobSpec:
    if random.random() < 0.6:
        job = replace(
            job,
            kind="AscendJob",
            framework=random.choice(["pytorch", "mindspore", "tensorflow"]),
            tier=job.tier and "2",
            partition_size=None,
            partition_tier=JobSpec.partition_tier,
        )
    may_train = job.replicas > 1 and not job.partition_size
    job = replace(
        job,
        master=random.choice(["with-npus", "without-npus", None]) if may_train else "without-npus",
        world_size=random.choice(["pods", "npus", None]),
    )
    if not has_plugin or job.partition_size or random.random() < 0.4:
        return job
    # No SuperPod of a Job that spans several is sure to have more than two nodes.
    most = job.replicas if job.one_super_pod else 2
    pods = random.choice([n for n in range(1, most + 1) if job.replicas % n == 0][-2:])
    racks = [8 * n for n in (1, 2, 4) if pods % n == 0 and job.npus == 8]
    return replace(job, sp_block=pods * job.npus, ra_block=random.choice([None, *racks]))


def _spanning_job(sizes: list[int], random: Random) -> JobSpec:
    """Make a Job that fills the first two SuperPods, most often with partitions."""
    each = random.choice([None, 2, 2, min(sizes)])
    replicas = sum(size - size % (each or 1) for size in sizes[:2])
    return JobSpec(
        name="job1",
        replicas=replicas,
        min_replicas=random.choice([1, 1, random.randint(1, replicas)]),
        policy=random.choice(["halve", "fit"]),
        one_super_pod=False,
        tier=random.choice(["2", "rack", None if each else "2"]),
        partition_size=each,
        partition_tier=random.choice(["1", "1", "superpod", "rack"]) if each else "1",
    )


def seldom_forever(generator: StepGenerator, length: float) -> float | None:
    """Leave a few faults unmended, because only those show whether a Job is rescued in time."""
    return None if generator.random.random() < 0.15 else length


def _fail_npu(generator: StepGenerator) -> DelayedSteps:
    step = training.FailNpu(
        node=generator.node(),
        npu=generator.pick(0, 0, 5),
        fault=generator.word("chip", "chip", "network"),
        level=generator.word(None, None, None, "SeparateNPU", "RestartRequest"),
        for_=seldom_forever(generator, generator.pick(generator.length(), 100.0, 400.0)),
    )
    return [(0.0, step)]


def _mend_partly(generator: StepGenerator) -> DelayedSteps:
    """Fail all nodes of a SuperPod but one, and leave one unmended, so that Jobs grow part way."""
    nodes = list(generator.server().domain.slots.values())[1:]
    return [
        (0.0, training.FailNpu(node=node, for_=None if node == nodes[0] else 200.0))
        for node in nodes
    ]


def _interfere(generator: StepGenerator) -> DelayedSteps:
    """Fail an NPU, and then disturb the resize that is likely to follow."""
    length = generator.pick(20.0, 60.0, 200.0)
    slow = training.SlowCollector(delay=generator.pick(20.0, 90.0), for_=length)
    step = generator.any_of([slow, training.StrayElastic(for_=length)])
    return [*_fail_npu(generator), (generator.pick(0.0, 5.5, 9.0), step)]


def _flap(generator: StepGenerator) -> DelayedSteps:
    step = fabric.LoseNode(node=generator.node(), for_=generator.pick(2.0, 8.0, 40.0))
    return [(generator.pick(10.0, 45.0), step) for _ in range(generator.random.randint(2, 4))]


def _isolate(generator: StepGenerator) -> DelayedSteps:
    server, length = generator.server(), generator.length_or_forever()
    peers = [peer for peer in server.domain.slots.values() if peer != server.name]
    return [(0.0, fabric.CutLink(nodes=(server.name, peer), for_=length)) for peer in peers]


def _part(generator: StepGenerator) -> DelayedSteps:
    """Cut the link between two nodes, or fail every URMA device of one."""
    if not (nodes := generator.peers()):
        return []
    lasts = seldom_forever(generator, generator.pick(100.0, 400.0))
    if generator.random.random() < 0.6:
        return [(0.0, fabric.CutLink(nodes=tuple(nodes), for_=lasts))]
    devices = generator.fabric.servers[nodes[0]].urma
    return [(0.0, fabric.FailUrma(node=nodes[0], device=name, for_=lasts)) for name in devices]


def _maintain(generator: StepGenerator) -> DelayedSteps:
    """Close a node in one of three ways, perhaps while no elastic controller sees it."""
    node, lasts = generator.node(), seldom_forever(generator, generator.pick(20.0, 100.0, 400.0))
    ways: list[list[Step]] = [
        [training.Drain(node=node, for_=lasts)],
        [quarantine.Taint(node=node, for_=lasts), training.Drain(node=node, for_=1.0)],
        [quarantine.Cordon(node=node, for_=lasts)],
    ]
    kill = training.KillElastic(after_writes=generator.pick(0, 0, 3, 7), down_for=40.0)
    before: list[Step] = generator.pick([], [], [kill])
    return [(0.0, step) for step in (*before, *generator.pick(ways[0], *ways))]


def _limit(generator: StepGenerator) -> DelayedSteps:
    """Set a quota below the Jobs' needs, and later make one of them shrink for a while."""
    needed = sum(job.replicas * job.npus for job in generator.target.setup.jobs)
    npus = max(0, needed - generator.pick(0, 4, 8, 8, 16))
    lasts = seldom_forever(generator, generator.pick(60.0, 400.0, 600.0))
    fault = training.FailNpu(node=generator.node(), for_=generator.pick(60.0, 100.0))
    return [(0.0, training.SetQuota(npus=npus, for_=lasts)), (generator.pick(0.0, 150.0), fault)]


def _change_rack(generator: StepGenerator) -> DelayedSteps:
    if not generator.target.setup.controller.tier_labels:
        return []
    name, value = generator.server().domain.name, generator.pick("r1", "r2")
    lasts = generator.length_or_forever()
    return [(0.0, tiers.LabelTier(key=_RACK.label, value=value, super_pod=name, for_=lasts))]


def _kill(generator: StepGenerator) -> DelayedSteps:
    writes, down_for = generator.random.randint(0, 16), generator.pick(1.0, 5.0, 40.0)
    return [
        (0.0, training.KillElastic(after_writes=writes, down_for=down_for)),
        *_fail_npu(generator),
    ]


def _break_api(generator: StepGenerator) -> DelayedSteps:
    fault = generator.word(
        "lost-reply", "lost-reply", "500", "hang", "stale-watch", "silent-watch", "410"
    )
    step = control_plane.ApiStep(
        fault=fault,
        client="elastic",
        kind=generator.word(None, "Job", "Job", "Pod", "ConfigMap", "ElasticRecord"),
        requests=generator.word(None, "writes") if fault in control_plane.ON_REQUESTS else None,
        for_=None if fault in control_plane.INSTANT else generator.pick(8.0, 20.0, 45.0),
    )
    return [(0.0, step), *generator.pick([], _fail_npu(generator))]


def _break_api_for_ascend_jobs(generator: StepGenerator) -> DelayedSteps:
    (_, step), *faults = _break_api(generator)
    assert isinstance(step, control_plane.ApiStep)
    return [(0.0, replace(step, kind=generator.word("AscendJob", "PodGroup"))), *faults]


def _end_job(generator: StepGenerator) -> DelayedSteps:
    job = generator.any_of(generator.target.setup.jobs).name
    step = generator.any_of([training.DeleteJob(job=job), training.FinishJob(job=job)])
    before = generator.pick([], _kill(generator), _fail_npu(generator))
    return [
        *before,
        (generator.pick(0.0, 1.1, 5.05, 8.0, 15.0, generator.random.uniform(0, 20)), step),
    ]


def _while_stopped(generator: StepGenerator) -> DelayedSteps:
    """Kill the controller once it has stopped a Job, and then keep the resize from finishing."""
    kill = training.KillElastic(after_writes=2, down_for=40.0)
    fault = training.FailNpu(node=generator.node(), for_=400.0)
    deletion = training.DeleteJob(job=generator.any_of(generator.target.setup.jobs).name)
    unlistable = control_plane.ApiStep(
        fault="500", client="elastic", kind="ConfigMap", requests="reads", for_=250.0
    )
    return [(0.0, kill), (0.0, fault), (10.0, generator.any_of([deletion, unlistable]))]


JOB_GENERATORS: Generators = {
    _fail_npu: 6,
    _kill: 6,
    _break_api: 4,
    _mend_partly: 1,
    _flap: 1,
    _isolate: 1,
    _interfere: 3,
    _end_job: 2,
    _while_stopped: 2,
    StepGenerator.lose_node: 3,
    StepGenerator.cut_link: 1,
    StepGenerator.ubse: 1,
    StepGenerator.skew_clock: 0.5,
    StepGenerator.add_node: 0.5,
    StepGenerator.remove_node: 0.5,
    StepGenerator.label: 0.5,
    StepGenerator.api: 1,
}
VARIED_JOB_GENERATORS: Generators = JOB_GENERATORS | {
    _maintain: 10,
    _part: 6,
    _change_rack: 2,
    _limit: 4,
}
SHAPED_JOB_GENERATORS: Generators = VARIED_JOB_GENERATORS | {_break_api_for_ascend_jobs: 4}

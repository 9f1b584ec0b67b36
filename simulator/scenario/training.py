"""Random clusters with jobs, and the steps that test elastic training."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

from simulator.scenario.drawing import Draw, Moves
from simulator.scenario.model import ElasticSpec, JobSpec, Scenario, SuperPodSpec
from simulator.scenario.steps import control, fabric, training


def with_jobs(scenario: Scenario, random: Random) -> Scenario:
    """So full that most faults force a resize."""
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


def _fail_npu(draw: Draw) -> Moves:
    fault, length = draw.word("chip", "chip", "network"), draw.pick(draw.length(), 100.0, 400.0)
    level = draw.word(None, None, None, "SeparateNPU", "RestartRequest")
    npu = draw.pick(0, 0, 5)
    return [
        (0.0, training.FailNpu(node=draw.node(), npu=npu, fault=fault, level=level, for_=length))
    ]


def _meddle(draw: Draw) -> Moves:
    """During a resize, most likely."""
    length = draw.pick(20.0, 60.0, 200.0)
    slow = training.SlowCollector(delay=draw.pick(20.0, 90.0), for_=length)
    step = draw.any_of([slow, training.StrayElastic(for_=length)])
    return [*_fail_npu(draw), (draw.pick(0.0, 5.5, 9.0), step)]


def _flap(draw: Draw) -> Moves:
    step = fabric.LoseNode(node=draw.node(), for_=draw.pick(2.0, 8.0, 40.0))
    return [(draw.pick(10.0, 45.0), step) for _ in range(draw.random.randint(2, 4))]


def _isolate(draw: Draw) -> Moves:
    server, length = draw.server(), draw.length()
    peers = [peer for peer in server.domain.slots.values() if peer != server.name]
    return [(0.0, fabric.CutLink(nodes=(server.name, peer), for_=length)) for peer in peers]


def _kill(draw: Draw) -> Moves:
    writes, down_for = draw.random.randint(0, 16), draw.pick(1.0, 5.0, 40.0)
    return [(0.0, training.KillElastic(after_writes=writes, down_for=down_for)), *_fail_npu(draw)]


def _break_api(draw: Draw) -> Moves:
    fault = draw.word(
        "lost-reply", "lost-reply", "500", "hang", "stale-watch", "silent-watch", "410"
    )
    step = control.ApiStep(
        fault=fault,
        client="elastic",
        kind=draw.word(None, "Job", "Job", "Pod", "ConfigMap", "ElasticRecord"),
        requests=draw.word(None, "writes") if fault in control.ON_REQUESTS else None,
        for_=None if fault in control.INSTANT else draw.pick(8.0, 20.0, 45.0),
    )
    return [(0.0, step), *draw.pick([], _fail_npu(draw))]


def _end_job(draw: Draw) -> Moves:
    job = draw.any_of(draw.stage.scenario.jobs).name
    step = draw.any_of([training.DeleteJob(job=job), training.FinishJob(job=job)])
    before = draw.pick([], _kill(draw), _fail_npu(draw))
    return [*before, (draw.pick(0.0, 1.1, 5.05, 8.0, 15.0, draw.random.uniform(0, 20)), step)]


TRAINING_MAKERS: dict[Callable[[Draw], Moves], float] = {
    _fail_npu: 6,
    _kill: 6,
    _break_api: 4,
    _flap: 1,
    _isolate: 1,
    _meddle: 3,
    _end_job: 2,
    Draw.lose_node: 3,
    Draw.ubse: 1,
    Draw.skew_clock: 0.5,
    Draw.add_node: 0.5,
    Draw.remove_node: 0.5,
    Draw.label: 0.5,
    Draw.api: 1,
}

"""Defines the parts of a scenario that `plan` reads: fault rates, streams of Jobs and their costs.

Users keep files of version 1, so the format may only be added to.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from simulator.hardware.fabric import CABLES
from simulator.scenario.job_spec import JobSpec
from simulator.scenario.records import Either, Record, documented
from simulator.scenario.setup import Setup
from simulator.scenario.steps.base import Lasting
from simulator.scenario.steps.fabric import CutLink, FailUrma, LoseNode
from simulator.scenario.steps.training import FailNpu, NpuFault, NpuLevel
from simulator.scenario.values import Choice, Duration, LongDuration, Percent, Period, Switch

Part = Literal["npu", "npu-port", "node", "link", "cable", "urma", "urma-device"]


@dataclass(frozen=True, kw_only=True)
class Range(Record):
    """Stands for a time that is drawn evenly from between these two."""

    from_: LongDuration
    to: LongDuration


def bounds(time: float | Range) -> tuple[float, float]:
    return (time.from_, time.to) if isinstance(time, Range) else (time, time)


def mean(time: float | Range) -> float:
    return sum(bounds(time)) / 2


@dataclass(frozen=True, kw_only=True)
class FaultRate(Record):
    """Says how often each part of one kind fails, and how long its repair takes."""

    part: Choice[Part]
    mtbf: LongDuration = documented("Give the mean time for which one part works, such as 5y.")
    repair: Either[LongDuration, Range] = documented("Give a time, or `{from: 2h, to: 24h}`.")
    level: Choice[NpuLevel] | None = documented("The device plugin gives NPUs this level.", None)

    def parts(self, setup: Setup) -> Iterator[Sequence[Lasting]]:
        """Yield, for each part of this kind in the cluster, the steps that break it."""
        for _, spec, nodes in setup.domains():
            names = [node.name for node in nodes]
            pairs = () if spec.clos or spec.ai else itertools.combinations(names, 2)
            devices = [f"bonding_dev_{number + 1}" for number in range(spec.urma_devices)]
            match self.part:
                case "npu" | "npu-port":
                    fault: NpuFault = "chip" if self.part == "npu" else "network"
                    for name, npu in itertools.product(names, range(spec.npus)):
                        yield [FailNpu(node=name, npu=npu, fault=fault, level=self.level)]
                case "node":
                    yield from ([LoseNode(node=name)] for name in names)
                case "link":
                    yield from ([CutLink(nodes=pair)] for pair in pairs)
                case "cable":
                    yield from ([CutLink(nodes=p, cable=cable)] for p in pairs for cable in CABLES)
                case "urma" if devices:
                    yield from ([FailUrma(node=n, device=d) for d in devices] for n in names)
                case "urma-device":
                    yield from ([FailUrma(node=n, device=d)] for n in names for d in devices)


@dataclass(frozen=True, kw_only=True)
class JobStream(JobSpec):
    """Describes like Jobs that keep arriving. Each has the stream's name and a number."""

    every: LongDuration = documented("Give the mean time from one Job's arrival to the next.")
    run_time: Either[LongDuration, Range] = documented(
        "Give the time that a Job takes at its full size and speed, or `{from: 2h, to: 24h}`."
    )
    arrivals: Choice[Literal["random", "regular"]] = "random"
    elastic: Switch = documented("The Jobs ask to be resized.", True)


@dataclass(frozen=True, kw_only=True)
class TrainingSpec(Record):
    """Says what faults and placement cost a Job, and how the scheduler treats it."""

    checkpoint_interval: Period = 1800.0
    checkpoint_on_stop: Switch = documented(
        "A Job that is stopped while it works saves its work first.", False
    )
    restart_cost: Duration = documented("A Job does no work for this long after a restart.", 300.0)
    speed_across_super_pods: Percent = documented(
        "Give the speed of a Job that spans SuperPods, such as 80%."
    )
    speed_on_broken_fabric: Percent = documented(
        "Give the speed of a Job with a cut link or without URMA, such as 50%."
    )
    rescheduling: Choice[Literal["job", "pod"]] = documented(
        "After a fault the scheduler evicts the whole Job, or only the pod that was hit.", "job"
    )
    node_order: Choice[Literal["random", "name"]] = documented(
        "The scheduler chooses among equal nodes in this order.", "random"
    )

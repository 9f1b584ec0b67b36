"""Words the figures of a plan, for the terminal and for its page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simulator.plan.comparison import HOUR, Comparison, Gain, PolicyResult
from simulator.plan.policies import POLICIES
from simulator.plan.spread import Difference, Spread
from simulator.plan.uses import TITLES, apportion
from simulator.scenario.model import Scenario
from simulator.scenario.values import show_duration
from superpod.output.tables import paragraph, table
from superpod.output.wording import counted

COUNTS = {
    "submitted": "Submitted",
    "finished": "Finished",
    "neverStarted": "Not yet started",
    "restarts": "Restarts",
    "resizes": "Resizes",
}
TIMES = {
    "meanWait": "Wait, mean",
    "p95Wait": "Wait, 95th pct.",
    "meanDelay": "Delay, mean",
    "p95Delay": "Delay, 95th pct.",
}
# A change of fewer seconds for each NPU or Job is none, however certain it is.
_LEAST = 30


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


class Unit(NamedTuple):
    size: float
    digits: int
    suffix: str = ""

    @classmethod
    def of_time(cls, longest: float) -> "Unit":
        return cls(HOUR, 1, "h") if longest >= 2 * HOUR else cls(60, 1, "m")

    def show(self, value: float, plus_minus: float | None = None, sign: str = "") -> str:
        rest = "" if plus_minus is None else f" ± {self.show(plus_minus)}"
        return f"{value / self.size:{sign}z,.{self.digits}f}{self.suffix}{rest}"

    def spread(self, spread: Spread) -> str:
        return self.show(spread.mean, spread.deviation)

    def difference(self, difference: Difference) -> str:
        return self.show(difference.mean, difference.margin, "+")


def capacity(plan: Comparison) -> float:
    return plan.npus * plan.duration / HOUR


def hours_unit(plan: Comparison) -> Unit:
    return Unit(1, 0 if capacity(plan) >= 10_000 else 1 if capacity(plan) >= 1000 else 2)


def title(policy: PolicyResult) -> str:
    return POLICIES[policy.name].title


def subject(plan: Comparison) -> str:
    first, last = plan.seeds[0], plan.seeds[-1]
    seeds = f"seeds {first} to {last}" if last > first else f"seed {first}"
    cluster = f"{counted(plan.nodes, 'node')} with {counted(plan.npus, 'NPU')}"
    faults = counted(sum(run.faults for run in plan.policies[0].runs), "random fault")
    return f"Simulated: {cluster} for {show_duration(plan.duration)}, {seeds}, {faults} in all."


def assumptions(scenario: Scenario) -> str:
    if not (spec := scenario.training):
        return ""
    stop = " and when it is stopped" if spec.checkpoint_on_stop else ""
    return (
        f"The scenario assumes that a Job runs at {spec.speed_across_super_pods}% across SuperPods"
        f" and at {spec.speed_on_broken_fabric}% on broken fabric, saves its work every"
        f" {show_duration(spec.checkpoint_interval)}{stop}, and takes"
        f" {show_duration(spec.restart_cost)} to restart."
    )


def legend(plan: Comparison) -> str:
    spread = (
        "Figures are means ± the standard deviation between seeds. A change is against the policy"
        " before, ± its 95% confidence interval. It is unclear if luck could explain it, and four"
        " times as many seeds halve the interval."
        if plan.seeds[1:]
        else "One seed shows no spread, so luck may explain any change."
    )
    return (
        f"{spread} A Job's wait ends at its first start. Its delay is all the time that it has"
        " lost, by waiting, restarting, or running slower or smaller."
    )


def npu_hours(plan: Comparison) -> Table:
    """The means are rounded so that each column adds up to the total as it is printed."""
    unit, total = hours_unit(plan), capacity(plan)
    scale, columns = 10**unit.digits, []
    for policy in plan.policies:
        sums = {use: sum(run.npu_seconds[use] for run in policy.runs) for use in TITLES}
        means = apportion(sums, round(total * scale))
        cells = [unit.show(means[use] / scale, policy.npu_hours[use].deviation) for use in TITLES]
        share = policy.npu_hours["useful"].mean / total
        columns.append([*cells, unit.show(sum(means.values()) / scale), f"{share:.1%}"])
    names = [*TITLES.values(), "Total", "Useful share"]
    rows = [list(row) for row in zip(names, *columns, strict=True)]
    return Table(["NPU-hours", *map(title, plan.policies)], rows)


def _times(name: str, figures: Sequence[dict[str, Spread]], key: str) -> list[str]:
    unit = Unit.of_time(max(each[key].mean for each in figures))
    return [name, *(unit.spread(each[key]) if each["submitted"].max else "-" for each in figures)]


def jobs(plan: Comparison) -> Table:
    count = Unit(1, 1 if plan.seeds[1:] else 0)
    rows = [
        [name, *(count.spread(p.jobs[key]) for p in plan.policies)] for key, name in COUNTS.items()
    ]
    rows += [_times(name, [p.jobs for p in plan.policies], key) for key, name in TIMES.items()]
    return Table(["Jobs", *map(title, plan.policies)], rows)


def delays(plan: Comparison) -> Table:
    rows = [
        _times(name, [policy.streams[name] for policy in plan.policies], "meanDelay")
        for name in plan.policies[0].streams
    ]
    return Table(["Mean delay of", *map(title, plan.policies)], rows)


def _verdict(gain: Gain, npus: int) -> str:
    useful, delay = gain.useful_npu_hours, gain.mean_delay
    signs = {
        direction * difference.sign
        for difference, direction, least in ((useful, 1, npus * _LEAST / HOUR), (delay, -1, _LEAST))
        if abs(difference.mean) + (difference.margin or 0) >= least
    }
    if not signs:
        return "the same"
    if not (signs := signs - {0}):
        return "unclear"
    return "mixed" if len(signs) > 1 else "better" if 1 in signs else "worse"


def changes(plan: Comparison) -> Table:
    rows = [
        [
            title(policy),
            _verdict(gain, plan.npus),
            hours_unit(plan).difference(gain.useful_npu_hours),
            Unit(capacity(plan) / 100, 1, "%").difference(gain.useful_npu_hours),
            Unit.of_time(abs(gain.mean_delay.mean)).difference(gain.mean_delay),
        ]
        for policy in plan.policies
        if (gain := policy.gain)
    ]
    return Table(["Change", "Verdict", "Useful NPU-hours", "Useful share", "Mean delay"], rows)


def _paragraphs(scenario: Scenario, plan: Comparison) -> Iterator[str]:
    yield paragraph(f"{subject(plan)} {assumptions(scenario)}")
    for headings, rows in (npu_hours(plan), jobs(plan), delays(plan), changes(plan)):
        if rows:
            yield table([heading.upper() for heading in headings], rows)
    yield paragraph(legend(plan))


def text(scenario: Scenario, plan: Comparison) -> str:
    return "\n\n".join(_paragraphs(scenario, plan))

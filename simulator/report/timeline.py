"""Lays out the HTML report's timeline: the steps, and how the SuperPods' conditions followed."""

from dataclasses import dataclass

from simulator.run.result import Result

_TICKS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)


@dataclass(frozen=True)
class Bar:
    start: float
    end: float
    style: str
    text: str


@dataclass(frozen=True)
class Lane:
    title: str
    bars: list[Bar]


def horizon(result: Result) -> float:
    """Return the time at which the timeline ends, which leaves out the quiet end of the run."""
    last = max([result.faults_stopped_at, *(entry.at for entry in result.events)])
    return max(last * 1.03, 10.0)


def ticks(end: float) -> range:
    return range(0, int(end * 0.92), next((step for step in _TICKS if end / step <= 8), _TICKS[-1]))


def step_lanes(result: Result) -> list[Lane]:
    return [Lane(s.text, [Bar(s.start, s.end, "step", s.text)]) for s in result.steps]


def condition_lanes(result: Result, end: float) -> list[Lane]:
    """Make a lane for each condition that was not True for more than a moment."""
    lanes: dict[tuple[str, str], list[Bar]] = {}
    for change in result.conditions:
        bars = lanes.setdefault((change.super_pod, change.type), [])
        if bars and bars[-1].end == end:
            bars[-1] = Bar(bars[-1].start, change.at, bars[-1].style, bars[-1].text)
        if change.status:
            bars.append(Bar(change.at, end, change.status, f"{change.status}: {change.reason}"))
    return [
        Lane(" ".join(key), bars)
        for key, bars in sorted(lanes.items())
        if any(bar.style != "True" and (bar is not bars[0] or bar.end > 15) for bar in bars)
    ]

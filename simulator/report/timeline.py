"""Lays out the HTML report's timeline: the steps, and what followed from them."""

from dataclasses import dataclass, replace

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
    changes = (change.at for change in result.job_changes)
    last = max([result.faults_stopped_at, *(entry.at for entry in result.events), *changes])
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
        _close(bars, end, change.at)
        if change.status:
            bars.append(Bar(change.at, end, change.status, f"{change.status}: {change.reason}"))
    return [
        Lane(" ".join(key), bars)
        for key, bars in sorted(lanes.items())
        if any(bar.style != "True" and (bar is not bars[0] or bar.end > 15) for bar in bars)
    ]


def quarantine_lanes(result: Result, end: float) -> list[Lane]:
    """Make a lane for each node that quarantine chose. It is red while the node is out."""
    lanes: dict[str, list[Bar]] = {}
    for change in result.quarantine:
        bars = lanes.setdefault(change.node, [])
        _close(bars, end, change.at)
        if change.state not in (None, "Released"):
            out = change.state in ("Tainted", "Releasing") and not change.dry_run
            text = f"{change.state}{' in a dry run' if change.dry_run else ''}: {change.reason}"
            bars.append(Bar(change.at, end, "False" if out else "Unknown", text))
    return [Lane(f"{node} quarantine", bars) for node, bars in sorted(lanes.items()) if bars]


def job_lanes(result: Result, end: float) -> list[Lane]:
    """Make a lane for each Job. It is amber while the Job waits, or runs below its first size."""
    lanes: dict[str, list[Bar]] = {}
    full: dict[str, int] = {}
    for change in result.job_changes:
        bars, npus = lanes.setdefault(change.job, []), change.replicas * change.npus
        _close(bars, end, change.at)
        whole = npus >= full.setdefault(change.job, npus) and change.phase == "Running"
        if change.phase:
            style = "True" if whole or change.phase == "Completed" else "Unknown"
            text = f"{change.phase} as {change.replicas} x {change.npus}"
            bars.append(Bar(change.at, end, f"{style} job", text))
    return [Lane(f"Job {job}", bars) for job, bars in sorted(lanes.items())]


def _close(bars: list[Bar], end: float, at: float) -> None:
    """If the last bar still runs to the end, let it stop at this time."""
    if bars and bars[-1].end == end:
        bars[-1] = replace(bars[-1], end=at)

"""Prints a run on the terminal: its events as they happen, and then the outcome."""

import contextlib

from rich.console import Console
from rich.text import Text

from simulator.invariants.journal import Entry
from simulator.report.tables import SUPERPOD_COLUMNS, table
from simulator.report.tree import tree_lines
from simulator.run.result import JobLoss, Result
from simulator.scenario.values import show_duration
from superpod.output.text import one_line
from superpod.output.wording import counted, listing

_STYLES = {"step": "bold", "violation": "bold red", "skipped": "yellow", "process": "dim"}
_MOST_ROWS = 40
# Every Job takes some seconds to start, which is no news.
_LEAST_LOSS = 30


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def show_line(console: Console, at: float, kind: str, text: str) -> None:
    style = "bold red" if kind == "expect" and text.startswith("NOT") else _STYLES.get(kind, "")
    # A lasting failure shows when the result is printed.
    with contextlib.suppress(OSError):
        console.print(Text(f"{clock(at):>8}  {kind:<9}  {one_line(text)}", style), soft_wrap=True)


def show_entry(console: Console, entry: Entry) -> None:
    show_line(console, entry.at, entry.kind, entry.text)


def facts(result: Result) -> dict[str, str]:
    limit, length = show_duration(result.convergence_limit), show_duration(result.simulated)
    converged = f"not within the limit of {limit}"
    if result.converged_after is not None:
        converged = f"{result.converged_after:.0f}s after the faults stopped; the limit is {limit}"
    met = sum(check.met for check in result.expectations)
    broken = dict.fromkeys(violation.invariant for violation in result.violations)
    marks = [f"{name} {count}" for name, count in result.marks.items() if count]
    jobs = [f"{job.name} {job.phase} as {job.replicas} x {job.npus}" for job in result.jobs]
    losses = list(map(_loss, _losers(result)))
    return {
        "Simulated": f"{result.nodes} nodes for {length}, seed {result.seed}",
        **({"Jobs": ", ".join(jobs)} if jobs else {}),
        **({"Lost time": "; ".join(losses)} if losses else {}),
        **({"Quarantine": _quarantine(result)} if result.quarantine else {}),
        "Converged": converged,
        "Invariants": f"broken: {', '.join(broken)}" if broken else "all held",
        "Expectations": f"{met} of {len(result.expectations)} met",
        "Writes": ", ".join(f"{kind} {count}" for kind, count in result.writes.items()),
        "Rare paths": ", ".join(marks) or "none",
        "Trace": result.trace,
    }


def _losers(result: Result) -> list[JobLoss]:
    return [j for j in result.job_losses if j.stopped + j.on_faults + j.shrunk >= _LEAST_LOSS]


def _loss(loss: JobLoss) -> str:
    times = {
        "did not run": loss.stopped,
        "ran on faulty hardware": loss.on_faults,
        "ran shrunk": loss.shrunk,
    }
    parts = [f"{what} for {show_duration(seconds)}" for what, seconds in times.items() if seconds]
    return f"{loss.job} {', '.join(parts) if loss.started else 'never started'}"


def reservation(result: Result) -> str:
    """A run passes if the daemons did right, which may still leave a Job without its NPUs."""
    started = [loss.started for loss in _losers(result)]
    counts = {"lost time": started.count(True), "never started": started.count(False)}
    parts = [f"{counted(count, 'Job')} {what}" for what, count in counts.items() if count]
    return f", but {' and '.join(parts)}" if parts and result.passed else ""


def _quarantine(result: Result) -> str:
    def nodes(state: str, *, dry_run: bool = False) -> str:
        found = {c.node for c in result.quarantine if (c.state, c.dry_run) == (state, dry_run)}
        return listing(sorted(found))

    parts = {
        "tainted": nodes("Tainted"),
        "would have tainted": nodes("Tainted", dry_run=True),
        "held back": nodes("HeldBack") or nodes("HeldBack", dry_run=True),
        "at the end the taint is on": listing(result.tainted) or "no node",
    }
    return "; ".join(f"{what} {names}" for what, names in parts.items() if names)


def show_result(console: Console, result: Result) -> None:
    # Those with a finding come first, since a long table is cut.
    states = sorted(result.super_pods, key=lambda state: "False" not in state.conditions.values())
    rows = [
        dict.fromkeys(SUPERPOD_COLUMNS)
        | {"name": s.name, "superPodId": s.super_pod_id, "tier": 1, "nodeCount": s.node_count}
        | s.conditions
        for s in states[:_MOST_ROWS]
    ]
    console.print(table(SUPERPOD_COLUMNS, rows))
    if states[_MOST_ROWS:]:
        console.print(f"... and {len(states) - _MOST_ROWS} more SuperPods\n")
    if lines := tree_lines(result.super_pods):
        console.print("\n".join(map(one_line, lines[:_MOST_ROWS])), soft_wrap=True)
        console.print(f"... and {len(lines) - _MOST_ROWS} more\n" if lines[_MOST_ROWS:] else "")
    for name, text in facts(result).items():
        console.print(f"{name:<13} {one_line(text)}", soft_wrap=True)
    if result.passed:
        but = reservation(result)
        console.print(f"\nPASSED{but}", style="yellow" if but else "green")
    else:
        console.print("\nFAILED", style="red")

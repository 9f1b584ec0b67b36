"""Defines `superpod-sim run` and `superpod-sim fuzz`."""

import functools
import os
import signal
from dataclasses import replace
from pathlib import Path

import click

from simulator.cli.outputs import check_report, check_writable, progress, write
from superpod.cli.oneshot import echo_json
from superpod.cli.options import option, output, switch

SEED = click.IntRange(0, 2**63 - 1)


@click.command()
@click.argument("scenario_file", metavar="SCENARIO")
@option("--seed", type=SEED, help="Use this seed instead of the scenario's.")
@option("--report", type=Path, metavar="FILE", help="Also write an HTML report.")
@switch("--logs", "Also show the daemons' own log lines.")
@output("table", "json")
def run(scenario_file: str, seed: int | None, report: Path | None, logs: bool, output: str) -> int:
    """Play a scenario in virtual time, and check every invariant.

    SCENARIO is a file, `-` for standard input, or a name from `superpod-sim scenarios`.
    """
    from simulator import virtual_time
    from simulator.invariants.convergence import quiet_time
    from simulator.report import summary, tables
    from simulator.run.logs import daemon_logs
    from simulator.run.simulation import play
    from simulator.scenario.loading import load

    scenario = load(scenario_file)
    scenario = scenario if seed is None else replace(scenario, seed=seed)
    if report:
        check_report(report, scenario_file)
    # Lines are printed from inside the daemons, which must not meet an error of our output.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    console = tables.console()
    log_console = tables.console(stderr=output == "json")

    least = scenario.end + quiet_time(scenario)

    def show_log(at: float, text: str) -> None:
        summary.show_line(log_console, at, "log", text)

    with progress(least) as update, daemon_logs(show_log if logs else None):

        def on_time(at: float) -> None:
            phase = "playing" if at < scenario.end else "settling"
            update(min(at, least * 0.99), f"{phase} {summary.clock(at)}")

        on_entry = functools.partial(summary.show_entry, console) if output == "table" else None
        result = virtual_time.run(play(scenario, on_entry, on_time))
    if output == "json":
        echo_json(result)
    else:
        summary.show_result(console, result)
    if report:
        from simulator.report.page import render

        write(report, render(scenario, result))
    return 0 if result.passed else 1


@click.command()
@option("--runs", type=click.IntRange(1, 1_000_000), default=100, help="How many schedules.")
@option("--seed", type=click.IntRange(0, 2**62), default=0, help="Of the first; the others follow.")
@option("--jobs", type=click.IntRange(1, 256), help="Processes. Without it: one for each CPU.")
@option("--save", type=Path, metavar="FILE", help="For a failure. Without it: failure-<seed>.yaml.")
@output("table", "json")
def fuzz(runs: int, seed: int, jobs: int | None, save: Path | None, output: str) -> int:
    """Play random fault schedules. The first failure is shrunk to a file that `run` replays."""
    from simulator.fuzz import campaign
    from simulator.fuzz.schedules import schedule
    from simulator.scenario.writing import dump

    check_writable(save or Path("failure.yaml"), "--save")
    with progress(runs) as update:
        jobs = min(runs, jobs or os.cpu_count() or 1)
        found = campaign.explore(range(seed, seed + runs), jobs, lambda n: update(n, f"{n} run"))
        failure = None
        if found.failed:
            update(found.runs, "shrinking a failure")
            path, whole = (
                save or Path(f"failure-{found.failed.seed}.yaml"),
                schedule(found.failed.seed),
            )
            write(path, dump(whole))
            small, result = campaign.minimise(whole, found.failed)
            write(path, dump(small))
            failure = campaign.Failure.of(small, result, str(path))
    if output == "json":
        echo_json(found.summary(failure))
    else:
        click.echo(found.text(failure))
    return 0 if found.passed else 1

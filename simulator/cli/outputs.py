"""Writes the files of the commands that run for long, and shows their progress."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from superpod.runtime.errors import UsageError


def check_writable(path: Path, flag: str) -> None:
    """Refuse a path that cannot be written before the work starts, so that no result is lost."""
    try:
        cause = "it is a folder" if stat.S_ISDIR(path.stat().st_mode) else None
        cause = cause or (None if os.access(path, os.W_OK) else "it is not writable")
    except FileNotFoundError:
        cause = None if os.access(path.parent, os.W_OK) else "its folder is missing or not writable"
    except OSError as error:
        cause = error.strerror
    if cause:
        raise UsageError(f"{flag}: cannot write {path}: {cause}")


def check_report(report: Path, scenario_file: str) -> None:
    check_writable(report, "--report")
    if report.exists() and Path(scenario_file).exists() and report.samefile(scenario_file):
        raise UsageError(f"--report: {report} is the scenario itself")


def write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def progress(total: float) -> Iterator[Callable[[float, str], None]]:
    """Show a progress bar on stderr, if that is a terminal, and erase it at the end."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    # What goes to the same terminal is printed above the bar; what goes to a pipe stays there.
    with Progress(
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("starting", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)

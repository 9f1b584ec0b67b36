"""The processes over which `plan` and `fuzz` spread their runs."""

import multiprocessing
import signal

import pytest

from simulator.run.workers import in_processes


def test_a_killed_process_gives_an_error_and_no_endless_wait():
    with (
        pytest.raises(ChildProcessError, match="was killed"),
        in_processes(signal.raise_signal, [signal.SIGINT, signal.SIGKILL], 2) as results,
    ):
        list(results)
    assert multiprocessing.active_children() == []

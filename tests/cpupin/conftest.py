import tempfile
from pathlib import Path

import pytest

from superpod.cli.options import run
from superpod.cli.root import superpod
from testing.cpupin.machines import Machine
from testing.processes import SUPERPOD, Process


@pytest.fixture
def machine(tmp_path):
    """The machine has two sockets, each a NUMA node of four cores. CPU n + 8 is n's sibling."""
    return Machine(tmp_path / "sys")


@pytest.fixture
def short_folder():
    """Give a short path, since pytest's own folders can be too long for a socket."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture
def cpupin(capfd):
    """Runs a command that ends by itself. Gives its status, output and one line of error."""

    def cpupin(*args):
        with pytest.raises(SystemExit) as end:
            run(superpod, "superpod", ["cpupin", *map(str, args)])
        out, err = capfd.readouterr()
        assert len(err.splitlines()) == bool(end.value.code), err
        return end.value.code, out.strip(), err.strip().removeprefix("superpod: ")

    return cpupin


@pytest.fixture
def daemon(tmp_path):
    started = []

    def start(*args, **variables):
        command = [*SUPERPOD, "cpupin", *args, "--listen=127.0.0.1:0"]
        started.append(Process(command, tmp_path / f"{len(started)}.log", **variables))
        return started[-1]

    yield start
    statuses = [process.stop() for process in started if process.popen.returncode is None]
    assert [process.log for process in started if "Traceback" in process.log] == []
    assert set(statuses) <= {0}

"""Runs one program as a child process that writes to a log file."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class Child:
    def __init__(
        self,
        command: Sequence[object],
        log_path: Path,
        environment: Mapping[str, str],
        *,
        folder: Path | None = None,
        detached: bool = False,
    ) -> None:
        """It runs in `folder`. If it is `detached`, the terminal's Ctrl-C does not reach it."""
        self.log_path = log_path
        self.stopped = False
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                cwd=folder,
                start_new_session=detached,
            )

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    @property
    def failed(self) -> bool:
        """Whether it has ended without being told to."""
        return not self.stopped and self.popen.poll() is not None

    def stop(self) -> int:
        """Send SIGTERM, and SIGKILL if that fails. Return the exit status."""
        self.stopped = True
        self.popen.terminate()
        try:
            return self.popen.wait(15)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self.stopped = True
        self.popen.kill()
        return self.popen.wait()

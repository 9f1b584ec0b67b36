"""Owns the folder of one sandbox, and every process that was started for it."""

import contextlib
import fcntl
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import psutil

from superpod.runtime.errors import UsageError

_LOCK = "sandbox.lock"
_MARK = "SUPERPOD_SANDBOX_OF"
"""Each child has this variable, so that it can be found even if nothing recorded its id."""
_COMMANDS = {"superpod": "superpod", "superpod-sim": "simulator"}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve()
        self.kubeconfig = path / "kubeconfig"
        self.state = path / "state"
        """This holds etcd's data and the credentials, and goes when the sandbox ends."""
        self.logs = path / "logs"
        self.bin = path / "bin"
        self.examples = path / "examples"

    @property
    def environment(self) -> dict[str, str]:
        """The variables of the children. No kubeconfig or proxy of the user's reaches them."""
        kept = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}
        return kept | {"HOME": str(self.state), _MARK: str(self.path)}

    @contextlib.contextmanager
    def claimed(self) -> Iterator[int]:
        """Hold the folder. Yield how many processes of an earlier sandbox had to be ended."""
        if os.pathsep in str(self.path):
            cause = f"PATH and KUBECONFIG cannot hold the {os.pathsep!r} in {self.path}"
            raise UsageError(f"{cause}; choose another --dir")
        if self.path.is_file():
            raise UsageError(f"{self.path} is a file; choose another --dir")
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if self.path.stat().st_uid != os.geteuid():
            raise UsageError(f"{self.path} belongs to another user; choose another --dir")
        if not (self.path / _LOCK).exists() and any(self.path.iterdir()):
            raise UsageError(f"{self.path} is neither empty nor a sandbox; choose another --dir")
        with (self.path / _LOCK).open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                cause = f"a sandbox is running in {self.path}; give a second one its own --dir"
                raise UsageError(cause) from None
            self.path.chmod(0o700)
            left_over = self._clean_up()
            try:
                shutil.rmtree(self.logs, ignore_errors=True)
                self.logs.mkdir()
                self.state.mkdir(0o700)
                yield left_over
            finally:
                self._clean_up()

    def add_commands_and_examples(self, kubectl: Path) -> None:
        """An example that the user may have edited stays as it is."""
        self.bin.mkdir(exist_ok=True)
        (self.bin / "kubectl").unlink(missing_ok=True)
        (self.bin / "kubectl").symlink_to(kubectl)
        for name, module in _COMMANDS.items():
            command = shlex.join([sys.executable, "-Pm", module])
            (self.bin / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.bin / name).chmod(0o700)
        self.examples.mkdir(exist_ok=True)
        for example in (resources.files("simulator.sandbox") / "examples").iterdir():
            if not (copy := self.examples / example.name).exists():
                copy.write_bytes(example.read_bytes())

    def _clean_up(self) -> int:
        self.kubeconfig.unlink(missing_ok=True)
        children = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(_MARK) == str(self.path)
        ]
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        psutil.wait_procs(children, timeout=3)
        shutil.rmtree(self.state, ignore_errors=True)
        return len(children)

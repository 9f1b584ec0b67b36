"""Runs `superpod-sim up` as a user would, and reads its cluster."""

import contextlib
import json
import os
import re
import subprocess
import sys

import psutil

from testing.processes import Process, clean_environment, wait_for

SIMULATOR = [sys.executable, "-m", "simulator"]


class Sandbox(contextlib.ExitStack):
    def __init__(self, folder, *arguments, volcano=False):
        super().__init__()
        self.folder = folder
        names = ["KUBEBUILDER_ASSETS", *(["VOLCANO_BIN"] if volcano else [])]
        command = [*SIMULATOR, "up", *arguments, "--dir", folder]
        log = folder.with_name(f"{folder.name}.log")
        self.up = Process(command, log, **{name: os.environ[name] for name in names})
        self.callback(self._close)

    def ready(self):
        def has_banner():
            assert self.up.popen.poll() is None, self.up.log
            return "Ctrl-C ends the sandbox" in self.up.log

        wait_for(has_banner, within=240, what=lambda: self.up.log)
        self.page = re.search(r"Page +(\S+)", self.up.log)[1]
        return self

    def shell(self, script):
        """Run the script in a second terminal, into which the banner's exports were pasted."""
        exports = "\n".join(re.findall(r"^  (export .*)", self.up.log, re.MULTILINE))
        return subprocess.run(
            ["bash", "-euc", f"{exports}\n{script}"],
            env=clean_environment(self.folder.parent),
            cwd=self.folder.parent,
            capture_output=True,
            text=True,
            timeout=240,
        )

    def run(self, script):
        result = self.shell(script)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}{self.daemons_log}"
        return result.stdout

    def do(self, step):
        return self.run(f"superpod-sim do {step}")

    def get(self, what):
        """Return an object, or the items of a list. It is None if kubectl fails."""
        found = json.loads(self.shell(f"kubectl get {what} -ojson").stdout or "null")
        return found and found.get("items", found)

    def placement(self):
        return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in self.get("pods")}

    @property
    def daemons_log(self):
        return (self.folder / "logs/superpod.log").read_text()

    def children(self):
        return psutil.Process(self.up.popen.pid).children(recursive=True)

    def _close(self):
        if self.up.popen.poll() is None:
            status = self.up.stop()
            print(self.up.log, self.daemons_log)
            assert (status, "Traceback" in self.daemons_log) == (0, False)

"""Child processes for tests, and waiting for conditions in real time."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

SUPERPOD = [sys.executable, "-m", "superpod"]
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(condition, within=60.0, what=None):
    """The condition's first true value."""
    deadline = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {within}s: {what() if what else condition}"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def clean_environment(home, **variables):
    """No setting, kubeconfig or proxy of the machine reaches the child."""
    kept = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}
    return kept | {"HOME": str(home)} | variables


def http_get(url):
    try:
        with _OPENER.open(url, timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@contextlib.contextmanager
def _default_signals():
    """A child inherits the signals that `nohup` and `&` ignore, but never a handler."""
    ignored = [n for n in (signal.SIGHUP, signal.SIGINT) if signal.getsignal(n) is signal.SIG_IGN]
    if threading.current_thread() is not threading.main_thread():
        ignored = []
    for number in ignored:
        signal.signal(number, lambda *_: None)
    try:
        yield
    finally:
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)


class Process:
    def __init__(self, command, log_path, **variables):
        self.log_path = log_path
        environment = clean_environment(log_path.parent, **variables)
        with log_path.open("wb") as log, _default_signals():
            self.popen = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def logs(self, pattern):
        return wait_for(lambda: re.search(pattern, self.log), what=lambda: self.log)

    def get(self, path):
        """From a daemon that was started with `--listen 127.0.0.1:0`."""
        return http_get(f"http://{self.logs(r'listening on (.+)')[1]}{path}")

    def wait_until_ready(self):
        wait_for(lambda: self.get("/readyz")[0] == 200, what=lambda: self.log)
        return self

    def stop(self):
        """SIGTERM, and SIGKILL if that fails. Returns the exit status."""
        self.popen.terminate()
        try:
            return self.popen.wait(15)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            return self.popen.wait()

"""Child processes for tests, and waiting for conditions in real time."""

import contextlib
import os
import re
import signal
import sys
import threading
import time
import urllib.error
import urllib.request

from simulator.sandbox.child import Child

SUPERPOD = [sys.executable, "-m", "superpod"]
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(condition, within=60.0, what=None):
    """The condition's first true value."""
    deadline = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {within}s: {what() if what else condition}"
        time.sleep(0.05)
    return value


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


class Process(Child):
    def __init__(self, command, log_path, **variables):
        with _default_signals():
            super().__init__(command, log_path, clean_environment(log_path.parent, **variables))

    def logs(self, pattern):
        return wait_for(lambda: re.search(pattern, self.log), what=lambda: self.log)

    def get(self, path):
        """From a daemon that was started with `--listen 127.0.0.1:0`."""
        return http_get(f"http://{self.logs(r'listening on (.+)')[1]}{path}")

    def wait_until_ready(self):
        wait_for(lambda: self.get("/readyz")[0] == 200, what=lambda: self.log)
        return self

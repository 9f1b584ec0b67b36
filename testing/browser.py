"""A headless Chromium, and `superpod ui` as a process for it to look at."""

import contextlib
import os
import shutil

from playwright.sync_api import sync_playwright

from testing.backends.base import UnavailableError
from testing.processes import SUPERPOD, Process


@contextlib.contextmanager
def chromium():
    if not (program := os.environ.get("CHROMIUM_BIN") or shutil.which("chromium")):
        raise UnavailableError("chromium must be on PATH, or CHROMIUM_BIN must name it")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
        with contextlib.closing(
            playwright.chromium.launch(executable_path=program, args=flags)
        ) as b:
            yield b


def start_ui(kubeconfig, log_path, *flags):
    """Returns the process, with the address that it printed as `url`."""
    ui = Process([*SUPERPOD, "ui", f"--kubeconfig={kubeconfig}", *flags], log_path)
    ui.url = ui.logs(r"(?m)^(http://\S+)\n")[1]
    return ui

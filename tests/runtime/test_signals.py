"""How a process ends on a signal."""

import subprocess
import sys

TWICE = """
import asyncio, os, signal, threading
from superpod.runtime.signals import until_signalled

sent = threading.Event()
other = threading.Thread(target=sent.wait)

async def work():
    other.start()
    os.kill(os.getpid(), signal.SIGTERM)
    await asyncio.Future()

asyncio.run(until_signalled(work()))
os.kill(os.getpid(), signal.SIGTERM)
sent.set()
other.join()
"""


def test_a_second_signal_does_not_kill_a_process_that_is_ending_through_another_thread():
    assert subprocess.run([sys.executable, "-c", TWICE], timeout=60, check=False).returncode == 0

"""What a child process has used, read from outside it. Linux only."""

import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

RUNS = 5
"""A figure is the median of this many runs."""
# A child starts out with its parent's peak, so a small process goes between.
_BETWEEN = """
import json, resource, subprocess, sys
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6, done.returncode]))
"""


class Usage(NamedTuple):
    cpu: float
    megabytes: float
    status: int = 0


def usage_of(command, environment=None):
    """Run a command to its end."""
    between = [sys.executable, "-S", "-c", _BETWEEN, *command]
    return Usage(*json.loads(subprocess.check_output(between, env=environment)))


def so_far(process):
    return Usage(cpu(process), megabytes(process))


def median_of(measure):
    """Call it `RUNS` times, and return the medians of the `Usage` that it gives."""
    runs = [measure() for _ in range(RUNS)]
    seconds, peaks, statuses = zip(*runs, strict=True)
    return Usage(statistics.median(seconds), statistics.median(peaks), max(statuses, key=abs))


def cpu(process):
    """User and system seconds of all its threads, from its CPU clock."""
    return time.clock_gettime(~process.popen.pid << 3 | 2)


def megabytes(process, field="VmHWM"):
    """The peak resident size, or with `VmRSS` the present one."""
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6


def descriptors(process):
    return len(list(Path(f"/proc/{process.popen.pid}/fd").iterdir()))


def until_idle(*processes, period=1.0):
    """Until each has used under 2% of a core for one period."""
    while True:
        before = list(map(cpu, processes))
        time.sleep(period)
        if all(cpu(p) - used < period / 50 for p, used in zip(processes, before, strict=True)):
            return

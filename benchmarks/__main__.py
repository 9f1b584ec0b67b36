"""Measure superpod against its targets. The exit status is 1 if one is missed."""

import argparse
import importlib
import logging
import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks.figures import Figures

PARTS = (
    "cluster",
    "scale",
    "quarantine",
    "scrape",
    "simulator",
    "plan",
    "idle",
    "day",
    "churn",
    "capacity",
    "page",
    "rankgraph",
)

parser = argparse.ArgumentParser(prog="nox -s bench --", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default all")
parser.add_argument("--nodes", type=int, default=5000, help="the large size; the targets need 5000")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(sorted(unknown))}")
if not 400 <= options.nodes <= 10_000:
    parser.error("--nodes must be from 400 to 10000")

print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
# The simulated daemons would log every fault.
logging.getLogger("superpod").setLevel(logging.CRITICAL)
figures = Figures()
for part in options.parts or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        importlib.import_module(f"benchmarks.{part}").measure(figures, Path(folder), options.nodes)
print(f"\n{figures.met} targets met, {len(figures.missed)} missed", *figures.missed, sep="\n  ")
sys.exit(bool(figures.missed))

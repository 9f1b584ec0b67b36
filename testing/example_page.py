"""The hardware behind fixtures/exporter/node1.txt."""

import re
from pathlib import Path

from simulator.hardware.fabric import GI, UrmaDevice

EXPECTED = (Path(__file__).parents[1] / "fixtures/exporter/node1.txt").read_text()


def arrange(fabric):
    fabric.servers["node1"].urma = {"urma-0": UrmaDevice(100)}
    fabric.servers["node2"].host_name = "Rack0-Blade2"
    fabric.borrow("node1", "node2", "numa-remote-0", 2 * GI)
    fabric.share("node1", "shm-provide-0", GI, ["node2"])
    fabric.share("node2", "not-from-node1", GI, ["node1"])


def without_durations(page):
    return re.sub(
        r"(?m)^(ubs_exporter_collector_duration_seconds\S+) [0-9.e-]+$", r"\1 SECONDS", page
    )

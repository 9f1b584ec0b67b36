"""Plays the tour of `superpod-sim demo`. Its figures come from stored objects and from scrapes."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from rich.console import Console

from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import members_of
from simulator.hardware.fabric import GI
from simulator.report.tables import SUPERPOD_COLUMNS, table
from superpod.agent.settings import AgentSettings
from superpod.api.names import SUPERPOD_LABEL
from superpod.api.quantity import format_bytes
from superpod.api.resources import HYPERNODES, SUPERPODS
from superpod.api.superpod import FABRIC_HEALTHY
from superpod.controller.settings import ControllerSettings
from superpod.exporter.settings import ExporterSettings
from superpod.runtime.environment import monotonic

Row = dict[str, Any]

_NODES_IN_EACH = 8
_TIMEOUT = 120
_TABLES: Mapping[str, Mapping[str, str]] = {
    "superPods": SUPERPOD_COLUMNS,
    "hyperNodes": {"name": "HYPERNODE", "members": "MEMBERS"},
    "findings": {"superPod": "SUPERPOD", "reason": "FINDING", "message": "MESSAGE"},
    "metrics": {
        "name": "METRIC",
        "superPod": "SUPERPOD",
        "node": "NODE",
        "about": "ABOUT",
        "shown": "VALUE",
    },
}


class DemoError(Exception):
    """The product did not do what the tour shows."""


async def play() -> list[Row]:
    async with InMemoryCluster() as cluster:
        return [await _form(cluster), await _relabel(cluster), await _fault(cluster)]


async def _form(cluster: InMemoryCluster) -> Row:
    for index in range(2):
        cluster.fabric.add_domain(str(index), index)
        for slot in range(_NODES_IN_EACH):
            cluster.add_node(f"node{index * _NODES_IN_EACH + slot + 1}", str(index), str(index))
    for name in cluster.fabric.servers:
        cluster.start_agent(AgentSettings(node_name=name))
        cluster.start_exporter(ExporterSettings(node_name=name))
    cluster.start_controller(ControllerSettings(hypernode_enabled=True))
    await _until(cluster, lambda rows: [r[FABRIC_HEALTHY] for r in rows] == ["True", "True"])
    return _step(cluster, "Sixteen nodes start, and two SuperPods form", "superPods", "hyperNodes")


async def _relabel(cluster: InMemoryCluster) -> Row:
    cluster.label("node8", "1")
    await _until(cluster, lambda rows: [r["nodeCount"] for r in rows] == [7, 9])
    title = f"A label moves node8, although its cables stay ({SUPERPOD_LABEL}=1)"
    return _step(cluster, title, "superPods", "hyperNodes", "findings")


async def _fault(cluster: InMemoryCluster) -> Row:
    cluster.label("node8", "0")
    cluster.fabric.borrow("node3", "node4", "numa-remote-0", 2 * GI)
    cluster.fabric.set_urma("node3", "bonding_dev_2", faulty=True)
    await _until(
        cluster, lambda rows: (rows[0]["nodeCount"], rows[0][FABRIC_HEALTHY]) == (8, "False")
    )
    title = "node8 moves back; node3 borrows memory, and one of its URMA devices fails"
    return _step(cluster, title, "superPods", "findings") | {
        "metrics": await _metrics(cluster, "node3")
    }


async def _until(cluster: InMemoryCluster, reached: Callable[[list[Row]], bool]) -> None:
    for _ in range(_TIMEOUT):
        await asyncio.sleep(1)
        if reached(_superpods(cluster)):
            return
    raise DemoError(f"the SuperPods did not settle within {_TIMEOUT}s: {_superpods(cluster)}")


def _step(cluster: InMemoryCluster, title: str, *tables: str) -> Row:
    readers = {"superPods": _superpods, "hyperNodes": _hypernodes, "findings": _findings}
    return {"title": title, "seconds": round(monotonic())} | {
        t: readers[t](cluster) for t in tables
    }


def _superpods(cluster: InMemoryCluster) -> list[Row]:
    return [
        {
            "name": name,
            "superPodId": obj["spec"]["superPodId"],
            "tier": obj["spec"]["tier"],
            "nodeCount": obj["status"]["nodeCount"],
        }
        | {condition["type"]: condition["status"] for condition in obj["status"]["conditions"]}
        for name, obj in sorted(cluster.storage.objects(SUPERPODS.plural).items())
        if "status" in obj
    ]


def _hypernodes(cluster: InMemoryCluster) -> list[Row]:
    rows = []
    for name, obj in sorted(cluster.storage.objects(HYPERNODES.plural).items()):
        members = members_of(obj)
        rows.append({"name": name, "members": sorted(members, key=lambda node: (len(node), node))})
    return rows


def _findings(cluster: InMemoryCluster) -> list[Row]:
    return [
        {"superPod": name, "reason": condition["reason"], "message": condition["message"]}
        for name, obj in sorted(cluster.storage.objects(SUPERPODS.plural).items())
        for condition in obj["status"]["conditions"]
        if condition["status"] == "False"
    ]


async def _metrics(cluster: InMemoryCluster, node: str) -> list[Row]:
    about = {"ubs_mem_numa_borrow_bytes": "export_node", "ubs_urma_device_healthy": "device_name"}
    return [
        {
            "name": sample.name,
            "superPod": sample.labels["superpod_name"],
            "node": sample.labels["node"],
            "about": f"{about[sample.name]}={sample.labels[about[sample.name]]}",
            "value": sample.value,
            "shown": format_bytes(int(sample.value)),
        }
        for sample in await cluster.scrape(f"exporter/{node}")
        if sample.name in about
    ]


def show(steps: list[Row], console: Console) -> None:
    console.print("The real agents, controller and exporters, on simulated hardware and time.\n")
    for number, step in enumerate(steps, 1):
        console.print(f"{number}. {step['title']}  [at {step['seconds']}s]", style="bold")
        for key, columns in _TABLES.items():
            if key in step:
                console.print(table(columns, step[key]))

"""The counts behind the benchmarks' figures. They must not grow with the cluster."""

import asyncio
import json
import math
from collections import Counter

import msgspec
import pytest

from simulator.hardware.fabric import GI
from superpod.api.matrixmetric import MatrixMetric
from superpod.api.report_decoding import decode_brief_report, decode_report
from superpod.controller import reconciler
from superpod.controller.plan.planner import plan
from superpod.kube.api import PAGE_SIZE
from testing.rig import DEBOUNCE, until

SIZES = pytest.mark.parametrize("superpods", [2, 50])
WATCHED = {"nodes": 1, "matrixmetrics": 1, "superpods": 1, "hypernodes": 1}
WATCHED |= {"customresourcedefinitions": 2, "superpodconfigs": 1}
WATCHED |= {
    "pods": 1,
    "podgroups": 1,
    "jobs": 1,
    "limitranges": 1,
    "runtimeclasses": 1,
    "configmaps": 1,
}


async def converged(rig, superpods):
    """Only the first SuperPod has agents."""
    for plural in ("podgroups", "jobs"):
        rig.install_crd(plural)
    layout = {str(n): " ".join(f"n{n}-{slot}" for slot in range(8)) for n in range(superpods)}
    for label, nodes in layout.items():
        rig.domain(int(label), nodes, label, agents=label == "0")
    name = rig.controller()
    await rig.reaches(layout)
    await asyncio.sleep(120)
    return name


def requests(rig, client):
    return Counter({(v, p): n for (who, v, p), n in rig.api.requests.items() if who == client})


@SIZES
async def test_a_restart_lists_and_watches_each_kind_once_and_writes_nothing(rig, superpods):
    await rig.stop(await converged(rig, superpods))
    name = rig.controller()
    await until(lambda: rig.ready(name))
    await asyncio.sleep(2 * DEBOUNCE)
    once = {(v, p): n for p, n in WATCHED.items() for v in ("list", "watch")}
    assert requests(rig, name) == once | {("list", "nodes"): math.ceil(8 * superpods / PAGE_SIZE)}


async def test_a_restart_that_takes_the_lease_lists_each_kind_once(rig):
    await rig.stop(await converged(rig, 2))
    name = rig.controller(leader_elect=True)
    await asyncio.sleep(2 * DEBOUNCE)
    assert rig.ready(name)
    assert {plural: requests(rig, name)["list", plural] for plural in WATCHED} == WATCHED


@SIZES
async def test_a_relabel_takes_seven_writes_to_the_five_objects_concerned(rig, superpods):
    name = await converged(rig, superpods)
    rig.domain(None, "loose", "0", agents=False)
    await asyncio.sleep(60)
    rig.history.clear()
    before = requests(rig, name)
    rig.label("loose", "1")
    await asyncio.sleep(DEBOUNCE + 1)
    written = Counter(c.name for c in rig.history if c.actor == name and c.plural != "events")
    assert written == {"superpod-0": 2, "superpod-1": 2, "hn-t1-0": 1, "hn-t1-1": 1, "loose": 1}
    assert {verb for verb, _ in requests(rig, name) - before} <= {
        "update",
        "create",
        "patch",
        "watch",
    }


@SIZES
async def test_an_idle_hour(rig, superpods):
    name = await converged(rig, superpods)
    exporter = rig.exporter("n0-0")
    await until(lambda: rig.ready(exporter))
    await rig.scrape(exporter)
    agent = rig.api.count("agent/n0-0")
    assert await rig.writes_during(3600, name) == 0
    assert rig.api.count("agent/n0-0") - agent <= 3600 / 30 / 10
    reads = {client: rig.api.count(client, ("get", "list")) for client in ("agent/n0-0", exporter)}
    assert reads == {"agent/n0-0": 3, exporter: 1}
    assert [len(rig.api.watches(client)) for client in reads] == [3, 1]


async def test_memory_figures_are_not_even_planned_until_a_fault_is_written(rig, monkeypatch):
    def noting(snapshot, pair):
        planned.append((snapshot.now, pair.superpod))
        return plan(snapshot, pair)

    def use_memory(amount):
        for number in range(8):
            rig.fabric.set_used(f"n{number}", amount * GI)

    planned = []
    domains = {str(number): f"n{number}" for number in range(8)} | {"9": "a b"}
    for label, nodes in domains.items():
        rig.domain(int(label), nodes, agents=False)
        for node in nodes.split():
            rig.agent(node, interval=1, topology_interval=1, recheck_delay=1)
    rig.controller(debounce=10, memory_interval=5)
    await rig.shows("9", "FabricHealthy", "True", "Healthy")
    await asyncio.sleep(60)
    # The writes of these figures open the next window, and are themselves changes to look at.
    use_memory(1)
    await until(
        lambda: rig.superpod("7")["spec"]["groups"][0]["nodes"][0]["memory"]["used"] == "1Gi"
    )
    await asyncio.sleep(1)
    monkeypatch.setattr(reconciler, "plan", noting)
    use_memory(100)
    rig.fabric.set_link("a", "b", up=False)
    await asyncio.sleep(15)
    started = planned[0][0]
    assert {name for at, name in planned if at < started + 0.9} == {"superpod-9"}
    assert rig.faults("9")
    assert len({name for _, name in planned}) == len(domains)


async def test_new_memory_figures_are_planned_only_once_they_may_be_written(rig, monkeypatch):
    def noting(snapshot, pair):
        planned.append(snapshot.now)
        return plan(snapshot, pair)

    def shown():
        return rig.superpod("0")["spec"]["groups"][0]["nodes"][0]["memory"]["used"]

    planned = []
    rig.domain(0, "a b", agents=False)
    for node in "ab":
        rig.agent(node, interval=1, topology_interval=1, recheck_delay=1)
    rig.controller(memory_interval=100)
    await rig.shows("0", "FabricHealthy", "True", "Healthy")
    await asyncio.sleep(110)
    rig.fabric.set_used("a", GI)
    await until(lambda: shown() == "1Gi")
    await asyncio.sleep(1)
    monkeypatch.setattr(reconciler, "plan", noting)
    for step in range(1, 10):
        rig.fabric.set_used("a", step * 10 * GI)
        await asyncio.sleep(10)
    assert planned == []
    await asyncio.sleep(11)
    assert shown() == "90Gi"


async def test_reports_share_their_peers_and_equal_a_plain_decoding(rig):
    await converged(rig, 1)
    texts = [json.dumps(report).encode() for report in rig.all("matrixmetrics").values()]
    shared = list(map(decode_report, texts))
    assert shared == [msgspec.json.decode(text, type=MatrixMetric) for text in texts]
    assert len({id(report.spec.topology.peers) for report in shared}) == 1
    brief = list(map(decode_brief_report, texts))
    assert [(r.spec, r.written_at) for r in brief] == [(r.spec, r.written_at) for r in shared]

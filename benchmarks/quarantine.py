"""How promptly nodes are tainted and released, and what watching 20,000 Pods in gangs costs."""

import contextlib
import json
import threading
import time
from datetime import datetime
from functools import partial
from typing import NamedTuple

from benchmarks import fleet, gangs
from benchmarks.control_plane import WRITES, real_site, register_admission, start_controller
from benchmarks.relay import Relay
from benchmarks.usage import cpu, megabytes, until_idle
from superpod.api.resources import MATRIXMETRICS, NODES
from superpod.controller.settings import ControllerSettings
from testing.deployment import scrape
from testing.processes import wait_for
from testing.volcano import workload_crds

SIZE = gangs.GANG
DEBOUNCE, DELAY = ControllerSettings.debounce, 6
FLAGS = (
    f"--quarantine-delay={DELAY}s",
    f"--release-delay={DELAY}s",
    "--webhook-listen=127.0.0.1:0",
)
FAULTS = 4
IDLE, RESYNC, SCRAPE_INTERVAL, PATIENCE = 30, 12, 15, 300


def measure(figures, folder, nodes):
    nodes -= nodes % SIZE
    with real_site(folder) as site:
        site.install_crds(workload_crds())
        fleet.send(site.cluster, fleet.labelled_creations(nodes, SIZE))
        count = gangs.create(site, nodes)
        figures.heading(f"{nodes} nodes with {count * SIZE} Pods in {count} gangs")
        pod = site.kubectl("get", "--raw", "/api/v1/pods?limit=1")
        figures.note("size of a Pod", len(pod) / 1000, "KB")
        run_controllers(figures, site, nodes, count)


def run_controllers(figures, site, nodes, count):
    register_admission(site)
    # One link stays cut, so that the idle cluster has a taint and gangs on a fault.
    fleet.send(site.cluster, map(patch, link_reports(0, up=False)))

    first = started(site, nodes, f"--resync={RESYNC}s")
    wait_for(lambda: problems(first) == expected_problems(count), PATIENCE, lambda: first.log)
    idle(figures, site, first)
    peaks = {"while it makes every SuperPod": megabytes(first)}
    first.stop()

    second = started(site, nodes)
    figures.note("restart CPU", cpu(second), "s")
    quiet, busy = (range(n, nodes // SIZE, nodes // SIZE // FAULTS)[:FAULTS] for n in (1, 2))
    with scraped(second):
        timed(figures, "quiet", site, quiet, partial(written, site))
    list_again(site, second)
    peaks["after it has listed everything again"] = megabytes(second)
    second.stop()

    with Relay(site.cluster) as relay:
        third = started(site, nodes, port=relay.port)
        relay.leave_out({fleet.name_of(n * SIZE + end) for n in busy for end in (0, 1)})
        with scraped(third):
            timed(figures, "busy", site, busy, partial(streamed, relay, nodes))
        peaks["while every node reports"] = megabytes(third)
        third.stop()
    for when, peak in peaks.items():
        figures.check(f"peak memory {when}", peak, "<", 150, "MB")


def link_reports(superpod, *, up):
    """The reports of the SuperPod's first two nodes, with or without the cables between them."""
    for index, peer in ((superpod * SIZE, 2), (superpod * SIZE + 1, 1)):
        report = fleet.report(index, SIZE, (superpod + 1) * SIZE)
        topology = report["spec"]["node_network_topology_info"]
        down = [link for link in topology["links"] if link["peerSlotId"] == peer and not up]
        links = [link for link in topology["links"] if link not in down]
        topology.update(links=links, downLinks=down)
        yield report


def patch(report):
    return "PATCH", MATRIXMETRICS.path(report["metadata"]["name"]), {"spec": report["spec"]}


def started(site, nodes, *flags, port=None):
    controller = start_controller(site, nodes // SIZE, *FLAGS, *flags, port=port)
    wait_for(lambda: problems(controller).get("FabricFault"), PATIENCE, lambda: controller.log)
    return controller


def problems(controller):
    time.sleep(1)  # a scrape at this size is work for the controller
    return {labels["reason"]: n for labels, n in scrape(controller, "superpod_gangs_with_problem")}


def expected_problems(count):
    void = len(range(0, count, gangs.VOID_EVERY))
    found = {"ConstraintVoid": void, "FabricFault": gangs.PODS_PER_NODE}
    return found | {"GangSplit": 0, "GangSpread": 0}


def idle(figures, site, controller):
    """The Event on the tainted Node is the last in its queue."""
    wait_for(lambda: site.events(fleet.name_of(0)) + site.events(fleet.name_of(1)), PATIENCE)
    until_idle(controller, period=2)
    before = len(site.requests("controller", *WRITES))
    time.sleep(IDLE)
    writes = len(site.requests("controller", *WRITES)) - before
    figures.check(f"writes in {IDLE} idle seconds, with a resync each {RESYNC} s", writes, "==", 0)


def list_again(site, controller):
    """After a restart of the API server, every cache is listed again at the same time."""

    def listed():
        asked = site.requests("controller", "list")[earlier:]
        return {request.get("objectRef", {}).get("resource") for request in asked}

    earlier = len(site.requests("controller", "list"))
    site.cluster.apiserver.stop()
    site.cluster.start_apiserver()
    kinds = {"nodes", "matrixmetrics", "pods", "podgroups", "jobs"}
    wait_for(lambda: problems(controller) and listed() >= kinds, PATIENCE)
    until_idle(controller, period=2)


@contextlib.contextmanager
def scraped(controller):
    def work():
        while not done.wait(SCRAPE_INTERVAL):
            controller.get("/metrics")

    done, thread = threading.Event(), threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def timed(figures, name, site, superpods, change):
    """Cut a link in each of these SuperPods and mend it, by calling `change` with the reports."""
    nodes = {fleet.name_of(n * SIZE + end): n for n in superpods for end in (0, 1)}
    for what, up in (("taint", False), ("release", True)):
        with change([r for n in superpods for r in link_reports(n, up=up)]) as sent:
            seen = follow(site, nodes, up)
        due = sent + DEBOUNCE + DELAY
        figures.note(f"{name}: {what}, beyond the delays", max(s.done for s in seen) - due, "s")
        # A delay starts at a whole second, which can hide up to a second of lateness.
        unrounded = max(s.done + s.noticed - s.since for s in seen) - due
        figures.check(f"{name}: the same, had no time been rounded down", unrounded, "<", 1, "s")


class Seen(NamedTuple):
    noticed: float
    """This is when a Node's condition showed the change."""
    since: float
    """The condition gives this time for it, and the delay runs from there."""
    done: float


def follow(site, superpod_of, up):
    """Watch the Nodes until each SuperPod has one that has been tainted, or has been released."""
    listed = site.core.list_node(limit=1, _preload_content=False)
    version = json.loads(listed.data)["metadata"]["resourceVersion"]
    options = {"resource_version": version, "timeout_seconds": 120, "_preload_content": False}
    noticed, done, had_taint = {}, {}, set()
    with contextlib.closing(site.core.list_node(watch=True, **options)) as events:
        for line in events:
            now, node = (
                time.time(),
                NODES.decode(json.dumps(json.loads(line)["object"]).encode())[0],
            )
            superpod, condition = superpod_of[node.metadata.name], node.fault_condition
            if condition and condition.status == str(not up):
                since = datetime.fromisoformat(condition.last_transition_time).timestamp()
                noticed.setdefault(superpod, (now, since))
            if node.fault_taint:
                had_taint.add(node.metadata.name)
            if node.metadata.name in had_taint and bool(node.fault_taint) != up:
                done.setdefault(superpod, now)
            if noticed.keys() == done.keys() == set(superpod_of.values()):
                return [Seen(*noticed[number], at) for number, at in done.items()]
    raise AssertionError(f"only these SuperPods have changed: {sorted(done)}")


@contextlib.contextmanager
def written(site, reports):
    """Once the last debounce window has closed, these reports have to wait for a whole one."""
    time.sleep(DEBOUNCE + 1)
    sent = time.time()
    fleet.send(site.cluster, map(patch, reports))
    yield sent


@contextlib.contextmanager
def streamed(relay, nodes, reports):
    """These reports come first, and then each node's new memory figures every 30 s."""
    time.sleep(2 * DEBOUNCE + 1)
    sent = time.time()
    relay.announce(reports)
    playing = relay.play(nodes / 30)
    yield sent
    playing.cancel()

"""What `superpod ui` costs, and how soon a browser shows a large cluster and a change in it."""

import math
import statistics
import time

from benchmarks import fleet
from benchmarks.capacity import PODS, PODS_PER_NODE, worker
from benchmarks.control_plane import real_site, start_controller
from benchmarks.usage import cpu, megabytes, until_idle
from superpod.api.pod import GROUP_ANNOTATION
from superpod.api.resources import NODES
from testing.browser import chromium, start_ui
from testing.processes import wait_for
from testing.volcano import podgroup, workload_crds

PODGROUPS = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups"
HARD = {"mode": "hard", "highestTierAllowed": 1}
TIERS = "--tier-labels=rack=example.com/rack,zone=example.com/zone"
GANG_NODES, WAITING, CHANGES = 4, 20, 5
_PAINTED = """() => new Promise((done) =>
    requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"""
_LAST_UPDATE = """() => performance.getEntriesByType("resource")
    .findLast((e) => e.name.includes("/update?") && e.encodedBodySize).encodedBodySize"""


def workloads(nodes):
    """Three quarters of the nodes run gangs, and some gangs are too large for any SuperPod."""
    size = GANG_NODES * PODS_PER_NODE
    for gang in range(nodes // GANG_NODES):
        if gang % 4 == 3:
            continue
        yield "POST", PODGROUPS, podgroup(f"gang-{gang}", size, networkTopology=HARD)
        for pod in map(worker, range(gang * size, (gang + 1) * size)):
            pod["metadata"]["annotations"] = {GROUP_ANNOTATION: f"gang-{gang}"}
            yield "POST", PODS, pod
    for gang in range(WAITING):
        yield "POST", PODGROUPS, podgroup(f"large-{gang}", 1, networkTopology=HARD)
        pod = worker(nodes * PODS_PER_NODE + gang)
        del pod["spec"]["nodeName"]
        pod["metadata"]["annotations"] = {GROUP_ANNOTATION: f"large-{gang}"}
        pod["spec"]["containers"][0]["resources"]["limits"]["cpu"] = "500"
        yield "POST", PODS, pod


def measure(figures, folder, nodes):
    for number, (size, tiers) in enumerate([(8, False), (384, False), (8, True)]):
        (folder / str(number)).mkdir()
        measure_size(figures, folder / str(number), nodes, size, tiers)


def in_tiers(nodes, size):
    """A rack has 4 SuperPods, and a zone has 16 racks."""
    for index in range(nodes):
        labels = {"example.com/rack": index // size // 4, "example.com/zone": index // size // 64}
        patch = {"metadata": {"labels": {key: str(n) for key, n in labels.items()}}}
        yield "PATCH", NODES.path(fleet.name_of(index)), patch


def measure_size(figures, folder, nodes, size, tiers):
    with real_site(folder, taint_new_nodes=False) as site:
        site.install_crds(workload_crds())
        fleet.send(site.cluster, fleet.labelled_creations(nodes, size))
        fleet.send(site.cluster, workloads(nodes))
        fleet.send(site.cluster, in_tiers(nodes, size) if tiers else ())
        controller = start_controller(site, math.ceil(nodes / size), *[TIERS] * tiers)
        wait_for(lambda: len(" ".join(site.layout().values()).split()) == nodes, within=600)
        until_idle(controller, period=6)
        pods = len(site.kubectl("get", "pods", "-ndefault", "-oname").split())
        layout = f"SuperPods of {size}{', racks and zones' * tiers}"
        figures.heading(f"The page of {nodes} nodes in {layout}, with {pods} Pods")
        site.daemons.append(
            start_ui(site.cluster.kubeconfig, folder / "ui.log", "--stale-after=24h")
        )
        with chromium() as browser:
            look(figures, site, site.daemons[-1], browser)


def look(figures, site, ui, browser):
    until_idle(ui, period=3)
    figures.note("start: CPU", cpu(ui), "s")
    page = browser.new_page(viewport={"width": 1600, "height": 1000})
    page.set_default_timeout(120_000)
    load(figures, page, ui.url, "first visit")
    load(figures, page, f"{ui.url}?superpod=superpod-1", "one SuperPod")
    load(figures, page, ui.url, "all SuperPods")
    before, started = cpu(ui), time.monotonic()
    for step in range(60):
        site.core.patch_node(fleet.name_of(0), {"metadata": {"labels": {"step": str(step)}}})
        time.sleep(1)
    share = (cpu(ui) - before) / (time.monotonic() - started)
    figures.note("a change each second: share of a core", 100 * share, "%")
    seconds, used = [], []
    for count in range(1, CHANGES + 1):
        until_idle(ui, period=4)
        before, started = cpu(ui), time.monotonic()
        site.core.patch_node(fleet.name_of(count * 70), {"spec": {"unschedulable": True}})
        page.wait_for_function(
            "(n) => document.querySelector('#count-cordoned b')?.textContent == n", arg=count
        )
        seconds.append(time.monotonic() - started)
        used.append(cpu(ui) - before)
    figures.note("a cordon: until the browser shows it, median", statistics.median(seconds), "s")
    figures.note("a cordon: CPU, median", statistics.median(used), "s")
    figures.note("a cordon: size of the update", page.evaluate(_LAST_UPDATE) / 1000, "KB")
    figures.note("peak memory", megabytes(ui), "MB")
    page.close()


def load(figures, page, url, name):
    size = len(page.goto(url).body())
    figures.note(f"{name}: until painted", page.evaluate(_PAINTED) / 1000, "s")
    figures.note(f"{name}: nodes drawn", page.locator(".node[title]").count())
    figures.note(f"{name}: size", size / 1000, "KB")

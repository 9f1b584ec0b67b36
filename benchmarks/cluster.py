"""The daemons with all features on, and their baselines, on a real API server at three sizes."""

import contextlib
import itertools
import json
import math
import statistics
import time

from benchmarks import baselines, fleet
from benchmarks.control_plane import (
    ALL_FEATURES,
    SETTLED,
    WRITES,
    converge,
    real_site,
    register_admission,
    restart,
    start_controller,
    written,
)
from benchmarks.relay import Relay
from benchmarks.usage import RUNS, cpu, median_of, megabytes, so_far, until_idle
from superpod.api.resources import HYPERNODES, SUPERPODS
from superpod.controller.settings import ControllerSettings
from testing.processes import wait_for
from testing.volcano import workload_crds

# The reports of one run take a whole number of debounce windows.
REPORTS, RELABELS, TIMED_RELABELS = 2500, 30, 8
# 5,000 agents that each report at every sample.
RATE = 5000 / 30


def measure(figures, folder, nodes):
    small = nodes // 10
    with real_site(folder) as site:
        site.install_crds(workload_crds())
        register_admission(site)
        costs = []
        # The nodes of a SuperPod that was not full have to list their new peers.
        filled_up = fleet.regroupings(range(small - small % 8, small), 8, nodes)
        for count, size, requests in (
            (small, 8, fleet.labelled_creations(small, 8)),
            (nodes, 8, itertools.chain(filled_up, fleet.labelled_creations(nodes, 8, small))),
            (nodes, 384, fleet.regroupings(range(nodes), 384, nodes)),
        ):
            figures.heading(f"{count} nodes in SuperPods of {size}")
            fleet.send(site.cluster, requests)
            costs.append(Round(figures, site, count, size, judged=count == nodes).run())
    figures.heading("Ten times the nodes")
    few, many, wide = costs
    figures.note(
        "relabel CPU, 384 to a SuperPod against 8", wide["relabel CPU"] / many["relabel CPU"]
    )
    limits = {"restart CPU": 11, "stream CPU": 11, "peak memory": 11, "relabel CPU": 1.5}
    for name, limit in limits.items():
        figures.check(f"{name}, ratio", many[name] / few[name], "<=", limit)
    for name in ("agent reads", "exporter reads"):
        figures.check(f"{name} and watches, growth", many[name] - few[name], "<=", 0)


class Round:
    def __init__(self, figures, site, count, size, judged):
        self.site, self.count, self.size = site, count, size
        self.superpods = math.ceil(count / size)
        self.note = figures.note
        self.check = figures.check if judged else lambda n, v, _, __, u="": figures.note(n, v, u)
        self.costs = {}

    def run(self):
        converge(self.site, self.superpods, *ALL_FEATURES)
        with Relay(self.site.cluster) as self.relay:
            node = self.site.kubectl("get", "--raw", f"/api/v1/nodes/{fleet.name_of(0)}")
            self.note("size of a Node", len(node) / 1000, "KB")
            self.note("size of a MatrixMetric", len(self.relay.recorded[0]) / 1000, "KB")
            self.restarts()
            self.relabels()
            self.reports()
            self.stream()
        if volcano := baselines.volcano_restart(self.site, self.superpods):
            self.note("Volcano's label discovery: restart CPU", volcano.cpu, "s")
            self.note("Volcano's label discovery: peak memory", volcano.megabytes, "MB")
            for name, theirs in (("restart CPU", volcano.cpu), ("peak memory", volcano.megabytes)):
                self.check(f"{name}, of Volcano's", self.costs[name] / theirs, "<", 1)
        else:
            print("VOLCANO_BIN is not set, so Volcano is not measured")
        self.node_daemons()
        return self.costs

    def controller(self, *flags):
        flags = (*ALL_FEATURES, *flags)
        return start_controller(self.site, self.superpods, *flags, port=self.relay.port)

    def restarts(self):
        floor = median_of(lambda: baselines.floor_of_lists(self.site, self.relay.port))
        self.note("kubectl: CPU of the four lists", floor.cpu, "s")
        self.note("kubectl: peak memory", floor.megabytes, "MB")
        ours = median_of(lambda: restart(self.controller))
        self.costs["restart CPU"] = self.note("restart CPU", ours.cpu, "s")
        self.note("peak memory of a restart", ours.megabytes, "MB")
        self.check("restart CPU, of kubectl's", ours.cpu / floor.cpu, "<=", 2)
        theirs = self.note("kopf: restart CPU", median_of(self.restart_kopf).cpu, "s")
        self.check("restart CPU, of kopf's", ours.cpu / theirs, "<=", 1 / 6)

    def kopf(self):
        return baselines.start_kopf(self.site, self.relay.port, self.count, self.superpods)

    def restart_kopf(self):
        kopf = self.kopf()
        used = so_far(kopf)
        kopf.stop()
        return used

    def move(self, turn):
        """Relabel a node of SuperPod 0 there and back again. Returns once all four show it."""
        label, name = str(1 - turn % 2), fleet.name_of(0)
        fleet.send(self.site.cluster, [fleet.labelling(0, label)], 1)
        for kind, prefix in ((HYPERNODES, "hn-t1-"), (SUPERPODS, "superpod-")):
            for side in "01":
                self.wait_for_member(kind, prefix + side, name, present=side == label)

    def wait_for_member(self, kind, name, node, present):
        """It watches, because polling for objects of this size would take one of the cores."""
        events = self.site.custom.list_cluster_custom_object(
            *(kind.group, kind.version, kind.plural),
            field_selector=f"metadata.name={name}",
            resource_version="0",
            watch=True,
            timeout_seconds=60,
            _preload_content=False,
        )
        with contextlib.closing(events):
            specs = (json.dumps(json.loads(line)["object"]["spec"]) for line in events)
            assert any((f'"{node}"' in spec) == present for spec in specs), name

    def relabels(self):
        if self.superpods < 2:
            return
        controller = self.controller("--debounce=50ms")
        before, earlier = cpu(controller), len(self.site.requests("controller", *WRITES))
        for turn in range(RELABELS):
            self.move(turn)
            until_idle(controller, period=0.2)
        each = (cpu(controller) - before) / RELABELS
        self.costs["relabel CPU"] = self.note("CPU of a relabel", each * 1000, "ms")
        targets = [r["objectRef"] for r in self.site.requests("controller", *WRITES)[earlier:]]
        touched = {target["name"] for target in targets if target["resource"] != "events"}
        concerned = {"superpod-0", "superpod-1", "hn-t1-0", "hn-t1-1", fleet.name_of(0)}
        self.check("other objects that relabels touch", len(touched ^ concerned), "==", 0)
        controller.stop()

    def reports(self):
        """Each changes the memory figure. The write for that is put off, and measured below."""
        controller = self.controller("--memory-interval=1h")
        kopf, floor = self.kopf(), baselines.start_floor_of_events(self.site, self.relay.port)
        self.site.daemons.append(floor)
        clients = {"kubectl": floor, "kopf": kopf, "controller": controller}
        until_idle(*clients.values())
        # Each SuperPod's first new figure is written at once.
        earlier = self.relay.released
        self.relay.play(RATE, self.count).result()
        until_idle(*clients.values(), period=SETTLED)
        writes, used = written(controller), {name: [] for name in clients}
        # The runs follow each other without a pause, after one window to get under way.
        self.relay.play(RATE, round(RATE * ControllerSettings.debounce)).result()
        for _ in range(RUNS):
            before = {name: cpu(client) for name, client in clients.items()}
            self.relay.play(RATE, REPORTS).result()
            for name, client in clients.items():
                used[name].append((cpu(client) - before[name]) / REPORTS * 1000)
        sent = self.relay.released - earlier
        # One that had fallen behind would have been measured on fewer reports.
        wait_for(lambda: f"{sent // 100 * 100} changes" in kopf.log, within=2)
        wait_for(lambda: floor.log.count("\n") == sent, within=2)
        assert written(controller) == writes
        each = {
            name: self.note(f"{name}: CPU of a report", statistics.median(times), "ms")
            for name, times in used.items()
        }
        self.check("CPU of a report, of kubectl's", each["controller"] / each["kubectl"], "<=", 2)
        self.check("CPU of a report, of kopf's", each["controller"] / each["kopf"], "<=", 1 / 4)
        self.costs["peak memory"] = megabytes(controller)
        self.kopf_memory = self.note("kopf: peak memory", megabytes(kopf), "MB")
        for client in clients.values():
            client.stop()

    def timed_move(self, turn):
        labelled = time.monotonic()
        self.move(turn)
        return time.monotonic() - labelled

    def stream(self):
        """With the default settings, while every node reports new memory figures each 30 s."""
        controller = self.controller()
        playing = self.relay.play(self.count / 30)
        before, started, delays = cpu(controller), time.monotonic(), []
        delays += map(self.timed_move, range(TIMED_RELABELS))
        share = (cpu(controller) - before) / (time.monotonic() - started)
        # Those came within an open debounce window. After a pause, one can open it itself.
        for turn in range(TIMED_RELABELS // 2):
            playing.cancel()
            time.sleep(SETTLED)
            playing = self.relay.play(self.count / 30)
            delays.append(self.timed_move(turn))
        playing.cancel()
        self.costs["stream CPU"] = share
        self.note("share of a core under that stream, with writes", share * 100, "%")
        self.note("median relabel", statistics.median(delays), "s")
        self.check("slowest relabel", max(delays), "<=", ControllerSettings.debounce + 1, "s")
        peak = self.costs["peak memory"] = max(self.costs["peak memory"], megabytes(controller))
        self.check("peak memory", peak, "<=", 90, "MB")
        self.check("peak memory, of kopf's", peak / self.kopf_memory, "<=", 1 / 3)
        controller.stop()

    def node_daemons(self):
        site, names = self.site, list(map(fleet.name_of, range(self.size)))
        site.hardware.add_domain(0, names, clos=self.size > 64)
        site.hardware.fabric.borrow(names[0], names[1], "job", 1 << 30)
        for command, flags in {"agent": ["--interval=100ms"], "exporter": []}.items():
            earlier = len(site.requests(command, "get", "list", "watch"))
            site.issue_token(command, names[0])
            daemon = site.start(command, *flags, node=names[0]).wait_until_ready()
            for _ in range(50):
                daemon.get("/metrics")
                time.sleep(0.1)
            self.check(f"{command}: peak memory", megabytes(daemon), "<=", 60, "MB")
            reads = site.requests(command, "get", "list", "watch")[earlier:]
            count = len({request["auditID"] for request in reads})
            self.costs[f"{command} reads"] = self.note(f"{command}: reads and watches", count)
            daemon.stop()

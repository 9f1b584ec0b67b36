"""A simulated cluster with shorthands for tests, which checks safety after every write."""

import asyncio
from collections import Counter

from simulator.cluster import objects
from simulator.cluster.in_memory import InMemoryCluster
from simulator.invariants.faults import open_faults
from superpod.agent.settings import AgentSettings
from superpod.controller.settings import ControllerSettings
from superpod.exporter.settings import ExporterSettings
from superpod.runtime.environment import monotonic

DEBOUNCE = ControllerSettings.debounce
STALE_AFTER = ControllerSettings.stale_after
CRDS = "customresourcedefinitions"
OURS = {"app.kubernetes.io/managed-by": "matrixcontroller"}


async def until(condition, within=120.0):
    """Returns the virtual seconds that it took."""
    started = monotonic()
    while not condition():
        assert monotonic() - started < within, f"not within {within}s"
        await asyncio.sleep(0.05 if within <= 120 else 1)
    return monotonic() - started


def members_of(hypernode):
    return [m["selector"].get("exactMatch", {}).get("name") for m in hypernode["spec"]["members"]]


def hypernode(name, nodes, **metadata):
    members = [{"type": "Node", "selector": {"exactMatch": {"name": node}}} for node in nodes]
    return {"metadata": {"name": name, **metadata}, "spec": {"tier": 1, "members": members}}


def parent_hypernode(name, *children, tier=2, **spec):
    members = [{"type": "HyperNode", "selector": {"exactMatch": {"name": c}}} for c in children]
    return {"metadata": {"name": name}, "spec": {"tier": tier, "members": members, **spec}}


class Rig(InMemoryCluster):
    def __init__(self, seed=0):
        super().__init__(seed)
        self.engines, self.answers = self.hardware.engines, self.hardware.answers
        self.history = []
        self.in_two = []
        self.storage.observers.append(self._observe)

    async def __aexit__(self, *error):
        await super().__aexit__(*error)
        assert self.in_two == []

    def _observe(self, change):
        self.history.append(change)
        if change.plural == "hypernodes" and change.new and change.actor.startswith("controller"):
            added = set(members_of(change.new)) - set(members_of(change.old) if change.old else ())
            ours = [
                h for h in self.all("hypernodes").values() if h["metadata"].get("labels") == OURS
            ]
            counts = Counter(node for h in ours for node in members_of(h))
            self.in_two += [node for node in added if counts[node] > 1]

    def domain(self, super_pod_id, nodes, label=None, agents=True, **hardware):
        name = f"domain-{len(self.fabric.domains)}"
        kind = {
            key: hardware.pop(key) for key in hardware.keys() & {"clos", "ai", "mind_cluster_id"}
        }
        self.fabric.add_domain(name, super_pod_id, **kind)
        for node in nodes.split():
            self.add_node(node, name, label, **hardware)
            if agents:
                self.agent(node)
        return name

    def labelled(self, label, nodes):
        """Nodes with a label and no agent."""
        self.domain(None, nodes, label, agents=False, clos=True)

    def agent(self, node, **settings):
        return self.start_agent(AgentSettings(node_name=node, **settings))

    def exporter(self, node, **settings):
        return self.start_exporter(ExporterSettings(node_name=node, **settings))

    def lose(self, node):
        """The server dies, and its agent with it."""
        self.hardware.set_power(node, on=False)
        self.signal(f"agent/{node}", kill=True)

    def restore(self, node):
        self.hardware.set_power(node, on=True)
        self.agent(node)

    def controller(self, **settings):
        """With linkage, and without the Lease, whose renewals would count among its writes."""
        usual = {"hypernode_enabled": True, "leader_elect": False}
        return self.start_controller(ControllerSettings(**usual | settings))

    def all(self, plural):
        return self.storage.objects(plural)

    def superpod(self, superpod_id):
        return self.all("superpods")[f"superpod-{superpod_id}"]

    def report(self, node):
        return self.all("matrixmetrics").get(node, {}).get("spec", {})

    def layout(self):
        """The members of each SuperPod, by id."""
        return {
            s["spec"]["superPodId"]: " ".join(objects.members_of(s))
            for s in self.all("superpods").values()
            if s["spec"]["groups"]
        }

    def hypernodes(self):
        return {
            name.removeprefix("hn-t1-"): " ".join(map(str, members_of(h)))
            for name, h in self.all("hypernodes").items()
        }

    async def reaches(self, layout, within=120.0):
        """Wait until both kinds of object show this layout, and the statuses have followed."""

        def reached():
            counts = [s.get("status", {}).get("nodeCount") for s in self.all("superpods").values()]
            sizes = [len(nodes.split()) for nodes in self.layout().values()]
            return self.layout() == layout == self.hypernodes() and counts == sizes

        return await until(reached, within)

    def condition(self, superpod_id, kind):
        status = self.all("superpods").get(f"superpod-{superpod_id}", {}).get("status", {})
        return next((c for c in status.get("conditions", ()) if c["type"] == kind), {})

    async def shows(self, superpod_id, kind, status, reason, within=120.0):
        """Wait for the condition, and return its message."""
        wanted = {"status": status, "reason": reason}.items()
        await until(lambda: self.condition(superpod_id, kind).items() >= wanted, within)
        return self.condition(superpod_id, kind)["message"]

    def faults(self, superpod_id):
        """The open ones, as text."""
        return sorted(map(" ".join, open_faults(self.superpod(superpod_id))))

    def events(self, name):
        found = [e for e in self.all("events").values() if e["involvedObject"]["name"] == name]
        found.sort(key=lambda event: event["metadata"]["name"])
        return [(event["type"], event["reason"], event["message"]) for event in found]

    async def metric(self, process, name, **labels):
        """The values of the series that have these labels."""
        samples = await self.scrape(process)
        return [s.value for s in samples if s.name == name and s.labels.items() >= labels.items()]

    def ready(self, process):
        return self.processes[process].daemon.why_not_ready() is None

    def writes(self, client="controller"):
        """Write requests so far, by kind."""
        counts = {
            plural: self.api.count(client, plural=plural) for plural in self.storage.collections
        }
        return {plural: count for plural, count in counts.items() if count}

    async def writes_during(self, seconds, client="controller", plural=""):
        before = self.api.count(client, plural=plural)
        await asyncio.sleep(seconds)
        return self.api.count(client, plural=plural) - before

    def uids(self):
        stored = self.all("superpods") | self.all("hypernodes")
        return {name: obj["metadata"]["uid"] for name, obj in stored.items()}

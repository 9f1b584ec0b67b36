"""The upgrade from release 0.1.0, on the objects that it stored and the recorded UBS Engine."""

import asyncio
import itertools
import json

import msgspec
import pytest

from simulator.cluster.apiserver.crds import crd
from simulator.cluster.apiserver.schema import admit
from simulator.virtual_time import EPOCH
from superpod.api.crd_schema import Definition, our_definition
from superpod.api.resources import HYPERNODES, MATRIXMETRICS, SUPERPODS
from superpod.doctor.checks import examine
from superpod.doctor.installation import read_installation
from superpod.doctor.reading import read_cluster
from superpod.kube.api import Api
from testing import released
from testing.foreign_crds import FOREIGN_CRDS
from testing.replay import SITUATIONS, SLOTS, RecordedEngine, renamed, with_id
from testing.rig import CRDS, STALE_AFTER, Rig, until
from testing.vectors import STATE_CASES

HEALTHY, CONSISTENT = "FabricHealthy", "MembershipConsistent"
LABEL, TOPOLOGY = "unifiedbus.com/superpod", "node_network_topology_info"
PASTS = ("at-first-sight", "after-health")
NODES = {f"node{slot}": slot for slot in SLOTS}
SETTLED = 70
"""Seconds for two samples, or one with its second look, and for the debounce."""

# What was done to the daemons when the replies were recorded. The other situations have no fault.
BROKEN = {
    "peer-never-started": "NodeOffline node4",
    "peer-daemon-dead": "NodeOffline node4",
    "peer-dead": "LinkMissing node4",
    "cable-cut": "LinkDegraded node3 node4",
    "cable-cut-one-end-knows": "LinkDegraded node3 node4",
    "both-cables-cut": "LinkMissing node2 node3",
    "master-daemon-just-killed": "NodeOffline node1",
    "master-silent-60s": "LinkMissing node1",
    "new-master-first-2s": "LinkMissing node1",
    "isolated-no-master": "LinkMissing node4",
    "isolated-own-master": "LinkMissing node4",
    "isolated-ex-master": "LinkMissing node1",
    "master-isolated": "LinkMissing node1",
}
# These nodes die whole, so their agents write no more.
DEAD = {"peer-dead": "node4", "master-silent-60s": "node1", "new-master-first-2s": "node1"}
# In these, no daemon has a master to ask.
BLIND = {
    "master-daemon-just-killed",
    "master-silent-60s",
    "new-master-first-2s",
    "starting",
    "starting-without-itself",
}


def health_before(situation):
    """Name the situation that this one starts from."""
    return {"clos": "clos", "ai": "ai-mode"}.get(situation.partition("-")[0], "healthy")


MESHED = {situation for situation in SITUATIONS if health_before(situation) == "healthy"}


def true_faults(situation):
    """A node without any link has none to each of its peers, either."""
    if situation not in BROKEN:
        return set()
    reason, node, *other = BROKEN[situation].split()
    pairs = [pair for pair in itertools.combinations(NODES, 2) if node in pair]
    cut_off = reason == "LinkMissing" and not other
    return {BROKEN[situation], *(" ".join([reason, *pair]) for pair in pairs if cut_off)}


def ever(rig, field):
    """Every entry that the controller has written into this list of a SuperPod's status."""
    written = [c for c in rig.history if c.plural == "superpods" and c.actor != "operator"]
    pairs = [(c.old or {}, c.new) for c in written if c.new]
    changed = [new["status"] for old, new in pairs if old.get("status") != new.get("status")]
    return [entry for status in changed for entry in status.get(field, ())]


def faults_ever(rig):
    return {" ".join([fault["reason"], *fault["nodes"]]) for fault in ever(rig, "faults")}


def statuses_ever(rig, kind):
    return {c["status"] for c in ever(rig, "conditions") if c["type"] == kind}


def add_server(rig, name, replies):
    """Give the rig's agent for this node a recorded daemon."""
    rig.fabric.add_domain(name, None)
    rig.fabric.add_server(name, name)
    rig.engines[name] = RecordedEngine(replies)


@pytest.fixture
async def rig():
    async with Rig() as rig:
        yield rig
        # The rig would switch them off as simulated ones.
        rig.engines.clear()


class Rack:
    """The recorded rack under the new controller. Stored reports stand in for its old agents."""

    def __init__(self, rig, source="label"):
        """With the source `report`, its daemons add the id 0 to the recorded replies."""
        self.rig, self.source = rig, source
        self.id = {"label": "a", "report": "0", "peers": "ub-node1"}[source]
        self.upgraded, self.situation, self.past = set(), None, None
        for name in NODES:
            add_server(rig, name, None)
            labels = {LABEL: self.id} if source == "label" else {}
            rig.storage.create("nodes", {"metadata": {"name": name, "labels": labels}})

    def play(self, situation, past):
        self.situation, self.past = situation, past
        for name, slot in NODES.items():
            replies = SITUATIONS[situation][slot]
            with_zero = replies and self.source == "report"
            self.rig.engines[name].replies = with_id(replies, 0) if with_zero else replies
        if DEAD.get(situation) in self.upgraded:
            self.rig.signal(f"agent/{DEAD[situation]}", kill=True)
        for name in self.old_agents:
            self.write(name)

    @property
    def old_agents(self):
        return sorted(NODES.keys() - self.upgraded - {DEAD.get(self.situation)})

    def write(self, name):
        """Store its report anew, which makes it the latest one, as a heartbeat does."""
        spec = released.REPORTS[self.situation][self.past][name]
        if self.source == "report" and TOPOLOGY in spec:
            spec = spec | {TOPOLOGY: spec[TOPOLOGY] | {"superPodId": "0"}}
        if name in self.rig.all("matrixmetrics"):
            self.rig.storage.delete("matrixmetrics", name)
        self.rig.storage.create("matrixmetrics", {"metadata": {"name": name}, "spec": spec})

    def upgrade(self, name):
        if name != DEAD.get(self.situation):
            self.upgraded.add(name)
            self.rig.agent(name)

    async def enter(self, situation, past, upgraded=()):
        """Start the controller and these new agents, in the situation or before it arises."""
        first = situation if past == "at-first-sight" else health_before(situation)
        self.play(first, "at-first-sight")
        for name in upgraded:
            self.upgrade(name)
        self.rig.controller()
        await asyncio.sleep(SETTLED)
        if past == "after-health":
            self.play(situation, past)
            await asyncio.sleep(SETTLED)

    async def heartbeats(self):
        for name in self.old_agents:
            self.write(name)
            await asyncio.sleep(10)

    def assert_nothing_untrue(self):
        rig = self.rig
        assert faults_ever(rig) <= true_faults(self.situation)
        assert statuses_ever(rig, CONSISTENT) <= {"True", "Unknown"}
        assert rig.layout() == rig.hypernodes() == {self.id: " ".join(NODES)}
        assert {c.name for c in rig.history if c.plural == "hypernodes"} == {f"hn-t1-{self.id}"}
        if self.old_agents or self.situation in BROKEN.keys() | BLIND:
            assert rig.condition(self.id, HEALTHY)["status"] != "True"


def test_the_fixture_has_every_recorded_situation_on_every_node():
    recorded = {case["name"].partition("-slot")[0] for case in STATE_CASES}
    # Those two are single replies, which the situations empty-body and healthy include.
    assert recorded - SITUATIONS.keys() == {"bad-body", "not-ai-mode"}
    assert {
        situation: {past: tuple(reports) for past, reports in pasts.items()}
        for situation, pasts in released.REPORTS.items()
    } == dict.fromkeys(SITUATIONS, dict.fromkeys(PASTS, tuple(NODES)))


@pytest.mark.parametrize("kind", [MATRIXMETRICS, SUPERPODS, HYPERNODES], ids=lambda k: k.plural)
def test_every_stored_object_opens_whole_and_the_new_crd_prunes_nothing(kind):
    objects = released.stored_cluster(EPOCH)[kind.plural]
    if kind is MATRIXMETRICS:
        pasts = [past for situation in released.REPORTS.values() for past in situation.values()]
        objects += [
            objects[0] | {"metadata": {"name": name}, "spec": spec}
            for reports in pasts
            for name, spec in reports.items()
        ]
    schema = crd(kind.plural)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert len(objects) >= len(released.BEFORE)
    for stored in objects:
        decoded, problem = kind.decode(json.dumps(stored).encode())
        assert problem is None
        assert json.loads(json.dumps(kind.to_dict(decoded))) == stored
        body = {key: stored[key] for key in stored.keys() & {"spec", "status"}}
        assert admit(body, schema) == body


@pytest.mark.parametrize("plural", released.CRDS)
def test_a_released_crd_is_outdated_and_that_of_openfuyao_is_not(plural):
    ours = our_definition(plural)
    (theirs,) = [found for found in FOREIGN_CRDS if found["spec"]["names"]["plural"] == plural]
    old, foreign = (msgspec.convert(found, Definition) for found in (released.CRDS[plural], theirs))
    assert [found.precedes(ours) for found in (old, foreign, ours)] == [True, False, False]
    assert any(foreign.departures_from(ours))
    # The old daemons check the CRD in the same way, and have to go on with the new one.
    assert list(ours.departures_from(old)) == []


@pytest.mark.parametrize("past", PASTS)
@pytest.mark.parametrize("situation", SITUATIONS)
async def test_old_agents_give_no_false_verdict(rig, situation, past):
    rack = Rack(rig)
    await rack.enter(situation, past)
    await rack.heartbeats()
    rack.assert_nothing_untrue()
    assert "True" not in statuses_ever(rig, HEALTHY)


@pytest.mark.parametrize("upgraded", ["1", "4", "23", "123", "234"])
@pytest.mark.parametrize("situation", SITUATIONS)
async def test_a_situation_that_arises_halfway_through_the_upgrade(rig, situation, upgraded):
    rack = Rack(rig)
    await rack.enter(situation, "after-health", [f"node{slot}" for slot in upgraded])
    rack.assert_nothing_untrue()
    await rack.heartbeats()
    rack.assert_nothing_untrue()


@pytest.mark.parametrize(
    ("situation", "past", "source"),
    [
        *itertools.product(sorted(SITUATIONS.keys() - {"cable-cut"}), PASTS, ["label"]),
        *itertools.product(sorted(MESHED - {"cable-cut"}), ["after-health"], ["report", "peers"]),
        ("clos", "at-first-sight", "report"),
    ],
)
@pytest.mark.parametrize("order", ["1234", "4321"])
async def test_agents_that_are_upgraded_one_by_one(rig, situation, past, source, order):
    rack = Rack(rig, source)
    await rack.enter(situation, past)
    for slot in order:
        await rack.heartbeats()
        rack.assert_nothing_untrue()
        rack.upgrade(f"node{slot}")
        await asyncio.sleep(SETTLED)
        rack.assert_nothing_untrue()
    shown = situation in BROKEN.keys() - BLIND
    assert rig.faults(rack.id) == ([BROKEN[situation]] if shown else [])
    unknown = situation in {*BLIND, "role-topo", "empty-body", "ai-mode"}
    verdict = "False" if shown else "Unknown" if unknown else "True"
    assert rig.condition(rack.id, HEALTHY)["status"] == verdict


@pytest.mark.parametrize(
    ("last_report", "faults"), [("healthy", [BROKEN["cable-cut"]]), ("cable-cut", [])]
)
async def test_a_new_agent_takes_over_the_cables_of_the_last_old_report(rig, last_report, faults):
    """The old agent forgets a cut cable, which then counts as cut before the first report."""
    rack = Rack(rig)
    await rack.enter(last_report, "after-health")
    for name in NODES:
        rack.upgrade(name)
    rack.play("cable-cut", "after-health")
    await asyncio.sleep(SETTLED)
    assert rig.faults(rack.id) == faults
    assert rig.condition(rack.id, HEALTHY)["status"] == str(not faults)


@pytest.fixture
async def cluster(rig):
    """The stored cluster under the released CRDs, with no daemon."""
    for definition in released.CRDS.values():
        rig.storage.update(CRDS, definition)
    for plural, objects in released.stored_cluster(rig.env.now()).items():
        for obj in objects:
            created = rig.storage.create(plural, obj)
            if plural == "superpods":
                rig.storage.update(plural, created | {"status": obj["status"]}, status=True)
    for name in rig.all("nodes"):
        prefix, slot = name[:-1], int(name[-1])
        situation = {"clos": "clos", "npu-": "ai-mode"}.get(prefix, "healthy")
        replies = renamed(SITUATIONS[situation][slot], prefix)
        sent = {"one-": 0, "two-": 0, "clos": 3, "held": 5}.get(prefix)
        add_server(rig, name, replies if sent is None else with_id(replies, sent))
    assert rig.layout() == rig.hypernodes() == released.BEFORE
    return rig


def apply_new_crds(rig):
    for plural in released.CRDS:
        rig.install_crd(plural)


async def predicted(rig):
    """The new doctor's changes of membership, by object."""
    api = Api(rig.api.connect("cli"))
    seen = await read_cluster(api, STALE_AFTER, "hypernodes", "pods", "podgroups", "jobs")
    findings = examine(seen, await read_installation(api, None))
    return {f.object: f.message for f in findings if f.code == "membership-will-change"}


async def test_the_upgrade_changes_the_memberships_that_the_doctor_names(cluster):
    rig, uids = cluster, cluster.uids()
    second = "two-1, two-2, two-3, two-4"
    created = "the upgrade will create it, and will have added"
    assert await predicted(rig) == {
        "HyperNode/hn-t1-0": f"the upgrade will have removed {second}",
        "SuperPod/superpod-0": f"the upgrade will have removed {second}",
        "SuperPod/superpod-7": f"{created} npu-1, npu-2",
        "SuperPod/superpod-ub-none1": f"{created} none1, none2, none3, none4",
        "SuperPod/superpod-ub-two-1": f"{created} {second}",
    }
    apply_new_crds(rig)
    rig.controller()
    await rig.reaches(released.AFTER)
    await rig.shows("3", CONSISTENT, "Unknown", "NoReports")
    for name in sorted(rig.all("nodes"), key=lambda name: name[-1]):
        rig.agent(name)
        await asyncio.sleep(10)
        assert rig.layout() == rig.hypernodes() == released.AFTER
    for superpod_id in released.AFTER:
        verdict = ("Unknown", "NotApplicable") if superpod_id == "7" else ("True", "Healthy")
        await rig.shows(superpod_id, HEALTHY, *verdict)
        await rig.shows(superpod_id, "ReportsCurrent", "True", "AllCurrent")

    assert rig.uids().items() >= uids.items()
    written = [c.name for c in rig.history if c.plural == "hypernodes" and c.actor != "operator"]
    assert sorted(written) == ["hn-t1-0", "hn-t1-7", "hn-t1-ub-none1", "hn-t1-ub-two-1"]
    assert faults_ever(rig) == set()
    assert "False" not in statuses_ever(rig, HEALTHY) | statuses_ever(rig, CONSISTENT)
    warnings = {e["reason"] for e in rig.all("events").values() if e["type"] == "Warning"}
    assert warnings <= {"LinksUnknown", "NoReports", "ReadFailing"}
    labels = {name: node["metadata"]["labels"] for name, node in rig.all("nodes").items()}
    assert {name: found["matrix.openfuyao.cn/superpod"] for name, found in labels.items()} == {
        name: superpod_id for superpod_id, names in released.AFTER.items() for name in names.split()
    }


async def test_labelling_both_racks_keeps_them_together(cluster):
    rig = cluster
    for name in released.BEFORE["0"].split():
        rig.label(name, "0")
    assert (await predicted(rig)).keys() == {"SuperPod/superpod-7", "SuperPod/superpod-ub-none1"}
    apply_new_crds(rig)
    rig.controller()
    await rig.reaches(released.BEFORE | {key: released.AFTER[key] for key in ("7", "ub-none1")})


async def test_new_daemons_write_nothing_until_the_new_crds_are_applied(cluster):
    rig = cluster
    daemons = rig.controller(), rig.agent("one-1")
    rig.history.clear()
    await asyncio.sleep(SETTLED)
    assert [(change.plural, change.name) for change in rig.history] == []
    for name in daemons:
        assert "is an earlier release's" in rig.processes[name].daemon.why_not_ready()
    apply_new_crds(rig)
    await rig.reaches(released.AFTER)
    await until(lambda: all(map(rig.ready, daemons)))


async def test_a_hold_goes_on_from_its_stored_beginning(cluster):
    rig = cluster
    (held,) = [member for member in rig.superpod("5")["status"]["members"] if "heldSince" in member]
    await asyncio.sleep(STALE_AFTER / 2)
    apply_new_crds(rig)
    rig.controller()
    await rig.reaches(released.AFTER)
    assert rig.superpod("5")["status"]["members"][-1].items() >= held.items()
    await until(lambda: rig.layout()["5"] == "held1 held2 held3", within=STALE_AFTER)
    assert rig.env.now() - EPOCH == pytest.approx(STALE_AFTER, abs=10)


@pytest.mark.parametrize("upgraded", [["node2"], ["node2", "node3"]])
async def test_an_old_agent_on_a_master_that_is_cut_off_does_not_rename_the_fault(rig, upgraded):
    rack = Rack(rig)
    await rack.enter("isolated-ex-master", "after-health", upgraded)
    await rack.heartbeats()
    assert faults_ever(rig) == {"LinkMissing node1"}


async def test_between_the_new_crds_and_the_new_controller_the_doctor_still_foretells(cluster):
    before = await predicted(cluster)
    apply_new_crds(cluster)
    assert await predicted(cluster) == before != {}

"""Real agents, exporters and a controller on the recorded replies of the complete UBS Engine.

`testing/replay.py` says which bytes are derived. The expectations come from what was done to the
daemons when the replies were recorded.
"""

import contextlib
import itertools
import signal
import sys
import time
from datetime import datetime

import pytest

from testing.deployment import Site, scrape, values
from testing.processes import SUPERPOD, wait_for
from testing.replay import (
    BOOTED_CUT_OFF,
    EX_MASTER_CUT_OFF,
    HEALTHY,
    NEVER_STARTED,
    PAIR_CUT,
    PEER_DAEMON_DEAD,
    PEER_DEAD,
    SLOTS,
    WITHOUT_MASTER,
    RecordedHardware,
    renamed,
    side,
    with_id,
)
from testing.vectors import named

pytestmark = pytest.mark.no_kubelet
INPUT_LABEL = "unifiedbus.com/superpod"
OUTPUT_LABEL = "matrix.openfuyao.cn/superpod"
ACCEPT_CABLING = "matrix.openfuyao.cn/accept-cabling"
REASONS = {"LinkMissing", "NodeOffline", "UrmaFault", "LinkDegraded", "ServerMissing"}
HOURS = 3600
PREFIXES = (f"r{number:02}-" for number in itertools.count())
SKEWED = (
    "import time; real = time.time; time.time = lambda: real() + {};"
    " from superpod.cli import main; main()"
)
# The mocks have no URMA devices. This reply, of the daemon's own packer, has a faulty one.
FAULTY_URMA = {
    ("urma_devices", None): bytes.fromhex(named("urma_devices", "typical")["response_hex"])
}


def cases(**by_name):
    return [pytest.param(*row, id=name.replace("_", "-")) for name, row in by_name.items()]


def reaches(read, expected):
    wait_for(lambda: read() == expected, within=30, what=lambda: (read(), expected))


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


class Rack:
    """Four servers with their Nodes and agents. Their names end in their slots."""

    def __init__(self, site, controller, prefix, super_pod_id):
        self.site, self.controller = site, controller
        self.prefix, self.super_pod_id = prefix, super_pod_id
        self.agents, self.exporter = {}, None

    def names(self, *slots):
        return [f"{self.prefix}{slot}" for slot in slots or SLOTS]

    def play(self, situation):
        def dressed(replies):
            replies = renamed(replies, self.prefix)
            return replies if self.super_pod_id is None else with_id(replies, self.super_pod_id)

        self.site.hardware.play({self.names(s)[0]: r and dressed(r) for s, r in situation.items()})

    def add_node(self, slot, **metadata):
        (name,) = self.names(slot)
        status = {
            "addresses": [{"type": "Hostname", "address": name}],
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        self.site.core.create_node({"metadata": {"name": name, **metadata}, "status": status})

    def start_agent(self, slot, *flags, skew=0):
        self.site.program = [sys.executable, "-c", SKEWED.format(skew)] if skew else SUPERPOD
        self.agents[slot] = self.site.start("agent", *flags, node=self.names(slot)[0])
        self.site.program = SUPERPOD

    def start_exporter(self):
        """In slot 3, where most of the replies were recorded."""
        self.exporter = self.site.start("exporter", node=self.names(3)[0])

    def delete_node(self, slot):
        """With its pod and its report, as the garbage collector would."""
        if agent := self.agents.pop(slot, None):
            assert agent.stop() == 0
        self.site.kubectl("delete", "nodes,matrixmetrics", *self.names(slot), "--ignore-not-found")

    @contextlib.contextmanager
    def frozen(self, *slots):
        """These agents die with their nodes, and leave a healthy report that is still current."""
        for slot in slots:
            self.agents[slot].popen.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for slot in slots:
                self.agents[slot].popen.send_signal(signal.SIGCONT)

    def sampled(self, *slots, times=8):
        """Wait for more samples than the recheck delay and the controller's window can hide."""
        for name in self.names(*slots):
            calls = self.site.hardware.calls[name]
            before = calls.copy()
            wait_for(lambda c=calls, b=before: max((c.copy() - b).values(), default=0) >= times)

    def close(self):
        daemons = list(filter(None, [*self.agents.values(), self.exporter]))
        for daemon in daemons:
            daemon.popen.terminate()
        statuses = [daemon.stop() for daemon in daemons]
        self.play(dict.fromkeys(SLOTS))
        self.site.kubectl("delete", "nodes,matrixmetrics", *self.names(), "--ignore-not-found")
        assert statuses == [0] * len(daemons)

    @property
    def superpod(self):
        """The one that holds slot 2, which no situation takes away."""
        for superpod in self.site.all("superpods").values():
            if self.names(2)[0] in [n["name"] for n in superpod["spec"]["groups"][0]["nodes"]]:
                return superpod
        return {"metadata": {"name": ""}, "spec": {"superPodId": ""}}

    @property
    def id(self):
        return self.superpod["spec"]["superPodId"]

    def condition(self, kind):
        conditions = self.superpod.get("status", {}).get("conditions", ())
        return next((c for c in conditions if c["type"] == kind), {})

    def verdict(self, kind="FabricHealthy"):
        condition = self.condition(kind)
        return condition.get("status"), condition.get("reason")

    def faults(self):
        return self.superpod.get("status", {}).get("faults", [])

    def open_faults(self):
        return [(f["reason"], f["nodes"]) for f in self.faults() if not f.get("until")]

    def events(self, kind, *reasons):
        """The messages of such Events about the SuperPod."""
        about = f"involvedObject.uid={self.superpod['metadata']['uid']},type={kind}"
        listed = self.site.core.list_namespaced_event("default", field_selector=about).items
        return {e.metadata.name: e.message for e in listed if e.reason in reasons}

    def controller_series(self, metric, *labels):
        own = self.id
        return {
            tuple(found[label] for label in labels): value
            for found, value in scrape(self.controller, metric)
            if found["superpod_name"] == own
        }

    def exported(self, metric, label):
        return {found[label]: value for found, value in scrape(self.exporter, metric)}

    def assert_superpod(self, source, *slots):
        """These nodes are one SuperPod and one HyperNode, and carry its label. Returns its id."""
        names = self.names(*slots)

        def members():
            listed = self.superpod.get("status", {}).get("members", ())
            return {member["name"]: member["source"] for member in listed}

        reaches(members, dict.fromkeys(names, source))
        own = self.id
        reaches(lambda: self.site.hypernodes().get(own), " ".join(names))
        reaches(lambda: {self.site.node_labels(name).get(OUTPUT_LABEL) for name in names}, {own})
        reaches(lambda: self.verdict("HyperNodeReady"), ("True", "InSync"))
        reaches(lambda: self.condition("NodesLabelled"), {})
        return own

    def assert_healthy(self):
        reaches(lambda: (self.verdict(), self.open_faults()), (("True", "Healthy"), []))
        reaches(lambda: self.controller_series("superpod_fault_start_time_seconds", "reason"), {})

    def assert_fault(self, reason, *slots):
        """It is the only open one, in the status, the condition, the metrics and an Event."""
        names = self.names(*slots)
        reaches(
            lambda: (self.verdict(), self.open_faults()), (("False", reason), [(reason, names)])
        )
        (fault,) = [fault for fault in self.faults() if not fault.get("until")]
        assert all(name in self.condition("FabricHealthy")["message"] for name in names)
        reaches(
            lambda: self.controller_series("superpod_fault_start_time_seconds", "reason", "nodes"),
            {(reason, ",".join(names)): seconds(fault["since"])},
        )
        conditions = self.controller_series("superpod_condition", "type", "status", "reason")
        assert conditions["FabricHealthy", "False", reason] == 1
        told = lambda: self.events("Warning", reason).values()  # noqa: E731
        wait_for(lambda: any(all(name in text for name in names) for text in told()), what=told)
        return fault

    def assert_never_faulty(self):
        assert (self.faults(), self.events("Warning", *REASONS)) == ([], {})


@pytest.fixture(scope="module")
def site(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with (
        RecordedHardware() as hardware,
        contextlib.closing(Site(cluster, hardware, folder)) as site,
    ):
        site.install_our_crds()
        site.install_hypernode_crd()
        yield site
    assert hardware.unknown_requests == []


@pytest.fixture(scope="class")
def controller(request, site):
    controller = site.start("controller", "--hypernode-enabled", *getattr(request.cls, "FLAGS", ()))
    yield controller.wait_until_ready()
    assert controller.stop() == 0


@contextlib.contextmanager
def racks(site, controller):
    with contextlib.ExitStack() as stack:

        def build(situation, *flags, prefix=None, super_pod_id=None, label=None, **slots):
            """`nodes` and `agents` name the slots that have them. By default all four do."""
            rack = Rack(site, controller, prefix or next(PREFIXES), super_pod_id)
            stack.callback(rack.close)
            rack.play(situation)
            for slot in slots.get("nodes", SLOTS):
                rack.add_node(slot, labels={INPUT_LABEL: label} if label else {})
            for slot in slots.get("agents", slots.get("nodes", SLOTS)):
                rack.start_agent(slot, *flags)
            return rack

        yield build
    reaches(site.uids, {})


@pytest.fixture
def new_rack(site, controller):
    with racks(site, controller) as build:
        yield build


@pytest.fixture(scope="class")
def recorded_rack(site, controller):
    """As it was recorded: node1 to node4, with no id and no label."""
    with racks(site, controller) as build:
        rack = build(HEALTHY, prefix="node")
        rack.start_exporter()
        yield rack


class TestFromHealthy:
    @pytest.fixture
    def rack(self, site, recorded_rack):
        """Whatever happens, its members stay together, in the same objects."""
        rack = recorded_rack
        rack.play(HEALTHY)
        rack.assert_superpod("peers")
        rack.assert_healthy()
        reaches(lambda: rack.verdict("ReportsCurrent"), ("True", "AllCurrent"))
        uids = site.uids()
        yield rack
        rack.play(HEALTHY)
        rack.assert_superpod("peers")
        assert site.uids() == uids

    def test_a_mesh_without_an_id_is_found_from_its_peer_lists(self, site, rack):
        assert rack.id in [f"ub-{name}" for name in rack.names()]
        assert site.layout() == {rack.id: "node1 node2 node3 node4"}
        assert rack.verdict("MembershipConsistent") == ("True", "Consistent")
        nodes = rack.superpod["spec"]["groups"][0]["nodes"]
        assert [node["memory"]["total"] for node in nodes] == ["128Gi"] * 4
        reaches(lambda: rack.exported("ubs_superpod_info", "superpod_name"), {rack.id: 1})
        assert rack.exported("ubs_engine_mode", "mode") == {"mesh": 1}
        peers = rack.names(1, 2, 4)
        assert rack.exported("ubs_peer_online", "peer_host") == dict.fromkeys(peers, 1)
        assert rack.exported("ubs_link_cables", "peer_host") == dict.fromkeys(peers, 2)
        assert values(rack.exporter, "ubs_mem_numa_free_bytes") == [60000 * 2**20] * 2

    @pytest.mark.parametrize(
        ("situation", "dead", "reason", "slots", "offline", "cables"),
        cases(
            peer_dead=(PEER_DEAD, [4], "LinkMissing", [4], "4", {"4": 0}),
            peer_daemon_dead=(PEER_DAEMON_DEAD, [], "NodeOffline", [4], "4", {}),
            peer_never_started=(NEVER_STARTED, [], "NodeOffline", [4], "4", {}),
            isolated_no_master=(
                PEER_DEAD | side("isolated-no-master", slots=[4]),
                *([], "LinkMissing", [4], "4", {"4": 0}),
            ),
            isolated_own_master=(
                PEER_DEAD | side("isolated-own-master", slots=[4]),
                *([], "LinkMissing", [4], "4", {"4": 0}),
            ),
            isolated_ex_master=(EX_MASTER_CUT_OFF, [], "LinkMissing", [1], "1", {"1": 0}),
            booted_cut_off=(BOOTED_CUT_OFF, [], "LinkMissing", [1], "1", {"1": 0}),
            cable_cut=(side("cable-cut"), [], "LinkDegraded", [3, 4], "", {"4": 1}),
            cable_cut_one_end_knows=(
                side("cable-cut-one-end-knows"),
                *([], "LinkDegraded", [3, 4], "", {"4": 1}),
            ),
            both_cables_cut=(PAIR_CUT, [], "LinkMissing", [2, 3], "", {"2": 0}),
            urma_fault=({2: HEALTHY[2] | FAULTY_URMA}, [], "UrmaFault", [2], "", {}),
        ),
    )
    def test_a_fault_is_named_once_from_its_start_to_its_end(
        self, rack, situation, dead, reason, slots, offline, cables
    ):
        earlier, began = rack.faults(), int(time.time())
        warnings, endings = rack.events("Warning", reason), rack.events("Normal", "FaultEnded")
        with rack.frozen(*dead):
            rack.play(situation)
            fault = rack.assert_fault(reason, *slots)
            assert began <= seconds(fault["since"]) <= time.time()
            wait_for(lambda: rack.events("Warning", reason).keys() - warnings)
            assert rack.verdict("MembershipConsistent")[0] != "False"
            rack.assert_superpod("peers")

            online = {peer: float(peer != offline) for peer in "124"}
            reaches(lambda: rack.exported("ubs_peer_online", "peer_slot_id"), online)
            counted = rack.exported("ubs_link_cables", "peer_slot_id")
            assert {peer: count for peer, count in counted.items() if count != 2} == cables
            links = rack.exported("ubs_link_up", "peer_slot_id")
            assert links == {peer: float(count > 0) for peer, count in counted.items()}

            repaired = int(time.time())
            rack.play(HEALTHY)
        rack.assert_healthy()
        (ended,) = [fault for fault in rack.faults() if fault not in earlier]
        assert ended == fault | {"until": ended["until"]}
        assert repaired <= seconds(ended["until"]) <= time.time()
        (event,) = wait_for(lambda: rack.events("Normal", "FaultEnded").keys() - endings)
        assert all(name in rack.events("Normal", "FaultEnded")[event] for name in fault["nodes"])

    @pytest.mark.parametrize("name", WITHOUT_MASTER)
    def test_without_a_master_nothing_is_known_and_nobody_is_blamed(self, rack, name):
        earlier = rack.faults()
        rack.play(WITHOUT_MASTER[name])
        reaches(lambda: rack.verdict()[0], "Unknown")
        rack.assert_superpod("peers")
        reaches(lambda: values(rack.exporter, "ubs_link_up"), [])
        assert 0 not in values(rack.exporter, "ubs_peer_online")
        assert "ai" not in rack.exported("ubs_engine_mode", "mode")
        rack.play(HEALTHY)
        rack.assert_healthy()
        assert rack.faults() == earlier

    @pytest.mark.parametrize("refusals", [["role-topo"], ["empty-body", "bad-body"]], ids=" ".join)
    def test_a_daemon_that_refuses_state_calls_gives_no_false_verdict(self, rack, refusals):
        earlier = rack.faults()
        rack.play(side(*refusals))
        rack.sampled()
        assert rack.verdict()[0] != "False"
        assert rack.faults() == earlier
        with rack.frozen(4):
            rack.play(side(*refusals, "peer-dead") | {4: None})
            wait_for(lambda: rack.verdict()[0] != "True", within=30, what=rack.verdict)
            if refusals == ["role-topo"]:
                # The NUMA statistics show who is offline, but not whether its ports are up.
                reaches(lambda: [nodes for _, nodes in rack.open_faults()], [rack.names(4)])
            rack.play(HEALTHY)
        rack.assert_healthy()

    def test_accepting_the_cabling_ends_a_degraded_link(self, site, rack):
        rack.play(side("cable-cut"))
        rack.assert_fault("LinkDegraded", 3, 4)
        name = rack.superpod["metadata"]["name"]
        site.kubectl("annotate", "superpod", name, f"{ACCEPT_CABLING}=yes")
        rack.assert_healthy()
        wait_for(lambda: ACCEPT_CABLING not in rack.superpod["metadata"]["annotations"])
        earlier = rack.faults()
        rack.sampled()
        assert (rack.verdict(), rack.faults()) == (("True", "Healthy"), earlier)


class TestAtFirstSight:
    @pytest.mark.parametrize(
        ("situation", "agents", "reason", "slots"),
        cases(
            peer_dead=(PEER_DEAD, [1, 2, 3], "LinkMissing", [4]),
            peer_daemon_dead=(PEER_DAEMON_DEAD, SLOTS, "NodeOffline", [4]),
            isolated_ex_master=(EX_MASTER_CUT_OFF, SLOTS, "LinkMissing", [1]),
            booted_cut_off=(BOOTED_CUT_OFF, SLOTS, "LinkMissing", [1]),
            one_end_knows=(side("cable-cut-one-end-knows"), SLOTS, "LinkDegraded", [3, 4]),
        ),
    )
    def test_a_fault_needs_no_healthy_past(self, site, new_rack, situation, agents, reason, slots):
        rack = new_rack(situation, label="a", agents=agents)
        rack.assert_fault(reason, *slots)
        assert rack.assert_superpod("label") == "a"
        assert site.layout().keys() == {"a"}
        assert rack.verdict("MembershipConsistent")[0] != "False"

    def test_an_empty_slot_is_no_fault_and_a_silent_member_is_not_healthy(self, new_rack):
        rack = new_rack(NEVER_STARTED, label="a", nodes=[1, 2, 3])
        rack.sampled(1, 2, 3)
        rack.assert_healthy()
        rack.assert_never_faulty()
        rack.add_node(4, labels={INPUT_LABEL: "a"})
        rack.assert_superpod("label")
        wait_for(lambda: rack.verdict()[0] != "True", within=30, what=rack.verdict)
        assert rack.open_faults() in ([], [("NodeOffline", rack.names(4))])

    def test_starting_daemons_make_no_superpod_and_a_single_cable_no_fault(self, site, new_rack):
        rack = new_rack(WITHOUT_MASTER["starting"])
        for name in ("starting", "starting-without-itself"):
            rack.play(WITHOUT_MASTER[name])
            rack.sampled(times=5)
            assert site.uids() == {}
        rack.play(side("cable-cut"))
        rack.assert_superpod("peers")
        rack.sampled()
        rack.assert_healthy()
        rack.assert_never_faulty()

    def test_an_election_is_no_fault(self, new_rack):
        rack = new_rack(HEALTHY, "--recheck-delay=1m", label="a")
        rack.assert_healthy()
        election = side("new-master-first-2s", "isolated-no-master") | {1: None}
        for situation in (WITHOUT_MASTER["master-daemon-just-killed"], election):
            rack.play(situation)
            rack.sampled(2, 3, 4, times=5)
        rack.play(HEALTHY)
        rack.assert_healthy()
        rack.assert_never_faulty()

    def test_a_hardware_id_names_the_metrics_and_a_deleted_node_is_missed(self, new_rack):
        rack = new_rack(HEALTHY, super_pod_id=5)
        rack.start_exporter()
        assert rack.assert_superpod("report") == "5"
        rack.assert_healthy()
        reaches(lambda: rack.exported("ubs_superpod_info", "superpod_name"), {"5": 1})
        rack.delete_node(4)
        rack.assert_fault("ServerMissing", 4)
        rack.assert_superpod("report", 1, 2, 3)
        rack.add_node(4)
        rack.start_agent(4)
        rack.assert_superpod("report")
        rack.assert_healthy()

    def test_a_clos_network_is_healthy_and_claims_no_links_or_used_memory(self, site, new_rack):
        rack = new_rack(side("clos"), super_pod_id=0)
        rack.start_exporter()
        assert rack.assert_superpod("report") == "0"
        for memory in ("clos-memory-frozen", "clos-memory-frozen-5min", "clos-after-port-notice"):
            rack.play(side(memory, "clos"))
            rack.sampled(times=3)
            rack.assert_healthy()
            assert rack.verdict("MembershipConsistent") == ("Unknown", "NotApplicable")
            nodes = rack.superpod["spec"]["groups"][0]["nodes"]
            assert [node for node in nodes if "used" in node.get("memory", {})] == []
            assert rack.exported("ubs_engine_mode", "mode") == {"clos": 1}
            for metric in ("ubs_mem_numa_free_bytes", "ubs_link_up", "ubs_link_cables"):
                assert values(rack.exporter, metric) == []
        assert values(rack.exporter, "ubs_mem_numa_total_bytes") == [64 * 2**30] * 2
        assert rack.verdict("ReportsCurrent") == ("True", "AllCurrent")
        assert site.layout().keys() == {"0"}
        rack.assert_never_faulty()

    def test_ai_mode_is_no_fault_and_takes_the_id_of_mindcluster(self, site, new_rack):
        rack = new_rack(side("ai-mode"), nodes=[])
        theirs = "huawei.com/topotree.superpodid"
        rack.add_node(1, annotations={"superPodID": "7"})
        rack.add_node(2, annotations={"superPodID": "7"}, labels={theirs: "3"})
        rack.add_node(3, labels={theirs: "7"})
        rack.add_node(4, annotations={"superPodID": "-2"}, labels={theirs: "7"})
        for slot in SLOTS:
            rack.start_agent(slot)
        rack.start_exporter()
        assert rack.assert_superpod("mindcluster", 1, 2, 3) == "7"
        for kind in ("FabricHealthy", "MembershipConsistent"):
            reaches(lambda kind=kind: rack.verdict(kind), ("Unknown", "NotApplicable"))
        reaches(lambda: rack.verdict("ReportsCurrent"), ("True", "AllCurrent"))
        assert site.layout().keys() == {"7"}
        assert OUTPUT_LABEL not in site.node_labels(*rack.names(4))
        rack.assert_never_faulty()
        reaches(lambda: rack.exported("ubs_engine_mode", "superpod_name"), {"7": 1})
        assert rack.exported("ubs_engine_mode", "mode") == {"ai": 1}
        assert values(rack.exporter, "ubs_exporter_up") == [1]
        collectors = rack.exported("ubs_exporter_collector_success", "collector")
        assert [name for name, success in collectors.items() if success] == ["topology"]

    def test_two_racks_that_report_id_0_are_two_superpods(self, site, new_rack):
        first = new_rack(HEALTHY, super_pod_id=0)
        assert first.assert_superpod("report") == "0"
        second = new_rack(HEALTHY, super_pod_id=0)
        wait_for(lambda: second.id.startswith("ub-"), within=30, what=site.layout)
        assert second.id in [f"ub-{name}" for name in second.names()]
        site.reaches({"0": " ".join(first.names()), second.id: " ".join(second.names())})
        for rack in (first, second):
            rack.assert_healthy()
            reaches(lambda r=rack: r.verdict("MembershipConsistent"), ("True", "Consistent"))
        reaches(
            lambda: {site.node_labels(n).get(OUTPUT_LABEL) for n in second.names()}, {second.id}
        )

    def test_two_racks_under_one_label_are_judged_apart(self, site, new_rack):
        first, second = (new_rack(HEALTHY, label="a") for _ in range(2))
        site.reaches({"a": " ".join(first.names() + second.names())})
        reaches(lambda: first.verdict("ReportsCurrent"), ("True", "AllCurrent"))
        reaches(lambda: first.verdict("MembershipConsistent")[0], "False")
        assert "all members are linked" not in first.condition("FabricHealthy")["message"]
        assert first.open_faults() == []
        for rack, other in ((second, first), (first, second)):
            other.play(HEALTHY)
            rack.play(PAIR_CUT)
            rack.assert_fault("LinkMissing", 2, 3)


class TestWrongClocks:
    FLAGS = ("--stale-after=5s",)

    def test_clocks_that_are_eight_hours_off_change_nothing(self, site, new_rack):
        rack = new_rack(HEALTHY, super_pod_id=5, agents=[])
        for slot, skew in zip(SLOTS, (-8 * HOURS, -8 * HOURS, 8 * HOURS, 8 * HOURS), strict=True):
            rack.start_agent(slot, "--heartbeat=1s", skew=skew)
        assert rack.assert_superpod("report") == "5"
        rack.assert_healthy()

        rack.super_pod_id = 6
        rack.play(HEALTHY)
        site.reaches({"6": " ".join(rack.names())})
        reaches(lambda: rack.verdict("ReportsCurrent"), ("True", "AllCurrent"))

        began = int(time.time())
        with rack.frozen(4):
            rack.play(PEER_DEAD)
            assert began <= seconds(rack.assert_fault("LinkMissing", 4)["since"]) <= time.time()
            reaches(lambda: rack.verdict("ReportsCurrent"), ("False", "ReportStale"))
            message = rack.condition("ReportsCurrent")["message"]
            assert [name for name in rack.names() if name in message] == rack.names(4)
            # The fault outlasts the dead node's report.
            rack.assert_fault("LinkMissing", 4)

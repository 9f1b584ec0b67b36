"""Quarantine, from the simulated hardware to the taints, conditions and Events."""

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.nodes import set_condition, set_ready, set_taint
from simulator.hardware.machines import UbseFault
from superpod.runtime.settings import Limit
from testing.rig import DEBOUNCE, STALE_AFTER, until

TAINT, CONDITION = "matrix.openfuyao.cn/fabric-fault", "UBFabricFault"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
A, B = "a1 a2 a3 a4 a5 a6 a7 a8", "b1 b2 b3 b4 b5 b6 b7 b8"


class Site:
    def __init__(self, rig):
        self.rig = rig

    async def start(self, layout=None, **settings):
        layout = layout or {"0": A, "1": B}
        for label, nodes in layout.items():
            self.rig.domain(int(label), nodes, label=label, agents=False)
        self.settings, self.controller = settings, self.rig.controller(**settings)
        names = " ".join(layout.values()).split()
        for node in names:
            self.rig.agent(node)
            await asyncio.sleep(30 / len(names))
        for label in layout:
            await self.rig.shows(label, "FabricHealthy", "True", "Healthy")
        self.rig.history.clear()

    async def restart(self, **settings):
        self.rig.signal(self.controller, kill=True)
        self.controller = self.rig.controller(**self.settings | settings)
        await asyncio.sleep(2 * DEBOUNCE)

    def cut(self, one, other, **how):
        self.rig.fabric.set_link(one, other, up=False, **how)

    def mend(self, one, other):
        self.rig.fabric.set_link(one, other, up=True)

    def urma(self, node, *, faulty, devices=None):
        for device in list(self.rig.fabric.servers[node].urma)[:devices]:
            self.rig.fabric.set_urma(node, device, faulty=faulty)

    def edit(self, node, change, *, status=False):
        self.rig.storage.edit("nodes", node, change, status=status)

    def ready(self, node, ready):
        self.edit(node, lambda obj: set_ready(obj, ready=ready), status=True)

    def exempt(self, node):
        never = {"matrix.openfuyao.cn/quarantine": "never"}
        self.edit(node, lambda obj: obj["metadata"].update(annotations=never))

    def cordon(self, node):
        self.edit(node, lambda obj: obj.setdefault("spec", {}).update(unschedulable=True))

    def tainted(self):
        return {name: v for name, node in self.rig.all("nodes").items() if (v := taint_of(node))}

    async def taints(self, *nodes, within=120):
        return await until(lambda: sorted(self.tainted()) == list(nodes), within)

    def ever_tainted(self):
        changes = (c for c in self.rig.history if c.plural == "nodes" and c.new)
        return sorted({c.name for c in changes if taint_of(c.new)})

    def conditions(self):
        return {
            name: (c["status"], c["reason"])
            for name, node in self.rig.all("nodes").items()
            for c in node["status"]["conditions"]
            if c["type"] == CONDITION
        }

    def states(self):
        statuses = (superpod.get("status", {}) for superpod in self.rig.all("superpods").values())
        return {r["node"]: r["state"] for s in statuses for r in s.get("quarantine", ())}

    async def reaches(self, within=120, **states):
        await until(lambda: self.states() == states, within)

    def reasons(self, name):
        return [reason for _, reason, _ in self.rig.events(name)]


def taint_of(node):
    return next(
        (t["value"] for t in node.get("spec", {}).get("taints", ()) if t["key"] == TAINT), 0
    )


@pytest.fixture
def bare(rig):
    return Site(rig)


@pytest.fixture
async def site(bare):
    await bare.start()
    return bare


async def test_a_cut_link_costs_one_node_from_the_delay_until_the_release_delay(site):
    rig = site.rig
    site.cut("a2", "a5")
    noticed = await until(lambda: rig.faults("0"))
    delay = await site.taints("a5")
    assert 29 <= delay <= 30.1
    assert noticed + delay < 120
    assert rig.all("nodes")["a5"]["spec"]["taints"] == [
        {"key": TAINT, "value": "LinkMissing", "effect": "NoSchedule"}
    ]
    assert site.conditions() == dict.fromkeys(["a2", "a5"], ("True", "LinkMissing"))
    await asyncio.sleep(60)
    assert await rig.writes_during(700) == 0

    site.mend("a2", "a5")
    await until(lambda: not rig.faults("0"))
    assert 119 <= await site.taints(within=121) <= 121
    assert site.conditions() == dict.fromkeys(["a2", "a5"], ("False", "FaultEnded"))
    await asyncio.sleep(60)
    assert {c.name for c in rig.history if c.plural == "nodes"} == {"a2", "a5"}
    assert rig.events("a5") == [
        (
            "Warning",
            "Quarantined",
            f"tainted a5 with {TAINT}=LinkMissing: no link between a2 and a5",
        ),
        ("Normal", "Released", f"removed the taint {TAINT} from a5"),
    ]
    assert {"Quarantined", "Released"} <= set(site.reasons("superpod-0"))
    assert await rig.writes_during(4000) == 0


async def test_a_fault_that_is_shorter_than_the_delay_taints_nothing(bare):
    await bare.start(quarantine_delay=120)
    bare.cut("a2", "a5")
    await bare.reaches(a5="Pending")
    bare.mend("a2", "a5")
    await asyncio.sleep(600)
    assert (bare.ever_tainted(), bare.states()) == ([], {})


async def test_lesser_faults_and_an_upgrade_of_ubs_engine_taint_nothing(site):
    site.cut("a1", "a2", cable=1)
    site.urma("a3", faulty=True, devices=1)
    site.rig.hardware.inject("b4", UbseFault("down"))
    await asyncio.sleep(2 * STALE_AFTER)
    assert site.conditions() == {
        "a1": ("True", "LinkDegraded"),
        "a2": ("True", "LinkDegraded"),
        "a3": ("True", "UrmaFault"),
        "b4": ("True", "NodeOffline"),
    }
    assert site.ever_tainted() == []


async def test_the_delay_for_urma_runs_from_the_last_device_that_fails(site):
    site.urma("a3", faulty=True, devices=1)
    await asyncio.sleep(600)
    site.urma("a3", faulty=True)
    await site.reaches(a3="Pending")
    assert await site.taints("a3") >= 29
    assert site.tainted() == {"a3": "UrmaFault"}
    site.urma("a3", faulty=False, devices=1)
    await site.taints(within=200)


@pytest.mark.parametrize("nodes", [A, "a1 a2 a3", "a1 a2"])
@pytest.mark.parametrize("stays_ready", [True, False])
async def test_a_dead_node_never_costs_its_peers(bare, nodes, stays_ready):
    await bare.start({"0": nodes})
    bare.rig.lose("a1")
    bare.ready("a1", stays_ready)
    await bare.reaches(a1="Tainted" if stays_ready else "NotReady")
    await asyncio.sleep(2 * STALE_AFTER)
    assert bare.ever_tainted() == (["a1"] if stays_ready else [])
    bare.rig.restore("a1")
    bare.ready("a1", True)
    await asyncio.sleep(600)
    assert (set(bare.ever_tainted()) - {"a1"}, bare.tainted()) == (set(), {})


async def test_a_node_that_turns_ready_with_a_known_fault_is_tainted_at_once(site):
    site.ready("a2", False)
    site.cut("a2", "a5")
    await site.reaches(a2="NotReady")
    site.ready("a2", True)
    assert await site.taints("a2") < 0.5


async def test_a_choice_is_kept_while_the_other_end_is_cordoned_or_reboots(site):
    site.cut("a2", "a5")
    await site.taints("a5")
    site.cordon("a2")
    site.ready("a2", False)
    site.rig.lose("a2")
    await asyncio.sleep(600)
    site.rig.restore("a2")
    await asyncio.sleep(120)
    site.ready("a2", True)
    await asyncio.sleep(600)
    assert site.ever_tainted() == sorted(site.tainted()) == ["a5"]
    assert site.reasons("a5") == ["Quarantined"]


async def test_the_end_that_is_cordoned_is_preferred(site):
    site.cordon("a2")
    site.cut("a2", "a5")
    await site.taints("a2")


async def test_the_end_that_somebody_else_has_taken_out_is_preferred(site):
    def taint(node, key):
        given = {"key": key, "effect": "NoSchedule"}
        site.edit(node, lambda obj: set_taint(obj, given, present=True))

    for node in A.split():
        taint(node, "example.org/training-only")
    taint("a2", "example.org/maintenance")
    site.cut("a2", "a5")
    await site.taints("a2")


async def test_a_second_cut_at_the_other_end_moves_the_taint_without_a_gap(site):
    site.cut("a2", "a5")
    await site.taints("a5")
    site.cut("a2", "a7")
    await site.taints("a2", "a5")
    await site.taints("a2", within=130)
    assert site.ever_tainted() == ["a2", "a5"]


@pytest.mark.parametrize("part", [["a1"], ["a1", "a2", "a3"], ["a7", "a8"]])
async def test_a_split_domain_loses_its_smaller_part_wherever_the_master_is(site, part):
    site.rig.fabric.isolate(part)
    await site.taints(*part, within=200)
    await asyncio.sleep(600)
    assert site.ever_tainted() == part


async def test_each_relapse_doubles_the_release_delay_until_an_hour_has_passed(site):
    delays = []
    for pause in (600, 600, 3700, 0):
        site.cut("a2", "a5")
        await site.taints("a5")
        site.mend("a2", "a5")
        await site.reaches(a5="Releasing")
        delays.append(round(await site.taints(within=1000) / 60))
        await asyncio.sleep(pause)
    assert delays == [2, 4, 8, 2]


async def test_a_relapse_before_the_release_keeps_the_taint_and_doubles_the_delay(site):
    site.cut("a2", "a5")
    await site.taints("a5")
    site.mend("a2", "a5")
    await site.reaches(a5="Releasing")
    site.cut("a2", "a5")
    await site.reaches(a5="Tainted")
    site.mend("a2", "a5")
    await site.reaches(a5="Releasing")
    assert await site.taints(within=300) >= 238
    assert site.reasons("a5") == ["Quarantined", "Released"]


async def test_the_limit_holds_across_superpods_and_releases_go_on(bare):
    layout = {str(i): " ".join(f"s{i}n{n}" for n in range(3)) for i in range(6)}
    await bare.start(layout)
    most = []
    bare.rig.storage.observers.append(lambda _: most.append(len(bare.tainted())))
    bare.rig.signal(bare.controller)
    for i in range(6):
        bare.urma(f"s{i}n0", faulty=True)
    await asyncio.sleep(120)
    bare.rig.controller()
    await until(lambda: sorted(bare.states().values()) == ["HeldBack"] * 2 + ["Tainted"] * 4)
    await asyncio.sleep(60)
    assert await bare.rig.writes_during(1000) == 0
    waiting = {node for node, state in bare.states().items() if state == "HeldBack"}
    assert "QuarantineLimitReached" in bare.reasons(f"superpod-{min(waiting)[1]}")

    mended = min(bare.tainted())
    bare.urma(mended, faulty=False)
    await until(lambda: mended not in bare.tainted(), 200)
    assert await until(lambda: len(waiting & bare.tainted().keys()) == 1) <= DEBOUNCE + 1
    assert max(most) == 4


async def test_a_tainted_node_that_is_not_ready_does_not_count(bare):
    await bare.start(quarantine_max=Limit(1))
    bare.urma("a1", faulty=True)
    await bare.taints("a1")
    bare.urma("b1", faulty=True)
    await bare.reaches(a1="Tainted", b1="HeldBack")
    bare.ready("a1", False)
    await bare.reaches(a1="NotReady", b1="Tainted")
    await bare.taints("b1")
    assert bare.rig.events("superpod-0")[-1][2].startswith("a1 is not Ready, and gives up")
    bare.ready("a1", True)
    await bare.reaches(a1="HeldBack", b1="Tainted")
    assert list(bare.tainted()) == ["b1"]


async def test_rebooting_the_tainted_nodes_does_not_raise_the_limit(bare):
    await bare.start({"0": A})
    for node in A.split():
        bare.urma(node, faulty=True)
    for _ in range(3):
        await asyncio.sleep(120)
        rebooted = list(bare.tainted())
        assert len(rebooted) == 2
        for ready in (False, True):
            for node in rebooted:
                bare.ready(node, ready)
            await asyncio.sleep(60)


async def test_taints_survive_an_outage_of_all_nodes(site):
    for node in ("a1", "a2", "b1", "b2"):
        site.urma(node, faulty=True)
    await site.taints("a1", "a2", "b1", "b2")
    for node in f"{A} {B}".split():
        site.ready(node, False)
    await asyncio.sleep(120)
    assert sorted(site.tainted()) == ["a1", "a2", "b1", "b2"]


async def test_at_the_limit_a_taint_moves_if_that_mends_the_mesh(bare):
    await bare.start(quarantine_max=Limit(1))
    most = []
    bare.rig.storage.observers.append(lambda _: most.append(len(bare.tainted())))
    bare.cut("a2", "a5")
    await bare.taints("a5")
    bare.cut("a2", "a7")
    await bare.taints("a2")
    bare.cut("a3", "a4")
    await asyncio.sleep(600)
    assert bare.states() == {"a2": "Tainted", "a4": "HeldBack", "a5": "Released"}
    assert max(most) == 1


@pytest.mark.parametrize("node", A.split())
async def test_a_node_that_loses_several_links_is_taken_out_whoever_reports_first(site, node):
    for peer in sorted(set(A.split()) - {node})[:5]:
        site.cut(node, peer)
    await asyncio.sleep(200)
    assert site.ever_tainted() == [node]


async def test_exempting_a_tainted_node_moves_the_taint_to_the_other_end(site):
    site.cut("a2", "a5")
    await site.taints("a5")
    site.exempt("a5")
    assert await site.taints("a2") < 1
    site.exempt("a2")
    await site.taints()
    assert "Exempt" in site.states().values()
    assert "QuarantineExempt" in site.reasons("superpod-0")


async def test_a_control_plane_node_is_never_tainted_and_costs_no_peer_if_it_takes_no_pods(site):
    for node in ("a8", "b8"):
        site.edit(node, lambda obj: obj["metadata"]["labels"].update({CONTROL_PLANE: ""}))
    taint = {"key": CONTROL_PLANE, "effect": "NoSchedule"}
    site.edit("a8", lambda obj: set_taint(obj, taint, present=True))
    site.cut("a1", "a8")
    site.cut("b1", "b8")
    await site.reaches(a8="Exempt", b1="Tainted")
    await asyncio.sleep(600)
    assert site.ever_tainted() == ["b1"]


async def test_an_exempt_node_that_loses_most_links_costs_no_peer(site):
    site.exempt("a1")
    for peer in A.split()[1:7]:
        site.cut("a1", peer)
    await asyncio.sleep(600)
    assert (site.states(), site.ever_tainted()) == ({"a1": "Exempt"}, [])


async def test_others_taints_cordons_and_conditions_survive_behind_a_lagging_watch(site):
    theirs = {"key": "theirs", "effect": "NoExecute", "timeAdded": "2030-01-01T00:00:00Z"}
    site.cut("a2", "a5")
    await site.reaches(a5="Pending")
    lag = site.rig.api.inject(ApiFault("lag", "controller", "nodes", seconds=60))
    site.edit("a5", lambda obj: set_taint(obj, theirs, present=True))
    site.cordon("a5")
    site.edit("a5", lambda obj: set_condition(obj, "KernelDeadlock", "False"), status=True)
    assert await site.taints("a5") < 31
    site.rig.api.clear(lag)
    site.mend("a2", "a5")
    await site.taints(within=300)
    node = site.rig.all("nodes")["a5"]
    assert node["spec"] == {"taints": [theirs], "unschedulable": True}
    assert {c["type"] for c in node["status"]["conditions"]} == {
        "Ready",
        "KernelDeadlock",
        CONDITION,
    }


async def test_a_deleted_node_is_not_recreated(site):
    site.urma("a5", faulty=True)
    await site.reaches(a5="Pending")
    site.rig.api.inject(ApiFault("lag", "controller", "nodes", seconds=60))
    site.rig.storage.delete("nodes", "a5")
    await asyncio.sleep(300)
    assert "a5" not in site.rig.all("nodes")
    assert site.states() == {}


async def test_a_taint_that_is_removed_by_hand_comes_back(site):
    site.cut("a2", "a5")
    await site.taints("a5")
    await asyncio.sleep(60)
    site.edit("a5", lambda obj: obj["spec"].pop("taints"))
    assert await site.taints("a5") <= DEBOUNCE + 1


async def test_delays_and_relapses_survive_restarts(site):
    site.cut("a2", "a5")
    await site.reaches(a5="Pending")
    await asyncio.sleep(10)
    await site.restart()
    assert await site.taints("a5") <= 11
    site.mend("a2", "a5")
    await site.taints(within=200)
    await site.restart()
    site.cut("a2", "a5")
    await site.taints("a5")
    site.mend("a2", "a5")
    await site.reaches(a5="Releasing")
    await asyncio.sleep(100)
    await site.restart()
    assert 128 <= await site.taints(within=200) <= 132


async def test_a_deleted_superpod_loses_no_taint_and_leaves_none(site):
    site.cut("a2", "a5")
    await site.taints("a5")
    site.rig.storage.delete("superpods", "superpod-0")
    await asyncio.sleep(600)
    site.mend("a2", "a5")
    await site.reaches(a5="Releasing")
    site.rig.storage.delete("superpods", "superpod-0")
    await site.taints(within=200)
    assert (site.ever_tainted(), site.reasons("a5")) == (["a5"], ["Quarantined", "Released"])


@pytest.mark.parametrize(
    "fault", [lambda s: s.cut("a2", "a5"), lambda s: s.urma("a5", faulty=True)]
)
async def test_silent_agents_keep_a_taint(site, fault):
    fault(site)
    await site.taints("a5")
    for node in A.split():
        site.rig.signal(f"agent/{node}")
    await asyncio.sleep(3 * STALE_AFTER)
    assert (site.states(), list(site.tainted())) == ({"a5": "Tainted"}, ["a5"])


async def test_a_fault_whose_reports_have_gone_stale_taints_nothing(bare):
    await bare.start(quarantine_delay=2 * STALE_AFTER)
    bare.cut("a2", "a5")
    await bare.reaches(a5="Pending")
    for node in A.split():
        bare.rig.signal(f"agent/{node}")
    await asyncio.sleep(4 * STALE_AFTER)
    assert (bare.rig.faults("0"), bare.ever_tainted()) == (["LinkMissing a2 a5"], [])


async def test_a_node_that_leaves_its_superpod_loses_its_marks(rig, bare):
    rig.domain(None, "c1 c2 c3", label="0", clos=True)
    rig.controller()
    bare.urma("c1", faulty=True)
    await bare.taints("c1")
    rig.label("c1", None)
    assert await bare.taints() <= DEBOUNCE + 1
    await until(lambda: bare.conditions() == bare.states() == {})


@pytest.mark.parametrize("settings", [{"quarantine": "off"}, {"hypernode_enabled": False}])
async def test_off_removes_everything_and_is_remembered(site, settings):
    site.cut("a2", "a5")
    await site.taints("a5")
    await site.restart(**settings)
    assert site.tainted() == site.conditions() == site.states() == {}
    await site.restart(hypernode_enabled=None)
    await asyncio.sleep(600)
    assert site.tainted() == site.conditions() == site.states() == {}


@pytest.mark.parametrize(("mode", "tainted"), [(None, []), ("on", ["a5"])])
async def test_without_hypernodes_it_takes_an_explicit_choice(bare, mode, tainted):
    await bare.start(hypernode_enabled=None, quarantine=mode)
    await bare.restart(quarantine=None)
    bare.cut("a2", "a5")
    await asyncio.sleep(300)
    assert bare.ever_tainted() == tainted
    assert bool(bare.conditions()) == bool(tainted)


@pytest.mark.parametrize("mode", ["on", "dry-run"])
async def test_auto_is_off_where_hypernodes_were_never_chosen(bare, mode):
    await bare.start({"0": A}, hypernode_enabled=None, quarantine=mode)
    bare.cut("a2", "a5")
    await bare.reaches(a5="Tainted")
    await bare.restart(quarantine="auto")
    assert bare.tainted() == bare.conditions() == bare.states() == {}


async def test_auto_removes_no_taint_while_it_cannot_tell_whether_hypernodes_are_kept(site):
    site.cut("a2", "a5")
    await site.taints("a5")
    site.rig.signal(site.controller, kill=True)
    site.rig.storage.delete("superpodconfigs", *site.rig.all("superpodconfigs"))
    outage = site.rig.api.inject(ApiFault("status", "controller", "hypernodes"))
    site.rig.controller(hypernode_enabled=None, quarantine="auto")
    await asyncio.sleep(120)
    site.rig.api.clear(outage)
    await asyncio.sleep(120)
    assert (list(site.tainted()), site.reasons("a5")) == (["a5"], ["Quarantined"])


async def test_a_dry_run_decides_the_same_and_taints_nothing(bare):
    await bare.start(quarantine="dry-run")
    await bare.restart(quarantine=None)
    bare.cut("a2", "a5")
    await bare.reaches(a5="Tainted")
    await asyncio.sleep(300)
    assert bare.rig.superpod("0")["status"]["quarantine"][0]["dryRun"]
    assert bare.ever_tainted() == []
    assert "WouldQuarantine" in bare.reasons("superpod-0")
    await bare.restart(quarantine="auto")
    assert list(bare.tainted()) == ["a5"]
    await bare.restart(quarantine="dry-run")
    assert bare.tainted() == {}


async def test_a_fault_that_ended_in_a_dry_run_causes_no_taint_afterwards(bare):
    await bare.start(quarantine="dry-run")
    bare.cut("a2", "a5")
    await bare.reaches(a5="Tainted")
    bare.mend("a2", "a5")
    await bare.reaches(a5="Releasing")
    await bare.restart(quarantine="on")
    assert (bare.states(), bare.ever_tainted()) == ({}, [])


async def test_while_the_stored_choice_cannot_be_read_nodes_are_only_released(site):
    site.cut("a2", "a5")
    await site.taints("a5")
    site.rig.api.inject(ApiFault("status", "controller", "superpodconfigs"))
    await site.restart()
    site.cut("b2", "b5")
    await asyncio.sleep(600)
    assert list(site.tainted()) == ["a5"]
    site.mend("a2", "a5")
    await site.taints(within=200)
    assert site.ever_tainted() == ["a5"]


async def test_while_the_stored_choice_cannot_be_read_a_record_still_ends_with_its_fault(bare):
    await bare.start({"0": A}, quarantine_max=Limit(1))
    bare.urma("a1", faulty=True)
    await bare.taints("a1")
    bare.urma("a2", faulty=True)
    await bare.reaches(a1="Tainted", a2="HeldBack")
    bare.rig.api.inject(ApiFault("status", "controller", "superpodconfigs"))
    await bare.restart()
    bare.urma("a2", faulty=False)
    await bare.reaches(a1="Tainted")


async def test_a_refused_taint_shows_in_a_condition_and_is_retried(site):
    refusal = site.rig.api.inject(ApiFault("status", "controller", "nodes", ["patch"], status=403))
    site.cut("a2", "a5")
    await site.reaches(a5="Tainted")
    await until(lambda: TAINT in site.rig.condition("0", "NodesTainted").get("message", ""))
    assert await site.rig.writes_during(600, plural="superpods") == 0
    site.rig.api.clear(refusal)
    await site.taints("a5")
    await until(lambda: not site.rig.condition("0", "NodesTainted"))

import asyncio
import itertools
import re

import pytest

from simulator.cluster.apiserver.server import ApiFault
from superpod.topology.tiers.setting import parse_tier_labels
from testing.rig import DEBOUNCE, Rig, parent_hypernode, until
from testing.tiers import RACK, RACKS, RACKS_AND_ZONES, ZONE, flaws, upper_tree

TREE = {"t2-r1": "t1-0 t1-1", "t2-r2": "t1-2", "t3-a": "t2-r1", "t3-b": "t2-r2"}
HELM = {"app.kubernetes.io/managed-by": "Helm"}


class Tiered(Rig):
    """Three SuperPods in two racks, each in a zone. The tree is checked after every write."""

    def __init__(self):
        super().__init__()
        self.flaws, self.tiers_seen = [], set()
        for number, (rack, zone) in enumerate([("r1", "a"), ("r1", "a"), ("r2", "b")]):
            self.labelled(str(number), nodes := f"n{number}a n{number}b")
            self.place(nodes, rack=rack, zone=zone)
        self.storage.observers.append(self._check)

    def _check(self, change):
        if change.plural == "hypernodes" and change.actor.startswith("controller"):
            self.flaws += flaws(self.all("hypernodes"))
            self.tiers_seen.add(
                frozenset(h["spec"]["tier"] for h in self.all("hypernodes").values())
            )

    def place(self, nodes, **values):
        labels = {{"rack": RACK, "zone": ZONE}[tier]: value for tier, value in values.items()}

        def change(node):
            merged = node["metadata"]["labels"] | labels
            node["metadata"]["labels"] = {k: v for k, v in merged.items() if v is not None}

        for node in nodes.split():
            self.storage.edit("nodes", node, change)

    def tree(self):
        return upper_tree(self.all("hypernodes"))

    def parents(self, superpod_id):
        return [p["name"] for p in self.superpod(superpod_id)["status"].get("parents", ())]

    async def has(self, tree, within=DEBOUNCE + 1):
        await asyncio.sleep(within)
        assert self.tree() == tree

    async def restart(self, **settings):
        await self.stop(*self.processes)
        self.controller(**settings)


@pytest.fixture
async def bare():
    async with Tiered() as rig:
        yield rig
        assert rig.flaws == []


@pytest.fixture
async def rig(bare):
    bare.controller(tier_labels=RACKS_AND_ZONES)
    await bare.has(TREE)
    bare.tiers_seen.clear()
    return bare


async def test_labels_become_hypernodes_and_parents(rig):
    rack = rig.all("hypernodes")["hn-t2-r1"]["spec"]
    assert (rack["tier"], rack["tierName"]) == (2, "rack")
    assert rig.superpod("2")["spec"]["tier"] == 1
    assert rig.superpod("2")["status"]["parents"] == [
        {"name": "hn-t2-r2", "tier": 2, "tierName": "rack", "label": RACK, "value": "r2"},
        {"name": "hn-t3-b", "tier": 3, "tierName": "zone", "label": ZONE, "value": "b"},
    ]
    message = await rig.shows("2", "TiersConsistent", "True", "Consistent")
    assert message == "all of its nodes are in rack r2, zone b"
    assert "ParentsChanged" not in [reason for _, reason, _ in rig.events("superpod-2")]
    await rig.restart()
    assert await rig.writes_during(700) == 0


async def test_without_tiers_the_labels_mean_nothing(bare):
    bare.controller()
    await bare.has({})
    assert bare.parents("0") == []
    assert bare.condition("0", "TiersConsistent") == {}


async def test_without_hypernodes_the_status_still_has_the_parents(bare):
    bare.remove_crd("hypernodes")
    bare.controller(tier_labels=RACKS, hypernode_enabled=None)
    await bare.shows("0", "TiersConsistent", "True", "Consistent")
    assert bare.parents("0") == ["hn-t2-r1"]


async def test_a_superpod_moves_once_when_its_nodes_agree(rig):
    rig.place("n1a", rack="r2", zone="b")
    await rig.has(TREE)
    message = await rig.shows("1", "TiersConsistent", "False", "LabelsDisagree")
    assert f"disagree about {RACK}, and it counts as rack r1: r1 (n1b), r2 (n1a)" in message
    rig.place("n1b", rack="r2", zone="b")
    await rig.has(TREE | {"t2-r1": "t1-0", "t2-r2": "t1-1 t1-2"})
    moved = ("Normal", "ParentsChanged", "moved from rack r1, zone a to rack r2, zone b")
    assert moved in rig.events("superpod-1")


async def test_a_superpod_that_all_its_nodes_contradict_is_in_no_group_of_that_tier(rig):
    rig.place("n1a", rack="r2")
    rig.place("n1b", rack="r3")
    await rig.has(TREE | {"t2-r1": "t1-0", "t3-a": "t1-1 t2-r1"})
    assert rig.parents("1") == ["hn-t3-a"]


async def test_lost_labels_move_nothing_even_after_a_restart(rig):
    rig.place("n0a n0b n1a n1b n2a n2b", rack=None, zone=None)
    message = await rig.shows("2", "TiersConsistent", "False", "LabelMissing")
    assert f"it counts as rack r2, and these nodes lack {RACK}: n2a, n2b" in message
    await rig.restart(tier_labels=parse_tier_labels("rack=example.com/typo,zone=zone"))
    await rig.has(TREE)


async def test_a_superpod_without_labels_blocks_no_other(rig):
    rig.labelled("3", "n3a")
    rig.labelled("4", "n4a")
    rig.place("n4a", rack="r2", zone="b")
    await rig.has(TREE | {"t2-r2": "t1-2 t1-4"})
    assert "it is in no rack" in await rig.shows("3", "TiersConsistent", "False", "LabelMissing")
    await rig.shows("3", "HyperNodeReady", "True", "InSync")


async def test_a_repeated_value_gets_a_name_of_its_own_and_keeps_it(rig):
    rig.place("n2a n2b", rack="r1")
    await asyncio.sleep(DEBOUNCE + 1)
    name = rig.parents("2")[0].removeprefix("hn-")
    assert re.fullmatch("t2-r1--[0-9a-f]{6}", name)
    assert rig.tree() == {"t2-r1": "t1-0 t1-1", name: "t1-2", "t3-a": "t2-r1", "t3-b": name}
    for node in ("n0a", "n0b", "n1a", "n1b"):
        rig.storage.delete("nodes", node)
    await rig.has({name: "t1-2", "t3-b": name})
    await rig.restart()
    await rig.has({name: "t1-2", "t3-b": name})


@pytest.mark.parametrize("pause", [0, 2 * DEBOUNCE])
async def test_a_rack_keeps_its_name_in_another_zone(rig, pause):
    rig.place("n0a n0b", zone="b")
    await asyncio.sleep(pause)
    rig.place("n1a n1b", zone="b")
    await rig.has({"t2-r1": "t1-0 t1-1", "t2-r2": "t1-2", "t3-b": "t2-r1 t2-r2"})
    assert rig.parents("0") == rig.parents("1") == ["hn-t2-r1", "hn-t3-b"]


@pytest.mark.parametrize("value", ["Rack_A", "x" * 63, "a..b"])
async def test_a_value_that_is_no_name_is_escaped(rig, value):
    rig.place("n2a n2b", rack=value)
    await asyncio.sleep(DEBOUNCE + 1)
    (parent, _) = rig.superpod("2")["status"]["parents"]
    assert parent["value"] == value
    assert len(parent["name"]) <= 63
    assert rig.tree()[parent["name"].removeprefix("hn-")] == "t1-2"


async def test_a_tier_is_never_without_a_hypernode(rig):
    rig.place("n0a n0b n1a n1b n2a n2b", rack="r9", zone="z")
    await rig.has({"t2-r9": "t1-0 t1-1 t1-2", "t3-z": "t2-r9"})
    rig.labelled("3", "n3a")
    for node in ("n0a", "n0b", "n1a", "n1b", "n2a", "n2b"):
        rig.storage.delete("nodes", node)
    await rig.has({"t2-r9": "", "t3-z": ""})
    assert await rig.writes_during(700) == 0
    rig.place("n3a", rack="r1", zone="a")
    await rig.has({"t2-r1": "t1-3", "t3-a": "t2-r1"})
    assert rig.tiers_seen == {frozenset({1, 2, 3})}


async def test_a_tier_whose_label_no_node_has_is_in_force_all_the_same(bare):
    bare.controller(tier_labels=parse_tier_labels(f"rack=example.com/typo,zone={ZONE}"))
    zones = {"t3-a": "t1-0 t1-1", "t3-b": "t1-2"}
    await bare.has(zones | {"t2-rack--vacant": ""})
    spec = bare.all("hypernodes")["hn-t2-rack--vacant"]["spec"]
    assert (spec["tier"], spec["tierName"]) == (2, "rack")
    assert await bare.writes_during(700) == 0
    bare.storage.delete("hypernodes", "hn-t2-rack--vacant")
    await bare.has(zones | {"t2-rack--vacant": ""})
    await bare.restart(tier_labels=parse_tier_labels(f"row=example.com/typo,zone={ZONE}"))
    await bare.has(zones | {"t2-row--vacant": ""})
    await bare.restart(tier_labels=RACKS_AND_ZONES)
    await bare.has(TREE)


async def test_only_an_explicit_setting_removes_tiers(rig):
    await rig.stop(*rig.processes)
    rig.storage.delete("superpodconfigs", "cluster")
    rig.controller()
    await rig.has(TREE)
    assert rig.all("superpodconfigs")["cluster"]["spec"]["tierLabels"] == [
        {"name": "rack", "label": RACK},
        {"name": "zone", "label": ZONE},
    ]
    await rig.restart(tier_labels=RACKS)
    await rig.has({"t2-r1": "t1-0 t1-1", "t2-r2": "t1-2"})
    await rig.restart(tier_labels=())
    await rig.has({})
    assert (rig.parents("0"), rig.condition("0", "TiersConsistent")) == ([], {})
    await rig.restart()
    await rig.has({})


async def test_statuses_that_give_two_tiers_one_name_imply_no_choice(rig):
    await rig.stop(*rig.processes)
    rig.storage.delete("superpodconfigs", "cluster")

    def renumbered(superpod):
        superpod["status"]["parents"][0]["tierName"] = "zone"

    for name in rig.all("superpods"):
        rig.storage.edit("superpods", name, renumbered, status=True)
    rig.controller()
    await rig.has(TREE)
    assert "tierLabels" not in rig.all("superpodconfigs")["cluster"]["spec"]


async def test_a_running_controller_follows_a_new_stored_choice(bare):
    bare.controller()
    await bare.has({})
    tiers = {"tierLabels": [{"name": "zone", "label": ZONE}]}
    bare.storage.edit("superpodconfigs", "cluster", lambda config: config["spec"].update(tiers))
    await bare.has({"t2-a": "t1-0 t1-1", "t2-b": "t1-2"})


async def test_linkage_off_deletes_the_tree_although_updates_are_refused(rig):
    rig.api.inject(ApiFault("status", plural="hypernodes", verbs=("update",), status=500))
    await rig.restart(hypernode_enabled=False)
    await asyncio.sleep(DEBOUNCE + 1)
    assert rig.all("hypernodes") == {}
    assert rig.parents("0") == ["hn-t2-r1", "hn-t3-a"]


async def test_a_child_that_is_deleted_by_hand_is_back_at_once(rig):
    for name in ("hn-t1-0", "hn-t2-r2"):
        rig.storage.delete("hypernodes", name)
        assert await until(lambda: not flaws(rig.all("hypernodes"))) < 0.5
        await rig.has(TREE)


async def test_somebody_elses_parent_keeps_its_child_although_the_watch_lags(rig):
    rig.labelled("3", "n3a")
    await rig.has(TREE)
    rig.api.inject(ApiFault("lag", plural="hypernodes", seconds=20))
    rig.storage.create("hypernodes", parent_hypernode("spine", "hn-t1-3"))
    rig.place("n3a", rack="r2", zone="b")
    message = await rig.shows("3", "HyperNodeReady", "False", "ForeignParent")
    assert message == "hn-t1-3 cannot join hn-t2-r2, because somebody else's spine names it"
    rig.storage.delete("hypernodes", "spine")
    await rig.has(TREE | {"t2-r2": "t1-2 t1-3"}, within=60)
    await rig.shows("3", "HyperNodeReady", "True", "InSync")


async def test_we_give_up_a_child_that_somebody_else_takes(rig):
    rig.storage.create("hypernodes", parent_hypernode("spine", "hn-t2-r2", tier=3))
    await rig.has(TREE | {"t3-b": "", "spine": "t2-r2"})
    await rig.shows("2", "HyperNodeReady", "False", "ForeignParent")


@pytest.mark.parametrize(("labels", "reason"), [({}, "InSync"), (HELM, "NameClash")])
async def test_a_parent_of_our_name_is_adopted_unless_it_is_marked(bare, labels, reason):
    bare.controller()
    await bare.has({})
    theirs = parent_hypernode("hn-t2-r1", "hn-t1-0")
    theirs["metadata"]["labels"] = labels
    bare.storage.create("hypernodes", theirs)
    await bare.restart(tier_labels=RACKS)
    await bare.has({"t2-r1": "t1-0" if labels else "t1-0 t1-1", "t2-r2": "t1-2"})
    assert bare.condition("1", "HyperNodeReady")["reason"] == reason


async def test_a_refused_write_shows_on_the_superpods_below_and_holds_the_move_back(rig):
    fault = ApiFault("status", plural="hypernodes", verbs=("update",), status=500)
    rig.api.inject(fault)
    rig.place("n1a n1b", rack="r3")
    message = await rig.shows("0", "HyperNodeReady", "False", "WriteFailed")
    assert message.startswith("cannot write its parent hn-t2-r1: ")
    assert rig.tree() == TREE
    rig.api.clear(fault)
    await rig.has(TREE | {"t2-r1": "t1-0", "t2-r3": "t1-1", "t3-a": "t2-r1 t2-r3"}, within=40)
    assert rig.condition("0", "HyperNodeReady")["reason"] == "InSync"


async def test_the_tree_is_sound_wherever_a_controller_is_killed():
    for last in itertools.count(1):
        async with Tiered() as rig:
            name, writes = rig.controller(tier_labels=RACKS_AND_ZONES), []
            await rig.has(TREE)

            def kill(change, rig=rig, name=name, writes=writes, last=last):
                if change.actor == name and change.plural in ("hypernodes", "superpods"):
                    writes.append(change)
                    if len(writes) == last:
                        rig.signal(name, kill=True)

            rig.tiers_seen.clear()
            rig.storage.observers.append(kill)
            rig.place("n0a n0b", rack="r2", zone="c")
            rig.place("n2a n2b", rack="r3", zone="d")
            rig.label("n1a", "2")
            rig.label("n1b", "0")
            rig.place("n1a", rack="r3", zone="d")
            rig.place("n1b", rack="r2", zone="c")
            await asyncio.sleep(DEBOUNCE + 1)
            rig.storage.observers.remove(kill)
            await rig.restart()
            moved = {"t2-r2": "t1-0", "t2-r3": "t1-2", "t3-c": "t2-r2", "t3-d": "t2-r3"}
            await rig.has(moved)
            assert (rig.flaws, rig.tiers_seen) == ([], {frozenset({1, 2, 3})})
        if len(writes) < last:
            break
    assert last > 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither NAME=LABEL"),
        ("example.com/rack", "neither NAME=LABEL"),
        ("rack=a,", "neither NAME=LABEL"),
        ("rack=a,rack=b", "rack is given twice"),
        ("rack=a,row=a", "a is given twice"),
        ("my rack=a", "not a tier's name"),
        ("superpod=a", "the name of tier 1"),
        ("rack=Example.com/rack", "not a label's key"),
        ("rack=example.com/", "not a label's key"),
        ("rack=a=b", "not a label's key"),
        ("node=kubernetes.io/hostname", "does not group SuperPods"),
        (",".join(f"t{n}=l{n}" for n in range(9)), "at most 8 tiers"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_tier_labels(text)


def test_spaces_around_the_parts_of_the_setting_mean_nothing():
    assert parse_tier_labels(f" rack = {RACK}, zone={ZONE}\n") == RACKS_AND_ZONES
    assert parse_tier_labels("none\n") == ()

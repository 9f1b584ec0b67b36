"""How the page groups SuperPods, and what it shows of partitions."""

import re

from superpod.ui import pages
from superpod.ui.pages import Pages, View
from superpod.ui.selection import search
from superpod.ui.tiers import leaves, nest
from tests.doctor.cluster import gang
from tests.doctor.tiers import label, make_tiers, partitioned
from tests.ui.test_picture import forbid, text


def paths(whole, shown=None, troubled_first=False):
    tree = nest(whole, list((shown or whole).groups.values()), troubled_first=troubled_first)
    return [f"{path}/{group.name}".removeprefix("/hn-t3-east/") for group, path in leaves(tree)]


async def test_superpods_are_in_the_boxes_of_their_groups(healthy, viewer, monkeypatch):
    await make_tiers(healthy)
    healthy.labelled(None, "stray")
    gang(healthy, ["a1"])
    shown = await viewer.picture()
    racks = ["hn-t2-r1/superpod-0", "hn-t2-r1/superpod-1", "hn-t2-r2/superpod-2"]
    assert paths(shown) == [*racks, "superpod-3", "/"]
    assert paths(shown, troubled_first=True) == ["superpod-3", *racks, "/"]
    for words in ("rack r1", "r1", "hn-t2-r1"):
        assert paths(shown, search(shown, words)) == racks[:2]
    assert "zone east 4 SuperPods (1 in trouble), 10 nodes, 9 free" in text(shown)
    assert "rack r1 2 SuperPods, 5 nodes, 4 free" in text(shown, search="b1")
    assert re.search("SuperPods . zone east . rack r2", text(shown, superpod="superpod-2"))
    assert "In trouble:" not in text(shown)
    monkeypatch.setattr(pages, "_style", lambda _: "dense")
    assert "In trouble:superpod-3" in text(shown)
    forbid(healthy, "pods")
    assert "rack r2 1 SuperPod, 4 nodes superpod-2" in text(await viewer.picture(after=30))


async def test_a_card_is_sent_again_when_it_moves_to_another_box(healthy, viewer):
    await make_tiers(healthy)
    page = Pages("c")
    had, _ = page.update(await viewer.picture(), None, View(), "")
    label(healthy, "b1 b2", rack="r2")
    _, markup = page.update(await viewer.picture(after=60), None, View(), had)
    assert markup.count("data-same") == 3
    assert re.findall('data-in="(.*?)"', markup) == ["/hn-t3-east/hn-t2-r2"]


async def test_a_gang_shows_its_group_and_its_partitions(healthy, viewer):
    await make_tiers(healthy)
    partitioned(healthy, ["a1", "a2"], ["a3", "b1"], ["b2", ""], ["", ""], ["", ""])
    gang(healthy, ["a1", "c1"], name="wide", networkTopology=None)
    shown = await viewer.picture()
    assert [gang.within.name for gang in shown.gangs] == ["hn-t2-r1", "hn-t3-east"]
    assert (
        "w-0 2 pods in superpod-0 w-1 2 pods in superpod-0, superpod-1"
        " w-2 1 of 2 pods placed in superpod-1 w-3 0 of 2 pods placed and 1 more partition"
    ) in text(shown)
    assert "w-4 0 of 2 pods placed" in text(shown, search="default/gang")
    notes = shown.groups["superpod-0"].marks[0].notes
    assert notes == ("gang default/gang, partition w-0", "gang default/wide")

"""What the page shows of a simulated cluster, and what it says when it cannot know."""

import asyncio
import json
import re

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.nodes import set_ready
from superpod.api.elastic import SHRUNK_ANNOTATION
from superpod.doctor.findings import PENDING_AFTER
from superpod.ui.pages import Pages, View
from superpod.ui.selection import one_superpod, search
from testing.rig import until
from tests.doctor.cluster import cordon, create, findings, gang, queued_job, report_npus


def signs(picture):
    marks = (mark for group in picture.groups.values() for mark in group.marks)
    return {mark.name: mark.sign if mark.use == "gang" else mark.use for mark in marks}


def text(picture, outage=None, **view):
    return " ".join(re.sub("<[^>]*>", "", Pages("c").whole(picture, outage, View(**view))).split())


def forbid(rig, plural):
    fault = rig.api.inject(ApiFault("status", "ui", plural, status=403))
    for watch in rig.api.watches("ui", plural):
        watch.reset()
    return fault


async def test_each_node_is_marked_by_its_use(healthy, viewer):
    gang(healthy, ["a1"])
    create(healthy, "pods", "other", spec={"nodeName": "a2"})
    daemon = {"ownerReferences": [{"kind": "DaemonSet"}]}
    create(healthy, "pods", "daemon", daemon, spec={"nodeName": "a3"})
    cordon(healthy, "b1")
    healthy.storage.edit("nodes", "b2", lambda node: set_ready(node, ready=False), status=True)
    healthy.labelled(None, "stray")
    shown = await viewer.picture()
    uses = {"a1": "A", "a2": "busy", "a3": "free", "b1": "cordoned", "b2": "down", "stray": "free"}
    assert signs(shown) == uses
    assert "In no SuperPod" in text(shown)


async def test_a_gang_keeps_its_letter_while_others_come_and_go(healthy, viewer):
    gang(healthy, ["a1"], name="first")
    gang(healthy, ["a2"], name="second")
    assert signs(await viewer.picture()).items() >= {"a1": "A", "a2": "B"}.items()
    healthy.storage.delete("podgroups", "default/first")
    assert signs(await viewer.picture()).items() >= {"a1": "busy", "a2": "B"}.items()
    gang(healthy, ["a2", "a3"], name="third")
    assert signs(await viewer.picture()).items() >= {"a2": "B+", "a3": "A"}.items()


async def test_faults_show_with_their_history_and_the_findings_are_doctors(healthy, viewer):
    healthy.fabric.set_link("a1", "a2", up=False)
    await asyncio.sleep(120)
    healthy.fabric.set_link("a1", "a2", up=True)
    await asyncio.sleep(400)
    healthy.fabric.set_link("a2", "a3", up=False)
    report_npus(healthy, "b1", broken=[3])
    gang(healthy, ["", "", ""])
    shown = await viewer.picture(after=180)
    first, second = shown.groups.values()
    assert (first.problems, second.problems) == (("LinkMissing",), ("NPU fault",))
    assert [(f.nodes, bool(f.until)) for f in first.history] == [
        (("a2", "a3"), False),
        (("a1", "a2"), True),
    ]
    assert [first.state.links()(*pair) for pair in ((0, 1), (1, 2))] == ["up", "missing"]
    assert [mark.fault for mark in first.marks] == ["", "faulty", "faulty"]
    assert list(signs(shown).values()).count("quarantined") == 1
    assert shown.findings == await findings(healthy, pending_after=PENDING_AFTER) != []
    assert "b1: NPU 3 failed" in text(shown)
    assert re.search(r"default/gang 0 of 3 pods placed.* it needs room for 3 pods", text(shown))
    assert "no link between a1 and a2" in text(shown, superpod="superpod-0")


async def test_a_fault_shows_although_no_controller_records_it(healthy, viewer):
    healthy.signal(healthy.leader)
    healthy.fabric.set_link("a1", "a2", up=False)
    shown = await viewer.picture(after=120)
    assert [t.message for t in shown.groups["superpod-0"].troubles] == ["no link between a1 and a2"]
    assert "controller-missing" in text(shown)


async def test_changes_come_by_watching_and_nothing_is_written(healthy, viewer):
    def lists():
        kinds = "nodes", "pods", "matrixmetrics", "superpods", "podgroups", "configmaps"
        return [healthy.api.count("ui", verbs=["list"], plural=plural) for plural in kinds]

    await viewer.picture()
    before = lists()
    cordon(healthy, "a1")
    assert signs(await viewer.picture())["a1"] == "cordoned"
    assert (lists(), healthy.writes("ui")) == (before, {})


@pytest.mark.parametrize(
    ("plural", "said", "unsaid"),
    [
        ("pods", "Not known: cannot read pods: 403", r"\d free|No gang is waiting|in gangs"),
        ("podgroups", "Not known: cannot read podgroups", "No gang is waiting|with other pods"),
        ("jobs", "without a PodGroup are not known: cannot read jobs", "No gang is waiting"),
        ("configmaps", "NPU faults are not known: cannot read configmaps", "or of an NPU|0 faults"),
        ("nodes", "cannot be shown: cannot read nodes", "no SuperPods|0 faults|No open fault"),
        ("superpods", "cannot be shown: cannot read superpods", "no SuperPods|0 SuperPods"),
        ("hypernodes", "not checked: the HyperNodes", "No findings"),
    ],
)
async def test_a_forbidden_kind_is_named_and_never_shown_as_none(
    healthy, viewer, plural, said, unsaid
):
    gang(healthy, ["a1"])
    report_npus(healthy, "b1")
    allowed = text(await viewer.picture())
    fault = forbid(healthy, plural)
    page = text(await viewer.picture(after=20), viewer.watch.outage())
    assert said in page
    assert not re.search(f"{unsaid}|Lost the cluster|out of date", page)
    healthy.api.clear(fault)
    assert text(await viewer.picture(after=30)) == allowed


async def test_without_volcano_it_says_why_there_are_no_gangs(healthy, viewer):
    healthy.remove_crd("podgroups")
    assert "PodGroup CRD is not installed" in text(await viewer.picture(after=20))


@pytest.mark.parametrize(("effect", "within"), [("unreachable", 5), ("hang", 40)])
async def test_a_lost_cluster_is_shown_as_it_last_was_and_found_again(
    healthy, viewer, effect, within
):
    before = await viewer.picture()
    fault = healthy.api.inject(ApiFault(effect, "ui"))
    await until(viewer.watch.outage, within)
    # By now every report would be stale, and the Lease would have expired.
    later = await viewer.picture(after=1200)
    assert (later.groups, later.findings) == (before.groups, [])
    assert abs(viewer.watch.outage().since.timestamp() - before.now) < 15
    assert "Lost the cluster." in text(later, viewer.watch.outage())
    cordon(healthy, "a1")
    healthy.api.clear(fault)
    await until(lambda: not viewer.watch.outage(), 60)
    assert signs(await viewer.picture())["a1"] == "cordoned"


async def test_one_failing_kind_is_named_and_the_rest_stays_live(healthy, viewer):
    gang(healthy, ["a1"])
    await viewer.picture()
    healthy.api.inject(ApiFault("unreachable", "ui", "pods"))
    cordon(healthy, "a2")
    shown = await viewer.picture(after=10)
    assert signs(shown).items() >= {"a1": "A", "a2": "cordoned"}.items()
    assert "Changes to pods have been missed" in text(shown, viewer.watch.outage())


async def test_a_search_prefers_a_whole_name_and_fades_the_other_nodes(healthy, viewer):
    gang(healthy, ["a1"], name="train")
    gang(healthy, ["b1"], name="train-2")
    queued_job(healthy, 2, {})
    whole = await viewer.picture()

    def found(picture):
        nodes = [m.name for group in picture.groups.values() for m in group.marks if not m.faded]
        return nodes, [gang.name.removeprefix("default/") for gang in picture.gangs]

    assert found(search(whole, "default/train")) == (["a1"], ["train"])
    assert found(search(whole, "TRAIN")) == (["a1", "b1"], ["train", "train-2"])
    assert found(search(whole, "b2")) == (["b2"], [])
    assert found(search(whole, "queued")) == ([], ["queued"])
    assert [f.code for f in search(whole, "queued").findings] == ["constraint-no-requests"]
    assert found(one_superpod(whole, "superpod-1")) == (["b1", "b2"], ["train-2"])
    assert "There is no SuperPod of this name" in text(whole, superpod="gone")


async def test_an_update_leaves_out_the_cards_that_the_browser_has(healthy, viewer):
    pages = Pages("c")
    first, markup = pages.update(await viewer.picture(), None, View(), "unknown")
    assert (markup.count('<svg class="ring"'), markup.count("data-same")) == (2, 0)
    assert pages.update(await viewer.picture(), None, View(), first) == (first, None)
    cordon(healthy, "b1")
    _, markup = pages.update(await viewer.picture(), None, View(), first)
    assert (markup.count("data-same"), 'title="a1' in markup, 'title="b1' in markup) == (
        1,
        False,
        True,
    )


async def test_a_large_cluster_has_its_troubled_superpods_first(healthy, viewer):
    healthy.labelled("2", " ".join(f"c{number}" for number in range(400)))
    report_npus(healthy, "b1", broken=[0])
    shown = await viewer.picture(after=30)
    names = re.findall(r"<h3><a [^>]*>([^<]+)", Pages("c").whole(shown, None, View()))
    assert names == ["superpod-1", "superpod-2", "superpod-0"]
    assert "No member has a current report" in text(shown, superpod="superpod-2")


async def test_a_shrunk_job_is_listed_and_found_and_its_cause_stays_text(healthy, viewer):
    assert "Shrunk Jobs" not in text(await viewer.picture())
    queued_job(healthy, 2, {})
    sizes = {"size": {"replicas": 2, "npus": 8}, "originalSize": {"replicas": 4, "npus": 8}}
    note = json.dumps(sizes | {"since": "2026-01-01T00:00:00Z", "cause": "<b>a1</b> failed"})
    meta = {"labels": {"elastic-scheduling": "on"}, "annotations": {SHRUNK_ANNOTATION: note}}
    healthy.storage.patch("jobs", "default/queued", {"metadata": meta})
    shown = await viewer.picture()
    assert "2 x 8 NPUs, originally 4 x 8 NPUs" in text(shown)
    assert "&lt;b&gt;a1&lt;/b&gt; failed" in text(shown)
    assert [len(search(shown, words).shrunk) for words in ("queued", "b1")] == [1, 0]

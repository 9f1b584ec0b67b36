import re
from datetime import datetime

import pytest

from superpod.doctor import text
from superpod.doctor.checks import examine
from superpod.doctor.installation import read_installation
from superpod.doctor.reading import read_cluster
from superpod.doctor.status import status
from superpod.kube.api import Api
from superpod.output import tables
from superpod.runtime.errors import UsageError
from testing.rig import STALE_AFTER, until


async def seen(rig, name=None):
    return status(await read_cluster(Api(rig.api.connect("cli")), STALE_AFTER), name, None)


async def test_eight_members_of_which_six_are_usable(rig):
    rig.labelled("0", "n1 n2 n3 n4 n5 n6 n7 n8")
    controller = rig.controller()
    await rig.shows("0", "ReportsCurrent", "False", "ReportMissing")
    rig.storage.edit("nodes", "n1", lambda node: node.update(spec={"unschedulable": True}))
    rig.storage.edit("nodes", "n2", lambda node: node["status"].update(conditions=[]), status=True)
    (superpod,) = (await seen(rig)).super_pods
    assert (superpod.node_count, superpod.usable_nodes) == (8, 6)
    assert [node.state for node in superpod.nodes[:3]] == ["Cordoned", "NotReady", "Ready"]
    assert await rig.metric(controller, "superpod_usable_nodes", superpod_name="0") == [6]
    assert await rig.metric(controller, "superpod_free_nodes") == [6]
    assert text.overview(await seen(rig)).splitlines()[1].split()[1:6] == ["8", "6", "-", "?", "?"]


@pytest.mark.parametrize("size", [2, 24, 64])
async def test_it_fits_80_columns_and_loses_no_name(rig, monkeypatch, size):
    names = [f"worker-{n}.example.com" for n in range(size)]
    rig.domain(0, " ".join(names), label="R" * 63, agents=False)
    for name in names[:2]:
        rig.agent(name)
    rig.controller()
    await until(lambda: any("status" in s for s in rig.all("superpods").values()))
    piped = text.details(await seen(rig, "R" * 63), rig.env.now())
    assert next(iter(rig.all("superpods"))) in piped
    for module in (tables, text):
        monkeypatch.setattr(module, "screen_width", lambda: 80)
    shown = text.details(await seen(rig, "R" * 63), rig.env.now())
    assert max(map(len, shown.splitlines())) <= 80
    assert set(names) <= set(shown.split())
    rows = [line.split(maxsplit=1)[1].replace(" ", "") for line in shown.splitlines()[-size:]]
    assert rows[0] == "." + "+" * (size - 1)
    assert rows[2:3] in ([], ["++." + "?" * (size - 3)])


async def findings(rig):
    api = Api(rig.api.connect("cli"))
    found = await read_cluster(api, STALE_AFTER, "hypernodes", "pods", "podgroups", "jobs")
    return [f"{f.code} {f.object}" for f in examine(found, await read_installation(api, None))]


async def block(rig, name, heading):
    """The rows of the part of `status NAME` that begins so, as words."""
    parts = text.details(await seen(rig, name), rig.env.now()).split("\n\n")
    return [row.split() for part in parts if part.startswith(heading) for row in part.splitlines()]


async def matrix(rig, name):
    return ["".join(row[1:]) for row in (await block(rig, name, "Links"))[2:]]


async def healthy(rig, nodes="n1 n2 n3 n4"):
    rig.domain(0, nodes, label="0")
    rig.controller()
    await rig.shows("0", "FabricHealthy", "True", "Healthy")


async def test_a_name_is_that_of_a_superpod_else_an_id_else_that_of_a_node(rig):
    rig.labelled("a", "n1 b superpod-b")
    rig.labelled("b", "n2")
    rig.labelled(None, "stray")
    rig.controller()
    await rig.reaches({"a": "b n1 superpod-b", "b": "n2"})
    assert await seen(rig, "n1") == await seen(rig, "a") == await seen(rig, "superpod-a")
    for name, superpod_id in {"n1": "a", "n2": "b", "b": "b", "superpod-b": "b"}.items():
        assert [s.super_pod_id for s in (await seen(rig, name)).super_pods] == [superpod_id]
    with pytest.raises(UsageError, match="the node stray is in no SuperPod"):
        await seen(rig, "stray")
    with pytest.raises(UsageError, match="no SuperPod or node named 'n3'"):
        await seen(rig, "n3")


async def test_each_fault_is_shown_with_its_beginning_and_its_end(rig):
    async def when(faults):
        await until(lambda: rig.faults("0") == faults)
        return pytest.approx(rig.env.now(), abs=1.1)

    await healthy(rig)
    assert await block(rig, "0", "FAULT") == []
    rig.fabric.set_link("n1", "n2", up=False, cable=1)
    cut = await when(["LinkDegraded n1 n2"])
    rig.fabric.set_link("n1", "n2", up=True)
    mended = await when([])
    rig.lose("n3")
    died = await when(["LinkMissing n3"])

    def cell(word):
        is_time = re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", word)
        return datetime.fromisoformat(word).timestamp() if is_time else word

    assert [list(map(cell, row)) for row in await block(rig, "n3", "FAULT")] == [
        ["FAULT", "NODES", "SINCE", "UNTIL"],
        ["LinkMissing", "n3", died, "open"],
        ["LinkDegraded", "n1,n2", cut, mended],
    ]


async def test_the_matrix_marks_a_degraded_link_until_its_cabling_is_accepted(rig):
    await healthy(rig)
    rig.fabric.set_link("n1", "n2", up=False, cable=2)
    rig.fabric.set_link("n2", "n4", up=False)
    await until(lambda: rig.faults("0") == ["LinkDegraded n1 n2", "LinkMissing n2 n4"])
    assert await matrix(rig, "0") == [".~++", "~.+X", "++.+", "+X+."]
    accept = {"metadata": {"annotations": {"matrix.openfuyao.cn/accept-cabling": "yes"}}}
    rig.storage.patch("superpods", "superpod-0", accept)
    await until(lambda: rig.faults("0") == ["LinkMissing n2 n4"])
    assert await matrix(rig, "0") == [".+++", "+.+X", "++.+", "+X+."]


async def test_the_matrix_marks_the_nodes_of_another_domain(rig):
    rig.domain(1, "a1 a2", label="0")
    rig.domain(2, "b1 b2 b3", label="0")
    rig.controller()
    await rig.shows("0", "MembershipConsistent", "False", "RepeatedSlots")
    rig.fabric.set_link("b1", "b2", up=False)
    await until(lambda: rig.faults("0") == ["LinkMissing b1 b2"])
    assert await matrix(rig, "0") == [".+///", "+.///", "//.X+", "//X.+", "//++."]


@pytest.mark.parametrize(
    ("hardware", "memory", "faults"),
    [({"clos": True}, "?/768Gi", "0"), ({"ai": True, "mind_cluster_id": 7}, "-", "-")],
    ids=["clos", "ai"],
)
async def test_a_healthy_superpod_that_shows_no_links_is_ok(rig, hardware, memory, faults):
    rig.domain(7, "n1 n2 n3", **hardware)
    rig.controller(hypernode_enabled=False)
    await rig.shows("7", "ReportsCurrent", "True", "AllCurrent")
    assert (await block(rig, "n1", "NAME"))[1] == [
        "superpod-7",
        "3",
        "3",
        memory,
        "-",
        faults,
        "OK",
    ]
    assert text.details(await seen(rig, "n1"), rig.env.now()).endswith("UBS Engine shows no links.")
    assert await findings(rig) == []

import pytest

from superpod.doctor import text
from superpod.doctor.status import status
from superpod.doctor.survey import survey
from superpod.kube.api import Api
from superpod.runtime import tables
from tests.rig import STALE_AFTER, until


async def seen(rig, name=None):
    return status(await survey(Api(rig.api.connect("cli")), STALE_AFTER), name, None)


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
    assert await rig.metric(controller, "superpod_free_nodes") == []
    assert text.overview(await seen(rig)).splitlines()[1].split()[1:6] == ["8", "6", "-", "?", "?"]


@pytest.mark.parametrize("size", [2, 24, 64])
async def test_it_fits_80_columns_and_loses_no_name(rig, monkeypatch, size):
    names = [f"worker-{n}.example.com" for n in range(size)]
    rig.domain(0, " ".join(names), label="R" * 63, agents=False)
    for name in names[:2]:
        rig.agent(name)
    rig.controller()
    await until(lambda: any("status" in s for s in rig.all("superpods").values()))
    piped = text.details(await seen(rig, "R" * 63))
    assert next(iter(rig.all("superpods"))) in piped
    for module in (tables, text):
        monkeypatch.setattr(module, "screen_width", lambda: 80)
    shown = text.details(await seen(rig, "R" * 63))
    assert max(map(len, shown.splitlines())) <= 80
    assert set(names) <= set(shown.split())
    rows = [line.split(maxsplit=1)[1].replace(" ", "") for line in shown.splitlines()[-size:]]
    assert rows[0] == "." + "+" * (size - 1)
    assert rows[2:3] in ([], ["++." + "?" * (size - 3)])

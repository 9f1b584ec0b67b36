"""Doctor advises only what is still to be done, and blames only the gangs that a fault touches."""

import asyncio

import pytest

from simulator.cluster.nodes import set_ready
from tests.doctor.cluster import (
    GANG,
    containers,
    cordon,
    create,
    exempt,
    findings,
    fixes,
    gang,
    kill_urma,
    npus,
    report_node,
    report_npus,
    restart_controller,
)


def set_not_ready(rig, node):
    rig.storage.edit("nodes", node, lambda obj: set_ready(obj, ready=False), status=True)


@pytest.mark.parametrize("take_out", [cordon, set_not_ready])
async def test_no_cordon_is_advised_once_an_end_of_the_link_is_out(healthy, take_out):
    restart_controller(healthy, quarantine="off")
    gang(healthy, ("a1", "a3"))
    healthy.fabric.set_link("a1", "a3", up=False)
    await asyncio.sleep(120)
    assert ["cordon a1 or a3" in found.fix for found in await findings(healthy)] == [True, True]
    take_out(healthy, "a3")
    assert ["cordon" in found.fix for found in await findings(healthy)] == [False, False]


async def test_no_cordon_is_advised_before_or_after_a_taint(healthy):
    restart_controller(healthy, quarantine_delay=300)
    kill_urma(healthy, "a3")
    kill_urma(healthy, "b1")
    exempt(healthy, "b1")
    assert ["cordon" in fix for fix in await fixes(healthy, "urma-fault", 120)] == [False, True]
    assert await fixes(healthy, "node-quarantined") == []
    assert ["cordon" in fix for fix in await fixes(healthy, "urma-fault", 300)] == [False, True]
    cordon(healthy, "b1")
    found = await findings(healthy)
    assert [f.code for f in found] == ["urma-fault", "urma-fault", "node-quarantined"]
    assert not any("cordon" in f.fix for f in found)


async def test_a_dry_run_takes_nothing_out(healthy):
    restart_controller(healthy, quarantine="dry-run")
    kill_urma(healthy, "a3")
    assert "cordon a3" in (await fixes(healthy, "urma-fault", 120))[0]


async def test_an_unhealthy_node_is_to_be_cordoned_only_once(healthy):
    report_node(healthy, "a1", "UnHealthy")
    assert "cordon a1" in (await fixes(healthy, "npu-fault"))[0]
    cordon(healthy, "a1")
    assert "cordon" not in (await fixes(healthy, "npu-fault"))[0]


async def test_cabling_is_to_be_accepted_only_once(healthy):
    healthy.fabric.set_link("a1", "a3", up=False, cable=1)
    assert "annotate" in (await fixes(healthy, "link-degraded", 120))[0]
    healthy.signal(healthy.leader, kill=True)
    accept = {"metadata": {"annotations": {"matrix.openfuyao.cn/accept-cabling": "yes"}}}
    healthy.storage.patch("superpods", "superpod-0", accept)
    assert await fixes(healthy, "link-degraded") == ["repair the cable"]


async def test_hypernodes_are_to_be_turned_on_only_while_they_are_off(healthy):
    gang(healthy)
    healthy.remove_crd("hypernodes")
    assert "are turned on" in (await fixes(healthy, "constraint-no-hypernodes", 120))[0]
    restart_controller(healthy, hypernode_enabled=False)
    assert "HYPERNODE_ENABLED=true" in (await fixes(healthy, "constraint-no-hypernodes", 120))[0]


async def test_annotations_that_admission_has_copied_need_nothing(healthy):
    gang(healthy)
    asked = {
        "volcano.sh/network-topology-mode": "hard",
        "volcano.sh/network-topology-highest-tier": "1",
    }
    healthy.storage.patch("podgroups", "default/gang", {"metadata": {"annotations": asked}})
    assert await findings(healthy) == []


async def test_the_advice_for_a_waiting_gang_follows_the_quarantine(healthy):
    gang(healthy, [""] * 3)
    kill_urma(healthy, "a3")
    repair = "make it smaller, or repair this: no URMA device of a3 works"
    assert await fixes(healthy, "gang-unplaceable", 120) == [repair]
    create(healthy, "pods", "other", spec=containers(1) | {"nodeName": "a1"})
    both = f"{repair}; wait for these pods to end too: default/other"
    assert await fixes(healthy, "gang-unplaceable") == [both]
    healthy.storage.delete("pods", "default/other", grace=0)
    kill_urma(healthy, "a3", faulty=False)
    (fix,) = await fixes(healthy, "gang-unplaceable", 90)
    (record,) = healthy.superpod("0")["status"]["quarantine"]
    assert fix == f"wait for the release at {record['releaseAt']}"
    assert record["releaseAt"] in (await fixes(healthy, "node-quarantined"))[0]
    await asyncio.sleep(180)
    assert await findings(healthy) == []


async def test_quarantine_is_not_blamed_for_a_gang_that_is_too_large_anyway(healthy):
    gang(healthy, [""] * 4)
    kill_urma(healthy, "a3")
    assert "even if empty" in (await fixes(healthy, "gang-unplaceable", 120))[0]


@pytest.mark.parametrize("lease", [True, False])
async def test_a_taint_without_a_controller_is_to_be_released(healthy, lease):
    kill_urma(healthy, "a3")
    await asyncio.sleep(120)
    healthy.signal(healthy.leader, kill=True)
    if lease:
        assert "its fault lasts" in (await fixes(healthy, "taint-left-behind", 70))[0]
    else:
        for key in list(healthy.all("leases")):
            healthy.storage.delete("leases", key)
        assert await fixes(healthy, "taint-left-behind", 70) == []
    kill_urma(healthy, "a3", faulty=False)
    assert await fixes(healthy, "taint-left-behind", 120) == ["superpod release"]
    assert await fixes(healthy, "node-quarantined") == []
    for plural in ("superpods", "matrixmetrics"):
        healthy.remove_crd(plural)
    assert await fixes(healthy, "taint-left-behind") == ["superpod release"]


async def test_a_link_to_a_node_outside_the_gang_does_not_touch_it(healthy):
    gang(healthy, ("a1", "a2"))
    healthy.fabric.set_link("a1", "a3", up=False)
    await asyncio.sleep(120)
    assert [f.code for f in await findings(healthy)] == ["mesh-broken", "node-quarantined"]


@pytest.mark.parametrize(
    ("nodes", "held", "faults", "touched"),
    [
        (["a1"], "Ascend910-2,Ascend910-3", {"broken": [3]}, True),
        (["a1"], "Ascend910-0,Ascend910-1", {"broken": [3]}, False),
        (["a1"], "", {"broken": [3]}, False),
        (["a1"], "Ascend910-2,Ascend910-3", {"cut_off": [3]}, False),
        (["a1", "a2"], "Ascend910-2,Ascend910-3", {"cut_off": [3]}, True),
    ],
)
async def test_an_npu_touches_only_the_gang_that_needs_it(healthy, nodes, held, faults, touched):
    gang(healthy, nodes, pod=npus(2))
    annotations = {"huawei.com/AscendReal": held}
    healthy.storage.patch("pods", "default/gang-0", {"metadata": {"annotations": annotations}})
    report_npus(healthy, "a1", **faults)
    assert [f.object for f in await findings(healthy)] == ["Node/a1", *[GANG] * touched]

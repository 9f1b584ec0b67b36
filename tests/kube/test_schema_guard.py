import asyncio

import msgspec
import pytest

from simulator.cluster.apiserver.crds import crd
from simulator.cluster.apiserver.server import ApiFault
from superpod.api.crd_schema import Definition, our_definition
from testing.rig import CRDS, until


def root(definition):
    return definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def spec(definition):
    return root(definition)["properties"]["spec"]


def group(definition):
    return spec(definition)["properties"]["groups"]["items"]["properties"]


def without_members(definition):
    del root(definition)["properties"]["status"]["properties"]["members"]


def with_open_spec(definition):
    spec(definition).clear()
    spec(definition).update({"type": "object", "x-kubernetes-preserve-unknown-fields": True})


@pytest.mark.parametrize(
    ("edit", "departures"),
    [
        (lambda d: None, []),
        (lambda d: group(d).update(later={"type": "string"}), []),
        (lambda d: root(d)["properties"].pop("metadata"), []),
        (lambda d: d["spec"]["versions"].insert(0, {"name": "v2"}), []),
        (without_members, ["it lacks status.members"]),
        (
            lambda d: group(d)["tier"].update(type="string"),
            ["spec.groups[].tier is not of type integer"],
        ),
        (lambda d: spec(d)["required"].append("rack"), ["it requires spec.rack"]),
        (lambda d: d["spec"].update(scope="Namespaced"), ["its scope is Namespaced"]),
        (lambda d: d["spec"]["names"].update(kind="Pod2"), ["its kind is Pod2"]),
        (lambda d: d["spec"]["versions"][0].update(served=False), ["it does not serve v1"]),
        (lambda d: d["spec"]["versions"][0].pop("subresources"), ["it has no status subresource"]),
    ],
)
def test_what_makes_a_crd_somebody_elses(edit, departures):
    definition = crd("superpods")
    edit(definition)
    found = msgspec.convert(definition, Definition)
    assert list(found.departures_from(our_definition("superpods"))) == departures


async def test_the_controller_writes_nothing_under_another_superpod_crd(rig, caplog):
    rig.storage.edit(CRDS, "superpods.matrix.openfuyao.cn", without_members)
    theirs = {"metadata": {"name": "theirs"}, "spec": {"superPodId": "9", "tier": 1, "groups": []}}
    rig.storage.create("superpods", theirs)
    rig.labelled("0", "n1")
    controller = rig.controller()
    assert await rig.writes_during(1000) == 0
    assert "it lacks status.members" in rig.processes[controller].daemon.why_not_ready()
    assert caplog.text.count("so nothing is written") == 1

    rig.install_crd("superpods")
    await rig.reaches({"0": "n1"})
    assert rig.ready(controller)


async def test_the_agent_stops_when_its_crd_is_replaced_and_resumes(rig):
    rig.domain(0, "n1")
    await until(lambda: rig.ready("agent/n1"))
    rig.storage.edit(CRDS, "matrixmetrics.matrix.openfuyao.cn", with_open_spec)
    assert await rig.writes_during(1000, "agent") == 0
    cause = rig.processes["agent/n1"].daemon.why_not_ready()
    assert "it lacks spec.node_network_topology_info" in cause
    rig.install_crd("matrixmetrics")
    assert await rig.writes_during(60, "agent") == 1
    assert rig.ready("agent/n1")


async def test_nothing_is_written_while_the_crd_cannot_be_read(rig):
    fault = rig.api.inject(ApiFault("status", plural=CRDS))
    rig.domain(0, "n1", label="0")
    rig.controller()
    assert await rig.writes_during(100, client="") == 0
    rig.api.clear(fault)
    await rig.shows(0, "ReportsCurrent", "True", "AllCurrent")


async def test_accounts_that_may_not_read_crds_go_on_working(rig):
    rig.api.inject(ApiFault("status", plural=CRDS, status=403))
    rig.domain(0, "n1")
    controller = rig.controller()
    await rig.reaches({"0": "n1"})
    await asyncio.sleep(100)
    assert rig.ready(controller)
    assert rig.ready("agent/n1")

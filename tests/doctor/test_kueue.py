"""What doctor says about Kueue, and when it says nothing."""

import pytest

from simulator.cluster.apiserver.server import ApiFault
from superpod.api.kueue import HOSTNAME_LABEL
from superpod.api.names import OUTPUT_LABEL, SUPERPOD_LABEL
from tests.doctor.cluster import findings, install_kueue

GOOD = [OUTPUT_LABEL, HOSTNAME_LABEL]
POOL = {"pool": "npu"}


def label(rig, nodes, labels):
    for node in nodes.split():
        rig.storage.patch("nodes", node, {"metadata": {"labels": labels}})


async def found(rig):
    return [(f.code, f.severity, f.object, f.message) for f in await findings(rig)]


@pytest.fixture
async def cluster(healthy):
    for node in healthy.all("nodes"):
        label(healthy, node, {HOSTNAME_LABEL: node})
    return healthy


@pytest.mark.parametrize("levels", [GOOD, [SUPERPOD_LABEL, HOSTNAME_LABEL], ["gpu-block"]])
async def test_a_sound_topology_and_one_of_other_hardware_give_nothing(cluster, levels):
    install_kueue(cluster, levels)
    assert await found(cluster) == []


async def test_an_older_kueue_is_read_too(cluster):
    install_kueue(cluster, [OUTPUT_LABEL], "v1beta1")
    assert [f[:3] for f in await found(cluster)] == [
        ("kueue-ignores-taints", "error", "Topology/t")
    ]


async def test_a_topology_without_a_flavor_does_no_harm_yet(cluster):
    install_kueue(cluster, [OUTPUT_LABEL], topologyName="another")
    assert [f[:2] for f in await found(cluster)] == [("kueue-ignores-taints", "warning")]


async def test_a_topology_of_racks_that_has_members_counts(cluster):
    install_kueue(cluster, ["rack"])
    label(cluster, "a1 a2 a3", {"rack": "1"})
    taints, nodes = await found(cluster)
    assert taints[0] == "kueue-ignores-taints"
    assert nodes[3] == "it leaves out 2 nodes without the label rack: b1, b2"


async def test_a_flavor_that_tolerates_every_taint(cluster):
    install_kueue(cluster, GOOD, tolerations=[{"operator": "Exists"}])
    assert [f[::2] for f in await found(cluster)] == [("kueue-ignores-taints", "ResourceFlavor/t")]


async def test_a_flavor_may_leave_out_whole_superpods_and_what_another_flavor_has(cluster):
    install_kueue(cluster, GOOD, nodeLabels=POOL)
    assert (await found(cluster))[0][3] == "its flavors (t) do not select a1, a2, a3, b1, b2"
    label(cluster, "a1 a2", POOL)
    assert (await found(cluster))[0][3] == "its flavors (t) do not select a3"
    label(cluster, "a3", {"pool": "cpu"})
    other = {"metadata": {"name": "cpu"}, "spec": {"nodeLabels": {"pool": "cpu"}}}
    cluster.storage.create("resourceflavors", other)
    assert await found(cluster) == []


@pytest.mark.parametrize("plural", ["topologies", "resourceflavors"])
@pytest.mark.parametrize(("status", "codes"), [(403, []), (500, ["check-skipped"])])
async def test_only_a_failure_to_read_is_reported(cluster, plural, status, codes):
    install_kueue(cluster, [OUTPUT_LABEL])
    cluster.api.inject(ApiFault("status", "cli", plural, ["list"], status=status))
    assert [f[0] for f in await found(cluster)] == codes

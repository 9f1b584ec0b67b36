"""What the export reads from a cluster whose controller runs."""

import asyncio

import pytest

from superpod.api.config import TierLabel
from superpod.export.result import ExportError
from superpod.export.slurm.files import SlurmOptions, export_slurm
from superpod.export.source import read_source
from superpod.kube.api import Api
from testing.exports import RACK
from testing.rig import CRDS


async def read(rig, highest_tier=None):
    return await read_source(Api(rig.api.connect("cli")), highest_tier)


async def test_a_superpod_whose_nodes_disagree_is_exported_with_a_warning(rig):
    rig.labelled("0", "a1 a2")
    rig.labelled("1", "b1 b2")
    for node, rack in {"a1": "r1", "a2": "r1", "b1": "r1", "b2": "r2"}.items():
        rig.storage.patch("nodes", node, {"metadata": {"labels": {RACK: rack}}})
    rig.controller(tier_labels=(TierLabel("rack", RACK),))
    await rig.shows("1", "TiersConsistent", "False", "LabelsDisagree")
    await asyncio.sleep(30)
    text, (warning,) = export_slurm(await read(rig), SlurmOptions("tree"))
    assert text.splitlines()[-1] == "SwitchName=all_superpods Switches=hn-t2-r1,superpod-1"
    assert warning.startswith("TiersConsistent is False for superpod-1: ")
    assert export_slurm(await read(rig, 1), SlurmOptions("tree")).warnings == []


async def test_a_node_in_no_superpod_is_named(rig):
    rig.labelled("0", "a1")
    rig.labelled(None, "cpu1")
    rig.controller()
    await rig.reaches({"0": "a1"})
    (warning,) = export_slurm(await read(rig), SlurmOptions("tree")).warnings
    assert warning.endswith("in no SuperPod: cpu1")


async def test_without_superpods_nothing_is_exported(rig):
    with pytest.raises(ExportError, match="no SuperPod with nodes"):
        await read(rig)
    rig.storage.delete(CRDS, "superpods.matrix.openfuyao.cn")
    with pytest.raises(ExportError, match="CRD is not installed"):
        await read(rig)

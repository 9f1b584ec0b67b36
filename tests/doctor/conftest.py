import asyncio

import pytest

from tests.doctor.cluster import SCHEDULER, findings


@pytest.fixture
async def healthy(rig):
    for plural in ("jobs", "podgroups"):
        rig.install_crd(plural)
    for label, nodes in {"0": "a1 a2 a3", "1": "b1 b2"}.items():
        rig.domain(int(label), nodes, label)
    for name in list(rig.all("nodes")):
        offer = {"allocatable": {"cpu": "8", "pods": "110"}}
        rig.storage.edit(
            "nodes", name, lambda n, offer=offer: n["status"].update(offer), status=True
        )
    meta = {"name": "volcano-scheduler-configmap", "namespace": "volcano-system"}
    rig.storage.create("configmaps", {"metadata": meta, "data": {"scheduler.conf": SCHEDULER}})
    rig.leader = rig.controller(leader_elect=True)
    await rig.shows("0", "FabricHealthy", "True", "Healthy")
    await asyncio.sleep(30)
    assert await findings(rig) == []
    return rig

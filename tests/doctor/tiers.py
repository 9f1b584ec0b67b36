"""Puts the cluster of the fixture `healthy` into racks and zones."""

import asyncio

from superpod.api.config import TierLabel
from tests.doctor.cluster import create, restart_controller

TIERS = TierLabel("rack", "example.com/rack"), TierLabel("zone", "example.com/zone")


def label(rig, nodes, **values):
    labels = {f"example.com/{name}": value for name, value in values.items()}
    for node in nodes.split():
        rig.storage.patch("nodes", node, {"metadata": {"labels": labels}})


async def make_tiers(rig):
    """Zone east has rack r1 with superpod-0 and 1, rack r2 with 2, and superpod-3 in no rack."""
    for superpod_id, nodes in {"2": "c1 c2 c3 c4", "3": "d1"}.items():
        rig.domain(int(superpod_id), nodes, superpod_id)
        for name in nodes.split():
            offer = {"allocatable": {"cpu": "8", "pods": "110"}}
            rig.storage.edit("nodes", name, lambda n, o=offer: n["status"].update(o), status=True)
    label(rig, "a1 a2 a3 b1 b2", rack="r1", zone="east")
    label(rig, "c1 c2 c3 c4", rack="r2", zone="east")
    label(rig, "d1", zone="east")
    restart_controller(rig, tier_labels=TIERS)
    await rig.shows("3", "TiersConsistent", "False", "LabelMissing")
    await asyncio.sleep(60)


def partitioned(rig, *parts, name="gang"):
    """Create a gang with a partition on each list of nodes. An empty name is a waiting pod."""
    size = len(parts[0])
    policy = {"name": "w", "subGroupSize": size, "matchLabelKeys": ["part"]}
    create(
        rig, "podgroups", name, spec={"minMember": size * len(parts), "subGroupPolicy": [policy]}
    )
    for part, nodes in enumerate(parts):
        for number, node in enumerate(nodes):
            meta = {"annotations": {"scheduling.k8s.io/group-name": name}}
            meta["labels"] = {"part": str(part)}
            create(rig, "pods", f"{name}-{part * size + number}", meta, spec={"nodeName": node})

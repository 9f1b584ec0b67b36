"""Decides when a new sandbox is ready for its user."""

from collections.abc import Mapping

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.objects import conditions_of, members_of, parents_of, subtree
from simulator.sandbox.controllers import Controllers
from simulator.sandbox.objects import Objects, key_of
from simulator.sandbox.waiting import until
from simulator.scenario.setup import Setup
from superpod.api.names import SUPERPOD_LABEL
from superpod.api.volcano import MODE_ANNOTATION

_NEEDS_REPAIR = {
    "metadata": {"name": "trial", "namespace": "default", "annotations": {MODE_ANNOTATION: "hard"}},
    "spec": {"minMember": 1},
}


def _is_linked(superpod: Json, hypernodes: Mapping[str, Json]) -> bool:
    """Tell whether the SuperPod's HyperNode exists, and is under all of its parents."""
    leaf = superpod["spec"].get("hyperNodeRef")
    return leaf in hypernodes and all(
        leaf in subtree(hypernodes, parent["name"]) for parent in parents_of(superpod)
    )


async def until_ready(objects: Objects, controllers: Controllers, setup: Setup) -> None:
    crds = setup.crds
    linking = setup.controller.hypernode_enabled and crds.hyper_node != "missing"
    tiers = setup.controller.tier_labels

    async def started() -> bool:
        return controllers.are_ready()

    async def formed() -> bool:
        nodes, superpods = await objects.list("nodes"), await objects.list("superpods")
        labelled = {key_of(n) for n in nodes if n["metadata"]["labels"].get(SUPERPOD_LABEL)}
        hypernodes = {key_of(h): h for h in await objects.list("hypernodes")} if linking else {}
        return (
            len(await objects.list("matrixmetrics")) == len(nodes)
            and labelled <= {node for superpod in superpods for node in members_of(superpod)}
            and (not linking or all(_is_linked(superpod, hypernodes) for superpod in superpods))
            and (not tiers or all("TiersConsistent" in conditions_of(s) for s in superpods))
        )

    await until(
        "pods had no service account", lambda: objects.get("serviceaccounts", "default/default")
    )
    await until(
        "admission did not answer", lambda: objects.create("podgroups", _NEEDS_REPAIR, dryRun="All")
    )
    # Without one of its own CRDs, the controller forms nothing.
    if "missing" not in (crds.matrix_metric, crds.super_pod):
        await until("the controllers were not ready", started)
        await until("the SuperPods did not form", formed)

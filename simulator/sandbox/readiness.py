"""Decides when a new sandbox is ready for its user."""

from simulator.cluster.objects import members_of
from simulator.sandbox.controllers import Controllers
from simulator.sandbox.objects import Objects, key_of
from simulator.sandbox.waiting import until
from simulator.scenario.setup import CrdSpec, Setup
from superpod.api.names import SUPERPOD_LABEL
from superpod.api.volcano import MODE_ANNOTATION

_NEEDS_REPAIR = {
    "metadata": {"name": "trial", "namespace": "default", "annotations": {MODE_ANNOTATION: "hard"}},
    "spec": {"minMember": 1},
}


async def until_ready(objects: Objects, controllers: Controllers, setup: Setup) -> None:
    async def started() -> bool:
        return controllers.are_ready()

    async def formed() -> bool:
        nodes, superpods = await objects.list("nodes"), await objects.list("superpods")
        labelled = {key_of(n) for n in nodes if n["metadata"]["labels"].get(SUPERPOD_LABEL)}
        linked = len(await objects.list("hypernodes")) == len(superpods)
        return (
            len(await objects.list("matrixmetrics")) == len(nodes)
            and labelled <= {node for superpod in superpods for node in members_of(superpod)}
            and (linked or not setup.controller.hypernode_enabled)
        )

    await until(
        "pods had no service account", lambda: objects.get("serviceaccounts", "default/default")
    )
    # Without one of its CRDs, the controller has nothing to wait for.
    if setup.crds in (CrdSpec(), CrdSpec(hyper_node="old")):
        await until("the controllers were not ready", started)
        await until("the SuperPods did not form", formed)
        await until(
            "admission did not answer",
            lambda: objects.create("podgroups", _NEEDS_REPAIR, dryRun="All"),
        )

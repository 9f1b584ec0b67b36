"""Installs the CRDs, the registration of admission, and the settings of Volcano's scheduler."""

from importlib import resources

import yaml

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.crds import crd
from simulator.cluster.training.devices import configmap
from simulator.sandbox.objects import Objects
from simulator.sandbox.waiting import until
from simulator.scenario.setup import Setup
from simulator.workloads.crds import volcano_crds
from superpod.api.names import SCHEDULER_CONFIG
from superpod.api.resources import DEFINITIONS
from superpod.runtime.settings import Address

WEBHOOK = "kube-matrix-controller"
_FILES = resources.files("simulator.sandbox")
_EXAMPLE_ADDRESS = "127.0.0.1:8443"


def scheduler_configuration(setup: Setup) -> str:
    grace = {"grace-over-time": str(setup.elastic.grace_over_time)}
    settings = {"configurations": [{"name": "init-params", "arguments": grace}]}
    return (_FILES / "volcano-scheduler.conf").read_text("utf-8") + yaml.safe_dump(settings)


def definitions() -> dict[str, Json]:
    """Give the CRD of each of our kinds and of Volcano's, by its plural."""
    ours = map(crd, ("elasticrecords", "matrixmetrics", "superpodconfigs", "superpods"))
    return {found["spec"]["names"]["plural"]: found for found in (*ours, *volcano_crds())}


async def install(objects: Objects, setup: Setup, webhook: Address) -> None:
    wanted, states = definitions(), setup.crds
    for plural, state in (
        ("matrixmetrics", states.matrix_metric),
        ("superpods", states.super_pod),
        ("hypernodes", states.hyper_node),
    ):
        if state == "old":
            wanted[plural] = crd(plural, tier_name=False)
        elif state == "missing":
            del wanted[plural]
    for definition in wanted.values():
        await objects.create(DEFINITIONS.plural, definition)

    namespace, name = SCHEDULER_CONFIG.split("/")
    await objects.create("namespaces", {"metadata": {"name": namespace}})
    data = {"volcano-scheduler.conf": scheduler_configuration(setup)}
    await objects.create("configmaps", configmap(namespace, name, data))

    # The daemons are administrators here, so they need none of the example's permissions.
    text = (_FILES / "admission.yaml").read_text("utf-8").replace(_EXAMPLE_ADDRESS, str(webhook))
    for obj in yaml.safe_load_all(text):
        if obj["kind"] in ("MutatingWebhookConfiguration", "Secret"):
            await objects.create(f"{obj['kind'].lower()}s", obj)

    async def established() -> bool:
        stored = await objects.list(DEFINITIONS.plural)
        conditions = (found["status"].get("conditions") or () for found in stored)
        return all(
            ("Established", "True") in {(c["type"], c["status"]) for c in of_one}
            for of_one in conditions
        )

    await until("the CRDs were not established", established)

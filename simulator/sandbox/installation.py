"""Installs the CRDs, the registration of admission, and the settings of Volcano's scheduler."""

from importlib import resources

import yaml

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.crds import crd
from simulator.cluster.training.devices import configmap
from simulator.sandbox.errors import SandboxError
from simulator.sandbox.objects import Objects, key_of
from simulator.sandbox.waiting import until
from simulator.scenario.setup import Setup
from simulator.scenario.target import NoEffectError
from simulator.workloads.crds import ascend_job_crd, volcano_crds
from superpod.api.names import SCHEDULER_CONFIG
from superpod.api.resources import DEFINITIONS
from superpod.runtime.settings import Address

WEBHOOK = "kube-matrix-controller"
_FILES = resources.files("simulator.sandbox")
_EXAMPLE_ADDRESS = "127.0.0.1:8443"
_REMOVAL_TIME = 30.0


def scheduler_configuration(setup: Setup) -> str:
    grace = {"grace-over-time": str(setup.elastic.grace_over_time)}
    settings = {"configurations": [{"name": "init-params", "arguments": grace}]}
    return (_FILES / "volcano-scheduler.conf").read_text("utf-8") + yaml.safe_dump(settings)


def definitions(*, real_volcano: bool = False) -> dict[str, Json]:
    """Give the CRD of each of our kinds, of Volcano's and of AscendJobs, by its plural."""
    ours = map(crd, ("elasticrecords", "matrixmetrics", "superpodconfigs", "superpods"))
    theirs = *volcano_crds(for_real_volcano=real_volcano), ascend_job_crd()
    return {found["spec"]["names"]["plural"]: found for found in (*ours, *theirs)}


async def install(objects: Objects, setup: Setup, webhook: Address, *, real_volcano: bool) -> None:
    wanted, states = definitions(real_volcano=real_volcano), setup.crds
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
        return all(map(_is_established, await objects.list(DEFINITIONS.plural)))

    await until("the CRDs were not established", established)


async def install_crd(objects: Objects, plural: str) -> None:
    """Install or upgrade it. One that is being removed has to go first."""
    definition = definitions()[plural]

    async def installed() -> bool:
        await objects.put(DEFINITIONS.plural, definition)
        stored = await objects.get(DEFINITIONS.plural, key_of(definition))
        return _is_established(stored) and "deletionTimestamp" not in stored["metadata"]

    try:
        await until("the old CRD did not go", installed, _REMOVAL_TIME)
    except SandboxError as error:
        raise NoEffectError(str(error)) from None


def _is_established(definition: Json) -> bool:
    conditions = definition["status"].get("conditions") or ()
    return ("Established", "True") in {(c["type"], c["status"]) for c in conditions}

"""Publishes the health of a server's NPUs, as MindCluster's device plugin and the kubelet do."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.nodes import NPU
from simulator.hardware.fabric import Server

ASCEND_PLUGIN = "volcano-npu_v7.3.0_linux-aarch64"


def chip_names(chips: Iterable[int]) -> str:
    return ",".join(f"Ascend910-{chip}" for chip in chips)


def sealed(key: str, inner: Json) -> str:
    """Encode the data as JSON, together with the check code that MindCluster adds."""
    code = hashlib.sha256(json.dumps(inner, separators=(",", ":")).encode()).hexdigest()
    return json.dumps({key: inner, "CheckCode": code}, separators=(",", ":"))


def configmap(namespace: str, name: str, data: dict[str, str]) -> Json:
    meta = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data}


def device_info(
    node: str,
    broken: Iterable[int] = (),
    cut_off: Collection[int] = (),
    levels: Mapping[int, str] | None = None,
) -> Json:
    lists = {f"{NPU}-NetworkUnhealthy": chip_names(cut_off), f"{NPU}-Unhealthy": chip_names(broken)}
    faults = [
        {
            "fault_type": "CardNetworkUnhealthy" if chip in cut_off else "CardUnhealthy",
            "npu_name": chip_names([chip]),
            "fault_handling": level,
        }
        for chip, level in (levels or {}).items()
    ]
    lists = ({f"{NPU}-Fault": json.dumps(faults)} if faults else {}) | lists
    text = sealed("DeviceInfo", {"DeviceList": lists, "UpdateTime": 1700000000})
    return configmap("kube-system", f"mindx-dl-deviceinfo-{node}", {"DeviceInfoCfg": text})


def grace_configmap(seconds: int, *, ascend_plugin: bool = False) -> Json:
    text = f'configurations: [{{name: init-params, arguments: {{grace-over-time: "{seconds}"}}}}]'
    text += f"\ntiers: [{{plugins: [{{name: {ASCEND_PLUGIN}}}]}}]" if ascend_plugin else ""
    return configmap(
        "volcano-system", "volcano-scheduler-configmap", {"volcano-scheduler.conf": text}
    )


def put(storage: Storage, obj: Json) -> None:
    key = "{namespace}/{name}".format(**obj["metadata"])
    write = storage.update if key in storage.objects("configmaps") else storage.create
    write("configmaps", obj, "device-plugin")


def device_info_of(server: Server) -> Json:
    broken, cut_off = (
        [chip for chip, npu in enumerate(server.npus) if npu.fault == fault]
        for fault in ("chip", "network")
    )
    levels = {chip: npu.level for chip, npu in enumerate(server.npus) if npu.fault and npu.level}
    return device_info(server.name, broken, cut_off, levels)


def allocatable_of(server: Server) -> dict[str, str]:
    return {NPU: str(sum(npu.fault != "chip" for npu in server.npus))}


def publish(storage: Storage, server: Server) -> None:
    put(storage, device_info_of(server))
    left = allocatable_of(server)
    storage.edit(
        "nodes", server.name, lambda n: n["status"]["allocatable"].update(left), status=True
    )

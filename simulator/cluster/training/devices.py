"""Publishes the health of a server's NPUs, as MindCluster's daemons and the kubelet do."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.nodes import NPU
from simulator.hardware.fabric import Server

ASCEND_PLUGIN = "volcano-npu_v7.3.0_linux-aarch64"
_ANNOTATION = "NodeHealthyStatus"
_NPU_LEVELS = {
    "SubHealthy": "SubHealthFault",
    "PreSeparate": "PreSeparateNPU",
    "Separate": "SeparateNPU",
}
_SWITCH_STATES = {
    None: ("", "Healthy"),
    "SubHealthy": ("SubHealthFault", "SubHealthy"),
    "PreSeparate": ("PreSeparate", "PreSeparate"),
    "Separate": ("Separate", "UnHealthy"),
}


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
    return _device_info(node, device_lists(broken, cut_off, (levels or {}).items()))


def _device_info(node: str, lists: Json, age: int = 0, **more: str) -> Json:
    text = sealed("DeviceInfo", {"DeviceList": lists, "UpdateTime": 1700000000 + age})
    return configmap("kube-system", f"mindx-dl-deviceinfo-{node}", {"DeviceInfoCfg": text} | more)


def device_lists(
    broken: Iterable[int] = (),
    cut_off: Collection[int] = (),
    levels: Iterable[tuple[int, str]] = (),
    reports: Iterable[tuple[int, str]] = (),
) -> Json:
    """The `levels` are those of the listed faults, and the `reports` are further ones of chips."""
    lists = {f"{NPU}-NetworkUnhealthy": chip_names(cut_off), f"{NPU}-Unhealthy": chip_names(broken)}
    faults = [
        {
            "fault_type": "CardNetworkUnhealthy" if chip in networks else "CardUnhealthy",
            "npu_name": chip_names([chip]),
            "fault_handling": level,
        }
        for pairs, networks in ((levels, cut_off), (reports, ()))
        for chip, level in pairs
    ]
    return ({f"{NPU}-Fault": json.dumps(faults)} if faults else {}) | lists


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


def lists_of(server: Server, *, for_clusterd: bool = False) -> Json:
    """Only ClusterD knows of a chip that another system has reported to it as `Separate`."""
    npus = list(enumerate(server.npus))
    reports = {chip: server.reports[chip] for chip, _ in npus if chip in server.reports}
    added = {chip for chip, level in reports.items() if level == "Separate"}
    return device_lists(
        sorted(_withheld(server) | (added if for_clusterd else set())),
        [chip for chip, npu in npus if npu.fault == "network"],
        [(chip, npu.level) for chip, npu in npus if npu.fault and npu.level],
        [(c, _NPU_LEVELS[level]) for c, level in reports.items() if for_clusterd or c not in added],
    )


def switch_of(server: Server) -> Json:
    level, status = _SWITCH_STATES[server.reports.get("switch")]
    return {"FaultLevel": level, "NodeStatus": status}


def noded(server: Server) -> Json | None:
    """Return what the node daemon reports, which is nothing for a healthy node."""
    if not (level := server.reports.get("node")):
        return None
    device = {"DeviceType": "PSU", "DeviceId": 0, "FaultLevel": f"{level}Fault"}
    return {"FaultDevList": [device], "NodeStatus": _SWITCH_STATES[level][1]}


def device_info_of(server: Server) -> Json:
    switch = {"SwitchInfoCfg": json.dumps(switch_of(server))} if server.report_count else {}
    return _device_info(server.name, lists_of(server), server.report_count, **switch)


def node_info_key(server: Server) -> str:
    return f"mindx-dl/mindx-dl-nodeinfo-{server.name}"


def node_info_of(server: Server) -> Json | None:
    info, (namespace, name) = noded(server), node_info_key(server).split("/")
    return info and configmap(namespace, name, {"NodeInfo": sealed("NodeInfo", info)})


def annotate(node: Json, server: Server) -> None:
    node["metadata"].get("annotations", {}).pop(_ANNOTATION, None)
    if "annotation" in server.reports:
        node["metadata"].setdefault("annotations", {})[_ANNOTATION] = "UnHealthy"


def _withheld(server: Server) -> set[int]:
    """Return the chips that the device plugin calls unhealthy."""
    chips, busy = range(len(server.npus)), server.busy_npus
    idle = (chip for chip in chips if busy is not None and chip not in busy)
    separated = {chip for chip in idle if server.reports.get(chip) == "PreSeparate"}
    return separated | {chip for chip in chips if server.npus[chip].fault == "chip"}


def allocatable_of(server: Server) -> dict[str, str]:
    return {NPU: str(len(server.npus) - len(_withheld(server)))}


def publish(storage: Storage, server: Server) -> None:
    put(storage, device_info_of(server))
    left = allocatable_of(server)
    storage.edit(
        "nodes", server.name, lambda n: n["status"]["allocatable"].update(left), status=True
    )
    if not server.report_count:
        return
    storage.edit("nodes", server.name, lambda node: annotate(node, server))
    if info := node_info_of(server):
        put(storage, info)
    elif node_info_key(server) in storage.objects("configmaps"):
        storage.delete("configmaps", node_info_key(server))

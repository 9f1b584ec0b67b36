"""What MindCluster's components write about nodes, NPUs and the scheduler, in every version.

The readers of one source raise `ValueError` for data that must not be believed.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from superpod.api.scheduler import decode_scheduler_config

T = TypeVar("T")

SCHEDULER_CONFIGMAPS = ("volcano-scheduler-configmap", "volcano-scheduler")
NPU_RESOURCES = (
    "huawei.com/Ascend910",
    "huawei.com/npu",
    "huawei.com/Ascend310",
    "huawei.com/Ascend310P",
)
DEFAULT_GRACE = 900
_DEFAULT_INTERVAL, _MISSED_HEARTBEATS = 5, 3
WHOLE_NODE = "node"
"""This name is used beside the ids of chips, for a fault of the node or of its switch."""
_FINAL_LEVELS = {"SeparateNPU", "ManuallySeparateNPU"}
_FATAL_LEVELS = {"RestartRequest", "RestartBusiness", "RestartNPU", *_FINAL_LEVELS}
# These leave a chip to the job that has it.
_DEFERRED_LEVELS = {"PreSeparateNPU", "FreeRestartNPU"}
_NODE_STATUS = {
    "NotHandleFault": "Healthy",
    "PreSeparateFault": "PreSeparate",
    "SeparateFault": "UnHealthy",
}
_GO_ESCAPES = {ord(c): f"\\u{ord(c):04x}" for c in "<>&\u2028\u2029"}


@dataclass(frozen=True)
class Heartbeat:
    time: str
    """The time that the node wrote. Only a change counts, since the node's clock is not ours."""
    timeout: int
    """The seconds without a change after which the node is faulty."""

    @classmethod
    def of(cls, time: object, interval: object) -> "Heartbeat":
        seconds = _within(interval, 1, 300) or _DEFAULT_INTERVAL
        return cls(str(time), _MISSED_HEARTBEATS * seconds)


@dataclass(frozen=True)
class Reading:
    """Holds what one source says about one node. Chips are named by their physical ids."""

    fault: str = ""
    """Why no pod can run on the node, or the empty string."""
    barred: bool = False
    """Whether the node takes no more pods, although those that it has may stay."""
    broken: frozenset[str] = frozenset()
    cut_off: frozenset[str] = frozenset()
    """The chips that have no network, which only a Job on several nodes needs."""
    withheld: frozenset[str] = frozenset()
    """The chips that keep their pods, but take no new ones."""
    heartbeat: Heartbeat | None = None
    recoverable: frozenset[str] = frozenset()
    """The faulty chips, or `WHOLE_NODE`, whose level says that a restart or reset may mend them."""


class Health(NamedTuple):
    """Holds what the node daemon and the device plugin say about one node."""

    node: Reading = Reading()
    device: Reading = Reading()
    unknown: str = ""
    """Why some of the data cannot be believed, or the empty string."""

    @property
    def fault(self) -> str:
        return self.node.fault or self.device.fault


class _Device(msgspec.Struct, rename="pascal"):
    device_type: str = "a device"
    fault_level: str = ""


class _NodeInfo(msgspec.Struct, rename="pascal"):
    fault_dev_list: list[_Device] | None = None
    heartbeat_time: int | None = None
    heartbeat_interval: int | None = None
    node_status: str = ""


class _Switch(msgspec.Struct, rename="pascal"):
    node_status: str = ""
    fault_level: str = ""


class _DeviceInfo(msgspec.Struct, rename="pascal"):
    device_list: dict[str, str] | None


class _ChipFault(msgspec.Struct):
    fault_type: str = ""
    npu_name: str = ""
    fault_handling: str = ""
    fault_level: str = ""
    large_model_fault_level: str = ""

    @property
    def level(self) -> str:
        return self.fault_handling or self.fault_level or self.large_model_fault_level


def chips(text: str) -> frozenset[str]:
    """Return the ids in a list such as `Ascend910-3,Ascend910-0`.

    A virtual chip gives the id of the chip that it is part of.
    """
    if not text:
        return frozenset()
    return frozenset(name.strip().rpartition("-")[2] for name in text.split(",")) - {""}


def read_health(
    node_info: Mapping[str, str], device_info: Mapping[str, str], resources: Iterable[str]
) -> Health:
    """Read a node's two ConfigMaps. Bad data in one of them does not hide what the other says."""
    readings, problems = [], []
    for read in (
        partial(read_node_info, node_info),
        partial(read_device_info, device_info, resources),
    ):
        try:
            readings.append(read())
        except ValueError as error:
            readings.append(Reading())
            problems.append(str(error))
    return Health(readings[0], readings[1], "; ".join(problems))


def read_node_info(data: Mapping[str, str]) -> Reading:
    if not data.get("NodeInfo", "").strip():
        return Reading()
    info = _verified(data["NodeInfo"], "NodeInfo", _NodeInfo)
    if info.node_status not in ("", "SubHealthy", *_NODE_STATUS.values()):
        raise ValueError(f"NodeStatus {info.node_status[:40]!r} is not one that we know")
    devices = info.fault_dev_list or []
    states = {info.node_status, *(_NODE_STATUS.get(d.fault_level) for d in devices)}
    culprits = sorted({d.device_type[:40] for d in devices if d.fault_level == "SeparateFault"})
    fault = "NodeD reports it unhealthy" + (f" ({', '.join(culprits[:5])})" if culprits else "")
    beats = info.heartbeat_time is not None
    return Reading(
        fault if "UnHealthy" in states else "",
        barred="PreSeparate" in states,
        heartbeat=Heartbeat.of(info.heartbeat_time, info.heartbeat_interval) if beats else None,
    )


def read_device_info(data: Mapping[str, str], resources: Iterable[str]) -> Reading:
    lists: dict[str, str] = {}
    if data.get("DeviceInfoCfg", "").strip():
        lists = _verified(data["DeviceInfoCfg"], "DeviceInfo", _DeviceInfo).device_list or {}
    fault, broken = "", chips(data.get("ManuallySeparateNPU", ""))
    final = broken
    cut_off = withheld = graded = mild = frozenset[str]()
    for resource in resources:
        broken |= chips(lists.get(f"{resource}-Unhealthy", ""))
        cut_off |= chips(lists.get(f"{resource}-NetworkUnhealthy", ""))
        withheld |= (resetting := chips(lists.get(f"{resource}-Recovering", "")))
        graded |= resetting
        key = f"{resource}-Fault"
        for item in _decoded(lists.get(key, "").strip() or "[]", key, list[_ChipFault]) or ():
            fatal, chip = item.level in _FATAL_LEVELS, chips(item.npu_name)
            if item.fault_type == "CardNetworkUnhealthy":
                cut_off |= chip if fatal else frozenset()
            elif fatal and item.fault_type == "NodeUnhealthy":
                fault, chip = "the device plugin reports it unhealthy", frozenset({WHOLE_NODE})
            elif fatal:
                broken |= chip
            elif item.level in _DEFERRED_LEVELS:
                withheld |= chip
            final |= chip if item.level in _FINAL_LEVELS else frozenset()
            graded |= chip if fatal or item.level == "FreeRestartNPU" else frozenset()
            mild |= chip if item.level else frozenset()
    graded |= mild & (broken | cut_off)
    switch = _decoded(data.get("SwitchInfoCfg", "").strip() or "{}", "SwitchInfoCfg", _Switch)
    if switch and switch.node_status == "UnHealthy":
        fault = "its UB switch is unhealthy"
        graded |= {WHOLE_NODE}
        final |= frozenset() if switch.fault_level == "RestartRequest" else {WHOLE_NODE}
    return Reading(fault, False, broken, cut_off, withheld, recoverable=graded - final)


def read_grace(data: Mapping[str, str]) -> int | None:
    """Return `grace-over-time` from the scheduler's ConfigMap, if it is there and in range."""
    try:
        configurations = decode_scheduler_config(data).configurations or ()
    except ValueError:
        return None
    arguments = (c.arguments or {} for c in configurations if c.name == "init-params")
    return next(filter(None, (_within(a.get("grace-over-time"), 2, 3600) for a in arguments)), None)


def _within(value: object, least: int, most: int) -> int | None:
    text = str(value).strip()
    return int(text) if re.fullmatch("[0-9]{1,9}", text) and least <= int(text) <= most else None


def _decoded(text: str | msgspec.Raw, what: str, kind: type[T]) -> T | None:
    text = text.removeprefix("\ufeff") if isinstance(text, str) else text
    try:
        found: T | None = msgspec.json.decode(text, type=kind | None)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} cannot be read: {error}") from None
    return found


def _verified(text: str, key: str, kind: type[T]) -> T:
    outer = _decoded(text, key, dict[str, msgspec.Raw]) or {}
    if key not in outer or (inner := _decoded(outer[key], key, kind)) is None:
        raise ValueError(f"there is no object {key}")
    code = _decoded(outer["CheckCode"], "CheckCode", str) if "CheckCode" in outer else None
    if not code:
        raise ValueError(f"{key} has no check code")
    raw = bytes(outer[key])
    if code.lower() != _sha256(raw) and code.lower() != _sha256(_as_go_writes(raw, key)):
        raise ValueError(f"the check code of {key} is wrong")
    return inner


def _as_go_writes(raw: bytes, what: str) -> bytes:
    """Encode the JSON as Go does, in case a tool has laid out the text differently."""
    value: Any = _decoded(msgspec.Raw(raw), what, dict)
    if isinstance(value.get("DeviceList"), dict):
        value["DeviceList"] = dict(sorted(value["DeviceList"].items()))
    return (
        json.dumps(value, ensure_ascii=False, separators=(",", ":")).translate(_GO_ESCAPES).encode()
    )


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

"""What MindCluster's components write about nodes, NPUs and the scheduler, in every version.

The readers of one source raise `ValueError` for data that must not be believed.
"""

import functools
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar, cast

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
SUB_HEALTH_LABEL, HOT_SWITCH = "subHealthyStrategy", "hotSwitch"
SUB_HEALTHY = "is sub-healthy"
"""The description of such a fault ends in these words."""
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
    sub_healthy: frozenset[str] = frozenset()
    """The chips, or `WHOLE_NODE` for the switch, that work but not as well as they should."""
    pre_separated: frozenset[str] = frozenset()
    """Those of `withheld` that no reset will mend. Each is listed as unhealthy once it is idle."""

    def with_switch(self, switch: "Reading") -> Self:
        """Add the switch's reading to that of the chips."""
        whole = {WHOLE_NODE}
        final = any(part.fault and not part.recoverable & whole for part in (self, switch))
        return replace(
            self,
            fault=switch.fault or self.fault,
            barred=switch.barred,
            recoverable=(self.recoverable | switch.recoverable) - (whole if final else set()),
            sub_healthy=self.sub_healthy | switch.sub_healthy,
        )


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


def read_node_info(data: Mapping[str, str]) -> Reading:
    if not data.get("NodeInfo", "").strip():
        return Reading()
    return _node_reading(_verified(data["NodeInfo"], "NodeInfo", _NodeInfo))


def read_node_entry(text: bytes, what: str) -> Reading:
    """Read ClusterD's form of `NodeInfo`."""
    return _node_reading(decoded(text, what, _NodeInfo) or _NodeInfo())


def _node_reading(info: _NodeInfo) -> Reading:
    """ClusterD calls a pre-separated node Healthy or UnHealthy, so the levels count too."""
    if info.node_status not in ("", "SubHealthy", *_NODE_STATUS.values()):
        raise ValueError(f"NodeStatus {info.node_status[:40]!r} is not one that we know")
    devices = info.fault_dev_list or []
    states = {info.node_status, *(_NODE_STATUS.get(d.fault_level) for d in devices)}
    culprits = sorted({d.device_type[:40] for d in devices if d.fault_level == "SeparateFault"})
    fault = "NodeD reports it unhealthy" + (f" ({', '.join(culprits[:5])})" if culprits else "")
    if "PreSeparate" in states and not culprits:
        fault = "it is pre-separated"
    beats = info.heartbeat_time is not None
    return Reading(
        fault if "UnHealthy" in states else "",
        barred="PreSeparate" in states,
        heartbeat=Heartbeat.of(info.heartbeat_time, info.heartbeat_interval) if beats else None,
    )


def read_device_info(data: Mapping[str, str], resources: Iterable[str]) -> Reading:
    """Read what the device plugin says about chips. `read_switch` reads the rest."""
    lists: dict[str, str] = {}
    if data.get("DeviceInfoCfg", "").strip():
        lists = _verified(data["DeviceInfoCfg"], "DeviceInfo", _DeviceInfo).device_list or {}
    return _device_reading(lists, resources, chips(data.get("ManuallySeparateNPU", "")))


def read_device_entry(text: bytes, what: str, resources: Iterable[str]) -> Reading:
    """Read ClusterD's form of `DeviceInfo`."""
    if (info := decoded(text, what, _DeviceInfo)) is None:
        raise ValueError(f"{what} is null")
    return _device_reading(info.device_list or {}, resources, frozenset())


def _device_reading(
    lists: Mapping[str, str], resources: Iterable[str], by_hand: frozenset[str]
) -> Reading:
    fault, broken, final = "", by_hand, by_hand
    cut_off = withheld = graded = mild = sub_healthy = frozenset[str]()
    for resource in resources:
        broken |= chips(lists.get(f"{resource}-Unhealthy", ""))
        cut_off |= chips(lists.get(f"{resource}-NetworkUnhealthy", ""))
        withheld |= (resetting := chips(lists.get(f"{resource}-Recovering", "")))
        graded |= resetting
        key = f"{resource}-Fault"
        for item in decoded(lists.get(key, "").strip() or "[]", key, list[_ChipFault]) or ():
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
            sub_healthy |= chip if item.level == "SubHealthFault" else frozenset()
    recoverable = (graded | mild & (broken | cut_off)) - final
    return Reading(
        fault,
        broken=broken,
        cut_off=cut_off,
        withheld=withheld,
        recoverable=recoverable,
        sub_healthy=sub_healthy,
        pre_separated=withheld - graded,
    )


def read_switch(text: str | bytes, what: str) -> Reading:
    """Read either source's word on the UB switch. For pre-separation only the level is sure."""
    switch = decoded(text.strip() or "{}", what, _Switch) or _Switch()
    status, level, whole = switch.node_status, switch.fault_level, frozenset({WHOLE_NODE})
    barred = "PreSeparate" in (status, level)
    if status == "UnHealthy":
        return Reading(
            f"its UB switch is {'pre-separated' if barred else 'unhealthy'}",
            barred,
            recoverable=whole if level == "RestartRequest" else frozenset(),
        )
    return Reading(barred=barred, sub_healthy=whole if status == "SubHealthy" else frozenset())


def minds_sub_health(labels: Mapping[str, str]) -> bool:
    """Tell whether a gang keeps off sub-healthy hardware. Any unknown value means `ignore`."""
    return labels.get(SUB_HEALTH_LABEL) in ("graceExit", "forceExit", HOT_SWITCH)


def has_ascend_plugin(data: Mapping[str, str]) -> bool:
    """Tell whether the scheduler's ConfigMap lists the plugin, whose name ends in its version."""
    try:
        return any(p.name.startswith("volcano-npu") for p in decode_scheduler_config(data).plugins)
    except ValueError:
        return False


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


def decoded(text: str | bytes | msgspec.Raw, what: str, kind: type[T]) -> T | None:
    text = text.removeprefix("\ufeff") if isinstance(text, str) else text
    try:
        found: T | None = _decoder(cast(Any, kind)).decode(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} cannot be read: {error}") from None
    return found


@functools.cache
def _decoder(kind: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind | None)


def _verified(text: str, key: str, kind: type[T]) -> T:
    outer = decoded(text, key, dict[str, msgspec.Raw]) or {}
    if key not in outer or (inner := decoded(outer[key], key, kind)) is None:
        raise ValueError(f"there is no object {key}")
    code = decoded(outer["CheckCode"], "CheckCode", str) if "CheckCode" in outer else None
    if not code:
        raise ValueError(f"{key} has no check code")
    raw = bytes(outer[key])
    if code.lower() != _sha256(raw) and code.lower() != _sha256(_as_go_writes(raw, key)):
        raise ValueError(f"the check code of {key} is wrong")
    return inner


def _as_go_writes(raw: bytes, what: str) -> bytes:
    """Encode the JSON as Go does, in case a tool has laid out the text differently."""
    value: Any = decoded(msgspec.Raw(raw), what, dict)
    if isinstance(value.get("DeviceList"), dict):
        value["DeviceList"] = dict(sorted(value["DeviceList"].items()))
    return (
        json.dumps(value, ensure_ascii=False, separators=(",", ":")).translate(_GO_ESCAPES).encode()
    )


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

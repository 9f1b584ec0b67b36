"""This module gives each NPU of a gang's pods a rank, in the order that the job uses."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import msgspec

from superpod.api.ascend import REPLICA_TYPE_LABEL
from superpod.api.pod import Pod
from superpod.output.wording import listing
from superpod.rankgraph.model.addresses import canonical_address, join_addresses, split_addresses
from superpod.rankgraph.model.values import MOST_RANKS, Rank, RankGraphError
from superpod.scheduling.requests import requests_of

_RANK_INDEX = "hccl/rankIndex"
_TASK = "volcano.sh/task-spec"
_ALLOCATED = "huawei.com/AscendReal"
_VIRTUAL_CHIP = "127.0.0.1"
_CONFIGURATIONS = [
    f"ascend.kubectl.kubernetes.io/ascend-{chip}-configuration" for chip in ("910", "310P", "npu")
]
_A5_CONFIGURATION = _CONFIGURATIONS[-1]


class LevelAddress(msgspec.Struct):
    addr_type: str = ""
    addr: str = ""
    ports: list[str] | None = None
    plane_id: str = ""


class Level(msgspec.Struct):
    """Places an A5 NPU in one network, in the form of an item of a table 2.0's `level_list`."""

    net_layer: int = 0
    net_instance_id: str = ""
    net_type: str = ""
    net_attr: str = ""
    rank_addr_list: list[LevelAddress] | None = None


Levels = dict[int, dict[str, Level]]
"""These are an NPU's networks, by their level and then by their kind, such as `UB` or `ROCE`."""


class _Networks(msgspec.Struct):
    level: int = 0
    info: dict[str, Level] | None = None


class _Device(msgspec.Struct):
    device_id: int
    device_ip: str | None = None
    super_device_id: str | int | None = None
    levels: list[_Networks] | None = msgspec.field(default=None, name="levelList")


class _Configuration(msgspec.Struct):
    """Ascend's device plugin puts this annotation on a pod for the writer of its rank table."""

    devices: list[_Device]


def ranks_of(
    pods: Sequence[Pod], tasks: Sequence[str], npu_resources: Collection[str]
) -> tuple[list[Rank], list[str]]:
    """Return the ranks, and notes for the user. `tasks` names the Job's tasks in their order."""
    unreadable: list[str] = []
    ranks: list[Rank] = []
    without, notes = [], []
    for pod in _ordered(pods, tasks):
        devices = _devices(pod, npu_resources, unreadable)
        place = {"server_id": pod.spec.node_name, "pod": pod.metadata.name}
        ranks += [msgspec.structs.replace(device, **place) for device in devices]
        if not devices:
            without.append(msgspec.structs.replace(Rank(), **place))
        if len(ranks) > MOST_RANKS:
            raise RankGraphError(f"the pods have more than the limit of {MOST_RANKS} NPUs")
    if unreadable:
        notes.append(f"Ignored, since they cannot be read: {listing(unreadable)}.")
    if not ranks:
        return without, [*notes, "No pod has NPUs, so each pod is one rank."]
    if without:
        notes.append(f"Without NPUs, so no ranks: {listing([r.pod or '' for r in without])}.")
    return _without_filler_ids(ranks), notes


def _without_filler_ids(ranks: list[Rank]) -> list[Rank]:
    """Drop each `super_device_id` 0 that the device plugin wrote because the driver gave none.

    A real 0 is the only one of its node, and the other NPUs of its gang have ids too.
    """
    zeros = Counter(rank.server_id for rank in ranks if rank.super_device_id == 0)
    only_zeros = zeros.total() > 1 and not any(rank.super_device_id for rank in ranks)
    return [
        msgspec.structs.replace(rank, super_device_id=None)
        if rank.super_device_id == 0 and (only_zeros or zeros[rank.server_id] > 1)
        else rank
        for rank in ranks
    ]


def parse_number(text: object) -> int | None:
    return int(str(text)) if re.fullmatch(r"[0-9]{1,10}", str(text)) else None


def rank_index(pod: Pod) -> int | None:
    return parse_number(pod.metadata.annotations.get(_RANK_INDEX))


def task_of(pod: Pod) -> str | None:
    labels = pod.metadata.labels
    return (
        pod.metadata.annotations.get(_TASK) or labels.get(_TASK) or labels.get(REPLICA_TYPE_LABEL)
    )


def levels_of(pod: Pod) -> dict[int | None, Levels] | None:
    """Return the levels of each of a pod's NPUs by its id, or None if they are not A5 NPUs."""
    found: dict[int | None, Levels] = {
        device.device_id: {networks.level: networks.info or {} for networks in device.levels or ()}
        for device in _configured(pod, [])
    }
    return found if any(found.values()) or pod.metadata.annotations.get(_A5_CONFIGURATION) else None


def has_npus(pod: Pod, npu_resources: Collection[str]) -> bool:
    return bool(_devices(pod, npu_resources, []))


def _ordered(pods: Sequence[Pod], tasks: Sequence[str]) -> list[Pod]:
    def key(pod: Pod) -> tuple[bool, int, int, list[str]]:
        meta = pod.metadata
        index, task = rank_index(pod), task_of(pod)
        # Padding the numbers puts worker-2 before worker-10.
        name = [p.zfill(253) if p.isdecimal() else p for p in re.split("([0-9]+)", meta.name)]
        return index is None, index or 0, tasks.index(task) if task in tasks else len(tasks), name

    return sorted(pods, key=key)


def _devices(pod: Pod, npu_resources: Collection[str], unreadable: list[str]) -> list[Rank]:
    """Return a pod's NPUs from its best source: ids with addresses, ids alone, or a count.

    Annotations that cannot be parsed are added to `unreadable`.
    """
    if devices := _configured(pod, unreadable):
        return list(map(_rank, devices))
    if names := pod.metadata.annotations.get(_ALLOCATED, "").strip():
        # A virtual chip, such as Ascend910-2c-100-0, also ends in the physical id.
        ids = [
            parse_number(name.strip().rpartition("-")[2]) for name in names.strip(",").split(",")
        ]
        if None not in ids:
            return [Rank(device_id=n) for n in sorted({n for n in ids if n is not None})]
        unreadable.append(f"{_ALLOCATED} of {pod.metadata.name}")
    requests = requests_of(pod.spec)
    return [Rank()] * min(
        sum(requests[name] for name in set(npu_resources)) // 1000, MOST_RANKS + 1
    )


def _configured(pod: Pod, unreadable: list[str]) -> list[_Device]:
    """Return the NPUs in the device plugin's annotation, in the order of their ids."""
    annotations = pod.metadata.annotations
    for key in filter(annotations.get, _CONFIGURATIONS):
        try:
            listed = msgspec.json.decode(annotations[key], type=_Configuration, strict=False)
        except (ValueError, RecursionError):
            unreadable.append(f"{key} of {pod.metadata.name}")
            continue
        if devices := {device.device_id: device for device in listed.devices}:
            return [devices[device_id] for device_id in sorted(devices)]
    return []


def _rank(device: _Device) -> Rank:
    """Make a rank without the device plugin's filler values.

    A failed look-up leaves the address -1, and a negative `super_device_id` means none.
    """
    given = map(str.strip, split_addresses(device.device_ip or ""))
    addresses = (
        canonical_address(text, "IPV4") or canonical_address(text, "IPV6") for text in given
    )
    return Rank(
        device_id=device.device_id,
        device_ip=join_addresses(a for a in addresses if a != _VIRTUAL_CHIP),
        super_device_id=parse_number(device.super_device_id),
    )

"""Label keys, and how a SuperPod id becomes object names."""

import functools
import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

SUPERPOD_LABEL = "unifiedbus.com/superpod"
OUTPUT_LABEL = "matrix.openfuyao.cn/superpod"
MINDCLUSTER_ANNOTATION = "superPodID"
MINDCLUSTER_LABEL = "huawei.com/topotree.superpodid"
ACCEPT_CABLING_ANNOTATION = "matrix.openfuyao.cn/accept-cabling"
QUARANTINE_ANNOTATION = "matrix.openfuyao.cn/quarantine"
RESIZE_ANNOTATION = "matrix.openfuyao.cn/elastic-resize"
"""Elastic training puts this on the Job that takes the place of another."""
FAULT_TAINT = "matrix.openfuyao.cn/fabric-fault"
FAULT_CONDITION = "UBFabricFault"
CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane"
MASTER_ROLE = "node-role.kubernetes.io/master"
NODE_HASH_ANNOTATION = "superpod.matrix.huawei.com/node-hash"
REPORTED_ANNOTATION = "matrix.openfuyao.cn/reported-members"
REPORTED_MASK_ANNOTATION = "matrix.openfuyao.cn/reported-members-mask"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGER = "matrixcontroller"
CONTROLLER_LEASE = "superpod-controller"
SCHEDULER_CONFIG = "volcano-system/volcano-scheduler-configmap"
"""Volcano's chart keeps the configuration of its scheduler in this ConfigMap."""

SUPERPOD_PREFIX = "superpod-"
HYPERNODE_PREFIX = "hn-t1-"
DERIVED_ID_PREFIX = "ub-"
SUPERPOD_TIER_NAME = "superpod"

LABEL_VALUE_PATTERN = r"^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?\Z"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*")

_GROUP_NAME = re.compile(r"hn-t[2-9]-")
# Before version 1.14, Volcano's admission refuses a member with a longer name.
_LONGEST_MEMBER = 63


def is_label_key(key: str) -> bool:
    prefix, slash, rest = key.rpartition("/")
    return bool(rest and re.match(LABEL_VALUE_PATTERN, rest)) and (
        not slash or is_object_name(prefix)
    )


def is_object_name(name: str) -> bool:
    """Whether Kubernetes accepts the name for a Node or a custom resource."""
    return len(name) <= 253 and _OBJECT_NAME.fullmatch(name) is not None


def is_namespace(name: str) -> bool:
    return len(name) <= 63 and re.fullmatch(_DNS_LABEL, name) is not None


def short_host(name: str) -> str:
    """Return the host name without its domain, in lower case."""
    short = name.lower().partition(".")[0]
    # An index keeps the result, and an equal copy would only take memory.
    return name if short == name else short


def same_host(one: str, other: str) -> bool:
    """Tell whether two names can be one machine's. The kubelet may change case and domain."""
    one, other = one.lower(), other.lower()
    return bool(one) and (one in (other, short_host(other)) or other == short_host(one))


def digest(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def node_hash(names: Iterable[str]) -> str:
    return digest(",".join(sorted(names)), 8)


def _escaped(text: str) -> str:
    """Return what stands for a label's value in a name. No such value starts with a hyphen."""
    slug = re.sub("[^a-z0-9]+", "-", text.lower())[:32].strip("-")
    return f"-{slug}-{digest(text, 16)}"


def group_name(tier: int, value: str, suffix: str = "") -> str:
    """Name the HyperNode of a group of SuperPods. The suffix tells apart those with one value."""
    ending = f"--{suffix}" if suffix else ""
    name = f"hn-t{tier}-{value}{ending}"
    if is_object_name(name) and len(name) <= _LONGEST_MEMBER:
        return name
    return f"hn-t{tier}-{_escaped(value + ending)}"


class Pair(NamedTuple):
    """The names of one id's SuperPod and HyperNode: the controller's unit of work.

    An object whose name follows neither pattern forms a pair with the empty name.
    """

    superpod: str
    hypernode: str

    @classmethod
    @functools.lru_cache(maxsize=2048)
    def of_id(cls, superpod_id: str) -> Self:
        if is_object_name(superpod_id):
            return cls._of_suffix(superpod_id)
        return cls._of_suffix(_escaped(superpod_id))

    @classmethod
    def of_superpod(cls, name: str) -> Self:
        if name.startswith(SUPERPOD_PREFIX):
            return cls._of_suffix(name.removeprefix(SUPERPOD_PREFIX))
        return cls(name, "")

    @classmethod
    def of_hypernode(cls, name: str) -> Self:
        if name.startswith(HYPERNODE_PREFIX):
            return cls._of_suffix(name.removeprefix(HYPERNODE_PREFIX))
        return cls("", name)

    @classmethod
    def _of_suffix(cls, suffix: str) -> Self:
        return cls(SUPERPOD_PREFIX + suffix, HYPERNODE_PREFIX + suffix)

    @property
    def is_group(self) -> bool:
        """Whether this is the name of a HyperNode above tier 1, which has no SuperPod."""
        return _GROUP_NAME.match(self.hypernode) is not None

    @property
    def plain_id(self) -> str | None:
        """The SuperPod's id, if the names contain it unchanged."""
        suffix = self.superpod.removeprefix(SUPERPOD_PREFIX)
        return suffix if self.hypernode and is_object_name(suffix) else None

"""Provides a client for the read-only calls of UBS Engine. The names in `__all__` are public."""

from superpod.ubse.client import UbseClient
from superpod.ubse.errors import (
    UbseError,
    UbseProtocolError,
    UbseStatusError,
    UbseTimeoutError,
    UbseUnreachableError,
)
from superpod.ubse.records import (
    Cable,
    CableEnd,
    ClusterNode,
    FdBorrow,
    Link,
    NodeCode,
    NodeInfo,
    NodeRef,
    NodeState,
    NumaBorrow,
    NumaStat,
    Shm,
    ShmImport,
    UrmaDevice,
)

__all__ = [
    "Cable",
    "CableEnd",
    "ClusterNode",
    "FdBorrow",
    "Link",
    "NodeCode",
    "NodeInfo",
    "NodeRef",
    "NodeState",
    "NumaBorrow",
    "NumaStat",
    "Shm",
    "ShmImport",
    "UbseClient",
    "UbseError",
    "UbseProtocolError",
    "UbseStatusError",
    "UbseTimeoutError",
    "UbseUnreachableError",
    "UrmaDevice",
]

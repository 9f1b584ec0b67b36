"""This package tells which ranks of a job are linked, at which layer and through which endpoints.

It follows the model of Huawei's communication library HCCL. The names below are public.
"""

from superpod.rankgraph.formats.findings import Finding
from superpod.rankgraph.formats.loader import load, validate
from superpod.rankgraph.model.builder import Builder
from superpod.rankgraph.model.graph import RankGraph, RankView
from superpod.rankgraph.model.values import (
    AddressType,
    Endpoint,
    Instance,
    Interface,
    Link,
    Location,
    Protocol,
    Rank,
    RankGraphError,
    TopoType,
)
from superpod.rankgraph.render.exporting import export
from superpod.rankgraph.ring.crossings import crossing_pairs
from superpod.rankgraph.ring.order import Ring, suggest_ring

__all__ = [
    "AddressType",
    "Builder",
    "Endpoint",
    "Finding",
    "Instance",
    "Interface",
    "Link",
    "Location",
    "Protocol",
    "Rank",
    "RankGraph",
    "RankGraphError",
    "RankView",
    "Ring",
    "TopoType",
    "crossing_pairs",
    "export",
    "load",
    "suggest_ring",
    "validate",
]

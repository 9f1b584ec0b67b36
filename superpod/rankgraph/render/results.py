"""This module defines the results of `superpod rankgraph show`, as `-o json` prints them."""

import itertools
from typing import Literal

import msgspec

from superpod.rankgraph.model.graph import GraphWithNotes, RankGraph
from superpod.rankgraph.model.server_builder import network_layer
from superpod.rankgraph.model.values import Endpoint, Instance, Rank, TopoType
from superpod.rankgraph.ring.crossings import crossing_count, crossing_pairs, superpods
from superpod.rankgraph.ring.order import Ring, suggest_ring

LISTED_PAIRS = 10_000


class _Result(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class TopoInstance(_Result, frozen=True):
    id: int
    type: TopoType
    ranks: list[int]
    endpoints: list[Endpoint]


class RankLayer(_Result, frozen=True):
    layer: int
    type: TopoType
    ranks: list[int]
    instance_sizes: list[int]
    topo_instances: list[TopoInstance] | None = None


class RankLayers(_Result, frozen=True):
    """Answers `show --rank N` with the layers as that rank sees them."""

    rank: int
    layers: list[RankLayer]


class LayerInstances(_Result, frozen=True):
    layer: int
    instances: list[Instance]


class Crossings(_Result, frozen=True):
    """Counts the pairs of ranks that lie in different SuperPods, or in different servers."""

    count: int
    unit: Literal["SuperPod", "server"]
    between: list[Instance]
    pairs: list[tuple[int, int]]
    """Only the first `LISTED_PAIRS` are listed."""


class Partition(_Result, frozen=True):
    """Says where one of a gang's partitions runs."""

    name: str
    ranks: list[int]
    layer: int | None
    instance: str | None
    """This is the lowest instance that holds all of its ranks, from the SuperPods upwards."""


class Overview(_Result, frozen=True):
    """Answers `show` without a rank."""

    rank_count: int
    layers: list[LayerInstances]
    cut_links: tuple[tuple[str, str], ...]
    crossings: Crossings | None
    ring: Ring | None
    ranks: tuple[Rank, ...]
    notes: list[str]
    partitions: list[Partition] = []


def rank_layers(graph: RankGraph, rank: int, *, endpoints: bool) -> RankLayers:
    view = graph.as_rank(rank)

    def topo_instances(layer: int) -> list[TopoInstance]:
        return [
            TopoInstance(
                n, view.topo_type(layer, n), view.ranks(layer, n), view.endpoints(layer, n)
            )
            for n in view.topo_instances(layer)
        ]

    layers = [
        RankLayer(
            layer,
            view.topo_type(layer),
            view.ranks(layer),
            view.instance_sizes(layer),
            topo_instances(layer) if endpoints else None,
        )
        for layer in view.layers()
    ]
    return RankLayers(rank, layers)


def overview(result: GraphWithNotes) -> Overview:
    graph, crossings, ring = result.graph, None, None
    if graph._dialect == "servers":
        pairs = list(itertools.islice(crossing_pairs(graph), LISTED_PAIRS))
        count, parts = crossing_count(graph), superpods(graph)
        crossings = Crossings(
            count, "server" if network_layer(graph) == 1 else "SuperPod", parts, pairs
        )
        ring = suggest_ring(graph)
    layers = [LayerInstances(layer, graph.instances(layer)) for layer in graph.layers()]
    partitions = [_partition(graph, *part) for part in result.partitions.items()]
    whole = len(graph.ranks), layers, graph.cut_links, crossings, ring, graph.ranks
    return Overview(*whole, result.notes, partitions)


def _partition(graph: RankGraph, name: str, ranks: list[int]) -> Partition:
    for layer in graph.layers()[1:] or [0]:
        instances = graph._layers[layer].instance_of
        if (home := instances.get(ranks[0])) and all(instances.get(rank) is home for rank in ranks):
            return Partition(name, ranks, layer, home.name)
    return Partition(name, ranks, None, None)

"""This module builds a graph from the SuperPods, tiers and links of the ranks' nodes."""

import itertools
from collections.abc import Sequence

from superpod.api.names import Pair
from superpod.output.wording import listing
from superpod.rankgraph.model.graph import GraphWithNotes
from superpod.rankgraph.model.server_builder import Protocols, ServerBuilder
from superpod.rankgraph.model.values import (
    MOST_LAYERS,
    Interface,
    Location,
    Protocol,
    Rank,
    TopoType,
)
from superpod.topology.fabric.model import Fabric
from superpod.topology.membership.model import Membership
from superpod.topology.tiers.tree import TierTree

_UB = (Protocol.UB_CTP,)


def graph_from_membership(
    ranks: Sequence[Rank],
    membership: Membership,
    tree: TierTree | None = None,
    protocols: Protocols | None = None,
) -> GraphWithNotes:
    """Build the graph of ranks whose `server_id` is the name of their node."""
    builder, notes = ServerBuilder(ranks, protocols), list[str]()
    if len(builder.servers) == 1:
        return GraphWithNotes(builder.build())
    by_id: dict[str, list[str]] = {}
    for name in builder.servers:
        if superpod_id := membership.id_of(name):
            by_id.setdefault(superpod_id, []).append(name)
    parts = 0
    for superpod_id, nodes in by_id.items():
        fabric = membership.fabric(Pair.of_id(superpod_id))
        domains = _domains(nodes, fabric)
        if len(domains) > 1:
            notes.append(
                f"SuperPod {superpod_id} is {len(domains)} separate UB domains, and each counts as"
                " a SuperPod here. See `superpod doctor`."
            )
        for number, domain in enumerate(domains, 1):
            name = f"{superpod_id}#{number}" if len(domains) > 1 else superpod_id
            notes += _add_domain(builder, name, domain, fabric)
        parts += len(domains)
    if outside := [name for name in builder.servers if not membership.id_of(name)]:
        notes.append(f"In no SuperPod, so each counts as one by itself: {listing(outside)}.")
    for name in outside:
        builder.add_instance(1, builder.servers[name], TopoType.CUSTOM, f"({name})")
    if parts + len(outside) > 1:
        notes += _add_tiers(builder, membership, tree or TierTree())
    return GraphWithNotes(builder.build(), notes)


def _add_tiers(builder: ServerBuilder, membership: Membership, tree: TierTree) -> list[str]:
    """Add a layer with the number of each tier, up to the first that holds all ranks."""
    pairs = {node: membership.pair_of(node) for node in builder.servers}
    superpods = {node: pair.superpod for node, pair in pairs.items() if pair}
    highest = max((p.tier for s in superpods.values() for p in tree.parents_of(s)), default=1)
    top, notes = min(highest + 1, MOST_LAYERS - 1), list[str]()
    for tier in range(2, top):
        names = {node: f"({node})" for node in pairs}
        for node, superpod in superpods.items():
            group = tree.groups.get(name := tree.group_of(superpod, tier))
            names[node] = name if group and group.tier == tier else f"({name})"
        instances: dict[str, list[int]] = {}
        for node, members in builder.servers.items():
            instances.setdefault(names[node], []).extend(members)
        for name, members in instances.items():
            builder.add_network(tier, members, name)
        if alone := [name[1:-1] for name in instances if name not in tree.groups]:
            notes.append(
                f"In no group of tier {tier}, so each counts as one by itself: {listing(alone)}."
            )
        if len(instances) == 1:
            return notes
    builder.add_network(top)
    if highest >= top:
        notes.append(f"A graph has {MOST_LAYERS} layers, so tiers from {top} up count as one.")
    return notes


def _domains(nodes: list[str], fabric: Fabric) -> list[list[str]]:
    """Split a SuperPod's nodes into UB domains, in the order of their ranks.

    There may be several, because a label can put unconnected hardware under one id.
    """
    numbers = {name: number for number, group in enumerate(fabric.groups) for name in group}
    domains: dict[int, list[str]] = {}
    for name in filter(numbers.__contains__, nodes):
        domains.setdefault(numbers[name], []).append(name)
    unknown = [[name] for name in nodes if name not in numbers]
    return [nodes] if len(domains) < 2 else [*domains.values(), *unknown]


def _add_domain(builder: ServerBuilder, name: str, nodes: list[str], fabric: Fabric) -> list[str]:
    """Add a UB domain as an instance of layer 1, and return notes on what had to be assumed."""
    servers = [fabric.servers[node] for node in nodes]
    mesh = any(s.topology and s.topology.links is not None for s in servers)
    notes, off = [], set[str]()
    if mesh:
        cables = {pair: fabric.cables(*pair) for pair in itertools.combinations(nodes, 2)}
        cuts = [pair for pair, count in cables.items() if count == 0]
        if unknown := [" and ".join(pair) for pair, count in cables.items() if count is None]:
            pairs = listing(unknown)
            notes.append(f"No current report tells of these links, so they count as up: {pairs}.")
    else:
        # Without links, the devices are the only sign that a node's ports are down.
        off = set(filter(fabric.has_no_working_device, nodes))
        cuts = [(one, other) for one in off for other in nodes if other != one]
        if len(nodes) > 1:
            cause = "lists no links" if any(s.current for s in servers) else "has no current report"
            effect = "it counts as a whole Clos network"
            if cuts:
                effect = "its nodes count as linked unless they are cut off"
            notes.append(f"SuperPod {name} {cause}, so {effect}.")
        if cuts:
            notes.append(f"Cut off, since no URMA device works: {listing(sorted(off))}.")
    ranks = [rank for node in nodes for rank in builder.servers[node]]
    whole = TopoType.MESH_1D if mesh else TopoType.CLOS
    builder.add_instance(1, ranks, TopoType.CUSTOM if cuts else whole, name)
    builder.add_cuts(cuts)
    slots = {node: fabric.slot_of(node) for node in nodes if node not in off}
    ends = [
        Interface(rank, _UB, None if slot is None else str(slot), location=Location.HOST)
        for node, slot in slots.items()
        for rank in builder.servers[node]
    ]
    if mesh:
        builder.add_mesh(1, ends)
    elif ends:
        builder.add_fabric(1, ends, "UB")
    return notes

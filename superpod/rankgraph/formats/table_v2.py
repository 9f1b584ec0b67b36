"""This module reads and checks rank tables of version 2.0."""

import sys
from typing import NamedTuple

from superpod.rankgraph.formats.fields import Fields, check_rank_ids
from superpod.rankgraph.formats.findings import quote_value
from superpod.rankgraph.formats.topo_file import LONGEST_PORT, SPARE
from superpod.rankgraph.model.values import MOST_LAYERS, MOST_RANKS, Rank

_ADDRESS_TYPES = ("EID", "IPV4", "IPV6")


class Address(NamedTuple):
    """Holds one item of a `rank_addr_list`."""

    fields: Fields
    text: str | None
    """This is None if the address is all zeros."""
    ports: tuple[str, ...]
    plane: str


class Level(NamedTuple):
    """Holds one item of a `level_list`, which places a rank in one layer."""

    fields: Fields
    instance: str
    addresses: list[Address]


class Entry(NamedTuple):
    """Holds one item of the `rank_list`. A spare NPU `replaces` the one with that local id."""

    fields: Fields
    rank: Rank
    replaces: int | None
    levels: dict[int, Level]
    """The key is the number of the layer."""


def read_v2(root: Fields) -> list[Entry]:
    """Return the entries in the order of their rank ids.

    They are complete only if no error was reported.
    """
    root.limit("rank_list", root.length("rank_list"), MOST_RANKS, "ranks")
    root.choice("status", ("completed",), required=False)
    if not isinstance(root.value.get("detour"), bool):
        root.choice("detour", ("true", "false"), required=False)
    root.count("rank_count", "rank_list", 1, MOST_RANKS)
    fields_by_id: dict[int, Fields] = {}
    numbered = []
    for fields in root.objects("rank_list", 1, MOST_RANKS):
        number = fields.integer("rank_id", 0, MOST_RANKS - 1)
        fields.unique("rank_id", number, fields_by_id)
        numbered.append((number or 0, _read_rank(fields)))
    check_rank_ids(fields_by_id, root.length("rank_list") or 0)
    entries = [entry for _, entry in numbered]
    _check_instances(entries)
    _check_spare(entries)
    return [entry for _, entry in sorted(numbered, key=lambda pair: pair[0])]


def _read_rank(fields: Fields) -> Entry:
    rank = Rank(
        local_id=fields.integer("local_id", 0, SPARE),
        device_id=fields.integer("device_id", 0, SPARE),
        device_port=fields.port("device_port"),
        host_port=fields.port("host_port"),
    )
    replaces = fields.integer("replaced_local_id", 0, SPARE - 1) if rank.local_id == SPARE else None
    levels: dict[int, Level] = {}
    fields.limit("level_list", fields.length("level_list"), MOST_LAYERS, "layers")
    for index, level in enumerate(fields.objects("level_list", 1, MOST_LAYERS)):
        layer = level.integer("net_layer", 0, MOST_LAYERS - 1)
        instance = level.text("net_instance_id")
        net_type = level.choice("net_type", ("TOPO_FILE_DESC", "CLOS"), required=False)
        addresses = _read_addresses(level)
        if layer is None:
            continue
        if net_type not in (None, wanted := "CLOS" if layer else "TOPO_FILE_DESC"):
            level.error("net_type", f"must be {wanted} at layer {layer}")
        elif not (layer or level.has("net_type")):
            level.error("net_type", f"is missing, which means CLOS, but layer 0 must be {wanted}")
        if index == 0 and layer:
            level.error("net_layer", f"the first layer must be 0, not {layer}")
        elif levels and layer <= max(levels):
            level.error("net_layer", f"layers must rise, but {layer} follows {max(levels)}")
            continue
        levels[layer] = Level(level, instance or "", addresses)
    return Entry(fields, rank, replaces, levels)


def _read_addresses(level: Fields) -> list[Address]:
    if not level.has("rank_addr_list"):
        level.error("rank_addr_list", "is missing")
    addresses = []
    taken: set[str] = set()
    for fields in level.objects("rank_addr_list", 0, 24):
        kind = fields.choice("addr_type", _ADDRESS_TYPES)
        text = fields.address("addr", *((kind,) if kind else _ADDRESS_TYPES))
        ports = tuple(map(sys.intern, fields.texts("ports", 1, 16, LONGEST_PORT)))
        if not taken.isdisjoint(ports):
            port = quote_value(min(taken.intersection(ports)))
            cause = f"port {port} has two addresses at this layer"
            fields.warn("ports", cause, "port twice")
        taken.update(ports)
        if "backup_addr" in fields.value:
            for index, backup in enumerate(fields.texts("backup_addr", 0, 16, 64)):
                fields.as_address(f"backup_addr[{index}]", backup, "IPV4", "IPV6")
        plane = fields.text("plane_id", required=False) or "0"
        addresses.append(Address(fields, text, ports, plane))
    return addresses


def _check_instances(entries: list[Entry]) -> None:
    first: dict[tuple[int, str], Level] = {}
    peers: dict[str, dict[int, Fields]] = {}
    for entry in entries:
        for layer, level in entry.levels.items():
            if not level.instance:
                continue
            model = first.setdefault((layer, level.instance), level)
            own, usual = (each.fields.length("rank_addr_list") for each in (level, model))
            if own is not None and usual is not None and own != usual:
                level.fields.error(
                    "rank_addr_list",
                    f"has {own} addresses, but {model.fields.path()} of the same instance has"
                    f" {usual}",
                )
            if layer == 0:
                taken = peers.setdefault(level.instance, {})
                where = " in its instance of layer 0"
                entry.fields.unique("local_id", entry.rank.local_id, taken, where)


def _check_spare(entries: list[Entry]) -> None:
    spares = [entry for entry in entries if entry.rank.local_id == SPARE]
    for spare in spares[1:]:
        spare.fields.error(
            "local_id", f"only one rank may be the spare: {spares[0].fields.path()} is"
        )
    if spares and (replaced := spares[0].replaces) is not None:
        user = next((entry for entry in entries if entry.rank.local_id == replaced), None)
        if user:
            cause = f"{replaced} is still the local_id of {user.fields.path()}"
            spares[0].fields.error("replaced_local_id", cause)

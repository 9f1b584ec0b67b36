"""This module reads and checks rank tables of versions 1.0 and 1.2."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from superpod.rankgraph.formats.fields import UINT32, Fields, check_rank_ids
from superpod.rankgraph.formats.findings import quote_value
from superpod.rankgraph.model.addresses import is_zero_address, join_addresses, split_addresses
from superpod.rankgraph.model.values import MOST_RANKS, Rank

LONGEST_SERVER_ID = 64
_IP = ("IPV4", "IPV6")


@dataclass
class _Server:
    fields: Fields
    id: str | None
    superpod: str | None = None
    devices: list[tuple[Fields, Rank]] = field(default_factory=list)
    rank_ids: list[int] = field(default_factory=list)
    unaddressed: list[Fields] = field(default_factory=list)
    """These are the devices whose `device_ip` is absent or all zeros."""


def read_v1(root: Fields, version: str) -> list[Rank]:
    """Return the ranks in the order of their ids.

    They are complete only if no error was reported.
    """
    extended = version == "1.2"
    root.limit("server_list", root.length("server_list"), MOST_RANKS, "servers")
    root.choice("status", ("completed",))
    root.count("server_count", "server_list", 1, MOST_RANKS, required=not extended)
    servers, named = [], dict[str, Fields]()
    for fields in root.objects("server_list", 1, MOST_RANKS):
        servers.append(_Server(fields, fields.text("server_id", LONGEST_SERVER_ID)))
        fields.unique("server_id", servers[-1].id, named)
    count = sum(server.fields.length("device") or 0 for server in servers)
    root.limit("server_list", count, MOST_RANKS, "ranks")
    if extended and root.length("super_pod_list") != 0 and root.has("super_pod_list"):
        _read_superpods(root, servers, named)
    elif not extended and root.has("super_pod_list"):
        root.warn("super_pod_list", "counts only with version 1.2, so this table has no SuperPods")

    ranks: dict[int, Rank] = {}
    fields_by_id: dict[int, Fields] = {}
    for server in servers:
        _read_devices(server, fields_by_id, ranks, extended=extended)
    check_rank_ids(fields_by_id, count)
    if len(fields_by_id) == count and max(fields_by_id, default=0) < count:
        _check_interleaving(servers, fields_by_id)
    _check_addresses(servers, superpod_mode=_superpod_mode(root, servers))
    return [ranks[number] for number in sorted(ranks)]


def _read_superpods(root: Fields, servers: list[_Server], named: Mapping[str, Fields]) -> None:
    ids: dict[str, Fields] = {}
    listed: dict[str, Fields] = {}
    homes: dict[str | None, str | None] = {}
    for fields in root.objects("super_pod_list", 1, MOST_RANKS):
        superpod = fields.text("super_pod_id")
        fields.unique("super_pod_id", superpod, ids)
        for entry in fields.objects("server_list", 1, MOST_RANKS):
            name = entry.text("server_id", LONGEST_SERVER_ID)
            if name is not None and name not in named:
                entry.error("server_id", f"{quote_value(name)} is not in $.server_list")
            elif entry.unique("server_id", name, listed, " among the SuperPods"):
                homes[name] = superpod
    seen: set[str | None] = set()
    previous = None
    for server in servers:
        if server.id not in homes:
            if server.id is not None:
                server.fields.error("server_id", f"{quote_value(server.id)} is in no SuperPod")
            continue
        server.superpod = homes[server.id]
        if server.superpod not in (previous, None) and server.superpod in seen:
            cause = f"list the servers of SuperPod {quote_value(server.superpod)} together"
            server.fields.error("", cause)
        seen.add(previous := server.superpod)


def _read_devices(
    server: _Server, fields_by_id: dict[int, Fields], ranks: dict[int, Rank], *, extended: bool
) -> None:
    host_ip = server.fields.address("host_ip", "IPV4", required=False)
    hardware = server.fields.value.get("hardware_type")
    known = isinstance(hardware, str) and hardware.isprintable()
    device_ids: dict[int, Fields] = {}
    host_ports: dict[int, Fields] = {}
    for fields in server.fields.objects("device", 1, MOST_RANKS):
        sdid = backup_ip = backup_port = None
        if extended:
            sdid = fields.integer("super_device_id", 0, UINT32, required=False)
            backup_ip = join_addresses(fields.addresses("backup_device_ip", *_IP))
            backup_port = fields.port("backup_device_port")
        addresses = fields.addresses("device_ip", *_IP)
        if not fields.has("device_ip") or (addresses and all(map(is_zero_address, addresses))):
            server.unaddressed.append(fields)
        rank = Rank(
            server_id=server.id,
            super_pod_id=server.superpod,
            host_ip=host_ip,
            hardware_type=hardware if known and hardware else None,
            device_id=fields.integer("device_id", 0, UINT32),
            super_device_id=sdid,
            device_ip=join_addresses(addresses),
            device_port=fields.port("device_port"),
            host_port=fields.port("host_port"),
            backup_device_ip=backup_ip,
            backup_device_port=backup_port,
        )
        fields.unique("device_id", rank.device_id, device_ids, " in its server")
        fields.unique("host_port", rank.host_port, host_ports, " in its server")
        server.devices.append((fields, rank))
        number = fields.integer("rank_id", 0, MOST_RANKS - 1)
        if number is not None and fields.unique("rank_id", number, fields_by_id):
            ranks[number] = rank
            server.rank_ids.append(number)


def _check_interleaving(servers: list[_Server], fields_by_id: Mapping[int, Fields]) -> None:
    for server in servers:
        ids = sorted(server.rank_ids)
        for expected, number in enumerate(ids, ids[0] if ids else 0):
            if number != expected:
                fields_by_id[number].error(
                    "rank_id",
                    f"servers must not interleave their ranks: this one has {expected - 1} and"
                    f" {number}, but another has {expected}",
                )
                break


def _superpod_mode(root: Fields, servers: list[_Server]) -> bool:
    """Tell whether HCCL would use the table's SuperPods, and if so check each `super_device_id`."""
    if not any(server.superpod for server in servers):
        return False
    devices = [device for server in servers for device in server.devices]
    if not any(fields.has("super_device_id") for fields, _ in devices):
        cause = "has no effect: no device has a super_device_id, so HCCL uses server mode"
        root.warn("super_pod_list", cause)
        return False
    taken: dict[str | None, dict[int, Fields]] = {}
    for fields, rank in devices:
        if not fields.has("super_device_id"):
            fields.error("super_device_id", "is missing, although other devices have one")
        elif rank.super_pod_id is not None:
            seen = taken.setdefault(rank.super_pod_id, {})
            fields.unique("super_device_id", rank.super_device_id, seen, " in its SuperPod")
    return True


def _check_addresses(servers: list[_Server], *, superpod_mode: bool) -> None:
    parts = {s.superpod for s in servers if s.superpod} if superpod_mode else servers
    several = "SuperPods" if superpod_mode else "servers"
    for fields in (fields for server in servers for fields in server.unaddressed):
        given = fields.has("device_ip")
        state = (
            f"is {quote_value(fields.value['device_ip'])}, which means none"
            if given
            else "is missing"
        )
        if len(parts) > 1:
            fields.error("device_ip", f"{state}, and a table with several {several} needs it")
        elif given:
            cause = f"{state}; leave it out, since HCCL refuses a repeated one"
            fields.warn("device_ip", cause, "no address")
    devices = [device for server in servers for device in server.devices]
    used: dict[str, Fields] = {}
    owners: dict[str, Rank] = {}
    for fields, rank in devices:
        for address in split_addresses(rank.device_ip or ""):
            if owners.get(address) is rank:
                fields.error("device_ip", f"has {quote_value(address)} twice")
            else:
                fields.unique("device_ip", address, used)
            owners[address] = rank
    for fields, rank in devices:
        if rank.backup_device_ip is None or rank.device_id is None:
            continue
        # The two dies of an NPU are devices 2n and 2n + 1.
        twin = rank.server_id, rank.device_id ^ 1
        others = filter(None, map(owners.get, split_addresses(rank.backup_device_ip)))
        if any((other.server_id, other.device_id) != twin for other in others):
            fields.error("backup_device_ip", "must be the address of the other die of the same NPU")

"""Works out from the fabric what an exporter must show, once nothing changes any more."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client.samples import Sample

from simulator.hardware.fabric import Server
from simulator.hardware.machines import Hardware
from superpod.output.text import one_line

Key = tuple[str, tuple[tuple[str, str], ...]]


def problems(
    samples: list[Sample],
    server: Server,
    hardware: Hardware,
    places: Mapping[str, str],
    fellows: list[Server],
) -> Iterator[str]:
    fabric, domain, label = hardware.fabric, server.domain, places.get(server.name)
    found = {
        _key(sample.name, sample.labels): sample.value
        for sample in samples
        if not sample.name.startswith("ubs_exporter_collector_")
    }
    slot = "unknown" if domain.ai else str(server.slot)
    common = {"superpod_name": label or "unknown", "node": server.name, "slot_id": slot}
    wanted: dict[Key, float] = {_key("ubs_exporter_up", {}): 1}

    def expect(metric: str, value: float, /, **labels: str) -> None:
        spelt = {label: one_line(text) for label, text in labels.items()}
        wanted[_key(f"ubs_{metric}", common | spelt)] = value

    expect("superpod_info", 1)
    expect("engine_mode", 1, mode="ai" if domain.ai else "clos" if domain.clos else "mesh")
    if not domain.ai:
        _expect_memory(expect, samples, server, hardware, places)
        for name, usable in fabric.urma_usable(server.name).items():
            hw_res_id = str(server.urma[name].hw_res_id)
            expect("urma_device_info", 1, device_name=name, hw_res_id=hw_res_id)
            expect("urma_device_healthy", int(usable), device_name=name)
    if domain.meshed:
        # Only then is it certain which of the fellow members an offline slot is.
        plain = all(s.domain is domain and hardware.online_with(s.name) for s in fellows)
        _expect_links(expect, samples, server, hardware, fellows if plain else [])

    for key in sorted(found.keys() | wanted.keys()):
        if found.get(key) != wanted.get(key):
            series = f"{key[0]}{{{', '.join(map('='.join, key[1]))}}}"
            yield f"{series} is {found.get(key, 'absent')}, not {wanted.get(key, 'absent')}"


def _expect_memory(
    expect: Callable[..., None],
    samples: list[Sample],
    server: Server,
    hardware: Hardware,
    places: Mapping[str, str],
) -> None:
    fabric, label = hardware.fabric, places.get(server.name)
    borrows = {name: borrow for name, borrow in server.borrows.items() if borrow.kind == "numa"}
    expect("mem_numa_borrow_count", len(borrows))
    for name, borrow in borrows.items():
        lender = fabric.servers[borrow.lender]
        series = [s.labels for s in samples if s.labels.get("name") == one_line(name)]
        shown = {labels.get("export_node") for labels in series}
        # The host name stands in where the exporter has no way to learn the Node's name.
        place = places.get(lender.name)
        findable = lender.powered and place and place in (label, str(server.reported_id))
        stands_in = not findable and one_line(lender.host_name) in shown
        expect(
            "mem_numa_borrow_bytes",
            borrow.size,
            export_node=lender.host_name if stands_in else lender.name,
            export_slot_id=str(lender.slot),
            numa_id=str(borrow.numa_id),
            name=name,
        )
    regions = list(server.domain.regions.items())[:2000]
    provided = {name: region for name, region in regions if region.provider == server.name}
    expect("mem_shm_provide_count", len(provided))
    for name, region in provided.items():
        expect("mem_shm_provide_bytes", region.size, name=name)
    peers = [peer for peer in fabric.members(server.domain) if peer is not server]
    lent = sum(b.size for p in peers for b in p.borrows.values() if b.lender == server.name)
    for numa_id, numa in enumerate(server.numa):
        where = {"numa_id": str(numa_id), "socket_id": str(numa.socket_id)}
        expect("mem_numa_total_bytes", numa.total, **where)
        expect("mem_numa_lent_bytes", 0 if numa_id else lent, **where)
        if server.domain.meshed:
            expect("mem_numa_free_bytes", numa.total - numa.used, **where)


def _expect_links(
    expect: Callable[..., None],
    samples: list[Sample],
    server: Server,
    hardware: Hardware,
    never_absent: list[Server],
) -> None:
    fabric, online = hardware.fabric, hardware.online_with(server.name)
    shown = {s.labels["peer_slot_id"]: s.labels for s in samples if s.name == "ubs_peer_online"}
    peers = {str(s.slot): s for s in fabric.members(server.domain) if s is not server}
    for slot in peers.keys() | shown.keys():
        peer = peers.get(slot)
        if peer and peer.name in online:
            host, count = one_line(peer.host_name), fabric.working_cables(server.name, peer.name)
        elif slot in shown or peer in never_absent:
            # Whether an offline slot is shown, and under which name, is up to the SuperPod.
            host = shown[slot]["peer_host"] if slot in shown else (peer and peer.host_name) or ""
            count = sum(str(to) == slot for to, _ in fabric.ports_up(server.name))
        else:
            continue
        where = {"peer_slot_id": slot, "peer_host": host}
        is_online = bool(peer and peer.name in online)
        expect("peer_online", int(is_online), **where)
        # A node that has never seen a cable cannot tell its mesh from some daemons' Clos network.
        unsure = is_online and not fabric.linked(server.name)
        if not unsure or any(
            s.name == "ubs_link_up" and where.items() <= s.labels.items() for s in samples
        ):
            expect("link_up", int(count > 0), **where)
            expect("link_cables", count, **where)


def _key(name: str, labels: Mapping[str, str]) -> Key:
    return name, tuple(sorted(labels.items()))

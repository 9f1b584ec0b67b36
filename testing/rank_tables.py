"""Rank tables and topo files to test with."""

import itertools
import json
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples" / "rankgraph"


def example(name):
    return json.loads((EXAMPLES / f"{name}.json").read_text())


def ip(number, first=10):
    return f"{first}.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"


def table_v1(superpods, version="1.2"):
    """`superpods` has, for each, the numbers of devices of its servers."""
    servers, groups, ranks = [], [], itertools.count()
    for position, sizes in enumerate(superpods):
        names, sdids = [], itertools.count()
        for size in sizes:
            devices = [
                {"device_id": str(device), "device_ip": ip(rank + 1), "rank_id": str(rank)}
                | ({"super_device_id": str(next(sdids))} if version == "1.2" else {})
                for device, rank in zip(range(size), ranks, strict=False)
            ]
            names.append({"server_id": f"s{len(servers)}"})
            servers.append(names[-1] | {"device": devices})
        groups.append({"super_pod_id": str(position), "server_list": names})
    table = {"status": "completed", "version": version, "server_count": str(len(servers))}
    return (
        table | {"server_list": servers} | ({"super_pod_list": groups} if version == "1.2" else {})
    )


def address(text, *ports, plane=None):
    entry = {"addr_type": "IPV4", "addr": text, "ports": list(ports)}
    return entry | ({"plane_id": plane} if plane else {})


def level(layer, instance, *addresses):
    return {
        "net_layer": layer,
        "net_instance_id": instance,
        "net_type": "CLOS" if layer else "TOPO_FILE_DESC",
        "rank_addr_list": list(addresses),
    }


def table_v2(ranks):
    """`ranks` has the local id and the levels of each."""
    entries = [
        {"rank_id": rank, "local_id": local_id, "device_id": local_id, "level_list": levels}
        for rank, (local_id, levels) in enumerate(ranks)
    ]
    return {"version": "2.0", "rank_count": len(entries), "rank_list": entries}


def edge(a, a_ports, b=None, b_ports=None, protocols=("UB_CTP",), **more):
    link_type = "PEER2NET" if b is None else "PEER2PEER"
    entry = {"net_layer": 0, "link_type": link_type, "protocols": list(protocols)}
    entry |= {"local_a": a, "local_a_ports": list(a_ports)}
    return entry | ({} if b is None else {"local_b": b, "local_b_ports": list(b_ports)}) | more


def topo(peers, edges):
    peer_list = [{"local_id": peer} for peer in peers]
    counts = {"peer_count": len(peer_list), "edge_count": len(edges)}
    return {"version": "2.0", "peer_list": peer_list, "edge_list": edges} | counts


def meshes(count):
    """A table 2.0 and its topo file: full meshes of 8 ranks, all on one fabric."""
    ports = [f"0/{n}" for n in range(8)]
    edges = [
        edge(a, [ports[b]], b, [ports[a]], topo_type="1DMESH")
        for a, b in itertools.combinations(range(8), 2)
    ]
    ranks = [
        (
            rank % 8,
            [
                level(0, f"u{rank // 8}", address(ip(rank + 1), *ports)),
                level(1, "all", address(ip(rank + 1, 11), "1/0")),
            ],
        )
        for rank in range(count)
    ]
    return table_v2(ranks), topo(range(8), edges + [edge(n, ["1/0"]) for n in range(8)])

"""These tests cover each rule of the files with its path, and files as people save them."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from superpod.rankgraph import RankGraphError, load, validate
from superpod.rankgraph.formats import json_file, table_v2_builder
from superpod.rankgraph.render.rank_table import rank_table
from testing.rank_tables import address, edge, example, level, meshes, table_v1, table_v2, topo

GONE = object()
DEVICE = "$.server_list[1].device[1]"
RANK = "$.rank_list[1]"
LEVEL = f"{RANK}.level_list[1]"
ADDRESS = f"{LEVEL}.rank_addr_list[0]"


def changed(name, changes):
    root = example(name)
    for path, value in changes.items():
        *steps, last = (int(s) if s.isdecimal() else s for s in re.findall(r"\w+", path))
        parent = root
        for step in steps:
            parent = parent[step]
        if value is GONE:
            del parent[last]
        else:
            parent[last] = value
    return root


def findings(name, changes, severity="error"):
    files = {"ub-table": example("ub-table"), "ub-topo": example("ub-topo")}
    files[name] = changed(name, changes)
    found = validate(*files.values()) if name.startswith("ub-") else validate(files[name])
    return {finding.path: finding.message for finding in found if finding.severity == severity}


RULES = {
    "two-superpods": [
        ("$.status", GONE, "is missing"),
        ("$.status", "initializing", "still initializing"),
        ("$.version", GONE, "is missing"),
        ("$.server_count", "3", "is 3, but server_list has 4"),
        ("$.server_list[0].host_ip", "::1", "an IPv4 address"),
        (f"{DEVICE}.device_id", "0", "unique in its server"),
        (f"{DEVICE}.device_id", True, "whole number"),
        (f"{DEVICE}.device_id", "\N{ARABIC-INDIC DIGIT ONE}", "whole number"),
        (f"{DEVICE}.rank_id", "0", "but $.server_list[0].device[0] has it too"),
        (f"{DEVICE}.rank_id", "8", "8 ranks must be 0 to 7"),
        (f"{DEVICE}.rank_id", 2.5, "whole number"),
        (f"{DEVICE}.device_ip", "", "several SuperPods needs it"),
        (f"{DEVICE}.device_ip", "192.0.2.10", "must be unique"),
        (f"{DEVICE}.device_ip", "192.0.2.256", "IPv4 address or an IPv6 address"),
        (f"{DEVICE}.device_ip", "192.0.2.99,192.0.2.10", '"192.0.2.10" must be unique'),
        (f"{DEVICE}.device_ip", "192.0.2.99,192.0.2.99", '"192.0.2.99" twice'),
        (f"{DEVICE}.device_ip", "192.0.2.99,x", 'an IPv6 address, not "x"'),
        (f"{DEVICE}.device_ip", "0.0.0.0", "means none, and a table with several SuperPods"),
        (f"{DEVICE}.backup_device_ip", "192.0.2.99,192.0.2.10", "other die"),
        (f"{DEVICE}.device_port", "65536", "1 to 65535"),
        (f"{DEVICE}.super_device_id", "0", "unique in its SuperPod"),
        (f"{DEVICE}.super_device_id", GONE, "other devices have one"),
        (f"{DEVICE}.backup_device_ip", "192.0.2.10", "other die"),
        (f"{DEVICE}.backup_device_port", "0", "1 to 65535"),
        (DEVICE, "x", "must be an object"),
        ("$.super_pod_list[1].super_pod_id", "\ud800", "surrogate"),
    ],
    "ub-table": [
        ("$.rank_count", 5, "rank_list has 4"),
        ("$.detour", "yes", "one of true, false"),
        (f"{RANK}.rank_id", 4, "must be 0 to 3"),
        (f"{RANK}.local_id", 0, "unique in its instance"),
        (f"{RANK}.local_id", 2, "not in the topo file"),
        (f"{RANK}.device_id", 65, "0 to 64"),
        (f"{RANK}.host_port", 0, "1 to 65535"),
        (f"{RANK}.level_list[0].net_type", GONE, "means CLOS, but layer 0 must be TOPO_FILE_DESC"),
        (f"{RANK}.level_list[0].net_type", "CLOS", "TOPO_FILE_DESC at layer 0"),
        (f"{LEVEL}.net_layer", 8, "0 to 7"),
        (f"{LEVEL}.net_type", "TOPO_FILE_DESC", "CLOS at layer 1"),
        (f"{LEVEL}.net_instance_id", "x" * 1025, "1 to 1024 characters"),
        (f"{LEVEL}.rank_addr_list", [], "of the same instance has 1"),
        (f"{LEVEL}.rank_addr_list", GONE, "is missing"),
        (f"{ADDRESS}.addr_type", "ipv4", "one of EID, IPV4, IPV6"),
        (f"{ADDRESS}.addr", "::1", "an IPv4 address"),
        (f"{ADDRESS}.ports", [], "1 to 16 items"),
        (f"{ADDRESS}.ports", "0/4", "must be a list"),
        (f"{ADDRESS}.ports[1]", "0" * 33, "1 to 32 characters"),
        (f"{ADDRESS}.backup_addr", ["192.0.2.9"] * 17, "0 to 16 items"),
    ],
    "ub-topo": [
        ("$.peer_count", 3, "peer_list has 2"),
        ("$.edge_count", 2, "edge_list has 3"),
        ("$.edge_list", GONE, "is missing"),
        ("$.edge_list[0].net_layer", 8, "0 to 7"),
        ("$.edge_list[0].link_type", "P2P", "one of PEER2PEER, PEER2NET"),
        ("$.edge_list[0].protocols", [], "1 to 16 items"),
        ("$.edge_list[0].protocols[1]", "IB", "one of UB_CTP"),
        ("$.edge_list[0].local_a", 5, "not in $.peer_list"),
        ("$.edge_list[0].local_b", 0, "differ from local_a"),
        ("$.edge_list[0].local_b_ports", GONE, "is missing"),
        ("$.edge_list[0].topo_type", "RING", "one of CLOS"),
        ("$.edge_list[0].position", "NIC", "one of DEVICE, HOST"),
    ],
}


@pytest.mark.parametrize(
    ("name", "path", "value", "cause"), [(name, *rule) for name in RULES for rule in RULES[name]]
)
def test_a_broken_rule_is_one_error_at_its_path(name, path, value, cause):
    ((where, message),) = findings(name, {path: value}).items()
    assert (where, cause in message) == (path, True), message


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        (
            "two-superpods",
            {"$.server_list[0].device[1].rank_id": "2", "$.server_list[1].device[0].rank_id": "1"},
            {"$.server_list[0].device[1].rank_id": "interleave", f"{DEVICE}.rank_id": "interleave"},
        ),
        (
            "two-superpods",
            {"$.server_list[1].server_id": "node1", "$.super_pod_list[1].super_pod_id": "0"},
            {
                "$.server_list[1].server_id": "must be unique",
                "$.super_pod_list[0].server_list[1].server_id": "not in $.server_list",
                "$.super_pod_list[1].super_pod_id": "must be unique",
            }
            | {
                f"$.server_list[{s}].device[{d}].super_device_id": "unique"
                for s in (2, 3)
                for d in (0, 1)
            },
        ),
        (
            "two-superpods",
            {"$.super_pod_list[1].server_list[1].server_id": "node1"},
            {
                "$.super_pod_list[1].server_list[1].server_id": "unique among the SuperPods",
                "$.server_list[3].server_id": "in no SuperPod",
            },
        ),
        (
            "two-superpods",
            {
                "$.super_pod_list[0].server_list[1].server_id": "node4",
                "$.super_pod_list[1].server_list[1].server_id": "node2",
            },
            {"$.server_list[3]": "together"},
        ),
        (
            "two-superpods",
            {"$.server_list[1].device[0].host_port": "7", f"{DEVICE}.host_port": "7"},
            {f"{DEVICE}.host_port": "unique in its server"},
        ),
        (
            "two-superpods",
            {"$.version": "1.0", "$.server_count": GONE, f"{DEVICE}.device_ip": GONE},
            {"$.server_count": "missing", f"{DEVICE}.device_ip": "several servers"},
        ),
        (
            "ub-table",
            {f"{RANK}.level_list[0]": GONE, "$.rank_list[2].level_list[1].net_layer": 0},
            {
                f"{RANK}.level_list[0].net_layer": "first layer must be 0",
                "$.rank_list[2].level_list[1].net_type": "TOPO_FILE_DESC",
                "$.rank_list[2].level_list[1].net_layer": "must rise",
            },
        ),
        (
            "ub-table",
            {
                f"{RANK}.local_id": 64,
                f"{RANK}.replaced_local_id": 1,
                "$.rank_list[2].local_id": 64,
            },
            {
                f"{RANK}.local_id": "not in the topo file",
                f"{RANK}.replaced_local_id": "still the local_id of $.rank_list[3]",
                "$.rank_list[2].local_id": "",
                "$.rank_list[2].replaced_local_id": "is missing",
            },
        ),
        (
            "ub-topo",
            {"$.edge_list[2]": GONE, "$.edge_count": 2},
            {f"$.rank_list[{n}].level_list[1]": "no PEER2NET edge for peer 1" for n in (1, 3)},
        ),
    ],
)
def test_rules_between_fields_are_all_reported(name, changes, expected):
    found = findings(name, changes)
    assert found.keys() == expected.keys()
    assert all(cause in found[path] for path, cause in expected.items()), found


@pytest.mark.parametrize(
    ("name", "changes", "path", "cause"),
    [
        ("two-superpods", {f"{DEVICE}.rank_id": 3}, f"{DEVICE}.rank_id", "in quotes"),
        ("two-superpods", {"$.version": "1.0"}, "$.super_pod_list", "only with version 1.2"),
        ("ub-table", {"$.rank_count": "4"}, "$.rank_count", "without quotes"),
        ("ub-table", {f"{ADDRESS}.ports": ["0/4"]}, f"{LEVEL}.rank_addr_list", "counts"),
        ("ub-table", {f"{ADDRESS}.ports": ["9/9"]}, f"{ADDRESS}.ports", "give no link"),
        ("ub-topo", {"$.edge_list[0].net_layer": GONE}, "$.edge_list[0].net_layer", "needs it"),
        (
            "ub-table",
            {f"$.rank_list[{n}].level_list[1].net_instance_id": "typo" for n in (2, 3)},
            "$.rank_list",
            "from rank 0 to 2 of the ranks",
        ),
    ],
)
def test_what_is_legal_but_likely_to_hang_is_a_warning(name, changes, path, cause):
    assert findings(name, changes) == {}
    ((where, message),) = findings(name, changes, "warning").items()
    assert (where, cause in message) == (path, True), message


def test_a_level_without_a_net_type_is_clos():
    bare = changed("ub-table", {f"$.rank_list[{n}].level_list[1].net_type": GONE for n in range(4)})
    assert validate(bare, example("ub-topo")) == []
    assert load(bare, example("ub-topo")) == load(example("ub-table"), example("ub-topo"))


def test_each_address_of_a_device_is_an_endpoint_and_is_exported():
    table = changed("two-superpods", {f"{DEVICE}.device_ip": "192.0.2.98, 2001:DB8::1,0.0.0.0"})
    graph = load(table)
    assert validate(table) == []
    assert [link.src.address for link in graph.links(2, 3, 4)] == ["192.0.2.98", "2001:db8::1"]
    assert graph.ranks[3].device_ip == "192.0.2.98,2001:db8::1"
    assert load(rank_table(graph)[0]) == graph


@pytest.mark.parametrize("zeros", ["0.0.0.0", "0::0"])
def test_a_device_address_of_zeros_means_none(zeros):
    table = table_v1([[2]])
    table["server_list"][0]["host_ip"] = "0.0.0.0"
    for device in table["server_list"][0]["device"]:
        device["device_ip"] = zeros
    assert [(rank.device_ip, rank.host_ip) for rank in load(table).ranks] == [(None, None)] * 2
    assert [(f.severity, "means none" in f.message) for f in validate(table)] == [("warning", True)]


def test_an_address_of_zeros_joins_no_fabric():
    zeros = {f"{RANK}.level_list[{n}].rank_addr_list[0].addr": "0.0.0.0" for n in (0, 1)}
    graph = load(changed("ub-table", zeros), example("ub-topo"))
    assert (graph.links(1, 1, 2), len(graph.links(1, 0, 2))) == ([], 2)
    assert {link.src.address for link in graph.links(0, 1, 0)} == {None}


@pytest.mark.parametrize("addresses", [[], [address("192.0.2.1", "0/0")]])
def test_a_direct_pcie_edge_is_a_link_without_an_address(addresses):
    table = table_v2([(n, [level(0, "u", *addresses)]) for n in (0, 1)])
    wiring = topo([0, 1], [edge(0, ["0/0"], 1, ["0/0"], ["PCIE"])])
    (link,) = load(table, wiring).links(0, 0, 1)
    assert (link.protocol, link.hop, validate(table, wiring)) == ("PCIE", 1, [])
    assert {(end.ports, end.address) for end in (link.src, link.dst)} == {(("d2h",), None)}
    mixed = topo([0, 1], [edge(0, ["0/1"], 1, ["0/1"], ["PCIE", "UB_CTP"])])
    assert load(table, mixed).links(0, 0, 1) == []


SAVED = {
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    # In UTF-16, one byte of each of these letters is a bracket or a quote.
    "utf-16 with Chinese": lambda text: text.replace("{", f'{{"x": "{"子丢" * 40}",').encode(
        "utf-16"
    ),
    "numbers bare": lambda text: re.sub(r'"(\d+|\d\.\d)"', r"\1", text).encode(),
    "numbers quoted": lambda text: re.sub(r": (\d+)", r': "\1"', text).encode(),
    "extra keys": lambda text: text.replace("{", '{"x": [{"y": "\\"[[{\\\\"}], ').encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("names", [["two-superpods"], ["ub-table", "ub-topo"]])
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, names, save):
    for name in names:
        (tmp_path / name).write_bytes(save(json.dumps(example(name), indent=1)))
    assert load(*(tmp_path / name for name in names)) == load(*map(example, names))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"[]", "is a JSON object, not a list"),
        (b"{}", "not a rank table"),
        (b'{\n"version": "1.0", // one\n}', "line 2, column 19: JSON has no comments"),
        (b'{"a": [1,\n]}', "comma"),
        (b"```json\n{}", 'Expecting value, at "```json"'),
        (b'{"a": [1', "ends too early"),
        (b'{\n"a": "\xe9"}', "line 2 is not UTF-8"),
        (b'\xef\xbb\xbf{\n"\xe9": 1}', "line 2 is not UTF-8"),
        (b'{"a": ' + b"9" * 5000 + b"}", "thousands of digits"),
        (b'{"a": ' + b"[" * 32 + b"]" * 32 + b"}", "deeper than the limit of 32"),
        (b"[" * 100_000, "deeper than the limit of 32"),
        (b'{"version": "1.1", "server_list": []}', 'unsupported version "1.1"'),
        (b'{"status": "completed", "group_list": []}', "unsupported layout: the old"),
        (b'{"version": "1.2", "server_group_list": []}', "unsupported layout: MindCluster's"),
        (b'{"version": "1.2", "prefill_device_list": []}', "unsupported layout: vLLM's"),
        (b'{"version": "1.2", "decode_device_list": []}', "unsupported layout: vLLM's"),
        (b'{"version": "2.0", "peer_list": []}', "this is a topo file"),
        (b'{"status": "initializing"}', "still initializing"),
        (json.dumps(example("ub-table")).encode(), "needs its topo file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_is_named(tmp_path, content, cause):
    (path := tmp_path / "hccl.json").write_bytes(content)
    with pytest.raises(RankGraphError, match=rf"hccl\.json: .*{cause}"):
        load(path)


def test_limits(tmp_path, monkeypatch):
    with (path := tmp_path / "big.json").open("wb") as file:
        file.truncate(json_file.LARGEST_FILE + 1)
    with pytest.raises(RankGraphError, match="limit of 256 MiB"):
        load(path)
    path.write_text(json.dumps(table_v1([[1]]) | {"x": json.loads("[" * 31 + "]" * 31)}))
    assert len(load(path).ranks) == 1
    monkeypatch.setattr(json_file, "MOST_CONTAINERS", 30)
    with pytest.raises(RankGraphError, match="limit of 30 objects"):
        load(path)
    table = table_v1([[1, 1]])
    table["server_list"][0]["device"] = [{}] * 65_536
    with pytest.raises(RankGraphError, match="has 65537 ranks; the limit is 65536"):
        validate(table)
    table["server_list"][0]["device"] = [{}] * 6000
    assert validate(table)[10_000].message == "checking stopped after 10000 errors"
    fabrics = topo([0], [edge(0, [f"0/{n}"]) for n in range(65)])
    with pytest.raises(RankGraphError, match=r"edge_list\[64\]: has 65 PEER2NET edges of peer 0"):
        validate(None, fabrics)
    crowded = table_v2([(n, [level(0, "u", *[address("192.0.2.1", "0/0")] * 17)]) for n in (0, 1)])
    with pytest.raises(RankGraphError, match="rank 0 is past the limit of 256 edges"):
        load(crowded, example("ub-topo"))
    monkeypatch.setattr(table_v2_builder, "MOST_EDGES", 35)
    with pytest.raises(RankGraphError, match="limit of 35 edges"):
        load(*meshes(8))


def paths_in(value, path="$"):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield f"{path}.{key}"
            yield from paths_in(value[key], f"{path}.{key}")


@pytest.mark.parametrize("name", RULES)
@given(data=st.data())
def test_any_value_anywhere_gives_findings_or_a_graph(name, data):
    path = data.draw(st.sampled_from(list(paths_in(example(name)))))
    odd = [GONE, None, True, -1, 64, 1e400, 10**30, "", "\0", "2.0", [], [None], [[]], {}, [{}]]
    files = [changed(name, {path: data.draw(st.sampled_from(odd))})]
    files = {
        "ub-table": [*files, example("ub-topo")],
        "ub-topo": [example("ub-table"), *files],
    }.get(name, files)

    def refusal(reader):
        try:
            result = reader(*files)
        except RankGraphError:
            return True
        return isinstance(result, list) and any(f.severity == "error" for f in result)

    assert refusal(validate) == refusal(load)

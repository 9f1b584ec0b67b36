"""The files for Slurm. e2e/test_slurm.py holds these rules to the real slurmctld."""

import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from superpod.api.names import FAULT_TAINT
from superpod.cli.export import slurm
from superpod.export.result import ExportError
from superpod.export.slurm.blocks import plan_blocks
from superpod.export.slurm.files import SlurmOptions, export_slurm
from superpod.export.slurm.names import group_name, hostlist
from superpod.runtime.errors import UsageError
from testing.backends.base import ROOT
from testing.exports import source

OLD, NEW = (24, 11), (25, 5)
RACKS = [(4, "r1")] * 3 + [(4, "r2")] * 2


def export(cluster, **options):
    return export_slurm(cluster, SlurmOptions(**options))


def lines(cluster, **options):
    return export(cluster, **options).text.splitlines()[1:]


def test_the_files_of_the_guide():
    plain, racks = re.findall(
        r"```ini\n(.*?)```", (ROOT / "docs/guides/slurm.md").read_text(), re.S
    )
    assert export(source(4, 4)) == (plain, [])
    text, (warning,) = export(source(*RACKS), version=NEW)
    assert text == racks
    assert warning.startswith("a job of 13 to 16 nodes")


def test_the_base_size_is_the_largest_that_the_version_takes():
    cluster = source(4, 8, 8)
    assert lines(cluster, version=NEW)[-1] == "BlockSizes=8"
    assert export(cluster, version=NEW).warnings == []
    assert lines(cluster, version=OLD)[-1] == lines(cluster, base_size=4)[-1] == "BlockSizes=4"
    assert "a job of 5 to 8 nodes may span" in export(cluster, version=OLD).warnings[0]


@pytest.mark.parametrize(
    ("cluster", "options", "cause"),
    [
        ((8, 4), {}, "a block of 4 .* before 25.05 exits; give yours with --slurm-version"),
        (RACKS, {}, "empty blocks .* --slurm-version"),
        ((8, 4), {"version": OLD, "base_size": 8}, "--base-size of at most 4"),
        ((4,), {"version": OLD, "output": "yaml"}, "topology.yaml from version 25.05"),
        ((4,), {"version": (22, 5)}, "blocks from version 23.11"),
        ((4,), {"plugin": "tree", "base_size": 4}, "is for --plugin block"),
    ],
)
def test_no_file_is_printed_that_would_end_the_daemon(cluster, options, cause):
    with pytest.raises(UsageError, match=cause):
        export(source(*cluster), **options)


def test_the_block_size_that_is_set_for_df_and_du_is_not_ours(monkeypatch):
    monkeypatch.setenv("BLOCK_SIZE", "1024")
    assert 1024 not in slurm.make_context("slurm", []).params.values()


def test_an_old_slurm_keeps_the_tiers_that_need_no_empty_block():
    racks = [(1, rack, zone) for rack, zone in ("ax", "bx", "cx", "dy") for _ in range(2)]
    text, warnings = export(source(*racks), version=OLD)
    assert text.endswith("BlockSizes=1,2\n")
    assert "empty" not in text
    assert warnings[0].startswith("left out zone:")


@given(st.lists(st.tuples(st.integers(1, 3), *[st.sampled_from([None, *"abc"])] * 2), min_size=1))
def test_two_superpods_share_a_larger_block_only_if_they_share_a_group(superpods):
    cluster = source(*superpods)
    tree, counts = cluster.tree, {name: len(nodes) for name, nodes in cluster.members.items()}
    order, sizes, _ = plan_blocks(tree, counts, None, NEW)
    assert sorted(filter(None, order)) == sorted(counts)
    assert all(
        (size / sizes[0]).is_integer() and (size // sizes[0]).bit_count() == 1 for size in sizes
    )
    by_size = [
        partition(counts, lambda name, size=size: order.index(name) * sizes[0] // size)
        for size in sizes
    ]
    by_tier = [partition(counts, lambda name, n=n: tree.group_of(name, n)) for n in (1, 2, 3)]
    whole = partition(counts, bool)
    assert set(by_size) | {whole} == set(by_tier) | {whole}


def partition(names, key):
    return frozenset(frozenset(b for b in names if key(a) == key(b)) for a in names)


def test_too_many_empty_blocks_are_refused():
    with pytest.raises(ExportError, match="more than 32000 blocks"):
        export(source(*[(1, "r1")] * 200, *[1] * 200), version=NEW)


def test_a_tree_has_one_root_and_takes_superpods_that_lack_a_tier():
    cluster = source((1, "r1", "z1"), (1, "r1", "z2"), (1, None, "z2"), 1)
    assert [line for line in lines(cluster, plugin="tree") if "Switches" in line] == [
        "SwitchName=hn-t2-r1-z1 Switches=superpod-0",
        "SwitchName=hn-t3-z1 Switches=hn-t2-r1-z1",
        "SwitchName=hn-t2-r1-z2 Switches=superpod-1",
        "SwitchName=hn-t3-z2 Switches=hn-t2-r1-z2,superpod-2",
        "SwitchName=all_superpods Switches=hn-t3-z[1-2],superpod-3",
    ]
    assert lines(source(2), plugin="tree") == ["SwitchName=superpod-0 Nodes=node[1-2]"]


def test_the_yaml_file_needs_no_version():
    blocks = [
        {"block": "superpod-0", "nodes": "node[1-2]"},
        {"block": "superpod-1", "nodes": "1e3"},
    ]
    text = export(source(2, ["1e3"]), output="yaml").text
    assert "nodes: '1e3'" in text
    assert yaml.safe_load(text) == [
        {
            "topology": "superpod-block",
            "cluster_default": True,
            "block": {"block_sizes": [2], "blocks": blocks},
        }
    ]


@pytest.mark.parametrize(
    ("naming", "expected"),
    [
        ("short", "Big1,host2"),
        ("full", "Big1.Example.org,host2.example.org"),
        ("node", "node[1-2]"),
        ("label:slurm", "s[09-10]"),
    ],
)
def test_where_the_names_of_nodes_come_from(naming, expected):
    nodes = {
        "node1": {"reported": "Big1.Example.org", "host": "big1", "labels": {"slurm": "s09"}},
        "node2": {"host": "host2.example.org", "labels": {"slurm": "s10"}},
    }
    assert lines(source(2, nodes=nodes), node_names=naming)[0].endswith(f" Nodes={expected}")


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        ("node2.other.org", "node1 and node2 are both node2"),
        ("10.0.0.1", "has an address for a host name"),
        *(
            (name, "cannot hold the name")
            for name in (
                "a" * 64,
                "n" + "9" * 19,
                "a,b",
                "n[1-2]",
                "a b",
                "a#",
                "a\nB=1",
                "é",
                "ALL",
            )
        ),
    ],
)
def test_a_node_that_slurm_would_mistake_is_refused(host, cause):
    with pytest.raises(ExportError, match=cause):
        export(source(2, nodes={"node1": {"reported": host}}))


def test_a_node_in_two_superpods_or_without_its_label_is_refused():
    with pytest.raises(ExportError, match="a is in superpod-0 and in superpod-1"):
        export(source(["a"], ["a"]))
    with pytest.raises(ExportError, match="node1 has no label slurm"):
        export(source(1), node_names="label:slurm")


def test_names_of_groups_that_slurm_cannot_hold_stay_apart():
    names = [f"superpod-{stem}{last}" for stem in ("a" * 62, "9" * 25) for last in "12"]
    escaped = set(map(group_name, names))
    assert len(escaped) == 4
    assert {group_name(name) for name in escaped} == escaped


@given(st.sets(st.from_regex(r"[ab]?[019]{0,3}[a.]?", fullmatch=True).filter(bool), min_size=1))
def test_a_hostlist_has_exactly_its_names(names):
    expanded = []
    for part in hostlist(names).split(","):
        if match := re.fullmatch(r"(.*)\[(\d+)-(\d+)]", part):
            numbers = range(int(match[2]), int(match[3]) + 1)
            expanded += [match[1] + str(number).zfill(len(match[2])) for number in numbers]
        else:
            expanded.append(part)
    assert sorted(expanded) == sorted(names)


def test_a_node_in_quarantine_stays_in_the_file_and_is_named():
    tainted = {"taints": [{"key": FAULT_TAINT, "effect": "NoSchedule"}]}
    text, (warning,) = export(source(4, nodes={"node2": tainted, "node3": tainted}))
    assert "Nodes=node[1-4]" in text
    assert "scontrol update NodeName='node[2-3]' State=DRAIN" in warning

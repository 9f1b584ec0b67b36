import json
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from superpod.cpupin.cpulist import as_ranges, parse_list
from superpod.cpupin.sysfs import Sysfs
from testing.cpupin.machines import Machine, kunpeng, samples, unpack

# Threads of each core, then how many sockets, L3 groups and clusters, then cores by NUMA node.
SAMPLES = {
    "intel-hybrid": ({2: 6, 1: 8}, 1, 1, 8, {0: 14}),
    "kunpeng920-128": ({1: 128}, 2, 4, 32, {0: 32, 1: 32, 2: 32, 3: 32}),
    "power9-cpuless-nodes": ({4: 8}, 2, 4, 4, {0: 4, 8: 4}),
    "xeon-2x8x2": ({2: 16}, 2, 2, 2, {0: 8, 1: 8}),
    "xeon-offline-old-kernel": ({2: 5, 1: 2}, 4, 4, 4, {0: 7}),
}


def shape(root):
    cores = Sysfs(root).cores()
    assert len({core.id for core in cores}) == len(cores)
    assert {core.socket for core in cores} == set(range(cores[-1].socket + 1))
    counts = (len({getattr(c, part) for c in cores}) for part in ("socket", "l3", "cluster"))
    return Counter(len(c.cpus) for c in cores), *counts, Counter(c.numa_node for c in cores)


@pytest.mark.parametrize("dump", [None, *samples("cpu-sysfs/*.json")], ids=lambda p: p and p.stem)
def test_whole_machines(tmp_path, dump):
    if dump:
        assert shape(unpack(dump, tmp_path)) == SAMPLES[dump.stem]
    else:
        assert shape(kunpeng(tmp_path).root) == ({1: 32}, 2, 4, 8, {0: 8, 1: 8, 2: 8, 3: 8})


def test_the_topology_command(machine, cpupin):
    lines = cpupin("topology", "--sysfs", machine.root)[1].splitlines()
    assert lines[0].split() == ["ID", "CPUS", "SOCKET", "NUMA", "L3", "CLUSTER", "CAPACITY"]
    assert lines[6].split() == ["package1-core2", "5,13", "1", "1", "4", "4", "1024"]
    cores = json.loads(cpupin("topology", "--sysfs", machine.root, "-ojson")[1])["cores"]
    place = {"socket": 1, "numaNode": 1, "l3": 4, "cluster": 4, "capacity": 1024}
    assert cores[5] == {"id": "package1-core2", "cpus": [5, 13], **place}


@pytest.mark.parametrize(
    "style",
    [
        {"masks": True},
        {"end": "\n\0"},
        {"end": "\r\n"},
        {"end": ""},
        {"l3_index": 2},
        {"l3_index": None},
    ],
    ids=str,
)
def test_every_spelling_gives_the_same_cores(machine, tmp_path, style):
    other = Machine(tmp_path / "other", **style)
    for each in (machine, other):
        each.set_offline(1, 2, 10)
    assert Sysfs(other.root).cores() == Sysfs(machine.root).cores()


def test_offline_cpus_are_left_out_and_change_no_id(machine):
    before = {core.cpus[-1]: core.id for core in Sysfs(machine.root).cores()}
    machine.set_offline(0, 1, 9)
    cores = Sysfs(machine.root).cores()
    assert [core.cpus for core in cores if core.socket == 0] == [(2, 10), (3, 11), (8,)]
    assert {core.cpus[-1]: core.id for core in cores}.items() < before.items()


def test_sparse_nodes_and_borrowed_memory(tmp_path):
    machine = Machine(tmp_path, nodes=(2, 8))
    machine.add_node(0, remote=True)
    machine.add_node(1, range(16), remote=True)
    machine.add_node(250)
    assert shape(tmp_path)[-1] == {2: 4, 8: 4}
    machine.add_node(8, [4, 5, 6, 7], remote=True)
    assert shape(tmp_path)[-1] == {2: 4}


def test_a_kernel_without_numa_has_one_node(machine):
    shutil.rmtree(machine.system / "node/node1")
    assert shape(machine.root)[-1] == {0: 4, -1: 4}
    shutil.rmtree(machine.system / "node")
    assert shape(machine.root)[-1] == {0: 8}


def test_firmware_that_repeats_core_ids_still_gives_each_core_its_own(machine):
    for path in machine.system.glob("cpu/*/topology/core_id"):
        path.write_text("0\n")
    assert [core.id for core in Sysfs(machine.root).cores()] == [f"cpu{n}" for n in range(8)]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("cpu/online", "0-x", "cpu/online: '0-x' is not a list"),
        ("cpu/online", "0-99999999", "beyond the limit of 8192 CPUs"),
        ("cpu/online", "", "shows no online CPU"),
        ("cpu/online", "0-16", "does not list the siblings of CPU 16"),
        ("cpu/online", "0," * 40_000, "larger than the limit of 64 KiB"),
        ("cpu/cpu9/topology/core_cpus_list", "2,9", "another CPU gives it"),
        ("cpu/cpu1/cpu_capacity", "fast", "cpu_capacity: 'fast' is not a number"),
        ("cpu/cpu1/topology/core_id", "\udcff", "core_id: 'utf-8' codec"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_tree_is_named(machine, cpupin, file, content, message):
    (machine.system / file).write_text(content, errors="surrogateescape")
    status, _, error = cpupin("topology", "--sysfs", machine.root)
    assert status == 2
    assert message in error


def test_a_folder_that_is_no_sysfs(tmp_path, cpupin):
    error = f"{tmp_path} has no devices/system/cpu/cpuN; check --sysfs"
    assert cpupin("topology", "--sysfs", tmp_path) == (2, "", error)


@given(st.sets(st.integers(0, 40)))
def test_a_list_reads_back(cpus):
    assert parse_list(as_ranges(cpus)) == sorted(cpus)

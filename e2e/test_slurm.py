"""Our files in a real slurmctld: that it loads them, and where it then places jobs."""

import itertools
import random
import re
import shlex

import pytest

from e2e.guides import Guide, add_members, wait_until_labelled
from e2e.slurm import Slurm, slurm_roots
from superpod.api.names import FAULT_TAINT
from superpod.export.slurm.blocks import UNEVEN_BLOCKS, plan_blocks, refused_jobs
from superpod.export.slurm.files import SlurmOptions, export_slurm
from testing.backends.base import UnavailableError
from testing.exports import RACK, source
from testing.processes import wait_for

pytestmark = pytest.mark.slurm
GUIDE = Guide("slurm")
FORMS = list(itertools.product(("block", "tree"), ("conf", "yaml")))
RACKS = [(4, "r1")] * 3 + [(4, "r2")] * 2


def nodes(first, last):
    return {f"node{number}" for number in range(first, last + 1)}


@pytest.fixture(scope="module")
def versions():
    """The root folder of each Slurm, by its version."""
    found = {}
    for root in slurm_roots() or [None]:
        with Slurm(root, ["node1"], {}) as slurm:
            found[tuple(map(int, re.findall(r"\d+", slurm.run("sinfo --version"))[:2]))] = root
    if max(found) < UNEVEN_BLOCKS:
        raise UnavailableError("SLURM_ROOT must name a Slurm of version 25.05 or later")
    return found


def loaded(root, names, text, plugin="block", output="conf"):
    setting = f"TopologyPlugin=topology/{plugin}" if output == "conf" else ""
    slurm = Slurm(root, sorted(names), {f"topology.{output}": text}, setting)
    complaints = re.findall(r".*(?:fatal|nvalid|lack access|TOPOLOGY: warning).*", slurm.daemon.log)
    if complaints:
        slurm.close()
    assert complaints == []
    return slurm


def each_slurm(versions, cluster, plugin="block", output="conf", since=(0, 0)):
    """Each version that can read this form, running on our file for it."""
    for version, root in versions.items():
        if version >= max(since, UNEVEN_BLOCKS if output == "yaml" else since):
            text = export_slurm(cluster, SlurmOptions(plugin, output, version=version)).text
            with loaded(root, cluster.nodes, text, plugin, output) as slurm:
                yield slurm


def test_the_guide_from_the_controller_to_a_job_in_one_block(site, versions):
    add_members(site, "0", "node1 node2 node3 node4")
    add_members(site, "1", "node5 node6 node7 node8")
    site.start("controller", "--hypernode-enabled")
    site.reaches({"0": "node1 node2 node3 node4", "1": "node5 node6 node7 node8"})
    for root in versions.values():
        before = "BlockName=all Nodes=node[1-8]\nBlockSizes=8\n"
        with loaded(root, nodes(1, 8), before) as slurm:
            # Slurm's commands run in its namespaces, where the API server is out of reach.
            sinfo = f'sinfo() {{ {shlex.join(slurm.enter)} sinfo "$@"; }}\n'
            script = sinfo + GUIDE.block("sh", "superpod export")
            site.cluster.run("bash", "-ec", script, cwd=slurm.folder, **slurm.variables)
            text = (slurm.folder / "topology.conf").read_text()
            assert text == GUIDE.block("ini", "Sizes=4\n")
            slurm.run(GUIDE.block("sh", "scontrol reconfigure"))
            assert "superpod-1 BlockIndex=1 Nodes=node[5-8]" in slurm.run("scontrol show topology")
        # After that, Slurm would wait to hear from each slurmd.
        with loaded(root, nodes(1, 8), text) as slurm:
            shown = slurm.run(GUIDE.block("sh", "sbatch"))
            small, large = (set(slurm.hosts(h)) for h in re.findall(r"on nodes (\S+)", shown))
            assert small < nodes(1, 4) or small < nodes(5, 8)
            assert len(large & nodes(1, 4)) == len(large & nodes(5, 8)) == 3


@pytest.mark.parametrize(("plugin", "output"), FORMS)
def test_each_form_from_the_controllers_tiers_places_a_job_in_one_superpod(
    site, versions, plugin, output
):
    superpods = [nodes(first, first + 3) for first in (1, 5, 9, 13)]
    for label, members in enumerate(superpods):
        add_members(site, str(label), " ".join(members), **{RACK: f"r{label % 2}"})
    site.start("controller", f"--tier-labels=rack={RACK}")
    wait_until_labelled(site)
    wait_for(
        lambda: (
            [len(s["status"].get("parents", ())) for s in site.all("superpods").values()] == [1] * 4
        )
    )
    result = site.command("export", "slurm", f"--plugin={plugin}", f"-o{output}")
    assert (result.returncode, result.stderr) == (0, "")
    for version, root in versions.items():
        if output == "yaml" and version < UNEVEN_BLOCKS:
            continue
        with loaded(root, nodes(1, 16), result.stdout, plugin, output) as slurm:
            in_rack = slurm.allocate("-N8")
            assert in_rack in (superpods[0] | superpods[2], superpods[1] | superpods[3])
            for job in slurm.allocate("-N3"), slurm.allocate("-N3"):
                assert len(job) == 3
                assert any(job < members for members in superpods)
            # One node is left in each of two SuperPods.
            assert slurm.allocate("-N2", *["--switches=1"] * (plugin == "tree")) == set()
            assert len(slurm.allocate("-N2")) == (2 if plugin == "tree" else 0)


@pytest.mark.parametrize("output", ["conf", "yaml"])
def test_a_job_that_the_largest_superpod_could_hold_waits_for_one(versions, output):
    for slurm in each_slurm(versions, source(4, 8, 8), output=output, since=UNEVEN_BLOCKS):
        first, second = sorted((slurm.allocate("-N6") for _ in "12"), key=nodes(5, 12).isdisjoint)
        assert len(first & nodes(5, 12)) == len(second & nodes(13, 20)) == 6
        assert slurm.allocate("-N6") == set()
        assert slurm.allocate("-N4") == nodes(1, 4)


@pytest.mark.parametrize("superpods", [(8, 4), RACKS], ids=["unequal", "padded"])
def test_each_version_loads_its_own_file_and_an_old_one_exits_on_the_new(versions, superpods):
    cluster = source(*superpods)
    for slurm in each_slurm(versions, cluster):
        assert len(slurm.allocate("-N4")) == 4
    newest = {"topology.conf": export_slurm(cluster, SlurmOptions(version=max(versions))).text}
    for version, root in versions.items():
        with Slurm(root, cluster.nodes, newest, "TopologyPlugin=topology/block") as slurm:
            assert slurm.daemon.failed == (version < UNEVEN_BLOCKS)


@pytest.mark.parametrize("output", ["conf", "yaml"])
def test_empty_blocks_keep_a_job_in_one_rack(versions, output):
    for slurm in each_slurm(versions, source(*RACKS), output=output, since=UNEVEN_BLOCKS):
        assert slurm.allocate("-N8", "-w", "node[1-8]") == nodes(1, 8)
        # Without the empty block, the third SuperPod and the fourth would be neighbours.
        assert slurm.allocate("-N8", "-x", "node[17-20]") == set()
        assert slurm.allocate("-N8") == nodes(13, 20)


def random_superpods(seed):
    choose = random.Random(seed).choice
    return [(choose([2, 3, 3]), choose(["a", "b", None]), choose("xy")) for _ in range(3 + seed)]


@pytest.mark.parametrize(
    "superpods", [RACKS, (8, 4, 4), (8, 8, 4), *map(random_superpods, range(8))]
)
def test_the_sizes_that_we_warn_of_are_those_that_slurm_refuses(versions, superpods):
    cluster = source(*superpods)
    counts = {name: len(members) for name, members in cluster.members.items()}
    trials = f"""for n in $(seq {len(cluster.nodes)}); do
        sbatch --test-only --wrap=hostname -N$n > /dev/null 2>&1 || echo $n
    done"""
    for version, root in versions.items():
        order, sizes, _ = plan_blocks(cluster.tree, counts, None, version)
        expected = list(refused_jobs([counts.get(block, 0) for block in order], sizes))
        with loaded(
            root, cluster.nodes, export_slurm(cluster, SlurmOptions(version=version)).text
        ) as slurm:
            assert list(map(int, slurm.run(trials).split())) == expected
            for size in expected[-1:]:
                assert len(slurm.allocate(f"-N{size}", "--segment=1")) == size


def test_a_job_that_needs_more_blocks_than_slurm_allows_runs_in_segments(versions):
    for slurm in each_slurm(versions, source(8, 4, 4), since=UNEVEN_BLOCKS):
        assert slurm.allocate("-N16") == set()
        assert slurm.allocate("-N16", "--segment=4") == nodes(1, 16)


@pytest.mark.parametrize("output", ["conf", "yaml"])
def test_a_tree_with_gaps_and_repeated_values_gives_a_job_every_node(versions, output):
    cluster = source((2, "r1", "z1"), (2, "r1", "z2"), (2, None, "z2"), (2, "r9"), 2)
    for slurm in each_slurm(versions, cluster, "tree", output):
        assert slurm.allocate("-N10") == nodes(1, 10)
    for slurm in each_slurm(versions, cluster, "tree", output):
        assert slurm.allocate("-N4") == nodes(3, 6)


@pytest.mark.parametrize(("plugin", "output"), FORMS)
def test_slurm_reads_every_name_as_we_meant_it(versions, plugin, output):
    groups = [
        ["n8", "n9", "n10"],
        ["N08", "N09", "N10"],
        ["a" * 63, "n" + "9" * 18, "r1n1"],
        ["x099", "x100", "x99"],
        *(["007", "1e3", "y"], ["null", "a_b-1", "a_b-2"]),
    ]
    ids = ["9" * 24 + "1", "9" * 24 + "2", "a" * 62 + "1", "a" * 62 + "2", "Rack_A", "1.5"]
    cluster = source(*((g, "r" * 62 + str(n // 2)) for n, g in enumerate(groups)), ids=ids)
    for slurm in each_slurm(versions, cluster, plugin, output):
        assert sorted(sorted(slurm.allocate("-N3")) for _ in groups) == sorted(map(sorted, groups))


def test_nodes_outside_the_superpods_get_jobs_as_the_guide_says(versions):
    cluster, root = source(2, 2), versions[max(versions)]
    forms = {"block": ("", ""), "tree": ("Topology=others", GUIDE.block("yaml", "others"))}
    for plugin, (setting, appended) in forms.items():
        files = {
            "topology.yaml": export_slurm(cluster, SlurmOptions(plugin, "yaml")).text + appended
        }
        with Slurm(
            root, nodes(1, 6), files, f"PartitionName=cpu Nodes=node[5-6] {setting}"
        ) as slurm:
            assert slurm.allocate("-w", "node[5-6]") == set()
            assert slurm.allocate("-pcpu", "-N2") == nodes(5, 6)


def test_the_printed_command_takes_a_quarantined_node_out(versions):
    cluster = source(
        2, 2, nodes={"node2": {"taints": [{"key": FAULT_TAINT, "effect": "NoSchedule"}]}}
    )
    (warning,) = export_slurm(cluster, SlurmOptions()).warnings
    for slurm in each_slurm(versions, cluster):
        slurm.run(warning.partition("with: ")[2])
        assert [slurm.allocate("-N2") for _ in "12"] == [nodes(3, 4), set()]
